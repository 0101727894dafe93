from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from raysweep.data.sampling import shares, training_tokens
from raysweep.data.vocabulary import PAD, START
from raysweep.engine import dropout, packing
from raysweep.engine.feed import SPAN, Feed
from raysweep.engine.layout import Layout
from raysweep.engine.lexicon import Rows
from raysweep.engine.packing import TILE
from raysweep.study.settings import ModelSettings
from tests.engine.rig import batches, corpus, lexicon, trial


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.integers(1, 80).flatmap(
        lambda n: st.lists(st.lists(st.integers(1, TILE), min_size=n, max_size=n), min_size=1, max_size=4)
    )
)
def test_words_never_overlap_or_cross_a_tile_and_a_batch_packs_the_same_alone(rows):
    sizes = np.array(rows, np.uint8)
    for size, start in zip(sizes, packing.first_rows(sizes), strict=True):
        used = np.concatenate([np.arange(a, a + n) for a, n in zip(start, size, strict=True)])
        assert len(set(used)) == len(used)
        assert (start // TILE == (start + size - 1) // TILE).all()
        assert (packing.first_rows(size[None])[0] == start).all()


def test_packing_wastes_less_than_a_tenth():
    batch = batches(steps=20, words=256)
    assert lexicon().sizes[batch.marks[batch.marks > 0]].sum() > 0.9 * TILE * batch.tiles.sum()


def test_packed_rows_spell_each_word_whole():
    words, pairs = lexicon().words["cc", "train"], corpus().languages["cc"].train.pairs
    marks, _ = packing.mark(words[None], lexicon().sizes[words][None])
    rows = Rows(*lexicon().table[:, lexicon().cells(marks)[0]].tolist())
    targets = 0
    for word, pair in zip(words, pairs, strict=True):
        source, target = map(corpus().vocabulary.encode_source, pair)
        first, size = marks[0].tolist().index(word), max(len(source), len(target))
        own = Rows(*(field[first : first + size] for field in rows))
        assert own.source == source + [PAD] * (size - len(source))
        assert own.target == target + [PAD] * (size - len(target))
        assert own.previous[: len(target)] == [START, *target[:-1]]
        assert own.position == list(range(size))
        assert (set(own.source_length), set(own.language)) == ({len(source)}, {2})
        targets += len(target)
    assert np.count_nonzero(rows.target) == targets


def test_an_epoch_holds_every_token_once():
    pool = Counter(
        word
        for code, language in corpus().languages.items()
        for word in lexicon().words[code, "train"][language.train.tokens]
    )
    marks = batches(steps=20, words=90).marks
    first, second = marks[:10], marks[10:]
    assert Counter(first[first > 0]) == Counter(second[second > 0]) == pool
    assert not np.array_equal(first, second)


def test_batches_are_the_same_however_a_trial_came_to_them():
    walked = Feed(lexicon(), trial(steps=3 * SPAN))
    for done in (0, SPAN, SPAN + 3):
        walked.ahead(done)
    resumed = Feed(lexicon(), trial(steps=3 * SPAN))
    for a, b in zip(walked.ahead(2 * SPAN + 7), resumed.ahead(2 * SPAN + 7), strict=True):
        assert np.array_equal(a, b)


def test_a_budget_is_shared_equally_and_a_small_languages_rest_goes_to_the_others():
    assert shares({"a": 10, "b": 500, "c": 900}, 300) == {"a": 10, "b": 145, "c": 145}
    assert shares({"a": 10, "b": 20}, 300) == {"a": 10, "b": 20}


def test_samples_nest_across_k():
    alone, among = (
        training_tokens(corpus(), subset, 120, 0)["aa"] for subset in (["aa"], ["aa", "bb", "cc"])
    )
    assert (len(alone), len(among)) == (120, 40)
    assert np.array_equal(alone[:40], among)


def test_dropout_takes_its_share_and_neighbours_are_unrelated():
    noise = dropout.noise(Layout(ModelSettings(), corpus().vocabulary), torch.device("cpu"))
    seeds = dropout.scramble(torch.arange(300, dtype=torch.int32))
    dropped = (seeds[:, None, None] * noise[:TILE, None] * noise[TILE:] < dropout.threshold(0.1)).float()
    assert dropped.mean() == pytest.approx(0.1, abs=0.001)
    # Independent draws would give each row a count with this variance.
    assert dropped.sum(2).var() == pytest.approx(dropped.shape[2] * 0.09, rel=0.15)
    for shift in [(1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 1, 1), (0, 8, 0), (0, 0, 64)]:
        assert (dropped * dropped.roll(shift, (0, 1, 2))).mean() == pytest.approx(0.01, abs=0.0004)
