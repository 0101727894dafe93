import threading

import pytest
import safetensors.torch
import torch

from raysweep.data.loading import load_corpus
from raysweep.engine import sizing
from raysweep.engine.cohort import Cohort
from raysweep.engine.engine import Engine
from raysweep.engine.selfcheck import StepMaker
from raysweep.model.network import Network
from raysweep.scoring import Counts
from raysweep.store import Store
from raysweep.study.settings import ModelSettings, TrainSettings
from raysweep.study.trial import Trial
from raysweep.trainers.history import History

CORPUS = load_corpus("demo")
LANGUAGES = CORPUS.vocabulary.languages
TINY = ModelSettings(width=16, layers=1, heads=2, feedforward=16)


class Bench:
    """Engines on one device, each with a store of its own."""

    def __init__(self, folder, device):
        self.folder, self.device, self.engines = folder, device, []
        self.model, self.steps = (ModelSettings(), 1200) if device == "cuda" else (TINY, 60)

    def trial(self, seed=0, k=2, **train):
        train = {"max_steps": self.steps, "eval_every": self.steps // 3, "batch_size": 32, "lr": 1e-3} | train
        return Trial(subset=LANGUAGES[:k], seed=seed, model=self.model, train=TrainSettings(**train), data="")

    def engine(self, name, **options):
        store = Store(self.folder / name)
        self.engines.append(Engine(CORPUS, store, self.device, **options))
        return self.engines[-1], store

    def run(self, name, *trials):
        engine, store = self.engine(name)
        for trial in trials:
            engine.submit(trial)
        return [engine.poll(trial.id, 300) for trial in trials], store


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def bench(request, tmp_path):
    made = Bench(tmp_path, request.param)
    yield made
    for engine in made.engines:
        engine.close()


def outcome(store, trial):
    result = store.read_result(trial.id)
    assert result.provenance["step"].startswith("fused") == (result.provenance["device"][:3] != "CPU")
    return result, store.read_weights(trial.id)


def test_a_trial_is_bit_identical_alone_among_others_and_resumed(bench, monkeypatch):
    trial = bench.trial()
    _, alone = bench.run("alone", trial)
    count = 20 if bench.device == "cuda" else 2
    others = [
        bench.trial(
            seed, 1 + seed % 4, max_steps=7 * seed + bench.steps // 2, eval_every=bench.steps // 4 + seed
        )
        for seed in range(1, 1 + count)
    ]
    _, crowded = bench.run("crowded", *others, trial)

    engine, resumed = bench.engine("resumed")
    advance, dropped = Cohort.advance, threading.Event()

    def advance_then_drop(cohort):
        taken = advance(cohort)
        if any(member.history.step > bench.steps // 3 for member in cohort.members.values()):
            engine.drop(trial.id)
            dropped.set()
        return taken

    with monkeypatch.context() as patch:
        patch.setattr(Cohort, "advance", advance_then_drop)
        engine.submit(trial)
        assert dropped.wait(300)
        engine.close()
    assert resumed.read_result(trial.id) is None
    engine, _ = bench.engine("resumed")
    engine.submit(trial)
    engine.poll(trial.id, 300)

    assert 0 < engine.stats()["model_steps"] < bench.steps * 2 / 3
    assert outcome(alone, trial) == outcome(crowded, trial) == outcome(resumed, trial)
    assert resumed.read_checkpoint(trial.id) is None


def test_a_torn_checkpoint_only_costs_time(bench):
    trial = bench.trial()
    _, clean = bench.run("clean", trial)
    Store(bench.folder / "torn").write_checkpoint(trial.id, b"\x10\0\0\0\0\0\0\0{")
    _, torn = bench.run("torn", trial)
    assert outcome(torn, trial) == outcome(clean, trial)


def test_a_trial_stops_early_and_keeps_its_best_weights(bench):
    every = bench.steps // 6
    patient = bench.trial(max_steps=100_000, eval_every=every, patience=2 * every, lr=3e-3)
    _, store = bench.run("early", patient)
    result, weights = outcome(store, patient)
    assert result.steps == result.best_step + 2 * every

    # The same trial, ended at the best step.
    cut = bench.trial(max_steps=result.best_step, eval_every=result.best_step, lr=3e-3)
    _, store = bench.run("early", cut)
    short, short_weights = outcome(store, cut)
    assert (short.dev, short.test, short_weights) == (result.dev, result.test, weights)
    Network(bench.model, CORPUS.vocabulary).load_state_dict(safetensors.torch.load(weights))


def test_a_trial_that_diverges_fails_for_good_and_spares_the_others(bench):
    good = bench.trial()
    _, alone = bench.run("alone", good)
    (bad, *_), store = bench.run("mixed", bench.trial(1, lr=1e30), bench.trial(2), good)
    assert (bad.state, bad.retry) == ("failed", False)
    assert "NaN" in bad.cause
    assert outcome(store, good) == outcome(alone, good)


def test_running_out_of_memory_fails_one_shape_which_can_then_be_retried(bench, monkeypatch):
    big = bench.trial(max_steps=5).model_copy(update={"model": TINY.model_copy(update={"feedforward": 24})})
    make = StepMaker.make

    def short_of_memory(maker, model, slots, smoothed):
        if model == big.model:
            raise torch.OutOfMemoryError("tried to allocate 9 GiB")
        return make(maker, model, slots, smoothed)

    with monkeypatch.context() as patch:
        patch.setattr(StepMaker, "make", short_of_memory)
        (failed, spared), _ = bench.run("full", big, bench.trial())
    assert (failed.state, failed.retry, spared.state) == ("failed", True, "done")
    assert failed.cause.startswith("out of memory")
    bench.engines[-1].submit(big)
    assert bench.engines[-1].poll(big.id, 300).state == "done"


def test_a_language_with_no_changed_word_does_not_sway_early_stopping():
    history, trial = History(), Trial(subset=("a", "b"), data="")
    for step, (right, unchanged) in enumerate([(93, 10), (95, 0), (94, 100)], 1):
        history.step = step
        history.evaluated(trial, {"a": Counts(100, 10, right), "b": Counts(100, 0, unchanged)})
    assert history.best(trial).step == 2


@pytest.mark.parametrize("model", [ModelSettings(), ModelSettings(width=48, language_tag=True, adapter=5)])
def test_the_planners_count_of_parameters_is_the_networks(model):
    network = Network(model, CORPUS.vocabulary)
    assert sizing.parameters(model, CORPUS.vocabulary) == sum(p.numel() for p in network.parameters())
