"""What the trials of one cohort have in common. Importing this does not import torch."""

from typing import NamedTuple

from raysweep.study.settings import ModelSettings
from raysweep.study.trial import Trial


class Shape(NamedTuple):
    """Every other setting reaches a step as a number for each slot."""

    model: ModelSettings
    batch_size: int
    smoothed: bool  # label smoothing takes another form of the loss kernels

    @classmethod
    def of(cls, trial: Trial) -> "Shape":
        return cls(trial.model, trial.train.batch_size, trial.train.label_smoothing > 0)
