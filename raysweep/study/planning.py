"""From a search space and its corpus to the list of trials."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from raysweep.data.corpus import Corpus
from raysweep.data.loading import load_corpus
from raysweep.errors import RaysweepError
from raysweep.study.design import draw_subsets
from raysweep.study.problems import describe
from raysweep.study.reading import Overrides, Source, read_space
from raysweep.study.settings import ModelSettings, TrainSettings
from raysweep.study.space import ArmKeys, SearchSpace
from raysweep.study.trial import Trial

MAX_TRIALS = 1_000_000


@dataclass(frozen=True)
class Arm:
    """One grid point of a named arm: trials that differ only in subset, seed and repeat."""

    name: str
    budget: int | None
    model: ModelSettings
    train: TrainSettings
    keys: ArmKeys  # its sizes, seeds and test sample


class Entry(NamedTuple):
    arm: str
    trial: Trial


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    name: str
    space: SearchSpace
    corpus: Corpus
    arms: tuple[Arm, ...]
    entries: tuple[Entry, ...]  # arm by arm; arms with equal settings hold equal trials

    @property
    def keep_weights(self) -> bool:
        return self.space.keep_weights

    @cached_property
    def trials(self) -> tuple[Trial, ...]:
        """Each distinct trial once, seed by seed, so that a sweep cut short still has whole seeds."""
        distinct = {trial.id: trial for _, trial in self.entries}
        return tuple(sorted(distinct.values(), key=lambda trial: trial.seed))

    def __repr__(self) -> str:
        return f"<Plan {self.name}: {len(self.trials)} trials, arms {[arm.name for arm in self.arms]}>"


def plan(space: Source, *, data: str | Path | None = None, overrides: Overrides = None) -> Plan:
    """List the trials of a search space. Nothing is trained or written.

    `space` is a YAML file, the name of a built-in search space, or a mapping of the same keys. `data`
    replaces its corpus. `overrides` are `KEY=VALUE` strings, as for `--set`, or a mapping from dotted keys.
    """
    name, search_space = read_space(space, overrides)
    named_arms = search_space.merged_arms()
    if search_space.languages:
        _check_size(named_arms, len(search_space.languages))  # before a corpus is read or downloaded
    arms = _expand(named_arms)
    corpus = load_corpus(search_space.data if data is None else data, search_space.languages)
    _check_size(named_arms, len(corpus.languages))
    if data is not None:
        search_space = search_space.model_copy(update={"data": str(data)})
    return Plan(name, search_space, corpus, arms, tuple(_entries(arms, corpus)))


def _check_size(arms: dict[str, ArmKeys], n: int) -> None:
    for name, keys in arms.items():
        largest = keys.sizes(n)[-1]
        if largest > n:
            raise RaysweepError(f"arm {name}: k goes up to {largest}, but the number of languages is {n}.")
        for budget in keys.axes().get("budget", [keys.budget]):
            if budget is not None and budget < largest:
                raise RaysweepError(
                    f"arm {name}: a budget of {budget} tokens leaves a language with none at k = {largest}."
                )
    _check_count(sum(keys.trial_count(n) for keys in arms.values()))


def _check_count(trials: int) -> None:
    if trials > MAX_TRIALS:
        raise RaysweepError(
            f"this search space has at least {trials:,} trials, and the limit is {MAX_TRIALS:,}. "
            "Lower subsets_per_k, or list fewer values of k, seeds or grid points."
        )


def _expand(named_arms: dict[str, ArmKeys]) -> tuple[Arm, ...]:
    _check_count(sum(keys.grid_size() * len(keys.seeds) for keys in named_arms.values()))
    arms: dict[str, Arm] = {}
    for base, keys in named_arms.items():
        for name, settings in keys.grid(base):
            if name in arms:
                raise RaysweepError(f"two arms are named {name}. Rename one.")
            try:
                model, train = _pick(ModelSettings, settings), _pick(TrainSettings, settings)
            except ValidationError as error:
                raise RaysweepError(f"arm {name}: {describe(error)}") from None
            arms[name] = Arm(name, settings["budget"], model, train, keys)
    return tuple(arms.values())


def _pick(kind: type[ModelSettings | TrainSettings], settings: dict[str, Any]) -> Any:
    return kind(**{key: value for key, value in settings.items() if key in kind.model_fields})


def _entries(arms: tuple[Arm, ...], corpus: Corpus) -> Iterator[Entry]:
    codes = sorted(corpus.languages)
    n = len(codes)

    @cache  # arms share their subsets, so they pair
    def subsets(k: int, count: int, seed: int) -> list[tuple[tuple[str, ...], str]]:
        drawn = [tuple(codes[i] for i in subset) for subset in draw_subsets(n, k, count, seed)]
        return [(subset, data_digest(corpus, subset)) for subset in drawn]

    for arm in arms:
        keys = arm.keys
        for k in keys.sizes(n):
            shared = {
                "budget": arm.budget,
                "test_sample": keys.test_sample,
                "model": arm.model,
                "train": arm.train.at(k),
            }
            for seed in sorted(keys.seeds):
                for subset, digest in subsets(k, keys.subset_count(n, k), seed):
                    for repeat in range(keys.repeat_count(n, k)):
                        fields = {"subset": subset, "seed": seed, "repeat": repeat, "data": digest}
                        yield Entry(arm.name, Trial.model_validate(shared | fields))


def data_digest(corpus: Corpus, subset: tuple[str, ...]) -> str:
    """Stands for all of a corpus that a trial on this subset can see."""
    digests = [corpus.vocabulary.digest, *(corpus.languages[code].digest for code in subset)]
    return hashlib.sha256("".join(digests).encode()).hexdigest()[:32]
