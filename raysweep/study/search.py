"""The tuning of one arm at one k, as far as it has come."""

import hashlib
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from raysweep.study.arms import Arm, Values
from raysweep.study.space import TuneKeys
from raysweep.study.trial import Trial

# Of every tuning run. No run of a design has it, so the luck of the winning sample stays out of the
# analysis. All samples share it and its subsets, so they are compared in pairs.
TUNING_SEED = 1_000_000_000


@dataclass(frozen=True, eq=False)
class Search:
    arm: Arm
    k: int
    tune: TuneKeys
    # Stand-ins, with the upper end of each range: the runs that judge one sample, and the arm's design.
    probes: tuple[Trial, ...]
    design: tuple[Trial, ...]
    samples: tuple[Values, ...] = ()
    runs: tuple[tuple[Trial, ...], ...] = ()  # each sample's
    chosen: Values | None = None

    def key(self, algorithm: str) -> str:
        """Names its samples in the store. `tune.samples` is no part of it, so that it can be raised."""
        question = [algorithm, self.arm.ranges, [probe.id for probe in self.probes]]
        return hashlib.sha256(json.dumps(question, sort_keys=True).encode()).hexdigest()[:16]

    def with_sample(self, trials: Iterable[Trial], sample: Values) -> tuple[Trial, ...]:
        settings = self.arm.with_sample(sample).settings_at(self.k)
        return tuple(trial.model_copy(update=settings) for trial in trials)

    def ended(self, chosen: Values, diverged: Collection[str]) -> Self:
        """A run that diverged has judged its sample, so the sweep does not lack its result."""
        runs = tuple(tuple(trial for trial in own if trial.id not in diverged) for own in self.runs)
        return replace(self, chosen=chosen, runs=runs)

    @property
    def tried(self) -> list[Trial]:
        return [trial for runs in self.runs for trial in runs]

    @cached_property
    def final(self) -> tuple[Trial, ...]:
        """The design under the best sample, once there is one."""
        return () if self.chosen is None else self.with_sample(self.design, self.chosen)

    @cached_property
    def undecided(self) -> tuple[Trial, ...]:
        """A stand-in for each trial that is not known yet. Only an equal search has the same ones."""
        if self.chosen is not None:
            return ()
        left = self.tune.samples - len(self.samples)
        first = int(self.key(self.tune.algorithm), 16)  # a repeat that no real trial has
        return tuple(
            trial.model_copy(update={"repeat": first + trial.repeat + sample * len(self.probes)})
            for sample, trials in enumerate([self.design, *[self.probes] * left])
            for trial in trials
        )

    @property
    def undecided_count(self) -> int:
        if self.chosen is not None:
            return 0
        return (self.tune.samples - len(self.samples)) * len(self.probes) + len(self.design)
