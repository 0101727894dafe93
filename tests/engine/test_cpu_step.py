"""The CPU's own step against the portable one, and against itself on more cores."""

import gc
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch

from raysweep.data.corpus import Corpus, Language, Split
from raysweep.engine import sizing, weights
from raysweep.engine.cpu import passes
from raysweep.engine.cpu.choice import cpu_step
from raysweep.engine.cpu.step import CpuStep
from raysweep.engine.engine import Engine
from raysweep.engine.feed import Feed, side_by_side
from raysweep.engine.layout import Layout
from raysweep.engine.lexicon import Lexicon
from raysweep.engine.portable import PortableStep
from raysweep.store import Store
from raysweep.study.settings import ModelSettings
from raysweep.tasks import get_task
from tests.engine import rig

FULL = ModelSettings(width=64, layers=2, heads=2, feedforward=72, adapter=4, language_tag=True)
ODD = ModelSettings(width=21, layers=1, heads=3, feedforward=5, dropout=0)
PRECISIONS = [torch.float32, torch.bfloat16]


def stirred(kind, model, precision=torch.float32, slots=1, lexicon=None, **options):
    lexicon = lexicon or rig.lexicon()
    step = kind(Layout(model, lexicon.corpus.vocabulary), lexicon, slots, precision, **options)
    step.state[0] = rig.stirred(step.layout)
    return step


def assert_same_gradients(step, oracle, batches, tolerance):
    losses = step.train(batches)
    torch.testing.assert_close(losses, oracle.train(batches), rtol=tolerance, atol=0)
    found, wanted = (weights.views(step.layout, one.state[1, 0]) for one in (step, oracle))
    for name in wanted:
        assert (found[name] - wanted[name]).norm() <= tolerance * wanted[name].norm(), name


@pytest.mark.parametrize(
    ("model", "words", "smoothing", "precision", "tolerance"),
    [
        (FULL, 300, 0.1, torch.float32, 1e-4),
        (FULL, 1, 0, torch.float32, 1e-4),
        (FULL, 300, 0.1, torch.bfloat16, 0.06),
        (ODD, 40, 0, torch.float32, 1e-4),
    ],
)
def test_every_gradient_is_the_portable_steps(model, words, smoothing, precision, tolerance):
    batches = side_by_side({0: rig.batches(words=words, label_smoothing=smoothing)})
    assert_same_gradients(
        stirred(CpuStep, model, precision), stirred(PortableStep, model), batches, tolerance
    )


def test_a_word_may_fill_a_tile_on_either_side():
    split = Split.of([("ab" * 31 + "c", "x"), ("a", " ".join("xyz" * 21)), ("c" * 63, " ".join("y" * 63))])
    corpus = Corpus(
        dict.fromkeys(("aa", "bb", "cc"), Language(split, split, split, "official")), get_task("g2p")
    )
    lexicon = Lexicon(corpus, torch.device("cpu"))
    assert lexicon.sizes.max() == 64
    steps = (stirred(kind, FULL, lexicon=lexicon) for kind in (CpuStep, PortableStep))
    assert_same_gradients(*steps, side_by_side({0: Feed(lexicon, rig.trial(words=9)).ahead(0)}), 1e-4)


def test_adamw_follows_the_portable_steps():
    batches = side_by_side({0: rig.batches(steps=4, words=60, lr=1e-3, warmup=2, weight_decay=5)})
    step, oracle = stirred(CpuStep, FULL), stirred(PortableStep, FULL)
    start = step.state.clone()
    step.train(batches)
    oracle.train(batches)
    for found, wanted in zip(step.state - start, oracle.state - start, strict=True):
        assert (found - wanted).norm() < 2e-3 * wanted.norm()


@pytest.mark.parametrize("precision", PRECISIONS)
def test_the_bits_depend_on_neither_cores_nor_chunks_nor_neighbours(precision):
    own, other = rig.batches(0, 3, 400), rig.batches(1, 3, 700)
    assert sizing.training_shards(48 * own.tiles.min()) > 2
    alone = stirred(CpuStep, FULL, precision)
    losses = alone.train(side_by_side({0: own}))[:, 0]
    for cores in (2, 3):
        step = stirred(CpuStep, FULL, precision, slots=2, cores=cores)
        for n in range(3):
            found = step.train(side_by_side({0: other, 1: own}).during(slice(n, n + 1)))
            assert found[0, 1, : losses.shape[1]].equal(losses[n])
        assert step.state[:, 1].equal(alone.state[:, 0])


def test_an_engine_gives_one_result_on_any_cores(tmp_path):
    trial = rig.trial(steps=6, words=100, eval_every=3).model_copy(update={"model": FULL})
    results = []
    for cores in (1, 2):
        store = Store(tmp_path / str(cores))
        engine = Engine(rig.corpus(), store, "cpu", cores=cores)
        engine.submit(trial)
        assert engine.poll(trial.id, 120).state == "done"
        engine.close()
        results.append(store.read_result(trial.id))
    assert results[0].provenance["step"].startswith("cpu ")
    assert (results[0].curve, results[0].test) == (results[1].curve, results[1].test)


@pytest.mark.parametrize("convolving", [False, True])
def test_scores_are_the_portable_steps_in_fp32(convolving, monkeypatch):
    monkeypatch.setattr(passes, "AVX512", convolving)
    step, oracle = stirred(CpuStep, FULL, torch.bfloat16, cores=2), stirred(PortableStep, FULL)
    batches = side_by_side({0: rig.batches(steps=12, words=200, lr=1e-2)})
    step.train(batches)
    oracle.state.copy_(step.state)
    cells = {0: rig.lexicon().cells(batches.marks)[0, 0]}
    found = step.mistakes(cells)[0]
    assert found.equal(oracle.mistakes(cells)[0])
    assert 0 < found.sum() < (rig.lexicon().table[2, cells[0]] > 0).sum()
    assert not step.mistakes({0: torch.zeros(64, dtype=torch.int32)})[0].any()


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", ["core.encoder.layers.0.norm1.weight", "output.bias"])
def test_nan_reaches_the_loss(name, precision):
    step = stirred(CpuStep, FULL, precision)
    weights.views(step.layout, step.state[0, 0])[name][3] = np.nan
    assert step.train(side_by_side({0: rig.batches()})).sum().isnan()


def test_a_step_takes_its_threads_with_it():
    before = set(threading.enumerate())
    step = stirred(cpu_step, FULL, cores=2)
    step.train(side_by_side({0: rig.batches(words=100)}))
    threads = set(threading.enumerate()) - before
    assert threads
    del step
    gc.collect()
    for thread in threads:
        thread.join(30)
        assert not thread.is_alive()


def test_the_demos_model_does_not_wait_for_numba():
    script = """
import sys, torch, raysweep
from raysweep.engine.lexicon import Lexicon
from raysweep.engine.selfcheck import StepMaker
plan = raysweep.plan("demo")
StepMaker(Lexicon(plan.corpus, torch.device("cpu")), print).make(plan.trials[0].model, 1)
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
