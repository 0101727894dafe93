"""Seeded simulations: the tests keep their level, and the intervals cover."""

import pytest

from tests.analysis import simulation


@pytest.mark.parametrize("design", ["paper", "one seed", "half finished"])
def test_the_curse_test_keeps_its_level_and_intervals_cover(design):
    rates = simulation.frontier_rates(design, 600)
    assert rates["curse, false"] <= 0.07
    assert rates["general, false"] <= 0.07
    assert rates["curse, found"] >= 0.95
    for interval in ("frontier", "language", "peak", "drop", "flat peak", "flat drop"):
        assert rates[f"{interval}, covered"] >= 0.93, interval


def test_arms_with_the_same_decline_are_rarely_told_apart():
    assert simulation.comparison_rates("controls", 400)["arms, false"] <= 0.07


def test_a_planted_partner_is_found_and_none_where_there_is_none():
    rates = simulation.partner_rates("paper", 200, effect=0.05)
    assert rates["partner, found"] >= 0.95
    assert rates["partner, false"] <= 0.07
