"""All the numbers of a report. The page, tables, figures and terminal are drawn from this alone."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from raysweep.analysis import controls, diagnosis, searches, typology
from raysweep.analysis.arms import RUN, ArmResults, split_arms
from raysweep.analysis.baseline import describe_lookup
from raysweep.analysis.describe import LanguageFacts, describe_arm
from raysweep.analysis.estimate import Record, Unavailable, attempt, holm
from raysweep.analysis.published import beside_published
from raysweep.analysis.recommendation import recommend
from raysweep.analysis.source import ResultsSource
from raysweep.errors import RaysweepError
from raysweep.store.records import PlanRecord
from raysweep.study.trial import LOOKUP

FORMAT = 1


def summarize(
    source: ResultsSource,
    arm: str | None,
    target: str | None,
    exclude: Sequence[str] | None,
    uriel: Mapping[str, str],
) -> Record:
    plan, scale = source.plan, source.table.scale
    rows = source.table.rows if target is None else _runs_with(target, source.table.rows)
    tuned = {name: list(design.ranges) for name, design in plan.designs.items()} if plan else {}
    arms = _plain_first(split_arms(rows, scale, tuned), arm, plan)
    plain = arms[0]
    languages = sorted(
        {*(plan.languages if plan else ()), *(code for a in arms for code in (*a.languages, *a.zero_shot))}
    )
    _check_names("language", [*(exclude or ()), *uriel], languages)
    if exclude and plain.scored and set(plain.scored) <= set(exclude):
        raise RaysweepError("--exclude leaves no language to average over")

    facts = _describe_data(source, languages, uriel)
    below_zero = _below_zero(plain)
    # An average over nobody would say less than one over languages that all do badly. With one k there
    # is no curve to keep clear, and leaving the worst out would only flatter the mean.
    by_rule = [] if below_zero == plain.scored or len(set(plain.k)) == 1 else below_zero
    described = {
        each.name: describe_arm(each, by_rule if exclude is None else exclude, facts) for each in arms
    }
    rows_of = rows.groupby("arm", observed=True)
    for each in arms:
        _add_design(described[each.name], each, plan)
        _add_advice(described[each.name], each, each is plain, facts)
        _add_errors(described[each.name], each, rows_of.get_group(each.name))
    _add_controls(arms, described)

    included = described[plain.name]["included"]
    summary = {
        "format": FORMAT,
        "task": plan.task if plan else None,
        "metric": asdict(scale),
        "plain_arm": plain.name,
        "synthetic": plan is not None and plan.space.get("data") == "demo",
        "trials": _count_trials(source, arms),
        "left_out": {"arms": plan.left_out, "notice": plan.left_out_notice}
        if plan and plan.left_out
        else None,
        "unused_columns": source.table.unused,
        "devices": _devices(rows),
        "exclusion": {"named_by_user": exclude is not None, "below_zero": below_zero},
        "data": facts.data,
        "arms": described,
        "grids": _describe_grids(arms, described, plan),
        "unavailable": {},
    }
    attempt(
        summary,
        "learning_curves",
        lambda: diagnosis.learning_curves(source.store, plain, included),
    )
    attempt(summary, "lookup", lambda: describe_lookup(source.corpus, plain, included))
    attempt(summary, "published", lambda: beside_published(arms, described, facts))
    return _as_json(summary)


def _runs_with(target: str, rows: pd.DataFrame) -> pd.DataFrame:
    subsets = {subset: subset.split("+") for subset in rows["subset"].unique()}
    _check_names("language", [target], sorted({code for codes in subsets.values() for code in codes}))
    holding = [subset for subset, codes in subsets.items() if target in codes]
    return rows[rows["subset"].isin(holding)].assign(target=target)


def _plain_first(arms: list[ArmResults], asked: str | None, plan: PlanRecord | None) -> list[ArmResults]:
    names = [arm.name for arm in arms]
    plain = asked or next(iter(plan.arms if plan else names))
    if plan and plain in plan.arms and plain not in names:
        raise RaysweepError(
            f"the plain arm {plain!r}, which the others are compared with, has no result yet. "
            f"To follow another meanwhile, give --arm with one of: {', '.join(names)}"
        )
    _check_names("arm", [plain], names)
    return sorted(arms, key=lambda arm: arm.name != plain)


def _check_names(kind: str, given: Sequence[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            raise RaysweepError(f"the results have no {kind} {name!r}; they have {', '.join(known)}")


def _below_zero(arm: ArmResults) -> list[str]:
    """The paper's exclusion rule: languages that the model makes worse at every k."""
    if not arm.scale.reduction:
        return []
    means = arm.frontier(arm.scored).means
    return [language for language, curve in zip(arm.scored, means.T, strict=True) if np.nanmax(curve) < 0]


