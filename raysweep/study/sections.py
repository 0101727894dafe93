"""The `model` and `train` of a search space, where each key takes a value, a grid axis or a range."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Annotated, Any, Self

from pydantic import AfterValidator, ConfigDict, PlainValidator, TypeAdapter, create_model, model_validator

from raysweep.study.parsing import Unquoted
from raysweep.study.ranges import check_range, is_range
from raysweep.study.settings import Frozen, Identified, ModelSettings, TrainSettings

SECTIONS: dict[str, type[Identified]] = {"model": ModelSettings, "train": TrainSettings}


def refuse_repeats(values: Iterable[object]) -> None:
    for value, count in Counter(map(str, values)).items():
        if count > 1:
            raise ValueError(f"{value} is listed twice")


def _setting(check: Callable[[Any], Any], given: Any) -> Any:
    if isinstance(given, dict):
        return check_range(given, check)
    if not isinstance(given, list):
        return check(given)
    if not given:
        raise ValueError("should not be empty")
    axis = [check(value) for value in given]
    refuse_repeats(map(repr, axis))
    return axis


@cache
def _adapter(section: str, key: str) -> TypeAdapter[Any]:
    field = SECTIONS[section].model_fields[key]
    return TypeAdapter(field.rebuild_annotation(), config=ConfigDict(allow_inf_nan=False))


def _known_setting(section: str, key: str, given: Any) -> Any:
    return _setting(_adapter(section, key).validate_python, given)


def _json(value: Any) -> Any:
    value = value.typed() if isinstance(value, Unquoted) else value
    if isinstance(value, list):
        return [_json(item) for item in value]
    if isinstance(value, dict):
        if is_range(value):
            raise ValueError("a range must be the whole value of a key directly under model or train")
        return {str(key): _json(item) for key, item in value.items()}
    if not isinstance(value, str | int | float | None) or (
        isinstance(value, float) and not math.isfinite(value)
    ):
        raise ValueError(f"should be a value that JSON can hold, not {value!r}")
    return value


def _own_setting(given: Any) -> Any:
    return _json(given) if isinstance(given, dict) and not is_range(given) else _setting(_json, given)


class Section(Frozen):
    """Holds only the keys that were given. Those that raysweep does not know are for a user's trainer."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Annotated[Any, AfterValidator(_own_setting)]]

    @property
    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)

    @property
    def own_keys(self) -> list[str]:
        return list(self.model_extra or ())

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for key in self.own_keys:
            if not re.fullmatch(r"[\w-]+", key):
                raise ValueError(f"{key!r} cannot be a key, which has only letters, digits, _ and -")
        return self


def _section_type(section: str) -> Any:
    fields: dict[str, Any] = {
        key: (Annotated[Any, PlainValidator(partial(_known_setting, section, key))], None)
        for key in SECTIONS[section].model_fields
    }
    return create_model(f"{section.title()}Section", __base__=Section, **fields)


ModelSection = _section_type("model")
TrainSection = _section_type("train")
