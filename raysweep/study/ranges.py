"""A range is a setting that is tuned: `{loguniform: [low, high]}` and its kin, under Tune's names."""

import json
import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

Range = dict[str, list[Any]]  # one kind, with its ends or its choices

KINDS = ("uniform", "loguniform", "randint", "choice")
_TUNE_KINDS = {
    ("Float", "Uniform"): "uniform",
    ("Float", "LogUniform"): "loguniform",
    ("Integer", "Uniform"): "randint",
    ("Categorical", "Uniform"): "choice",
}


def is_range(value: object) -> bool:
    return isinstance(value, dict) and len(value) == 1 and next(iter(value)) in KINDS


def is_tune_sampler(value: object) -> bool:
    """Told by its class, since planning never imports Ray. `tune.choice` would pass for a list."""
    return any(
        kind.__name__ == "Domain" and kind.__module__.startswith("ray.") for kind in type(value).__mro__
    )


def from_tune(sampler: Any) -> Range:
    kind = _TUNE_KINDS.get((type(sampler).__name__, str(sampler.get_sampler())))
    if kind is None:
        raise ValueError(f"of Tune's samplers, only {', '.join(KINDS)} can be used")
    return {kind: list(sampler.categories) if kind == "choice" else [sampler.lower, sampler.upper]}


def check_range(given: dict[str, Any], check: Callable[[Any], Any]) -> Range:
    """`check` converts one value of the setting, or raises."""
    if not is_range(given):
        raise ValueError(
            f"should be a value, a list, or one of {', '.join(KINDS)}, as in {{uniform: [0, 1]}}"
        )
    ((kind, values),) = given.items()
    if kind == "choice":
        if not (isinstance(values, list) and values):
            raise ValueError("choice takes a list of values in brackets")
        return {kind: [check(value) for value in values]}
    if not (isinstance(values, list) and len(values) == 2):
        raise ValueError(f"{kind} takes two numbers in brackets, the lower first")
    number: Any = int if kind == "randint" else float
    bounded = TypeAdapter(Annotated[number, Field(gt=-(2**63), lt=2**63)])
    low, high = map(bounded.validate_python, values)
    if low >= high:
        raise ValueError(f"{kind} takes the lower number first, and {low} is not below {high}")
    if kind == "loguniform" and low <= 0:
        raise ValueError("loguniform takes numbers above 0")
    if kind != "randint" and not isinstance(check(high), float):
        raise ValueError(f"is a whole number, so tune it with randint or choice, not {kind}")
    check(low)
    check(high - 1 if kind == "randint" else high)
    return {kind: [low, high]}


def outcomes(setting: Any) -> Sequence[Any]:
    """All that a value or a range can come to; of a continuous range, the ends."""
    if not is_range(setting):
        return [setting]
    ((kind, values),) = setting.items()
    return range(*values) if kind == "randint" else values


def holds(given: Range, value: Any) -> bool:
    """Searchers round on the log scale, some reach randint's upper end, and some make a list a tuple."""
    ((kind, values),) = given.items()
    if kind == "choice":
        return json.loads(json.dumps(value)) in values
    return isinstance(value, int | float) and math.isclose(value, min(max(value, values[0]), values[1]))


def upper_end(given: Range) -> Any:
    """What stands in for a range when costs are estimated."""
    values = outcomes(given)
    if "choice" not in given:
        return values[-1]
    return max((value for value in values if isinstance(value, int | float)), default=values[0])
