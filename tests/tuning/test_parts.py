"""The driver's decisions, without Ray."""

import math
import os
import signal
import time

import pytest

import raysweep
from raysweep import RaysweepError
from raysweep.engine import sizing
from raysweep.store import Store
from raysweep.study.trial import NUMERICS
from raysweep.tuning import backlog, host, layout, logbook, machine, signals, tally
from raysweep.tuning.logbook import log
from tests.tuning.sleeping import Sleep

GB = 2**30


@pytest.fixture(scope="module")
def plan():
    return raysweep.plan({"data": "demo", "seeds": [0, 1]})


@pytest.mark.parametrize(
    ("environment", "device", "gpus"),
    [
        ({}, None, "0,1,2,3"),
        ({}, "cpu", ""),
        ({"CUDA_VISIBLE_DEVICES": "3,1"}, None, "3,1"),
        ({"CUDA_VISIBLE_DEVICES": ""}, None, ""),
        ({"CUDA_VISIBLE_DEVICES": "-1"}, None, ""),
        ({"CUDA_VISIBLE_DEVICES": "0,9,1"}, None, "0"),
        ({"CUDA_VISIBLE_DEVICES": "GPU-8932f937,MIG-1b2c"}, None, "GPU-8932f937,MIG-1b2c"),
        ({"SLURM_JOB_ID": "7", "CUDA_VISIBLE_DEVICES": "2"}, None, "2"),
        ({"SLURM_JOB_ID": "7", "CUDA_VISIBLE_DEVICES": "NoDevFiles"}, None, ""),
        ({"SLURM_JOB_ID": "7"}, None, ""),
    ],
)
def test_a_run_takes_the_gpus_that_it_is_given(monkeypatch, environment, device, gpus):
    monkeypatch.setattr(machine.NvidiaGPUAcceleratorManager, "get_current_node_num_accelerators", lambda: 4)
    monkeypatch.setattr(machine, "version", lambda package: "2.11.0")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert ",".join(machine.this_machine(device).gpus) == gpus


@pytest.mark.parametrize("memory", ["SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"])
def test_a_slurm_allocation_bounds_cores_and_memory(monkeypatch, memory):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv(memory, "100")
    assert machine.this_machine() == machine.Machine(1, 100 * 2**20, ())


@pytest.mark.parametrize("trials", [1, 8, 49, 408, 10_000])
@pytest.mark.parametrize("gpus", [1, 4])
def test_slots_cover_every_gpu_in_the_fewest_waves(trials, gpus):
    slots = layout.trials_per_gpu(trials, gpus, math.inf)
    assert slots <= min(sizing.GPU_SLOTS, math.ceil(trials / gpus))
    assert math.ceil(trials / (gpus * slots)) == math.ceil(trials / (gpus * sizing.GPU_SLOTS))


def test_a_small_host_gets_fewer_slots():
    assert layout.trials_per_gpu(408, 1, 1 * GB) == 1
    assert 1 < layout.trials_per_gpu(408, 1, 8 * GB) < layout.trials_per_gpu(408, 1, 64 * GB)


def test_a_trial_that_gets_further_between_crashes_is_never_given_up(plan):
    jobs = backlog.Backlog(plan.trials[:1])
    for step in range(1, 20):
        job = jobs.queue.popleft()
        job.reached(step)
        assert jobs.after_crash(job)
    assert job.solo
    assert [jobs.after_crash(job) for _ in range(backlog.SOLO_CRASHES - 1)][-1] is False


def test_trial_processes_that_never_come_up_end_the_run(plan):
    jobs = backlog.Backlog(plan.trials[:1])
    with pytest.raises(RaysweepError, match="keep dying"):
        while True:
            jobs.after_loss(jobs.queue.popleft())


