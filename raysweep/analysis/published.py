"""Our results beside those of Rahbar, "The Curse of Multilinguality in Lexical Normalization"."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from raysweep.analysis.arms import ArmResults
from raysweep.analysis.controls import changes
from raysweep.analysis.describe import LanguageFacts, describe_languages, describe_together, score_at
from raysweep.analysis.estimate import Record, Unavailable, ratio
from raysweep.data.codes import canonical_code
from raysweep.data.paper import PUBLISHED as SIZES


class Published(NamedTuple):
    best_k: int
    err_alone: float | None
    err_peak: float
    err_twelve: float | None


LANGUAGES = {
    "da": Published(2, 0.450, 0.498, 0.285),
    "de": Published(1, 0.108, 0.108, 0.010),
    "en": Published(1, 0.384, 0.384, 0.088),
    "es": Published(10, -0.847, -0.387, -0.451),
    "hr": Published(4, 0.219, 0.246, 0.196),
    "iden": Published(3, 0.300, 0.353, 0.245),
    "it": Published(8, -0.614, -0.190, -0.304),
    "nl": Published(1, 0.464, 0.464, 0.164),
    "sl": Published(2, 0.459, 0.507, 0.346),
    "sr": Published(4, 0.259, 0.329, 0.252),
    "tr": Published(6, 0.102, 0.125, 0.102),
    "trde": Published(1, 0.377, 0.377, 0.225),
}
TEN = [code for code, language in LANGUAGES.items() if language.err_peak > 0]
LARGEST_K = len(LANGUAGES)

# Over the ten. The paper gives only the drop and the mean k* for its fixed budget.
GROWING = {
    "err_alone": 0.312,
    "peak_k": 2,
    "err_peak": 0.316,
    "err_twelve": 0.191,
    "relative_drop": 0.40,
    "mean_best_k": 2.5,
    "r_isolation": 0.69,
    "r_solo_err": -0.58,
    "r_train_size": 0.18,
}
FIXED = {"relative_drop": 0.52, "mean_best_k": 2.1}


def beside_published(
    arms: Sequence[ArmResults], described: Mapping[str, Record], facts: LanguageFacts
) -> Record:
    """Measured as the paper does: over its ten languages, up to k = 12, with k* chosen on test."""
    if not arms[0].scale.reduction:
        raise Unavailable("the paper's values are for the ERR of lexical normalization")
    arms = [arm for arm in arms if arm.k.min() <= LARGEST_K and len(set(arm.k)) > 1]
    growing = next((arm for arm in arms if not _has_budget(arm)), None)
    if growing is None:
        raise Unavailable("the paper varies k, with training data that grows with it, and no arm does that")
    ours = {canonical_code(language): language for language in growing.scored}
    if not all(code in ours and _paper_sized(code, facts.data[ours[code]]) for code in TEN):
        raise Unavailable("these results do not cover the paper's ten MultiLexNorm languages")

    ten = [ours[code] for code in TEN]
    record: Record = {
        "languages": ten,
        "growing": _side_by_side(growing, ten, GROWING, facts),
        "fixed": None,
    }
    for arm in arms:
        budget_only = _has_budget(arm) and set(changes(arm, growing)) <= {"budget"}
        if budget_only and arm.k.max() > 1 and set(ten) <= set(arm.scored):
            record["fixed"] = _side_by_side(arm, ten, FIXED, facts)
            break
    record["by_language"] = {
        ours[code]: {
            "published": theirs._asdict(),
            "ours": _language(described[growing.name]["languages"][ours[code]]),
        }
        for code, theirs in LANGUAGES.items()
        if code in ours
    }
    return record


def _has_budget(arm: ArmResults) -> bool:
    """Where a table states no budgets, the arm's name is all there is to go by."""
    stated = "budget" in arm.settings and not isinstance(arm.settings["budget"], str)
    return bool(arm.budget) if stated else arm.name.lower() == "fixed"


def _paper_sized(code: str, language: Record) -> bool:
    """Another corpus may use the same codes. Holding out dev and test costs MultiLexNorm up to a fifth."""
    size = language["train_tokens"]
    return size is None or 0.7 < size / SIZES[code].train_tokens < 1.1


def _side_by_side(arm: ArmResults, ten: Sequence[str], theirs: Record, facts: LanguageFacts) -> Record:
    arm = arm.select(arm.k <= LARGEST_K)
    described = describe_languages(replace(arm, dev=np.full_like(arm.dev, np.nan)))
    together = describe_together(arm, {code: described[code] for code in ten if code in arm.scored}, facts)
    peak = together["peak"] or {"k": None, "err": np.nan}
    twelve = score_at(together["frontier"], LARGEST_K, "err")
    ours = {
        "err_alone": score_at(together["frontier"], 1, "err"),
        "peak_k": peak["k"],
        "err_peak": peak["err"],
        "err_twelve": twelve,
        "relative_drop": None if twelve is None else 1 - ratio(twelve, peak["err"]),
        "mean_best_k": together["mean_best_k"],
        **{f"r_{name}": correlation["r"] for name, correlation in together["typology"].items()},
    }
    return {"arm": arm.name, "published": theirs, "ours": ours}


def _language(described: Record) -> Record:
    frontier = [point for point in described["frontier"] if point["k"] <= LARGEST_K]
    peak: Record = max(frontier, key=lambda point: point["err"], default={"k": None, "err": None})
    alone, twelve = (score_at(frontier, k, "err") for k in (1, LARGEST_K))
    return Published(peak["k"], alone, peak["err"], twelve)._asdict()
