import contextlib
import json
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from typer.testing import CliRunner

from raysweep import doctor
from raysweep.cli import app
from raysweep.engine import selfcheck
from tests.store.s3 import s3_server


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAYSWEEP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(doctor, "_driver_lists_a_gpu", lambda: False)


def run(*arguments):
    outcome = CliRunner().invoke(app, ["doctor", "--json", *arguments])
    return outcome.exit_code, {check["check"]: check for check in json.loads(outcome.stdout)["checks"]}


def test_a_laptop_is_healthy_and_is_left_as_it_was(tmp_path):
    status, checks = run()
    assert status == 0
    assert list(checks) == ["gpus", "kernels", "compiler", "storage", "data"]
    assert checks["gpus"]["state"] == checks["data"]["state"] == "note"
    assert not list(tmp_path.iterdir())


def test_bad_storage_and_data_fail_with_remedies(tmp_path):
    (tmp_path / "thesis.tex").touch()
    status, checks = run("--output", ".", "--data", "missing")
    assert status == 1
    assert "not a sweep" in checks["storage"]["detail"]
    assert all(checks[name]["state"] == "problem" and checks[name]["remedy"] for name in ("storage", "data"))


def test_a_corpus_is_read(tmp_path):
    (tmp_path / "en").mkdir()
    for split in ("train", "dev", "test"):
        (tmp_path / "en" / f"{split}.norm").write_text("u\tyou\nok\tok\n\n")
    assert doctor.check_data(tmp_path) == doctor.Finding("data", "ok", "en: 2 training tokens")


def test_a_bucket_is_written_to():
    with s3_server() as server:
        assert doctor.check_storage(f"{server.new_bucket()}/sweep").state == "ok"
        assert "NO_SUCH_BUCKET" in doctor.check_storage("s3://not-there/sweep").detail


def test_a_missing_compiler_is_a_problem_only_with_a_gpu(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", str(tmp_path / "no-compiler"))
    assert [doctor.check_compiler(needed).state for needed in (False, True)] == ["note", "problem"]


@pytest.mark.parametrize(
    ("cuda", "remedy"), [(None, "CUDA build of torch"), ("13.0", "Update the NVIDIA driver")]
)
def test_a_gpu_that_torch_cannot_use_is_a_problem(monkeypatch, cuda, remedy):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(doctor, "_driver_lists_a_gpu", lambda: True)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    finding = doctor.check_gpus()
    assert finding.state == "problem" and remedy in finding.remedy


def test_every_gpu_is_named_and_checked(monkeypatch):
    check = Mock(side_effect=[None, "the gradients differ", torch.OutOfMemoryError("out of memory\nadvice")])
    card = SimpleNamespace(name="L4", total_memory=24e9)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(selfcheck, "check_device", check)
    gpus, first, second, busy, *_ = doctor.examine()
    assert gpus.detail == "L4, 24.0 GB; L4, 24.0 GB; L4, 24.0 GB"
    assert (first.state, second.state, second.detail) == ("ok", "problem", "GPU 1: the gradients differ")
    assert (busy.state, busy.detail) == ("problem", "GPU 2: out of memory")
