import errno
import fcntl
import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from raysweep.store import Store, StoreError, lock
from raysweep.store.status import read_status
from tests.store.sweeps import fill, small_plan

DRIVER = """
import sys
from raysweep.store import Store, lock
lock.RENEW_SECONDS, lock.SETTLE_SECONDS = 0.1, 0
with Store(sys.argv[1]).lock():
    print("locked", flush=True)
    sys.stdin.read()
"""


@contextmanager
def driver(store):
    command = [sys.executable, "-c", DRIVER, store.location]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"locked\n"
        yield process


def test_a_live_driver_keeps_others_out_and_a_killed_one_does_not(store, monkeypatch):
    monkeypatch.setattr(lock, "SILENCE_SECONDS", 3600)  # waiting the lease out would hang the test
    fill(store, small_plan(), 0)
    with driver(store) as process:
        with pytest.raises(StoreError, match=rf"process {process.pid} on .* already running"), store.lock():
            pass
        assert read_status(store).driver.pid == process.pid
        process.kill()
        process.wait()
        assert read_status(store).driver is None
        with store.lock() as token:
            store.check_reachable(token)


def check_judged_by_its_lease(store, monkeypatch, meanwhile=lambda: None):
    """A driver on another machine keeps others out while it lives, and no longer."""
    monkeypatch.setattr(lock, "_process_table", lambda: "another machine")
    with driver(store) as process:
        meanwhile()
        with pytest.raises(StoreError, match="already running"), store.lock():
            pass
        process.kill()
    monkeypatch.setattr(lock, "SILENCE_SECONDS", 0.5)
    with store.lock() as token:
        assert lock.holds(store.files, token)


def test_a_driver_on_another_machine_is_judged_by_its_lease(bucket, monkeypatch):
    check_judged_by_its_lease(bucket, monkeypatch)


def test_a_shared_folder_whose_locks_stay_on_one_machine_is_judged_by_its_lease(disk, monkeypatch):
    check_judged_by_its_lease(disk, monkeypatch, (disk.folder / ".lock").unlink)  # so we lock another file


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_folder_without_file_locks_is_judged_by_its_lease(disk, monkeypatch, number):
    def no_flock(*_):
        raise OSError(number, "no locks here")

    monkeypatch.setattr(fcntl, "flock", no_flock)
    check_judged_by_its_lease(disk, monkeypatch)  # though the killed driver's `.lock` is still there


def test_of_drivers_that_start_together_one_runs(store, monkeypatch):
    monkeypatch.setattr(lock, "SETTLE_SECONDS", 1.0)

    # Opened ahead: pyarrow opens a bucket without letting this process's own S3 server answer other threads.
    assert store.read_file("a") is None

    def drive(_):
        try:
            with store.lock():
                time.sleep(1.5)
        except StoreError as error:
            return "already running" in str(error) and "refused"
        return "ran"

    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(drive, range(3))) == ["ran", "refused", "refused"]


def test_a_copy_of_a_live_folder_is_free_but_is_not_the_drivers_storage(disk, tmp_path):
    with disk.lock():
        copy = Store(shutil.copytree(disk.folder, tmp_path / "copy"))
        with copy.lock() as token, pytest.raises(StoreError, match="does not see"):
            disk.check_reachable(token)


def test_a_worker_without_the_storage_says_so_and_creates_nothing(disk, tmp_path):
    with disk.lock() as token, pytest.raises(StoreError, match="every node mounts"):
        Store(tmp_path / "not-shared").check_reachable(token)
    assert not (tmp_path / "not-shared").exists()


def test_the_lease_of_a_later_release_counts(disk):
    lease = {"token": "theirs", "host": "h", "process_table": "h", "pid": 1, "renewed": 0, "gpus": 2}
    disk.write_file(lock.LEASE, json.dumps(lease).encode())
    assert lock.holds(disk.files, "theirs")
