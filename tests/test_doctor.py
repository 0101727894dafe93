import contextlib
import json
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from typer.testing import CliRunner

from raysweep import doctor
from raysweep.cli import app
from raysweep.engine import gpus, selfcheck
from tests.store.s3 import s3_server


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAYSWEEP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(gpus, "listed_cards", list)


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


def test_another_task_is_read_by_its_columns_and_what_is_left_out_is_named(tmp_path):
    (tmp_path / "fre").mkdir()
    for split in ("train", "dev", "test"):
        (tmp_path / "fre" / f"{split}.tsv").write_text("ipa\tspelling\tsource\nʃ a\tchat\tx\no\teau\tx\n")
    options = "--data", ".", "--task", "g2p", "--columns", "raw=spelling,gold=ipa"
    outcome = CliRunner().invoke(app, ["doctor", *options])
    assert outcome.exit_code == 0 and "2 training tokens" in outcome.stdout
    assert "source" in outcome.stderr
    assert "g2p has no built-in corpus" in run("--task", "g2p")[1]["data"]["detail"]


def test_a_bucket_is_written_to():
    with s3_server() as server:
        assert doctor.check_storage(f"{server.new_bucket()}/sweep").state == "ok"
        assert "NO_SUCH_BUCKET" in doctor.check_storage("s3://not-there/sweep").detail


def test_a_missing_compiler_is_a_problem_only_with_a_gpu(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", str(tmp_path / "no-compiler"))
    assert [doctor.check_compiler(needed).state for needed in (False, True)] == ["note", "problem"]


def plug_in(monkeypatch, *capabilities, driver=580, cuda="13.0", available=True):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(gpus, "listed_cards", lambda: [gpus.Card(driver, "card", c) for c in capabilities])
    monkeypatch.setattr(gpus, "_torch_build", lambda: ("2.13.0", cuda))
    monkeypatch.setattr(gpus, "_USE_EVERY_GPU", "raise RuntimeError")
    card = SimpleNamespace(name="card", total_memory=24e9)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities) * available)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda i: divmod(int(10 * capabilities[i]), 10))
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)


@pytest.mark.parametrize(
    ("capability", "machine"),
    [(9.0, {"cuda": None, "available": False}), (9.0, {"driver": 550, "available": False}), (7.0, {})],
)
def test_a_gpu_that_torch_cannot_use_is_a_problem_with_an_install_command(monkeypatch, capability, machine):
    plug_in(monkeypatch, capability, **machine)
    status, checks = run()
    assert (status, checks["gpus"]["state"], checks["kernels"]["state"]) == (1, "problem", "note")
    assert "pip install torch==2.13.0+cu1" in checks["gpus"]["remedy"]


def test_a_hidden_gpu_is_no_problem(monkeypatch):
    plug_in(monkeypatch, 9.0, available=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    finding = doctor.check_gpus()
    assert finding.state == "note" and "CUDA_VISIBLE_DEVICES" in finding.detail


def test_a_t4_is_healthy_even_without_a_compiler(monkeypatch, tmp_path):
    plug_in(monkeypatch, 7.5)
    monkeypatch.setenv("CC", str(tmp_path / "no-compiler"))
    status, checks = run()
    assert (status, checks["gpus"]["state"], checks["kernels"]["state"]) == (0, "ok", "note")
    assert "portable step" in checks["kernels"]["detail"]


def test_every_gpu_is_named_and_checked(monkeypatch):
    check = Mock(side_effect=[None, "the gradients differ", torch.OutOfMemoryError("out of memory\nadvice")])
    plug_in(monkeypatch, 8.0, 8.0, 9.0)
    monkeypatch.setattr(selfcheck, "check_device", check)
    cards, first, second, busy, *_ = doctor.examine()
    assert cards.detail == "card, 24.0 GB; card, 24.0 GB; card, 24.0 GB"
    assert (first.state, second.state, second.detail) == ("ok", "problem", "GPU 1: the gradients differ")
    assert (busy.state, busy.detail) == ("problem", "GPU 2: out of memory")
