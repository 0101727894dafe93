"""Correlations over a handful of languages, where a t test is not to be trusted and one point can decide."""

import math
from collections.abc import Mapping

import numpy as np
from scipy import stats

from raysweep.analysis.estimate import ALPHA, ROUNDING, Floats, Record, Unavailable, ratio

PERMUTATIONS = math.factorial(8)  # every one up to eight languages, and as many random ones up to twenty
FEWEST_PERMUTATIONS = 2000
FEWEST = 3
_BATCH_VALUES = 2**18


def correlate(predictor: Mapping[str, float], best_k: Mapping[str, int]) -> Record:
    """Pearson's r with its two-sided permutation p, Spearman's rho, and both again without each language."""
    languages = [language for language in best_k if language in predictor]
    if len(languages) < FEWEST:
        raise Unavailable(
            f"it needs {FEWEST} languages with this value and the same range of k, and has {len(languages)}"
        )
    x = np.array([predictor[language] for language in languages], float)
    y = np.array([best_k[language] for language in languages], float)
    if np.ptp(y) == 0 or np.ptp(x) < ROUNDING:
        raise Unavailable(
            "every language has the same k*" if np.ptp(y) == 0 else "the languages do not differ in it"
        )
    (r,), (p,) = _permutation_tests(x[None], y[None])

    without = {}
    if len(languages) > FEWEST:
        others = np.array([np.delete(np.arange(len(x)), index) for index in range(len(x))])
        tests = zip(languages, *_permutation_tests(x[others], y[others]), strict=True)
        without = {language: {"r": r_rest, "p_permutation": p_rest} for language, r_rest, p_rest in tests}
    return {
        "r": r,
        "p_permutation": p,
        "n": len(languages),
        "spearman": stats.spearmanr(x.round(9), y).statistic,
        "leave_one_out": without,
        "hinges_on": [
            name for name, rest in without.items() if (rest["p_permutation"] < ALPHA) != (p < ALPHA)
        ],
    }


def _permutation_tests(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """r and its p for each row. NaN where either side is constant."""
    x, y = _standardize(x), _standardize(y)
    n = x.shape[1]
    exact = math.factorial(n) <= PERMUTATIONS
    # Fewer beyond twenty languages, or leaving each out in turn would take time with the cube of n.
    count = np.clip(PERMUTATIONS * 20**2 // n**2, FEWEST_PERMUTATIONS, PERMUTATIONS)
    test = stats.permutation_test(
        (np.nan_to_num(y),),
        # Rounded, so that orders which tie with the observed one count as ties.
        lambda shuffled, axis: np.abs(np.einsum("...ln,ln->...l", shuffled, x)).round(9),
        permutation_type="pairings",
        vectorized=True,
        n_resamples=math.inf if exact else count - 1,  # the observed order is one more
        batch=max(1, _BATCH_VALUES // y.size),
        alternative="greater",
        axis=-1,
        rng=np.random.default_rng(0),
    )
    r = (x * y).sum(1)
    return r, np.where(np.isnan(r), np.nan, test.pvalue)


def _standardize(rows: Floats) -> Floats:
    centred = rows - rows.mean(1, keepdims=True)
    varies = np.ptp(rows, axis=1, keepdims=True) >= ROUNDING
    return ratio(centred, varies * np.linalg.norm(centred, axis=1, keepdims=True))
