"""Starts a private Ray on this machine, or joins a cluster, and turns Ray's output to the log."""

import logging
import os
import secrets
import shutil
import socket
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil
import ray
from ray._common.network_utils import parse_address
from ray._private import ray_constants, services
from ray._private.authentication_test_utils import reset_auth_token_state
from ray._private.node import Node
from ray.exceptions import AuthenticationError

from raysweep.errors import RaysweepError
from raysweep.tuning.logbook import LOG, log
from raysweep.tuning.machine import MEGABYTE, Machine
from raysweep.tuning.signals import Signals

CONNECT_SECONDS = 10

_PRIVATE_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name: listen on loopback only, on any system
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",  # other users of the machine can reach loopback too
    "RAY_AUTH_TOKEN_PATH": "",
    "RAY_worker_niceness": "0",  # by default the engines would yield to every other program
    # Workers started ahead, one per core, would delay the engines, and nobody reads the rest.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
}
_AGENT_PORTS = ("metrics_agent", "metrics_export", "dashboard_agent_listen", "runtime_env_agent")
_OBJECT_STORE_BYTES = 256 * MEGABYTE  # holds only the corpus; a larger one goes to disk
_LONGEST_TEMPORARY_FOLDER = 24  # Ray's sockets lie below it, and a socket's path may have 107 bytes


@contextmanager
def private_settings() -> Iterator[None]:
    """While this is open, a Ray that this process starts listens on loopback only and contacts nobody."""
    with ExitStack() as stack:
        stack.callback(reset_auth_token_state)
        stack.enter_context(
            patch.dict(os.environ, _PRIVATE_ENVIRONMENT, RAY_AUTH_TOKEN=secrets.token_hex(32))
        )
        stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))  # read at import
        reset_auth_token_state()
        # Even with the dashboard and usage stats off, this one asks metadata addresses which cloud it is on.
        stack.enter_context(patch.object(Node, "start_api_server"))
        yield


@contextmanager
def private_ray(machine: Machine, signals: Signals) -> Iterator[None]:
    parent = tempfile.gettempdir()
    parent = parent if len(os.fsencode(parent)) <= _LONGEST_TEMPORARY_FOLDER else "/tmp"
    folder = tempfile.mkdtemp(prefix="raysweep-", dir=parent)
    log.info("Starting Ray %s. Its own logs are in %s until the run ends.", ray.__version__, folder)
    with private_settings(), ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        stack.callback(_shut_down)
        # SLURM and `timeout` signal every process of a job. Only the driver may hear it, or the engines
        # would die before their last checkpoint.
        with signals.blocked(), _bare_node():
            try:
                _init(
                    "local",
                    num_cpus=machine.cores,
                    num_gpus=len(machine.gpus),
                    object_store_memory=_OBJECT_STORE_BYTES,
                    include_dashboard=False,
                    _temp_dir=folder,
                )
            except Exception as error:
                for path in Path(folder).glob("session_latest/logs/*.err"):
                    log.info("%s: %s", path.name, path.read_text(errors="replace"))
                raise RaysweepError(f"Ray cannot start on this machine. {LOG} has the details.") from error
        yield


@contextmanager
def _bare_node() -> Iterator[None]:
    """Leave out the autoscaler's monitor and the raylet's two agents.

    A sweep uses none of them. The agents take seconds to start, open ports, and outlive a killed driver by a
    minute. The raylet insists on them, so it gets stand-ins that end when it does.
    """
    start_process, start_raylet = services.start_ray_process, Node.start_raylet
    stand_ins = [
        f'--{agent}_agent_command=/bin/sh -c "read line" sh' for agent in ("dashboard", "runtime_env")
    ]
    no_ports = [f"--{name}_port=-1" for name in _AGENT_PORTS]

    def start_bare(command: list[str], kind: str, *arguments: Any, **settings: Any) -> Any:
        if kind == ray_constants.PROCESS_TYPE_RAYLET:
            command = [*command, *stand_ins, *no_ports]
        return start_process(command, kind, *arguments, **settings)

    def start_and_wait(node: Node, *arguments: Any, **settings: Any) -> None:
        start_raylet(node, *arguments, **settings)
        services.wait_for_node(
            node.gcs_address, node.plasma_store_socket_name
        )  # Ray would look once a second

    with (
        patch.object(services, "start_ray_process", start_bare),
        patch.object(Node, "start_raylet", start_and_wait),
        patch.object(Node, "start_monitor"),
    ):
        yield


def _shut_down() -> None:
    """End the private Ray at once. The engines have closed, so nothing in it is worth waiting for."""
    node = ray._private.worker._global_node
    if node is None:
        return
    processes = []
    for _, service in node.live_processes():
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(service.pid)
            processes += [root, *root.children(recursive=True)]

    def kill(**_: Any) -> None:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        Node.kill_all_processes(node, check_alive=False, wait=True)

    with patch.object(node, "kill_all_processes", kill):
        ray.shutdown()


@contextmanager
def joined_ray(address: str, signals: Signals) -> Iterator[None]:
    try:
        try:
            # Ray would go on trying a dead address for minutes.
            head = services.canonicalize_bootstrap_address_or_die(address)
            socket.create_connection(parse_address(head), CONNECT_SECONDS).close()
            _init(address)
        except (OSError, RuntimeError, ValueError, AuthenticationError) as error:
            raise RaysweepError(
                f"Cannot join the Ray cluster at {address}: {str(error).strip().rstrip('.')}. "
                "Run this on a node of the cluster, where `ray status` shows it."
            ) from error
        signals.reclaim()
        yield
    finally:
        ray.shutdown()


def _init(address: str, **settings: Any) -> None:
    with (
        # Under `uv run`, Ray would copy the working folder, sweeps included, and build an environment in it.
        patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        patch("ray._private.utils.set_sigterm_handler"),
    ):
        ray.init(address, configure_logging=False, **settings)


class _ToLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log.info("ray: %s", self.format(record))


def _log_output(batch: dict[str, Any], *_: Any, **__: Any) -> None:
    """Takes what Ray has read from a worker's standard output and error, on any node."""
    source = " ".join(str(part) for part in (batch.get("ip"), batch["pid"]) if part)
    for line in batch["lines"]:
        log.info("[%s] %s", source, line)


@contextmanager
def quiet() -> Iterator[None]:
    """Ray reports every lost worker at length. The progress display says what that means for the sweep."""
    with ExitStack() as stack:
        logger = logging.getLogger("ray")
        stack.enter_context(patch.multiple(logger, handlers=[_ToLog(logging.WARNING)], propagate=False))
        # The first leaves out Ray's merging of like lines; the second serves a session that is not ours.
        stack.enter_context(
            patch.multiple(ray._private.worker, print_to_stdstream=_log_output, print_worker_logs=_log_output)
        )
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"ray(\.|$)")
        yield
