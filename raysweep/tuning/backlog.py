"""Which trial runs next, and what becomes of one that did not finish."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from raysweep.errors import RaysweepError
from raysweep.study.trial import Trial
from raysweep.tuning.logbook import LOG

RETRY_DELAYS = (1, 5, 15)  # seconds before each further try
SHARED_CRASHES = 2  # a trial that was in an engine for this many crashes runs alone from then on
SOLO_CRASHES = 3  # and is given up after this many more in a row, if it gets no further between them
SILENT_LOSSES = 8  # of a trial's process, with no word from it in between


@dataclass
class Job:
    trial: Trial
    retries: int = 0
    crashes: int = 0
    solo_crashes: int = 0
    furthest_step: int = 0
    silent_losses: int = 0
    delay: float = 0

    @property
    def solo(self) -> bool:
        return self.crashes >= SHARED_CRASHES

    def reached(self, step: int) -> None:
        if step > self.furthest_step:
            self.furthest_step, self.solo_crashes = step, 0


class Backlog:
    """A job is in the queue, or with Tune, or has ended. Each `after_…` takes one back from Tune."""

    def __init__(self, trials: Iterable[Trial]) -> None:
        self.queue = deque(map(Job, trials))

    def after_failure(self, job: Job, retry: bool) -> bool:
        """Whether the job will run again. It goes last, when the device is emptiest and an outage is over."""
        if not retry or job.retries == len(RETRY_DELAYS):
            return False
        job.delay = RETRY_DELAYS[job.retries]
        job.retries += 1
        self.queue.append(job)
        return True

    def after_crash(self, job: Job) -> bool:
        """Whether the job will run again. Its engine died, and any trial in that engine may be the cause."""
        job.solo_crashes += job.solo
        job.crashes += 1
        if job.solo_crashes == SOLO_CRASHES:
            return False
        # Suspects take turns, so they would keep the others from their slots if they went first.
        (self.queue.append if job.solo else self.queue.appendleft)(job)
        return True

    def after_loss(self, job: Job) -> None:
        """Its Tune actor or its node is gone, which is never the trial's fault."""
        job.silent_losses += 1
        if job.silent_losses == SILENT_LOSSES:
            raise RaysweepError(
                "Trial processes keep dying as they start. Check that every node has this version of "
                f"raysweep and memory to spare. {LOG} has what they said."
            )
        self.queue.appendleft(job)
