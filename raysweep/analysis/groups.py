"""How many models are needed: for each m, the m trained subsets that serve all languages best on dev.

Each language goes to one model, so the task is to split the languages into m groups, where a group is worth
what the best subset that holds it scores on it. Dynamic programming over sets of languages solves that
exactly, in time that hardly depends on the number of subsets. A set is the bits of an array's index.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from raysweep.analysis.arms import ArmResults
from raysweep.analysis.estimate import ROUNDING, Floats, Record, Unavailable

MOST_LANGUAGES = 20  # the time triples with each
_BLOCK_BITS = 9  # so that a block's 3^9 pairs of sets stay in the cache

Indices = NDArray[np.intp]


def best_groups(arm: ArmResults, languages: Sequence[str]) -> list[Record]:
    """An entry for each number of models that can serve every language. It uses no more than help."""
    if len(languages) < 2:
        raise Unavailable("it needs two languages to serve")
    if len(languages) > MOST_LANGUAGES:
        raise Unavailable(f"the exact search is limited to {MOST_LANGUAGES} languages")
    first, dev = arm.by_subset(arm.dev[:, arm.columns(languages)])
    _, test = arm.by_subset(arm.scores(languages))
    merit = np.where(np.isnan(test), np.nan, arm.scale.sign * dev)
    if np.isnan(merit).all(0).any():
        raise Unavailable("they are chosen on dev, and some language has no dev score")

    groups = []
    for models, chosen in best_choices(merit):
        serving = chosen[np.nanargmax(merit[chosen], axis=0)]
        used = np.unique(serving).tolist()
        cells = serving, np.arange(len(languages))
        groups.append(
            {
                "models": models,
                "subsets": [arm.members(first[subset]) for subset in used],
                "serves": [list(compress(languages, serving == subset)) for subset in used],
                "dev": dev[cells].mean(),
                "test": test[cells].mean(),
            }
        )
    return groups


def best_choices(merit: Floats) -> Iterator[tuple[int, Indices]]:
    """For each m, at most m rows with the largest sum of column maxima, if they can leave no column NaN."""
    worth, subset_of = _worth_of_groups(merit)
    # totals[m][rest] is the best worth of m groups that leave `rest` unserved. The groups' order is free, so
    # the m-th may be made to serve the m-th language from the top: each table is half the one before.
    totals = [np.full(len(worth), -np.inf)]
    totals[0][-1] = 0
    chosen, best = None, -np.inf
    for models in range(1, merit.shape[1] + 1):
        totals.append(_add_group(totals[-1], worth))
        if totals[-1][0] > best + ROUNDING:
            chosen, best = np.unique(subset_of[_trace_groups(totals, worth)]), totals[-1][0]
        if chosen is not None:
            yield models, chosen


def _worth_of_groups(merit: Floats) -> tuple[Floats, Indices]:
    """For every set of languages, the best sum that one subset gives it, and that subset."""
    worth = np.full(2 ** merit.shape[1], -np.inf)
    subset_of = np.zeros(len(worth), np.intp)
    groups, sums = np.zeros_like(subset_of), np.zeros_like(worth)
    for subset, row in enumerate(merit):
        size = 1
        for language in np.flatnonzero(~np.isnan(row)).tolist():
            groups[size : 2 * size] = groups[:size] | 1 << language
            sums[size : 2 * size] = sums[:size] + row[language]
            size *= 2
        better = np.flatnonzero(sums[:size] > worth[groups[:size]])
        worth[groups[better]], subset_of[groups[better]] = sums[better], subset
    return worth, subset_of


def _add_group(total: Floats, worth: Floats) -> Floats:
    """For each rest, the most of total[rest | group] + worth[group], over the groups apart from it."""
    bits = len(total).bit_length() - 1
    low = min(bits - 1, _BLOCK_BITS)
    blocks, worths = total.reshape(-1, 2**low), worth.reshape(-1, 2**low)
    after = np.full((len(blocks) // 2, 2**low), -np.inf)
    reached = blocks.max(1) > -np.inf
    rests, groups, starts = _disjoint_pairs(low)
    unions = rests | groups
    for rest, group in zip(*_disjoint_pairs(bits - low)[:2], strict=True):
        if rest < len(after) and reached[rest | group]:
            sums = blocks[rest | group].take(unions) + worths[group].take(groups)
            np.maximum(after[rest], np.maximum.reduceat(sums, starts), out=after[rest])
    return after.ravel()


@cache
def _disjoint_pairs(bits: int) -> tuple[Indices, Indices, Indices]:
    """Every pair of sets that share no member, in order of the first, and where each first one starts."""
    sets = np.arange(2**bits)
    first, second = np.nonzero((sets[:, None] & sets) == 0)
    return first, second, np.searchsorted(first, sets)


def _trace_groups(totals: Sequence[Floats], worth: Floats) -> list[int]:
    """The groups that make the last table's best total with nobody left."""
    rest, groups = 0, []
    for total in totals[-2::-1]:
        free = np.flatnonzero((np.arange(len(total)) & rest) == 0)
        group = int(free[np.argmax(total[free | rest] + worth[free])])
        groups += [group] if group else []
        rest |= group
    return groups
