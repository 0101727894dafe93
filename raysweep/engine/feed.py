"""A trial's batches. They are a function of the trial and the step, so a resumed trial sees the same ones."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from raysweep.data.sampling import training_tokens
from raysweep.engine import packing, recipe, weights
from raysweep.engine.lexicon import Lexicon
from raysweep.errors import RaysweepError
from raysweep.scoring import Flags
from raysweep.study.trial import Trial

SPAN = 100  # steps that are packed together, while the device works on the last such span
_SHUFFLE, _DROPOUT = 0, 1


class Batches(NamedTuple):
    """All that some steps need, indexed by [step] for one trial or by [step, slot] for a cohort."""

    marks: NDArray[np.int32]  # [..., rows]; see packing.mark
    tiles: NDArray[np.int32]  # 0 in an empty slot
    key: NDArray[np.int32]  # for dropout
    loss_weight: NDArray[np.float32]  # one over the number of target symbols
    schedule: NDArray[np.float32]  # [..., 3]; see weights.schedule
    smoothing: NDArray[np.float32]  # of the labels

    def during(self, steps: slice) -> "Batches":
        return Batches._make(field[steps] for field in self)


def side_by_side(batches: Mapping[int, Batches]) -> Batches:
    """Put trials' batches, all of the same number of steps, into their slots."""
    joined = []
    for arrays in zip(*batches.values(), strict=True):
        steps, *rest = np.max([array.shape for array in arrays], axis=0)
        field = np.zeros((steps, max(batches) + 1, *rest), arrays[0].dtype)
        for slot, array in zip(batches, arrays, strict=True):
            field[:, slot][tuple(map(slice, array.shape))] = array
        joined.append(field)
    return Batches(*joined)


class Feed:
    """Shuffles the pooled tokens anew each epoch, and cuts the endless sequence into full batches.

    Where the recipe gives words other odds, an epoch holds each as often as they say, give or take one.
    """

    def __init__(self, lexicon: Lexicon, trial: Trial) -> None:
        self._lexicon, self._trial = lexicon, trial
        tokens = self._tokens = training_tokens(lexicon.corpus, trial.subset, trial.budget, trial.seed)
        self.trained_tokens = {code: len(pairs) for code, pairs in tokens.items()}
        pool = np.concatenate([lexicon.words[code, "train"][pairs] for code, pairs in tokens.items()])
        self._pool = pool[pool > 0]
        if not len(self._pool):
            raise RaysweepError(
                f"there is no training word of at most {lexicon.corpus.task.max_symbols} symbols; "
                "check the data and the budget"
            )
        train = trial.train
        plain = (train.language_temperature, train.word_power, train.augment) == (1, 1, 0)
        self._odds = None if plain else self._weigh()
        self._epoch: tuple[int, NDArray[np.int32]] = (-1, self._pool)
        self._span: tuple[int, Batches] | None = None

    def ahead(self, done: int) -> Batches:
        """The batches that follow `done` steps: at least one, and the same however a trial got there."""
        span, skip = divmod(done, SPAN)
        if self._span is None or self._span[0] != span:
            self._span = span, self._pack(span)
        return self._span[1].during(slice(skip, None))

    def seen(self) -> Flags:
        """For each of `Lexicon.raws`, whether it is among the training tokens."""
        seen = np.zeros(self._lexicon.raw_count, bool)
        for code, pairs in self._tokens.items():
            seen[self._lexicon.raws[code, "train"][pairs]] = True
        return seen

    def _weigh(self) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
        """The words that can be drawn, and the running sum of their chances."""
        lexicon, share = self._lexicon, self._trial.train.augment
        words = [lexicon.words[code, "train"] for code in self._tokens]
        counts = [
            np.bincount(pairs, minlength=len(own)) * (own > 0)
            for pairs, own in zip(self._tokens.values(), words, strict=True)
        ]
        odds = recipe.odds(self._trial.train, counts)
        for i, code in enumerate(self._tokens if share else ()):
            parents, made = lexicon.augmented[code]
            made = made[(made > 0) & (counts[i][parents] > 0)]  # nothing from beyond the budget
            if len(made):
                words.append(made)
                odds.append(np.full(len(made), share * odds[i].sum() / len(made)))
                odds[i] *= 1 - share
        chances = np.concatenate(odds)
        return np.concatenate(words)[chances > 0], chances[chances > 0].cumsum()

    def _draw(self, epoch: int) -> NDArray[np.int32]:
        generator, pool = np.random.default_rng([self._trial.stream, _SHUFFLE, epoch]), self._pool
        if self._odds is not None:
            words, ends = self._odds
            reached = np.floor(ends / ends[-1] * len(pool) + generator.random()).clip(max=len(pool))
            pool = np.repeat(words, np.diff(reached.astype(np.int64), prepend=0))
        return generator.permutation(pool)

    def _pack(self, span: int) -> Batches:
        trial, lexicon, size = self._trial, self._lexicon, self._trial.train.batch_size
        first, last = span * SPAN, min((span + 1) * SPAN, trial.step_cap)
        words = self._words(first * size, last * size).reshape(-1, size)
        marks, tiles = packing.mark(words, lexicon.sizes[words])
        keys = np.random.default_rng([trial.stream, _DROPOUT, span]).integers(-(2**31), 2**31, SPAN, np.int32)
        loss_weight = (1 / lexicon.target_lengths[words].sum(axis=1)).astype(np.float32)
        train, steps = trial.train, np.arange(first, last) + 1
        schedule = weights.schedule(recipe.rates(train, trial.step_cap, steps), train.weight_decay, steps)
        smoothing = np.full(len(steps), train.label_smoothing, np.float32)
        return Batches(marks, tiles, keys[: len(words)], loss_weight, schedule, smoothing)

    def _words(self, start: int, stop: int) -> NDArray[np.int32]:
        size, pieces = len(self._pool), []
        for epoch in range(start // size, (stop - 1) // size + 1):
            if self._epoch[0] != epoch:
                self._epoch = epoch, self._draw(epoch)
            pieces.append(self._epoch[1][max(start - epoch * size, 0) : stop - epoch * size])
        return np.concatenate(pieces)
