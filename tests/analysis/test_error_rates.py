"""Seeded simulations: the tests keep their level, and the intervals cover."""

import pytest

from tests.analysis.simulation import (
    Simulation,
    falling,
    flat,
    good_partner,
    grid,
    no_partner,
    partner,
    two_arms,
    unseen,
)


@pytest.mark.parametrize("design", ["paper", "one seed", "half finished"])
def test_the_curse_test_keeps_its_level_and_intervals_cover(design):
    rates = Simulation(design).rates(800, flat, falling)
    assert rates["false curse, these languages"] <= 0.07
    assert rates["false curse, in general"] <= 0.07
    assert rates["found: the curse"] >= 0.95
    covered = {key: rate for key, rate in rates.items() if key.startswith("covered")}
    assert len(covered) == 6 and min(covered.values()) >= 0.93, covered


def test_arms_with_the_same_decline_are_rarely_told_apart():
    assert Simulation("controls").rates(400, two_arms)["false difference of arms"] <= 0.07


def test_a_planted_partner_is_found_and_none_where_there_is_none():
    rates = Simulation("paper").rates(200, partner)
    assert rates["found: a partner"] >= 0.95
    assert rates["false partner, of any pair"] <= 0.07


@pytest.mark.parametrize("design", ["paper", "target"])
def test_a_planted_partner_is_recommended_and_none_where_there_is_none(design):
    rates = Simulation(design).rates(200, no_partner, good_partner)
    assert rates["advised: the partner"] >= 0.75 and rates["advised: a partner twice as good"] >= 0.97
    assert max(rates["false advice, flat truth"], rates["false advice, a harmful partner"]) <= 0.05
    assert min(rates["covered: advised gain, flat truth"], rates["covered: advised gain, a partner"]) >= 0.92


@pytest.mark.parametrize("design", ["one seed", "controls"])
def test_the_advice_keeps_its_level_in_weak_designs(design):
    rates = Simulation(design).rates(600, no_partner, good_partner)
    assert max(rates["false advice, flat truth"], rates["false advice, a harmful partner"]) <= 0.05
    assert min(rates["covered: advised gain, flat truth"], rates["covered: advised gain, a partner"]) >= 0.95


def test_the_zero_shot_curve_and_a_grids_best_frontier_keep_their_level():
    rates = Simulation("controls").rates(300, unseen, grid)
    assert max(rates["false zero-shot trend"], rates["false curse, best on dev"]) <= 0.07
    assert rates["covered: zero-shot curve"] >= 0.93 and rates["covered: best-on-dev frontier"] >= 0.95
