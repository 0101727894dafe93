"""Correlations over a handful of languages, where a t test is not to be trusted and one point can decide."""

import itertools
import math
from collections.abc import Mapping
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from raysweep.analysis.estimate import ALPHA, ROUNDING, Floats, Record, Unavailable

PERMUTATIONS = math.factorial(8)  # every one up to eight languages, and as many random ones up to twenty
FEWEST_PERMUTATIONS = 2000
FEWEST = 3


def correlate(predictor: Mapping[str, float], best_k: Mapping[str, int]) -> Record:
    """Pearson's r with its two-sided permutation p, Spearman's rho, and both again without each language."""
    languages = [language for language in best_k if language in predictor]
    if len(languages) < FEWEST:
        raise Unavailable(f"it needs {FEWEST} languages with this value, and there are {len(languages)}")
    x = np.array([predictor[language] for language in languages], float)
    y = np.array([best_k[language] for language in languages], float)
    r, p = _permutation_test(x, y)
    if math.isnan(r):
        raise Unavailable(
            "every language has the same k*" if np.ptp(y) == 0 else "the languages do not differ in it"
        )

    without = {}
    for index, language in enumerate(languages if len(languages) > FEWEST else []):
        r_without, p_without = _permutation_test(np.delete(x, index), np.delete(y, index))
        without[language] = {"r": r_without, "p_permutation": p_without}
    return {
        "r": r,
        "p_permutation": p,
        "n": len(languages),
        "spearman": float(_standardize(_ranks(x)) @ _standardize(_ranks(y))),
        "leave_one_out": without,
        "hinges_on": [
            name for name, rest in without.items() if (rest["p_permutation"] < ALPHA) != (p < ALPHA)
        ],
    }


def _permutation_test(x: Floats, y: Floats) -> tuple[float, float]:
    if np.ptp(x) < ROUNDING or np.ptp(y) < ROUNDING:
        return math.nan, math.nan
    x, y = _standardize(x), _standardize(y)
    r = float(x @ y)
    return r, float(np.mean(np.abs(y[_orders(len(x))] @ x) >= abs(r) - ROUNDING))


def _standardize(values: Floats) -> Floats:
    centred = values - values.mean()
    return centred / np.linalg.norm(centred)


def _ranks(values: Floats) -> Floats:
    return np.asarray(pd.Series(values.round(9)).rank(), float)


@cache
def _orders(n: int) -> NDArray[np.intp]:
    """The first is the order observed, so that a sampled p-value is valid and never zero."""
    if math.factorial(n) <= PERMUTATIONS:
        return np.array(list(itertools.permutations(range(n))))
    # Leaving each language out in turn would make the time grow with the square of n.
    count = np.clip(PERMUTATIONS * 20**2 // n**2, FEWEST_PERMUTATIONS, PERMUTATIONS)
    orders = np.tile(np.arange(n), (count, 1))
    orders[1:] = np.random.default_rng(0).permuted(orders[1:], axis=1)
    return orders
