"""Starts a private Ray on this machine, or joins a cluster, and keeps Ray out of the terminal."""

import logging
import os
import secrets
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import ray
from ray._private import ray_constants
from ray._private.authentication_test_utils import reset_auth_token_state
from ray._private.node import Node
from ray.exceptions import AuthenticationError

from raysweep.errors import RaysweepError
from raysweep.tuning.machine import MEGABYTE, Machine

_PRIVATE_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name: listen on loopback only, on any system
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",  # other users of the machine can reach loopback too
    "RAY_AUTH_TOKEN_PATH": "",
    # Trial actors cannot use the workers that Ray starts ahead, one per core, and nobody reads the rest.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
}
_OBJECT_STORE_BYTES = 256 * MEGABYTE  # holds only the corpus; a larger one goes to disk


@contextmanager
def private_settings() -> Iterator[None]:
    """While this is open, a Ray that this process starts listens on loopback only and contacts nobody."""
    with ExitStack() as stack:
        stack.callback(reset_auth_token_state)
        stack.enter_context(
            patch.dict(os.environ, _PRIVATE_ENVIRONMENT, RAY_AUTH_TOKEN=secrets.token_hex(32))
        )
        # Ray read these when it was imported.
        stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        reset_auth_token_state()
        # Even with the dashboard and usage stats off, this one asks metadata addresses which cloud it is on.
        stack.enter_context(patch.object(Node, "start_api_server"))
        yield


@contextmanager
def private_ray(machine: Machine) -> Iterator[None]:
    with private_settings(), _session():
        with patch.object(Node, "start_monitor"), patch.object(Node, "start_log_monitor"):
            ray.init(
                "local",
                num_cpus=machine.cores,
                num_gpus=len(machine.gpus),
                object_store_memory=_OBJECT_STORE_BYTES,
                include_dashboard=False,
                configure_logging=False,
                log_to_driver=False,
            )
        yield


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    with _session():
        try:
            ray.init(address, configure_logging=False, log_to_driver=False)
        except (ConnectionError, RuntimeError, ValueError, AuthenticationError) as error:
            raise RaysweepError(f"Cannot join the Ray cluster at {address}: {error}") from error
        yield


@contextmanager
def _session() -> Iterator[None]:
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def quiet() -> Iterator[None]:
    """Ray reports every lost worker at length. The progress display says what that means for the sweep."""
    with ExitStack() as stack:
        logger = logging.getLogger("ray")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        stack.enter_context(patch("ray._private.worker._worker_logs_enabled", False))
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"ray(\.|$)")
        yield
