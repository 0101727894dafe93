"""A sweep folder or bucket, which also knows its plan and its corpus."""

import json
import subprocess
import sys

import pytest

import raysweep
from raysweep.store import Store
from raysweep.store.table import write_results
from tests.analysis import invented
from tests.store.s3 import s3_server

pytestmark = pytest.mark.usefixtures("no_figures")

SPACE = {"data": "demo", "seeds": [0, 1]}
CONTROLS = SPACE | {
    "repeats": 3,
    "arms": {
        "plain": {},
        "tag": {"model": {"language_tag": True}},
        "fixed": {"budget": 1200},
        "alone": {"k": [1], "budget": [1200, 600, 400, 300]},
    },
}


def test_a_sweep_of_controls(tmp_path):
    summary = raysweep.analyze(invented.sweep(tmp_path, CONTROLS))
    assert summary.report == str(tmp_path / "report/report.html")
    assert json.loads((tmp_path / "report/summary.json").read_text()) == summary
    assert "corpus is synthetic" in summary["gaps"][0]
    arms = summary["arms"]
    assert [arm["role"] for arm in arms.values()] == ["plain", "control", "control", *["alone"] * 4]
    assert arms["tag"]["remedies"] == ["conflicting labels"]
    assert arms["tag"]["versus_plain"]["decline"]["high"] < 0
    # The invented scores lose 0.03 to each partner, on top of what less data costs.
    sharing = {row["k"]: row["difference"] for row in arms["fixed"]["alone_on_less"]}
    assert sharing == pytest.approx({2: -0.03, 3: -0.06, 4: -0.09}, abs=0.025)
    lookup = summary["lookup"]
    assert lookup["decline"] == pytest.approx(lookup["frontier"][0]["err"] - lookup["frontier"][-1]["err"])
    assert lookup["decline"] > 0 and lookup["conflicts"]
    assert [at["share"] for at in arms["plain"]["still_improving"]["by_k"]] == [0, 1, 1, 1]


def test_its_results_table_gives_the_same_arms(tmp_path):
    write_results(Store(invented.sweep(tmp_path, CONTROLS)))
    from_table = raysweep.analyze(tmp_path / "results.parquet")
    assert from_table["arms"] == raysweep.analyze(tmp_path)["arms"]
    assert from_table["lookup"] is None and "corpus" in from_table["unavailable"]["lookup"]


def test_an_unfinished_sweep_says_what_is_missing(tmp_path):
    summary = raysweep.analyze(invented.sweep(tmp_path, SPACE, keep=lambda trial: trial.k < 3))
    assert "unfinished, with results for 16 of 26 trials" in summary["findings"][0]["headline"]
    assert "10 in “default”" in summary["gaps"][0]
    assert summary["arms"]["default"]["curse"]["high_k"] == [2]


def test_a_language_that_no_run_has_reached_is_named(tmp_path):
    last = max(raysweep.plan(SPACE).corpus.languages)
    summary = raysweep.analyze(invented.sweep(tmp_path, SPACE, keep=lambda trial: last not in trial.subset))
    assert any(f"No run has trained on {last}" in gap for gap in summary["gaps"])


def test_what_is_no_sweep_with_results(tmp_path):
    with pytest.raises(raysweep.RaysweepError, match="does not exist"):
        raysweep.analyze(tmp_path / "nowhere")
    with pytest.raises(raysweep.RaysweepError, match="sweep"):
        raysweep.analyze(tmp_path)
    with pytest.raises(raysweep.RaysweepError, match="no results to analyse yet"):
        raysweep.analyze(invented.sweep(tmp_path, SPACE, keep=lambda trial: False))


def test_in_a_bucket(tmp_path, monkeypatch):
    monkeypatch.setattr("raysweep.store.lock.SETTLE_SECONDS", 0.0)
    with s3_server() as s3:
        uri = invented.sweep(f"{s3.new_bucket()}/sweep", SPACE)
        summary = raysweep.analyze(uri)
        assert summary == raysweep.analyze(invented.sweep(tmp_path, SPACE))
        assert Store(uri).read_file("report/report.html").startswith(b"<!doctype html>")
        write_results(Store(uri))
        assert raysweep.analyze(f"{uri}/results.parquet", tmp_path / "out")["arms"] == summary["arms"]


def test_the_command_needs_neither_ray_nor_torch(tmp_path):
    without = (
        "import atexit, sys;"
        "atexit.register(lambda: sys.stderr.writelines({'ray', 'torch'} & {*sys.modules}));"
        "from raysweep.cli import main; main()"
    )
    command = [sys.executable, "-c", without, "analyze", invented.sweep(tmp_path, SPACE), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["trials"]["done"] == 26
