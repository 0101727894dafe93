"""A submitted trial, as its callers and its cohort share it."""

import threading
from dataclasses import dataclass, field, replace

from raysweep.store.records import Result
from raysweep.study.trial import Trial
from raysweep.trainers.progress import Progress


@dataclass(eq=False)
class Run:
    trial: Trial
    keep_weights: bool
    progress: Progress = field(default_factory=lambda: Progress("queued"))
    dropped: bool = False  # nobody wants it now: checkpoint it and free its slot
    ended: threading.Event = field(default_factory=threading.Event)

    def finish(self, result: Result) -> None:
        self.progress = Progress.done(result)
        self.ended.set()

    def fail(self, cause: str, *, retry: bool) -> None:
        self.progress = replace(self.progress, state="failed", cause=cause, retry=retry)
        self.ended.set()
