"""How often the analyzer's tests and intervals are wrong, on simulated sweeps with a known truth.

`python -m tests.analysis.simulation` prints the table in docs/statistics.md.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import numpy as np

from raysweep.analysis import controls, partners
from raysweep.analysis.arms import split_arms
from raysweep.analysis.estimate import ALPHA, Unavailable
from raysweep.analysis.frontier import Frontier
from raysweep.analysis.peak import describe_peak
from tests.analysis.invented import as_table, design, noisy, truth

DESIGNS = {
    "paper": {},
    "uneven noise": {},
    "one seed": {"seeds": 1},
    "half finished": {},
    "controls": {"ks": [1, 2, 3, 4, 6, 12]},
    "demo": {"n": 4, "seeds": 1, "repeats": 1},
}
SLOPE = 0.025 / 8  # a decline of 0.025 between the thirds of the paper's design
PLANTED = 0.05


class Simulation:
    def __init__(self, name):
        runs, members = design(**DESIGNS[name])
        (self.arm,) = split_arms(as_table(runs, members, np.zeros(members.shape)))
        self.rng = np.random.default_rng(1)
        self.own = np.geomspace(0.01, 0.08, 12) if name == "uneven noise" else 0.03
        if name == "half finished":
            self.arm = self.arm.select(self.rng.random(len(runs)) < 0.5)

    def scores(self, slope=0.0):
        return noisy(self.arm.trained, self.rng, slope, self.own)

    def rates(self, sweeps, *experiments):
        seen = defaultdict(list)
        for experiment in experiments:
            with suppress(Unavailable):
                for _ in range(sweeps):
                    for key, outcome in experiment(self).items():
                        seen[key].append(outcome)
        # An outcome with a value for each k counts by its worst k.
        return {key: np.mean(outcomes, 0).min() for key, outcomes in seen.items()}


def holds(limits, value):
    return (limits[0] <= value) & (value <= limits[1])


def flat(simulation):
    k, scores = simulation.arm.k, simulation.scores()
    frontier = Frontier(k, scores)
    with_own_slopes = Frontier(k, scores + simulation.rng.normal(0, 0.003, scores.shape[1]) * k[:, None])
    peak = describe_peak(frontier.ks, frontier.aggregate)
    return {
        "false curse, these languages": frontier.decline().p_above_zero() < ALPHA,
        "false curse, in general": with_own_slopes.decline_in_general().p_above_zero() < ALPHA,
        "covered: k*, flat truth": peak["last_k"] in peak["plausible_k"],
        "covered: drop, flat truth": peak["drop"]["low"] == 0,
    }


def falling(simulation):
    frontier = Frontier(simulation.arm.k, simulation.scores(SLOPE))
    cells = truth(len(simulation.arm.languages), frontier.ks, SLOPE)
    means = cells.mean(1)[frontier.complete]
    covered = holds(frontier.aggregate[frontier.complete].interval(), means)
    peak = describe_peak(frontier.ks, frontier.aggregate)
    return {
        "covered: k*, falling truth": frontier.ks[frontier.complete][0] in peak["plausible_k"],
        "covered: drop, falling truth": holds((peak["drop"]["low"], peak["drop"]["high"]), np.ptp(means)),
        "covered: frontier": covered.mean(),
        "frontier covered at its worst k": covered,
        "covered: one language": holds(frontier.cells.interval(), cells)[frontier.n > 0].mean(),
        "found: the curse": frontier.decline().p_above_zero() < ALPHA,
    }


def two_arms(simulation):
    """The same decline, one arm lower throughout, and half the variance shared by paired runs."""
    luck = simulation.scores(SLOPE)
    arms = [replace(simulation.arm, test=(luck + simulation.scores()) / 2 - shift) for shift in (0, 0.1)]
    return {"false difference of arms": controls.compare(*arms, arms[0].languages)["decline"]["p"] < ALPHA}


def partner(simulation):
    arm, scores = simulation.arm, simulation.scores(SLOPE)

    def discoveries():
        effects = partners.partner_effects(replace(arm, test=scores))
        return [(pair["target"], pair["partner"]) for pair in effects if pair["q"] < ALPHA]

    false = discoveries()
    scores[:, 6] += PLANTED * arm.trained[:, 7]
    return {
        "false partner, of any pair": bool(false),
        "found: a partner": arm.languages[6:8] in discoveries(),
    }


if __name__ == "__main__":
    table = {name: Simulation(name).rates(2000, flat, falling, two_arms, partner) for name in DESIGNS}
    print("| Percent |", " | ".join(table), "|\n" + "|---" * (len(table) + 1) + "|")
    for key in sorted(table["paper"]):
        print(
            "|",
            key,
            "|",
            *(f"{100 * rates[key]:.1f} |" if key in rates else "– |" for rates in table.values()),
        )
