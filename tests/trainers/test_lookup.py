"""The lookup table against a count made word by word."""

from collections import Counter
from itertools import chain, compress, product

import numpy as np
import pytest

from raysweep.data.corpus import Split
from raysweep.scoring import Counts
from raysweep.trainers.lookup import PooledLookup, lookup_table, score_table


def most_frequent(pairs, word):
    golds = Counter(gold for raw, gold in pairs if raw == word)
    return max(golds, key=golds.get, default=word)


@pytest.mark.parametrize("seed", range(5))
def test_every_subset_scores_as_a_plain_count_does(seed):
    rng = np.random.default_rng(seed)

    def text(tokens):  # few words and few golds, so that ties are common
        words = rng.integers(0, 25, tokens)
        return [(f"w{word}", str(rng.choice([f"w{word}", "a", "b", ""]))) for word in words]

    train, test = [text(40) for _ in range(4)], [text(30) for _ in range(4)]
    trains, tests = (list(map(Split.of, texts)) for texts in (train, test))
    subsets = np.array(list(product([False, True], repeat=4))[1:])
    for members, found in zip(subsets, PooledLookup(trains).correct(subsets, tests), strict=True):
        pooled = list(chain.from_iterable(compress(train, members)))
        expected = [sum(most_frequent(pooled, raw) == gold for raw, gold in each) for each in test]
        table = lookup_table(list(compress(trains, members)))
        assert found.tolist() == [score_table(table, split).correct for split in tests] == expected


def test_conflicts_are_ranked_by_the_tokens_that_pooling_loses():
    english = [("u", "you")] * 5 + [("r", "are")] * 2 + [("tmrw", "tomorrow")] * 9
    croatian = [("u", "u")] * 8 + [("r", "er")] * 3
    conflicts = PooledLookup([Split.of(english), Split.of(croatian)]).conflicts(["en", "hr"], 10)
    assert [(c["word"], c["pooled"], c["tokens_lost"]) for c in conflicts] == [("u", "u", 5), ("r", "er", 2)]
    assert conflicts[0]["readings"][1] == {"language": "en", "gold": "you", "tokens": 5}


def test_a_corpus_without_a_changed_word():
    split = Split.of([("a", "a")])
    lookup = PooledLookup([split, split])
    assert lookup.correct(np.array([[True, True]]), [split, split]).tolist() == [[1, 1]]
    assert (lookup.table(), lookup.conflicts(["x", "y"], 5)) == ({}, [])
    assert score_table({}, Split.of([])) == Counts(0, 0, 0)
