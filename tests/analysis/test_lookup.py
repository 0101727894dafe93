"""The vectorized pooled lookup table against the plain one of `raysweep.scoring`."""

import itertools

import numpy as np
import pytest

from raysweep.analysis.lookup import PooledLookup
from raysweep.data.corpus import Split
from raysweep.scoring import lookup_table, score_table


@pytest.mark.parametrize("seed", range(5))
def test_every_subset_scores_as_the_plain_table_does(seed):
    rng = np.random.default_rng(seed)

    def text(tokens):  # few words and few golds, so that ties are common
        words = rng.integers(0, 25, tokens)
        return [(f"w{word}", rng.choice([f"w{word}", "a", "b", ""])) for word in words]

    train, test = [text(40) for _ in range(4)], [text(30) for _ in range(4)]
    subsets = np.array(list(itertools.product([False, True], repeat=4))[1:])
    err = PooledLookup([Split.of(each) for each in train]).err(subsets, [Split.of(each) for each in test])
    for row, members in enumerate(subsets):
        table = lookup_table([pair for each in itertools.compress(train, members) for pair in each])
        expected = [score_table(table, test[i]).err if members[i] else np.nan for i in range(4)]
        assert err[row] == pytest.approx(expected, nan_ok=True)


def test_conflicts_are_ranked_by_the_tokens_that_pooling_loses():
    english = [("u", "you")] * 5 + [("r", "are")] * 2 + [("tmrw", "tomorrow")] * 9
    croatian = [("u", "u")] * 8 + [("r", "er")] * 3
    conflicts = PooledLookup([Split.of(english), Split.of(croatian)]).conflicts(["en", "hr"], 10)
    assert [(c["word"], c["pooled"], c["tokens_lost"]) for c in conflicts] == [("u", "u", 5), ("r", "er", 2)]
    assert conflicts[0]["readings"][1] == {"language": "en", "gold": "you", "tokens": 5}


def test_a_corpus_without_a_changed_word():
    split = Split.of([("a", "a")])
    lookup = PooledLookup([split, split])
    assert np.isnan(lookup.err(np.array([[True, True]]), [split, split])).all()
    assert lookup.conflicts(["x", "y"], 5) == []
