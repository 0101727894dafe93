"""How far a trial has come, and the early-stopping rule."""

from collections.abc import Mapping
from statistics import fmean

from pydantic import BaseModel

from raysweep.scoring import Counts
from raysweep.store.records import Evaluation
from raysweep.study.trial import Trial


def mean_err(scores: Mapping[str, Counts]) -> float | None:
    """Over the languages that have an ERR."""
    errs = [counts.err for counts in scores.values() if counts.err is not None]
    return fmean(errs) if errs else None


def _merit(evaluation: Evaluation) -> float:
    """Mean dev ERR. Where no dev word changes there is none, and the count of right words stands in."""
    err = mean_err(evaluation.dev)
    return sum(counts.correct for counts in evaluation.dev.values()) if err is None else err


class History(BaseModel):
    step: int = 0
    loss_sum: float = 0.0  # since the last evaluation
    curve: list[Evaluation] = []

    @property
    def best(self) -> Evaluation:
        """The earliest of the best."""
        return max(self.curve, key=_merit)

    def next_evaluation(self, trial: Trial) -> int:
        return min(self._last_evaluation + trial.train.eval_every, trial.step_cap)

    def evaluated(self, dev: dict[str, Counts]) -> None:
        loss = self.loss_sum / (self.step - self._last_evaluation)
        self.curve.append(Evaluation(step=self.step, loss=loss, dev=dev))
        self.loss_sum = 0.0

    def over(self, trial: Trial) -> bool:
        """Asked after an evaluation."""
        return self.step >= trial.step_cap or self.step - self.best.step >= trial.train.patience

    @property
    def _last_evaluation(self) -> int:
        return self.curve[-1].step if self.curve else 0
