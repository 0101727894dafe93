"""What every file format is read into."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from raysweep.data.corpus import Pair
from raysweep.errors import RaysweepError

# Two words can both be dropped by an annotator; a longer sentence with no gold at all was never annotated.
_UNANNOTATED_WORDS = 3


class Place(NamedTuple):
    """Where a sentence starts."""

    path: Path | str
    line: int | None = None  # binary formats have none
    record: int | None = None  # formats with a word to a line have none

    def describe(self, word: int = 0) -> str:
        if self.line is None:
            return f"{self.path}, record {self.record}"
        if self.record is None:
            return f"{self.path}, line {self.line + word}"
        return f"{self.path}, line {self.line} (record {self.record})"

    def error(self, problem: str, word: int = 0) -> RaysweepError:
        return RaysweepError(f"{self.describe(word)}: {problem}")


class Sentence(NamedTuple):
    pairs: list[Pair]  # the gold is empty for a merge, and for every word of a masked file
    language: str | None
    place: Place

    @property
    def words(self) -> list[str]:
        return [raw for raw, _ in self.pairs]


def all_pairs(sentences: Iterable[Sentence]) -> Iterator[Pair]:
    return chain.from_iterable(sentence.pairs for sentence in sentences)


def lowercase(pairs: list[Pair]) -> list[Pair]:
    return [(raw.lower(), gold.lower()) for raw, gold in pairs]


class GoldCheck:
    """Tells from one language's sentences whether a split has its gold withheld."""

    def __init__(self, sentences: Iterable[Sentence] = ()) -> None:
        self._any_gold = False
        self._unannotated: Place | None = None
        for sentence in sentences:
            self.add(sentence)

    def add(self, sentence: Sentence) -> None:
        if any(gold for _, gold in sentence.pairs):
            self._any_gold = True
        elif len(sentence.pairs) >= _UNANNOTATED_WORDS:
            self._unannotated = self._unannotated or sentence.place

    def is_masked(self) -> bool:
        """Raises for gold that is withheld in part, which would pass for merges."""
        if self._any_gold and self._unannotated:
            raise self._unannotated.error(
                "this sentence has no gold, though others have. Empty gold means a merge: "
                "repeat a word that needs no change, or remove the sentence."
            )
        return not self._any_gold
