"""The actor that holds one engine, and decides how many trials it takes."""

import logging
import os
import threading
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from raysweep.data.corpus import Corpus
from raysweep.engine import sizing
from raysweep.engine.progress import EngineBroken, Progress
from raysweep.errors import RaysweepError
from raysweep.store import Store, StoreError
from raysweep.study.trial import NUMERICS, Trial
from raysweep.tuning.logbook import log
from raysweep.tuning.options import EngineFactory

if TYPE_CHECKING:
    from raysweep.engine.engine import Engine

NEWS_SECONDS = 0.5  # at least, between two calls of `news`
LEASE_POLLS = 4  # a trial that nobody has asked after for this many poll periods has lost its Tune trial


@dataclass(frozen=True)
class Setup:
    """All that an engine needs from the driver."""

    factory: EngineFactory
    corpus: Corpus
    store: Store
    token: str  # the driver wrote this into the store
    checkpoint_seconds: float
    numerics: int  # the driver's


@dataclass
class _Seat:
    trial: Trial
    size: int  # bytes of device memory
    lease: float  # seconds left, counted down by `news`: a stall of the driver or the engine uses none
    submitted: bool = False  # only once: submitting a trial that has just failed would hide the failure


class EngineHost:
    """Serves each trial's calls on a thread of its own. It answers while the engine is still starting."""

    _engine: "Engine"

    def __init__(self, gpu: str | None, max_trials: int) -> None:
        self._gpu = gpu
        self._max_trials = max_trials
        self._seats: dict[str, _Seat] = {}
        self._room = threading.Condition()
        self._started = threading.Event()
        self._memory = 0.0
        self._broken: str | None = None

    def start(self, setup: Setup) -> None:
        _log_to_stderr()
        log.info("starting on %s", "the CPU" if self._gpu is None else f"GPU {self._gpu}")
        if setup.numerics != NUMERICS:
            raise RaysweepError(
                "This node has another version of raysweep than the driver. Install the same."
            )
        setup.store.check_reachable(setup.token)
        # This actor holds no GPU in Ray's books: its trials do. CUDA has not started yet, so it will obey.
        os.environ["CUDA_VISIBLE_DEVICES"] = self._gpu or ""
        self._vocabulary = setup.corpus.vocabulary
        self._engine, self._memory = setup.factory(
            setup.corpus,
            setup.store,
            "cpu" if self._gpu is None else "cuda",
            checkpoint_seconds=setup.checkpoint_seconds,
        )
        self._started.set()
        log.info("ready for trials")

    def admit(self, trial_json: str, poll: float, wait: bool) -> bool:
        """Give the trial a seat if there is room. With `wait`, allow it one poll period to come free."""
        trial = Trial.model_validate_json(trial_json)
        size = 0
        if self._gpu is not None:
            if not self._started.wait(poll):
                return False
            size = sizing.slot_bytes(trial, self._vocabulary)
        with self._room:
            if not self._room.wait_for(lambda: self._fits(trial, size), poll if wait else 0):
                return False
            self._seats[trial.id] = _Seat(trial, size, LEASE_POLLS * poll)
        return True

    def _fits(self, trial: Trial, size: int) -> bool:
        others = [seat.size for trial_id, seat in self._seats.items() if trial_id != trial.id]
        # A trial too large for an empty device is let in, to fail with the device's own message.
        fits = not others or (len(others) < self._max_trials and sum(others) + size <= self._memory)
        return fits and not self._broken

    def follow(self, trial_id: str, keep_weights: bool, poll: float) -> dict[str, Any] | None:
        """Train a seated trial, and say within a poll period where it stands. None if it lost its seat."""
        with self._room:
            seat = self._seats.get(trial_id)
            if seat is None:
                return None
            first = not seat.submitted
            seat.lease = LEASE_POLLS * poll
        if not self._started.wait(poll):
            return {"state": "starting"}
        try:
            if first:
                self._engine.submit(seat.trial, keep_weights)
                seat.submitted = True
            progress = self._engine.poll(trial_id, poll)
        except EngineBroken as error:
            self._broken = str(error) or "the device failed"
            return {"state": "crashed", "cause": self._broken}
        except StoreError as error:
            progress = Progress("failed", cause=str(error), retry=True)
        except KeyError:  # dropped just now, or the engine is closing
            self._unseat(trial_id)
            return None
        if progress.state == "failed" and str(progress.cause).startswith("out of memory"):
            self._take_less()
        if progress.state in ("done", "failed"):
            self._unseat(trial_id)
        return asdict(progress)

    def _take_less(self) -> None:
        """Never again as much at once as is seated now."""
        with self._room:
            if self._gpu is not None:
                self._memory = min(self._memory, sum(seat.size for seat in self._seats.values()) - 1)

    def _unseat(self, trial_id: str) -> None:
        with self._room:
            self._seats.pop(trial_id, None)
            self._room.notify_all()

    def news(self) -> tuple[list[str], dict[str, float]]:
        """The keeper's regular call: returns notices and statistics, and frees the seats of lost trials."""
        if self._broken:
            raise EngineBroken(self._broken)
        with self._room:
            for trial_id, seat in list(self._seats.items()):
                seat.lease -= NEWS_SECONDS
                if seat.lease < 0:
                    log.info("nobody follows trial %s: dropping it", trial_id)
                    # Under the lock, so that a trial coming back is not seated until it has been dropped.
                    self._engine.drop(trial_id)
                    self._unseat(trial_id)
        return self._engine.notices(), self._engine.stats()

    def close(self) -> tuple[list[str], dict[str, float]]:
        """Checkpoint every running trial."""
        if not self._started.is_set():
            return [], {}
        self._engine.close()
        return self._engine.notices(), self._engine.stats()


def _log_to_stderr() -> None:
    """Ray carries it to the driver, together with what libraries print as a process dies."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("engine, %(asctime)s.%(msecs)03d: %(message)s", "%H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
