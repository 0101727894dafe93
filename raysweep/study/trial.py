"""One training run, and the id that names its numbers."""

import hashlib
import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

from raysweep.study.settings import Frozen, ModelSettings, TrainSettings

# Raise this when a change to the engine makes the same trial train differently, beyond rounding.
NUMERICS = 1


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


class Trial(Frozen):
    """All that decides a run's numbers and nothing else: no path, arm name or slot count."""

    subset: tuple[str, ...]  # sorted
    seed: int = 0
    repeat: int = 0
    budget: int | None = None
    test_sample: int | None = None
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    data: str  # digest of the subset's languages and of the vocabulary
    numerics: int = NUMERICS

    @cached_property
    def id(self) -> str:
        # Settings that are off stay out of the hash, so a later release can add one without renaming trials.
        return _digest(self.model_dump(exclude_none=True))[:16]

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

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        # pydantic's own copy would carry the cached id over to other settings.
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return self.model_validate(fields | dict(update or {}))