def _describe_data(
    source: ResultsSource, languages: Sequence[str], uriel: Mapping[str, str]
) -> LanguageFacts:
    results = source.table.rows
    columns = ["train_tokens", "train_changed", "dev_tokens", "dev_changed"]
    columns += ["test_tokens", "test_changed", "test_source"]
    rows = results.filter(["language", *columns])
    if "train_tokens" in rows and source.corpus is None:
        # Some trainers log the whole subset's tokens. At k = 1 that is the same thing.
        partners = results["subset"].str.count(r"\+").where(rows["train_tokens"].notna() & results["trained"])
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
    return LanguageFacts(data, reason)


def _add_design(record: Record, arm: ArmResults, plan: PlanRecord | None) -> None:
    design = plan.designs[arm.name] if plan else None
    chosen = design.chosen if design and design.ranges else arm.settings_by_k
    record["listed"] = bool(design and design.listed)
    record["ranges"] = design.ranges if design else {}
    record["tuned"] = searches.tuned_settings(chosen, record["ranges"])


def _add_advice(record: Record, arm: ArmResults, is_plain: bool, facts: LanguageFacts) -> None:
    for code, language in record["languages"].items():
        language["recommendation"] = None
        if is_plain or arm.target:
            words = facts.data[code]["dev_changed" if arm.scale.reduction else "dev_tokens"]
            words = words if arm.scale.fraction else None
            attempt(language, "recommendation", lambda: recommend(arm, code, words))  # noqa: B023


def _add_errors(record: Record, arm: ArmResults, rows: pd.DataFrame) -> None:
    attempt(record, "errors", lambda: diagnosis.errors_by_k(rows, record["included"], arm.scale))


def _add_controls(arms: Sequence[ArmResults], described: Mapping[str, Record]) -> None:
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
    # Two families of tests: of each arm's decline (or its score, at a single k), and of its mean score.
    for tests in ([c["overall"] for c in comparisons], [c["decline"] or c["overall"] for c in comparisons]):
        for test, p in zip(tests, holm(np.array([test["p"] for test in tests])), strict=True):
            test["p_holm"] = p


def _add_control(record: Record, arm: ArmResults, arms: Sequence[ArmResults]) -> None:
    plain, included = arms[0], record["included"]
    record |= {"changes": controls.changes(arm, plain), "remedies": controls.remedies(arm, plain)}
    record |= {"versus_plain": None, "alone_on_less": None}
    if arm is not plain:
        attempt(record, "versus_plain", lambda: controls.compare(arm, plain, included))
    if arm.budget and arm.k.max() > 1:
        attempt(record, "alone_on_less", lambda: controls.alone_on_less(arm, arms, included))


def _describe_grids(
    arms: Sequence[ArmResults], described: Mapping[str, Record], plan: PlanRecord | None
) -> Record:
    """A table tells a grid's points only by their names, such as `small,lr=0.001`."""
    points: dict[str, list[ArmResults]] = {}
    for arm in arms:
        named = plan.designs[arm.name].named if plan else re.split(r",\w+=", arm.name)[0]
        if named != arm.name and described[arm.name]["role"] != "alone":
            points.setdefault(named, []).append(arm)
    grids = {}
    for named, each in points.items():
        if len(each) > 1:
            grid = grids[named] = {"arms": [arm.name for arm in each], "unavailable": {}}
            included = max((described[arm.name]["included"] for arm in each), key=len)
            attempt(grid, "best_on_dev", lambda: searches.best_on_dev(each, included))  # noqa: B023
    return grids


def _count_trials(source: ResultsSource, arms: Sequence[ArmResults]) -> Record:
    plan, rows = source.plan, source.table.rows
    if plan is None:
        runs = sum(len(arm.k) for arm in arms)
        return {"done": runs, "planned": None, "repeats_guessed": source.table.repeats_guessed}
    done = {*rows["trial"].unique(), *source.tuning_done}
    return {
        "done": len(done),
        "planned": plan.planned,
        "failed": len(source.failed),
        "tuning": len(source.tuning_done),
        "missing_by_arm": {
            name: len(plan.ids_of(name) - done) + design.undecided for name, design in plan.designs.items()
        },
    }


def _devices(rows: pd.DataFrame) -> list[Record]:
    """Where the runs trained. A lookup table comes out the same anywhere."""
    runs = rows.drop_duplicates(["arm", *RUN]).reindex(columns=["trainer", "device", "precision"])
    runs = runs[runs["trainer"] != LOOKUP].dropna(subset=["device", "precision"], how="all")
    counts = runs.value_counts(["trainer", "device", "precision"], dropna=False)
    return counts.reset_index(name="runs").to_dict("records")  # type: ignore[return-value]


def _as_json(value: Any) -> Any:
    """With Python's own types throughout, and None for NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        # The last digits depend on the machine's order of summation; twelve are the same everywhere.
        return float(f"{value:.12g}") if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each) for each in value]
    return value
