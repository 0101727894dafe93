"""How often the analyzer's tests and intervals are wrong, on simulated sweeps with a known truth.

`python -m tests.analysis.simulation` prints the table in docs/statistics.md.
"""

from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np

from raysweep.analysis import controls, partners
from raysweep.analysis.arms import split_arms
from raysweep.analysis.estimate import ALPHA
from raysweep.analysis.frontier import Frontier
from raysweep.analysis.peak import describe_peak
from tests.analysis.invented import as_table, design, noisy, truth

DESIGNS = {
    "paper": {},
    "one seed": {"seeds": 1},
    "controls": {"ks": [1, 2, 3, 4, 6, 12]},
    "half finished": {},
    "4 languages": {"n": 4, "seeds": 1, "repeats": 1},
}
SLOPE = 0.025 / 8  # a decline of 0.025 between the thirds of the paper's design


@cache
def empty_arm(name):
    runs, members = design(**DESIGNS[name])
    (arm,) = split_arms(as_table(runs, members, np.zeros(members.shape)))
    return arm.select(np.random.default_rng(0).random(len(runs)) < 0.5) if name == "half finished" else arm


def holds(limits, value):
    return (limits[0] <= value) & (value <= limits[1])


def frontier_rates(name, sweeps):
    arm, rng, seen = empty_arm(name), np.random.default_rng(1), defaultdict(list)
    n = len(arm.languages)
    for _ in range(sweeps):
        scores = noisy(arm.trained, rng)
        flat = Frontier(arm.k, scores)
        seen["curse, false"].append(flat.decline().p_above_zero() < ALPHA)
        own_slopes = rng.normal(0, 0.003, n) * arm.k[:, None]
        varied = Frontier(arm.k, scores + own_slopes)
        seen["general, false"].append(varied.decline_in_general().p_above_zero() < ALPHA)

        falling = Frontier(arm.k, noisy(arm.trained, rng, SLOPE))
        true = truth(n, falling.ks, SLOPE)
        known = true.mean(1)[falling.complete]
        seen["curse, found"].append(falling.decline().p_above_zero() < ALPHA)
        seen["frontier, covered"].append(holds(falling.aggregate[falling.complete].interval(), known))
        seen["language, covered"].append(holds(falling.cells.interval(), true)[falling.n > 0].mean())
        peak = describe_peak(falling.ks, falling.aggregate)
        seen["peak, covered"].append(falling.ks[falling.complete][0] in peak["plausible_k"])
        seen["drop, covered"].append(holds((peak["drop"]["low"], peak["drop"]["high"]), np.ptp(known)))
        level = describe_peak(flat.ks, flat.aggregate)
        seen["flat peak, covered"].append(flat.ks[flat.complete][0] in level["plausible_k"])
        seen["flat drop, covered"].append(level["drop"]["low"] == 0)
    rates = {key: np.mean(values) for key, values in seen.items()}
    return rates | {"worst k, covered": np.mean(seen["frontier, covered"], 0).min()}


def comparison_rates(name, sweeps):
    """Two arms with the same decline, one of them lower throughout, whose runs share their subsets' luck."""
    arm, rng, false = empty_arm(name), np.random.default_rng(2), []
    for _ in range(sweeps):
        luck = noisy(arm.trained, rng, SLOPE) / 2
        one, other = (replace(arm, test=luck + noisy(arm.trained, rng) / 2 - shift) for shift in (0, 0.1))
        false.append(controls.compare(one, other, arm.languages)["decline"]["p"] < ALPHA)
    return {"arms, false": np.mean(false)}


def partner_rates(name, sweeps, effect=0.03):
    """The second language helps the first by `effect`. The first's other partners are then below average."""
    arm, rng, seen = empty_arm(name), np.random.default_rng(3), defaultdict(list)
    target, partner = arm.languages[:2]
    for _ in range(sweeps):
        scores = noisy(arm.trained, rng, SLOPE)
        none = partners.partner_effects(replace(arm, test=scores))
        seen["partner, false"].append(any(pair["q"] < ALPHA for pair in none))
        scores[:, 0] += effect * arm.trained[:, 1]
        found = [pair for pair in partners.partner_effects(replace(arm, test=scores)) if pair["q"] < ALPHA]
        seen["partner, found"].append(any((p["target"], p["partner"]) == (target, partner) for p in found))
    return {key: np.mean(values) for key, values in seen.items()}


def main(sweeps=2000):
    from raysweep.analysis.estimate import Unavailable

    table = defaultdict(dict)
    for name in DESIGNS:
        for rates in (frontier_rates, comparison_rates, partner_rates):
            try:
                for key, rate in rates(name, sweeps).items():
                    table[key][name] = f"{rate:.1%}"
            except Unavailable:
                continue
    print("| |", " | ".join(DESIGNS), "|")
    for key, by_design in table.items():
        print("|", key, "|", " | ".join(by_design.get(name, "–") for name in DESIGNS), "|")


if __name__ == "__main__":
    main()
