from collections import Counter
from itertools import combinations
from math import comb

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysweep.study.design import draw_subsets


def spread(subsets, n, size):
    """The most minus the fewest times that a language (size 1) or a pair (size 2) appears."""
    met = Counter(group for subset in subsets for group in combinations(subset, size))
    counts = [met[group] for group in combinations(range(n), size)]
    return max(counts) - min(counts)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(st.data())
def test_subsets_are_distinct_and_balanced_within_and_across_seeds(data):
    n = data.draw(st.integers(1, 13))
    k = data.draw(st.integers(1, n))
    count = data.draw(st.integers(1, 40))
    so_far = []
    for seed in range(2):
        subsets = draw_subsets(n, k, count, seed)
        assert len(subsets) == len(set(subsets)) == min(count, comb(n, k))
        assert all(len(set(subset)) == k and list(subset) == sorted(subset) for subset in subsets)
        so_far += subsets
        assert spread(subsets, n, 1) <= 1
        assert spread(so_far, n, 1) <= 1


@pytest.mark.parametrize("k", range(2, 11))
def test_the_papers_pairs_meet_almost_equally_often(k):
    subsets = [subset for seed in range(3) for subset in draw_subsets(12, k, 12, seed)]
    assert spread(subsets, 12, 1) == 0
    assert spread(subsets, 12, 2) <= 2


def test_many_languages_are_sampled_not_enumerated():
    subsets = draw_subsets(60, 30, 20, 2**40)
    assert len(set(subsets)) == 20
    assert spread(subsets, 60, 1) == 0


def test_the_design_is_the_one_that_stored_sweeps_used():
    # A change here gives every user's sweep other trials.
    assert draw_subsets(6, 3, 4, 1) == [(0, 2, 4), (0, 3, 5), (1, 2, 5), (1, 3, 4)]
