"""What was chosen on dev for each k: a tuned arm's settings, and the best point of a grid."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from raysweep.analysis.arms import ArmResults
from raysweep.analysis.estimate import Record, Unavailable, attempt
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


def best_on_dev(points: Sequence[ArmResults], languages: Sequence[str]) -> Record:
    """The test frontier that takes, at each k, the grid's point with the best mean dev score."""
    scale = points[0].scale
    points = [point for point in points if set(languages) <= set(point.scored)]
    contenders: dict[int, list[tuple[float, ArmResults]]] = {}
    for point in points:
        dev = Frontier(point.k, point.dev[:, point.columns(languages)], scale)
        usable = dev.complete & point.frontier(languages).complete
        for k, score in zip(dev.ks[usable], dev.aggregate.value[usable], strict=True):
            contenders.setdefault(k, []).append((score, point))
    winners = {
        k: (*each[scale.best(np.array([score for score, _ in each]))], len(each))
        for k, each in sorted(contenders.items())
        if len(each) > 1
    }
    if not winners:
        raise Unavailable("no k has dev scores of every language for two points of the grid")

    chosen = [point.select(point.k == k) for k, (_, point, _) in winners.items()]
    scores = np.vstack([point.scores(languages) for point in chosen])
    frontier = Frontier(np.concatenate([point.k for point in chosen]), scores, scale)
    axes = _axes(points)
    record: Record = {"included": languages, "frontier": [], "unavailable": {}}
    for at, (dev_score, point, among) in zip(frontier.points(languages), winners.values(), strict=True):
        settings = {key: point.settings.get(key) for key in axes}
        choice = {"arm": point.name, "settings": settings, "at_edge": _at_edge(settings, axes)}
        record["frontier"].append(at | choice | {"dev": dev_score, "among": among})
    attempt(record, "curse", frontier.curse)
    return record


def _axes(points: Sequence[ArmResults]) -> dict[str, Record]:
    """The settings in which the points differ, each as a choice among its values."""
    values = {key: [point.settings.get(key) for point in points] for key in points[0].settings}
    return {key: {"choice": each} for key, each in values.items() if any(v != each[0] for v in each)}
