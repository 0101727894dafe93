"""A corpus in memory: languages split into train, dev and test, and their shared vocabulary."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from raysweep.data.vocabulary import Vocabulary
from raysweep.tasks import DEFAULT_TASK, Pair, Task


@dataclass(frozen=True, eq=False)
class Split:
    """Running text, held as its distinct pairs (in order of first use) and one index into them per token."""

    pairs: tuple[Pair, ...]
    tokens: NDArray[np.int32]
    lengths: NDArray[np.int32] | None = None  # of the sentences; a sweep of format 1 did not keep them

    @classmethod
    def of(cls, tokens: Iterable[Pair]) -> Self:
        index: dict[Pair, int] = {}
        ids = np.fromiter((index.setdefault(pair, len(index)) for pair in tokens), np.int32)
        return cls(tuple(index), ids)

    @classmethod
    def of_sentences(cls, sentences: Iterable[Sequence[Pair]]) -> Self:
        sentences = list(sentences)
        lengths = np.fromiter(map(len, sentences), np.int32)
        return replace(cls.of(chain.from_iterable(sentences)), lengths=lengths)

    @cached_property
    def sentences(self) -> tuple[tuple[Pair, ...], ...]:
        """Where their lengths are not known, the whole text is one."""
        tokens = map(self.pairs.__getitem__, self.tokens.tolist())
        lengths = [len(self)] if self.lengths is None else self.lengths.tolist()
        return tuple(tuple(islice(tokens, length)) for length in lengths)

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def counts(self) -> NDArray[np.intp]:
        """How often each pair occurs."""
        return np.bincount(self.tokens, minlength=len(self.pairs))

    @cached_property
    def edits(self) -> NDArray[np.bool_]:
        """Whether each pair's gold differs from its raw word."""
        return np.array([raw != gold for raw, gold in self.pairs], bool)

    @property
    def changed(self) -> int:
        """How many tokens are edits."""
        return int(self.counts[self.edits].sum())


@dataclass(frozen=True, eq=False)
class Language:
    train: Split
    dev: Split
    test: Split
    test_source: Literal["official", "held-out"]

    @cached_property
    def digest(self) -> str:
        """Depends on the words alone, so the same corpus in any file format gives the same trial ids."""
        digest = hashlib.sha256()
        for split in (self.train, self.dev, self.test):
            digest.update(json.dumps([len(split), split.pairs]).encode())
            digest.update(split.tokens.astype("<i4").tobytes())
        return digest.hexdigest()


@dataclass(frozen=True, eq=False)
class Corpus:
    languages: Mapping[str, Language]
    task: Task = DEFAULT_TASK
    notices: tuple[str, ...] = ()  # what the user should know about how the files were read

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """Every symbol of every language's training split, whatever subset a trial trains on."""
        symbols: set[str] = set()
        for language in self.languages.values():
            for raw, gold in language.train.pairs:
                symbols.update(self.task.source_symbols(raw), self.task.target_symbols(gold))
        return Vocabulary(tuple(sorted(symbols)), tuple(sorted(self.languages)), self.task)
