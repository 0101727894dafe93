"""The error reduction rate (ERR) and the lookup baseline."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Counts:
    """What ERR is made of, for one split of one language."""

    tokens: int
    changed: int  # tokens whose gold differs from the raw word
    correct: int

    @property
    def err(self) -> float | None:
        """(accuracy - LAI) / (1 - LAI). A split with no changed word has none."""
        if not self.changed:
            return None
        return (self.correct - (self.tokens - self.changed)) / self.changed
