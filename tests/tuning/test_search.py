"""Tuning for each k, through the real command and real Tune trials."""

import json
import os
import signal

import pytest
from ray import tune
from ray.tune.search.optuna import OptunaSearch

import raysweep
from raysweep import RaysweepError
from raysweep.store import Store
from raysweep.store.status import read_status
from tests.tuning.processes import TINY, Command, write_space
from tests.tuning.sleeping import Sleep, run_with

SPACE = {
    **TINY,
    "k": [1, 2],
    "subsets_per_k": 2,
    "train": {"max_steps": 60, "batch_size": 16, "eval_every": 30, "lr": 5e-3},
    "arms": {
        "plain": {},
        "tuned": {
            "train": {"lr": {"loguniform": [1e-4, 3e-2]}, "schedule": {"choice": ["constant", "linear"]}},
            "tune": {"samples": 4, "algorithm": "optuna", "subsets": 2, "concurrent": 2},
        },
    },
}


def test_a_killed_search_resumes_and_takes_more_samples(tmp_path):
    space, store = write_space(tmp_path, SPACE), Store(tmp_path / "sweep")
    with Command(space, store.folder) as killed:
        killed.await_(lambda: len(store.ids_in("results")) >= 9)  # in a second wave
        os.killpg(killed.process.pid, signal.SIGKILL)
    before = {name: info for name, info in store.files.entries("results").items() if name[0] != "."}
    assert len(before) < 4 + 16 + 4

    with Command(space, store.folder, "--set", "arms.tuned.tune.samples=5") as resumed:
        assert resumed.finish() == 0, resumed.stderr
    assert f"28 trials, {len(before)} done" in resumed.stdout + resumed.stderr
    assert before.items() <= store.files.entries("results").items()
    assert store.ids_in("results") == store.read_plan().ids

    table = raysweep.load_results(store, tuning=True)
    runs = table[table.tuning].groupby(["k", "lr", "schedule", "trial"]).dev_err.mean()
    samples = runs.groupby(["k", "lr", "schedule"]).mean()
    tuned = json.loads(store.read_file("report/summary.json"))["arms"]["tuned"]["tuned"]
    assert [choice["k"] for choice in tuned] == [1, 2]
    for choice in tuned:
        k = choice["k"]
        chosen = store.read_plan().designs["tuned"].chosen[k]
        assert choice["settings"] == pytest.approx(chosen)
        lr, schedule = chosen["lr"], chosen["schedule"]
        assert len(samples[k]) == 5 and samples[k, lr, schedule] == pytest.approx(samples[k].max())
        design = table[~table.tuning & (table.arm == "tuned") & (table.k == k)]
        assert set(zip(design.lr, design.schedule, design.seed, strict=True)) == {(lr, schedule, 0)}
    assert len(store.files.entries("weights")) == 4 + 4


def test_a_users_searcher_fills_a_gpus_slots_from_every_k(tmp_path, monkeypatch):
    class OpenWhenFull(tune.Callback):
        def on_step_end(self, **info):
            if engine.most_at_once() == 10:
                engine.gate.touch()

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    engine = Sleep(tmp_path / "diary", gate=tmp_path / "gate")
    space = {
        **{"data": "demo", "seeds": [0], "tune": {"samples": 2, "concurrent": 1}},
        "train": {"lr": tune.loguniform(1e-4, 1e-2)},
    }
    options = {"device": "cuda", "trials_per_gpu": 10, "callbacks": [OpenWhenFull()]}
    outcome = run_with(engine, space, tmp_path / "sweep", search_alg=OptunaSearch, **options)
    assert engine.most_at_once() == 10  # one sample at each k: 3 + 3 + 3 + 1 runs
    assert outcome.trained == outcome.planned == len(engine.events("start")) == 2 * 10 + 13
    assert outcome.results.trial.nunique() == 13


DIVERGING = """
class Diverging:
    def __init__(self, data, settings, seed, device):
        self.lr = settings["train"]["lr"]

    def train(self, steps):
        return float("nan") if self.lr > 0.5 else 1

    def predict(self, sentences, language):
        return sentences

    def save(self, folder): ...
    def load(self, folder): ...
"""


def test_a_sample_that_diverges_is_out_and_the_search_still_succeeds(tmp_path, capfd):
    (tmp_path / "mine.py").write_text(DIVERGING)
    space = {
        **{"data": "demo", "k": "all", "seeds": [0], "trainer": f"{tmp_path}/mine.py:Diverging"},
        "train": {"max_steps": 1, "lr": {"choice": [0.1, 0.9]}},
        "tune": {"samples": 6},
    }
    outcome = raysweep.run(space, output=tmp_path / "sweep", device="cpu")
    assert (
        "synth-d, tuning with lr=0.9) failed: Diverging.train returned a loss of nan"
        in capfd.readouterr().err
    )
    assert set(outcome.results.lr) == {0.1}
    status = read_status(Store(tmp_path / "sweep"))
    assert (status.done, status.failures) == (status.planned, [])
    assert "unfinished" not in repr(outcome.summary)

    with pytest.raises(RaysweepError, match="trials failed"):
        raysweep.run(
            space, output=tmp_path / "sweep", device="cpu", overrides={"train.lr": {"choice": [0.9]}}
        )
