import platform

import numpy as np
import pytest
import torch

import raysweep
from raysweep.bench.words import TWELVE, drawn_corpus
from raysweep.cli import forecast
from raysweep.data.corpus import Corpus, Language, Split
from raysweep.engine import estimates, sizing
from raysweep.engine.estimates import H100, Estimator, Gpu, Processor
from raysweep.engine.feed import Feed
from raysweep.engine.gpus import Card
from raysweep.engine.lexicon import Lexicon
from raysweep.engine.portable import fastest_precision
from raysweep.study.settings import ModelSettings, TrainSettings
from raysweep.study.trial import Trial

T4, A100 = Gpu("T4", (7, 5)), Gpu("A100", (8, 0))


@pytest.fixture(scope="module")
def seconds():
    corpus = drawn_corpus(1, TWELVE[1])
    estimator = Estimator(corpus)

    def of(hardware, trials=64, train=None, **model):
        trial = Trial(subset=("drawn00",), model=ModelSettings(**model), train=train or {}, data="")
        return estimator.timer([trial] * trials, hardware)(trial)

    return of


def test_a_gpu_is_timed_by_the_step_that_it_will_use(seconds):
    assert seconds(H100) == pytest.approx(8000 * 0.071e-3, rel=0.1)
    assert seconds(H100, trials=8) == pytest.approx(8000 * 0.099e-3, rel=0.1)
    assert seconds(T4) == pytest.approx(8000 * 2.5e-3, rel=0.1)
    assert seconds(H100, width=120) > 25 * seconds(H100)
    assert seconds(A100, width=256) > 25 * seconds(H100, width=256)


def test_a_core_is_timed_by_its_precision_and_scoring_and_the_cores_that_a_step_can_use(seconds):
    one, two, many = (seconds(Processor(True, cores)) for cores in (1, 2, 64))
    assert one > two == many
    assert seconds(Processor(False)) > 2 * one
    assert seconds(Processor(True), train={"eval_every": 5}) > 1.5 * one


@pytest.mark.parametrize("train", [{}, {"word_power": 0}, {"language_temperature": 5}])
def test_words_are_as_long_as_those_that_are_fed(train):
    short = Split.of([("a", "a")] * 900 + [("ab" * n, "b") for n in range(1, 11)])
    long = Split.of([("b" * 20, "a" * 30), ("a" * 40, "a")] + [("ab", "b" * 25)] * 99)
    corpus = Corpus(
        {"aa": Language(short, short, short, "official"), "bb": Language(long, long, long, "official")}
    )
    trial = Trial(subset=("aa", "bb"), train=TrainSettings(**train), data="")
    lexicon = Lexicon(corpus, torch.device("cpu"))
    marks = Feed(lexicon, trial).ahead(0).marks
    rows = lexicon.sizes[marks[marks > 0]].sum(dtype=np.int64) / len(marks)
    weights = sizing.multiplied_weights(trial.model, corpus.vocabulary)
    assert Estimator(corpus).step_flops(trial) == pytest.approx(6 * weights * rows, rel=0.03)


@pytest.mark.parametrize(
    ("gpu", "shape", "nearest"),
    [
        (H100, (120, 4), (128, 4)),
        (H100, (128, 1), (128, 2)),
        (H100, (512, 8), (256, 8)),
        (A100, (256, 4), (128, 4)),
    ],
)
def test_the_nearest_fast_shape(gpu, shape, nearest):
    found = gpu.nearest_fast(ModelSettings(width=shape[0], heads=shape[1]))
    assert (found.width, found.heads) == nearest


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86's bf16 is foretold")
def test_the_precision_that_is_foretold_is_the_one_used():
    assert estimates.this_processor().bf16 == (fastest_precision(torch.device("cpu")) == torch.bfloat16)


def shown(monkeypatch, cards, **overrides):
    monkeypatch.setattr(estimates, "listed_cards", lambda: cards)
    told = forecast.Forecast(raysweep.plan("demo", overrides=overrides))
    return "\n".join(told.lines()), told.figures()


def test_plan_names_a_cliff_and_the_card_at_hand(monkeypatch):
    text, _ = shown(monkeypatch, [], **{"model.width": 120, "model.heads": 4})
    assert "On an H100, width 120 with 4 heads gets the portable step" in text
    assert "nearest fast shape is width 128 with 4 heads" in text
    text, _ = shown(
        monkeypatch,
        [],
        **{"model.width": [24, 240], "model.heads": 4, "model.layers": 3, "train.batch_size": 4096},
    )
    assert "width 240 with 4 heads gets the portable step" in text  # the costlier of the two
    text, _ = shown(monkeypatch, [], **{"model.width": 128})
    assert "portable" not in text
    text, _ = shown(monkeypatch, [Card(580, "Tesla T4", 7.5)], **{"model.width": 128})
    assert "The Tesla T4 here has not been timed" in text
    assert "every shape gets the slower portable step" in text


def test_plan_invents_no_time_for_another_trainer(monkeypatch):
    text, figures = shown(monkeypatch, [], trainer="lookup")
    assert "no estimate" in text
    assert "Time:" not in text
    assert figures["cpu_core_seconds"] is figures["h100_seconds"] is None
    assert figures["trials_not_estimated"] > 0
