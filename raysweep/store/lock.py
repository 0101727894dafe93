"""One driver at a time, and no wait for one that was killed.

On disk the kernel's file lock decides. Buckets and some shared file systems have no locks, so there the
driver's lease does: its holder renews it every few seconds, and a newcomer watches whether it still changes.
So does a newcomer to a folder that another machine has leased, since locks may be kept to one machine.
"""

import errno
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

import psutil
from pydantic import ValidationError

from raysweep.store.files import Disk, Files, StoreError
from raysweep.study.settings import Frozen

LEASE = "driver.json"
RENEW_SECONDS = 3.0
SILENCE_SECONDS = 12.0  # a lease that stands still for this long has lost its holder
SETTLE_SECONDS = 1.0  # for a rival that started at the same moment to write its own lease
CLOCK_SKEW_SECONDS = 300.0  # how far we trust two machines' clocks to agree
_NO_FILE_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)  # Lustre, and NFS without its lock service


class Lease(Frozen):
    token: str
    host: str
    process_table: str
    pid: int
    # Nanoseconds, which keep the file's length: a bucket is asked for the length first, then for the bytes.
    renewed: int

    @property
    def age(self) -> float:
        return time.time() - self.renewed / 1e9

    @property
    def abandoned(self) -> bool:
        """Whether the holder is known to be gone, without watching the lease."""
        if self.age > CLOCK_SKEW_SECONDS:
            return True
        if self.process_table != _process_table():
            return False
        try:
            return psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True


def _process_table() -> str:
    """Equal in two processes only if a pid means the same to both: containers can share a host name."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts.append(Path("/proc/sys/kernel/random/boot_id").read_text().strip())
        parts.append(str(Path("/proc/self/ns/pid").readlink()))
    return " ".join(parts)


def read_lease(files: Files) -> Lease | None:
    try:
        return Lease.model_validate_json(files.read(LEASE) or b"", extra="ignore")
    except ValidationError:
        return None


@contextmanager
def hold(files: Files) -> Iterator[str]:
    """Be the only driver. Yields a token that stands in the lease for as long as it is held."""
    token = uuid.uuid4().hex
    file_lock = _lock_folder(files) if isinstance(files, Disk) else None
    with file_lock or nullcontext():
        _take_lease(files, token, locked=file_lock is not None)
        released = threading.Event()
        renewer = threading.Thread(target=_renew, args=(files, token, released), daemon=True)
        renewer.start()
        try:
            yield token
        finally:
            released.set()
            renewer.join()
            with suppress(StoreError):  # a lease that stays behind only runs out
                if holds(files, token):
                    files.delete(LEASE)


def holds(files: Files, token: str) -> bool:
    lease = read_lease(files)
    return lease is not None and lease.token == token


def _lock_folder(files: Disk) -> AbstractContextManager[object] | None:
    """The kernel's lock, acquired. None on a file system that has none."""
    from filelock import FileLock, Timeout

    try:
        # filelock's own stand-in is a marker file, which a killed driver would leave there for good.
        return FileLock(files.root / ".lock", thread_local=False, fallback_to_soft=False).acquire(timeout=0)
    except Timeout:
        raise _refusal(files) from None
    except OSError as error:
        if error.errno in _NO_FILE_LOCKS:
            return None
        raise StoreError(f"cannot lock {files.label}: {error.strerror}.") from error


def _take_lease(files: Files, token: str, locked: bool) -> None:
    lease = read_lease(files)
    if lease and not (locked and lease.process_table == _process_table()):
        _await_silence(files, lease)
    _write_lease(files, token)
    if not locked:
        time.sleep(SETTLE_SECONDS)
        if not holds(files, token):
            raise _refusal(files)


def _await_silence(files: Files, lease: Lease | None) -> None:
    deadline = time.monotonic() + SILENCE_SECONDS
    while lease and not lease.abandoned and time.monotonic() < deadline:
        time.sleep(RENEW_SECONDS / 6)
        earlier, lease = lease, read_lease(files)
        if lease and lease != earlier:
            raise _refusal(files)


def _renew(files: Files, token: str, released: threading.Event) -> None:
    while not released.wait(RENEW_SECONDS):
        # Storage that stays down shows when a result is written.
        with suppress(StoreError):
            # After a long stall another driver may have taken over; results are safe with two writers.
            if holds(files, token):
                _write_lease(files, token)


def _write_lease(files: Files, token: str) -> None:
    lease = Lease(
        token=token,
        host=socket.gethostname(),
        process_table=_process_table(),
        pid=os.getpid(),
        renewed=time.time_ns(),
    )
    files.write(LEASE, lease.model_dump_json().encode())


def _refusal(files: Files) -> StoreError:
    lease = read_lease(files)
    holder = f" (process {lease.pid} on {lease.host})" if lease else ""
    return StoreError(
        f"another `raysweep run`{holder} is already running in {files.label}. "
        "Wait for it, stop it, or choose another --output."
    )
