"""Estimates with Student-t uncertainty, and how independent ones combine."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr, stdtrit

Floats = NDArray[np.float64]
Record = dict[str, Any]  # a part of summary.json

ALPHA = 0.05
ROUNDING = 1e-9  # a difference of scores below this is arithmetic, not evidence


class Unavailable(Exception):
    """The data cannot answer this question. The message is the reason, as the report gives it."""


def attempt(record: Record, key: str, compute: Callable[[], Any], otherwise: Any = None) -> None:
    """Sets `record[key]`. Where the data cannot give it, the reason goes under `unavailable`."""
    try:
        record[key] = compute()
    except Unavailable as reason:
        record[key] = otherwise
        record.setdefault("unavailable", {})[key] = str(reason)


@dataclass(frozen=True)
class Estimate:
    """Values of any shape, each with its variance and degrees of freedom. NaN stands for unknown."""

    value: Floats
    variance: Floats
    df: Floats

    @classmethod
    def of(cls, value: ArrayLike, variance: ArrayLike, df: ArrayLike) -> "Estimate":
        return cls(*np.broadcast_arrays(*(np.asarray(part, float) for part in (value, variance, df))))

    def __getitem__(self, index: Any) -> "Estimate":
        return Estimate(self.value[index], self.variance[index], self.df[index])

    def __add__(self, other: "Estimate") -> "Estimate":
        instability = self._instability() + other._instability()
        return _satterthwaite(self.value + other.value, self.variance + other.variance, instability)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + other.times(-1)

    def times(self, sign: int) -> "Estimate":
        return Estimate(sign * self.value, self.variance, self.df)

    def mean(self) -> "Estimate":
        """The mean along the first axis, whose entries must be independent."""
        n = len(self.value)
        instability = self._instability().sum(0) / n**4
        return _satterthwaite(self.value.mean(0), self.variance.sum(0) / n**2, instability)

    def interval(self, alpha: float = ALPHA) -> tuple[Floats, Floats]:
        margin = stdtrit(self.df, 1 - alpha / 2) * np.sqrt(self.variance)
        return self.value - margin, self.value + margin

    def p_above_zero(self) -> Floats:
        return stdtr(self.df, -self._t())

    def p_two_sided(self) -> Floats:
        return 2 * stdtr(self.df, -np.abs(self._t()))

    def record(self, name: str) -> Record:
        """A single value under `name`, with its 95% limits."""
        low, high = self.interval()
        return {name: float(self.value), "low": float(low), "high": float(high)}

    def tested(self, name: str) -> Record:
        """The same, with its two-sided p."""
        return self.record(name) | {"p": float(self.p_two_sided())}

    def _t(self) -> Floats:
        return self.value / np.maximum(np.sqrt(self.variance), ROUNDING)

    def _instability(self) -> Floats:
        return self.variance**2 / np.maximum(self.df, 1)


def _satterthwaite(value: Floats, variance: Floats, instability: Floats) -> Estimate:
    df = ratio(variance**2, instability)
    return Estimate.of(value, variance, np.where(variance == 0, np.inf, df))


def ratio(top: ArrayLike, bottom: ArrayLike) -> Floats:
    """`top / bottom`, and NaN where `bottom` is not positive."""
    return np.asarray(top) / np.where(np.asarray(bottom) > 0, bottom, np.nan)


def holm(p: Floats) -> Floats:
    """p-values adjusted for the chance of any false positive among them. NaNs stay, and do not count."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full_like(p, np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
