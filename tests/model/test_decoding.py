import itertools
import random

import pytest
import torch

from raysweep.data.vocabulary import END, START, Vocabulary
from raysweep.model import decoding
from raysweep.model.decoding import Decoder
from raysweep.model.network import Network
from raysweep.study.settings import ModelSettings

VOCABULARY = Vocabulary(tuple(" abc"), ("de", "en"))
MAX_WORD = VOCABULARY.task.max_symbols
SMALL = {"width": 16, "layers": 2, "heads": 2, "feedforward": 24}


def random_network(**settings):
    """Every tensor is disturbed, so that none can be left out unnoticed."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    network = Network(ModelSettings(**SMALL, **settings), VOCABULARY).eval().requires_grad_(False)
    for tensor in network.parameters():
        tensor += 0.2 * torch.randn_like(tensor)
    return network


def decode(network, words, language, **settings):
    decoder = Decoder(network.state_dict(), ModelSettings(**SMALL, **settings), VOCABULARY)
    return decoder.decode(words, language)


def decode_plainly(network, word, place):
    source, previous = torch.tensor([VOCABULARY.encode_source(word)]), [START]
    while len(previous) <= MAX_WORD + 1:
        logits = network(source, torch.tensor([previous]), torch.tensor([place]))
        chosen = int(logits[0, -1, END:].argmax()) + END
        if chosen == END:
            break
        previous.append(chosen)
    return VOCABULARY.decode(previous)


@pytest.mark.parametrize("settings", [{}, {"language_tag": True, "adapter": 4}])
def test_equals_running_the_whole_network_for_every_character(settings, monkeypatch):
    rng = random.Random(0)
    words = ["".join(rng.choices("abc", k=rng.choice([0, 1, 2, 4, 4, 4, 9, 32]))) for _ in range(40)]
    network = random_network(**settings)
    # An untrained network says much the same everywhere. Centred, its choices turn on word and position.
    source, previous = torch.randint(END, len(VOCABULARY), (2, 50, 8))
    network.output.bias -= network(source, previous, torch.ones(50, dtype=torch.long)).mean((0, 1))
    expected = [decode_plainly(network, word, 1) for word in words]
    assert len(set(map(len, expected))) > 2  # words must leave a batch at different times
    assert decode(network, words, "en", **settings) == expected
    monkeypatch.setattr(decoding, "_BATCH_POSITIONS", 40)
    assert decode(network, words, "en", **settings) == expected


def log_probability(network, word, spelling):
    source, target = torch.tensor([VOCABULARY.encode_source(word)]), VOCABULARY.encode_target(spelling)
    logits = network(source, torch.tensor([[START, *target[:-1]]]), torch.tensor([1]))
    return float(logits[0, :, END:].log_softmax(1)[range(len(target)), torch.tensor(target) - END].sum())


def test_proposals_hold_the_word_and_the_likeliest_spelling_with_true_scores_and_bound_the_rest():
    network = random_network()
    suggestions = {"a": [], "abc": ["cb a", "é"], "bb": ["b"], "é": ["a"]}
    proposed = Decoder(network.state_dict(), ModelSettings(**SMALL), VOCABULARY).propose(suggestions, "en")
    assert set(proposed) == {"a", "abc", "bb"}
    short = ["".join(letters) for size in range(3) for letters in itertools.product(" abc", repeat=size)]
    for word, (spelled, bounds) in proposed.items():
        assert {word, max(short, key=lambda spelling: log_probability(network, word, spelling))} <= {*spelled}
        expected = {spelling: log_probability(network, word, spelling) for spelling in spelled}
        assert spelled == pytest.approx(expected, abs=1e-4)
        assert set(bounds) == set(suggestions[word]) - {"é"}
    assert proposed["abc"].bounds["cb a"] > log_probability(network, "abc", "cb a")
    assert proposed["bb"].bounds["b"] == pytest.approx(log_probability(network, "bb", "b"), abs=1e-4)


def test_words_that_the_model_cannot_read_come_back_unchanged():
    words = ["a" * (MAX_WORD + 1), "abé", "😀"]
    assert decode(random_network(), words, "en") == words


def test_a_word_that_never_ends_is_longer_than_any_gold_and_holds_no_special_id():
    network = random_network()
    network.output.bias.copy_(torch.tensor([200.0, 200, -100, 0, 100, 0, 0]))
    assert decode(network, ["b"], "de") == ["a" * (MAX_WORD + 1)]
