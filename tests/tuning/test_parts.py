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
from raysweep.tuning import backlog, engine_host, eta, placement, run_log, signals
from raysweep.tuning.machine import Machine
from raysweep.tuning.node_setup import NodeSetup
from raysweep.tuning.options import Options
from raysweep.tuning.run_log import log
from raysweep.tuning.searchers import start_planner
from tests.tuning.sleeping import Sleep

GB = 2**30


@pytest.fixture(scope="module")
def plan():
    return raysweep.plan({"data": "demo", "seeds": [0, 1]})


@pytest.mark.parametrize("trials", [1, 8, 49, 408, 10_000])
@pytest.mark.parametrize("gpus", [1, 4])
def test_slots_cover_every_gpu_in_the_fewest_waves(plan, trials, gpus):
    slots = placement.trials_per_gpu(plan.trials[:1] * trials, gpus, math.inf)
    assert slots <= min(sizing.GPU_SLOTS, math.ceil(trials / gpus))
    assert math.ceil(trials / (gpus * slots)) == math.ceil(trials / (gpus * sizing.GPU_SLOTS))


@pytest.mark.parametrize(
    ("trainer", "trials", "machine", "slots", "share"),
    [
        ("transformer", 408, Machine(8, 1 * GB, ("0",)), 1, {"GPU": 1}),
        ("transformer", 408, Machine(8, 8 * GB, ("0",)), 20, {"GPU": 1 / 20}),
        ("transformer", 408, Machine(8, 64 * GB, ("0",)), 59, {"GPU": 1 / 59}),
        ("transformer", 408, Machine(8, 64 * GB, ()), 8, {"CPU": 1}),
        ("transformer", 3, Machine(8, 64 * GB, ()), 3, {"CPU": 2}),
        ("transformer", 1, Machine(8, 64 * GB, ()), 1, {"CPU": 8}),
        ("lookup", 408, Machine(8, 64 * GB, ("0",)), 8, {"CPU": 1}),
        ("Mine", 408, Machine(8, 64 * GB, ("0", "1")), 8, {"GPU": 1 / 4}),
        ("Mine", 1, Machine(8, 64 * GB, ()), 1, {"CPU": 1}),
    ],
)
def test_each_trainer_gets_its_share_of_a_machine(plan, trainer, trials, machine, slots, share):
    trial = plan.trials[0].model_copy(update={"trainer": trainer})
    capacity = placement.local_capacity([trial] * trials, plan.corpus.vocabulary, machine, Options())
    assert (capacity.slots, capacity.placement.trial_resources) == (slots, share)


@pytest.fixture
def trials(plan, tmp_path):
    store = Store(tmp_path)
    waiting = backlog.Backlog(start_planner(plan, store, None), store, print)
    waiting.next_turn()
    return waiting


def test_a_trial_that_gets_further_between_crashes_is_never_given_up(trials):
    trial = trials.queue[0]
    for step in range(1, 20):
        trials.setbacks(trial).heard(step)
        trials.after_crash(trial, "it crashes")
    assert trials.setbacks(trial).solo and not trials.failed
    for _ in range(backlog.SOLO_CRASHES - 1):
        trials.after_crash(trial, "it crashes")
    assert trials.failed == trials.store.failures().keys() == {trial.id}


def test_trial_processes_that_never_come_up_end_the_run(trials):
    with pytest.raises(RaysweepError, match="keep dying"):
        while True:
            trials.after_loss(trials.queue.popleft())


def test_the_eta_counts_only_work_whose_time_it_saw(plan, monkeypatch):
    now = [100.0]
    monkeypatch.setattr(eta.time, "monotonic", lambda: now[0])
    resumed, estimate = plan.trials[0], eta.Eta(plan.trials[:2], lambda trial: 1)
    estimate.advance(resumed, resumed.step_cap // 2)
    assert estimate.seconds_left() is None
    now[0] += 30
    estimate.end(resumed, failed=False)
    assert estimate.seconds_left() == pytest.approx(60)


def test_the_eta_forgets_a_slow_start(plan, monkeypatch):
    now = [100.0]
    monkeypatch.setattr(eta.time, "monotonic", lambda: now[0])
    estimate = eta.Eta(plan.trials, lambda trial: 1)
    for trial, seconds in zip(plan.trials, [0, 30, *[10] * 10], strict=False):
        now[0] += seconds
        estimate.end(trial, failed=False)
        left = estimate.seconds_left()
    assert left == pytest.approx(10 * (len(plan.trials) - 12))


@pytest.fixture
def start_host(plan, tmp_path, monkeypatch):
    monkeypatch.setattr(engine_host, "log_to_stderr", lambda: None)
    store = Store(tmp_path / "sweep")

    def start(engine, numerics=NUMERICS):
        host = engine_host.EngineHost("0", max_trials=8, cores=1)
        host.start(NodeSetup(plan.corpus, store, token, 60, engine, numerics=numerics))
        return host

    with store.lock() as token:
        yield start


def test_a_trial_that_nobody_follows_is_dropped(plan, start_host, tmp_path):
    engine = Sleep(tmp_path / "diary", 100)
    host = start_host(engine)
    lost, kept = plan.trials[:2]
    poll = engine_host.NEWS_SECONDS / 2
    for trial in (lost, kept):
        assert host.admit(trial.model_dump_json(), poll, False)
        host.follow(trial.id, True, poll, None)
    for _ in range(engine_host.LEASE_POLLS):
        host.news()
        assert host.follow(kept.id, True, poll, None)[-1]["state"] == "running"
    assert [event["id"] for event in engine.events("drop")] == [lost.id]
    assert host.follow(lost.id, True, poll, None) is None
    host.close()


def test_running_out_of_memory_lowers_the_limit_once_and_not_for_good(
    plan, start_host, tmp_path, monkeypatch
):
    host = start_host(Sleep(tmp_path / "diary", faults={0: "memory"}))

    def admit(trials):
        return [trial for trial in trials if host.admit(trial.model_dump_json(), 1, False)]

    def fail(trials):
        return [host.follow(trial.id, True, 5, None)[-1]["crowded"] for trial in trials]

    assert fail(admit(plan.trials[:1])) == [False]  # alone, it says nothing of how many fit
    assert fail(admit(plan.trials[:9])) == [True] * 8
    assert len(admit(plan.trials[:9])) == 6
    later = time.monotonic() + engine_host.RECOVERY_SECONDS
    monkeypatch.setattr(engine_host.time, "monotonic", lambda: later)
    assert len(admit(plan.trials[:9])) == 8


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
    monkeypatch.setattr(run_log, "MAX_ENTRIES", 3)
    store = Store(tmp_path)
    for run in ("first", "second"):
        with run_log.run_log(store, time.time()):
            log.info("%s begins", run)
            log.info("%s ends", run)
    lines = (tmp_path / "run.log").read_text().splitlines()
    assert [line.partition("s  ")[2] for line in lines] == ["first ends", "second begins", "second ends"]
