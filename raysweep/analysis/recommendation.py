"""What to train for one language, and how sure that is.

The best of many dev scores is mostly luck. So each subset's score is shrunk towards what its size and its
partners predict, by as much as the runs show to be noise, and company is advised only on evidence.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from raysweep.analysis.arms import ArmResults
from raysweep.analysis.estimate import ALPHA, ROUNDING, Estimate, Floats, Record, Unavailable

LIKELY = 0.8  # the chance of beating alone that a subset needs if it is clearly better than its like
_FEWEST_DEGREES = 2
# The variances that are tried for the effects of partners and of k, and for what is peculiar to a subset.
# Each is in units of the variance between runs.
_EFFECT_VARIANCES = (0.003, 0.03, 0.3, 3, 30, 3000)
_SUBSET_VARIANCES = (0, 0.3, 2, 30)


class _Shrunk(NamedTuple):
    """What the subsets truly score. Their covariance is `loadings @ loadings.T + diag(own)`."""

    means: Floats
    loadings: Floats
    own: Floats
    noise: float  # the variance between runs

    def variance(self, subset: int) -> float:
        return (self.loadings[subset] ** 2).sum() + self.own[subset]

    def variances_against(self, subset: int) -> Floats:
        """Of each subset's difference from this one."""
        variances = ((self.loadings - self.loadings[subset]) ** 2).sum(1) + self.own + self.own[subset]
        variances[subset] = 0
        return variances


def recommend(arm: ArmResults, language: str, dev_words: int | None = None) -> Record:
    """`dev_words` is how many words a dev score is a share of, if that is known."""
    column = arm.languages.index(language)
    runs = np.flatnonzero(~np.isnan(arm.dev[:, column]))
    if not len(runs):
        raise Unavailable("it is chosen on dev, and there is no dev score")
    _, first, subset = np.unique(arm.subset_numbers[runs], return_index=True, return_inverse=True)
    members = arm.trained[runs[first]]
    if members[0].sum() > 1:
        raise Unavailable(f"no run trained on {language} by itself")
    if len(members) == 1:
        raise Unavailable(f"no run trained on {language} with a partner")

    merit = arm.scale.sign * arm.dev[runs, column]
    n = np.bincount(subset)
    means = np.bincount(subset, merit) / n
    squares = np.bincount(subset, (merit - means[subset]) ** 2)
    if squares.sum() < ROUNDING**2:  # a trainer without randomness: its repeats are no further evidence
        n = np.ones_like(n)
    df = n.sum() - 2
    if df < _FEWEST_DEGREES:
        raise Unavailable("there are too few runs to tell a gain from noise")
    partners = np.delete(members[1:], column, axis=1)
    shrunk = _shrink(partners, means[1:], n[1:], squares.sum(), df)

    def difference(value: float, variance: float) -> Estimate:
        # Two models differ on at least this share of the dev words, and each such word is a toss of a coin.
        return Estimate.of(value, variance + (abs(value) / dev_words if dev_words else 0), df)

    sizes = partners.sum(1)
    pick = _smallest_near_best(shrunk, sizes)
    noise_alone = max(shrunk.noise, squares[0] / max(n[0] - 1, 1)) / n[0]
    gain = difference(shrunk.means[pick] - means[0], shrunk.variance(pick) + noise_alone)
    chance = 1 - float(gain.p_above_zero())
    like = np.flatnonzero(sizes == sizes[pick])
    typical = like[np.argsort(shrunk.means[like], kind="stable")[(len(like) - 1) // 2]]
    lead = difference(shrunk.means[pick] - shrunk.means[typical], shrunk.variances_against(pick)[typical])
    stands_out = lead.p_above_zero() < ALPHA / partners.shape[1]
    evidence = (
        "clear" if gain.interval()[0] > ROUNDING else "likely" if stands_out and chance >= LIKELY else None
    )

    def measured(index: int) -> Record:
        rows = runs[subset == index]
        test = arm.test[rows, column]
        return {
            "subset": arm.members(rows[0]),
            "runs": len(rows),
            "dev": arm.dev[rows, column].mean(),
            "test": np.nan if np.isnan(test).all() else np.nanmean(test),
        }

    candidate = measured(pick + 1) | gain.record("gain") | {"chance": chance}
    return {
        "subset": candidate["subset"] if evidence else [language],
        "evidence": evidence,
        "subsets_tried": len(partners),
        "candidate": candidate,
        "alone": measured(0),
    }


def _smallest_near_best(shrunk: _Shrunk, sizes: NDArray[np.intp]) -> int:
    """The smallest subset within a standard error of the best, so that no partner is there by luck."""
    best = int(np.argmax(shrunk.means))
    near = np.flatnonzero(
        shrunk.means + np.sqrt(shrunk.variances_against(best)) >= shrunk.means[best] - ROUNDING
    )
    return int(near[np.lexsort((-shrunk.means[near], sizes[near]))[0]])


def _shrink(
    partners: NDArray[np.bool_], means: Floats, n: NDArray[np.intp], squares: float, df: int
) -> _Shrunk:
    """A linear mixed model, with the variances that make the scores likeliest.

    A subset's score is a level, a random walk over log k, an effect for each partner, and a part of its own.
    `squares` is the sum of squares between the runs of equal subsets.
    """
    k = partners.sum(1) + 1
    levels = np.unique(k)
    walk = (k[:, None] >= levels[1:]) * np.sqrt(np.diff(np.log(levels)))
    design = np.hstack([np.ones((len(k), 1)), walk, partners - partners.mean(1, keepdims=True)])
    centred = means - means.mean()

    def fits(of_subset: float) -> tuple[float, tuple]:
        spread = of_subset + 1 / n
        weighted = design.T / spread
        gram, moments, total = weighted @ design, weighted @ centred, centred**2 @ (1 / spread) + squares
        tried = []
        for variances in product(_EFFECT_VARIANCES, repeat=2):
            prior = np.repeat(variances, [walk.shape[1], partners.shape[1]])
            factor = cho_factor(gram + np.diag([0, *1 / prior]), check_finite=False)
            effects = cho_solve(factor, moments, check_finite=False)
            noise = max(total - effects @ moments, ROUNDING**2) / df
            volume = np.log(spread).sum() + np.log(prior).sum() + 2 * np.log(factor[0].diagonal()).sum()
            deviance = round(volume + df * np.log(noise), 6)  # a tie goes to the most shrinkage
            tried.append((deviance, (of_subset, np.triu(factor[0]), effects, noise)))
        return min(tried, key=lambda fit: fit[0])

    # Without repeats, what is peculiar to a subset cannot be told from noise, and counts as noise.
    candidates = _SUBSET_VARIANCES if squares >= ROUNDING**2 else (0,)
    _, (of_subset, root, effects, noise) = min(map(fits, candidates), key=lambda fit: fit[0])
    predicted = design @ effects
    kept = of_subset / (of_subset + 1 / n)  # of a subset's distance from the prediction
    loadings = np.sqrt(noise) * (1 - kept)[:, None] * (design @ np.linalg.inv(root))
    shrunk = means.mean() + predicted + kept * (centred - predicted)
    return _Shrunk(shrunk, loadings, noise * of_subset * (1 - kept), noise)
