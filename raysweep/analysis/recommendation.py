"""What to train for one language, and how sure that is.

The best of many dev scores is mostly luck. So each subset's score is shrunk towards what its size and its
partners predict, by as much as the runs show to be noise, and company is advised only on evidence.
"""

from itertools import compress, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from raysweep.analysis.arms import ArmResults
from raysweep.analysis.estimate import ALPHA, ROUNDING, Estimate, Floats, Record, Unavailable

LIKELY = 0.8  # the chance of beating alone that a subset needs if one of its partners clearly helps
_FEWEST_DEGREES = 2
_MOST_KNOTS = 16  # values of k at which the curve over k may bend
# The variances that are tried for the effects of k and of partners, and for what is peculiar to a subset.
# Each is in units of the variance between runs. Were the partners' coarser, the fit would reach a value
# between two of them by understating that unit.
_WALK_VARIANCES = (0.003, 0.03, 0.3, 3, 30, 3000)
_PARTNER_VARIANCES = (0.003, 0.03, 0.1, 0.3, 1, 3, 10, 30, 3000)
_SUBSET_VARIANCES = (0, 0.3, 2, 30)
_FEWEST_REPEATS = 8  # runs beyond each subset's first, to tell what is peculiar to a subset from noise


class _Shrunk(NamedTuple):
    """What the subsets truly score. Their covariance is `loadings @ loadings.T + diag(own)`."""

    means: Floats
    loadings: Floats
    own: Floats
    noise: float  # the variance between runs
    df: float  # of that variance
    effects: Floats  # of the partners
    errors: Floats  # their covariance is `errors @ errors.T`

    def variance(self, subset: int) -> float:
        return (self.loadings[subset] ** 2).sum() + self.own[subset]

    def leads(self) -> tuple[Floats, Floats]:
        """Each partner's effect less the median partner's, and the variance of that."""
        median = np.argsort(self.effects, kind="stable")[len(self.effects) // 2]
        return self.effects - self.effects[median], ((self.errors - self.errors[median]) ** 2).sum(1)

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
    if n.sum() - 2 < _FEWEST_DEGREES:
        raise Unavailable("there are too few runs to tell a gain from noise")
    met = members.any(0) & ~members[0]
    partners, others = members[1:, met], list(compress(arm.languages, met))
    shrunk = _shrink(partners, means[1:], n, squares.sum())

    def difference(value: Floats | float, variance: Floats | float) -> Estimate:
        # Two models differ on at least this share of the dev words, and each such word is a toss of a coin.
        return Estimate.of(value, variance + (np.abs(value) / dev_words if dev_words else 0), shrunk.df)

    pick = _smallest_near_best(shrunk, partners.sum(1))
    # Shrinking leaves some luck in the best of many, so the pick's own error is widened as for all of them.
    widening = (ndtri(ALPHA / 2 / len(partners)) / ndtri(ALPHA / 2)) ** 2
    noise_alone = max(shrunk.noise, squares[0] / max(n[0] - 1, 1)) / n[0]
    gain = difference(shrunk.means[pick] - means[0], widening * shrunk.variance(pick) + noise_alone)
    chance = 1 - float(gain.p_above_zero())
    leads = difference(*shrunk.leads())
    helping = partners[pick] & (leads.p_above_zero() < ALPHA / partners.shape[1])
    evidence = "likely" if helping.any() and chance >= LIKELY else None
    evidence = "clear" if gain.interval()[0] > ROUNDING else evidence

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
    # Shrinking can hide a gain that the design is too small to show, so the measured one bounds it above.
    unshrunk = difference(means[pick + 1] - means[0], shrunk.noise / n[pick + 1] + noise_alone)
    candidate["high"] = max(candidate["high"], float(unshrunk.interval()[1]))
    return {
        "subset": candidate["subset"] if evidence else [language],
        "evidence": evidence,
        "helping": [code for code, helps in zip(others, helping, strict=True) if helps],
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


def _shrink(partners: NDArray[np.bool_], means: Floats, n: NDArray[np.intp], squares: float) -> _Shrunk:
    """A linear mixed model, with the variances that make the scores likeliest.

    A subset's score is a level, a random walk over log k, an effect for each partner, and a part of its own.
    `n` counts the runs of each subset, alone first, and `squares` is the sum of squares within them.
    """
    log_k = np.log(partners.sum(1) + 1)
    knots = np.unique(log_k)
    if len(knots) > _MOST_KNOTS:
        knots = np.linspace(knots[0], knots[-1], _MOST_KNOTS)
    walk = np.clip(log_k[:, None] - knots[:-1], 0, np.diff(knots)) / np.sqrt(np.diff(knots))
    design = np.hstack([np.ones((len(means), 1)), walk, partners])
    centred, df = means - means.mean(), n.sum() - 2
    # For each variance that is taken to matter: the deviance at which a t test of one term passes.
    penalty = df * np.log1p(stdtrit(df - 1, ALPHA / 2) ** 2 / (df - 1))

    variances = np.array(list(product(_WALK_VARIANCES, _PARTNER_VARIANCES)))
    priors = np.repeat(variances, [walk.shape[1], partners.shape[1]], axis=1)
    precisions = np.pad(1 / priors, ((0, 0), (1, 0)))[:, None] * np.eye(design.shape[1])  # the level is free

    def fit(of_subset: float) -> tuple[float, float, Floats, Floats, float]:
        """The best pair of effect variances, all tried at once."""
        spread = of_subset + 1 / n[1:]
        weighted = design.T / spread
        posteriors, moments = weighted @ design + precisions, weighted @ centred
        effects = np.linalg.solve(posteriors, moments)
        noise = np.maximum((centred**2 / spread).sum() + squares - effects @ moments, ROUNDING**2) / df
        volume = np.log(spread).sum() + np.log(priors).sum(1) + np.linalg.slogdet(posteriors).logabsdet
        claims = (of_subset > 0) + (variances > variances[0]).sum(1)
        deviance = (volume + df * np.log(noise) + penalty * claims).round(6)
        best = np.argmin(deviance)
        return deviance[best], of_subset, posteriors[best], effects[best], noise[best]

    # A few repeats may agree by chance, and every other run's luck would then pass for its subset's merit.
    fits = map(fit, _SUBSET_VARIANCES if (n - 1).sum() >= _FEWEST_REPEATS else (0,))
    _, of_subset, posterior, effects, noise = min(fits, key=lambda each: each[0])
    spread = of_subset + 1 / n[1:]
    predicted, kept = design @ effects, of_subset / spread  # of a subset's distance from the prediction
    inverse = np.linalg.inv(np.linalg.cholesky(posterior, upper=True))
    whitened = design @ inverse
    fitted = (kept + (1 - kept) * (whitened**2).sum(1) / spread).sum()  # the degrees of freedom used up
    return _Shrunk(
        means=means.mean() + predicted + kept * (centred - predicted),
        loadings=np.sqrt(noise) * (1 - kept)[:, None] * whitened,
        own=noise * of_subset * (1 - kept),
        noise=noise,
        df=max(n.sum() - 1 - fitted, 1),
        effects=effects[-partners.shape[1] :],
        errors=np.sqrt(noise) * inverse[-partners.shape[1] :],
    )
