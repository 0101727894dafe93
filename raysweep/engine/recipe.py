"""What a trial's `train` settings make of each step: its rate, and the odds of each word."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from raysweep.study.settings import TrainSettings

Floats = NDArray[np.float64]


def rates(train: TrainSettings, cap: int, steps: NDArray[np.integer]) -> Floats:
    """The learning rate of each step. Steps count from 1, and the first and the last still learn."""
    warmup = train.warmup
    past = np.clip((steps - 1 - warmup) / max(cap - warmup, 1), 0, 1)
    decay = {
        "constant": 1,
        "linear": 1 - past,
        "cosine": (1 + np.cos(np.pi * past)) / 2,
        "inverse_sqrt": np.sqrt(max(warmup, 1) / steps),
    }[train.schedule]
    return train.lr * np.where(steps <= warmup, steps / max(warmup, 1), decay)


def odds(train: TrainSettings, counts: Sequence[NDArray[np.integer]]) -> list[Floats]:
    """The chance of drawing each pair of each language, from how often it occurs there."""
    sizes = np.array([own.sum() for own in counts])
    shares = np.where(sizes > 0, (sizes / sizes.max()) ** (1 / train.language_temperature), 0)
    weights = [np.where(own > 0, (own / max(own.max(initial=0), 1)) ** train.word_power, 0) for own in counts]
    return [share * own / (own.sum() or 1) for share, own in zip(shares / shares.sum(), weights, strict=True)]
