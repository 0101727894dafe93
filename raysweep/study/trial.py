"""One training run, and the id that names its numbers."""

import hashlib
import json
from collections.abc import Mapping
from functools import cached_property
from statistics import fmean
from typing import Any, Self

from pydantic import model_validator

from raysweep.scoring import Counts, Metric
from raysweep.study.settings import Identified, ModelSettings, TrainSettings
from raysweep.tasks import DEFAULT_TASK, get_task

# Raise this when a change to the engine makes the same trial train differently, beyond rounding.
NUMERICS = 1

TRANSFORMER, LOOKUP = "transformer", "lookup"  # the built-in trainers


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def check_heads(width: int, heads: int) -> None:
    """It binds the built-in Transformer, and no user's trainer."""
    if width % heads:
        raise ValueError(f"width ({width}) must be a multiple of heads ({heads})")


class Trial(Identified):
    """All that decides a run's numbers and nothing else: no path, arm name or slot count."""

    always_hashed = frozenset({"subset", "seed", "repeat", "model", "train", "data", "numerics"})

    subset: tuple[str, ...]  # sorted
    seed: int = 0
    repeat: int = 0
    budget: int | None = None
    test_sample: int | None = None
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    data: str  # digest of the languages that it trains or is scored on, and of the vocabulary
    numerics: int = NUMERICS
    task: str = DEFAULT_TASK.name
    trainer: str = TRANSFORMER  # or LOOKUP, or the name of a user's class
    trainer_digest: str | None = None  # names that class and its source file's text
    own: dict[str, dict[str, Any]] | None = None  # the keys of `model` and `train` that only it knows
    target: str | None = None  # the one language that early stopping follows
    zero_shot: tuple[str, ...] = ()  # scored, but not trained on

    @model_validator(mode="after")
    def _fits_the_transformer(self) -> Self:
        if self.trainer == TRANSFORMER:
            check_heads(self.model.width, self.model.heads)
        return self

    @cached_property
    def id(self) -> str:
        return _digest(self.identity())[:16]

    @property
    def k(self) -> int:
        return len(self.subset)

    @property
    def step_cap(self) -> int:
        return self.train.step_cap(self.k)

    @cached_property
    def stream(self) -> int:
        """Seeds init, shuffling and dropout. Arms share it, so they pair; no two runs of an arm do."""
        return int(_digest([self.seed, self.subset, self.repeat])[:15], 16)

    @property
    def metric(self) -> Metric:
        return get_task(self.task).metric

    def dev_score(self, dev: Mapping[str, Counts]) -> float | None:
        """The target's score, or else the mean over the trained languages that have one."""
        scores = [score for counts in self._followed(dev) if (score := self.metric.of(counts)) is not None]
        return fmean(scores) if scores else None

    def merit(self, dev: Mapping[str, Counts]) -> float:
        """`dev_score`, such that higher is better. Without one, the count of right words stands in."""
        score = self.dev_score(dev)
        if score is None:
            return sum(counts.correct for counts in self._followed(dev))
        return -score if self.metric.lower_is_better else score

    def _followed(self, dev: Mapping[str, Counts]) -> list[Counts]:
        return [dev[code] for code in ([self.target] if self.target else self.subset)]

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        # pydantic's own copy would carry the cached id over to other settings.
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return self.model_validate(fields | dict(update or {}))
