"""Every step against `torch.nn.Transformer` on padded words and, with dropout, against the portable one."""

import random
from functools import cache

import numpy as np
import pytest
import torch

from raysweep.data.corpus import Corpus, Language, Split
from raysweep.data.vocabulary import END, PAD
from raysweep.engine import packing, selfcheck, weights
from raysweep.engine.feed import Feed, side_by_side
from raysweep.engine.lexicon import Lexicon
from raysweep.study.settings import ModelSettings
from raysweep.tasks import get_task
from tests.engine.rig import GPU, SMALL, STEPS, batches, lexicon, make_step, stirred, trial
from tests.engine.stock import Stock

SHAPES = {
    "paper": ModelSettings(),
    "tags and adapters": ModelSettings(width=64, layers=2, feedforward=72, language_tag=True, adapter=24),
    "wide": ModelSettings(width=256, layers=1, feedforward=96),
}
NO_DROPOUT = SMALL.model_copy(update={"dropout": 0.0})
# Each list is one cohort.
RECIPES = {
    "plain": [
        {},
        {"warmup": 2, "schedule": "linear", "weight_decay": 0},
        {"schedule": "cosine", "weight_decay": 2, "language_temperature": 5},
        {"warmup": 2, "schedule": "inverse_sqrt", "word_power": 0.5, "lr": 2e-3},
    ],
    "smoothed": [{"warmup": 3, "label_smoothing": 0.3}],
}


def words_for(step):
    """Few in fp32, or some ReLU would fall on the other side of zero. In bf16, many even that out."""
    return 256 if step.name == "fused bfloat16" else 16


def tolerance(step):
    """Of a tensor's gradient, relative to its length."""
    return 0.06 if step.name == "fused bfloat16" else 1e-4


def assert_close(layout, found, expected, tolerance):
    errors = weights.views(layout, found.cpu() - expected)
    for name, wanted in weights.views(layout, expected).items():
        assert errors[name].norm() <= tolerance * wanted.norm(), name


def assert_gradients_are_stock(step, own):
    """One step of some slots' batches."""
    step.state[0] = start = stirred(step.layout)
    losses = step.train(side_by_side(own)).sum((0, 2))
    for slot, batch in own.items():
        stock = Stock(step, start)
        loss = stock.backward(batch.marks[0], batch.smoothing.item())
        assert losses[slot].item() == pytest.approx(loss, rel=tolerance(step) / 20)
        assert_close(
            step.layout, step.state[1, slot] / (1 - weights.BETA1), stock.gradient(), tolerance(step)
        )
    assert not step.state.cpu()[:, :, start == 0].any(), "the padding of the flat vector must stay zero"


def assert_mistakes_are_stock(step, words):
    """In the last slot."""
    slot, flat = step.state.shape[1] - 1, stirred(step.layout)
    weights.views(step.layout, flat)["output.bias"][[PAD, END]] += torch.tensor([9.0, 1.2])
    step.state[0, slot] = flat
    marks, _ = packing.mark(words[None], step.lexicon.sizes[words][None])
    expected, symbols = Stock(step, flat).mistakes(marks[0])

    mistakes = step.mistakes({slot: step.lexicon.cells(marks)[0]})[slot].cpu().numpy()

    assert 0 < expected.sum() < symbols
    differing = np.add.reduceat(mistakes.astype(int), marks[0].nonzero()[0]) != expected
    assert differing.sum() <= (2 if step.name == "fused bfloat16" else 0)


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize("shape", SHAPES)
def test_loss_and_gradients_equal_the_stock_transformers(name, shape):
    step = make_step(name, SHAPES[shape].model_copy(update={"dropout": 0.0}))
    assert_gradients_are_stock(step, {0: batches(words=words_for(step))})


@pytest.mark.parametrize("name", STEPS)
def test_each_slots_label_smoothing_equals_torchs(name):
    step = make_step(name, NO_DROPOUT, slots=2)
    own = {slot: batches(slot, words=words_for(step), label_smoothing=0.1 + 0.4 * slot) for slot in (0, 1)}
    assert_gradients_are_stock(step, own)


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize("cohort", RECIPES)
def test_each_slots_recipe_follows_torchs_adamw_and_schedulers(name, cohort):
    step = make_step(name, NO_DROPOUT, slots=len(RECIPES[cohort]))
    trials = [trial(0, 4, words_for(step), **{"lr": 1e-3} | recipe) for recipe in RECIPES[cohort]]
    own = {slot: Feed(lexicon(), one).ahead(0) for slot, one in enumerate(trials)}
    start = stirred(step.layout)
    for key, view in weights.views(step.layout, start).items():
        if key.endswith("in_proj_bias"):
            view.chunk(3)[1].zero_()  # as in any trial; so the kernels need not decay the keys' biases
    step.state[0] = start

    step.train(side_by_side(own))

    for slot, one in enumerate(trials):
        expected = Stock(step, start).trained(one.train, own[slot].marks)
        # AdamW divides by a gradient's size, so the error of the smallest counts in full.
        allowed = 0.25 if tolerance(step) > 0.01 else 0.01
        assert_close(step.layout, step.state[0, slot].cpu() - start, expected - start, allowed)


@pytest.mark.parametrize("name", STEPS)
def test_mistakes_are_the_stock_transformers(name):
    step = make_step(name, SHAPES["tags and adapters"], slots=2)
    assert_mistakes_are_stock(step, lexicon().words["bb", "train"][:70])


@cache
def long_words(task_name):
    """Words that fill a tile with either side or both, or all of it but a row or two, and short ones."""
    task, rng = get_task(task_name), random.Random(0)

    def pair(source, target):
        raw, gold = ("".join(rng.choices("abcdefghij", k=length)) for length in (source, target))
        if task_name == "g2p":
            return task.pair(raw, " ".join(f"{phone}ʰ" for phone in gold))
        return task.pair(raw[1:], gold, "PST")

    lengths = [(63, 63), (63, 2), (2, 63), (62, 61), (40, 33), (5, 4), (3, 9), (2, 1)]
    splits = [Split.of(pair(*sides) for sides in lengths * (16 if GPU else 1)) for _ in range(2)]
    languages = {code: Language(*[split] * 3, "official") for code, split in zip("ab", splits, strict=True)}
    return Corpus(languages, task)


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize("task", ["g2p", "inflection"])
def test_words_of_63_symbols_a_side_train_and_score_as_in_the_stock_transformer(name, task):
    model = NO_DROPOUT.model_copy(update={"language_tag": True})
    step = make_step(name, model, words_on=lambda device: Lexicon(long_words(task), torch.device(device)))
    words, train = step.lexicon, step.lexicon.words["b", "train"]
    batch = Feed(words, trial(words=len(train)).model_copy(update={"subset": ("b",)})).ahead(0)
    assert train.all() and words.sizes[train[:3]].tolist() == [packing.TILE] * 3

    assert_gradients_are_stock(step, {0: batch})
    assert_mistakes_are_stock(step, train[:16])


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


@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_the_kernels_agree_on_a_card_with_no_copy_engine(smoothing):
    steps = [make_step("fused", SMALL, capability=(8, 9)), make_step("portable", SMALL)]
    for step in steps:
        step.state[0, 0] = stirred(step.layout)
        step.train(side_by_side({0: batches(words=words_for(steps[0]), label_smoothing=smoothing)}))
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
