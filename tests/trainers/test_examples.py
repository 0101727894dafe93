"""The trainers in examples/, through their own search spaces."""

import os
from pathlib import Path

import pytest

from raysweep import plan
from raysweep.store import Store
from raysweep.trainers.loop import run_trial

EXAMPLES = Path(__file__).parents[2] / "examples"
PRETRAINED = "google-t5/t5-small"


def train(folder, planned, interrupt=False):
    store, trial = Store(folder), planned.trials[0]
    source = planned.trainers[trial.trainer_digest]

    def start():
        return run_trial(
            trial, planned.corpus, store, source, "cpu", keep_weights=False, checkpoint_seconds=600
        )

    if interrupt:
        progress = start()
        assert next(progress).state == "running"
        progress.close()
    ending = list(start())[-1]
    assert ending.state == "done", ending.traceback or ending.cause
    return store.read_result(trial.id)


def test_the_lstm_learns_and_resumes_bit_for_bit(tmp_path):
    planned = plan(EXAMPLES / "lstm.yaml", overrides={"k": [1]})
    result = train(tmp_path / "whole", planned)
    assert result.trial.dev_score(result.dev) > 0.3
    assert train(tmp_path / "resumed", planned, interrupt=True) == result


def test_the_pretrained_model_learns_from_context(tmp_path):
    """`r` is `are` after `we`, and stays after `letter`: no table gets both."""
    hub = pytest.importorskip("huggingface_hub")
    if not hub.try_to_load_from_cache(PRETRAINED, "config.json"):
        assert not os.environ.get("CI"), "CI fetches it"
        pytest.skip(f"needs {PRETRAINED} in the Hugging Face cache")
    (tmp_path / "en").mkdir()
    for split in ("train", "dev", "test"):
        (tmp_path / "en" / f"{split}.norm").write_text("we\twe\nr\tare\n\nletter\tletter\nr\tr\n\n")
    folder = hub.snapshot_download(PRETRAINED, allow_patterns=["config.json"], local_files_only=True)
    settings = {"max_steps": 30, "eval_every": 15, "batch_size": 8, "lr": 5e-4}
    overrides = {"k": [1], "model.pretrained": folder, "train": settings}
    result = train(tmp_path / "out", plan(EXAMPLES / "byt5.yaml", data=tmp_path, overrides=overrides), True)
    assert result.test["en"].err == 1
