"""Starts a private Ray on this machine, or joins a cluster, and turns Ray's output to the log."""

import io
import logging
import os
import secrets
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import psutil
import ray
from ray.exceptions import AuthenticationError

from raysweep.collector import collector_paused
from raysweep.environment import environment
from raysweep.errors import RaysweepError
from raysweep.tuning import orphans, ray_internals
from raysweep.tuning.machine import MEGABYTE, Machine
from raysweep.tuning.run_log import LOG, log
from raysweep.tuning.signals import Interrupted, Signals
from raysweep.tuning.temporary import check_room, temporary_folder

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
_OBJECT_STORE_BYTES = 256 * MEGABYTE  # holds only the corpus; a larger one goes to disk
_LONGEST_TEMPORARY_FOLDER = 20  # Ray's sockets lie below it, and a socket's path may have 107 bytes
_VITAL_PROCESSES = ("raylet", "gcs_server")


@contextmanager
def private_settings() -> Iterator[None]:
    """A Ray started in here has a token of its own, listens on loopback only and contacts nobody."""
    with ExitStack() as stack:
        stack.callback(ray_internals.forget_token)
        stack.enter_context(environment(**_PRIVATE_ENVIRONMENT, RAY_AUTH_TOKEN=secrets.token_hex(32)))
        stack.enter_context(ray_internals.off_the_network())
        ray_internals.forget_token()
        yield


@contextmanager
def private_ray(machine: Machine, temporary: Path, signals: Signals) -> Iterator[Callable[[], None]]:
    """Yields a check that raises `RaysweepError` once this Ray cannot go on."""
    with private_settings(), ExitStack() as stack:
        folder = temporary
        if os.name == "posix" and len(os.fsencode(temporary.parent)) > _LONGEST_TEMPORARY_FOLDER:
            folder = stack.enter_context(temporary_folder(Path("/tmp")))
        log.info("Starting Ray %s. Its own logs are in %s until the run ends.", ray.__version__, folder)
        stack.enter_context(environment(RAY_TMPDIR=str(folder)))
        others = set(psutil.Process().children())
        services: list[psutil.Process] = []
        watchers = stack.enter_context(ExitStack())  # which end after the shutdown
        stack.callback(_shut_down, services)
        # SLURM and `timeout` signal every process of a job. Only the driver may hear it, or the engines
        # would die before their last checkpoint.
        with signals.blocked(), environment(TMPDIR=str(temporary)):
            try:
                _init(
                    "local",
                    num_cpus=machine.cores,
                    num_gpus=len(machine.gpus),
                    object_store_memory=_OBJECT_STORE_BYTES,
                    include_dashboard=False,
                )
            except Exception as error:
                for path in folder.glob("ray/session_latest/logs/*.err"):
                    log.info("%s: %s", path.name, path.read_text(errors="replace"))
                check_room(folder.parent)
                raise RaysweepError(f"Ray cannot start on this machine. {LOG} has the details.") from error
            finally:
                services += set(psutil.Process().children()) - others
                watchers.enter_context(orphans.watch(services))
        vital = {service.name(): service for service in services if service.name() in _VITAL_PROCESSES}
        yield partial(_check, vital, {temporary.parent, folder.parent})


def _check(vital: dict[str, psutil.Process], folders: set[Path]) -> None:
    for folder in folders:
        check_room(folder)
    for name, process in vital.items():
        if not process.is_running() or process.status() == psutil.STATUS_ZOMBIE:
            raise RaysweepError(
                f"Ray's {name} has died, perhaps for lack of memory. The same command goes on from here."
            )


def _shut_down(services: list[psutil.Process]) -> None:
    """Ray would give each of its processes a second to obey a signal that none of them hears."""
    processes = orphans.with_descendants(services)

    def kill_once_disconnected() -> None:
        while ray.is_initialized():
            time.sleep(0.02)
        time.sleep(0.2)
        orphans.kill(processes)

    killer = threading.Thread(target=kill_once_disconnected, daemon=True)
    killer.start()
    _disconnect()
    killer.join()


@contextmanager
def joined_ray(address: str, signals: Signals) -> Iterator[None]:
    try:
        try:
            if address != "auto":  # Ray would go on trying a dead address for minutes
                host, _, port = address.rpartition(":")
                socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
            _init(address)
        except (OSError, OverflowError, RuntimeError, ValueError, AuthenticationError) as error:
            raise RaysweepError(
                f"Cannot join the Ray cluster at {address}: {str(error).strip().rstrip('.')}. "
                "Run this on a node of the cluster, where `ray status` shows it."
            ) from error
        signals.reclaim()
        yield
    finally:
        _disconnect()


def _init(address: str, **settings: Any) -> None:
    try:
        with ray_internals.working_folder_kept_here(), _printing_to_log(lambda: True):
            ray.init(address, configure_logging=False, **settings)
    except SystemExit:  # from the handler that Ray puts in as it starts
        raise Interrupted(signal.SIGTERM) from None


def _disconnect() -> None:
    # Tune leaves references in cycles. If a thread collects one during a shutdown, Ray ends the process.
    with collector_paused(), _printing_to_log(lambda: True):  # Ray prints the repeats that it held back
        ray.shutdown()


class _Diverted:
    """A stream whose writes go to the log when `wanted` says so."""

    def __init__(self, stream: TextIO | None, wanted: Callable[[], bool]) -> None:
        self._stream, self._wanted = stream or io.StringIO(), wanted

    def write(self, text: str) -> int:
        if not self._wanted():
            return self._stream.write(text)
        if text.strip():
            log.info("%s", text.rstrip())
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def _printing_to_log(wanted: Callable[[], bool]) -> Iterator[None]:
    out: Any = _Diverted(sys.stdout, wanted)
    err: Any = _Diverted(sys.stderr, wanted)
    with redirect_stdout(out), redirect_stderr(err):
        yield


class _ToLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log.info("ray: %s", self.format(record))


@contextmanager
def ray_output_to_log() -> Iterator[None]:
    """Ray reports every lost worker at length. The progress display says what that means for the sweep."""
    logger = logging.getLogger("ray")
    with ExitStack() as stack:
        stack.callback(setattr, logger, "handlers", logger.handlers)
        stack.callback(setattr, logger, "propagate", logger.propagate)
        logger.handlers, logger.propagate = [_ToLog(logging.WARNING)], False
        stack.enter_context(environment(RAY_COLOR_PREFIX="0"))
        stack.enter_context(_printing_to_log(ray_internals.on_printing_thread))
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"ray(\.|$)")
        yield
