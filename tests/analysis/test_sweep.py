"""A sweep folder or bucket, which also knows its plan and its corpus."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import raysweep
from raysweep.analysis import update_report
from raysweep.store import Store
from raysweep.store.table import write_results
from raysweep.trainers.lookup import lookup_table, score_table
from tests.analysis import invented
from tests.analysis.reading import Page, headlines, sentences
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
    with pytest.raises(raysweep.RaysweepError, match="~nosuchuser"):
        raysweep.analyze("~nosuchuser/sweep")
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


def test_the_plain_arm_is_the_plans_first_whichever_finishes_first(tmp_path):
    invented.sweep(tmp_path, CONTROLS, keep=lambda trial: trial.model.language_tag)
    with pytest.raises(
        raysweep.RaysweepError, match=r"plain arm 'plain'.*no result yet.*--arm with one of: tag"
    ):
        raysweep.analyze(tmp_path)
    assert raysweep.analyze(tmp_path, arm="tag")["plain_arm"] == "tag"


def test_arms_that_were_left_out_are_named(tmp_path):
    summary = raysweep.analyze(invented.sweep(tmp_path, CONTROLS, overrides=["arms=tag"]))
    assert summary["left_out"]["arms"] == ["plain", "fixed", "alone"]
    assert "fixed" in summary["gaps"][0] and summary["gaps"][0] in Page(tmp_path / "report/report.html").text


@pytest.mark.parametrize(
    ("level", "claim"),
    [
        (0.05, "A lookup table scores higher than the model at every k."),
        (1, "The model scores higher than a"),
    ],
)
def test_the_lookup_table_is_set_against_the_model(level, claim, tmp_path):
    assert claim in headlines(raysweep.analyze(invented.sweep(tmp_path, SPACE, truth=lambda *_: level)))


def test_one_trial_is_set_against_each_languages_table(tmp_path):
    space = {"data": "demo", "k": "all", "seeds": [0]}
    truth = {"synth-a": -0.2}
    summary = raysweep.analyze(invented.sweep(tmp_path, space, truth=lambda _, code: truth.get(code, 1)))
    scores = pd.read_csv(tmp_path / "report/tables/scores.csv", index_col="language")
    results = raysweep.load_results(tmp_path).set_index("language")["test_err"]
    for code, language in raysweep.plan(space).corpus.languages.items():
        own = score_table(lookup_table([language.train]), language.test).err
        assert scores.loc[code, ["default", "own_lookup_table"]].tolist() == pytest.approx(
            [results[code], own]
        )
    assert scores.loc["mean", "default"] == pytest.approx(results.mean())  # the worst is not left out
    first, second = summary["findings"][:2]
    assert (
        f"is {results.mean():.3f} at k = 4" in first["headline"] and "ahead for synth-a." in second["detail"]
    )
    assert "cannot be tested" not in sentences(summary)


def test_one_language_is_set_against_its_table(tmp_path):
    space = {"data": "demo", "subsets": [["synth-a"]], "seeds": [0]}
    summary = raysweep.analyze(invented.sweep(tmp_path, space))
    assert "The model scores lower than the lookup table of synth-a: 0.5" in headlines(summary)


def test_the_lookup_trainer_is_not_its_own_baseline(tmp_path):
    summary = raysweep.analyze(invented.sweep(tmp_path, SPACE | {"trainer": "lookup"}))
    assert not re.search("than the model|step cap|The model's", sentences(summary))
    assert "single pass" in summary["unavailable"]["learning_curves"]


def test_errors_by_kind_add_up_to_the_frontier(tmp_path):
    summary = raysweep.analyze(invented.sweep(tmp_path, SPACE | {"score": "all"}))
    arm = summary["arms"]["default"]
    totals = [sum(at["seen"].values()) + sum(at["unseen"].values()) for at in arm["errors"]]
    assert totals == pytest.approx([1 - point["err"] for point in arm["frontier"]])
    assert arm["errors"][0]["seen"]["missed"] == pytest.approx(totals[0] / 4, abs=0.01)
    assert "grows most with k is missed edits" in headlines(summary)


def test_learning_curves_by_k(tmp_path):
    curves = raysweep.analyze(invented.sweep(tmp_path, SPACE | {"score": "all"}))["learning_curves"]
    assert [(curve["k"], curve["runs"]) for curve in curves] == [(1, 8), (2, 8), (3, 8), (4, 2)]
    halfway = curves[2]["points"][1]
    assert (halfway["step"], halfway["dev"], halfway["loss"]) == pytest.approx(
        (4000, 0.49 / 2, 0.5), abs=0.01
    )


def test_a_sweep_of_format_1_has_no_errors_by_kind(tmp_path):
    summary = raysweep.analyze(Path(__file__).parents[1] / "store/format-1/sweep", tmp_path)
    assert summary["arms"][summary["plain_arm"]]["errors"] is None
    assert "older trials did not record" in Page(tmp_path / "report.html").text


def test_a_report_is_written_again_only_if_a_file_or_a_result_has_changed(tmp_path, monkeypatch):
    store = Store(invented.sweep(tmp_path, SPACE))
    write_results(store)
    summary = update_report(store)
    (tmp_path / "report/tables/curse.csv").unlink()
    assert update_report(store) == summary and (tmp_path / "report/tables/curse.csv").exists()
    monkeypatch.setattr("raysweep.analysis.analyze", None)
    assert update_report(store).report == summary.report
