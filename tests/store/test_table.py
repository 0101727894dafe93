import io
import json
import math

import pandas as pd
import pyarrow.parquet as pq
from typer.testing import CliRunner

from raysweep import load_results, plan
from raysweep.cli import app
from raysweep.scoring import Counts, Errors, Mistakes
from raysweep.store.curves import load_curves
from raysweep.store.records import Failure
from raysweep.store.status import read_status
from raysweep.store.table import write_results
from tests.store.sweeps import fill, made_up_result, small_plan


def test_rows_follow_the_plan_and_hold_settings_and_counts(store):
    planned = small_plan("model.width=64", "train.steps_per_language=3000")
    fill(store, planned)
    table = write_results(store)

    assert table.equals(load_results(store.location))
    assert table.equals(pd.read_parquet(io.BytesIO(store.read_file("results.parquet"))))
    expected = [(arm, trial.id, code) for arm, trial in planned.entries for code in trial.subset]
    assert list(zip(table.arm, table.trial, table.language, strict=True)) == expected
    assert table.budget[table.arm == "growing"].isna().all()
    assert table.iloc[-1].dropna().to_dict() == {
        **{"trial": planned.entries[-1].trial.id, "arm": "fixed", "seed": 0, "repeat": 0, "k": 3},
        **{"subset": "synth-a+synth-b+synth-c", "language": "synth-c", "dev_err": 0.5, "test_err": 0.4},
        **{"best_step": 9000, "steps": 9000, "step_cap": 9000, "budget": 600},
        **{"width": 64, "layers": 3, "heads": 4, "feedforward": 512, "dropout": 0.1, "language_tag": False},
        **{"max_steps": 8000, "batch_size": 256, "lr": 3e-4, "eval_every": 500, "patience": 3000},
        **{"steps_per_language": 3000, "dev_tokens": 100, "dev_changed": 10, "dev_correct": 95},
        **{"test_tokens": 200, "test_changed": 20, "test_correct": 188, "trained_tokens": 200},
        **{"train_tokens": len(planned.corpus.languages["synth-c"].train), "test_source": "official"},
        **{"tuning": False, "trained": True, "dev_accuracy": 0.95, "test_accuracy": 0.94},
        **{"warmup": 0, "schedule": "constant", "weight_decay": 0.01, "label_smoothing": 0, "augment": 0},
        **{"language_temperature": 1, "word_power": 1},
        **{"task": "normalization", "trainer": "transformer", "device": "none"},
    }


def test_status_and_a_written_table_take_no_request_for_each_trial(bucket, s3):
    fill(bucket, small_plan())
    table = write_results(bucket)
    s3.requests.clear()
    assert read_status(bucket).done == 14
    assert load_results(bucket).equals(table) and write_results(bucket).equals(table)
    assert not [path for _, path, _ in s3.requests if "/results/" in path]


def test_a_written_table_never_stands_in_for_what_has_changed_since(disk):
    planned = small_plan()
    first = planned.trials[0]
    fill(disk, planned, 1)
    write_results(disk)
    fill(disk, planned, 2)
    assert len(load_results(disk)) == len(write_results(disk)) == 2

    disk.files.delete(f"results/{first.id}.json")
    disk.write_result(made_up_result(first, correct=99), b"weights")  # a file of the same size
    assert load_results(disk).dev_correct[0] == write_results(disk).dev_correct[0] == 99

    path = disk.folder / "results.parquet"
    pq.write_table(pq.read_table(path).slice(1), path)
    assert len(load_results(disk)) == len(write_results(disk)) == len(pd.read_parquet(path)) == 2

    fill(disk, small_plan("arms=fixed"), 0)
    assert load_results(disk).empty


def test_a_trial_of_two_arms_has_rows_in_both(disk):
    fill(disk, small_plan("budget=600"))
    table = load_results(disk)
    assert len(disk.finished()) == 7
    assert list(table.trial[table.arm == "growing"]) == list(table.trial[table.arm == "fixed"])


