"""The search space: its keys, their checks, and the arms that it expands to."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import product
from math import comb, prod
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, create_model, field_validator

from raysweep.data.codes import canonical_code
from raysweep.study.settings import Frozen, ModelSettings, TrainSettings

T = TypeVar("T")

DEFAULT_ARM = "default"


def split_names(value: object) -> object:
    """`en, de` means `[en, de]`."""
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def _sizes(value: object) -> object:
    return [value] if isinstance(value, int) else split_names(value)


def _seeds(value: object) -> object:
    """A number alone is left to be refused: it could be one seed, or how many."""
    return split_names(value) if "," in str(value) else value


def _distinct(values: list[T]) -> list[T]:
    repeated = [value for value, count in Counter(values).items() if count > 1]
    if repeated:
        raise ValueError(f"{repeated[0]} is listed twice")
    return values


Count = Annotated[int, Field(ge=1, lt=2**63)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Code = Annotated[str, Field(min_length=1), AfterValidator(canonical_code)]
Distinct = Annotated[list[T], Field(min_length=1), AfterValidator(_distinct)]


def _grid_of(settings: type[Frozen]) -> Any:
    """The same keys, each of which takes a value or a list of values."""
    fields: dict[str, Any] = {}
    for name, field in settings.model_fields.items():
        value: Any = Annotated[field.annotation, Field(), *field.metadata]
        fields[name] = (value | Distinct[value], None)
    return create_model(f"{settings.__name__}Grid", __base__=Frozen, **fields)


ModelGrid = _grid_of(ModelSettings)
TrainGrid = _grid_of(TrainSettings)


class ArmKeys(Frozen):
    """The keys that an arm can override."""

    k: Annotated[Distinct[Count], BeforeValidator(_sizes)] | None = None
    subsets_per_k: Count | Literal["all"] | None = None
    repeats: Count = 1
    seeds: Annotated[Distinct[Seed], BeforeValidator(_seeds)] = Field([0, 1, 2])
    budget: Count | Distinct[Count | None] | None = None
    test_sample: Count | None = None
    model: ModelGrid = ModelGrid()  # type: ignore[valid-type]
    train: TrainGrid = TrainGrid()  # type: ignore[valid-type]

    @field_validator("model", "train", mode="before")
    @classmethod
    def _nothing_is_empty(cls, value: object) -> object:
        return {} if value is None else value

    def trial_count(self, n: int) -> int:
        """How many trials all its grid points make among n languages, without building one."""
        per_seed = sum(self.subset_count(n, k) * self.repeat_count(n, k) for k in self.sizes(n))
        return per_seed * len(self.seeds) * self.grid_size()

    def grid_size(self) -> int:
        return prod(len(values) for values in self.axes().values())

    def sizes(self, n: int) -> list[int]:
        return sorted(self.k or range(1, n + 1))

    def subset_count(self, n: int, k: int) -> int:
        return comb(n, k) if self.subsets_per_k == "all" else min(self.subsets_per_k or n, comb(n, k))

    def repeat_count(self, n: int, k: int) -> int:
        return self.repeats if k == n else 1

    def settings(self) -> dict[str, Any]:
        """The budget and what was given under `model` and `train`, whose keys do not overlap."""
        given = self.model_dump(exclude_unset=True)
        return {"budget": self.budget, **given.get("model", {}), **given.get("train", {})}

    def axes(self) -> dict[str, list[Any]]:
        return {key: values for key, values in self.settings().items() if isinstance(values, list)}

    def grid(self, arm: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each grid point's name and settings."""
        settings, axes = self.settings(), self.axes()
        for values in product(*axes.values()):
            point = dict(zip(axes, values, strict=True))
            labels = [f"{key}={json.dumps(value)}" for key, value in point.items()]
            yield ",".join([arm, *labels]), settings | point


class SearchSpace(ArmKeys):
    data: str = Field("multilexnorm", min_length=1)
    languages: Annotated[Distinct[Code], BeforeValidator(split_names)] | None = None
    keep_weights: bool = True
    arms: dict[Annotated[str, Field(min_length=1)], ArmKeys | None] = Field(default_factory=dict)

    def merged_arms(self) -> dict[str, ArmKeys]:
        """Each named arm, with the keys that it does not override taken from the top level."""
        shared = self.model_dump(include=set(ArmKeys.model_fields), exclude_unset=True)
        merged = {}
        for name, arm in (self.arms or {DEFAULT_ARM: None}).items():
            own = arm.model_dump(exclude_unset=True) if arm else {}
            sections = {key: shared.get(key, {}) | own.get(key, {}) for key in ("model", "train")}
            merged[name] = ArmKeys.model_validate(shared | own | sections)
        return merged
