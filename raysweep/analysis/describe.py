"""One arm's part of summary.json."""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from raysweep.analysis import controls, partners
from raysweep.analysis.arms import Arm
from raysweep.analysis.correlation import correlate
from raysweep.analysis.estimate import ALPHA, Estimate, Floats, Record, Unavailable, holm
from raysweep.analysis.frontier import Frontier
from raysweep.analysis.peak import describe_peak, peak_index

NO_REPEATS = "some language has no repeated runs that differ, so the noise is unknown"


class Context(NamedTuple):
    """What is known of the languages, whatever the arm."""

    data: Mapping[str, Record]  # each language's `isolation` and `train_tokens`, among others
    why_no_isolation: str


def attempt(record: Record, key: str, compute: Callable[[], Any], otherwise: Any = None) -> None:
    """Sets `record[key]`. Where the data cannot give it, the reason goes under `unavailable`."""
    try:
        record[key] = compute()
    except Unavailable as reason:
        record[key] = otherwise
        record.setdefault("unavailable", {})[key] = str(reason)


def describe_arm(arm: Arm, left_out: Sequence[str], context: Context) -> Record:
    included = [language for language in arm.scored if language not in left_out]
    languages = describe_languages(arm)
    over_all = describe_together(arm, {code: languages[code] for code in arm.scored}, context)
    over_included = over_all
    if included != arm.scored:
        over_included = describe_together(arm, {code: languages[code] for code in included}, context)
    record = {
        "settings": arm.settings,
        "runs": len(arm.k),
        "included": included,
        "excluded": [language for language in arm.languages if language in left_out],
        "without_err": [language for language in arm.languages if language not in arm.scored],
        "missing_scores": np.count_nonzero((arm.trained & np.isnan(arm.test))[:, arm.columns(arm.scored)]),
        **over_included,
        "unavailable": dict(over_included["unavailable"]),
        "all_languages": over_all,
        "languages": languages,
    }
    attempt(record, "partners", lambda: partners.partner_effects(arm))
    attempt(record, "shapley", lambda: partners.shapley_values(arm))
    attempt(record, "still_improving", lambda: controls.still_improving(arm))
    return record


def describe_languages(arm: Arm) -> dict[str, Record]:
    test, dev = Frontier(arm.k, arm.test), Frontier(arm.k, arm.dev)
    low, high = _limits(test.cells)
    best_subsets = partners.best_subsets(arm)
    languages = {}
    for column, language in enumerate(arm.languages):
        measured = test.n[:, column] > 0
        peak = describe_peak(test.ks, test.cells[:, column])
        best_k_test = peak["k"] if peak else None
        # Dev scores at only some values of k would choose among those alone.
        on_dev = measured.any() and (dev.n[measured, column] > 0).all()
        languages[language] = {
            "best_k": test.ks[measured][peak_index(dev.means[measured, column])] if on_dev else best_k_test,
            "best_k_chosen_on": "dev" if on_dev else "test",
            "best_k_test": best_k_test,
            "peak": peak,
            "best_subset": best_subsets.get(language),
            "frontier": [
                {
                    "k": test.ks[level],
                    "err": test.means[level, column],
                    "low": low[level, column],
                    "high": high[level, column],
                    "runs": int(test.n[level, column]),
                }
                for level in np.flatnonzero(measured)
            ],
        }
    return languages


def describe_together(arm: Arm, languages: Mapping[str, Record], context: Context) -> Record:
    """The aggregate frontier, its tests and the correlations of k*, over these described languages."""
    frontier = Frontier(arm.k, arm.scores(list(languages)))
    record: Record = {
        "frontier": _frontier_points(frontier, arm, list(languages)),
        "peak": describe_peak(frontier.ks, frontier.aggregate),
        "gain_from_company": _gain_from_company(languages),
        "unavailable": {},
    }
    for key in ("best_k", "best_k_test"):
        record[f"mean_{key}"] = np.mean([each[key] for each in languages.values()]) if languages else None
    attempt(record, "curse", lambda: _curse(frontier), {"decline": None, "p": None})
    if record["curse"]["decline"] is not None and np.isnan(record["curse"]["p"]):
        record["unavailable"]["curse"] = NO_REPEATS

    predictors = {
        "isolation": {code: context.data[code]["isolation"] for code in languages},
        "solo_err": {code: err_at(each["frontier"], 1) for code, each in languages.items()},
        "train_size": {code: context.data[code]["train_tokens"] for code in languages},
    }
    if_none = {
        "isolation": context.why_no_isolation,
        "solo_err": "no language was trained alone",
        "train_size": "the results have no column train_tokens",
    }
    best_k = {code: each["best_k"] for code, each in languages.items()}
    record["typology"] = {}
    for name, values in predictors.items():
        known = {code: value for code, value in values.items() if value is not None}
        try:
            if not known:
                raise Unavailable(if_none[name])
            record["typology"][name] = correlate(known, best_k)
        except Unavailable as reason:
            record["typology"][name] = {"r": None, "p_permutation": None}
            record["unavailable"][name] = str(reason)
    return record


def _gain_from_company(languages: Mapping[str, Record]) -> list[str] | None:
    """Those for which some k beats training alone. Among a dozen languages one often would by chance."""
    p = holm(np.array([language["peak"]["p_beats_alone"] for language in languages.values()]))
    if np.isnan(p).all():
        return None
    return [code for code, adjusted in zip(languages, p, strict=True) if adjusted < ALPHA]


def err_at(frontier: Sequence[Record], k: int) -> float | None:
    return next((point["err"] for point in frontier if point["k"] == k), None)


def _limits(err: Estimate) -> tuple[Floats, Floats]:
    """No ERR is above 1, however wide its interval."""
    low, high = err.interval()
    return low, np.minimum(high, 1)


def _frontier_points(frontier: Frontier, arm: Arm, languages: Sequence[str]) -> list[Record]:
    low, high = _limits(frontier.aggregate)
    low_across, high_across = _limits(frontier.across_languages)
    return [
        {
            "k": k,
            "err": frontier.aggregate.value[level],
            "low": low[level],
            "high": high[level],
            "low_across_languages": low_across[level],
            "high_across_languages": high_across[level],
            "runs": np.count_nonzero(arm.k == k),
            "borrowed_variance": frontier.borrowed[level].any(),
            "missing_languages": list(compress(languages, frontier.n[level] == 0)),
        }
        for level, k in enumerate(frontier.ks)
    ]


def _curse(frontier: Frontier) -> Record:
    low, high = frontier.thirds()
    decline, in_general = frontier.decline(), frontier.decline_in_general()
    return {
        "low_k": frontier.ks[low],
        "high_k": frontier.ks[high],
        **decline.record("decline"),
        "p": float(decline.p_above_zero()),
        "in_general": in_general.record("decline") | {"p": float(in_general.p_above_zero())},
    }
