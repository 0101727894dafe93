"""From a search space and its corpus to the list of trials."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from raysweep.data.corpus import Corpus
from raysweep.data.loading import load_corpus
from raysweep.errors import RaysweepError
from raysweep.study.arms import NOTHING_TO_TUNE, Arm, Values, grid
from raysweep.study.building import TrialBuilder, in_corpus_codes
from raysweep.study.limits import check_count, check_design, check_languages
from raysweep.study.problems import endless_warmups, near_misses
from raysweep.study.reading import Overrides, SpaceSource, read_space
from raysweep.study.search import TUNING_SEED, Search
from raysweep.study.space import BUILT_IN_TRAINERS, ArmKeys, SearchSpace
from raysweep.study.trial import Trial
from raysweep.trainers.source import TrainerSource


class Entry(NamedTuple):
    arm: str
    trial: Trial


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The trials of a sweep, as far as they are known: those of a tuned arm follow from its searches."""

    name: str
    space: SearchSpace
    corpus: Corpus
    arms: tuple[Arm, ...]
    fixed: tuple[Entry, ...]  # the trials of the arms that are not tuned
    searches: tuple[Search, ...]
    trainers: Mapping[str | None, TrainerSource]  # users' own, by `Trial.trainer_digest`
    left_out: tuple[str, ...]  # the arms that `--set arms` has dropped

    @property
    def keep_weights(self) -> bool:
        return self.space.keep_weights

    def keeps_weights(self, trial: Trial) -> bool:
        """A tuning run is only ever asked for its score."""
        return self.keep_weights and not (self.searches and trial.seed == TUNING_SEED)

    @cached_property
    def entries(self) -> tuple[Entry, ...]:
        """The trials that are analysed, arm by arm. Arms with equal settings hold equal trials."""
        tuned = (Entry(search.arm.name, trial) for search in self.searches for trial in search.final)
        place = {arm.name: place for place, arm in enumerate(self.arms)}
        return tuple(sorted(chain(self.fixed, tuned), key=lambda entry: place[entry.arm]))

    @cached_property
    def trials(self) -> tuple[Trial, ...]:
        """Each known trial once. Tuning runs lead, since others wait for them. The rest go seed by seed,
        so that a sweep cut short still has whole seeds."""
        design = sorted((trial for _, trial in self.entries), key=lambda trial: trial.seed)
        return _distinct(chain(*(search.tried for search in self.searches), design))

    @cached_property
    def expected(self) -> tuple[Trial, ...]:
        """`trials`, and a stand-in for each that a search has yet to decide. For costs and totals."""
        return _distinct(chain(self.trials, *(search.undecided for search in self.searches)))

    @property
    def tuning_count(self) -> int:
        """The most tuning runs that its searches make."""
        return sum(search.tune.samples * len(search.probes) for search in self.searches)

    @cached_property
    def arm_of(self) -> dict[str, str]:
        """The first arm that holds each known trial, by id."""
        tuning = [Entry(search.arm.name, trial) for search in self.searches for trial in search.tried]
        return {trial.id: arm for arm, trial in reversed([*self.entries, *tuning])}

    def sample_of(self, trial: Trial) -> Values | None:
        """The settings that a tuning run tries."""
        tried = (each for search in self.searches for each in zip(search.samples, search.runs, strict=True))
        return next((sample for sample, runs in tried if any(run.id == trial.id for run in runs)), None)

    @property
    def notices(self) -> tuple[str, ...]:
        """What a user should be told before it runs."""
        doubts = (*near_misses(self.arms), *endless_warmups(self.arms), left_out_notice(self.left_out))
        return (*self.corpus.notices, *filter(None, doubts))

    def __repr__(self) -> str:
        arms = [arm.name for arm in self.arms[:5]] + ["…"] * (len(self.arms) > 5)
        trials = f"{len(self.expected):,} trial{'s' * (len(self.expected) != 1)}"
        return f"<Plan {self.name}: {trials}, N = {len(self.corpus.languages)}, arms {'; '.join(arms)}>"


