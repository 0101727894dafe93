"""Both steps against `torch.nn.Transformer` on padded words, and the fused one against the portable one."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence

from raysweep.data.vocabulary import END, PAD, START
from raysweep.engine import packing, selfcheck, weights
from raysweep.engine.feed import side_by_side
from raysweep.model.network import Network
from raysweep.study.settings import ModelSettings
from tests.engine.rig import GPU, SMALL, STEPS, batches, corpus, lexicon, make_step, stirred

SHAPES = {
    "paper": ModelSettings(),
    "tags and adapters": ModelSettings(width=64, layers=2, feedforward=72, language_tag=True, adapter=24),
    "wide": ModelSettings(width=256, layers=1, feedforward=96),
}


def words_for(step):
    """Few in fp32, or some ReLU would fall on the other side of zero. In bf16, many even that out."""
    return 256 if step.name == "fused bfloat16" else 16


def tolerance(step):
    """Of a tensor's gradient, relative to its length."""
    return 0.06 if step.name == "fused bfloat16" else 1e-4


def padded(marks):
    """The words of a batch, encoded anew from the corpus."""
    vocabulary, pairs = corpus().vocabulary, {}
    for (code, name), words in lexicon().words.items():
        for word, pair in zip(words, getattr(corpus().languages[code], name).pairs, strict=True):
            pairs[word] = (*pair, vocabulary.languages.index(code))
    raws, golds, languages = zip(*(pairs[word] for word in marks[marks > 0]), strict=True)
    source, target = (
        pad_sequence([torch.tensor(vocabulary.encode_source(word)) for word in side], True, PAD)
        for side in (raws, golds)
    )
    return (source, F.pad(target[:, :-1], (1, 0), value=START), torch.tensor(languages)), target


def network_of(layout, flat):
    network = Network(layout.settings, layout.vocabulary)
    network.load_state_dict(weights.state_dict(layout, flat))
    return network


def network_loss(network, marks):
    inputs, target = padded(marks)
    return F.cross_entropy(network(*inputs).flatten(0, 1), target.flatten(), ignore_index=PAD)


def assert_close(layout, found, expected, tolerance):
    errors = weights.views(layout, found.cpu() - expected)
    for name, wanted in weights.views(layout, expected).items():
        assert errors[name].norm() <= tolerance * wanted.norm(), name


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize("shape", SHAPES)
def test_loss_and_gradients_equal_the_stock_transformers(name, shape):
    step = make_step(name, SHAPES[shape].model_copy(update={"dropout": 0.0}))
    layout, batch = step.layout, batches(words=words_for(step))
    step.state[0, 0] = start = stirred(layout)
    network = network_of(layout, start)
    loss = network_loss(network, batch.marks[0])
    loss.backward()
    gradient = weights.flatten(layout, {key: value.grad for key, value in network.named_parameters()})

    found = step.train(side_by_side({0: batch})).sum().item()

    assert found == pytest.approx(loss.item(), rel=tolerance(step) / 20)
    assert_close(layout, step.state[1, 0] / (1 - weights.BETA1), gradient, tolerance(step))


@pytest.mark.parametrize("name", STEPS)
def test_steps_follow_torchs_adamw(name):
    step = make_step(name, SMALL.model_copy(update={"dropout": 0.0}))
    layout, batch = step.layout, batches(steps=3, words=words_for(step), lr=1e-3)
    step.state[0, 0] = start = stirred(layout)
    network = network_of(layout, start)
    optimizer = torch.optim.AdamW(network.parameters(), 1e-3)
    for marks in batch.marks:
        optimizer.zero_grad()
        network_loss(network, marks).backward()
        # The keys' biases have no gradient but rounding noise, which AdamW would blow up.
        for key, value in network.named_parameters():
            if key.endswith("in_proj_bias"):
                value.grad.chunk(3)[1].zero_()
        optimizer.step()

    step.train(side_by_side({0: batch}))

    expected = weights.flatten(layout, network.state_dict())
    # AdamW divides by a gradient's size, so the error of the smallest counts in full.
    assert_close(
        layout, step.state[0, 0].cpu() - start, expected - start, 0.25 if tolerance(step) > 0.01 else 0.01
    )
    assert not step.state[:, 0].cpu()[:, start == 0].any(), "the padding of the flat vector must stay zero"


