"""Exact scores without decoding.

Greedy decoding gives the gold word exactly when, fed the gold's own prefix, the model ranks every next
character first. So one forward pass over a split's distinct pairs, weighted by their counts, gives its ERR.
"""

from collections.abc import Mapping
from functools import cache
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray

from raysweep.data.sampling import test_split
from raysweep.engine import packing
from raysweep.engine.lexicon import Lexicon
from raysweep.engine.step import Step
from raysweep.scoring import Counts
from raysweep.study.trial import Trial

Held = Literal["dev", "test"]


class Exam:
    """One language's dev or test split, packed once for all trials."""

    def __init__(self, lexicon: Lexicon, code: str, name: Held, sample: int | None) -> None:
        language = lexicon.corpus.languages[code]
        split = language.dev if name == "dev" else test_split(language, sample)
        counts, words = split.counts, lexicon.words[code, name]
        self._tokens, self._changed = len(split), split.changed
        # A pair outside the lexicon is left as it is or cannot be spelled: either way, an edit is wrong.
        self._right_anyway = int(counts[~split.edits & (words == 0)].sum())

        asked = (words > 0) & (counts > 0)
        # Ids rise with the pairs. The empty word keeps an exam with nothing to ask from having no tile.
        words, counts = np.append(words[asked], np.int32(0)), np.append(counts[asked], 0)
        marks, _ = packing.mark(words[None], lexicon.sizes[words][None])
        self.cells = lexicon.cells(marks)[0]
        self._first_rows = marks[0].nonzero()[0]
        self._counts = counts[np.searchsorted(words[:-1], marks[0, self._first_rows])]

    def grade(self, mistakes: NDArray[np.bool_]) -> Counts:
        wrong = np.logical_or.reduceat(mistakes, self._first_rows)
        return Counts(self._tokens, self._changed, self._right_anyway + int(self._counts[~wrong].sum()))


class Examiner:
    def __init__(self, lexicon: Lexicon) -> None:
        self._device = lexicon.device
        self._exam = cache(lambda *key: self._shared(Exam(lexicon, *key)))

    def _shared(self, exam: Exam) -> Exam:
        """Other cohorts will read the exam on streams of their own, so it must be complete first."""
        if self._device.type == "cuda":
            torch.cuda.current_stream().synchronize()
        return exam

    def score(self, step: Step, trials: Mapping[int, Trial], name: Held) -> dict[int, dict[str, Counts]]:
        """Score the model in each slot on the languages of its trial."""
        exams = {
            slot: {
                code: self._exam(code, name, trial.test_sample if name == "test" else None)
                for code in trial.subset
            }
            for slot, trial in trials.items()
        }
        cells = {slot: torch.cat([exam.cells for exam in own.values()]) for slot, own in exams.items()}
        scores = {}
        for slot, mistakes in step.mistakes(cells).items():
            ends = np.cumsum([len(exam.cells) for exam in exams[slot].values()])
            parts = np.split(mistakes.cpu().numpy(), ends[:-1])
            scores[slot] = {
                code: exam.grade(part) for (code, exam), part in zip(exams[slot].items(), parts, strict=True)
            }
        return scores
