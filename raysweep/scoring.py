"""The counts that every score is made of, and the metrics that tasks read from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Counts:
    """The score of one split of one language."""

    tokens: int
    changed: int  # tokens whose gold differs from the raw word
    correct: int

    @property
    def accuracy(self) -> float | None:
        return self.correct / self.tokens if self.tokens else None

    @property
    def wer(self) -> float | None:
        """The share of wrong words."""
        return (self.tokens - self.correct) / self.tokens if self.tokens else None

    @property
    def err(self) -> float | None:
        """(accuracy - LAI) / (1 - LAI). A split with no changed word has none."""
        if not self.changed:
            return None
        return (self.correct - (self.tokens - self.changed)) / self.changed


@dataclass(frozen=True)
class Metric:
    name: str  # as in the columns `dev_<name>` and `test_<name>`, and the property of `Counts`
    label: str
    lower_is_better: bool = False

    def of(self, counts: Counts) -> float | None:
        return getattr(counts, self.name)


ERR = Metric("err", "ERR")
WER = Metric("wer", "WER", lower_is_better=True)
ACCURACY = Metric("accuracy", "accuracy")


@dataclass(frozen=True)
class Mistakes:
    """How some tokens of a text went wrong."""

    tokens: int
    changed: int
    missed: int  # needed an edit, and stayed as they were
    wrong: int  # needed an edit, and got another
    broken: int  # were right, and got an edit


@dataclass(frozen=True)
class Errors:
    """A split's mistakes, by whether the raw word is among the trial's training words, in any language."""

    seen: Mistakes
    unseen: Mistakes


@dataclass(frozen=True)
class Marks:
    """Predictions held against the gold. Each array has an entry for each token, or each distinct pair."""

    tokens: NDArray[np.integer]  # how many tokens the entry stands for
    changed: Flags  # its gold differs from its raw word
    right: Flags
    copied: Flags  # the prediction is the raw word

    @classmethod
    def of(
        cls, pairs: Sequence[tuple[str, str]], predictions: Sequence[str], tokens: NDArray[np.integer]
    ) -> Self:
        raw, gold = np.array(pairs, object).reshape(-1, 2).T
        predicted = np.array(predictions, object)
        return cls(tokens, raw != gold, predicted == gold, predicted == raw)

    def counts(self) -> Counts:
        return Counts(int(self.tokens.sum()), self._total(self.changed), self._total(self.right))

    def errors(self, seen: Flags) -> Errors:
        changed, failed = self.changed, ~self.right
        kinds = (changed, changed & self.copied, changed & failed & ~self.copied, ~changed & failed)
        return Errors(
            *(
                Mistakes(self._total(among), *(self._total(among & kind) for kind in kinds))
                for among in (seen, ~seen)
            )
        )

    def _total(self, among: Flags) -> int:
        return int(self.tokens[among].sum())
