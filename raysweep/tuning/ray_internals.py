"""All that raysweep knows of Ray's internals. Ray has no setting for any of it.

Each name is looked up before it is used. Where a later Ray has moved one that privacy rests on, the run is
refused rather than let onto the network.
"""

import os
import pkgutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import ray

from raysweep.errors import RaysweepError

# Read from the environment when Ray is imported, which the caller may have done already.
OPEN_TO_NETWORK = "ray._private.ray_constants:ENABLE_RAY_CLUSTER"
SHIPS_FOLDER_UNDER_UV = "ray._private.ray_constants:RAY_ENABLE_UV_RUN_RUNTIME_ENV"
# Even with the dashboard and usage statistics off, this server asks metadata addresses which cloud it is on.
START_API_SERVER = "ray._private.node:Node.start_api_server"
# Ray reads its token once in a process, and each private Ray has a new one.
FORGET_TOKEN = "ray._private.authentication_test_utils:reset_auth_token_state"
# Tune copies these variables into every trial, on any node, and the driver's AWS keys are among them.
FORWARDED_VARIABLES = "ray.tune.execution.class_cache:ENV_VARS_TO_PROPAGATE"


def find(name: str) -> Any:
    """None if this Ray has no such thing."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return None


@contextmanager
def _replaced(name: str, value: object, *, needed_to: str | None = None) -> Iterator[None]:
    before = find(name)
    with ExitStack() as stack:
        if before is not None:
            owner, _, attribute = name.replace(":", ".").rpartition(".")
            stack.callback(setattr, find(owner), attribute, before)
            setattr(find(owner), attribute, value)
        elif needed_to:
            raise RaysweepError(
                f"Ray {ray.__version__} has no {name}, which raysweep needs to {needed_to}. "
                f"Update raysweep, or pip install 'ray<{ray.__version__}'."
            )
        yield


@contextmanager
def off_the_network() -> Iterator[None]:
    """A Ray started in here listens on loopback only and contacts nobody."""
    purpose = "keep a local run off the network"
    with (
        _replaced(OPEN_TO_NETWORK, False, needed_to=purpose),
        _replaced(START_API_SERVER, lambda *_, **__: None, needed_to=purpose),
    ):
        yield


def forget_token() -> None:
    if forget := find(FORGET_TOKEN):
        forget()


@contextmanager
def working_folder_kept_here() -> Iterator[None]:
    """Under `uv run`, `ray.init` would upload the working folder, with its corpora and sweeps."""
    with _replaced(SHIPS_FOLDER_UNDER_UV, False):
        yield


@contextmanager
def aws_keys_kept_here() -> Iterator[None]:
    harmless = {name for name in find(FORWARDED_VARIABLES) or () if not name.startswith("AWS_")}
    purpose = "keep your AWS keys from other nodes" if "AWS_SECRET_ACCESS_KEY" in os.environ else None
    with _replaced(FORWARDED_VARIABLES, harmless, needed_to=purpose):
        yield


def on_printing_thread() -> bool:
    """Whether this is one of the threads on which Ray prints what workers and nodes say."""
    return threading.current_thread().name.startswith("ray_")
