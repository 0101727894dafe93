"""Every word pair of a corpus that a model can learn or be tested on, as rows on the device."""

import random
from collections.abc import Iterable
from itertools import chain, compress
from typing import Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from raysweep.data.corpus import Corpus, Pair
from raysweep.data.vocabulary import PAD, START
from raysweep.engine.packing import TILE

Ids = NDArray[np.int32]
SplitName = Literal["train", "dev", "test"]
SPLITS: tuple[SplitName, ...] = ("train", "dev", "test")


class Rows(NamedTuple):
    """The fields of packed rows. A word's source and target share its rows, and the shorter ends in PAD."""

    source: Tensor
    previous: Tensor
    target: Tensor
    position: Tensor
    source_length: Tensor
    language: Tensor


class Lexicon:
    """Numbers the pairs from 1 as words. A pair that the vocabulary cannot encode gets 0, the empty word."""

    def __init__(self, corpus: Corpus, device: torch.device, augment: bool = True) -> None:
        self.corpus, self.device = corpus, device
        self.words: dict[tuple[str, SplitName], Ids] = {}
        self.copies: dict[str, Ids] = {}  # for each test pair, its raw word left as it is
        self.augmented: dict[str, tuple[Ids, Ids]] = {}  # `Task.augment`'s parents, and its pairs as words
        self.raws: dict[tuple[str, SplitName], Ids] = {}  # equal for equal raw words, in any language
        vocabulary, task = corpus.vocabulary, corpus.task
        # Word 0 owns cell 0, which fills every unused row: it has no target and attends to itself alone.
        sources, targets, languages = [[PAD]], [[PAD]], [0]
        raws: dict[str, int] = {}

        def add(pairs: Iterable[Pair], language: int) -> Ids:
            words = []
            for raw, gold in pairs:
                source = vocabulary.encode_source(raw)
                target = source if task.edits_text and gold == raw else vocabulary.encode_target(gold)
                words.append(len(sources) if source and target else 0)
                if source and target:
                    sources.append(source)
                    targets.append(target)
                    languages.append(language)
            return np.array(words, np.int32)

        for language, code in enumerate(vocabulary.languages):
            splits = corpus.languages[code]
            for name in SPLITS:
                pairs = getattr(splits, name).pairs
                self.words[code, name] = add(pairs, language)
                self.raws[code, name] = np.array(
                    [raws.setdefault(raw, len(raws)) for raw, _ in pairs], np.int32
                )
            copies = self.copies[code] = self.words[code, "test"].copy()
            if task.edits_text:
                edits = compress(splits.test.pairs, splits.test.edits)
                copies[splits.test.edits] = add(((raw, raw) for raw, _ in edits), language)
            if augment:
                made = list(task.augment(splits.train.pairs, random.Random(code)))
                parents = np.array([parent for parent, _ in made], np.int32)
                self.augmented[code] = parents, add((pair for _, pair in made), language)
        self.raw_count = len(raws)

        source_lengths = np.fromiter(map(len, sources), np.uint8)
        self.target_lengths = np.fromiter(map(len, targets), np.uint8)
        self.sizes = np.maximum(source_lengths, self.target_lengths)
        first_cell = np.cumsum(self.sizes, dtype=np.int64) - self.sizes
        word = np.repeat(np.arange(len(sources)), self.sizes)
        position = np.arange(len(word)) - first_cell[word]

        read, spelled = np.zeros((2, len(word)), np.int32)
        read[position < source_lengths[word]] = np.fromiter(chain.from_iterable(sources), np.int32)
        spelled[position < self.target_lengths[word]] = np.fromiter(chain.from_iterable(targets), np.int32)
        previous = np.where(position == 0, START, np.roll(spelled, 1))
        fields = read, previous, spelled, position, source_lengths[word], np.array(languages)[word]

        self.table = torch.from_numpy(np.array(fields, np.int32)).to(device)  # [fields of Rows, cells]
        self._sizes = torch.from_numpy(self.sizes).to(device)
        self._first_cell = torch.from_numpy(first_cell).to(device, torch.int32)

    def cells(self, marks: NDArray[np.int32]) -> Tensor:
        """For each row of `marks` (see `packing.mark`), its column of `table`."""
        tiles = torch.from_numpy(marks).to(self.device).view(-1, TILE)
        row = torch.arange(TILE, dtype=torch.int32, device=self.device)
        first = (row * (tiles > 0)).cummax(1).values.long()
        word, position = tiles.gather(1, first), row - first.int()
        cells = torch.where(position < self._sizes[word], self._first_cell[word] + position, 0)
        return cells.view(marks.shape)
