"""What every file format is read into."""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from raysweep.data.corpus import Pair
from raysweep.errors import RaysweepError
from raysweep.tasks import Task

# Two words can both be dropped by an annotator; a longer sentence with no gold at all was never annotated.
_UNANNOTATED_WORDS = 3


class Location(NamedTuple):
    """Where a sentence starts."""

    path: Path | str
    line: int | None = None  # binary formats have none
    record: int | None = None  # formats with a word to a line have none
    lines: Sequence[int] = ()  # each word's line, where a cell with a line break sets them apart

    def describe(self, word: int = 0) -> str:
        if self.line is None:
            return f"{self.path}, record {self.record}"
        if self.record is None:
            return f"{self.path}, line {self.lines[word] if word < len(self.lines) else self.line + word}"
        return f"{self.path}, line {self.line} (record {self.record})"

    def error(self, problem: str, word: int = 0) -> RaysweepError:
        return RaysweepError(f"{self.describe(word)}: {problem}")


class WnutKeys(IntEnum):
    """Which of WNUT-2015's keys a record has."""

    NONE = 0
    INPUT = 1
    INPUT_AND_TWEET_ID = 2


class Sentence(NamedTuple):
    """For a task whose words stand alone, one item."""

    pairs: list[Pair]  # the gold is empty for a merge and in a masked file; the raw word, for an insertion
    language: str | None  # as its own record or row says
    location: Location
    named: str | None = None  # the language that its path gives
    continued: bool = False  # a piece of a long sentence, which the next piece goes on with
    wnut: WnutKeys = WnutKeys.NONE

    @property
    def words(self) -> list[str]:
        return [raw for raw, _ in self.pairs]

    @property
    def label(self) -> str | None:
        """Its language, by its record or else by its path."""
        return self.language or self.named

    def lowercased(self) -> "Sentence":
        return self._replace(pairs=[(raw.lower(), gold.lower()) for raw, gold in self.pairs])


def all_pairs(sentences: Iterable[Sentence]) -> Iterator[Pair]:
    return chain.from_iterable(sentence.pairs for sentence in sentences)


class GoldCheck:
    """Tells from one language's sentences whether a split has its gold withheld."""

    def __init__(self, task: Task, sentences: Iterable[Sentence] = ()) -> None:
        self._has_merges = task.edits_text
        self._any_gold = False
        self._unannotated: Location | None = None
        for sentence in sentences:
            self.add(sentence)

    def add(self, sentence: Sentence) -> None:
        for _, gold in sentence.pairs:
            if gold:
                self._any_gold = True
                return
        if len(sentence.pairs) >= _UNANNOTATED_WORDS or not self._has_merges:
            self._unannotated = self._unannotated or sentence.location

    def is_masked(self) -> bool:
        """Raises for gold that is withheld in part, which would pass for merges."""
        if self._any_gold and self._unannotated:
            raise self._unannotated.error(
                "this sentence has no gold, though others have. Empty gold means a merge: "
                "repeat a word that needs no change, or remove the sentence."
                if self._has_merges
                else "this word has no gold, though others have. Add it, or remove the line."
            )
        return not self._any_gold
