"""How often the analyzer's tests and intervals are wrong, on simulated sweeps with a known truth.

`python -m tests.analysis.simulation [frontier] [advice] [other] [--seed N]` prints the tables in
docs/statistics.md.
"""

import argparse
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from raysweep.analysis import controls, partners, searches, zero_shot
from raysweep.analysis.estimate import ALPHA, Unavailable
from raysweep.analysis.frontier import Frontier
from raysweep.analysis.peak import describe_peak
from raysweep.analysis.recommendation import recommend
from tests.analysis import invented
from tests.analysis.invented import ERR, as_table, design, noisy, truth

DESIGNS = {
    "paper": {},
    "uneven noise": {},
    "one seed": {"seeds": 1},
    "half finished": {},
    "controls": {"ks": [1, 2, 3, 4, 6, 12]},
    "demo": {"n": 4, "seeds": 1, "repeats": 1},
    "target": {},
}
SLOPE = 0.025 / 8  # a decline of 0.025 between the thirds of the paper's design
PLANTED = 0.05


class Simulation:
    def __init__(self, name, seed=1):
        runs, members = invented.around(6, n=12) if name == "target" else design(**DESIGNS[name])
        self.arm = invented.arm(as_table(runs, members, np.zeros(members.shape)))
        self.target, self.partner = (6, 7) if len(self.arm.languages) > 7 else (1, 2)
        self.rng = np.random.default_rng(seed)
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
    frontier = Frontier(k, scores, ERR)
    with_own_slopes = Frontier(k, scores + simulation.rng.normal(0, 0.003, scores.shape[1]) * k[:, None], ERR)
    peak = describe_peak(frontier.ks, frontier.aggregate, ERR)
    return {
        "false curse, these languages": frontier.decline().p_above_zero() < ALPHA,
        "false curse, in general": with_own_slopes.decline_in_general().p_above_zero() < ALPHA,
        "covered: k*, flat truth": peak["last_k"] in peak["plausible_k"],
        "covered: drop, flat truth": peak["drop"]["low"] == 0,
    }


def falling(simulation):
    frontier = Frontier(simulation.arm.k, simulation.scores(SLOPE), ERR)
    cells = truth(len(simulation.arm.languages), frontier.ks, SLOPE)
    means = cells.mean(1)[frontier.complete]
    covered = holds(frontier.aggregate[frontier.complete].interval(), means)
    peak = describe_peak(frontier.ks, frontier.aggregate, ERR)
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


def _advice(simulation, scores):
    arm = simulation.arm
    advice = recommend(replace(arm, dev=scores, test=scores), arm.languages[simulation.target])
    candidate = advice["candidate"]
    return advice["evidence"], arm.languages[simulation.partner] in advice["subset"], candidate


def _with_partner(simulation, effect, slope=SLOPE):
    scores = simulation.scores(slope)
    scores[:, simulation.target] += effect * simulation.arm.trained[:, simulation.partner]
    return scores


def no_partner(simulation):
    """Company is never better than alone: all is equal, or one partner does harm."""
    evidence, _, candidate = _advice(simulation, simulation.scores())
    return {
        "false advice, flat truth": bool(evidence),
        "covered: advised gain, flat truth": holds((candidate["low"], candidate["high"]), 0),
        "false advice, a harmful partner": bool(_advice(simulation, _with_partner(simulation, -0.1, 0))[0]),
    }


def good_partner(simulation):
    _, advised, candidate = _advice(simulation, _with_partner(simulation, PLANTED))
    gain = PLANTED * (simulation.arm.languages[simulation.partner] in candidate["subset"])
    gain -= SLOPE * (len(candidate["subset"]) - 1)
    return {
        "advised: the partner": advised,
        "covered: advised gain, a partner": holds((candidate["low"], candidate["high"]), gain),
        "advised: a partner twice as good": _advice(simulation, _with_partner(simulation, 2 * PLANTED))[1],
    }


def unseen(simulation):
    """Zero-shot scores that do not depend on k, with the noise of trained ones."""
    arm = simulation.arm
    scores = noisy(~arm.trained, simulation.rng, 0, simulation.own)
    arm = replace(arm, zero_shot=pd.DataFrame(scores, columns=arm.languages))
    frontier = zero_shot.zero_shot_frontier(arm, arm.languages)
    level = truth(len(arm.languages), frontier.ks, 0).mean()
    return {
        "covered: zero-shot curve": holds(frontier.aggregate[frontier.complete].interval(), level).mean(),
        "false zero-shot trend": zero_shot.trend(frontier)["p"] < ALPHA,
    }


def grid(simulation):
    """Four equally good points and no curse. Half of a run's variance is luck that dev and test share."""

    def point(number):
        luck = simulation.scores()
        dev, test = ((luck + simulation.scores()) / 2 for _ in range(2))
        return replace(simulation.arm, name=str(number), dev=dev, test=test)

    best = searches.best_on_dev([point(number) for number in range(4)], simulation.arm.languages)
    limits = np.array([(at["low"], at["high"]) for at in best["frontier"]]).T
    return {
        "covered: best-on-dev frontier": holds(
            limits, truth(len(best["included"]), np.ones(1), 0).mean()
        ).mean(),
        "false curse, best on dev": best["curse"]["p"] < ALPHA,
    }


def print_rates(seed, sweeps, designs, *experiments):
    table = {name: Simulation(name, seed).rates(sweeps, *experiments) for name in designs}
    print("| Percent |", " | ".join(table), "|\n" + "|---" * (len(table) + 1) + "|")
    for key in sorted(table["paper"]):
        cells = (f"{100 * rates[key]:.1f} |" if key in rates else "– |" for rates in table.values())
        print("|", key, "|", *cells, flush=True)


if __name__ == "__main__":
    drawn = [name for name in DESIGNS if name != "target"]
    tables = {
        "frontier": (2000, drawn, flat, falling, two_arms, partner),
        "advice": (1000, DESIGNS, no_partner, good_partner),
        "other": (1000, drawn, unseen, grid),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for name in options.tables:
        print_rates(options.seed, *tables[name])
