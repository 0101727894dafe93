"""How numbers, lists and settings are written, the same in every part of the report."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from raysweep.analysis.estimate import ALPHA, Record

Finding = tuple[str, str]  # a headline, and the evidence for it

UNKNOWN = "–"
HELD_OUT = "†"


def number(value: float | None, digits: int = 3, sign: str = "") -> str:
    return UNKNOWN if value is None else f"{value:{sign}z.{digits}f}".replace("-", "−")


def percent(value: float | None, digits: int = 0) -> str:
    return UNKNOWN if value is None else f"{number(100 * value, digits)}%"


def p_value(p: float | None) -> str:
    if p is None:
        return UNKNOWN
    if p < 0.001:
        return "< 0.001"
    # Never round a p-value onto the level that it is judged by.
    return number(p, 4 if round(p, 3) == ALPHA else 3)


def p_is(p: float, name: str = "p") -> str:
    text = p_value(p)
    return f"{name} {text}" if text.startswith("<") else f"{name} = {text}"


def significant(p: float | None) -> bool:
    return p is not None and p < ALPHA


def limits(record: Record) -> str:
    return (
        "no interval"
        if record["low"] is None
        else f"95% CI {number(record['low'])} to {number(record['high'])}"
    )


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}" if n == 1 else f"{n:,} {noun}s"


def printable(text: str) -> str:
    """Without control characters, which a terminal or TeX would act on."""
    return "".join(" " if unicodedata.category(char) in ("Cc", "Zl", "Zp") else char for char in text)


def quoted(name: str) -> str:
    return f"“{name}”"


def listing(items: Sequence[Any], conjunction: str = "and") -> str:
    words = [str(item) for item in items]
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def spans(ks: Sequence[int] | None) -> str:
    """[1, 2, 3, 6] becomes "1–3, 6"."""
    if ks is None:
        return UNKNOWN
    starts = [k for k in ks if k - 1 not in ks]
    ends = [k for k in ks if k + 1 not in ks]
    return ", ".join(f"{a}" if a == b else f"{a}–{b}" for a, b in zip(starts, ends, strict=True))


def values_of_k(ks: Sequence[int]) -> str:
    """For a sentence: "k = 1–3 and 6"."""
    return f"k = {listing(spans(ks).split(', '))}"


def arm_label(summary: Record, name: str) -> str:
    """The one arm that nobody named is just the model."""
    return "model" if list(summary["arms"]) == ["default"] else name


def language_label(summary: Record, code: str) -> str:
    return code + HELD_OUT if summary["data"][code]["test_source"] == "held-out" else code


def held_out(summary: Record) -> list[str]:
    return [code for code, facts in summary["data"].items() if facts["test_source"] == "held-out"]


def held_out_note(summary: Record, marked: bool = False) -> str:
    """The sentence that goes with every score. `marked` says that the languages there carry the mark."""
    codes = held_out(summary)
    if not codes:
        return ""
    if marked:
        return f"{HELD_OUT}Tested on a held-out split, not on an official test set."
    return f"The test set is a held-out split for {len(codes)} of {count(len(summary['data']), 'language')}."


_SETTINGS = {
    "budget": "{:,} training tokens",
    "max_steps": "up to {:,} steps",
    "steps_per_language": "{:,} steps per language",
    "adapter": "adapters of width {}",
}


def settings(values: Record) -> str:
    phrases = []
    for key, value in values.items():
        name = key.replace("_", " ")
        if value is None or isinstance(value, bool):
            phrases.append(name if value else f"no {name}")
        elif key in _SETTINGS and not isinstance(value, str):
            phrases.append(_SETTINGS[key].format(value))
        else:
            phrases.append(f"{name} {value}")
    return ", ".join(phrases)


def plain_arm(summary: Record) -> Record:
    return summary["arms"][summary["plain_arm"]]


def compared_arms(summary: Record) -> dict[str, Record]:
    """Every arm but those that only serve a fixed budget as its languages alone."""
    return {name: arm for name, arm in summary["arms"].items() if arm["role"] != "alone"}


def featured_arms(summary: Record) -> dict[str, Record]:
    """The arms that share the main figures: all of a few, or else the paper's pair of budgets."""
    arms = compared_arms(summary)
    if len(arms) <= 3:
        return arms
    budgets = [name for name, arm in arms.items() if list(arm["changes"]) == ["budget"] or name == "fixed"]
    return {name: arms[name] for name in [summary["plain_arm"], *budgets[:1]]}
