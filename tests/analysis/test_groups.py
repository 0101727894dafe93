"""The best groups against brute force."""

from itertools import combinations

import numpy as np
import pytest

import raysweep
from raysweep.analysis.groups import best_choices
from tests.analysis import invented
from tests.analysis.reading import sentences


def served(merit, rows):
    return np.nan_to_num(merit[list(rows)], nan=-np.inf).max(0).clip(-1e9).sum()


@pytest.mark.parametrize("seed", range(12))
def test_equal_to_brute_force(seed):
    """Up to 12 languages, which takes several blocks; rounded scores tie, and few subsets may cover all."""
    rng = np.random.default_rng(seed)
    languages = [2, 5, 12][seed % 3]
    merit = rng.normal(0, 1, (11, languages)).round(seed % 2)
    merit[rng.random(merit.shape) < rng.choice([0.2, 0.6])] = np.nan
    found = dict(best_choices(merit))
    for m in range(1, languages + 1):
        best = max(served(merit, rows) for rows in combinations(range(11), min(m, 11)))
        if best < -1e8:
            assert m not in found
        else:
            assert len(found[m]) <= m and served(merit, found[m]) == pytest.approx(best)


def test_families_are_found_on_dev_and_reported_on_test():
    table = invented.table(n=4, per_k=6, slope=0)
    table.loc[table["subset"].isin(["da+de", "en+es"]), "dev_err"] += 0.2
    table.loc[table["subset"] == "da+en", "test_err"] += 0.3
    summary = raysweep.analyze(table)
    one, two, *more = summary["arms"]["plain"]["groups"]
    assert (one["models"], one["subsets"]) == (1, [["da", "de", "en", "es"]])
    assert [group["subsets"] for group in (two, *more)] == [[["da", "de"], ["en", "es"]]] * 3
    chosen = table[table["subset"].isin(["da+de", "en+es"])]
    assert (two["dev"], two["test"]) == pytest.approx((chosen["dev_err"].mean(), chosen["test_err"].mean()))
    assert "it takes 2 models" in sentences(summary)


def test_without_a_subset_of_all_there_is_no_single_model():
    assert [
        group["models"] for group in raysweep.analyze(invented.table(ks=[1]))["arms"]["plain"]["groups"]
    ] == [4]


def test_without_dev_scores_there_are_no_groups():
    arm = raysweep.analyze(invented.table().drop(columns="dev_err"))["arms"]["plain"]
    assert arm["groups"] is None and "chosen on dev" in arm["unavailable"]["groups"]
