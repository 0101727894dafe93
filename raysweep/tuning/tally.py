"""Counts a run's trials and estimates the time left."""

import time
from collections import deque

from raysweep.study.trial import Trial

_WARM_UP_SECONDS = 4  # too little to take a rate from


class Tally:
    """Work is measured in estimated seconds, so a wide model weighs more than a narrow one.

    A trial that stops early counts in full, which lets the observed rate absorb early stopping.
    """

    def __init__(self, planned: int, seconds: dict[str, float]) -> None:
        self.planned = planned
        self.done = planned - len(seconds)
        self.failed = 0
        self._seconds = seconds
        self._total = sum(seconds.values())
        self._work = 0.0
        self._credit: dict[str, float] = {}  # of trials under way
        self._running: set[str] = set()
        self._unclocked = 0.0  # work whose time is unknown: done before a trial was first heard from
        self._began: float | None = None
        self._marks: deque[tuple[float, float]] = deque()  # times, each with the clocked work by then

    @property
    def running(self) -> int:
        return len(self._running)

    @property
    def done_here(self) -> int:
        return self.done - (self.planned - len(self._seconds))

    def advance(self, trial: Trial, step: int) -> None:
        self._running.add(trial.id)
        if not step:
            return
        credit = self._seconds[trial.id] * step / trial.step_cap
        if trial.id not in self._credit:
            self._unclocked += credit  # it may have gone on from a checkpoint
        self._set_credit(trial, credit)

    def pause(self, trial: Trial) -> None:
        self._running.discard(trial.id)

    def end(self, trial: Trial, failed: bool) -> None:
        self.pause(trial)
        if failed:
            self.failed += 1
            self._unclocked += self._seconds[trial.id] - self._credit.get(trial.id, 0)
        else:
            self.done += 1
        self._set_credit(trial, self._seconds[trial.id])
        del self._credit[trial.id]

    def _set_credit(self, trial: Trial, credit: float) -> None:
        if self._began is None:
            self._began = time.monotonic()
            self._marks.append((self._began, 0.0))
        self._work += credit - self._credit.get(trial.id, 0)
        self._credit[trial.id] = credit

    def share(self) -> float:
        """Of the whole plan, earlier runs included."""
        trials_here = len(self._seconds)
        return 1 - (1 - self._work / self._total) * trials_here / self.planned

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
