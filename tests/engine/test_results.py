"""What the engine records, against words that are decoded one by one, and against the first release."""

from collections import Counter
from dataclasses import astuple
from functools import partial

import pytest
import safetensors.torch
import torch

from raysweep.data.corpus import Corpus, Language, Split
from raysweep.data.loading import load_corpus
from raysweep.data.vocabulary import END, START
from raysweep.engine.checkpoints import Saver
from raysweep.engine.cohort import Cohort
from raysweep.engine.cpu.step import CpuStep
from raysweep.engine.evaluation import Evaluator
from raysweep.engine.layout import Layout
from raysweep.engine.lexicon import Lexicon
from raysweep.engine.portable import PortableStep
from raysweep.engine.run import Run
from raysweep.model.network import Network
from raysweep.scoring import Counts
from raysweep.store import Store
from raysweep.study.settings import ModelSettings, TrainSettings
from raysweep.study.trial import NUMERICS, Trial
from raysweep.tasks import get_task
from raysweep.trainers.history import History

DEMO = load_corpus("demo")
A, B, C, _ = DEMO.vocabulary.languages
MODEL = ModelSettings(width=32, layers=1, heads=2, feedforward=64)


def train(folder, trial, corpus=DEMO, precision=torch.float32, stop_at=None, kind=PortableStep):
    store, lexicon = Store(folder), Lexicon(corpus, torch.device("cpu"))
    saver, run = Saver(store, print), Run(trial, keep_weights=True)
    step = kind(Layout(trial.model, corpus.vocabulary), lexicon, 1, precision)
    cohort = Cohort(step, Evaluator(lexicon), saver, 600)
    cohort.admit(run)
    while cohort.members:
        run.dropped = stop_at is not None and run.progress.step >= stop_at
        cohort.advance()
    saver.close()
    return store.read_result(trial.id), store.read_weights(trial.id)


def trial_of(steps, **fields):
    settings = TrainSettings(max_steps=steps, eval_every=steps // 4, batch_size=32, lr=5e-3)
    return Trial(**{"subset": (A, B), "model": MODEL, "train": settings, "data": ""} | fields)


def decoder(weights, vocabulary):
    network = Network(MODEL, vocabulary).eval()
    network.load_state_dict(safetensors.torch.load(weights))

    @torch.no_grad()
    def decode(raw):
        if not (source := vocabulary.encode_source(raw)):
            return vocabulary.task.unanswered(raw)
        ids = [START]
        while ids[-1] != END and len(ids) <= vocabulary.positions:
            logits = network(torch.tensor([source]), torch.tensor([ids]), torch.zeros(1))
            ids.append(END + int(logits[0, -1, END:].argmax()))
        return vocabulary.decode(ids)

    return decode


@pytest.mark.parametrize("kind", [PortableStep, CpuStep])
def test_the_golden_loss_curve(tmp_path, kind):
    """These are the first release's. If they move by more than rounding, stored trials need new ids."""
    result, _ = train(tmp_path, trial_of(40), kind=kind)
    assert NUMERICS == 1
    assert [point.loss for point in result.curve] == pytest.approx(
        [1.97104, 1.31439, 1.03758, 0.78666], rel=2e-4
    )


def test_errors_and_zero_shot_scores_are_those_of_decoding(tmp_path):
    result, weights = train(tmp_path, trial_of(300, zero_shot=(C,)))
    decode = decoder(weights, DEMO.vocabulary)
    known = {raw for code in (A, B) for raw, _ in DEMO.languages[code].train.pairs}
    assert all(list(point.dev) == [A, B] for point in result.curve)
    assert list(result.dev) == list(result.test) == [A, B, C]
    kinds = Counter()
    for code in (A, C):
        split, found = DEMO.languages[code].test, {True: Counter(), False: Counter()}
        for (raw, gold), count in zip(split.pairs, split.counts.tolist(), strict=True):
            said = decode(raw)
            kind = (
                "right" if said == gold else "broken" if raw == gold else "missed" if said == raw else "wrong"
            )
            found[raw in known].update({"tokens": count, "changed": count * (raw != gold), kind: count})
        names = ("tokens", "changed", "missed", "wrong", "broken")
        assert astuple(result.errors[code]) == tuple(tuple(own[n] for n in names) for own in found.values())
        assert result.test[code].correct == found[True]["right"] + found[False]["right"]
        kinds += found[True] + found[False]
    assert min(kinds["missed"], kinds["wrong"], kinds["broken"]) > 0


def test_outside_normalization_a_word_that_cannot_be_read_is_wrong(tmp_path):
    known = [("ab", "a bʰ"), ("b", "bʰ"), ("a", "a")]
    test = Split.of([*known, ("z", "z"), ("a" * 64, "a")])
    corpus = Corpus({"xx": Language(Split.of(known), Split.of(known), test, "official")}, get_task("g2p"))
    result, _ = train(tmp_path, trial_of(100, subset=("xx",), task="g2p"), corpus)
    assert (result.test["xx"].wer, result.errors) == (2 / 5, None)


@pytest.mark.parametrize("kind", [PortableStep, CpuStep])
def test_a_trial_begun_in_fp32_stays_in_it_on_a_cpu_with_bf16(tmp_path, kind):
    run = partial(train, trial=trial_of(20), kind=kind)
    whole = run(tmp_path / "whole")
    assert run(tmp_path / "resumed", stop_at=7) == (None, None)
    assert run(tmp_path / "resumed", precision=torch.bfloat16) == whole
    fresh, _ = run(tmp_path / "fresh", precision=torch.bfloat16)
    assert (whole[0].provenance["precision"], fresh.provenance["precision"]) == ("float32", "bfloat16")


@pytest.mark.parametrize(
    ("fields", "best"),
    [({}, 2), ({"target": "a"}, 1), ({"task": "g2p"}, 2), ({"task": "g2p", "target": "a"}, 1)],
)
def test_early_stopping_follows_the_target_and_the_tasks_metric(fields, best):
    history, trial = History(), Trial(subset=("a", "b"), data="", **fields)
    for history.step, (a, b) in enumerate([(6, 1), (5, 5), (1, 2)], 1):
        history.evaluated(trial, {"a": Counts(10, 10, a), "b": Counts(10, 10, b)})
    assert history.best(trial).step == best
