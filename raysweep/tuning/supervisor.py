"""The driver's decisions in one trainer's turn: what to start, what a report means, and when to stop."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from raysweep.engine import sizing
from raysweep.errors import RaysweepError
from raysweep.store import StoreError
from raysweep.study.trial import Trial
from raysweep.tuning.backlog import Backlog
from raysweep.tuning.display import Display, clock
from raysweep.tuning.engine_address import EngineAddress
from raysweep.tuning.engine_pool import EnginePool
from raysweep.tuning.options import Options
from raysweep.tuning.placement import Capacity, in_engine
from raysweep.tuning.run_log import LOG, log
from raysweep.tuning.signals import Signals

TICK_SECONDS = 0.1
REFRESH_SECONDS = 2.0
POLL_SECONDS = 2.0
REPORTS_PER_SECOND = 25  # with many slots, trials report less often, so that Tune keeps up
NO_NODE_NOTICE_SECONDS = 30
STORE_OUTAGE_SECONDS = 60
EVALUATION_WAIT_SECONDS = 60  # at a stop, for the trainers that can only checkpoint at an evaluation
_LARGEST_PROBE = 64 * 2**20


class Supervisor:
    def __init__(
        self,
        backlog: Backlog,
        capacity: Capacity,
        engines: EnginePool,
        display: Display,
        signals: Signals,
        options: Options,
    ) -> None:
        self.backlog, self.capacity, self.signals, self.options = backlog, capacity, signals, options
        self._engines, self._display = engines, display
        self.error: RaysweepError | None = None
        self.trainer_stats: dict[str, float] = {"model_steps": 0}  # as an engine's, of trials outside one
        self._with_tune: dict[str, Trial] = {}  # by Tune's id
        self._with_actor: set[str] = set()  # of those
        self._starts = 0
        self._heard = self._ticked = self._refreshed = time.monotonic()
        self._stop_by = math.inf

    @property
    def stopping(self) -> bool:
        return self.error is not None or self.signals.received is not None

    @property
    def idle(self) -> bool:
        return not self._with_tune

    @property
    def finished(self) -> bool:
        return self.idle and not self.backlog.queue

    @contextmanager
    def guard(self, who: str = "raysweep") -> Iterator[None]:
        """An exception stops the run in order. Raised through Tune, it would pass for one of Tune's own."""
        try:
            yield
        except (Exception, SystemExit) as error:
            if self.error is None and isinstance(error, RaysweepError):
                self.error = error
            elif self.error is None:
                log.info("%s raised an exception.", who, exc_info=True)
                self.error = RaysweepError(f"{who} raised {error!r}. {LOG} has the traceback.")

    def next_config(self, tune_id: str) -> dict[str, Any] | None:
        """The config of the next Tune trial, or None if none should start now."""
        wanted = min(self.capacity.trials_at_once, self._starts + self.capacity.starts)
        if not self.backlog.queue or len(self._with_tune) >= wanted:
            return None
        trial = self._with_tune[tune_id] = self.backlog.queue.popleft()
        plan, setbacks = self.backlog.planner.plan, self.backlog.setbacks(trial)
        # Few keys: Tune copies and flattens a config many times.
        return {
            "id": trial.id,
            "arm": plan.arm_of[trial.id],
            "k": trial.k,
            "subset": "+".join(trial.subset),
            "seed": trial.seed,
            "budget": trial.budget,
            "trial": trial.model_dump_json(),
            "run": {
                "name": self._engines.run,
                "keep_weights": plan.keeps_weights(trial),
                "every_evaluation": self.options.watched,
                "solo": setbacks.solo,
                "delay": setbacks.delay,
                "poll": max(POLL_SECONDS, self.capacity.slots / REPORTS_PER_SECOND),
            },
        }

    def start(self, tune_id: str) -> None:
        trial = self._with_tune[tune_id]
        self._with_actor.add(tune_id)
        self._starts += 1
        self._display.advance(trial, 0)
        if not in_engine(trial):
            self.trainer_stats.setdefault("first_step", time.time())
        if self._starts in (1, self.capacity.slots):
            log.info("Tune trials started: %d.", self._starts)

    def hear(self, tune_id: str, report: dict[str, Any]) -> None:
        if self.stopping:  # Tune lets it rest here
            self._with_actor.discard(tune_id)
            return
        trial, state, step = self._with_tune[tune_id], report["state"], report.get("step", 0)
        self.backlog.setbacks(trial).heard(step)
        if "engine" in report:
            (self._engines.used if report["done"] else self._engines.want)(EngineAddress(*report["engine"]))
        if report.get("new_steps"):
            self.trainer_stats["model_steps"] += report["new_steps"]
            self.trainer_stats["last_step"] = time.time()
        if state in ("running", "done"):
            self._display.advance(trial, step, report.get(f"dev_{trial.metric.name}"))
        else:
            self._display.pause(trial)
        if report["done"]:
            self._settle(self._take_back(tune_id), report)

    def _settle(self, trial: Trial, report: dict[str, Any]) -> None:
        state, cause = report["state"], report.get("cause", "")
        if state != "done":
            log.info("Trial %s %s: %s\n%s", trial.id, state, cause, report.get("traceback") or "")
        if state == "done":
            self.backlog.after_result(trial)
        elif state == "refused":
            raise RaysweepError(f"A trial cannot start on {report['hostname']}: {cause}")
        elif state == "crashed":
            self._display.say(f"An engine was lost: {cause}. Its trials go on from their checkpoints.")
            self.backlog.after_crash(trial, f"it crashes its engine, even alone: {cause}")
        elif report.get("crowded"):
            self._display.say("A GPU ran out of memory, and takes fewer trials for a while.")
            self.backlog.after_crowding(trial)
        else:
            if report["retry"]:
                self._await_store(trial)
            self.backlog.after_failure(trial, cause, report["retry"])
        self._display.settle(trial)

    def lose(self, tune_id: str, cause: str) -> None:
        """The trial's actor has died."""
        was_training = tune_id in self._with_actor
        if tune_id not in self._with_tune:
            return
        trial = self._take_back(tune_id)
        if self.stopping:
            return
        self._display.say("A trial's process or node was lost. Such trials go on from their checkpoints.")
        log.info("Trial %s lost its process: %s", trial.id, cause.strip())
        if was_training and not in_engine(trial):
            cause = f"its process keeps dying, perhaps for lack of memory. {LOG} has what it said."
            self.backlog.after_crash(trial, cause)
        else:
            self.backlog.after_loss(trial)
        self._display.settle(trial)

    def lose_all(self, cause: str) -> None:
        """Tune itself has failed, which is no trial's fault."""
        self._with_actor.clear()
        for tune_id in list(self._with_tune):
            self.lose(tune_id, cause)

    def _take_back(self, tune_id: str) -> Trial:
        self._with_actor.discard(tune_id)
        self._heard = time.monotonic()
        return self._with_tune.pop(tune_id)

    def tick(self) -> None:
        now = time.monotonic()
        if self.stopping or now - self._ticked < TICK_SECONDS:
            return
        self._ticked = now
        self._engines.tend()
        self._display.show()
        if now - self._refreshed > REFRESH_SECONDS:
            self._refreshed = now
            if news := self.capacity.refresh():
                self._display.say(news)
        if self._with_actor:
            self._heard = now
        resource, wait = self.capacity.placement.resource, self.options.wait
        if now - self._heard > wait:
            raise RaysweepError(
                f"No node has had a free {resource} for {clock(wait)}. See `ray status` for what the "
                "cluster has and what it failed to start; then add a node, or change --device or --wait."
            )
        if now - self._heard > NO_NODE_NOTICE_SECONDS or not self.capacity.units:
            self._display.say(f"Waiting for a node with a free {resource}, for up to {clock(wait)}.")

    def wound_down(self) -> bool:
        """While stopping: whether every trial has its checkpoint, or can write it when Tune stops it."""
        self._engines.close()
        now = time.monotonic()
        self._stop_by = min(self._stop_by, now + EVALUATION_WAIT_SECONDS)
        if now > self._stop_by or all(in_engine(self._with_tune[tune_id]) for tune_id in self._with_actor):
            return True
        if self._stop_by - now < EVALUATION_WAIT_SECONDS - 2 * POLL_SECONDS:
            self._display.say(
                "Waiting up to a minute for each trial's next evaluation, to checkpoint it. "
                "Ctrl-C once more stops at once."
            )
        return False

    def _await_store(self, trial: Trial) -> None:
        """Start nothing new while the store cannot take a result: its training would be thrown away."""
        plan, size = self.backlog.planner.plan, 2**16
        if in_engine(trial) and plan.keeps_weights(trial):
            size += min(_LARGEST_PROBE, sizing.weight_bytes(trial.model, plan.corpus.vocabulary))
        deadline = time.monotonic() + STORE_OUTAGE_SECONDS
        while not self.stopping:
            try:
                self.backlog.store.check_writable(size)
                break
            except StoreError as error:
                if time.monotonic() > deadline:
                    raise
                self._display.say(f"Waiting up to {clock(STORE_OUTAGE_SECONDS)} for the store: {error}")
                time.sleep(1)
        self._heard = time.monotonic()
