"""The estimators against SciPy, and against their definitions written out slowly."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from raysweep.analysis import partners
from raysweep.analysis.correlation import correlate
from raysweep.analysis.estimate import Estimate, Unavailable, holm
from raysweep.analysis.frontier import Frontier
from raysweep.analysis.peak import describe_peak
from tests.analysis import invented
from tests.analysis.invented import ERR


def arm_of(**options):
    return invented.arm(invented.table(**options))


def test_the_variance_is_clustered_by_run():
    table = invented.table(n=6)
    arm = invented.arm(table)
    frontier = Frontier(arm.k, arm.test, ERR).aggregate
    for index, (_, rows) in enumerate(table.groupby(table["subset"].str.count(r"\+"))):
        cell = rows.groupby("language")["test_err"]
        n = cell.transform("size")
        g = (rows["test_err"] - cell.transform("mean")) / np.sqrt(n * (n - 1)) / 6
        by_run = g.groupby([rows["subset"], rows["seed"], rows["repeat"]]).sum()
        assert frontier.value[index] == pytest.approx(cell.mean().mean())
        assert frontier.variance[index] == pytest.approx((by_run**2).sum())
        assert 0.8 * (len(by_run) - 6) < frontier.df[index] <= len(by_run) - 1 + 1e-9
    assert frontier.df[[0, -1]] == pytest.approx([18 - 6, 6 - 1])


def test_with_one_language_the_curse_test_is_welchs():
    rng = np.random.default_rng(0)
    alone, together = rng.normal(0.5, 0.05, 4), rng.normal(0.45, 0.02, 9)
    decline = Frontier(np.repeat([1, 2], [4, 9]), np.r_[alone, together][:, None], ERR).decline()
    welch = stats.ttest_ind(alone, together, equal_var=False, alternative="greater")
    assert decline.p_above_zero() == pytest.approx(welch.pvalue)
    assert decline.df == pytest.approx(welch.df)


def test_the_papers_band_is_a_t_interval_across_languages():
    arm = arm_of()
    frontier = Frontier(arm.k, arm.test, ERR)
    expected = stats.ttest_1samp(frontier.means[1], 0).confidence_interval()
    assert frontier.across_languages[1].interval() == pytest.approx(tuple(expected))


def test_a_single_run_borrows_from_the_nearest_k_with_repeats():
    frontier = Frontier(np.array([1, 2, 2, 5, 5]), np.array([[0.5, 0.4, 0.42, 0.1, 0.3]]).T, ERR)
    assert frontier.borrowed[:, 0].tolist() == [True, False, False]
    assert frontier.aggregate.variance[0] == pytest.approx(np.var([0.4, 0.42], ddof=1))


def test_holms_correction():
    assert holm(np.array([0.03, np.nan, 0.01, 0.04])) == pytest.approx(
        [0.06, np.nan, 0.03, 0.06], nan_ok=True
    )


def test_the_plausible_set_and_the_drop():
    peak = describe_peak(np.array([1, 2, 3, 6]), Estimate.of([0.49, 0.5, 0.4, 0.3], 0.01**2, 30), ERR)
    assert (peak["k"], peak["plausible_k"]) == (2, [1, 2])
    assert (peak["drop"]["err"], peak["drop"]["relative"]) == pytest.approx((0.2, 0.4))
    assert 0.15 < peak["drop"]["low"] < 0.2 < peak["drop"]["high"] < 0.24


def test_a_rising_frontier_has_no_drop_and_a_negative_one_no_share():
    assert describe_peak(np.array([1, 2]), Estimate.of([0.1, 0.3], 1e-4, 9), ERR)["drop"]["high"] == 0
    assert np.isnan(
        describe_peak(np.array([1, 2]), Estimate.of([-0.1, -0.3], 1e-4, 9), ERR)["drop"]["relative"]
    )


def test_the_permutation_p_is_exact_for_few_languages():
    x, y = [0.1, 0.5, 0.2, 0.9, 0.4, 0.45], [1, 3, 1, 6, 2, 4]
    found = correlate(dict(zip("abcdef", x, strict=True)), dict(zip("abcdef", y, strict=True)))
    r = stats.pearsonr(x, y).statistic
    shuffled = [np.corrcoef(x, order)[0, 1] for order in itertools.permutations(y)]
    assert found["r"] == pytest.approx(r)
    assert found["p_permutation"] == pytest.approx(np.mean(np.abs(shuffled) >= r - 1e-9))
    assert found["spearman"] == pytest.approx(stats.spearmanr(x, y).statistic)
    assert found["leave_one_out"]["a"]["r"] == pytest.approx(stats.pearsonr(x[1:], y[1:]).statistic)


def test_no_correlation_with_a_constant():
    with pytest.raises(Unavailable, match="same k"):
        correlate({"a": 1, "b": 2, "c": 3}, {"a": 1, "b": 1, "c": 1})


def test_partner_effects_are_least_squares_with_hc3_errors():
    arm = arm_of(n=6)
    rows = arm.trained[:, 0] & (arm.k > 1) & (arm.k < 6)
    held, y = arm.trained[rows, 1:].astype(float), arm.test[rows, 0]
    # Sum-to-zero coding, which has full rank.
    design = np.hstack([held[:, :-1] - held[:, -1:], arm.k[rows, None] == np.arange(2, 6)])
    bread = np.linalg.inv(design.T @ design)
    beta = bread @ design.T @ y
    scaled = (y - design @ beta) / (1 - np.diag(design @ bread @ design.T))
    error = np.sqrt(np.diag(bread @ design.T @ np.diag(scaled**2) @ design @ bread))
    p = 2 * stats.t.sf(np.abs(beta / error), len(y) - design.shape[1])

    effects = [pair for pair in partners.partner_effects(arm) if pair["target"] == "da"]
    assert [pair["effect"] for pair in effects] == pytest.approx([*beta[:4], -beta[:4].sum()])
    assert [pair["p"] for pair in effects[:4]] == pytest.approx(p[:4])


def test_shapley_values_average_over_every_order_of_partners():
    table = invented.table(n=5, seeds=2, per_k=10)
    arm = invented.arm(table)
    worth = table[table["language"] == "en"].groupby("subset")["test_err"].mean()
    expected = dict.fromkeys(["da", "de", "es", "hr"], 0.0)
    for order in itertools.permutations(expected):
        for index, partner in enumerate(order):
            before, after = ("+".join(sorted(["en", *order[:end]])) for end in (index, index + 1))
            expected[partner] += (worth[after] - worth[before]) / 24
    values = {
        pair["partner"]: pair["value"] for pair in partners.shapley_values(arm) if pair["target"] == "en"
    }
    assert values == pytest.approx(expected)


def test_shapley_values_need_every_subset():
    with pytest.raises(Unavailable, match="every subset"):
        partners.shapley_values(arm_of(n=6, seeds=1))


def test_the_best_subset_is_chosen_on_dev_and_reported_on_test():
    arm = arm_of(slope=0.1)
    chosen = (arm.runs["subset"] == "da+de+en").to_numpy()
    dev = arm.dev.copy()
    dev[chosen, 0] = 0.99
    best = partners.best_subsets(replace(arm, dev=dev))["da"]
    assert best["subset"] == ["da", "de", "en"]
    assert best["test_err"] == pytest.approx(arm.test[chosen, 0].mean())
    assert best["test_err"] < np.nanmean(arm.test[arm.k == 1, 0])
