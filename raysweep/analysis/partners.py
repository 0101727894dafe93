"""Who helps or hurts whom: regression effects, exact Shapley values, and each language's best subset."""

import numpy as np
from scipy.special import comb
from scipy.stats import false_discovery_control

from raysweep.analysis.arms import ArmResults
from raysweep.analysis.estimate import Estimate, Record, Unavailable


def partner_effects(arm: ArmResults) -> list[Record]:
    """Each partner's effect on each target's test score at the same k, relative to the average partner."""
    if len(arm.languages) < 3:
        raise Unavailable("it needs three languages, so that a target has two partners to compare")
    effects = []
    for target in arm.scored:
        column = arm.languages.index(target)
        fitted = _regress(arm, column)
        if fitted is None:
            continue
        partners = [language for language in arm.languages if language != target]
        columns = zip(partners, fitted.value, *fitted.interval(), fitted.p_two_sided(), strict=True)
        for partner, effect, low, high, p in columns:
            pair = {"target": target, "partner": partner}
            effects.append(pair | {"effect": effect, "low": low, "high": high, "p": p})
    if not effects:
        raise Unavailable("too few different subsets between k = 1 and all languages were run")
    q_values = false_discovery_control([effect["p"] for effect in effects])
    return [effect | {"q": q} for effect, q in zip(effects, q_values, strict=True)]


def _regress(arm: ArmResults, target: int) -> Estimate | None:
    """Least squares on k dummies and row-centred partner indicators, with HC3 errors."""
    rows = ~np.isnan(arm.test[:, target]) & (arm.k > 1) & (arm.k < len(arm.languages))
    # The only run at its k is fitted by its own dummy, and says nothing about partners.
    rows &= np.bincount(arm.k, rows)[arm.k] > 1
    partners = np.delete(arm.trained[rows], target, axis=1).astype(float)
    dummies = arm.k[rows, None] == np.unique(arm.k[rows])
    # Centred indicators sum to zero, so one degree is lost, and the pseudo-inverse's effects sum to zero too.
    rank = partners.shape[1] - 1 + dummies.shape[1]
    if len(partners) <= rank:
        return None
    design = np.hstack([partners - partners.mean(1, keepdims=True), dummies])
    solver = np.linalg.pinv(design.T @ design, rtol=1e-10, hermitian=True) @ design.T
    leverage = (design * solver.T).sum(1)
    if round(leverage.sum()) < rank or leverage.max() > 1 - 1e-8:
        return None
    scores = arm.test[rows, target]
    coefficients = solver @ scores
    variance = solver**2 @ ((scores - design @ coefficients) / (1 - leverage)) ** 2
    return Estimate.of(coefficients, variance, len(scores) - rank)[: partners.shape[1]]


def shapley_values(arm: ArmResults) -> list[Record]:
    """Each partner's share of what a target gains or loses between training alone and with all."""
    players = len(arm.languages) - 1
    first, means = arm.by_subset(arm.test)
    values = []
    for column, target in enumerate(arm.languages):
        known = ~np.isnan(means[:, column])
        if int(known.sum()) != 2**players:
            continue
        present = arm.trained[first][known]
        size = present.sum(1, keepdims=True) - 1
        # A coalition counts for its members and against the others, by its chance in a random order.
        others = np.where(present, size - 1, size).clip(0, max(players - 1, 0))
        weights = np.where(present, 1, -1) / (max(players, 1) * comb(max(players - 1, 0), others))
        for partner, value in zip(arm.languages, means[known, column] @ weights, strict=True):
            if partner != target:
                values.append({"target": target, "partner": partner, "value": value})
    if not values:
        raise Unavailable("they need two or more languages and a result for every subset")
    return values


def best_subsets(arm: ArmResults) -> dict[str, Record]:
    """Each language's subset with the best mean dev score, luck included."""
    first, dev = arm.by_subset(arm.dev)
    _, test = arm.by_subset(arm.test)
    subsets = arm.runs["subset"].to_numpy()
    dev[np.isnan(test)] = np.nan
    best = {}
    for column, language in enumerate(arm.languages):
        if np.isnan(dev[:, column]).all():
            continue
        row = arm.scale.best(dev[:, column])
        subset = subsets[first[row]]
        best[language] = {
            "subset": subset.split("+"),
            "runs": np.count_nonzero(subsets == subset),
            f"dev_{arm.scale.name}": dev[row, column],
            f"test_{arm.scale.name}": test[row, column],
        }
    return best
