"""Settings chosen on dev: tuned arms, and grids."""

import numpy as np
import pandas as pd
import pytest

import raysweep
from raysweep.analysis.searches import tuned_settings
from tests.analysis import invented
from tests.analysis.reading import Page, check_figures, headlines, sentences


@pytest.mark.parametrize(
    ("value", "distribution", "edge"),
    [
        (1.2e-4, {"loguniform": [1e-4, 1e-2]}, "lower"),
        (5e-4, {"loguniform": [1e-4, 1e-2]}, None),
        (0.95, {"uniform": [0, 1]}, "upper"),
        (3, {"randint": [1, 4]}, "upper"),
        (2, {"randint": [1, 4]}, None),
        (64, {"choice": [256, 64, 128]}, "lower"),
        (64, {"choice": [64, 128]}, None),
        ("linear", {"choice": ["linear", "cosine", "constant"]}, None),
    ],
)
def test_the_edge_of_a_range(value, distribution, edge):
    (choice,) = tuned_settings({1: {"x": value}}, {"x": distribution})
    assert choice["at_edge"].get("x") == edge


def test_a_tuned_arm_is_set_against_the_plain_one(tmp_path, no_figures):
    def truth(trial, code):
        """The higher the rate, the milder the curse."""
        return 0.4 + trial.train.lr * 30 - (0.06 - trial.train.lr * 6) * (trial.k - 1)

    tuned = {
        "train": {"lr": {"choice": [0.001, 0.002, 0.01]}},
        "tune": {"samples": 12, "algorithm": "random"},
    }
    space = {"data": "demo", "arms": {"plain": {}, "tuned": tuned}}
    summary = raysweep.analyze(invented.sweep(tmp_path, space, truth=truth))
    arm = summary["arms"]["tuned"]
    assert [(choice["k"], choice["settings"]) for choice in arm["tuned"]] == [
        (k, {"lr": 0.01}) for k in (1, 2, 3, 4)
    ]
    assert arm["runs"] == summary["arms"]["plain"]["runs"] and summary["trials"]["tuning"] > 0
    text = sentences(summary)
    assert "unfinished" not in text and "lr is at the upper end at k = 1–4" in text
    assert "With lr tuned for each k, arm “tuned” shows no clear change" in text
    assert (
        "(lr chosen for each k) declines less than “plain”" in text
        and "points to the training recipe" in text
    )
    assert "lr choice [0.001, 0.002, 0.01]" in Page(tmp_path / "report/report.html").text


def test_a_table_whose_settings_follow_k_says_so():
    table = invented.table()
    summary = raysweep.analyze(table.assign(lr=0.001 * (table["subset"].str.count(r"\+") + 1)))
    assert summary["arms"]["plain"]["tuned"][2] == {"k": 3, "settings": {"lr": 0.003}, "at_edge": {}}
    assert "With its own lr at each k" in headlines(summary)


def test_a_grids_frontier_is_chosen_on_dev_and_reported_on_test():
    points = {
        lr: invented.table(seed=i, arm=f"g,lr={lr}", lr=lr) for i, lr in enumerate([0.001, 0.002, 0.004])
    }
    k = points[0.001]["subset"].str.count(r"\+") + 1
    points[0.002]["dev_err"] += 0.1 * (k <= 2)
    points[0.004]["dev_err"] += 0.1 * (k > 2)
    points[0.001]["test_err"] += 0.2
    summary = raysweep.analyze(pd.concat(points.values()))
    frontier = summary["grids"]["g"]["best_on_dev"]["frontier"]
    assert [point["settings"]["lr"] for point in frontier] == [0.002, 0.002, 0.004, 0.004]
    for index, point in enumerate(frontier):  # a clear winner owes nothing to luck
        own = summary["arms"][point["arm"]]["frontier"][index]
        assert np.array([point[key] - own[key] for key in ("err", "low")]) == pytest.approx(0, abs=1e-9)
    assert "lr is at the upper end at k = 3–4" in sentences(summary)
    assert "Findings that name no arm are of “g,lr=0.001”, which is one point of a grid" in sentences(summary)


@pytest.mark.parametrize("mirrored", [False, True])
def test_among_equal_points_the_interval_reaches_further_on_the_worse_side(mirrored):
    table = pd.concat(invented.table(seed=lr, arm=f"g,lr={lr}", lr=lr) for lr in range(4))
    summary = raysweep.analyze(invented.mirrored(table) if mirrored else table)
    point = summary["grids"]["g"]["best_on_dev"]["frontier"][1]
    own = summary["arms"][point["arm"]]["frontier"][1]
    score, better, worse = ("wer", "low", "high") if mirrored else ("err", "high", "low")
    assert (point[score], point[better]) == pytest.approx((own[score], own[better]))
    assert 1.1 < (point[worse] - point[score]) / (own[worse] - own[score]) < 1.6


def test_the_recipe_arms_answer_whether_the_curse_survives():
    paper = {"lr": 3e-4, "schedule": "constant", "word_power": 1, "language_tag": False}
    recipe = paper | {"lr": 2e-3, "schedule": "linear", "word_power": 0.5}
    arms = {
        "plain": (0.04, paper),
        "recipe": (0.02, recipe),
        "recipe_tag": (0, recipe | {"language_tag": True}),
    }
    tables = [
        invented.table(6, 3, slope, i, arm=name, **keys)
        for i, (name, (slope, keys)) in enumerate(arms.items())
    ]
    text = headlines(raysweep.analyze(pd.concat(tables)))
    assert "which points to the training recipe." in text
    assert "which points to conflicting labels or the training recipe." in text
    assert "the curse remains in “recipe”; it is not clear in “recipe_tag”." in text


def test_the_tuned_figure(tmp_path):
    grid = [invented.table(n=2, seed=lr, arm=f"default,dropout=0.1,lr={lr}", lr=lr) for lr in (1, 2)]
    raysweep.analyze(pd.concat(grid), tmp_path)
    check_figures(tmp_path, "frontier languages groups shapley tuned")


def test_a_grid_without_settings_gives_the_name_of_its_choice(tmp_path, no_figures):
    poor, good = (invented.table(seed=lr, arm=f"g,lr={lr}") for lr in (1, 2))
    raysweep.analyze(pd.concat([poor, good.eval("dev_err = dev_err + 0.2")]), tmp_path)
    assert set(pd.read_csv(tmp_path / "tables/grids.csv")["settings"]) == {"g,lr=2"}
