"""An arm: one grid point of a named arm, and the settings that its trials share."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, Self

from raysweep.errors import RaysweepError
from raysweep.study.ranges import Range, outcomes, upper_end
from raysweep.study.sections import SECTIONS
from raysweep.study.settings import ModelSettings, TrainSettings
from raysweep.study.space import ArmKeys
from raysweep.study.trial import LOOKUP, TRANSFORMER, check_heads

Values = dict[str, Any]  # settings by name, such as {"lr": 0.001}

NOTHING_TO_TUNE = (
    "`tune` needs a range under model or train, such as `lr: {loguniform: [1.0e-4, 5.0e-3]}`. "
    "Give one, or leave `tune` out."
)


@dataclass(frozen=True, eq=False)
class Arm:
    """Trials that differ only in subset, seed and repeat, and in what is tuned for each k."""

    name: str
    named: str  # the arm of the search space that it is a grid point of
    point: Values
    keys: ArmKeys
    values: Values  # of every given setting; a range's upper end stands in for it
    trainer: str = TRANSFORMER
    trainer_digest: str | None = None

    @property
    def budget(self) -> int | None:
        return self.values["budget"]

    @property
    def target(self) -> str | None:
        return self.keys.target

    @property
    def ranges(self) -> dict[str, Range]:
        return self.keys.ranges

    @cached_property
    def model(self) -> ModelSettings:
        return ModelSettings(**self._section("model", known=True))

    @cached_property
    def train(self) -> TrainSettings:
        if self.trainer == LOOKUP:
            return TrainSettings(max_steps=1)
        return TrainSettings(**self._section("train", known=True))

    @cached_property
    def own(self) -> dict[str, Values] | None:
        """The keys that only a user's trainer knows."""
        return {section: own for section in SECTIONS if (own := self._section(section, known=False))} or None

    def with_sample(self, sample: Values) -> Self:
        return replace(self, values=self.values | sample)

    def settings_at(self, k: int) -> dict[str, Any]:
        """The fields of its trials that a sample can change."""
        return {"model": self.model, "train": self.train.at(k), "own": self.own}

    def _section(self, name: str, known: bool) -> Values:
        return {
            key: self.values[label]
            for label, (section, key) in self.keys.places.items()
            if section == name and (key in SECTIONS[name].model_fields) == known
        }


def grid(named: str, keys: ArmKeys) -> Iterator[Arm]:
    """The arms that a named arm's grid axes make."""
    if keys.ranges and not keys.tune:
        raise RaysweepError(
            f"arm {named}: {next(iter(keys.ranges))} is a range, so say how to search it, "
            "as in `tune: {samples: 16}`. For a grid, give a list of values."
        )
    if keys.tune and not keys.ranges:
        raise RaysweepError(f"arm {named}: {NOTHING_TO_TUNE}")
    axes, stand_ins = keys.axes, {name: upper_end(given) for name, given in keys.ranges.items()}
    for values in product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        name = ",".join([named, *(f"{key}={json.dumps(value)}" for key, value in point.items())])
        if keys.trainer == TRANSFORMER:
            _check_transformer(name, keys.settings | point)
        yield Arm(name, named, point, keys, keys.settings | point | stand_ins, keys.trainer)


def _check_transformer(arm: str, settings: Mapping[str, Any]) -> None:
    """Of every sample that a search could draw."""
    default = ModelSettings()
    try:
        for width in outcomes(settings.get("width", default.width)):
            for heads in outcomes(settings.get("heads", default.heads)):
                check_heads(width, heads)
    except ValueError as error:
        raise RaysweepError(f"arm {arm}: {error}.") from None
