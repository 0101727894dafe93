"""How numbers, lists and settings are written, the same in every part of the report."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from raysweep.analysis.arms import TUNED
from raysweep.analysis.estimate import ALPHA, Record
from raysweep.analysis.scale import Scale
from raysweep.study.trial import LOOKUP
from raysweep.tasks import get_task

Finding = tuple[str, str]  # a headline, and the evidence for it

UNKNOWN = "–"
HELD_OUT = "†"


class Terms(NamedTuple):
    """The words for scores that go one way or the other."""

    key: str  # under which summary.json has a score
    label: str
    sign: int  # times this, higher is better
    worsen: str = "lower"
    improve: str = "raise"
    decline: str = "decline"
    declines: str = "declines"
    drop: str = "drop"
    peak: str = "peak"
    best: str = "highest"
    better: str = "higher"
    worse: str = "lower"


def scale(summary: Record) -> Scale:
    return Scale(**summary["metric"])


def terms(summary: Record) -> Terms:
    metric = scale(summary)
    if not metric.lower_is_better:
        return Terms(metric.name, metric.label, 1)
    falling = ("raise", "lower", "rise", "worsens", "rise", "minimum", "lowest", "better", "worse")
    return Terms(metric.name, metric.label, -1, *falling)


def edits_text(summary: Record) -> bool:
    return get_task(summary["task"]).edits_text if summary["task"] else scale(summary).reduction


def mean_score(summary: Record, languages: Sequence[str], split: str = "test") -> str:
    """Such as "mean test ERR over 12 languages", or "test ERR of da", for a sentence."""
    score = f"{split} {terms(summary).label}"
    if len(languages) == 1:
        return f"{score} of {languages[0]}"
    return f"mean {score} over {count(len(languages), 'language')}"


def predictors(summary: Record) -> dict[str, str]:
    t = terms(summary)
    return {
        "isolation": "syntactic isolation",
        f"solo_{t.key}": f"{t.label} alone",
        "train_size": "training size",
    }


def number(value: float | None, digits: int = 3, sign: str = "") -> str:
    return UNKNOWN if value is None else f"{value:{sign}z.{digits}f}".replace("-", "−")


def percent(value: float | None, digits: int = 0) -> str:
    return UNKNOWN if value is None else f"{number(100 * value, digits)}%"


def share_of_peak(relative: float | None) -> float | None:
    """None for a drop of more than the peak, whose share tells only how near the peak is to zero."""
    return None if relative is None or relative > 1 else relative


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


def above_zero(record: Record) -> bool:
    """Whether the whole interval is, as it is printed."""
    return record["low"] is not None and round(record["low"], 3) > 0


def below_zero(record: Record) -> bool:
    return record["high"] is not None and round(record["high"], 3) < 0


def limits(record: Record) -> str:
    return (
        "no interval"
        if record["low"] is None
        else f"95% CI {number(record['low'])} to {number(record['high'])}"
    )


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}" if n == 1 else f"{n:,} {noun}s"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def quoted(name: str) -> str:
    return f"“{name}”"


def listing(items: Sequence[Any], conjunction: str = "and") -> str:
    words = [str(item) for item in items]
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def some(items: Sequence[Any], most: int = 8) -> str:
    """A listing that stays short."""
    return listing(items if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1} more"])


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
        if value == TUNED:
            phrases.append(f"{name} chosen for each k")
        elif value is None or isinstance(value, bool):
            phrases.append(name if value else f"no {name}")
        elif (key, value) == ("max_steps", 1):
            phrases.append("a single pass")
        elif key in _SETTINGS and not isinstance(value, str):
            phrases.append(_SETTINGS[key].format(value))
        else:
            phrases.append(f"{name} {setting(value)}")
    return ", ".join(phrases)


def choice(chosen: Record) -> str:
    """A table may tell a grid's points by their names alone."""
    return settings(chosen["settings"]) or chosen["arm"]


def setting(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) and value % 1 else str(value)


def plain_arm(summary: Record) -> Record:
    return summary["arms"][summary["plain_arm"]]


def compared_arms(summary: Record) -> dict[str, Record]:
    """Every arm but those that only serve a fixed budget as its languages alone."""
    return {name: arm for name, arm in summary["arms"].items() if arm["role"] != "alone"}


def featured_arms(summary: Record) -> dict[str, Record]:
    """The arms that share the main figures: all of a few, or else the paper's pair of budgets."""
    # A mean over other languages would not compare.
    included = plain_arm(summary)["included"]
    arms = {name: arm for name, arm in compared_arms(summary).items() if arm["included"] == included}
    if len(arms) <= 3:
        return arms
    budgets = [name for name, arm in arms.items() if list(arm["changes"]) == ["budget"] or name == "fixed"]
    return {name: arms[name] for name in [summary["plain_arm"], *budgets[:1]]}


def errors_unit(summary: Record) -> str:
    return "per word that needs a change" if scale(summary).reduction else "per word"


def zero_shot_arms(summary: Record) -> dict[str, Record]:
    return {name: arm["zero_shot"] for name, arm in summary["arms"].items() if arm["zero_shot"]}


def baseline(summary: Record) -> Record | None:
    """The lookup table as a baseline, which it is not for a sweep of the lookup table."""
    is_the_model = plain_arm(summary)["settings"].get("trainer") == LOOKUP
    return None if is_the_model and not plain_arm(summary)["settings"].get("budget") else summary["lookup"]


def has_one_k(summary: Record) -> bool:
    return len(plain_arm(summary)["frontier"]) == 1


def has_one_subset(summary: Record) -> bool:
    return len(plain_arm(summary)["subsets"] or ()) == 1
