import json
import subprocess
import sys

import numpy as np
import pytest
import torch

from raysweep.bench import baselines, cases
from raysweep.bench.job import Job
from raysweep.bench.words import TWELVE, drawn_corpus
from raysweep.engine import sizing
from raysweep.engine.step import device_name
from raysweep.study.settings import ModelSettings


def bench(*arguments):
    command = [sys.executable, "-m", "raysweep", "bench", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_bench_times_the_engine_beside_plain_pytorch():
    done = bench("--only", "plain", "--only", "raysweep", "--seconds", "0.1", "--json")
    found = json.loads(done.stdout)
    assert found["device"]
    assert list(found["ms_per_model_step"]) == ["plain", "raysweep"]
    assert all(ms > 0 for ms in found["ms_per_model_step"].values())


@pytest.mark.skipif(not cases.CASES["raysweep_avx2"].runs_on("cpu"), reason="needs a CPU with AVX-512")
def test_an_avx2_case_runs_without_avx512():
    case = cases.Case("which instructions", device_name, avx2_only=True)
    assert case.seconds(torch.device("cpu")) == "CPU (AVX2)"


def test_an_unknown_case_is_refused_with_the_list():
    done = bench("--only", "fast")
    assert done.returncode == 1
    assert "It has plain" in done.stderr
    assert "Traceback" not in done.stderr


def test_drawn_words_cost_what_real_ones_do():
    corpus = drawn_corpus(*TWELVE)
    train = corpus.languages["drawn00"].train
    assert 256 * np.mean([len(train.pairs[i][0]) + 1 for i in train.tokens]) == pytest.approx(1410, rel=0.03)
    assert sizing.parameters(ModelSettings(), corpus.vocabulary) == pytest.approx(1.49e6, rel=0.01)


def test_the_stock_recipe_trains_each_of_its_models():
    job = Job(
        drawn_corpus(1, 8),
        ModelSettings(width=8, layers=1, heads=2, feedforward=8, dropout=0.01),
        "cpu",
        2,
        1,
    )
    step = baselines.ensemble_step(job, backend="aot_eager")
    losses = [step() for _ in range(12)]
    assert (losses[-1] < losses[0]).all()
