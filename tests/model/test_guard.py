"""The guard on invented languages, with a network whose proposals are known."""

import itertools
import random

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from raysweep.data.corpus import Language, Split
from raysweep.model.decoding import Proposals
from raysweep.model.evidence import Evidence, WordCounts
from raysweep.model.fitting import fit_guard
from raysweep.model.gate import Gate
from raysweep.model.guard import Guard
from raysweep.model.options import suggestions


class Network:
    """Rightly turns x into ks, though it is not sure. Is sure that q is k, wrongly."""

    def __init__(self):
        self.asked = []

    def propose(self, suggestions, language):
        self.asked += suggestions
        return {
            word: Proposals({word.replace("q", "k"): -0.1, word.replace("x", "ks"): -2.0, word: -1.0}, {})
            for word in suggestions
        }


def text(sentences, seed, gold_of=lambda word, rng: word.replace("x", "ks")):
    """A sentence starts with a capital. `ur` is `your` before `cat`, and else `you are`."""
    rng, written = random.Random(seed), []
    for _ in range(sentences):
        new = ["".join(rng.choices("abcdefxq", k=7)) for _ in range(2)]
        first, second = rng.choices(["the", "a", "it", "so"], k=2)
        ur = rng.choice([[("ur", "your"), ("cat", "cat")], *[[("ur", "you are"), ("so", "so")]] * 2])
        pairs = [(first, first.title()), (second, second), ("the", "the"), ("it", "it"), *ur, ("2", "to")]
        written.append(pairs + [(word, gold_of(word, rng)) for word in new])
    return written


def fit(dev, split=Split.of_sentences, network=None):
    language = Language(split(text(150, 0)), split(dev), Split.of([]), "official")
    saved, on_dev = fit_guard({"xx": language}, Network())
    return Guard(saved, network or Network()), on_dev["xx"]


def test_the_gates_learn_which_edits_help_and_what_the_context_says():
    guard, _ = fit(text(80, 1))
    sentences = [["the", "it", "the", "ur", "cat", "abxeq"], ["it", "a", "it", "ur", "so", "2", "abq"]]
    assert guard.predict(sentences, "xx") == [
        ["The", "it", "the", "your", "cat", "abkseq"],
        ["It", "a", "it", "you are", "so", "to", "abq"],
    ]


def test_names_numbers_unfamiliar_letters_and_harmless_words_never_reach_the_network():
    network = Network()
    guard, _ = fit(text(80, 1), network=network)
    words = ["abxe", "aTxe", "abx2", "@abx", "abxé", "xd", "abcd"]
    assert guard.predict([["so", *words]], "xx")[0][1:] == ["abkse", *words[1:]]
    assert network.asked == ["abxe"]


def test_a_dotted_capital_in_the_gold_leaves_no_loose_dot():
    network = Network()
    guard, _ = fit(text(80, 1), network=network)
    network.propose = lambda words, _: {word: Proposals({word: -9, "İbkse".lower(): 0}, {}) for word in words}
    assert guard.predict([["so", "abxe"]], "xx")[0][1] == "ibkse"


def test_text_without_sentence_breaks_is_enough():
    guard, _ = fit(text(120, 1), lambda sentences: Split.of(pair for pairs in sentences for pair in pairs))
    assert guard.predict([["it", "ur", "cat", "to", "abxeq"]], "xx")[0][1:] == ["your", "cat", "to", "abkseq"]


def test_the_training_gold_suggests_words_for_typos_accents_and_run_ons():
    pairs = [(word, word) for word in ["family", "famous", "família", "red", "sox", "red"]]
    evidence = Evidence([WordCounts.of(Split.of([*pairs, ("Pls", "Please")]))])
    expected = {"famly": "family", "Familiaaa": "Família", "redsox": "red sox", "PLS": "Please"}
    assert {word: suggestions(word, evidence, evidence) for word in expected} == {
        word: [found] for word, found in expected.items()
    }


def test_with_too_little_dev_the_table_alone_answers():
    guard, on_dev = fit([[("so", "So"), ("abx", "abks")]])
    assert guard.predict([["so", "ur", "cat", "abx"]], "xx") == [["so", "you are", "cat", "abx"]]
    assert on_dev == ["so", "abx"]


def test_the_dev_score_gains_nothing_from_gold_that_no_gate_could_foresee():
    edited = itertools.cycle(random.Random(0).sample([True, False] * 11, 22))
    dev = text(60, 1, lambda word, _: word.replace("x", "ks") if "x" in word and next(edited) else word)
    _, on_dev = fit(dev)
    pairs = [pair for sentence in dev for pair in sentence]
    unseen = [(raw, new) for (raw, _), new in zip(pairs, on_dev, strict=True) if "x" in raw]
    assert len(unseen) > 50 and sum(raw != new for raw, new in unseen) == 0


def test_a_gate_finds_the_chances_that_made_its_examples():
    rng = np.random.default_rng(0)
    features = np.column_stack([rng.normal(5, 3, 8000), np.ones(8000)])
    lead = np.diff(features[:, 0].reshape(-1, 2))[:, 0] / 3
    second = rng.random(4000) < 1 / (1 + np.exp(-lead))
    gate = Gate.fit(features, np.column_stack([~second, second]).ravel(), np.full(4000, 2))
    low, high, unheard_of = gate.scores(np.array([[3.5, 1], [6.5, 1], [6.5, 99]]))
    assert high - low == pytest.approx(1, abs=0.2) and unheard_of == pytest.approx(high)


def test_a_gate_is_the_same_on_any_number_of_threads():
    features = np.random.default_rng(0).normal(size=(4000, 80))
    second = features[1::2, 0] * features[1::2, 1] > 0
    fits = []
    for threads in (1, 2):
        with threadpool_limits(threads, "blas"):
            fits.append(
                Gate.fit(features, np.column_stack([~second, second]).ravel(), np.full(2000, 2)).layers
            )
    assert np.array_equal(*fits)
