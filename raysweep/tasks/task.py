"""What every task has. Its defaults suit a list of words that are read and spelled character by character."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from raysweep.scoring import ACCURACY, Counts, Metric

Pair = tuple[str, str]  # a raw word and its gold


@dataclass(frozen=True)
class Task:
    name: ClassVar[str]
    metric: ClassVar[Metric] = ACCURACY
    columns: ClassVar[tuple[str, ...]] = ("raw", "gold")  # of a file without a header
    max_symbols: ClassVar[int] = 63  # on either side; with the end mark, a word fills a tile of the engine
    # Words come in sentences and most need no change. So a word that a model cannot read stays as it is,
    # and a lookup table is a baseline. Otherwise such a word gets no answer, and there is no baseline.
    edits_text: ClassVar[bool] = False

    def pair(self, raw: str, gold: str, features: str = "") -> Pair:
        """A file's fields in the form that is trained on and compared."""
        return raw, gold

    def source_symbols(self, raw: str) -> Sequence[str]:
        return raw

    def target_symbols(self, gold: str) -> Sequence[str]:
        return gold

    def spell(self, symbols: Iterable[str]) -> str:
        """Undoes `target_symbols`."""
        return "".join(symbols)

    def unanswered(self, raw: str) -> str:
        """The prediction for a word that a model cannot read."""
        return raw if self.edits_text else ""

    def figures(self, golds: Sequence[str], predictions: Sequence[str]) -> dict[str, float | None]:
        """What the papers on a list of words report, as fractions."""
        right = sum(gold == prediction for gold, prediction in zip(golds, predictions, strict=True))
        counts = Counts(len(golds), len(golds), right)
        return {metric.name: metric.of(counts) for metric in (ACCURACY, self.metric)}

    def augment(self, pairs: Sequence[Pair], rng: random.Random) -> Iterator[tuple[int, Pair]]:
        """More pairs to train on, made from one language's training pairs. Each has its parent's index."""
        return iter(())
