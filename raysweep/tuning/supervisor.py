"""The driver's decisions: what to start, what a trial's report means, and when to give up."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from raysweep.engine import sizing
from raysweep.errors import RaysweepError
from raysweep.store import Store, StoreError
from raysweep.store.records import Failure
from raysweep.study.planning import Plan
from raysweep.study.trial import Trial
from raysweep.tuning.backlog import Backlog, Job
from raysweep.tuning.cluster import Capacity
from raysweep.tuning.display import Display, clock
from raysweep.tuning.keeper import Keeper
from raysweep.tuning.logbook import log
from raysweep.tuning.place import Place
from raysweep.tuning.signals import Signals
from raysweep.tuning.tally import Tally

TICK_SECONDS = 0.1
POLL_SECONDS = 2.0
REPORTS_PER_SECOND = 25  # with many slots, trials report less often, so that Tune keeps up
NO_NODE_NOTICE_SECONDS = 30
STORE_OUTAGE_SECONDS = 60


@dataclass
class Supervisor:
    run: str  # sets this run's engines apart from any others on the cluster
    plan: Plan
    store: Store
    backlog: Backlog
    capacity: Capacity
    keeper: Keeper
    tally: Tally
    display: Display
    signals: Signals
    wait: float
    on_first_step: Callable[[], None]

    def __post_init__(self) -> None:
        self.error: RaysweepError | None = None
        self._with_tune: dict[str, Job] = {}  # by Tune's id
        self._arms = {trial.id: arm for arm, trial in reversed(self.plan.entries)}  # the first that has it
        self._started = 0
        self._stepped = False
        self._heard = self._ticked = time.monotonic()

    @property
    def stopping(self) -> bool:
        return self.error is not None or self.signals.received is not None

    @property
    def finished(self) -> bool:
        return not self.backlog.queue and not self._with_tune

    def next_config(self, tune_id: str) -> dict[str, Any] | None:
        """The config of the next Tune trial, or None if none should start now."""
        wanted = min(self.capacity.trials_at_once(), self._started + self.capacity.starts)
        if not self.backlog.queue or len(self._with_tune) >= wanted:
            return None
        job = self._with_tune[tune_id] = self.backlog.queue.popleft()
        delay, job.delay = job.delay, 0
        trial = job.trial
        # Few keys: Tune copies and flattens a config many times.
        return {
            "id": trial.id,
            "arm": self._arms[trial.id],
            "k": trial.k,
            "subset": "+".join(trial.subset),
            "seed": trial.seed,
            "budget": trial.budget,
            "trial": trial.model_dump_json(),
            "tuning": {
                "run": self.run,
                "keep_weights": self.plan.keep_weights,
                "solo": job.solo,
                "delay": delay,
                "poll": max(POLL_SECONDS, self.capacity.slots_up / REPORTS_PER_SECOND),
            },
        }

    def start(self, tune_id: str) -> None:
        self._heard = time.monotonic()
        self._started += 1
        self.tally.advance(self._with_tune[tune_id].trial, 0)
        if self._started in (1, self.capacity.slots_up):
            log.info("Tune trials started: %d.", self._started)

    def hear(self, tune_id: str, report: dict[str, Any]) -> None:
        self._heard = time.monotonic()
        job, state = self._with_tune[tune_id], report["state"]
        job.silent_losses = 0
        if report.get("step") and not self._stepped:
            self._stepped = True
            log.info("The first trial has reported steps.")
            self.on_first_step()
        if not report["done"]:
            self.keeper.want(Place(*report["engine"]))
            if state == "running":
                job.reached(report["step"])
                self.tally.advance(job.trial, report["step"])
            else:
                self.tally.pause(job.trial)
            return
        del self._with_tune[tune_id]
        self.keeper.used(Place(*report["engine"]))
        self.tally.pause(job.trial)
        if state == "done":
            self.tally.end(job.trial, failed=False)
            return
        log.info("Trial %s %s: %s", job.trial.id, state, report["cause"])
        if state == "crashed":
            self.display.say(
                f"An engine was lost: {report['cause']}. Its trials go on from their checkpoints."
            )
            if not self.backlog.after_crash(job):
                self._give_up(job, f"it crashes its engine, even alone: {report['cause']}")
        else:
            if report["retry"]:
                self._await_store(job.trial)
            if not self.backlog.after_failure(job, report["retry"]):
                self._give_up(job, report["cause"])

    def lose(self, tune_ids: Sequence[str], cause: str) -> None:
        for tune_id in tune_ids:
            if job := self._with_tune.pop(tune_id, None):
                self.display.say(
                    "A trial's process or node was lost. Such trials go on from their checkpoints."
                )
                log.info("Trial %s lost its process: %s", job.trial.id, cause.strip())
                self.tally.pause(job.trial)
                self.backlog.after_loss(job)

    def lose_all(self, cause: str) -> None:
        self.lose(list(self._with_tune), cause)

    def tick(self) -> None:
        now = time.monotonic()
        if now - self._ticked < TICK_SECONDS:
            return
        self._ticked = now
        self.keeper.tend()
        self.capacity.refresh()
        self.display.show(self.tally)
        if self.capacity.idle_gpus:
            self.display.say("The cluster has GPUs now. To move there, press Ctrl-C and run this again.")
        resource = self.capacity.layout.resource
        if now - self._heard > self.wait:
            raise RaysweepError(
                f"No node has had a free {resource} for {clock(self.wait)}. See `ray status` for what the "
                "cluster has and what it failed to start; then add a node, or change --device or --wait."
            )
        if now - self._heard > NO_NODE_NOTICE_SECONDS or not self.capacity.units_up:
            self.display.say(f"Waiting for a node with a free {resource}, for up to {clock(self.wait)}.")

    def _give_up(self, job: Job, cause: str) -> None:
        attempts = 1 + job.retries + job.crashes
        self.tally.end(job.trial, failed=True)
        self.display.say(
            f"Trial {job.trial.id} ({'+'.join(job.trial.subset)}, seed {job.trial.seed}) failed: {cause}"
        )
        self.store.write_failure(Failure(trial=job.trial, cause=cause, attempts=attempts))

    def _await_store(self, trial: Trial) -> None:
        """Start nothing new while the store cannot take a result: its training would be thrown away."""
        size = sizing.weight_bytes(trial.model, self.plan.corpus.vocabulary) if self.plan.keep_weights else 0
        deadline = time.monotonic() + STORE_OUTAGE_SECONDS
        while not self.stopping:
            try:
                self.store.check_writable(size + 2**16)
                break
            except StoreError as error:
                if time.monotonic() > deadline:
                    raise
                self.display.say(f"Waiting up to {clock(STORE_OUTAGE_SECONDS)} for the store: {error}")
                time.sleep(1)
        self._heard = time.monotonic()
