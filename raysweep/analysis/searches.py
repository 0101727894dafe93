"""What was chosen on dev for each k: a tuned arm's settings, and the best point of a grid."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from raysweep.analysis.arms import ArmResults
from raysweep.analysis.estimate import ALPHA, Estimate, Record, Unavailable, attempt, ratio
from raysweep.analysis.frontier import Frontier

EDGE = 0.1  # of a range, at either end


def tuned_settings(by_k: Mapping[int, Record], ranges: Mapping[str, Record]) -> list[Record] | None:
    """`ranges` holds a distribution for each key whose range is known, such as `{"uniform": [0, 1]}`."""
    return [
        {"k": k, "settings": settings, "at_edge": _at_edge(settings, ranges)}
        for k, settings in sorted(by_k.items())
    ] or None


def _at_edge(settings: Record, ranges: Mapping[str, Record]) -> dict[str, str]:
    edges = {key: _edge(value, ranges[key]) for key, value in settings.items() if key in ranges}
    return {key: edge for key, edge in edges.items() if edge}


def _edge(value: Any, distribution: Record) -> str | None:
    ((kind, values),) = distribution.items()
    if not all(type(each) in (int, float) for each in (value, *values)):
        return None
    low, high = min(values), max(values) - (kind == "randint")
    # Between two values, every choice would be at an edge.
    if (kind == "choice" and len(set(values)) < 3) or (kind == "randint" and high - low < 2) or low == high:
        return None
    ends = np.log([low, value, high]) if kind == "loguniform" else (low, value, high)
    position = (ends[1] - ends[0]) / (ends[2] - ends[0])
    margin = 0 if kind == "choice" else EDGE
    return "lower" if position <= margin else "upper" if position >= 1 - margin else None


class _Contender(NamedTuple):
    """A grid's point at one k."""

    point: ArmResults
    dev: Estimate
    shared_luck: float  # what a standard error of luck on dev adds to the test score


def best_on_dev(points: Sequence[ArmResults], languages: Sequence[str]) -> Record:
    """The test frontier that takes, at each k, the grid's point with the best mean dev score."""
    scale = points[0].scale
    points = [point for point in points if set(languages) <= set(point.scored)]
    contenders: dict[int, list[_Contender]] = {}
    for point in points:
        for k, contender in _contenders(point, languages):
            contenders.setdefault(k, []).append(contender)

    axes = _axes(points) if points else {}
    choices, ks, scores, lucks = [], [], [], []
    for k, each in sorted(contenders.items()):
        if len(each) < 2:
            continue
        dev = Estimate.of(*np.array([astuple(contender.dev) for contender in each]).T)
        point, best, shared_luck = each[scale.best(dev.value)]
        settings = {key: point.settings.get(key) for key in axes}
        choice = {"arm": point.name, "settings": settings, "at_edge": _at_edge(settings, axes)}
        choices.append(choice | {"dev": float(best.value), "among": len(each)})
        ks.append(point.k[point.k == k])
        scores.append(point.scores(languages)[point.k == k])
        rivals = np.count_nonzero(~((best - dev).times(scale.sign).p_above_zero() < ALPHA / len(each)))
        # Blom's formula for the expected maximum of so many standard normal values.
        lucks.append(shared_luck * ndtri((rivals - 3 / 8) / (rivals + 1 / 4)))
    if not choices:
        raise Unavailable("no k has dev scores of every language for two points of the grid")

    # The truth lies between the measured scores, if the chosen points are the best, and those less luck.
    sobered = [score - scale.sign * luck for score, luck in zip(scores, lucks, strict=True)]
    measured, sober = (Frontier(np.concatenate(ks), np.vstack(each), scale) for each in (scores, sobered))
    frontier = map(_spanning, measured.points(languages), sober.points(languages))
    record: Record = {
        "included": languages,
        "frontier": [at | choice for at, choice in zip(frontier, choices, strict=True)],
        "unavailable": {},
    }
    attempt(record, "curse", lambda: _spanning(measured.curse(), sober.curse()))
    return record


def _contenders(point: ArmResults, languages: Sequence[str]) -> Iterator[tuple[int, _Contender]]:
    on_dev, on_test = point.dev[:, point.columns(languages)], point.scores(languages)
    dev, test, both = (Frontier(point.k, each, point.scale) for each in (on_dev, on_test, on_dev + on_test))
    of_dev, of_test, of_sum = (each.aggregate.variance for each in (dev, test, both))
    shared = np.clip(ratio((of_sum - of_dev - of_test) / 2, np.sqrt(of_dev)), 0, np.sqrt(of_test))
    for level in np.flatnonzero(dev.complete & test.complete):
        yield dev.ks[level], _Contender(point, dev.aggregate[level], np.nan_to_num(shared[level]))


def _spanning(first: Record, second: Record) -> Record:
    """The first, with limits that hold both intervals, and the larger p."""
    wider = {"low": np.minimum, "high": np.maximum, "p": np.maximum}
    spanned = first | {key: pick(first[key], second[key]) for key, pick in wider.items() if key in first}
    if "in_general" in first:
        spanned["in_general"] = _spanning(first["in_general"], second["in_general"])
    return spanned


def _axes(points: Sequence[ArmResults]) -> dict[str, Record]:
    """The settings in which the points differ, each as a choice among its values."""
    values = {key: [point.settings.get(key) for point in points] for key in points[0].settings}
    return {key: {"choice": each} for key, each in values.items() if any(v != each[0] for v in each)}
