"""The actor that holds one engine, and decides how many trials it takes."""

import math
import os
import threading
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from raysweep.engine import sizing
from raysweep.engine.errors import EngineBroken
from raysweep.store import StoreError
from raysweep.study.trial import Trial
from raysweep.trainers.progress import Progress
from raysweep.tuning.node_setup import NodeSetup, log_to_stderr
from raysweep.tuning.reports import reports_of
from raysweep.tuning.run_log import log

if TYPE_CHECKING:
    from raysweep.engine.engine import Engine

NEWS_SECONDS = 0.5  # at least, between two calls of `news`
LEASE_POLLS = 4  # a trial that nobody has asked after for this many poll periods has lost its Tune trial
SHARE_AFTER_OUT_OF_MEMORY = 0.75  # of what the device held when it ran out
RECOVERY_SECONDS = 120  # until the whole device is tried again; twice as long after each further event


class MemoryLimit:
    """The bytes of a device that its trials may fill."""

    def __init__(self, whole: float) -> None:
        self.events = 0  # times that it was lowered
        self._whole = self._lowered = whole
        self._until = -math.inf

    @property
    def bytes(self) -> float:
        # The cause may have been another program, or one trial that has since ended.
        return self._lowered if time.monotonic() < self._until else self._whole

    def lower(self, held: float) -> None:
        self._lowered = SHARE_AFTER_OUT_OF_MEMORY * min(held, self.bytes)
        self._until = time.monotonic() + RECOVERY_SECONDS * 2**self.events
        self.events += 1


@dataclass
class _Admission:
    trial: Trial
    size: int  # bytes of device memory
    events: int  # of the memory limit, when the trial came in
    lease: float  # seconds left, counted down by `news`: a stall of the driver or the engine uses none
    submitted: bool = False  # only once: submitting a trial that has just failed would hide the failure


class EngineHost:
    """Serves each trial's calls on a thread of its own. It answers while the engine is still starting."""

    _engine: "Engine"

    def __init__(self, gpu: str | None, max_trials: int, cores: int) -> None:
        self._gpu, self._max_trials, self._cores = gpu, max_trials, cores
        self._admitted: dict[str, _Admission] = {}
        self._room = threading.Condition()
        self._started = threading.Event()
        self._limit = MemoryLimit(math.inf)
        self._broken: str | None = None

    def start(self, setup: NodeSetup) -> None:
        log_to_stderr()
        log.info("The engine is starting on %s.", "the CPU" if self._gpu is None else f"GPU {self._gpu}")
        setup.check_node()
        # This actor holds no GPU in Ray's books: its trials do. CUDA has not started yet, so it will obey.
        os.environ["CUDA_VISIBLE_DEVICES"] = self._gpu or ""
        self._vocabulary = setup.corpus.vocabulary
        self._engine, memory = setup.engine_factory(
            setup.corpus,
            setup.store,
            "cpu" if self._gpu is None else "cuda",
            cores=self._cores,
            augment=setup.augment,
            checkpoint_seconds=setup.checkpoint_seconds,
        )
        self._limit = MemoryLimit(memory)
        self._started.set()
        log.info("The engine is ready for trials.")

    def admit(self, trial_json: str, poll: float, wait: bool) -> bool:
        """Let the trial in if there is room. With `wait`, allow it one poll period to come free."""
        trial = Trial.model_validate_json(trial_json)
        size = 0
        if self._gpu is not None:
            if not self._started.wait(poll):
                return False
            size = sizing.slot_bytes(trial, self._vocabulary)
        with self._room:
            if not self._room.wait_for(lambda: self._fits(trial, size), poll if wait else 0):
                return False
            self._admitted[trial.id] = _Admission(trial, size, self._limit.events, LEASE_POLLS * poll)
        return True

    def _fits(self, trial: Trial, size: int) -> bool:
        others = [other.size for other in self._admitted.values() if other.trial.id != trial.id]
        # A trial too large for an empty device is let in, to fail with the device's own message.
        fits = not others or (len(others) < self._max_trials and sum(others) + size <= self._limit.bytes)
        return fits and not self._broken

    def follow(
        self, trial_id: str, keep_weights: bool, poll: float, after_step: int | None
    ) -> list[dict[str, Any]] | None:
        """Train an admitted trial, and report on it within a poll period. None if it is admitted no more."""
        with self._room:
            admission = self._admitted.get(trial_id)
            if admission is None:
                return None
            admission.lease = LEASE_POLLS * poll
        if not self._started.wait(poll):
            return [{"state": "starting"}]
        try:
            if not admission.submitted:
                self._engine.submit(admission.trial, keep_weights)
                admission.submitted = True
            progress = self._engine.poll(trial_id, poll)
        except EngineBroken as error:
            self._broken = str(error) or "the device failed"
            return [{"state": "crashed", "cause": self._broken}]
        except StoreError as error:
            progress = Progress("failed", cause=str(error), retry=True)
        except KeyError:  # dropped just now, or the engine is closing
            self._release(trial_id)
            return None
        reports = reports_of(admission.trial, progress, after_step)
        if self._gpu is not None and str(progress.cause).startswith("out of memory"):
            reports[-1]["crowded"] = self._crowded_out(admission)
        if progress.state in ("done", "failed"):
            self._release(trial_id)
        return reports

    def _crowded_out(self, admission: _Admission) -> bool:
        """Whether the trial had company. One event fails a whole lane, and only the first to tell counts."""
        with self._room:
            if admission.events == self._limit.events and len(self._admitted) > 1:
                self._limit.lower(sum(other.size for other in self._admitted.values()))
                log.info("Out of memory: trials may fill %.1f GB for now.", self._limit.bytes / 1e9)
            return admission.events != self._limit.events

    def _release(self, trial_id: str) -> None:
        with self._room:
            self._admitted.pop(trial_id, None)
            self._room.notify_all()

    def news(self) -> tuple[list[str], dict[str, float]]:
        """The driver's regular call: returns notices and statistics, and drops the trials that were lost."""
        if self._broken:
            raise EngineBroken(self._broken)
        with self._room:
            for trial_id, admission in list(self._admitted.items()):
                admission.lease -= NEWS_SECONDS
                if admission.lease < 0:
                    log.info("Nobody follows trial %s: dropping it.", trial_id)
                    # Under the lock, so that a trial coming back is not let in until it has been dropped.
                    self._engine.drop(trial_id)
                    self._release(trial_id)
        return self._engine.notices(), self._engine.stats()

    def close(self) -> tuple[list[str], dict[str, float]]:
        """Checkpoint every running trial."""
        if not self._started.is_set():
            return [], {}
        self._engine.close()
        return self._engine.notices(), self._engine.stats()
