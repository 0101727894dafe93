"""The one way that raysweep writes a file to disk: whole or not at all, also across a power cut."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PARTIAL = ".partial"  # ends the name of a file that is still being written


def partial_name(name: str) -> str:
    """A hidden name that no other writer has, and that stays short however long `name` is."""
    return f".{name[:32]}.{uuid.uuid4().hex}{PARTIAL}"


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete. Missing folders are made."""
    if path.exists() and not path.is_file():  # a pipe or a device, which must stay what it is
        with path.open("wb") as stream:
            yield stream
        return
    if path.is_symlink():
        path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(partial_name(path.name))
    try:
        with partial.open("wb") as stream:
            with suppress(OSError):  # there is no earlier file, or this file system has no modes
                shutil.copymode(path, partial)  # a private file stays private
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    with suppress(OSError):  # not every system can flush a folder, where the new name is kept
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