def test_a_step_rule_that_changes_nothing_shares_the_trial_and_keeps_its_arms_setting(disk):
    fill(disk, small_plan("arms=growing", "arms.long={train: {steps_per_language: 4000}}"))
    table = load_results(disk)
    growing, long = (table[table.arm == arm].reset_index() for arm in ("growing", "long"))
    assert list(growing.trial == long.trial) == list(long.k < 3)
    assert list(long.step_cap) == [12000 if k == 3 else 8000 for k in long.k]
    assert growing.steps_per_language.isna().all() and (long.steps_per_language == 4000).all()


def test_a_sweep_with_no_result_is_an_empty_table_with_all_columns(disk):
    fill(disk, small_plan(), 0)
    empty = write_results(disk)
    fill(disk, small_plan(), 1)
    assert empty.empty
    assert list(empty.columns) == list(load_results(disk).columns)


def test_a_split_with_no_changed_word_has_no_err(disk):
    planned = small_plan()
    fill(disk, planned, 0)
    result = made_up_result(planned.trials[0])
    disk.write_result(result.model_copy(update={"test": {"synth-a": Counts(9, 0, 9)}}), None)
    (row,) = load_results(disk).itertuples()
    assert math.isnan(row.test_err) and row.dev_err == 0.5


def test_zero_shot_rows_and_error_counts(disk):
    planned = small_plan("arms=growing", "score=all", "subsets=[[synth-b]]")
    fill(disk, planned, 0)
    errors = Errors(seen=Mistakes(150, 15, 1, 2, 3), unseen=Mistakes(50, 5, 4, 1, 1))
    result = made_up_result(planned.trials[0])
    disk.write_result(result.model_copy(update={"errors": dict.fromkeys(result.test, errors)}), None)
    table = load_results(disk)
    assert table[["language", "trained", "dev_err", "trained_tokens"]].to_numpy().tolist() == [
        ["synth-b", True, 0.5, 200],
        ["synth-a", False, -1.0, 0],
        ["synth-c", False, -1.0, 0],
    ]
    assert table.filter(like="seen_").iloc[0].tolist() == [150, 15, 1, 2, 3, 50, 5, 4, 1, 1]


def test_another_task_has_its_own_metrics_columns(disk, tmp_path):
    (tmp_path / "g2p").mkdir()
    for split in ("train", "dev", "test"):
        (tmp_path / "g2p" / f"fre_{split}.tsv").write_text("chat\tʃ a\n")
    fill(disk, plan({"task": "g2p", "seeds": [0]}, data=tmp_path / "g2p"))
    (row,) = load_results(disk).to_dict("records")
    assert (row["dev_wer"], row["test_wer"], row["test_accuracy"], row["task"]) == (0.05, 0.06, 0.94, "g2p")
    assert "test_err" not in row and disk.read_corpus().task.name == "g2p"
    assert list(load_curves(disk).columns[4:]) == ["dev_wer", "dev_accuracy"]


def test_curves_have_a_row_for_each_trial_language_and_evaluation(disk):
    planned = small_plan("train.max_steps=1000", "k=2", "budget=600")
    fill(disk, planned)
    assert len(load_curves(disk.location)) == 3 * 2 * 2  # once, though two arms share the trials
    trial = planned.trials[0]
    assert load_curves(disk, trials=[trial.id]).to_numpy().tolist() == [
        [trial.id, code, step, 100 / step, 0.5, 0.95] for step in (500, 1000) for code in trial.subset
    ]


def test_status_counts_and_gives_causes(store):
    planned = small_plan()
    fill(store, planned, 8)
    store.write_failure(Failure(trial=planned.trials[8], cause="[red]out of memory", attempts=3))
    store.write_checkpoint(planned.trials[9].id, b"state")

    found = json.loads(CliRunner().invoke(app, ["status", store.location, "--json"]).output)
    assert (found["planned"], found["done"], found["failed"], found["driver"]) == (14, 8, 1, None)
    assert found["arms"]["fixed"] == {"planned": 7, "done": 1, "failed": 1}
    assert [failure["id"] for failure in found["failures"]] == [planned.trials[8].id]
    text = CliRunner().invoke(app, ["status", store.location]).output
    assert "8 of 14 trials done, 1 failed" in text
    assert "[red]out of memory" in text
    assert "the other 6, 1 of them from a checkpoint" in text