def _distinct(trials: Iterable[Trial]) -> tuple[Trial, ...]:
    return tuple({trial.id: trial for trial in trials}.values())


def left_out_notice(left_out: Sequence[str]) -> str | None:
    if not left_out:
        return None
    return (
        f"--set arms leaves out {', '.join(left_out)}, also from the table and the report. Any results stay "
        "in the store: to have them back, run again without that --set, or name every arm that you want."
    )


def plan(
    space: SpaceSource,
    *,
    data: str | Path | None = None,
    task: str | None = None,
    columns: Mapping[str, str | int] | None = None,
    overrides: Overrides = None,
) -> Plan:
    """List the trials of a search space. Nothing is trained or written.

    `space` is a YAML file, the name of a built-in search space, or a mapping of the same keys. `data`, `task`
    and `columns` replace its keys of those names. `overrides` are `KEY=VALUE` strings, as for `--set`, or a
    mapping from dotted keys.
    """
    name, search_space, left_out = read_space(space, overrides)
    given = {"data": data and str(data), "task": task, "columns": columns and dict(columns)}
    search_space = search_space.model_copy(update={key: value for key, value in given.items() if value})
    named_arms = _named_arms(search_space, left_out)
    if search_space.languages:
        check_design(named_arms, len(search_space.languages))  # before a corpus is read or downloaded
    corpus = load_corpus(
        search_space.data if data is None else data,
        search_space.languages,
        task=search_space.task,
        columns=search_space.columns,
    )
    check_design(named_arms, len(corpus.languages))
    arms, trainers = _arms(
        {named: in_corpus_codes(named, keys, corpus) for named, keys in named_arms.items()}
    )

    builder = TrialBuilder(corpus)
    fixed: list[Entry] = []
    searches = []
    for arm in arms:
        designs = {k: tuple(builder.design(arm, k)) for k in arm.keys.sizes(len(corpus.languages))}
        check_languages(arm.name, len({code for trial in chain(*designs.values()) for code in trial.subset}))
        for k, design in designs.items():
            if arm.keys.tune:
                searches.append(Search(arm, k, arm.keys.tune, tuple(builder.probes(arm, k)), design))
            else:
                fixed += (Entry(arm.name, trial) for trial in design)
    return Plan(name, search_space, corpus, arms, tuple(fixed), tuple(searches), trainers, left_out)


def _named_arms(space: SearchSpace, left_out: Sequence[str]) -> dict[str, ArmKeys]:
    named_arms, trials = {}, 0
    for name, keys in space.merged_arms():
        named_arms[name] = keys
        trials += keys.grid_size * len(keys.seeds) * len(keys.subsets or keys.k or [None])
        check_count(trials)
    tuned = any(keys.ranges for keys in named_arms.values())
    if space.tune and not (tuned or space.ranges or left_out):
        raise RaysweepError(NOTHING_TO_TUNE)
    if tuned and any(TUNING_SEED in keys.seeds for keys in named_arms.values()):
        raise RaysweepError(f"the seed {TUNING_SEED} is kept for tuning runs. List another.")
    return named_arms


def _arms(named_arms: dict[str, ArmKeys]) -> tuple[tuple[Arm, ...], dict[str | None, TrainerSource]]:
    """Every grid point, and the users' trainers that they name."""
    find = cache(lambda name: TrainerSource.find(name, Path.cwd()))
    arms: dict[str, Arm] = {}
    trainers: dict[str | None, TrainerSource] = {}
    for named, keys in named_arms.items():
        for arm in grid(named, keys):
            if arm.name in arms:
                raise RaysweepError(f"two arms are named {arm.name}. Rename one.")
            if keys.trainer not in BUILT_IN_TRAINERS:
                source = find(keys.trainer)
                arm = replace(arm, trainer=source.name, trainer_digest=f"{source.digest}:{source.name}")
                trainers[arm.trainer_digest] = source
            arms[arm.name] = arm
    return tuple(arms.values()), trainers
