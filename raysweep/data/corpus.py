"""A corpus in memory: languages split into train, dev and test, and their shared vocabulary."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from raysweep.data.vocabulary import Vocabulary

Pair = tuple[str, str]  # a raw word and its gold


@dataclass(frozen=True, eq=False)
class Split:
    """Running text, held as its distinct pairs (in order of first use) and one index into them per token."""

    pairs: tuple[Pair, ...]
    tokens: NDArray[np.int32]

    @classmethod
    def of(cls, tokens: Iterable[Pair]) -> Self:
        index: dict[Pair, int] = {}
        ids = np.fromiter((index.setdefault(pair, len(index)) for pair in tokens), np.int32)
        return cls(tuple(index), ids)

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def counts(self) -> NDArray[np.intp]:
        """How often each pair occurs."""
        return np.bincount(self.tokens, minlength=len(self.pairs))

    @property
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

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """Every character of every language's training split, whatever subset a trial trains on."""
        characters: set[str] = set()
        for language in self.languages.values():
            characters.update("".join(map("".join, language.train.pairs)))
        return Vocabulary("".join(sorted(characters)), tuple(sorted(self.languages)))
