"""How the scores of a report are read: their name, which way is better, and how far they can go."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from raysweep.analysis.estimate import ROUNDING, Estimate, Floats
from raysweep.errors import RaysweepError
from raysweep.scoring import ACCURACY, ERR, Metric
from raysweep.tasks import TASKS

# A task's results hold accuracy beside its own metric, so accuracy comes last.
METRICS = {
    task.metric.name: task.metric for task in sorted(TASKS.values(), key=lambda t: t.metric == ACCURACY)
}
# A score stands under its metric's name, in columns and in summary.json, where these have other meanings.
_TAKEN = {"k", "low", "high", "runs", "arm", "source", "target", "sample", "tokens", "changed", "subset"}
_SOUNDS_LIKE_A_COST = re.compile(r"^[a-z]er$|err|loss|perplex|ppl|dist")


@dataclass(frozen=True)
class Scale(Metric):
    fraction: bool = True  # no score is above 1, and only a reduction's is below 0
    reduction: bool = False  # 0 is the score of changing no word, and the errors count against the edits
    point: float = 0.01  # the difference that people call one point

    @classmethod
    def named(cls, name: str, lower_is_better: bool | None = None) -> Self:
        known = METRICS.get(name)
        if known and lower_is_better in (None, known.lower_is_better):
            return cls(name, known.label, known.lower_is_better, reduction=known == ERR)
        if name in _TAKEN or not re.fullmatch(r"\w[\w@.+]*", name):
            raise RaysweepError(f"{name!r} cannot name a metric. For the column test_wer, give --metric wer")
        if lower_is_better is None and _SOUNDS_LIKE_A_COST.search(name):
            raise RaysweepError(f"say which way {name} is better: --lower-is-better or --higher-is-better")
        return cls(name, name, bool(lower_is_better))

    def fitted_to(self, scores: ArrayLike) -> Self:
        """Another trainer's scores may be percentages, or have no bounds."""
        values = np.asarray(scores, float)
        if self.reduction or not ((values < 0) | (values > 1)).any():
            return self
        # Insertions can lift a few error rates above 1, though all are fractions.
        return replace(self, fraction=False, point=1.0 if np.nanmedian(np.abs(values)) > 1 else 0.01)

    @property
    def is_built_in(self) -> bool:
        return METRICS.get(self.name) == Metric(self.name, self.label, self.lower_is_better)

    @property
    def sign(self) -> int:
        """Times this, higher is better."""
        return -1 if self.lower_is_better else 1

    def best(self, scores: Floats) -> int:
        """Where the best score is. Ties go to the first: the smaller k, or the smaller subset."""
        merits = self.sign * scores
        return int(np.argmax(merits >= np.nanmax(merits) - ROUNDING))

    def limits(self, scores: Estimate) -> tuple[Floats, Floats]:
        """The 95% interval, less what no score can be."""
        low, high = scores.interval()
        if not self.fraction:
            return low, high
        return low if self.reduction else np.maximum(low, 0), np.minimum(high, 1)
