"""Other metrics than ERR, and other tasks."""

import json

import pandas as pd
import pytest
from typer.testing import CliRunner

import raysweep
from raysweep.analysis.typology import uriel_codes
from raysweep.cli import app
from tests.analysis import invented
from tests.analysis.reading import Page, headlines, sentences


def test_an_error_rate_gives_the_mirror_image():
    plain = invented.table(n=6, language_tag=False)
    plain.loc[
        plain["subset"].str.contains(r"\bde\b") & (plain["language"] == "da"), ["test_err", "dev_err"]
    ] += 0.2
    table = pd.concat([plain, invented.table(n=6, slope=0, seed=1, arm="tag", language_tag=True)])
    err, wer = raysweep.analyze(table), raysweep.analyze(invented.mirrored(table))
    ours, theirs = wer["arms"]["plain"], err["arms"]["plain"]

    for key in ("decline", "low", "high", "p"):
        assert ours["curse"][key] == pytest.approx(theirs["curse"][key])
    assert [1 - at["wer"] for at in ours["frontier"]] == pytest.approx(
        [at["err"] for at in theirs["frontier"]]
    )
    assert ours["peak"]["drop"]["wer"] == pytest.approx(theirs["peak"]["drop"]["err"])
    assert [-pair["effect"] for pair in ours["partners"]] == pytest.approx(
        [p["effect"] for p in theirs["partners"]]
    )
    assert [group["subsets"] for group in ours["groups"]] == [group["subsets"] for group in theirs["groups"]]
    for code, language in ours["languages"].items():
        other = theirs["languages"][code]
        assert (language["best_k"], language["peak"]["plausible_k"]) == (
            other["best_k"],
            other["peak"]["plausible_k"],
        )
        assert language["best_subset"]["subset"] == other["best_subset"]["subset"]
        assert language["recommendation"]["subset"] == other["recommendation"]["subset"]
    text = sentences(wer)
    assert "more languages raises WER" in text and "The best: de for da (−0.1" in text
    assert "“tag” (language tag) worsens less than “plain”" in text and "points to conflicting labels" in text


def test_a_falling_error_rate_is_no_curse(tmp_path, no_figures):
    table = invented.table().rename(columns={"test_err": "Test CER", "dev_err": "dev_cer"})
    table[["Test CER", "dev_cer"]] *= 100
    table.to_csv(tmp_path / "t.csv")
    command = ["analyze", str(tmp_path / "t.csv"), "--metric", "cer", "--lower-is-better", "--json"]
    summary = json.loads(CliRunner().invoke(app, command).stdout)
    assert summary["findings"][0]["headline"] == "Training on more languages lowers cer for these languages."
    assert summary["arms"]["plain"]["peak"]["k"] == 4 and summary["arms"]["plain"]["frontier"][0]["high"] > 40
    assert "ERR" not in Page(tmp_path / "t-report/report.html").text


def test_a_column_err_may_be_an_error_rate():
    summary = raysweep.analyze(invented.table().eval("test_err = test_err * 100"), lower_is_better=True)
    assert (
        summary["arms"]["plain"]["curse"]["high"] < 0 and "Lower err is taken as better." in summary["gaps"]
    )


def test_only_err_leaves_out_languages_below_zero():
    table = invented.table().rename(columns={"test_err": "test_gain"})
    table.loc[table["language"] == "es", "test_gain"] -= 1
    assert raysweep.analyze(table, metric="gain")["arms"]["plain"]["excluded"] == []


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (None, "For test_cer, give --metric cer"),
        ("cer", "--lower-is-better or --higher-is-better"),
        ("f1", "no column test_f1"),
        ("tokens", "cannot name a metric"),
    ],
)
def test_a_metric_that_is_in_doubt_is_refused(metric, message):
    table = invented.table().rename(columns={"test_err": "test_cer"})
    with pytest.raises(raysweep.RaysweepError, match=message):
        raysweep.analyze(table, metric=metric)


@pytest.mark.parametrize(
    ("task", "line", "claim"),
    [("g2p", "w{0}\tw {0}", "raises WER"), ("inflection", "w{0}\tw{0}s\tN;PL", "lowers accuracy")],
)
def test_a_sweep_speaks_in_its_tasks_words(task, line, claim, tmp_path, no_figures):
    for code in ("fre", "dut", "hun"):
        for split, words in {"train": range(300), "dev": range(300, 500), "test": range(500, 700)}.items():
            (tmp_path / f"{code}_{split}.tsv").write_text("".join(f"{line}\n".format(word) for word in words))
    summary = raysweep.analyze(invented.sweep(tmp_path / "out", {"task": task, "data": str(tmp_path)}))
    assert claim in headlines(summary)
    assert summary["lookup"] is None and summary["published"] is None
    assert summary["data"]["dut"]["uriel_code"] == "nld"
    assert not {"ERR", "lookup", "Changed", "older"} & set(
        Page(tmp_path / "out/report/report.html").text.split()
    )


def test_a_sweep_can_be_read_by_accuracy(tmp_path, no_figures):
    summary = raysweep.analyze(invented.sweep(tmp_path, {"data": "demo"}), metric="accuracy")
    assert 0.8 < summary["lookup"]["frontier"][0]["accuracy"] < 1 and "lowers accuracy" in headlines(summary)
    with pytest.raises(raysweep.RaysweepError, match="higher ERR is better"):
        raysweep.analyze(tmp_path, lower_is_better=True)
    with pytest.raises(raysweep.RaysweepError, match=r"no column test_wer\. For test_err, give --metric err"):
        raysweep.analyze(tmp_path, metric="wer")


def test_typology_takes_every_kind_of_code():
    codes = {
        "fre": "fra",
        "geo": "kat",
        "ady": "ady",
        "en": "eng",
        "eng_us": "eng",
        "icelandic": "isl",
        "trde": "deu",
    }
    assert uriel_codes([*codes, "synth-a"], {}) == codes
