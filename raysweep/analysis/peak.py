"""Where a frontier peaks and how far it falls, allowing for the peak having been picked from the data."""

import numpy as np

from raysweep.analysis.estimate import ALPHA, Estimate, Record, ratio
from raysweep.analysis.frontier import Ints
from raysweep.analysis.scale import Scale


def describe_peak(ks: Ints, curve: Estimate, scale: Scale) -> Record | None:
    """The best k of one frontier, and how much worse the largest k is."""
    known = ~np.isnan(curve.value)
    if not known.any():
        return None
    ks, curve = ks[known], curve[known]
    peak, merit = scale.best(curve.value), curve.times(scale.sign)
    return {
        "k": ks[peak],
        scale.name: curve.value[peak],
        "plausible_k": plausible_peaks(ks, merit),
        "p_beats_alone": p_beats_alone(ks, merit),
        "last_k": ks[-1],
        f"last_{scale.name}": curve.value[-1],
        "drop": _drop(merit, curve.value[peak], scale) if len(ks) > 1 else None,
    }


def plausible_peaks(ks: Ints, merit: Estimate) -> list[int] | None:
    """The k that no other k beats, by one-sided Welch tests with Bonferroni's correction."""
    if len(ks) < 2 or np.isnan(merit.variance).any():
        return None
    beats = (merit[:, None] - merit[None, :]).p_above_zero() < ALPHA / (len(ks) - 1)
    return ks[~beats.any(0)].tolist()


def p_beats_alone(ks: Ints, merit: Estimate) -> float:
    """One-sided, for some larger k being better than k = 1, with Bonferroni's correction."""
    if len(ks) < 2 or ks[0] != 1:
        return np.nan
    return float(np.minimum((merit[1:] - merit[0]).p_above_zero().min() * (len(ks) - 1), 1))


def _drop(merit: Estimate, peak: float, scale: Scale) -> Record:
    falls = merit[:-1] - merit[-1]
    # Any k could lift the lower limit by chance, so that side is corrected; the true peak bounds the other.
    low, _ = falls.interval(ALPHA / len(falls.value))
    _, high = falls.interval()
    drop, low, high = np.maximum([falls.value.max(), low.max(), high.max()], 0)
    return {scale.name: drop, "low": low, "high": high, "relative": float(ratio(drop, peak))}
