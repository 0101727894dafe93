"""All the numbers of a report. The page, tables, figures and terminal are drawn from this alone."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from raysweep.analysis import controls, typology
from raysweep.analysis.arms import Arm, split_arms
from raysweep.analysis.describe import Context, attempt, describe_arm
from raysweep.analysis.estimate import Record, Unavailable, holm
from raysweep.analysis.frontier import Frontier
from raysweep.analysis.lookup import PooledLookup
from raysweep.analysis.published import beside_published
from raysweep.analysis.source import Source
from raysweep.analysis.table import REPEATS_GUESSED
from raysweep.data.sampling import test_split
from raysweep.errors import RaysweepError

FORMAT = 1
MOST_CONFLICTS = 15


def summarize(
    source: Source, arm: str | None, exclude: Sequence[str] | None, uriel: Mapping[str, str]
) -> Record:
    arms = split_arms(source.results)
    _check_names("arm", [arm] if arm else [], [each.name for each in arms])
    arms.sort(key=lambda each: each.name != arm)
    plain = arms[0]
    languages = sorted(
        {*(source.plan.languages if source.plan else ()), *(c for a in arms for c in a.languages)}
    )
    _check_names("language", [*(exclude or ()), *uriel], languages)
    if exclude and plain.scored and set(plain.scored) <= set(exclude):
        raise RaysweepError("--exclude leaves no language to average over")

    context = _describe_data(source, languages, uriel)
    below_zero = _below_zero(plain)
    # An average over nobody would say less than one over languages that all do badly.
    left_out = exclude if exclude is not None else [] if below_zero == plain.scored else below_zero
    described = {each.name: describe_arm(each, left_out, context) for each in arms}
    _add_controls(arms, described)

    summary = {
        "format": FORMAT,
        "plain_arm": plain.name,
        "synthetic": source.plan is not None and source.plan.space.get("data") == "demo",
        "trials": _count_trials(source, arms),
        "exclusion": {"named_by_user": exclude is not None, "below_zero": below_zero},
        "data": context.data,
        "arms": described,
        "unavailable": {},
    }
    attempt(summary, "lookup", lambda: _describe_lookup(source, plain, described[plain.name]))
    attempt(summary, "published", lambda: beside_published(arms, described, context))
    return _as_json(summary)


def _check_names(kind: str, given: Sequence[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            raise RaysweepError(f"the results have no {kind} {name!r}; they have {', '.join(known)}")


def _below_zero(arm: Arm) -> list[str]:
    """The paper's exclusion rule: languages that the model makes worse at every k."""
    means = Frontier(arm.k, arm.scores(arm.scored)).means
    return [language for language, curve in zip(arm.scored, means.T, strict=True) if np.nanmax(curve) < 0]


def _describe_data(source: Source, languages: Sequence[str], uriel: Mapping[str, str]) -> Context:
    columns = ["train_tokens", "train_changed", "test_tokens", "test_changed", "test_source"]
    rows = source.results.filter(["language", *columns])
    if "train_tokens" in rows:
        # Some trainers log the whole subset's tokens. At k = 1 that is the same thing.
        partners = source.results["subset"].str.count(r"\+").where(rows["train_tokens"].notna())
        fewest = partners.groupby(rows["language"]).transform("min")
        rows = rows.assign(train_tokens=rows["train_tokens"].where(partners == fewest))
    stated = rows.groupby("language").max()
    largest = stated.reindex(index=list(languages), columns=columns).to_dict("index")
    data = {language: _as_json(largest[language]) for language in languages}
    for code, language in source.corpus.languages.items() if source.corpus else ():
        data[code] |= {"train_tokens": len(language.train), "train_changed": language.train.changed}
        data[code]["test_source"] = language.test_source

    codes, isolation, reason = {}, {}, "URIEL knows none of these languages"
    try:
        codes = typology.uriel_codes(languages, uriel)
        isolation = typology.isolation(codes)
    except Unavailable as error:
        reason = str(error)
    for code, facts in data.items():
        facts |= {key: int(value) for key, value in facts.items() if isinstance(value, float)}
        facts |= {"uriel_code": codes.get(code), "isolation": isolation.get(code)}
    return Context(data, reason)


