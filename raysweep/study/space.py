"""The search space: its keys, their checks, and how an arm inherits them."""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from math import comb, prod
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from raysweep.data.codes import canonical_code
from raysweep.study.parsing import Unquoted
from raysweep.study.ranges import Range, is_range
from raysweep.study.sections import SECTIONS, ModelSection, Section, TrainSection, refuse_repeats
from raysweep.study.settings import Frozen
from raysweep.study.trial import LOOKUP, TRANSFORMER
from raysweep.tasks import DEFAULT_TASK, TASKS

T = TypeVar("T")

DEFAULT_ARM = "default"
MAX_LANGUAGES = 256  # of one arm: its analysis holds a figure for every pair
BUILT_IN_TRAINERS = (TRANSFORMER, LOOKUP)
# Subsets are drawn or listed, so a key of one way replaces those of the other.
RIVAL_KEYS = {"subsets": ("k", "subsets_per_k"), "k": ("subsets",), "subsets_per_k": ("subsets",)}


def split_names(value: object) -> object:
    """`en, de` means `[en, de]`."""
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def _sizes(value: object) -> object:
    return [value] if isinstance(value, int) else split_names(value)


def _seeds(value: object) -> object:
    """A number alone is left to be refused: it could be one seed, or how many."""
    return split_names(value) if "," in str(value) else value


def _distinct(values: list[T]) -> list[T]:
    refuse_repeats(values)
    return values


def _distinct_codes(codes: list[str]) -> list[str]:
    refuse_repeats(map(canonical_code, codes))
    return codes


def _subset(value: object) -> object:
    """`[da, nl]` could be one subset or two."""
    if isinstance(value, str):
        raise ValueError("should be a list of lists, such as [[da], [da, nl]]")
    return value


def _distinct_subsets(subsets: list[list[str]]) -> list[list[str]]:
    refuse_repeats("+".join(sorted(map(canonical_code, subset))) for subset in subsets)
    return subsets


