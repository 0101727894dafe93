"""A run's temporary folders. What a killed run leaves, the next one removes."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from raysweep.errors import RaysweepError

LEAST_ROOM = 16 * 2**20
_PREFIX = "raysweep-"
_LOCK, _CLAIMED = "lock", "claimed"  # the second is written once the first is held


def check_room(folder: Path) -> None:
    if shutil.disk_usage(folder).free < LEAST_ROOM:
        raise RaysweepError(
            f"The temporary folder {folder} is full. Free some space there, or set TMPDIR to another folder. "
            "The same command then goes on."
        )


@contextmanager
def temporary_folder(parent: Path) -> Iterator[Path]:
    for claimed in parent.glob(f"{_PREFIX}*/{_CLAIMED}"):
        # An error means that its run is alive, or is another user's.
        with suppress(OSError, NotImplementedError), FileLock(claimed.with_name(_LOCK), blocking=False):
            shutil.rmtree(claimed.parent)
    check_room(parent)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    lock = FileLock(folder / _LOCK)
    try:
        with suppress(OSError, NotImplementedError):  # without locks, no other run will touch it
            lock.acquire()
            (folder / _CLAIMED).touch()
        yield folder
    finally:
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)
