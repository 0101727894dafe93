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

    @property
    def has_gold(self) -> bool:
        return any(gold for _, gold in self.pairs)


def all_pairs(sentences: Iterable[Sentence]) -> Iterator[Pair]:
    return chain.from_iterable(sentence.pairs for sentence in sentences)


def is_masked(sentences: list[Sentence]) -> bool:
    """Whether one language's split has its gold withheld. Gold withheld in part would pass for merges."""
    bare = [sentence for sentence in sentences if not sentence.has_gold]
    if len(bare) == len(sentences):
        return True
    for sentence in bare:
        if len(sentence.pairs) >= _UNANNOTATED_WORDS:
            raise sentence.place.error(
                "this sentence has no gold, though others have. Empty gold means a merge: "
                "repeat a word that needs no change, or remove the sentence."
            )
    return False
