"""Sweeps as earlier releases wrote them. Every later release must open them: never write these files anew."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from raysweep import Normalizer, export, load_curves, load_results, plan, run
from raysweep.store import Store, marker
from raysweep.store.status import read_status

FORMAT_1, FORMAT_2 = (Path(__file__).parent / f"format-{number}" for number in (1, 2))
ARMS_OF_FORMAT_2 = ["arms=recipe,tuned,table,own"]


@pytest.fixture
def copy(tmp_path):
    # Without the table, which would otherwise stand in for the results.
    ignore = shutil.ignore_patterns("*.parquet")
    return lambda kept: Store(shutil.copytree(kept / "sweep", tmp_path / "sweep", ignore=ignore))


@pytest.mark.parametrize(
    ("kept", "done", "steps"),
    [(FORMAT_1, 2, [[10, 20], [10, 20, 30]]), (FORMAT_2, 6, [[1], [10, 20], [10, 20], [10, 20]])],
)
def test_results_and_curves_are_all_there(copy, kept, done, steps):
    sweep, then = copy(kept), pd.read_parquet(kept / "sweep" / "results.parquet")
    pd.testing.assert_frame_equal(load_results(sweep)[then.columns], then)
    assert read_status(sweep).done == done
    curves = load_curves(sweep).query("language == 'de'")
    assert set(load_curves(sweep, trials=curves.trial.iloc[0]).trial) == {curves.trial.iloc[0]}
    assert sorted(curves.groupby("trial").step.agg(list)) == steps


def test_format_1_has_the_defaults_of_later_settings_and_no_error_counts(copy):
    table = load_results(copy(FORMAT_1))
    later = table[["task", "trainer", "trained", "schedule", "device"]].drop_duplicates()
    assert later.to_numpy().tolist() == [["normalization", "transformer", True, "constant", "CPU (AVX2)"]]
    assert table.filter(like="seen_").isna().all(axis=None)


def test_format_2_keeps_its_search_and_its_trainers_weights(copy):
    sweep = copy(FORMAT_2)
    record = sweep.read_plan()
    tuned = load_results(sweep, tuning=True).query("arm == 'tuned' and language == 'de'")
    assert list(tuned.tuning) == [False, True, True]
    assert record.designs["tuned"].chosen == {2: {"lr": tuned.lr.iloc[0]}}
    assert record.left_out == ("dropped",)
    assert sweep.read_weights(record.arms["own,note=1"][0].id).startswith(b"PK")
    assert len(sweep.read_corpus().languages["de"].train.sentences) == 1


@pytest.mark.parametrize("kept", [FORMAT_1, FORMAT_2])
def test_a_run_resumes_it_with_nothing_retrained(copy, kept):
    sweep = copy(kept)
    if kept == FORMAT_1:
        again = plan(sweep.read_plan().space, data=kept / "corpus")
    else:
        again = plan(kept / "space.yaml", overrides=ARMS_OF_FORMAT_2)
    before = [sweep.files.entries(folder) for folder in ("results", "weights", "searches")]
    assert run(again, output=sweep.location, quiet=True).trained == 0
    assert [sweep.files.entries(folder) for folder in ("results", "weights", "searches")] == before
    assert json.loads(sweep.read_file(marker.MARKER)) == {"format": marker.FORMAT}


@pytest.mark.parametrize(("kept", "arm"), [(FORMAT_1, "plain"), (FORMAT_1, "all"), (FORMAT_2, "recipe")])
def test_its_models_can_be_exported_and_used(copy, tmp_path, kept, arm):
    sweep = copy(kept)
    export(sweep.location, output=tmp_path / "model", language="de", trial=sweep.read_plan().arms[arm][0].id)
    assert len(Normalizer(tmp_path / "model").words(["nich", "schön"])) == 2
