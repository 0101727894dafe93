"""Python's collector of reference cycles."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """For every thread of the process."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


def skip_last_collection() -> None:
    """At exit, collecting what torch, Ray and Matplotlib have loaded takes a second.

    Objects in cycles are then never finalized, so none may hold an unflushed file.
    """
    atexit.register(gc.freeze)
