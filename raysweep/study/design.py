"""The balanced design: which subsets of size k a seed trains on.

Within a seed the subsets are distinct and every language appears equally often, give or take one. Over
consecutive seeds, pairs of languages meet about equally often, which is what the partner effects need.
"""

import random
from functools import lru_cache
from itertools import combinations
from math import comb

Subset = tuple[int, ...]  # sorted places in the list of languages

# Seeds 0-9 are balanced together, then 10-19, and so on. A seed builds on the earlier ones of its block
# whether or not a sweep runs them, so its subsets never depend on the other seeds that a user lists.
SEED_BLOCK = 10
_SWAPS_PER_SUBSET = 120
_MOST_SWAPS = 2400


def draw_subsets(n: int, k: int, count: int, seed: int) -> list[Subset]:
    """`count` subsets of k out of n languages, or all of them if there are no more."""
    total = comb(n, k)
    if count >= total:
        return list(combinations(range(n), k))
    # A complement is as balanced as its original, so the search always works on the smaller side.
    drawn = _draw(n, min(k, n - k), min(count, total - count), k, seed).subsets
    if k > n - k:
        drawn = [frozenset(range(n)) - subset for subset in drawn]
    subsets = {tuple(sorted(subset)) for subset in drawn}
    if count > total - count:
        return [subset for subset in combinations(range(n), k) if subset not in subsets]
    return sorted(subsets)


class _Draw:
    """One seed's subsets, and how often languages have met in them and in those of the earlier seeds."""

    def __init__(self, n: int, stream: str, earlier: "_Draw | None") -> None:
        self.n = n
        self.subsets: list[frozenset[int]] = []
        self._present: set[frozenset[int]] = set()
        # met[a][b] counts the subsets that hold both, so met[a][a] counts those that hold a.
        self.met: list[list[int]] = (
            [row[:] for row in earlier.met] if earlier else [[0] * n for _ in range(n)]
        )
        # Only random() is promised to give the same numbers in every Python, and trial ids rest on them.
        self._random = random.Random(stream).random

    def fill(self, size: int, count: int) -> None:
        """Draw distinct subsets, then move members until each language has its share."""
        share, extra = divmod(size * count, self.n)
        rarest = sorted(self._shuffled(), key=lambda language: self.met[language][language])[:extra]
        goals = [self.met[a][a] + share + (a in rarest) for a in range(self.n)]
        while len(self.subsets) < count:
            subset = frozenset(self._shuffled()[:size])
            if subset not in self._present:
                self._add(subset)
        while True:
            excess = [self.met[a][a] - goal for a, goal in enumerate(goals)]
            if not any(excess):
                return
            self._move_any(excess.index(max(excess)), excess.index(min(excess)))

    def even_out_pairs(self, tries: int) -> None:
        """Trade members between two subsets wherever that does not raise the sum of squared pair counts."""
        for _ in range(tries):
            i, j = self._below(len(self.subsets)), self._below(len(self.subsets))
            first, second = self.subsets[i], self.subsets[j]
            only_first, only_second = sorted(first - second), sorted(second - first)
            if len(only_first) < 2:  # the trade would give the same two subsets
                continue
            a = only_first.pop(self._below(len(only_first)))
            b = only_second.pop(self._below(len(only_second)))
            met_a, met_b = self.met[a], self.met[b]
            rise = sum([met_b[c] - met_a[c] + 1 for c in only_first])
            rise += sum([met_a[c] - met_b[c] + 1 for c in only_second])
            if rise <= 0 and self._present.isdisjoint((first ^ {a, b}, second ^ {a, b})):
                self._move(i, a, b)
                self._move(j, b, a)

    def _below(self, limit: int) -> int:
        return int(self._random() * limit)

    def _shuffled(self) -> list[int]:
        return sorted(range(self.n), key=lambda _: self._random())

    def _add(self, subset: frozenset[int]) -> None:
        self.subsets.append(subset)
        self._present.add(subset)
        for a in subset:
            for b in subset:
                self.met[a][b] += 1

    def _move_any(self, old: int, new: int) -> None:
        # More subsets hold `old` than `new`, so one of them can change without becoming a duplicate.
        start = self._below(len(self.subsets))
        for i in range(start - len(self.subsets), start):
            subset = self.subsets[i]
            if old in subset and new not in subset and subset ^ {old, new} not in self._present:
                self._move(i, old, new)
                return

    def _move(self, i: int, old: int, new: int) -> None:
        before = self.subsets[i]
        self.subsets[i] = before ^ {old, new}
        self._present ^= {before, self.subsets[i]}
        for language, change in ((old, -1), (new, 1)):
            self.met[language][language] += change
            for other in before - {old}:
                self.met[language][other] += change
                self.met[other][language] += change


@lru_cache(maxsize=SEED_BLOCK)
def _draw(n: int, size: int, count: int, k: int, seed: int) -> _Draw:
    earlier = _draw(n, size, count, k, seed - 1) if seed % SEED_BLOCK else None
    draw = _Draw(n, f"{n} {k} {count} {seed}", earlier)
    draw.fill(size, count)
    draw.even_out_pairs(min(_SWAPS_PER_SUBSET * count, _MOST_SWAPS))
    return draw
