"""Estimates the time that a run has left."""

import time
from collections import deque
from collections.abc import Callable, Iterable

from raysweep.study.trial import Trial

_WARM_UP_SECONDS = 4  # too little to take a rate from


class Eta:
    """Work is measured by each trial's `cost`, so a wide model weighs more than a narrow one.

    A trial that stops early counts in full, which lets the observed rate absorb early stopping.
    """

    def __init__(self, trials: Iterable[Trial], cost: Callable[[Trial], float]) -> None:
        self._cost = cost
        self._total = sum(map(cost, trials))
        self._work = 0.0
        self._credit: dict[str, float] = {}  # of trials under way
        self._unclocked = 0.0  # work whose time is unknown: done before a trial was first heard from
        self._began: float | None = None
        self._marks: deque[tuple[float, float]] = deque()  # times, each with the clocked work by then

    def advance(self, trial: Trial, step: int) -> None:
        credit = self._cost(trial) * step / trial.step_cap
        if trial.id not in self._credit:
            self._unclocked += credit  # it may have gone on from a checkpoint
        self._set_credit(trial, credit)

    def end(self, trial: Trial, failed: bool) -> None:
        if failed:
            self._unclocked += self._cost(trial) - self._credit.get(trial.id, 0)
        self._set_credit(trial, self._cost(trial))
        del self._credit[trial.id]

    def _set_credit(self, trial: Trial, credit: float) -> None:
        if self._began is None:
            self._began = time.monotonic()
            self._marks.append((self._began, 0.0))
        self._work += credit - self._credit.get(trial.id, 0)
        self._credit[trial.id] = credit

    def seconds_left(self) -> float | None:
        """At the rate of the run's later two thirds, which leaves out the time when slots were filling."""
        now, clocked = time.monotonic(), self._work - self._unclocked
        if self._began is None or now - self._began < _WARM_UP_SECONDS:
            return None
        if now - self._marks[-1][0] > (now - self._began) / 100:
            self._marks.append((now, clocked))
        while len(self._marks) > 1 and self._marks[1][0] < self._began + (now - self._began) / 3:
            self._marks.popleft()
        since, clocked_then = self._marks[0]
        if clocked <= clocked_then:
            return None
        return max(0.0, self._total - self._work) * (now - since) / (clocked - clocked_then)