@pytest.mark.parametrize("name", STEPS)
def test_mistakes_are_the_stock_transformers(name):
    step = make_step(name, SHAPES["tags and adapters"], slots=2)
    step.state[0, 1] = flat = stirred(step.layout)
    weights.views(step.layout, flat)["output.bias"][[PAD, END]] += torch.tensor([9.0, 1.2])
    step.state[0, 1] = flat
    words = lexicon().words["bb", "train"][None, :70]
    marks, _ = packing.mark(words, lexicon().sizes[words])
    inputs, target = padded(marks[0])
    wrong = network_of(step.layout, flat).eval()(*inputs)[..., END:].argmax(-1) + END != target
    expected = (wrong & (target != PAD)).sum(1).numpy()

    mistakes = step.mistakes({1: step.lexicon.cells(marks)[0]})[1].cpu().numpy()

    assert 0 < expected.sum() < (target != PAD).sum()
    differing = np.add.reduceat(mistakes.astype(int), marks[0].nonzero()[0]) != expected
    assert differing.sum() <= (2 if step.name == "fused bfloat16" else 0)


@pytest.mark.parametrize("name", STEPS)
def test_with_dropout_every_slot_equals_the_portable_step_alone(name):
    model = SHAPES["tags and adapters"].model_copy(update={"dropout": 0.2, "layers": 1})
    step = make_step(name, model, slots=3)
    own = {0: batches(0, words=words_for(step)), 2: batches(1, words=words_for(step) + 14)}
    for slot in range(3):
        step.state[0, slot] = stirred(step.layout, slot)

    step.train(side_by_side(own))

    for slot, batch in own.items():
        alone = make_step("portable", model)
        alone.state[0, 0] = stirred(step.layout, slot)
        alone.train(side_by_side({0: batch}))
        assert_close(step.layout, step.state[1, slot], alone.state[1, 0], tolerance(step))
    assert step.state[0, 1].cpu().equal(stirred(step.layout, 1)), "an empty slot must not change"


def test_the_kernels_agree_on_a_card_with_no_copy_engine():
    steps = [make_step("fused", SMALL, capability=(8, 9)), make_step("portable", SMALL)]
    for step in steps:
        step.state[0, 0] = stirred(step.layout)
        step.train(side_by_side({0: batches(words=words_for(steps[0]))}))
    assert_close(step.layout, steps[0].state[1, 0], steps[1].state[1, 0], tolerance(steps[0]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter meets the NaNs
def test_a_fused_slots_numbers_do_not_depend_on_its_place_or_its_neighbours():
    model, words, steps = (ModelSettings(), 256, 60) if GPU else (SMALL, 12, 2)
    alone, crowded = make_step("fused", model), make_step("fused", model, slots=24 if GPU else 2)
    last = crowded.state.shape[1] - 1
    alone.state[0], crowded.state[0] = stirred(alone.layout), stirred(alone.layout)
    crowded.state[0, 0] = torch.nan
    # The neighbours need more rows, so that the workspace grows.
    own = {slot: batches(1 + slot, steps, 2 * words + 40) for slot in range(last)} | {
        last: batches(0, steps, words)
    }

    expected = alone.train(side_by_side({0: own[last]}))[:, 0]
    found = crowded.train(side_by_side(own))[:, last]

    assert crowded.state[:, last].equal(alone.state[:, 0])
    assert found[:, : expected.shape[1]].equal(expected)


def test_the_self_check_tells_a_wrong_or_unsteady_step_from_a_right_one(monkeypatch):
    step = make_step("portable", SMALL, slots=3)
    train = step.train

    def checked(harm):
        def one_by_one(batches):
            for slot in range(3):
                train(batches._replace(tiles=batches.tiles * (np.arange(3) == slot)))
            harm(step.state[1])

        monkeypatch.setattr(step, "train", one_by_one)
        return selfcheck.disagreement(step)

    assert checked(lambda means: None) is None
    assert "gradient of characters.weight is off by 20" in checked(lambda means: means.mul_(1.2))
    assert "did not repeat" in checked(lambda means: means[2].mul_(1.001))


@pytest.mark.gpu
def test_the_fused_step_passes_its_self_check():
    assert selfcheck.check_device() is None


@pytest.mark.gpu
def test_a_shape_that_the_kernels_do_not_serve_gets_the_portable_step_and_a_notice():
    notices = []
    step = selfcheck.StepMaker(lexicon("cuda"), notices.append).make(ModelSettings(width=48), 2)
    assert step.name.startswith("portable")
    assert "takes a width of" in notices[0]
