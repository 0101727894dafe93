import random

import pytest
import torch

from raysweep.data.vocabulary import END, FIRST_CHARACTER, MAX_WORD, START, Vocabulary
from raysweep.model.decoding import decode
from raysweep.model.network import Network
from raysweep.study.settings import ModelSettings

VOCABULARY = Vocabulary(" abc", ("de", "en"))


def random_network(**settings):
    torch.manual_seed(3)
    network = Network(ModelSettings(width=16, layers=2, heads=2, feedforward=24, **settings), VOCABULARY)
    for adapter in network.adapters:
        torch.nn.init.normal_(adapter.up.weight, std=0.3)
    return network


@torch.no_grad()
def decode_plainly(network, word, place):
    source, previous = torch.tensor([VOCABULARY.encode(word)]), [START]
    while len(previous) <= MAX_WORD + 1:
        logits = network(source, torch.tensor([previous]), torch.tensor([place]))
        chosen = int(logits[0, -1, END:].argmax()) + END
        if chosen == END:
            break
        previous.append(chosen)
    return "".join(VOCABULARY.characters[i - FIRST_CHARACTER] for i in previous[1:])


@pytest.mark.parametrize("settings", [{}, {"language_tag": True, "adapter": 4}])
def test_equals_running_the_whole_network_for_every_character(settings):
    rng = random.Random(0)
    words = ["".join(rng.choices("abc", k=rng.choice([0, 1, 2, 4, 4, 4, 9, 32]))) for _ in range(40)]
    network = random_network(**settings)
    decoded = decode(network, VOCABULARY, words, "en")
    assert decoded == [decode_plainly(network, word, 1) for word in words]
    assert len(set(map(len, decoded))) > 2  # words must leave a batch at different times


def test_words_that_the_model_cannot_read_come_back_unchanged():
    words = ["a" * (MAX_WORD + 1), "abé", "😀"]
    assert decode(random_network(), VOCABULARY, words, "en") == words


def test_a_word_that_never_ends_is_longer_than_any_gold_and_holds_no_special_id():
    network = random_network()
    with torch.no_grad():
        network.output.bias.copy_(torch.tensor([200.0, 200, -100, 0, 100, 0, 0]))
    assert decode(network, VOCABULARY, ["b"], "de") == ["a" * (MAX_WORD + 1)]
