"""Exact scores without decoding.

Greedy decoding gives the gold word exactly when, fed the gold's own prefix, the model ranks every next
symbol first. So one forward pass over a split's distinct pairs, weighted by their counts, gives its score.
Asking the same of the raw word tells a missed edit from a wrong one.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Literal

import numpy as np
import torch

from raysweep.data.sampling import test_split
from raysweep.engine import packing
from raysweep.engine.lexicon import Lexicon
from raysweep.engine.step import Step
from raysweep.scoring import Flags, Marks
from raysweep.study.trial import Trial

HeldOut = Literal["dev", "test"]


class PackedSplit:
    """One language's dev or test split, packed once for all trials."""

    def __init__(self, lexicon: Lexicon, code: str, name: HeldOut, sample: int | None) -> None:
        language = lexicon.corpus.languages[code]
        split = language.dev if name == "dev" else test_split(language, sample)
        self._tokens, self._changed = split.counts, split.edits
        golds = lexicon.words[code, name]
        asked = np.stack([golds, lexicon.copies[code] if name == "test" else golds * ~self._changed])
        # The empty word stands for what the model cannot read or spell, and keeps an empty split in a tile.
        words, places = np.unique(np.append(asked * (self._tokens > 0), np.int32(0)), return_inverse=True)
        self._places = places[:-1].reshape(asked.shape)
        self._left_alone = lexicon.corpus.task.edits_text & (asked[1] == 0)

        marks, _ = packing.mark(words[None], lexicon.sizes[words][None])
        self.cells = lexicon.cells(marks)[0]
        self._first_rows = marks[0].nonzero()[0]
        self._packed = np.searchsorted(words, marks[0, self._first_rows])

    def mark(self, mistakes: Flags) -> Marks:
        """`copied` is exact on the test split alone."""
        spelled = np.zeros(len(self._packed) + 1, bool)
        spelled[self._packed] = ~np.logical_or.reduceat(mistakes, self._first_rows)
        right, copied = spelled[self._places]
        right |= self._left_alone & ~self._changed
        return Marks(self._tokens, self._changed, right, copied | self._left_alone)


class Evaluator:
    def __init__(self, lexicon: Lexicon) -> None:
        self._device = lexicon.device
        self._split = cache(lambda *key: self._shared(PackedSplit(lexicon, *key)))

    def _shared(self, split: PackedSplit) -> PackedSplit:
        """Other cohorts will read the split on streams of their own, so it must be complete first."""
        if self._device.type == "cuda":
            torch.cuda.current_stream().synchronize()
        return split

    def mark(
        self, step: Step, asked: Mapping[int, tuple[Trial, Sequence[str]]], name: HeldOut
    ) -> dict[int, dict[str, Marks]]:
        """Test the model in each slot on some languages."""
        splits = {
            slot: {
                code: self._split(code, name, trial.test_sample if name == "test" else None) for code in codes
            }
            for slot, (trial, codes) in asked.items()
            if codes
        }
        cells = {slot: torch.cat([split.cells for split in own.values()]) for slot, own in splits.items()}
        marks: dict[int, dict[str, Marks]] = {slot: {} for slot in asked}
        for slot, mistakes in step.mistakes(cells).items() if cells else ():
            ends = np.cumsum([len(split.cells) for split in splits[slot].values()])
            parts = np.split(mistakes.cpu().numpy(), ends[:-1])
            for (code, split), part in zip(splits[slot].items(), parts, strict=True):
                marks[slot][code] = split.mark(part)
        return marks
