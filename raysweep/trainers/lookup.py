"""The lookup table: each word's most frequent gold. With no capacity limit, it loses only to conflicts."""

import json
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raysweep.data.corpus import Split
from raysweep.scoring import Counts, Marks
from raysweep.tasks import Pair
from raysweep.trainers.protocol import Data, Settings

Ints = NDArray[np.int64]


class Lookup:
    """The trainer. One table serves all its languages."""

    def __init__(self, data: Data, settings: Settings, seed: int, device: str) -> None:
        self._data = data
        self._table: dict[str, str] = {}

    def train(self, steps: int) -> None:
        self._table = lookup_table([Split.of(chain.from_iterable(text)) for text in self._data.values()])

    def predict(self, sentences: list[list[str]], language: str) -> list[list[str]]:
        return [[self._table.get(word, word) for word in sentence] for sentence in sentences]

    def save(self, folder: Path) -> None:
        (folder / "table.json").write_text(json.dumps(self._table))

    def load(self, folder: Path) -> None:
        self._table = json.loads((folder / "table.json").read_text())


def lookup_table(train: Sequence[Split]) -> dict[str, str]:
    """The words that the pooled table of these splits changes."""
    return PooledLookup(train).table()


def score_table(table: Mapping[str, str], split: Split) -> Counts:
    """Scores a word-for-word replacement. A word that the table lacks stays as it is."""
    return Marks.of(split.pairs, [table.get(raw, raw) for raw, _ in split.pairs], split.counts).counts()


class PooledLookup:
    """The most frequent replacement for any subset of languages at once; ties go to the first seen.

    Only words that some language edits can matter. Each has a run of candidate columns, led by the one
    that leaves it as it is; arrays are (language, candidate).
    """

    def __init__(self, train: Sequence[Split]):
        golds: dict[str, dict[str, None]] = {}
        for split in train:
            for raw, gold in split.pairs:
                if raw != gold:
                    golds.setdefault(raw, {raw: None})[gold] = None
        self._candidates = [(raw, gold) for raw, options in golds.items() for gold in options]
        self._column = {pair: column for column, pair in enumerate(self._candidates)}
        self._word = np.repeat(np.arange(len(golds)), [len(options) for options in golds.values()])
        self._as_is = _starts(self._word)

        # A candidate's score is its count times `_scale`, plus a bonus below `_scale` for being seen early.
        self._scale = sum(len(split.pairs) for split in train) + 2
        self._counts = np.zeros((len(train), len(self._candidates)), np.int64)
        self._bonus = np.zeros_like(self._counts)
        self._bonus[:, self._as_is] = 1  # so that a word nobody in the subset has seen stays as it is
        seen = 0
        for row, split in enumerate(train):
            positions, columns = self._find(split.pairs)
            self._counts[row, columns] = split.counts[positions]
            self._bonus[row, columns] = self._scale - 1 - seen - positions
            seen += len(split.pairs)

    def table(self) -> dict[str, str]:
        """The words that change when every language shares one table."""
        chosen = self._choice(self._counts.sum(0), self._bonus.max(0))
        return dict(self._candidates[column] for column in chosen[chosen != self._as_is])

    def correct(self, subsets: NDArray[np.bool_], splits: Sequence[Split]) -> Ints:
        """(subset, language): how many tokens of the language's split the subset's table gets right."""
        occurs = np.zeros_like(self._counts)
        for row, split in enumerate(splits):
            positions, columns = self._find(split.pairs)
            occurs[row, columns] = split.counts[positions]
        gain = occurs - occurs[:, self._as_is[self._word]]  # over leaving the word as it is

        tested = np.isin(self._word, self._word[gain.any(0)])
        counts, bonus, gain = (np.ascontiguousarray(a[:, tested]) for a in (self._counts, self._bonus, gain))
        word = np.unique(self._word[tested], return_inverse=True)[1]
        starts = _starts(word)
        gained = np.zeros(subsets.shape, np.int64)
        for row, members in enumerate(subsets):
            score = counts[members].sum(0) * self._scale + bonus[members].max(0)
            gained[row] = gain[:, _winners(score, word, starts)].sum(1)
        return gained + np.array([len(split) - split.changed for split in splits], np.int64)

    def conflicts(self, languages: Sequence[str], most: int) -> list[dict[str, Any]]:
        """The words that lose the most training tokens when every language shares one table."""
        pooled = self._choice(self._counts.sum(0), self._bonus.max(0))
        own = np.array([self._choice(*language) for language in zip(self._counts, self._bonus, strict=True)])
        own_counts = np.take_along_axis(self._counts, own, 1)
        lost = (own_counts - self._counts[:, pooled]).sum(0)

        conflicts = []
        for word in np.argsort(-lost, kind="stable")[: min(most, np.count_nonzero(lost))]:
            raw, gold = self._candidates[pooled[word]]
            readings = [
                {"language": language, "gold": self._candidates[column][1], "tokens": tokens}
                for language, column, tokens in zip(languages, own[:, word], own_counts[:, word], strict=True)
                if tokens
            ]
            readings.sort(key=lambda reading: -reading["tokens"])
            conflicts.append({"word": raw, "pooled": gold, "tokens_lost": lost[word], "readings": readings})
        return conflicts

    def _choice(self, counts: Ints, bonus: Ints) -> Ints:
        return _winners(counts * self._scale + bonus, self._word, self._as_is)

    def _find(self, pairs: Sequence[Pair]) -> tuple[Ints, Ints]:
        """Which of these pairs are candidates, and their columns."""
        columns = np.array([self._column.get(pair, -1) for pair in pairs], np.int64)
        positions = np.flatnonzero(columns >= 0)
        return positions, columns[positions]


def _starts(word: Ints) -> Ints:
    return np.flatnonzero(np.diff(word, prepend=-1))


def _winners(score: Ints, word: Ints, starts: Ints) -> Ints:
    """The best candidate of each word. The bonus leaves no ties."""
    return np.flatnonzero(score == np.maximum.reduceat(score, starts)[word])
