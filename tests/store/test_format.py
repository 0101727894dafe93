"""A sweep as the first release wrote it. Every later release must open it: never write these files anew."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from raysweep import Normalizer, load_results, plan
from raysweep.model.export import export
from raysweep.store import Store
from raysweep.store.status import read_status

KEPT = Path(__file__).parent / "format-1"


@pytest.fixture
def sweep(tmp_path):
    # Without the table, which would otherwise stand in for the results.
    return Store(
        shutil.copytree(KEPT / "sweep", tmp_path / "sweep", ignore=shutil.ignore_patterns("*.parquet"))
    )


def test_its_results_and_curves_are_all_there(sweep):
    then = pd.read_parquet(KEPT / "sweep" / "results.parquet")
    pd.testing.assert_frame_equal(load_results(sweep)[then.columns], then)
    assert read_status(sweep).done == 2
    assert [[point.step for point in result.curve] for result in sweep.results()] == [[10, 20, 30], [10, 20]]


def test_its_search_space_and_corpus_still_name_its_trials(sweep):
    again = plan(sweep.read_plan().space, data=KEPT / "corpus")
    assert {trial.model_copy(update={"numerics": 1}).id for trial in again.trials} == sweep.finished()


def test_its_models_can_be_exported_and_used(sweep, tmp_path):
    for trial in sweep.finished():
        export(sweep.location, to=tmp_path / trial, language="de", trial=trial)
        assert len(Normalizer(tmp_path / trial).words(["nich", "schön"])) == 2
