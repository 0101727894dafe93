"""Which trials to run next. A fixed design is known at once; a tuned arm asks a searcher, and is told dev
scores. No test score, and nothing that depends on test data, has a say in a choice."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Protocol

from pydantic import ValidationError

from raysweep.errors import RaysweepError
from raysweep.scoring import Counts
from raysweep.study.arms import Values
from raysweep.study.planning import Plan
from raysweep.study.problems import describe
from raysweep.study.ranges import holds
from raysweep.study.search import Search
from raysweep.study.trial import Trial

Dev = Mapping[str, Counts] | None  # None of a trial that was given up
Wave = list[Values]  # samples that run side by side


class Sampler(Protocol):
    """Suggests the samples of one search."""

    @property
    def algorithm(self) -> str: ...

    def ask(self, most: int) -> Wave:
        """The next wave. It is empty if there is nothing more to try."""

    def tell(self, wave: Wave, merits: Sequence[float | None]) -> None:
        """What ran in place of the last wave, which after a resume may be another. Higher is better."""


class PlanStore(Protocol):
    """What a planner needs of the store."""

    def read_samples(self, key: str) -> list[Wave]: ...

    def write_samples(self, key: str, waves: list[Wave]) -> None: ...

    def update_plan(self, plan: Plan) -> None: ...


class Planner:
    """A driver asks and tells until nothing is asked and nothing runs.

    A search goes wave by wave, and is told a wave's scores in the order of its samples. So its choices depend
    neither on the number of slots nor on which trial ends first.
    """

    def __init__(self, plan: Plan, store: PlanStore, sampler_for: Callable[[Search], Sampler]) -> None:
        self.plan = plan  # as known so far
        self._store = store
        self._tuners = [_Tuner(search, sampler_for(search), store) for search in plan.searches]
        self._ready = list(self._tuners)  # those that wait for no trial
        self._waiting: dict[str, list[_Tuner]] = defaultdict(list)  # by trial id
        self._devs: dict[str, Dev] = {}
        self._diverged: set[str] = set()
        self._asked: set[str] = set()

    def ask(self) -> list[Trial]:
        """The trials that were not handed out before. Some may have a result in the store already."""
        if self._asked and not self._ready:
            return []
        if self._ready:
            while self._ready:
                self._advance(self._ready[-1])
                self._ready.pop()
            self.plan = replace(self.plan, searches=tuple(tuner.search for tuner in self._tuners))
            self._store.update_plan(self.plan)
        new = [trial for trial in self.plan.trials if trial.id not in self._asked]
        self._asked.update(trial.id for trial in new)
        return new

    def needs(self, trial: Trial) -> bool:
        """Whether a search waits for this trial's dev scores."""
        return trial.id in self._waiting

    def tell(self, trial: Trial, dev: Dev, *, diverged: bool = False) -> None:
        if diverged:
            self._diverged.add(trial.id)
        for tuner in self._waiting.pop(trial.id, ()):
            self._devs[trial.id] = dev
            tuner.awaited.remove(trial.id)
            if not tuner.awaited:
                self._ready.append(tuner)

    def _advance(self, tuner: "_Tuner") -> None:
        while not tuner.awaited and tuner.advance(self._devs, self._diverged):
            tuner.awaited = {trial.id for trial in tuner.search.tried} - self._devs.keys()
            for trial_id in tuner.awaited:
                self._waiting[trial_id].append(tuner)


class _Tuner:
    """Runs one search. Each wave is stored before it runs, so a resumed search tries the same samples,
    even if its searcher would not suggest them again."""

    def __init__(self, search: Search, sampler: Sampler, store: PlanStore) -> None:
        self.search = search
        self.awaited: set[str] = set()
        self._sampler, self._store = sampler, store
        self._key = search.key(sampler.algorithm)
        self._stored = store.read_samples(self._key)
        self._waves: list[Wave] = []
        self._merits: list[float | None] = []
        self._live = False  # whether the sampler is in use: while stored waves last, it is not

    def advance(self, devs: Mapping[str, Dev], diverged: Collection[str]) -> bool:
        """Once the last wave has ended: start another, or else choose the best sample and return False."""
        search = self.search
        merits = [_merit(runs, devs) for runs in search.runs[len(self._merits) :]]
        self._merits += merits
        if self._live:
            self._sampler.tell(self._waves[-1], merits)
        wave = self._next_wave(search.tune.samples - len(search.samples))
        if wave:
            runs = self._runs(wave)
            self._waves.append(wave)
            if self._live:
                self._store.write_samples(self._key, self._waves)
            self.search = replace(search, samples=(*search.samples, *wave), runs=(*search.runs, *runs))
        elif not search.samples:
            raise RaysweepError(f"arm {search.arm.name}: the searcher suggests nothing at k = {search.k}.")
        elif scored := {place: merit for place, merit in enumerate(self._merits) if merit is not None}:
            self.search = search.ended(search.samples[max(scored, key=scored.__getitem__)], diverged)
        return bool(wave)

    def _next_wave(self, room: int) -> Wave:
        if not room:
            return []
        if len(self._waves) < len(self._stored):
            return self._stored[len(self._waves)][:room]
        if not self._live:
            self._live = True
            merits = iter(self._merits)
            for wave in self._waves:
                self._sampler.ask(len(wave))
                self._sampler.tell(wave, [next(merits) for _ in wave])
        return self._sampler.ask(room)

    def _runs(self, wave: Wave) -> list[tuple[Trial, ...]]:
        search = self.search
        where = f"arm {search.arm.name}: the searcher"
        for sample in wave:
            if sample.keys() != search.arm.ranges.keys():
                raise RaysweepError(
                    f"{where} suggests {sample}, but the keys to tune are {', '.join(search.arm.ranges)}."
                )
        try:
            runs = [search.with_sample(search.probes, sample) for sample in wave]
        except ValidationError as error:
            raise RaysweepError(f"{where} suggests a setting that cannot run. {describe(error)}") from None
        for key, given in search.arm.ranges.items():
            for value in (sample[key] for sample in wave if not holds(given, sample[key])):
                raise RaysweepError(
                    f"{where} suggests {key} = {value!r}, outside {given}. Give it no space of its own."
                )
        return runs


def _merit(runs: Iterable[Trial], devs: Mapping[str, Dev]) -> float | None:
    """The mean over a sample's runs. One that failed puts the sample out of the search."""
    scored: list[float] = []
    unscored: list[float] = []  # counts of right words, which are on another scale
    for trial in runs:
        dev = devs[trial.id]
        if dev is None:
            return None
        (unscored if trial.dev_score(dev) is None else scored).append(trial.merit(dev))
    return fmean(scored or unscored)
