"""How far a trial has come, and the rules of every trainer: when to evaluate, to checkpoint and to stop."""

import time
from collections.abc import Mapping

from pydantic import BaseModel

from raysweep.scoring import Counts, Errors
from raysweep.store.records import Evaluation, Result
from raysweep.study.trial import Trial
from raysweep.trainers.progress import Progress


class History(BaseModel):
    """It is part of a checkpoint."""

    step: int = 0
    loss_sum: float | None = 0.0  # since the last evaluation; None from a trainer that gives no loss
    curve: list[Evaluation] = []
    precision: str | None = None  # of the engine's steps so far

    def best(self, trial: Trial) -> Evaluation:
        """The earliest of the best."""
        return max(self.curve, key=lambda evaluation: trial.merit(evaluation.dev))

    def next_evaluation(self, trial: Trial) -> int:
        return min(self._last_evaluation + trial.train.eval_every, trial.step_cap)

    def evaluated(self, trial: Trial, dev: dict[str, Counts]) -> bool:
        """Record the dev scores of this step. Returns whether they are the best so far."""
        loss = None if self.loss_sum is None else self.loss_sum / (self.step - self._last_evaluation)
        self.curve.append(Evaluation(step=self.step, loss=loss, dev=dev))
        self.loss_sum = 0.0
        return self.best(trial).step == self.step

    def over(self, trial: Trial) -> bool:
        """Asked after an evaluation."""
        stale = self.step - self.best(trial).step >= trial.train.patience
        return self.step >= trial.step_cap or (stale and not trial.train.runs_to_cap)

    def progress(self, trial: Trial) -> Progress:
        score = trial.dev_score(self.best(trial).dev) if self.curve else None
        return Progress("running", self.step, score, curve=tuple(self.curve))

    def result(
        self,
        trial: Trial,
        zero_shot_dev: Mapping[str, Counts],
        test: dict[str, Counts],
        errors: dict[str, Errors] | None,
        trained_tokens: dict[str, int],
        provenance: dict[str, str],
    ) -> Result:
        """The scores are those of the best evaluation's weights."""
        best = self.best(trial)
        return Result(
            trial=trial,
            steps=self.step,
            best_step=best.step,
            dev={**best.dev, **zero_shot_dev},
            test=test,
            errors=errors,
            trained_tokens=trained_tokens,
            curve=self.curve,
            provenance=provenance,
        )

    @property
    def _last_evaluation(self) -> int:
        return self.curve[-1].step if self.curve else 0


class CheckpointTimer:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.restart()

    def restart(self) -> None:
        self._started = time.monotonic()

    @property
    def due(self) -> bool:
        return time.monotonic() - self._started >= self._seconds
