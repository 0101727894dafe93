"""How often a plan's trials hold each language and each pair of languages."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np

from raysweep.study.planning import Plan


@dataclass(frozen=True)
class Coverage:
    """One k of one arm, over all its seeds. A range is the fewest and the most trials."""

    k: int
    trials: int
    subsets: int  # distinct
    per_language: tuple[int, int]
    per_pair: tuple[int, int] | None  # None at k = 1


def coverage(plan: Plan) -> dict[str, tuple[Coverage, ...]]:
    cells: dict[str, dict[int, list[tuple[str, ...]]]] = {arm.name: defaultdict(list) for arm in plan.arms}
    for arm, trial in plan.entries:
        cells[arm][trial.k].append(trial.subset)
    place = {code: i for i, code in enumerate(plan.corpus.languages)}

    @cache  # arms mostly share their subsets
    def count(subsets: tuple[tuple[str, ...], ...]) -> Coverage:
        k = len(subsets[0])
        holds = np.zeros((len(subsets), len(place)))
        np.put_along_axis(
            holds, np.array([[place[code] for code in subset] for subset in subsets]), 1, axis=1
        )
        met = holds.T @ holds
        per_pair = _range(met[np.triu_indices(len(place), 1)]) if k > 1 else None
        return Coverage(k, len(subsets), len(set(subsets)), _range(met.diagonal()), per_pair)

    return {arm: tuple(count(tuple(subsets)) for subsets in sizes.values()) for arm, sizes in cells.items()}


def _range(counts: np.ndarray) -> tuple[int, int]:
    return int(counts.min()), int(counts.max())