def _add_controls(arms: Sequence[Arm], described: Mapping[str, Record]) -> None:
    plain = arms[0]
    for arm in arms:
        _add_control(described[arm.name], arm, arms)
    serving = {row["alone_arm"] for record in described.values() for row in record["alone_on_less"] or ()}
    for arm in arms:
        record = described[arm.name]
        # A list of budgets at k = 1 serves as a whole, the entries that match no k included.
        alone = arm.name in serving or (
            serving and arm.k.max() == 1 and list(record["changes"]) == ["budget"]
        )
        record["role"] = "plain" if arm is plain else "alone" if alone else "control"

    comparisons = [
        r["versus_plain"] for r in described.values() if r["role"] == "control" and r["versus_plain"]
    ]
    tests = [comparison["decline"] or comparison["overall"] for comparison in comparisons]
    for test, p in zip(tests, holm(np.array([test["p"] for test in tests])), strict=True):
        test["p_holm"] = p


def _add_control(record: Record, arm: Arm, arms: Sequence[Arm]) -> None:
    plain, included = arms[0], record["included"]
    record |= {"changes": controls.changes(arm, plain), "remedies": controls.remedies(arm, plain)}
    record |= {"versus_plain": None, "alone_on_less": None}
    if arm is not plain:
        attempt(record, "versus_plain", lambda: controls.compare(arm, plain, included))
    if arm.settings.get("budget") and arm.k.max() > 1:
        attempt(record, "alone_on_less", lambda: controls.alone_on_less(arm, arms, included))


def _count_trials(source: Source, arms: Sequence[Arm]) -> Record:
    if source.plan is None:
        done = sum(len(arm.k) for arm in arms)
        return {
            "done": done,
            "planned": None,
            "repeats_guessed": source.results.attrs.get(REPEATS_GUESSED, False),
        }
    done_by_arm = {arm.name: len(arm.k) for arm in arms}
    return {
        "done": source.results["trial"].nunique(),
        "planned": len(source.plan.ids),
        "failed": len(source.failed),
        "missing_by_arm": {
            name: len(trials) - done_by_arm.get(name, 0) for name, trials in source.plan.arms.items()
        },
    }


def _describe_lookup(source: Source, plain: Arm, described: Record) -> Record:
    """The lookup table on the plain arm's planned subsets and test tokens, from whole training splits."""
    if source.corpus is None or source.plan is None:
        raise Unavailable("it needs the corpus, which a sweep folder has and a table has not")
    planned = [set(trial.subset.split("+")) for trial in source.plan.arms[plain.name]]
    codes = sorted(set().union(*planned))
    languages = [source.corpus.languages[code] for code in codes]
    members = np.array([[code in subset for code in codes] for subset in planned])
    subsets, subset_of_trial = np.unique(members, axis=0, return_inverse=True)

    lookup = PooledLookup([language.train for language in languages])
    tests = [test_split(language, plain.settings["test_sample"]) for language in languages]
    err = lookup.err(subsets, tests)[subset_of_trial.ravel()]
    frontier = Frontier(members.sum(1), err[:, [codes.index(code) for code in described["included"]]])
    by_k = dict(zip(frontier.ks.tolist(), frontier.aggregate.value, strict=True))
    curse = described["curse"]
    decline = None
    if curse["decline"] is not None:
        decline = np.mean([by_k[k] for k in curse["low_k"]]) - np.mean([by_k[k] for k in curse["high_k"]])
    return {
        "frontier": [{"k": k, "err": value} for k, value in by_k.items()],
        "decline": decline,
        "conflicts": lookup.conflicts(codes, MOST_CONFLICTS),
    }


def _as_json(value: Any) -> Any:
    """With Python's own types throughout, and None for NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each) for each in value]
    if isinstance(value, float):
        # The last digits depend on the machine's order of summation; twelve are the same everywhere.
        return float(f"{value:.12g}") if math.isfinite(value) else None
    return value
