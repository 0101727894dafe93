"""What a trainer tells the runner about a trial."""

from dataclasses import dataclass
from typing import Literal, Self

from raysweep.scoring import Counts
from raysweep.store.records import Evaluation, Result


@dataclass(frozen=True)
class Progress:
    """Where one trial stands. `done` means that its result is in the store."""

    state: Literal["queued", "running", "done", "failed"]
    step: int = 0
    dev_score: float | None = None  # the best so far: see `Trial.dev_score`
    cause: str | None = None  # why it failed
    retry: bool = False  # whether submitting it again can help: not after a NaN, which would recur
    traceback: str | None = None  # of an exception in a user's trainer
    curve: tuple[Evaluation, ...] = ()
    dev: dict[str, Counts] | None = None  # at the best step, once it is done
    test: dict[str, Counts] | None = None

    @classmethod
    def done(cls, result: Result) -> Self:
        score, curve = result.trial.dev_score(result.dev), tuple(result.curve)
        return cls("done", result.steps, score, curve=curve, dev=result.dev, test=result.test)
