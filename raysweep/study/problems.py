"""What is wrong with a search space, in its author's words rather than pydantic's."""

import reprlib
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from raysweep.study.arms import Arm
from raysweep.study.ranges import KINDS, is_range
from raysweep.study.sections import SECTIONS
from raysweep.study.settings import Frozen
from raysweep.study.space import ArmKeys, SearchSpace, TuneKeys

_SECTIONS: dict[str, type[Frozen]] = {**SECTIONS, "tune": TuneKeys}
_KEYS = [
    *SearchSpace.model_fields,
    *(f"{section}.{key}" for section, settings in _SECTIONS.items() for key in settings.model_fields),
]
_READ_FOR_ANY_TRAINER = ("max_steps", "steps_per_language", "eval_every", "patience", "budget", "test_sample")
_SLIP = 0.8  # how alike two names are
# What other trainers call the same things.
_SYNONYMS = {
    "learning_rate": "lr",
    "steps": "max_steps",
    "d_model": "width",
    "hidden_size": "width",
    "tag": "language_tag",
    "warmup_steps": "warmup",
    "num_samples": "samples",
}


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a name that is not among the choices."""
    choices = list(choices)
    close = get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(choices)}."


def near_misses(arms: Iterable[Arm]) -> Iterator[str]:
    """Any key may be meant for a user's trainer, but a slip in one of raysweep's would pass unnoticed."""
    own = {
        (name, key): section.given[key]
        for arm in arms
        for name, section in arm.keys.sections.items()
        for key in section.own_keys
    }
    for (section, key), value in own.items():
        opening = f"`{section}.{key}` goes to the trainer as it is. If it is meant"
        for known in get_close_matches(_SYNONYMS.get(key, key).lower(), _READ_FOR_ANY_TRAINER, 1, _SLIP):
            place = "at the top level, or in an arm" if known in ArmKeys.model_fields else "under `train:`"
            yield f"{opening} for raysweep, write `{known}` {place}."
        if isinstance(value, dict) and len(value) == 1 and not is_range(value):
            for kind in get_close_matches(next(iter(value)), KINDS, 1, _SLIP):
                yield f"{opening} as a range, write `{kind}`."


def endless_warmups(arms: Iterable[Arm]) -> Iterator[str]:
    for named in dict.fromkeys(arm.named for arm in arms if _never_warm(arm)):
        yield f"In arm {named}, `train.warmup` lasts past `train.max_steps`, so the rate never reaches `lr`."


def _never_warm(arm: Arm) -> bool:
    return arm.train.warmup > arm.train.step_cap(1) and "warmup" not in arm.ranges


def describe(error: ValidationError) -> str:
    """One sentence for each key that is at fault."""
    by_key: dict[tuple[str, ...], list[Any]] = {}
    for detail in error.errors():
        by_key.setdefault(_key_path(detail), []).append(detail)
    return " ".join(_sentence(path, details) for path, details in list(by_key.items())[:5])


def _key_path(detail: Any) -> tuple[str, ...]:
    """The keys that lead to an error, without list positions and the labels of a union's branches."""
    location = tuple(map(str, detail["loc"]))
    if location[-1:] == ("[key]",):
        return location[:-2]
    depth = 2 if location[:1] == ("arms",) else 0
    is_section = any(key in _SECTIONS for key in location[depth : depth + 1])
    return location[: depth + (2 if is_section else 1)]


def _sentence(path: Sequence[str], details: list[Any]) -> str:
    if details[0]["type"] == "extra_forbidden":
        return unknown_key(path)
    # A key that takes a value or a list fails as both: keep the complaint about what the author meant.
    meant = [detail for detail in details if detail["type"] != "list_type"]
    detail = (meant or details)[-1]
    if detail["type"] == "value_error":
        problem = str(detail["ctx"]["error"])
    elif is_range(detail["input"]):
        problem = "only a key under model or train can be tuned. For a grid, give a list of values"
    elif detail["input"] is None:
        problem = "has no value. Give one, or leave the key out"
    elif str(detail["input"]).lower() == "none":
        problem = "YAML writes none as null"
    elif detail["type"] in ("model_type", "dict_type"):
        problem = f"should hold `key: value` pairs, not {reprlib.repr(detail['input'])}"
    elif detail["type"] == "list_type":
        problem = f"should be a list in brackets, not {reprlib.repr(detail['input'])}"
    elif detail["type"] == "too_short":
        problem = "should not be empty"
    else:
        expected = "should be a count from 1, or all" if path[-1] == "subsets_per_k" else detail["msg"]
        problem = (
            f"{expected.removeprefix('Input ').partition(', unable')[0]}, not {reprlib.repr(detail['input'])}"
        )
    return f"{'.'.join(path)}: {problem}." if path else f"{problem}."


def unknown_key(path: Sequence[str]) -> str:
    in_arm = path[0] == "arms"
    name, key = ".".join(path), path[-1]
    if in_arm and key in SearchSpace.model_fields and key not in ArmKeys.model_fields:
        return f"{name}: all arms share `{key}`, so set it at the top level."
    # `subsets` is a key of two places.
    homes = {known.rpartition(".")[2]: known for known in (_KEYS if "tune" in path[:-1] else reversed(_KEYS))}
    homes |= {synonym: homes[known] for synonym, known in _SYNONYMS.items()}
    close = get_close_matches(key.lower().rpartition(".")[2], homes, n=1)
    if close:
        section, _, meant = homes[close[0]].rpartition(".")
        place = f" under `{section}:` ({section}.{meant})" if section else ""
        return f"unknown key `{name}`. Did you mean `{meant}`{place}?"
    parent = _SECTIONS.get(path[-2], ArmKeys) if len(path) > 1 else SearchSpace
    return f"unknown key `{name}`. The keys here are {', '.join(parent.model_fields)}."
