"""A table as people save it gives the same results as a clean one, or a message that names the cause."""

import io

import pandas as pd
import pytest

import raysweep
from raysweep import RaysweepError
from raysweep.analysis.table import check_frame, parse_table
from tests.analysis import invented

TABLE = invented.table(n=3, seeds=2, train_tokens=16_448).round(4)
CLEAN = TABLE.to_csv(index=False)
HEADER, _, BODY = CLEAN.partition("\n")
SHORT = "subset,language,test_err\n"
SAVED = {
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR alone": CLEAN.replace("\n", "\r"),
    "semicolons and decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "upper-case header": f"{HEADER.upper()}\n{BODY}",
    "spaces in the header": f"{HEADER.replace('_', ' ').title().replace(',', ' , ')}\n{BODY}",
    "blank rows": CLEAN.replace("\n", "\n\n,,,,,,,\n"),
    "title rows": f"My sweep,,\n\n{CLEAN}",
    "Excel's separator hint": "sep=;\n" + TABLE.to_csv(index=False, sep=";"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "an index column": TABLE.to_csv(),
    "other columns": TABLE.assign(note='a "b",\nc').to_csv(index=False),
    "joined files": TABLE[:5].to_csv(index=False) + "\ufeff" + TABLE[5:].to_csv(index=False),
    "percent cells": TABLE.assign(test_err=TABLE["test_err"].map("{:.2%}".format)).to_csv(index=False),
    "thousands": CLEAN.replace("16448", '"16,448"'),
    "European thousands": TABLE.to_csv(index=False, sep=";", decimal=",").replace("16448", "16.448"),
    "whole numbers as floats": TABLE.astype({"seed": float, "train_tokens": float}).to_csv(index=False),
    "subsets in another order": CLEAN.replace("da+de", "de + da"),
    "no last newline": CLEAN.rstrip(),
}


def read(text):
    return parse_table(text.encode(), "t.csv").rows.reset_index(drop=True)


@pytest.mark.parametrize("form", SAVED)
def test_as_spreadsheets_save_it(form):
    pd.testing.assert_frame_equal(read(SAVED[form]), read(CLEAN))


def test_csv_parquet_and_a_frame_in_any_order_give_one_summary(tmp_path, no_figures):
    (tmp_path / "a.csv").write_text(SAVED["semicolons and decimal commas"])
    TABLE.assign(subset=TABLE["subset"].str.split("+")).to_parquet(tmp_path / "b.parquet")
    expected = raysweep.analyze(TABLE)["arms"]
    for source in (tmp_path / "a.csv", tmp_path / "b.parquet", TABLE.sample(frac=1, random_state=0)):
        assert raysweep.analyze(source)["arms"] == expected


def test_an_accent_is_the_same_however_it_is_encoded():
    assert set(read(f"arm,{SHORT}\xe9,en,en,0.1\ne\u0301,de,de,0.2")["arm"]) == {"\xe9"}


def test_codes_that_look_like_missing_values_stay_codes():
    table = read(f"{SHORT}no+NA+nan,NA,0.1\nno+NA+nan,nan,−0.2\nno+NA+nan,no,#N/A\n")
    assert table["language"].tolist() == ["NA", "nan", "no"]
    assert table["test_err"].tolist() == pytest.approx([0.1, -0.2, float("nan")], nan_ok=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no column subset, language, test_err"),
        ("subset,language,err\nen,en,0.1", "has no column test_err"),
        (f"{SHORT}en,en,0,41", "line 2: there are more columns than the 3"),
        (f"{SHORT}en,en,0.1\nde,de,41.5", "line 3: test_err is '41.5', but ERR is a fraction"),
        (f"{SHORT}\n\nen,en,#DIV/0!", "line 4: test_err is '#DIV/0!', which is not a number"),
        (f"{SHORT}en,en,-inf", "which is not a number"),
        (f"{SHORT}en,en,0.1\n,de,0.2", "line 3: subset is '', but every row needs one"),
        (f"{SHORT}de en,en,0.1", "'en' is not in its subset 'de en', which must be codes joined by '\\+'"),
        (f"{SHORT}en+en,en,0.1", "different language codes"),
        (f"{SHORT}en,en,0.1\nEN,EN,0.2", "line 3: language 'EN' looks like 'en'"),
        (f"arm,{SHORT}tag,en,en,0.1\nTag.,de,de,0.2", "line 3: arm 'Tag.' looks like 'tag'"),
        (f"test_source,{SHORT}dev,en,en,0.1", "must be 'official' or 'held-out'"),
        ("k,subset,language,test_err\n1,de+en,en,0.1", "k is 1, which is not the number of languages"),
        ("repeat,subset,language,test_err\n0,en,en,0.1\n0,en,en,0.2", "line 3: a second result for en"),
        ("subset,language,test_err,Test ERR\nen,en,0.1,0.2", "two columns named test_err"),
        ('subset,language,test_err,note\nen,en,0.1,"open\nde,de,0.2,x\n', "quote"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "has no column"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(text, message):
    with pytest.raises(RaysweepError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("data", "message"),
    [(CLEAN.encode("utf-16"), "Save the file as UTF-8"), (TABLE.to_parquet()[:-9], "damaged Parquet")],
    ids=["utf-16", "cut off"],
)
def test_bytes_that_are_no_table(data, message):
    with pytest.raises(RaysweepError, match=message):
        parse_table(data, "t")


def test_a_table_without_rows():
    with pytest.raises(RaysweepError, match="no results"):
        raysweep.analyze(pd.read_csv(io.StringIO(SHORT)))


def test_runs_with_different_settings_are_never_pooled():
    with pytest.raises(RaysweepError, match="mixes runs whose width differs"):
        raysweep.analyze(TABLE.assign(width=64 * (TABLE["seed"] + 1)))


def test_unlabelled_repeats_are_further_runs_and_the_report_says_so():
    summary = raysweep.analyze(TABLE.drop(columns=["seed", "repeat"]))
    assert summary["arms"]["plain"]["frontier"] == raysweep.analyze(TABLE)["arms"]["plain"]["frontier"]
    assert any("repeated runs" in gap for gap in summary["gaps"])


def test_training_tokens_of_whole_subsets_give_each_languages_size():
    sizes = {"da": 100, "de": 300, "en": 200}
    totals = [sum(map(sizes.get, subset.split("+"))) for subset in TABLE["subset"]]
    data = raysweep.analyze(TABLE.assign(train_tokens=totals, test_source="Held out"))["data"]
    assert {code: facts["train_tokens"] for code, facts in data.items()} == sizes
    assert data["da"]["test_source"] == "held-out"


def test_the_callers_frame_is_left_alone():
    frame = TABLE.rename(columns=str.upper)
    before = frame.copy()
    assert len(check_frame(frame, "t").rows) == len(TABLE)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("drop", [True, False])
def test_a_frames_index_counts_as_columns(drop):
    indexed = TABLE.set_index(["subset", "language"], drop=drop)
    assert raysweep.analyze(indexed)["arms"] == raysweep.analyze(TABLE)["arms"]


def test_a_budget_may_be_a_word():
    arms = {"growing": "full", "fixed": "20k"}
    table = pd.concat(invented.table(n=12, seeds=1, ks=[1, 12], arm=a, budget=b) for a, b in arms.items())
    summary = raysweep.analyze(table)
    assert summary["arms"]["fixed"]["changes"] == {"budget": "20k"}
    assert [summary["published"][name]["arm"] for name in arms] == list(arms)


def test_too_many_languages_are_refused():
    frame = pd.DataFrame({"subset": "+".join(map(str, range(300))), "language": ["0"], "test_err": 0.1})
    with pytest.raises(RaysweepError, match="the limit is 256"):
        raysweep.analyze(frame)


def two_optimizers(**second):
    return pd.concat([TABLE.assign(optimizer="adam"), TABLE.assign(optimizer="sgd", **second)])


@pytest.mark.parametrize(
    "table",
    [
        two_optimizers(),
        two_optimizers().drop(columns=["seed", "repeat"]),
        two_optimizers(seed=TABLE["seed"] + 10),
        two_optimizers()
        .sample(frac=0.6, random_state=0)
        .drop(columns="repeat")
        .query("subset != 'da+de+en'"),
    ],
    ids=["crossed", "no seeds", "other seeds", "with holes"],
)
def test_runs_are_not_pooled_across_an_unknown_factor(table):
    with pytest.raises(RaysweepError, match=r"column 'optimizer' has the same values.*'arm'.*'repeat'"):
        read(table.to_csv(index=False))


def test_other_unknown_columns_are_only_named():
    runs = TABLE.groupby(["subset", "seed", "repeat"]).ngroup()
    family = TABLE["language"].map({"da": "north", "de": "west", "en": "west"})
    summary = raysweep.analyze(TABLE.assign(seconds=runs * 1.7, family=family, note="ok"))
    assert summary["arms"] == raysweep.analyze(TABLE)["arms"]
    assert any("“seconds”, “family” and “note”" in gap for gap in summary["gaps"])


def test_runs_of_different_devices_are_named():
    table = TABLE.assign(device="cpu", precision=TABLE["seed"].map({0: "fp32", 1: "bf16"}))
    assert any("8 runs on cpu in fp32" in gap and "in bf16" in gap for gap in raysweep.analyze(table)["gaps"])
    assert not any("device" in gap for gap in raysweep.analyze(table.assign(precision="fp32"))["gaps"])


def test_tuning_runs_are_left_out():
    table = pd.concat([TABLE.assign(tuning=False), TABLE.assign(tuning=True, test_err=0)])
    assert raysweep.analyze(table)["arms"] == raysweep.analyze(TABLE)["arms"]


def test_each_trainer_may_have_its_own_device():
    table = pd.concat([TABLE.assign(arm=name, trainer=name, device=f"{name} card") for name in ("a", "b")])
    assert not any("device" in gap for gap in raysweep.analyze(table)["gaps"])


def test_a_single_subset_has_factors_and_run_times_too():
    table = TABLE.query("subset == 'da+de+en'")
    assert len(read(table.assign(seconds=table.eval("10 * seed + repeat")).to_csv())) == len(table)
    with pytest.raises(RaysweepError, match="column 'optimizer'"):
        read(two_optimizers().query("subset == 'da+de+en'").to_csv())


def test_checkpoints_are_not_taken_for_repeats():
    table = pd.concat([TABLE.assign(steps=steps) for steps in (500, 1000)]).drop(columns="repeat")
    with pytest.raises(RaysweepError, match="column 'steps'"):
        read(table.to_csv())