def test_the_eta_counts_only_work_whose_time_it_saw(plan, monkeypatch):
    now = [100.0]
    monkeypatch.setattr(tally.time, "monotonic", lambda: now[0])
    resumed, fresh = plan.trials[:2]
    counts = tally.Tally(4, {resumed.id: 1.0, fresh.id: 1.0})
    counts.advance(resumed, resumed.step_cap // 2)
    assert counts.seconds_left() is None
    now[0] += 30
    counts.end(resumed, failed=False)
    assert (counts.seconds_left(), counts.share(), counts.done) == (pytest.approx(60), 0.75, 3)


def test_the_eta_forgets_a_slow_start(plan, monkeypatch):
    now = [100.0]
    monkeypatch.setattr(tally.time, "monotonic", lambda: now[0])
    counts = tally.Tally(len(plan.trials), {trial.id: 1.0 for trial in plan.trials})
    for trial, seconds in zip(plan.trials, [0, 30, *[10] * 10], strict=False):
        now[0] += seconds
        counts.end(trial, failed=False)
        left = counts.seconds_left()
    assert left == pytest.approx(10 * (len(plan.trials) - 12))


@pytest.fixture
def start_host(plan, tmp_path, monkeypatch):
    monkeypatch.setattr(host, "_log_to_stderr", lambda: None)
    store = Store(tmp_path / "sweep")

    def start(engine, numerics=NUMERICS):
        started = host.EngineHost("0", max_trials=4)
        started.start(host.Setup(engine, plan.corpus, store, token, 60, numerics))
        return started

    with store.lock() as token:
        yield start


def test_a_trial_that_nobody_follows_gives_up_its_seat(plan, start_host, tmp_path):
    engine = Sleep(tmp_path / "diary", 100)
    engine_host = start_host(engine)
    lost, kept = plan.trials[:2]
    poll = host.NEWS_SECONDS / 2
    for trial in (lost, kept):
        assert engine_host.admit(trial.model_dump_json(), poll, False)
        engine_host.follow(trial.id, True, poll)
    for _ in range(host.LEASE_POLLS):
        engine_host.news()
        assert engine_host.follow(kept.id, True, poll)["state"] == "running"
    assert [event["id"] for event in engine.events("drop")] == [lost.id]
    assert engine_host.follow(lost.id, True, poll) is None
    engine_host.close()


def test_a_gpu_that_ran_out_of_memory_takes_fewer_trials(plan, start_host, tmp_path):
    engine_host = start_host(Sleep(tmp_path / "diary", faults={0: "memory"}))
    trials = [trial.model_dump_json() for trial in plan.trials]
    assert [engine_host.admit(trial, 1, False) for trial in trials[:5]] == [True] * 4 + [False]
    assert engine_host.follow(plan.trials[0].id, True, 5)["state"] == "failed"
    assert not engine_host.admit(trials[4], 1, False)


def test_a_node_with_other_numerics_is_refused(start_host, tmp_path):
    with pytest.raises(RaysweepError, match="another version"):
        start_host(Sleep(tmp_path / "diary"), NUMERICS + 1)


def test_the_first_signal_is_deferred_its_echo_ignored_and_a_later_one_raised(monkeypatch):
    before, caught = signal.getsignal(signal.SIGTERM), signals.Signals()
    with caught.caught(), caught.deferred():
        monkeypatch.setattr(signals, "_ECHO_SECONDS", math.inf)
        os.kill(os.getpid(), signal.SIGTERM)
        os.kill(os.getpid(), signal.SIGTERM)
        assert caught.received == signal.SIGTERM
        monkeypatch.setattr(signals, "_ECHO_SECONDS", 0)
        with pytest.raises(signals.Interrupted, match="SIGINT"):
            signal.raise_signal(signal.SIGINT)
    assert signal.getsignal(signal.SIGTERM) == before


def test_the_log_keeps_earlier_runs_up_to_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(logbook, "MAX_ENTRIES", 3)
    store = Store(tmp_path)
    for run in ("first", "second"):
        with logbook.logbook(store, time.time()):
            log.info("%s begins", run)
            log.info("%s ends", run)
    lines = (tmp_path / "run.log").read_text().splitlines()
    assert [line.partition("s  ")[2] for line in lines] == ["first ends", "second begins", "second ends"]
