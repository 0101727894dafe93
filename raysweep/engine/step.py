"""What the fused step and the portable step have in common."""

from collections.abc import Mapping
from typing import Protocol

from torch import Tensor

from raysweep.engine.feed import Batches


class Step(Protocol):
    """Trains and scores the models in a cohort's slots. Results are device tensors and may still be in flight."""

    name: str
    state: Tensor  # see weights.new_state; the cohort reads and writes it between calls

    def train(self, batches: Batches) -> Tensor:
        """Take the steps. Returns [steps, slots, tiles]: each tile's part of the loss, 0 in an unused tile."""

    def mistakes(self, cells: Mapping[int, Tensor]) -> dict[int, Tensor]:
        """For each slot's rows (whole tiles), whether the likeliest character is not the target."""
