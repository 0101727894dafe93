"""`raysweep.run` on a private Ray with logical GPUs, and an engine that only sleeps."""

import re
import subprocess
import tempfile
from collections import Counter

import pytest
from ray import tune

import raysweep
from raysweep import RaysweepError
from raysweep.store import Store
from raysweep.tuning import backlog, engine_pool, experiment, ray_session, supervisor
from tests.tuning.processes import TINY, Command, marked, write_space
from tests.tuning.sleeping import Sleep, run_with

ONE_LANGUAGE = {"data": "demo", "languages": ["synth-a"]}  # so that a seed is a trial


def seeds(count):
    return {**ONE_LANGUAGE, "seeds": list(range(count))}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(backlog, "RETRY_DELAYS", (0.1, 0.1, 0.1))
    monkeypatch.setattr(supervisor, "POLL_SECONDS", 0.5)

    def run(space, engine, gpus="0", output=tmp_path / "sweep", **options):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", gpus)
        return run_with(engine, space, output, device="cuda", **options)

    return run


class Witness(tune.Callback):
    def __init__(self):
        self.completed = {}

    def on_trial_complete(self, iteration, trials, trial, **info):
        self.completed[trial.config["id"]] = trial


def test_each_trial_is_a_tune_trial_on_a_share_of_a_visible_gpu(run, tmp_path, capfd):
    gate = tmp_path / "gate"

    class OpenWhenFull(Witness):
        def on_step_end(self, **info):
            if engine.most_at_once() == 5:
                gate.touch()

    like = raysweep.plan(seeds(1)).trials[0]
    engine, witness = Sleep(tmp_path / "diary", 0.2, room={"7": 1}, like=like, gate=gate), OpenWhenFull()
    outcome = run(seeds(18), engine, "2,5,7", trials_per_gpu=2, callbacks=[witness], tensorboard=True)

    assert {gpu: engine.most_at_once(gpu=gpu) for gpu in "257"} == {"2": 2, "5": 2, "7": 1}
    assert len({event["pid"] for event in engine.events()}) == 3
    assert Counter(event["seed"] for event in engine.events("start")) == Counter(range(18))
    assert witness.completed.keys() == set(outcome.results.trial)
    for trial in witness.completed.values():
        assert trial.placement_group_factory.required_resources == {"GPU": 0.5}
        (events,) = (tmp_path / "sweep" / "tune" / str(trial)).glob("events.out.tfevents.*")
        assert b"dev_err" in events.read_bytes()
    assert "a library's warning" in (tmp_path / "sweep" / "run.log").read_text()
    assert "a library's warning" not in "".join(capfd.readouterr())


def test_a_small_sweep_covers_every_gpu_and_later_runs_add_only_what_is_missing(run, tmp_path, monkeypatch):
    first = Sleep(tmp_path / "first", 3)
    assert run(seeds(2), first, "0,1").trained == 2
    assert sorted(event["gpu"] for event in first.events("start")) == ["0", "1"]

    monkeypatch.setattr(experiment, "TRIALS_PER_EXPERIMENT", 1)  # as for a very large sweep
    second = Sleep(tmp_path / "second")
    wider = {**seeds(3), "arms": {"plain": {}, "wide": {"model": {"width": 256}, "seeds": [0]}}}
    outcome = run(wider, second, trials_per_gpu=1)
    assert (outcome.planned, outcome.trained, len(second.events("start"))) == (4, 2, 2)
    assert set(outcome.summary["arms"]) == {"plain", "wide"}

    outcome = run(seeds(2), second)
    assert (outcome.trained, len(outcome.results), list(outcome.summary["arms"])) == (0, 2, ["default"])
    assert len(Store(tmp_path / "sweep").finished()) == 4


def test_failures_are_retried_where_that_can_help_and_spare_the_rest(run, tmp_path, capfd):
    engine = Sleep(tmp_path / "diary", 0.1, faults={0: "nan", 1: "memory", 2: "flaky"})
    with pytest.raises(RaysweepError, match="2 of 6 trials failed"):
        run(seeds(6), engine, trials_per_gpu=1)
    store = Store(tmp_path / "sweep")
    assert {
        failure.trial.seed: (failure.cause, failure.attempts) for failure in store.failures().values()
    } == {
        0: ("the loss is NaN", 1),
        1: ("out of memory", 4),
    }
    assert Counter(event["seed"] for event in engine.events("start")) == {0: 1, 1: 4, 2: 2, 3: 1, 4: 1, 5: 1}
    assert sorted(raysweep.load_results(tmp_path / "sweep").seed) == [2, 3, 4, 5]
    assert "seed 0) failed: the loss is NaN" in capfd.readouterr().err

    assert run(seeds(6), Sleep(tmp_path / "again"), trials_per_gpu=1).trained == 2
    assert not store.failures()


