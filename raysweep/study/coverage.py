"""How often a plan's trials hold each language and each pair of languages."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np

from raysweep.study.planning import Plan


@dataclass(frozen=True)
class Coverage:
    """One k of one arm, over its seeds, tuning runs apart. A range is the fewest and the most trials."""

    k: int
    trials: int
    subsets: int  # distinct
    per_language: tuple[int, int]  # with a target, this and the next count its partners
    per_pair: tuple[int, int] | None  # None where a subset has no pair


def coverage(plan: Plan) -> dict[str, tuple[Coverage, ...]]:
    cells: dict[str, dict[int, list[tuple[str, ...]]]] = {arm.name: defaultdict(list) for arm in plan.arms}
    for arm, trial in plan.fixed:
        cells[arm][trial.k].append(trial.subset)
    for search in plan.searches:
        cells[search.arm.name][search.k] += [trial.subset for trial in search.design]
    place = {code: i for i, code in enumerate(plan.corpus.languages)}

    @cache  # arms mostly share their subsets
    def count(subsets: tuple[tuple[str, ...], ...], target: str | None) -> Coverage:
        k = len(subsets[0])
        holds = np.zeros((len(subsets), len(place)))
        np.put_along_axis(
            holds, np.array([[place[code] for code in subset] for subset in subsets]), 1, axis=1
        )
        partners = k
        if target and k > 1:
            holds, partners = np.delete(holds, place[target], axis=1), k - 1
        elif target:
            holds = holds[:, [place[target]]]
        met = holds.T @ holds
        per_pair = _range(met[np.triu_indices(len(met), 1)]) if partners > 1 else None
        return Coverage(k, len(subsets), len(set(subsets)), _range(met.diagonal()), per_pair)

    return {
        arm.name: tuple(count(tuple(subsets), arm.target) for subsets in cells[arm.name].values())
        for arm in plan.arms
    }


def _range(counts: np.ndarray) -> tuple[int, int]:
    return int(counts.min()), int(counts.max())
