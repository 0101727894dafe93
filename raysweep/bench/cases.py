"""What `raysweep bench` times."""

import gc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch

from raysweep.bench import baselines, product
from raysweep.bench.job import Job
from raysweep.bench.words import SEVENTEEN, TWELVE, drawn_corpus
from raysweep.data.loading import load_corpus
from raysweep.engine import sizing
from raysweep.engine.step import device_name
from raysweep.errors import RaysweepError
from raysweep.study.settings import ModelSettings


@dataclass(frozen=True)
class Case:
    label: str
    time: Callable[[Job], float] = product.engine  # seconds a model-step
    at_once: int = sizing.GPU_SLOTS  # models on a GPU; a CPU core trains one
    model: ModelSettings = field(default_factory=ModelSettings)
    on_cpu: bool = False
    large_vocabulary: bool = False


CASES = {
    "plain": Case("plain PyTorch, padded, fp32", baselines.plain, 1, on_cpu=True),
    "plain_8_processes": Case("the same in 8 processes", baselines.plain_shared, 8),
    "stock": Case("vmap, bf16, torch.compile, CUDA graph", baselines.stock, 16),
    "raysweep": Case("raysweep", on_cpu=True),
    "raysweep_8_trials": Case("raysweep, 8 trials", at_once=8),
    "raysweep_width_64": Case("raysweep, width 64", model=ModelSettings(width=64, feedforward=256)),
    "raysweep_width_256": Case("raysweep, width 256", model=ModelSettings(width=256, feedforward=1024)),
    "raysweep_adapters": Case("raysweep, adapters", model=ModelSettings(adapter=16)),
    "raysweep_17_languages": Case("raysweep, 17 languages' characters", large_vocabulary=True),
}


@dataclass(frozen=True)
class Timing:
    case: str
    device: str
    ms: float  # a model-step
    gflop: float  # of its matrix products, not counting padding
    notices: list[str]


def bench(data: Path | None, only: Sequence[str], seconds: float) -> Iterator[Timing]:
    """Time the named cases, or all that the device can run, each for about `seconds` once it is warm."""
    gpu = torch.cuda.is_available()
    possible = [name for name, case in CASES.items() if gpu or case.on_cpu]
    for name in only:
        if name not in possible:
            raise RaysweepError(f"This machine has no case {name!r}. It has {', '.join(possible)}.")
    usual = load_corpus(data) if data else drawn_corpus(*TWELVE)
    for name in only or possible:
        case = CASES[name]
        corpus = drawn_corpus(*SEVENTEEN) if case.large_vocabulary else usual
        job = Job(corpus, case.model, "cuda" if gpu else "cpu", case.at_once if gpu else 1, seconds)
        ms = 1e3 * case.time(job)
        gflop = sizing.step_flops(job.trial(), corpus.vocabulary) / 1e9
        yield Timing(name, device_name(torch.device(job.device)), ms, gflop, job.notices)
        gc.collect()
        torch.cuda.empty_cache()