@pytest.mark.parametrize("fault", ["crash", "broken"])
def test_a_trial_that_keeps_crashing_its_engine_is_isolated(run, tmp_path, capfd, monkeypatch, fault):
    monkeypatch.setattr(engine_pool, "IDLE_SECONDS", 3)
    engine = Sleep(tmp_path / "diary", 1.0, faults={0: fault})
    with pytest.raises(RaysweepError, match="1 of 4 trials failed"):
        run(seeds(4), engine, trials_per_gpu=2)
    store = Store(tmp_path / "sweep")
    (failure,) = store.failures().values()
    assert failure.trial.seed == 0 and "crashes its engine, even alone" in failure.cause
    assert len(store.finished()) == 3
    assert b"is idle: closing it" in store.read_file("run.log")  # the shared one, once only suspects are left
    assert "Traceback" not in capfd.readouterr().err


def test_an_engine_that_cannot_start_stops_the_run_and_leaves_its_traceback(run, tmp_path):
    with pytest.raises(RaysweepError, match=r"GPU 0 of .* cannot start.*no kernel image.*run\.log"):
        run(seeds(1), Sleep(tmp_path / "diary", starts=False))
    assert 'raise ImportError("no kernel image")' in (tmp_path / "sweep" / "run.log").read_text()


@pytest.mark.parametrize("error", [KeyError("loss"), SystemExit(0)], ids=repr)
def test_a_callback_that_raises_stops_the_run_in_order(run, tmp_path, error):
    class Faulty(tune.Callback):
        def on_trial_result(self, result, **info):
            if result["state"] == "running":
                raise error

    engine = Sleep(tmp_path / "diary", 100)
    with pytest.raises(RaysweepError, match=re.escape(f"on_trial_result raised {error!r}")):
        run(seeds(1), engine, callbacks=[Faulty()])
    assert [event["event"] for event in engine.events()] == ["start", "drop"]


def test_a_trial_far_too_large_for_memory_is_a_failure(run, tmp_path):
    arms = {"plain": {}, "huge": {"seeds": [1], "model": {"width": 4096, "feedforward": 16384, "layers": 24}}}
    with pytest.raises(RaysweepError, match="1 of 2 trials failed"):
        run({**seeds(1), "arms": arms}, Sleep(tmp_path / "diary", faults={1: "memory"}), trials_per_gpu=1)
    assert [failure.cause for failure in Store(tmp_path / "sweep").failures().values()] == ["out of memory"]


def test_a_fault_of_our_own_stops_the_run_and_is_not_taken_for_tunes(run, tmp_path, monkeypatch):
    monkeypatch.setattr(backlog.Backlog, "after_failure", lambda *_: {}["bug"])
    with pytest.raises(RaysweepError, match=r"raysweep raised KeyError\('bug'\)"):
        run(seeds(1), Sleep(tmp_path / "diary", faults={0: "nan"}))
    assert '{}["bug"]' in (tmp_path / "sweep" / "run.log").read_text()


def test_a_dead_raylet_ends_the_run_with_status_1(tmp_path):
    """In a process of its own: if Ray notices before raysweep does, it ends the driver on the spot."""
    space = write_space(tmp_path, {**TINY, "train": {"max_steps": 10**6, "patience": 10**6}})
    with Command(space, tmp_path / "sweep") as command:
        command.await_(lambda: "Tune trials started" in command.log())
        (raylet,) = (process for process in marked(command.mark) if process.name() == "raylet")
        raylet.kill()
        assert command.finish() == 1
    assert "Traceback" not in command.stderr
    with pytest.raises(RaysweepError, match="raylet has died"):
        ray_session._check({"raylet": raylet}, set())


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=8m", "none", disk], capture_output=True
    ).returncode:
        pytest.skip("needs the right to mount")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_temporary_folder_is_named(run, tmp_path, small_disk, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(small_disk))
    with pytest.raises(RaysweepError, match=f"temporary folder {small_disk} is full.*TMPDIR"):
        run(seeds(1), Sleep(tmp_path / "diary"))


def test_a_full_disk_ends_in_a_message_and_freed_space_in_recovery(run, tmp_path, small_disk, monkeypatch):
    filler = small_disk / "filler"

    class Fill(tune.Callback):
        def on_trial_complete(self, **info):
            if not filler.exists():
                subprocess.run(["dd", "if=/dev/zero", f"of={filler}"], capture_output=True)

    monkeypatch.setattr(supervisor, "STORE_OUTAGE_SECONDS", 1)
    space, output = {**seeds(8), "keep_weights": False}, small_disk / "sweep"
    with pytest.raises(RaysweepError, match="is full"):
        run(space, Sleep(tmp_path / "diary", 1), output=output, trials_per_gpu=1, callbacks=[Fill()])
    finished = len(Store(output).finished())
    assert finished and not Store(output).failures()

    filler.unlink()
    assert run(space, Sleep(tmp_path / "again"), output=output, trials_per_gpu=1).trained == 8 - finished
