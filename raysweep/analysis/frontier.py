"""The mean score against k, and the test of its decline. The run, not the row, is the independent unit."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from raysweep.analysis.estimate import ROUNDING, Estimate, Floats, Record, Unavailable, ratio
from raysweep.analysis.scale import Scale

Ints = NDArray[np.int64]


class Frontier:
    """The frontiers of some languages. A cell is one language at one k; cell arrays are (k, language)."""

    def __init__(self, k: Ints, scores: Floats, scale: Scale):
        """`scores` is (run, language), with NaN where the run did not score the language."""
        self.scale = scale
        self.ks, self._level, self.runs = np.unique(k, return_inverse=True, return_counts=True)
        self._present = ~np.isnan(scores)
        self.n = self._total(self._present)
        self.means = ratio(self._total(np.nan_to_num(scores)), self.n)
        self._residual = np.nan_to_num(scores - self.means[self._level])

        spread = ratio(self._total(self._residual**2), self.n - 1)
        self._donor = self._nearest_with_repeats(spread)
        self._spread = np.take_along_axis(spread, self._donor, 0)
        self.borrowed = (self.n == 1) & ~np.isnan(self._spread)
        df = np.take_along_axis(self.n, self._donor, 0) - 1
        self.cells = Estimate(self.means, ratio(self._spread, self.n), df)
        # A mean over some of the languages would confound k with who is present.
        self.complete = np.asarray((self.n > 0).all(1)) & bool(scores.shape[1])

    @cached_property
    def aggregate(self) -> Estimate:
        """F(k), the mean over languages, with its variance clustered by run. NaN at an incomplete k."""
        languages = self.n.shape[1]
        weight = np.nan_to_num(ratio(1, languages * np.sqrt(self.n * np.maximum(self.n - 1, 0))))
        variance = self._total((self._residual * weight[self._level]).sum(1) ** 2)
        df = np.array([self._degrees_of_freedom(level, row) for level, row in enumerate(weight)])

        donor_df = np.where(self.n == 1, df[self._donor], np.inf).min(1, initial=np.inf)
        value = np.where(self.complete, ratio(self.means.sum(1), languages), np.nan)
        return Estimate.of(value, variance, df) + Estimate.of(0, self._borrowed_variance(), donor_df)

    @cached_property
    def across_languages(self) -> Estimate:
        """F(k) with the paper's band, which treats the languages as the sample."""
        return _over_languages(self.aggregate.value, self.means)

    def thirds(self) -> tuple[Ints, Ints]:
        """Where the lowest and the highest third of the complete k values are in `ks`."""
        complete = np.flatnonzero(self.complete)
        if len(complete) < 2:
            raise Unavailable("it needs two values of k at which every language has a result")
        third = max(1, len(complete) // 3)
        return complete[:third], complete[-third:]

    def decline(self) -> Estimate:
        """How much worse high k is than low k. It is fixed in advance: choosing the peak would bias it."""
        low, high = self.thirds()
        decline = (self.aggregate[low].mean() - self.aggregate[high].mean()).times(self.scale.sign)
        # Copies of one run, as of a trainer that ignores its seed, say no more than that run.
        return decline if decline.variance > ROUNDING**2 else Estimate.of(decline.value, np.nan, np.nan)

    def decline_in_general(self) -> Estimate:
        """The same contrast, with these languages taken as a sample of languages."""
        low, high = self.thirds()
        by_language = self.means[low].mean(0) - self.means[high].mean(0)
        return self.decline() + _over_languages(np.zeros(()), by_language)

    def curse(self) -> Record:
        low, high = self.thirds()
        decline, in_general = self.decline(), self.decline_in_general()
        return {
            "low_k": self.ks[low],
            "high_k": self.ks[high],
            **decline.record("decline"),
            "p": float(decline.p_above_zero()),
            "in_general": in_general.record("decline") | {"p": float(in_general.p_above_zero())},
        }

    def points(self, languages: Sequence[str]) -> list[Record]:
        """F(k), as summary.json has it."""
        low, high = self.scale.limits(self.aggregate)
        low_across, high_across = self.scale.limits(self.across_languages)
        return [
            {
                "k": k,
                self.scale.name: self.aggregate.value[level],
                "low": low[level],
                "high": high[level],
                "low_across_languages": low_across[level],
                "high_across_languages": high_across[level],
                "runs": self.runs[level],
                "borrowed_variance": self.borrowed[level].any(),
                "missing_languages": list(compress(languages, self.n[level] == 0)),
            }
            for level, k in enumerate(self.ks)
        ]

    def points_of(self, column: int) -> list[Record]:
        """One language's frontier, at the values of k where it has a result."""
        low, high = self.scale.limits(self.cells[:, column])
        return [
            {
                "k": self.ks[level],
                self.scale.name: self.means[level, column],
                "low": low[level],
                "high": high[level],
                "runs": int(self.n[level, column]),
            }
            for level in np.flatnonzero(self.n[:, column])
        ]

    def _total(self, by_run: NDArray) -> Floats:
        total = np.zeros((len(self.ks), *by_run.shape[1:]))
        np.add.at(total, self._level, by_run.astype(float))
        return total

    def _degrees_of_freedom(self, level: int, weight: Floats) -> float:
        """Satterthwaite's, for the clustered variance at one k.

        In a balanced design that is runs - languages at k = 1 and nearly runs - 1 above it. Where a language
        has only two or three runs it is fewer, and runs - 1 would cover only 92%.
        """
        present = self._present[self._level == level].astype(float)
        shared, n = present.T @ present, np.maximum(self.n[level], 1)
        overlap = shared * (1 - 1 / n - 1 / n[:, None]) + shared**2 / np.outer(n, n)
        return float(np.nan_to_num(ratio((weight**2 @ (n - 1)) ** 2, weight**2 @ overlap @ weight**2)))

    def _nearest_with_repeats(self, spread: Floats) -> Ints:
        """The k whose spread each cell uses: its own, unless it has one run."""
        # No spread at all is no evidence of precision: two arms may share their very trials at some k.
        lends = spread > ROUNDING**2
        distance = np.abs(self.ks[:, None] - self.ks)[:, :, None]
        nearest = np.where(lends, distance, np.inf).argmin(1)
        own = np.arange(len(self.ks))[:, None]
        return np.where((self.n == 1) & lends.any(0), nearest, own)

    def _borrowed_variance(self) -> Floats:
        """What the cells with one run add to the variance of F(k), their covariance within a run included."""
        error = ratio(np.sqrt(self._spread), self.n * self.n.shape[1])[self._level]
        lone = np.where(self._present & (self.n == 1)[self._level], error, 0)
        rest = np.where(self._present & (self.n > 1)[self._level], error, 0).sum(1)
        if_shared = (lone.sum(1) + rest) ** 2 - rest**2
        if_separate = (lone**2).sum(1)
        shared = self._correlation_within_runs()
        return self._total(shared * if_shared + (1 - shared) * if_separate)

    def _correlation_within_runs(self) -> float:
        """How alike two languages' errors are in one run. Where that cannot be seen, the worst case: 1."""
        repeated = self._present & (self.n > 1)[self._level]
        scale = np.sqrt(ratio(self.n, self.n - 1))[self._level]
        seen = _cross_products(np.where(repeated, self._residual * scale, 0))
        most = _cross_products(np.where(repeated, np.sqrt(self._spread)[self._level], 0))
        return float(np.clip(seen / most, 0, 1)) if most > ROUNDING**2 else 1.0


def _cross_products(by_run: Floats) -> float:
    return float((by_run.sum(1) ** 2 - (by_run**2).sum(1)).sum())


def _over_languages(value: Floats, by_language: Floats) -> Estimate:
    n = by_language.shape[-1]
    variance = by_language.var(-1, ddof=1) / n if n > 1 else np.nan
    return Estimate.of(value, variance, n - 1)
