"""The lookup table, users' trainers and searches, through Tune."""

import os
import signal
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from ray import tune

import raysweep
from raysweep import RaysweepError
from raysweep.store import Store
from tests.tuning.processes import Command, counting, stored_bytes, write_space
from tests.tuning.sleeping import Sleep, run_with

ONE_TRIAL = {"data": "demo", "languages": ["synth-a", "synth-b"], "k": [2], "seeds": [0]}


class Recorder(tune.Callback):
    def __init__(self):
        self.results = {}

    def on_trial_result(self, trial, result, **info):
        self.results.setdefault(trial, []).append(result)

    def of(self, arm):
        ((trial, results),) = [item for item in self.results.items() if item[0].config["arm"] == arm]
        return trial, results


def test_trainers_share_a_sweep_each_on_its_own_resources(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    arms = {"net": {}, "table": {"trainer": "lookup"}, "mine": counting(30)}
    recorder, output = Recorder(), tmp_path / "sweep"
    options = {"device": "cuda", "trials_per_gpu": 2, "callbacks": [recorder], "tensorboard": True}
    outcome = run_with(Sleep(tmp_path / "diary"), {**ONE_TRIAL, "arms": arms}, output, **options)

    assert outcome.trained == 3 and set(outcome.results.arm) == set(arms)
    shares = {arm: recorder.of(arm)[0].placement_group_factory.required_resources for arm in arms}
    assert shares == {"net": {"GPU": 0.5}, "table": {"CPU": 1}, "mine": {"GPU": 0.5}}
    assert "Counting on cuda '3'" in (output / "run.log").read_text()

    trial, results = recorder.of("mine")
    stored = Store(output).read_result(trial.config["id"])
    assert str(trial) == f"mine_synth-a+synth-b_seed0_{stored.trial.id}"
    assert [(result["step"], result["loss"], result["dev"]) for result in results] == [
        (point.step, point.loss, {code: counts.err for code, counts in point.dev.items()})
        for point in stored.curve
    ]
    assert results[-1]["test"] == {code: counts.err for code, counts in stored.test.items()}
    assert results[-1]["test_err"] == pytest.approx(outcome.results.query("arm == 'mine'").test_err.mean())
    (events,) = (output / "tune" / str(trial)).iterdir()
    assert all(tag in events.read_bytes() for tag in (b"tune/loss", b"dev/synth-b", b"test/synth-a"))
    assert not list(output.rglob("*.pkl"))


def test_a_trainer_that_raises_or_dies_is_recorded_and_spares_the_rest(tmp_path, capfd):
    arms = {fault: counting(30, fault=fault) for fault in ("raise", "die")} | {
        "fine": counting(10, spawn=True)
    }
    with pytest.raises(RaysweepError, match="2 of 3 trials failed"):
        raysweep.run({**ONE_TRIAL, "arms": arms}, output=tmp_path, device="auto", quiet=True)
    store = Store(tmp_path)
    causes = {failure.trial.own["train"]["fault"]: failure.cause for failure in store.failures().values()}
    assert "the tensors do not match" in causes["raise"] and "keeps dying" in causes["die"]
    assert 'raise ValueError("the tensors do not match")' in store.read_file("run.log").decode()
    assert len(store.finished()) == 1
    assert capfd.readouterr() == ("", "")


PICKLING = """
import pickle
from utils import {helper} as answer

class Mine:
    def __init__(self, *arguments): self.answer = answer
    def train(self, steps): pass
    def predict(self, sentences, language): return [[self.answer] * len(words) for words in sentences]
    def save(self, folder): (folder / "self.pkl").write_bytes(pickle.dumps(self))
    def load(self, folder): pass
"""


def test_each_trainer_imports_the_modules_beside_it_and_pickles_under_its_own_name(tmp_path, monkeypatch):
    (tmp_path / "utils.py").write_text("a = b = 'from the working folder'")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "utils.py").write_text(f"{name} = 'beside {name}'")
        (tmp_path / name / "pickling.py").write_text(PICKLING.format(helper=name))
    arms = {name: {"trainer": f"{name}/pickling.py:Mine", "train": {"max_steps": 1}} for name in "ab"}
    results = raysweep.run({**ONE_TRIAL, "arms": arms}, output="sweep").results
    for name, trial in zip(results.arm, results.trial, strict=True):
        (weights,) = tmp_path.glob(f"sweep/weights/{trial}-*.zip")
        state = zipfile.ZipFile(weights).read("self.pkl")
        script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).answer)"
        said = subprocess.check_output([sys.executable, "-c", script], input=state, cwd=name)
        assert said.decode() == f"beside {name}\n"


def test_threads_take_turns_and_a_refused_run_leaves_the_table(tmp_path):
    space, recorder = {**ONE_TRIAL, "trainer": "lookup"}, Recorder()

    def run(name):
        return raysweep.run(space, output=tmp_path / name, callbacks=iter([recorder]))

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(run, "ab")
    assert first.results.equals(second.results) and len(recorder.results) == 2

    with pytest.raises(RaysweepError, match="no usable GPU"):
        raysweep.run({**space, "budget": 100}, output=first.output, device="cuda")
    with pytest.raises(RaysweepError, match="nothing to search"):
        raysweep.run({**space, "budget": 100}, output=first.output, search_alg=list)
    assert raysweep.load_results(first.output).equals(first.results)


def test_ctrl_c_checkpoints_a_trainer_and_it_goes_on_to_the_same_result(tmp_path):
    space = write_space(tmp_path, {**ONE_TRIAL, **counting(600, pause=0.01)})
    with Command(space, tmp_path / "stopped") as command:
        command.await_(lambda: "has reported steps" in command.log())
        os.killpg(command.process.pid, signal.SIGINT)
        assert command.finish() == 130, command.stderr
    assert Store(command.output).ids_in("checkpoints")

    plan = raysweep.plan(space)
    resumed, calm = (raysweep.run(plan, output=tmp_path / name) for name in ("stopped", "calm"))
    assert 0 < resumed.timing.model_steps < calm.timing.model_steps == 600
    assert stored_bytes(resumed.output) == stored_bytes(calm.output)
    assert f"{calm.output}: 1 trials, 1 trained" in repr(calm) and len(repr(calm).splitlines()) < 20
    assert calm.summary["findings"][0]["headline"] in repr(calm)
    with pytest.raises(RaysweepError, match="A plan is fixed"):
        raysweep.run(plan, overrides={"seeds": [1]})


def test_a_search_adds_trials_as_it_runs_and_can_be_extended(tmp_path):
    def space(samples):
        arm = counting(20, rate=tune.uniform(0, 1))
        return {**ONE_TRIAL, **arm, "k": [1, 2], "tune": {"samples": samples, "algorithm": "random"}}

    first = raysweep.run(space(2), output=tmp_path)
    assert first.trained == first.planned == len(raysweep.plan(space(2)).expected)
    assert set(first.results.k) == {1, 2}
    assert raysweep.run(space(2), output=tmp_path).trained == 0

    before = Store(tmp_path).finished()
    more = raysweep.run(space(3), output=tmp_path)
    assert 0 < more.trained == len(Store(tmp_path).finished() - before) < more.planned
