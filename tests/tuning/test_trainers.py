"""The lookup table, users' trainers and searches, through Tune."""

import os
import signal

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
