"""Where a run's time went."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Timing:
    """In seconds. The first two are None if nothing was trained."""

    first_step: float | None  # from the start of the call or command
    training: float | None  # from the first step to the last
    total: float
    model_steps: int

    @classmethod
    def of(cls, began: float, engines: Iterable[Mapping[str, float]]) -> Self:
        """Up to now, given each engine's `stats`."""
        total = time.time() - began
        stepped = [engine for engine in engines if engine.get("last_step")]
        if not stepped:
            return cls(None, None, total, 0)
        first = min(engine["first_step"] for engine in stepped)
        last = max(engine["last_step"] for engine in stepped)
        return cls(first - began, last - first, total, int(sum(engine["model_steps"] for engine in stepped)))

    def __str__(self) -> str:
        if self.training is None:
            return f"Time: {self.total:.1f} s."
        return (
            f"Time: {self.total:.1f} s. Training began after {self.first_step:.1f} s, and took "
            f"{self.training:.1f} s ({self.training / self.total:.0%}) for {self.model_steps:,} model-steps."
        )
