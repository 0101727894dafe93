"""Which words a recipe draws, and at what rate. test_parity holds the steps to PyTorch's optimizer."""

from collections import Counter

import numpy as np
import pytest
import torch

from raysweep.data.corpus import Corpus, Language, Split
from raysweep.engine import recipe
from raysweep.engine.feed import SPAN, Feed
from raysweep.engine.lexicon import Lexicon
from raysweep.study.settings import TrainSettings
from raysweep.study.trial import Trial

TOKENS = {
    "big": [("a", "a")] * 81 + [("b", "c")] * 9 + [("d", "d")] * 9 + [("e", "e")],
    "small": [("f", "f")] * 4,
}
LEXICON = Lexicon(
    Corpus({code: Language(*[Split.of(tokens)] * 3, "official") for code, tokens in TOKENS.items()}),
    torch.device("cpu"),
)


def feed(budget=None, **train):
    settings = TrainSettings(max_steps=3 * SPAN, **train)
    return Feed(LEXICON, Trial(subset=tuple(TOKENS), budget=budget, train=settings, data=""))


def drawn(**settings):
    """The share of a, b, d, e, f and, last, the augmented c."""
    marks = feed(**settings).ahead(0).marks
    counts = Counter(marks[marks > 0].tolist())
    words = [*LEXICON.words["big", "train"], *LEXICON.words["small", "train"], *LEXICON.augmented["big"][1]]
    return np.array([counts[word] for word in words]) / counts.total()


@pytest.mark.parametrize(
    ("settings", "odds"),
    [
        ({}, [81, 9, 9, 1, 4, 0]),
        ({"language_temperature": 2}, [8.1, 0.9, 0.9, 0.1, 2, 0]),
        ({"word_power": 0.5}, [56.25, 18.75, 18.75, 6.25, 4, 0]),
        ({"word_power": 0, "language_temperature": 1e9}, [1, 1, 1, 1, 4, 0]),
        ({"language_temperature": 1e-9, "word_power": 1e9}, [1, 0, 0, 0, 0, 0]),
        ({"augment": 0.5}, [40.5, 4.5, 4.5, 0.5, 4, 50]),
    ],
)
def test_words_are_drawn_at_the_recipes_odds(settings, odds):
    assert drawn(**settings) == pytest.approx(np.array(odds) / sum(odds), abs=0.002)


def test_nothing_is_made_from_a_pair_beyond_the_budget():
    _, b, *_, c = drawn(budget=2, augment=0.5)
    assert b == c == 0


def test_a_trial_without_augment_reads_the_same_rows_from_a_lexicon_without_it():
    smaller = Lexicon(LEXICON.corpus, torch.device("cpu"), augment=False)
    trial = Trial(subset=tuple(TOKENS), train=TrainSettings(word_power=0.5), data="")
    whole, small = (own.table[:, own.cells(Feed(own, trial).ahead(0).marks)] for own in (LEXICON, smaller))
    assert smaller.table.shape[1] < LEXICON.table.shape[1] and whole.equal(small)


def test_weighted_batches_are_the_same_after_a_resume():
    walked, resumed = feed(word_power=0.5), feed(word_power=0.5)
    walked.ahead(0), walked.ahead(SPAN)
    assert np.array_equal(walked.ahead(2 * SPAN).marks, resumed.ahead(2 * SPAN).marks)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        ("constant", [0.5, 1, 1, 1, 1, 1]),
        ("linear", [0.5, 1, 1, 0.75, 0.5, 0.25]),
        ("cosine", [0.5, 1, 1, 0.8536, 0.5, 0.1464]),
        ("inverse_sqrt", [0.5, 1, 0.8165, 0.7071, 0.6325, 0.5774]),
    ],
)
def test_the_rate_of_each_step(schedule, rates):
    train = TrainSettings(lr=1, warmup=2, schedule=schedule)
    assert recipe.rates(train, 6, np.arange(1, 7)) == pytest.approx(rates, abs=1e-4)
