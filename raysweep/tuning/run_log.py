"""`run.log`: what the driver, the engines and Ray had to say, kept in the sweep's own folder or bucket."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from raysweep.store import Store, StoreError

LOG = "run.log"
MAX_ENTRIES = 20_000  # the newest, over all runs of the sweep
WRITE_SECONDS = 1.0

log = logging.getLogger("raysweep")


class _RunLog(logging.Handler):
    """A bucket cannot append, so the file is written whole, off the threads that log."""

    def __init__(self, store: Store, began: float) -> None:
        super().__init__()
        self._store, self._began = store, began
        earlier = (store.read_file(LOG) or b"").decode(errors="replace")
        self._entries = deque(earlier.splitlines(keepends=True), MAX_ENTRIES)
        self._changed = False

    def emit(self, record: logging.LogRecord) -> None:
        clock = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(record.created))
        self._entries.append(f"{clock} {record.created - self._began:+7.1f}s  {self.format(record)}\n")
        self._changed = True

    def write(self) -> None:
        if self._changed:
            self._changed = False
            with suppress(StoreError):  # the run itself reports storage that fails
                self._store.write_file(LOG, "".join(self._entries).encode(errors="backslashreplace"))

    def write_until(self, closed: threading.Event) -> None:
        while not closed.wait(WRITE_SECONDS):
            self.write()
        self.write()


@contextmanager
def run_log(store: Store, began: float) -> Iterator[None]:
    """Record raysweep's log, each line with the seconds since `began`. Open it under the store's lock."""
    handler, closed = _RunLog(store, began), threading.Event()
    writer = threading.Thread(target=handler.write_until, args=(closed,), daemon=True)
    with ExitStack() as stack:
        stack.callback(log.setLevel, log.level)
        stack.callback(setattr, log, "propagate", log.propagate)
        log.propagate &= log.isEnabledFor(logging.INFO)  # the caller's handlers get it only if they asked
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        stack.callback(log.removeHandler, handler)
        writer.start()
        stack.callback(writer.join)
        stack.callback(closed.set)
        try:
            yield
        except BaseException as error:
            log.info("The run ends with %s: %s", type(error).__name__, error, exc_info=error.__cause__)
            raise
