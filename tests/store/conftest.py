import pytest

from raysweep.store import Store, lock
from tests.store.s3 import s3_server


@pytest.fixture(scope="module")
def s3():
    with s3_server() as server:
        yield server


@pytest.fixture(autouse=True)
def quick_leases(monkeypatch):
    monkeypatch.setattr(lock, "RENEW_SECONDS", 0.1)
    monkeypatch.setattr(lock, "SETTLE_SECONDS", 0.0)


@pytest.fixture
def bucket(s3):
    s3.faults.clear()
    return Store(f"{s3.new_bucket()}/sweep")


@pytest.fixture
def disk(tmp_path):
    return Store(tmp_path / "sweep")


@pytest.fixture(params=["disk", "bucket"])
def store(request):
    return request.getfixturevalue(request.param)
