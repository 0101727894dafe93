import errno
import os
import pickle
import re
import socket
import time
from pathlib import Path

import pytest

from raysweep.store import Store, StoreError, files
from tests.store.s3 import s3_server


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(files, "RETRY_PAUSES", (0, 0))


def test_a_full_disk_is_named_and_spoils_nothing(disk, monkeypatch):
    def no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    disk.write_checkpoint("trial", b"old")
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(StoreError, match="is full"):
        disk.write_checkpoint("trial", b"new")
    assert disk.read_checkpoint("trial") == b"old"
    assert list(disk.files.entries("checkpoints")) == ["trial.bin"]


def test_a_result_is_one_put(bucket, s3):
    s3.requests.clear()
    bucket.write_file("results/trial.json", b"{}")
    assert [method for method, *_ in s3.requests] == ["PUT"]


def test_large_and_gzipped_files_come_back_byte_for_byte(bucket):
    data = os.urandom(11 * 2**20)  # past the size at which an upload is split
    bucket.write_file("corpus/a.json.gz", data)
    assert bucket.files.size("corpus/a.json.gz") == len(data)
    assert bucket.read_file("corpus/a.json.gz") == data


@pytest.mark.parametrize("fault", [(503, "SlowDown"), (400, "ExpiredToken")])
def test_passing_bucket_errors_are_retried(bucket, s3, fault):
    s3.faults += [fault] * 2
    bucket.write_file("a", b"kept")
    s3.faults += [fault] * 2
    assert bucket.read_file("a") == b"kept"
    s3.faults += [fault] * 2
    assert bucket.files.entries("")["a"].size == 4
    assert not s3.faults


def test_an_error_that_stays_is_never_taken_for_a_missing_result(bucket, s3):
    s3.faults += [(400, "ExpiredToken")] * 10
    with pytest.raises(StoreError, match="cannot read s3://"):
        bucket.read_result("trial")
    assert len(s3.faults) == 7


def test_a_silent_server_ends_in_a_message(s3, monkeypatch):
    monkeypatch.setattr(files, "SILENT_SECONDS", 1)
    monkeypatch.setattr(files, "RETRY_SECONDS", 0)
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.getsockname()[1]}")
        with pytest.raises(StoreError, match=r"cannot read s3://.*can reach it"):
            Store("s3://silent/sweep").read_file("a")
        server.setblocking(False)
        server.accept()[0].close()
        with pytest.raises(BlockingIOError):  # pyarrow added no tries of its own
            server.accept()


def test_a_uri_can_name_its_server_and_keys(bucket, s3, monkeypatch):
    bucket.write_file("a", b"kept")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    uri = bucket.location.replace("://", "://my%2Bkey:hunter2@")
    named = Store(
        f"{uri}?scheme=http&endpoint_override={s3.endpoint.removeprefix('http://')}&region=eu-west-1"
    )
    assert (named.read_file("a"), str(named)) == (b"kept", bucket.location)
    assert re.search(r"Credential=my\+key/\d+/eu-west-1/", s3.last_signature)


def test_the_variable_for_s3_alone_can_name_the_server(bucket, s3, monkeypatch):
    bucket.write_file("a", b"kept")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", s3.endpoint)
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert Store(bucket.location).read_file("a") == b"kept"


@pytest.mark.filterwarnings("ignore:Unverified HTTPS request")
def test_a_uri_can_accept_a_self_signed_server_also_on_a_worker():
    with s3_server(tls=True) as server:
        uri = f"{server.new_bucket()}/sweep?endpoint_override={server.endpoint.removeprefix('https://')}"
        trusting = pickle.loads(pickle.dumps(Store(f"{uri}&tls_verify_certificates=false")))
        trusting.write_file("a", b"kept")
        assert trusting.read_file("a") == b"kept"
        with pytest.raises(StoreError, match="cannot read"):
            Store(uri).read_file("a")


@pytest.mark.timeout(120, method="thread")
def test_a_google_bucket_that_does_not_answer_ends_in_a_message(monkeypatch):
    monkeypatch.setattr(files, "SILENT_SECONDS", 1)
    monkeypatch.setattr(files, "RETRY_SECONDS", 0)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and refusing connections
        uri = f"gs://anonymous@bucket/sweep?scheme=http&endpoint_override=127.0.0.1:{closed.getsockname()[1]}"
        began = time.monotonic()
        with pytest.raises(StoreError, match=r"cannot read gs://.*can reach it"):
            Store(uri).read_file("a")
    assert time.monotonic() - began < 60  # rather than the client's own 15 minutes


def test_a_refusal_is_not_retried(bucket, s3):
    s3.faults += [(403, "AccessDenied")] * 2
    with pytest.raises(StoreError, match=r"ACCESS_DENIED.*credentials"):
        bucket.write_file("a", b"")
    assert len(s3.faults) == 1


def test_a_missing_bucket_is_named(bucket):
    with pytest.raises(StoreError, match="NO_SUCH_BUCKET"), Store("s3://not-there/sweep").lock():
        pass


@pytest.mark.parametrize(
    "uri", ["s3://key:hunter/2@b/sweep", "s3://b/sweep?bad=hunter", "s4://k:hunter@b", "s3://"]
)
def test_a_bad_uri_is_refused_without_its_credentials(bucket, uri):
    with pytest.raises(StoreError, match="pyarrow cannot open") as caught, Store(uri).lock():
        pass
    assert "hunter" not in str(caught.value)


def test_a_uri_that_went_through_pathlib_does_not_become_a_folder():
    with pytest.raises(StoreError, match="not a URI"):
        Store(Path("s3://bucket/sweep"))


def test_workers_are_not_sent_the_drivers_credentials(bucket):
    bucket.write_file("a", b"")
    assert os.environ["AWS_SECRET_ACCESS_KEY"].encode() not in pickle.dumps(bucket)


def test_a_file_system_without_atomic_uploads_gets_a_rename(tmp_path):
    remote = files.Bucket(tmp_path.as_uri())
    remote.write("results/a.json", b"one ", b"file")
    assert list(remote.entries("results")) == ["a.json"]
    assert (tmp_path / "results" / "a.json").read_bytes() == b"one file"


def test_a_private_file_stays_private_when_it_is_replaced(disk):
    disk.write_file("a", b"old")
    (disk.folder / "a").chmod(0o600)
    disk.write_file("a", b"new")
    assert (disk.read_file("a"), (disk.folder / "a").stat().st_mode & 0o777) == (b"new", 0o600)


def test_the_home_of_an_unknown_user_holds_no_sweep():
    with pytest.raises(StoreError, match="there is no sweep"):
        Store("~no-such-user/sweep").read_plan()
