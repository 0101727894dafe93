"""A cohort whose slots grow and shrink with its trials."""

from collections.abc import Callable

import torch

from raysweep.engine.cohort import Cohort, Member
from raysweep.engine.run import Run
from raysweep.engine.shape import Shape
from raysweep.engine.step import Step, recording


class Lane:
    """One thread drives it, on a GPU with a stream of its own. Others only add to `runs`, under a lock.

    Slots come in powers of two, since each change costs a GPU its graphs. A slot reserves at most half of
    `sizing.slot_bytes`, so a lane that fits its trials holds no more than they were admitted for.
    """

    def __init__(
        self,
        shape: Shape,
        capacity: int,
        make_step: Callable[[int], Step],
        make_cohort: Callable[[Step], Cohort],
    ) -> None:
        self.shape, self.capacity = shape, capacity
        self.runs: list[Run] = []  # in the cohort or about to join it
        self._make_step, self._make_cohort = make_step, make_cohort
        self._admitted: list[Run] = []
        self._step: Step | None = None
        self._cohort: Cohort | None = None

    @property
    def slots(self) -> int:
        return self._step.state.shape[1] if self._step else 0

    @property
    def _members(self) -> dict[int, Member]:
        return self._cohort.members if self._cohort else {}

    def forget_those_that_left(self) -> None:
        present = [member.run for member in self._members.values()]
        self.runs = [run for run in self.runs if run in present or run not in self._admitted]

    def admit(self, runs: list[Run], *, keep_spare_slots: bool) -> None:
        """Give each of `runs` a slot, unless it has one."""
        needed = min(self.capacity, 1 << (len(runs) - 1).bit_length())
        if needed > self.slots or (needed < self.slots and not keep_spare_slots):
            self._resize(needed)
        assert self._cohort
        for run in runs:
            if run not in self._admitted and not run.dropped:
                self._cohort.admit(run)
        self._admitted = runs

    def advance(self) -> int:
        """Returns the model-steps taken."""
        return self._cohort.advance() if self._cohort and self._members else 0

    def _resize(self, slots: int) -> None:
        """The members move to the first slots. Their numbers do not depend on where they are."""
        members = self._members
        state = self._step.state[:, list(members)] if self._step else None
        self.release()
        self._step = self._make_step(slots)
        self._cohort = self._make_cohort(self._step)
        if state is not None:
            self._step.state[:, : len(members)] = state
            self._cohort.members.update(enumerate(members.values()))

    def release(self) -> None:
        """torch would keep the freed memory for this lane's stream, where no other lane could use it."""
        if self._step:
            with recording:
                self._step = self._cohort = None
                torch.cuda.empty_cache()
