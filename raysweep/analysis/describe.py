"""One arm's part of summary.json."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from raysweep.analysis import controls, partners
from raysweep.analysis.arms import ArmResults
from raysweep.analysis.correlation import correlate
from raysweep.analysis.estimate import ALPHA, Record, Unavailable, attempt, holm
from raysweep.analysis.frontier import Frontier
from raysweep.analysis.groups import best_groups
from raysweep.analysis.peak import describe_peak
from raysweep.analysis.zero_shot import describe_zero_shot

NO_REPEATS = "some language has no repeated runs that differ, so the noise is unknown"
MOST_SUBSETS = 40  # up to this many are given one by one


class LanguageFacts(NamedTuple):
    """What is known of the languages, whatever the arm."""

    data: Mapping[str, Record]  # each language's `isolation` and `train_tokens`, among others
    why_no_isolation: str


def describe_arm(arm: ArmResults, left_out: Sequence[str], facts: LanguageFacts) -> Record:
    left_out = [language for language in left_out if language != arm.target]
    included = [language for language in arm.scored if language not in left_out]
    languages = describe_languages(arm)
    over_all = describe_together(arm, {code: languages[code] for code in arm.scored}, facts)
    over_included = over_all
    if included != arm.scored:
        over_included = describe_together(arm, {code: languages[code] for code in included}, facts)
    record = {
        "settings": arm.settings,
        "runs": len(arm.k),
        "target": arm.target,
        "trained_on": arm.languages,
        "included": included,
        "excluded": [language for language in arm.followed if language in left_out],
        f"without_{arm.scale.name}": [language for language in arm.followed if language not in arm.scored],
        "missing_scores": np.count_nonzero((arm.trained & np.isnan(arm.test))[:, arm.columns(arm.scored)]),
        **over_included,
        "unavailable": dict(over_included["unavailable"]),
        "all_languages": over_all,
        "languages": languages,
        "subsets": _each_subset(arm),
    }
    attempt(record, "partners", lambda: partners.partner_effects(arm))
    attempt(record, "shapley", lambda: partners.shapley_values(arm))
    attempt(record, "groups", lambda: best_groups(arm, included))
    attempt(record, "zero_shot", lambda: describe_zero_shot(arm, left_out))
    attempt(record, "still_improving", lambda: controls.still_improving(arm))
    return record


def describe_languages(arm: ArmResults) -> dict[str, Record]:
    test, dev = (Frontier(arm.k, scores, arm.scale) for scores in (arm.test, arm.dev))
    best_subsets = partners.best_subsets(arm)
    languages = {}
    for language, column in zip(arm.followed, arm.columns(arm.followed), strict=True):
        measured = test.n[:, column] > 0
        peak = describe_peak(test.ks, test.cells[:, column], arm.scale)
        best_k_test = peak["k"] if peak else None
        # Dev scores at only some values of k would choose among those alone.
        on_dev = measured.any() and (dev.n[measured, column] > 0).all()
        languages[language] = {
            "best_k": test.ks[measured][arm.scale.best(dev.means[measured, column])]
            if on_dev
            else best_k_test,
            "best_k_chosen_on": "dev" if on_dev else "test",
            "best_k_test": best_k_test,
            "peak": peak,
            "best_subset": best_subsets.get(language),
            "frontier": test.points_of(column),
        }
    return languages


def describe_together(arm: ArmResults, languages: Mapping[str, Record], facts: LanguageFacts) -> Record:
    """The aggregate frontier, its tests and the correlations of k*, over these described languages."""
    frontier = arm.frontier(list(languages))
    record: Record = {
        "frontier": frontier.points(list(languages)),
        "peak": describe_peak(frontier.ks, frontier.aggregate, arm.scale),
        "gain_from_company": _gain_from_company(languages),
        "unavailable": {},
    }
    for key in ("best_k", "best_k_test"):
        record[f"mean_{key}"] = np.mean([each[key] for each in languages.values()]) if languages else None
    attempt(record, "curse", frontier.curse, {"decline": None, "p": None})
    if record["curse"]["decline"] is not None and np.isnan(record["curse"]["p"]):
        record["unavailable"]["curse"] = NO_REPEATS

    name = arm.scale.name
    predictors = {
        "isolation": ({code: facts.data[code]["isolation"] for code in languages}, facts.why_no_isolation),
        f"solo_{name}": (
            {code: score_at(each["frontier"], 1, name) for code, each in languages.items()},
            "no language was trained alone",
        ),
        "train_size": (
            {code: facts.data[code]["train_tokens"] for code in languages},
            "the results have no column train_tokens",
        ),
    }
    best_k = comparable_best_k(languages, list(languages))
    record["typology"] = {}
    for predictor, (values, if_none) in predictors.items():
        known = {code: value for code, value in values.items() if value is not None}
        try:
            if not known:
                raise Unavailable(if_none)
            record["typology"][predictor] = correlate(known, best_k)
        except Unavailable as reason:
            record["typology"][predictor] = {"r": None, "p_permutation": None}
            record["unavailable"][predictor] = str(reason)
    return record


def comparable_best_k(languages: Mapping[str, Record], included: Sequence[str]) -> dict[str, int]:
    """k* of the languages with the commonest range of k. A missing end would pass for a trait."""
    ranges = {
        code: (each["frontier"][0]["k"], each["frontier"][-1]["k"])
        for code, each in languages.items()
        if len(each["frontier"]) > 1
    }
    counts = Counter(ranges[code] for code in included if code in ranges)
    usual = max(counts, key=lambda ends: (counts[ends], ends[1] - ends[0]), default=None)
    return {code: languages[code]["best_k"] for code, ends in ranges.items() if ends == usual}


def _gain_from_company(languages: Mapping[str, Record]) -> list[str] | None:
    """Those for which some k beats training alone. Among a dozen languages one often would by chance."""
    p = holm(np.array([language["peak"]["p_beats_alone"] for language in languages.values()]))
    if np.isnan(p).all():
        return None
    return [code for code, adjusted in zip(languages, p, strict=True) if adjusted < ALPHA]


def point_at(frontier: Sequence[Record], k: int) -> Record | None:
    return next((point for point in frontier if point["k"] == k), None)


def score_at(frontier: Sequence[Record], k: int, metric: str) -> float | None:
    return (point_at(frontier, k) or {}).get(metric)


def _each_subset(arm: ArmResults) -> list[Record] | None:
    runs = np.bincount(arm.subset_numbers)
    if len(runs) > MOST_SUBSETS:
        return None
    first, test = arm.by_subset(arm.test)
    return [
        {
            "subset": arm.members(run),
            "runs": count,
            "test": {
                code: score for code, score in zip(arm.languages, scores, strict=True) if not np.isnan(score)
            },
        }
        for run, count, scores in zip(first, runs, test, strict=True)
    ]