def _no_controls(name: str) -> str:
    if any(unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") for character in name):
        raise ValueError(f"{name!r} has a control character. Remove it")
    return name


def _column(value: object) -> object:
    return int(value) if isinstance(value, Unquoted) and value.isdecimal() else value


def _task(name: str) -> str:
    if name not in TASKS:
        raise ValueError(f"should be one of {', '.join(TASKS)}, not {name!r}")
    return name


def _trainer(name: str) -> str:
    if name not in BUILT_IN_TRAINERS and ":" not in name:
        raise ValueError(
            f"should be {', '.join(BUILT_IN_TRAINERS)}, FILE.py:Class or MODULE:Class, not {name!r}"
        )
    if ":" in name and name.rpartition(":")[2] in BUILT_IN_TRAINERS:
        raise ValueError("the class has the name of a built-in trainer. Rename it")
    return name


Count = Annotated[int, Field(ge=1, lt=2**63)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Name = Annotated[str, Field(min_length=1), AfterValidator(_no_controls)]
Distinct = Annotated[list[T], Field(min_length=1), AfterValidator(_distinct)]
CodeList = Annotated[list[Name], Field(min_length=1), AfterValidator(_distinct_codes)]
Subsets = Annotated[
    list[Annotated[CodeList, BeforeValidator(_subset)]],
    Field(min_length=1),
    AfterValidator(_distinct_subsets),
]


class TuneKeys(Frozen):
    samples: Count = 16
    algorithm: Literal["random", "optuna"] = "random"
    subsets: Count = 3  # that each sample is tried on
    concurrent: Count = 8  # samples that a searcher suggests before it is told their scores


class ArmKeys(Frozen):
    """The keys that an arm can override."""

    k: Annotated[Distinct[Literal["all"] | Count], BeforeValidator(_sizes)] | None = None
    subsets_per_k: Count | Literal["all"] | None = None
    subsets: Subsets | None = None
    target: Name | None = None
    score: Literal["trained", "all"] = "trained"
    repeats: Count = 1
    seeds: Annotated[Distinct[Seed], BeforeValidator(_seeds)] = Field(default=[0, 1, 2])
    budget: Count | Distinct[Count | None] | None = None
    test_sample: Count | None = None
    trainer: Annotated[Name, AfterValidator(_trainer)] = TRANSFORMER
    model: ModelSection = ModelSection()
    train: TrainSection = TrainSection()
    tune: TuneKeys | None = None

    @field_validator("model", "train", mode="before")
    @classmethod
    def _nothing_is_empty(cls, value: object) -> object:
        return {} if value is None else value

    @model_validator(mode="after")
    def _drawn_or_listed(self) -> Self:
        if self.subsets and (self.k or self.subsets_per_k):
            raise ValueError("`subsets` stands instead of `k` and `subsets_per_k`: give one or the others")
        return self

    # The design, among n languages

    def sizes(self, n: int) -> list[int]:
        if self.subsets:
            return sorted(self.listed_counts)
        return sorted({n if k == "all" else k for k in self.k}) if self.k else list(range(1, n + 1))

    def subset_count(self, n: int, k: int) -> int:
        if self.subsets:
            return self.listed_counts[k]
        if self.target:  # only its partners are drawn
            n, k = n - 1, k - 1
        return comb(n, k) if self.subsets_per_k == "all" else min(self.subsets_per_k or n or 1, comb(n, k))

    def repeat_count(self, n: int, k: int) -> int:
        """Where there is no choice of subsets, repeats make up the number of runs."""
        return self.repeats if self.subsets or k == n or (self.target and k == 1) else 1

    def runs_per_sample(self, n: int, k: int) -> int:
        return min(self.tune.subsets, self.subset_count(n, k) * self.repeat_count(n, k)) if self.tune else 0

    def trial_count(self, n: int) -> int:
        """How many trials all its grid points make, tuning runs included, without building one."""
        design = sum(self.subset_count(n, k) * self.repeat_count(n, k) for k in self.sizes(n))
        tuning = (
            sum(self.runs_per_sample(n, k) for k in self.sizes(n)) * self.tune.samples if self.tune else 0
        )
        return (design * len(self.seeds) + tuning) * self.grid_size

    @cached_property
    def listed_counts(self) -> Counter[int]:
        return Counter(map(len, self.subsets or ()))

    # The settings

    @property
    def sections(self) -> dict[str, Section]:
        return {"model": self.model, "train": self.train}

    @cached_property
    def places(self) -> dict[str, tuple[str, str]]:
        """The section and key of each given setting, by its name: the key alone, unless that is ambiguous."""
        uses = Counter(["budget", *(key for settings in SECTIONS.values() for key in settings.model_fields)])
        uses.update(key for section in self.sections.values() for key in section.own_keys)
        return {
            f"{name}.{key}" if key in section.own_keys and uses[key] > 1 else key: (name, key)
            for name, section in self.sections.items()
            for key in section.given
        }

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The budget, and what was given under `model` and `train`."""
        given = {name: section.given for name, section in self.sections.items()}
        return {"budget": self.budget} | {
            name: given[section][key] for name, (section, key) in self.places.items()
        }

    @property
    def axes(self) -> dict[str, list[Any]]:
        return {name: values for name, values in self.settings.items() if isinstance(values, list)}

    @property
    def ranges(self) -> dict[str, Range]:
        return {name: value for name, value in self.settings.items() if is_range(value)}

    @property
    def grid_size(self) -> int:
        return prod(map(len, self.axes.values()))


class SearchSpace(ArmKeys):
    data: str = Field(default="multilexnorm", min_length=1)
    task: Annotated[str, AfterValidator(_task)] = DEFAULT_TASK.name
    columns: dict[str, Annotated[int | str, BeforeValidator(_column)]] | None = None
    languages: Annotated[CodeList, BeforeValidator(split_names)] | None = None
    keep_weights: bool = True
    arms: dict[Name, ArmKeys | None] = Field(default_factory=dict)

    def unknown_keys(self) -> Iterator[tuple[str, ...]]:
        """The paths of the keys under `model` and `train` that are written for a built-in trainer."""
        levels: dict[tuple[str, ...], ArmKeys] = {
            ("arms", name): arm for name, arm in self.arms.items() if arm
        }
        if any(self._trainer_of(arm) in BUILT_IN_TRAINERS for arm in self._named_arms.values()):
            levels = {(): self} | levels
        for path, keys in levels.items():
            if self._trainer_of(keys) in BUILT_IN_TRAINERS:
                for name, section in keys.sections.items():
                    yield from ((*path, name, key) for key in section.own_keys)

    def merged_arms(self) -> Iterator[tuple[str, ArmKeys]]:
        """Each named arm, with the keys that it does not override taken from the top level."""
        shared = self.model_dump(include=set(ArmKeys.model_fields), exclude_unset=True)
        for name, arm in self._named_arms.items():
            given = arm.model_dump(exclude_unset=True)
            replaced = {rival for key in RIVAL_KEYS if given.get(key) for rival in RIVAL_KEYS[key]}
            merged = {key: value for key, value in shared.items() if key not in replaced} | given
            for key in (*SECTIONS, "tune"):
                if shared.get(key) and given.get(key) is not None:
                    merged[key] = shared[key] | given[key]
            trainer = self._trainer_of(arm)
            for key in SECTIONS if trainer in BUILT_IN_TRAINERS else ():
                # What is left of a user's trainer's keys is dropped, and the lookup table has no settings.
                known = SECTIONS[key].model_fields if trainer == TRANSFORMER else {}
                merged[key] = {
                    setting: value for setting, value in merged.get(key, {}).items() if setting in known
                }
            if not any(is_range(value) for key in SECTIONS for value in merged.get(key, {}).values()):
                # The top level's is for other arms.
                merged["tune"] = None if trainer == LOOKUP else given.get("tune")
            yield name, ArmKeys.model_validate(merged)

    @property
    def _named_arms(self) -> dict[str, ArmKeys]:
        return {name: arm or ArmKeys() for name, arm in (self.arms or {DEFAULT_ARM: None}).items()}

    def _trainer_of(self, keys: ArmKeys) -> str:
        return keys.trainer if "trainer" in keys.model_fields_set else self.trainer
