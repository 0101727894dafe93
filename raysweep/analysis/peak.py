"""Where a frontier peaks and how far it falls, allowing for the peak having been picked from the data."""

import numpy as np

from raysweep.analysis.estimate import ALPHA, ROUNDING, Estimate, Floats, Record, ratio
from raysweep.analysis.frontier import Ints


def peak_index(means: Floats) -> int:
    """Ties go to the smaller k."""
    return int(np.argmax(means >= np.nanmax(means) - ROUNDING))


def describe_peak(ks: Ints, curve: Estimate) -> Record | None:
    """The peak of one frontier, and the drop from it to the largest k."""
    known = ~np.isnan(curve.value)
    if not known.any():
        return None
    ks, curve = ks[known], curve[known]
    peak = peak_index(curve.value)
    return {
        "k": ks[peak],
        "err": curve.value[peak],
        "plausible_k": plausible_peaks(ks, curve),
        "p_beats_alone": p_beats_alone(ks, curve),
        "last_k": ks[-1],
        "last_err": curve.value[-1],
        "drop": _drop(curve) if len(ks) > 1 else None,
    }


def plausible_peaks(ks: Ints, curve: Estimate) -> list[int] | None:
    """The k that no other k beats, by one-sided Welch tests with Bonferroni's correction."""
    if len(ks) < 2 or np.isnan(curve.variance).any():
        return None
    beats = (curve[:, None] - curve[None, :]).p_above_zero() < ALPHA / (len(ks) - 1)
    return ks[~beats.any(0)].tolist()


def p_beats_alone(ks: Ints, curve: Estimate) -> float:
    """One-sided, for some larger k being better than k = 1, with Bonferroni's correction."""
    if len(ks) < 2 or ks[0] != 1:
        return np.nan
    return float(np.minimum((curve[1:] - curve[0]).p_above_zero().min() * (len(ks) - 1), 1))


def _drop(curve: Estimate) -> Record:
    falls = curve[:-1] - curve[-1]
    # Any k could lift the lower limit by chance, so that side is corrected; the true peak bounds the other.
    low, _ = falls.interval(ALPHA / len(falls.value))
    _, high = falls.interval()
    drop, low, high = np.maximum([falls.value.max(), low.max(), high.max()], 0)
    return {"err": drop, "low": low, "high": high, "relative": float(ratio(drop, curve.value.max()))}
