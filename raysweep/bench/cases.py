"""What `raysweep bench` times."""

import gc
import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field

import torch

from raysweep.bench import baselines, product
from raysweep.bench.job import Job
from raysweep.bench.words import SEVENTEEN, TWELVE, drawn_corpus
from raysweep.data.corpus import Corpus
from raysweep.engine import sizing
from raysweep.engine.estimates import Estimator
from raysweep.engine.step import device_name
from raysweep.environment import environment
from raysweep.errors import RaysweepError
from raysweep.study.settings import ModelSettings

# Each library's own switch for keeping to AVX2. They are read when it loads.
_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
}


@dataclass(frozen=True)
class Case:
    label: str
    time: Callable[[Job], float] = product.engine  # seconds a model-step
    at_once: int = sizing.GPU_SLOTS  # models on a GPU; a CPU core trains one
    model: ModelSettings = field(default_factory=ModelSettings)
    devices: tuple[str, ...] = ("cuda",)
    large_vocabulary: bool = False
    cores: int = 1
    avx2_only: bool = False

    def runs_on(self, device: str) -> bool:
        has_more = torch.backends.cpu.get_cpu_capability() == "AVX512"
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return device in self.devices and self.cores <= cores and (has_more or not self.avx2_only)

    def seconds(self, job: Job) -> float:
        if not self.avx2_only:
            return self.time(job)
        with (
            environment(**_AVX2),
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ):
            return pool.submit(self.time, job).result()


CASES = {
    "plain": Case("plain PyTorch, padded, fp32", baselines.plain, 1, devices=("cpu", "cuda")),
    "plain_8_processes": Case("the same in 8 processes", baselines.plain_shared, 8),
    "stock": Case("vmap, bf16, torch.compile, CUDA graph", baselines.stock, 16),
    "raysweep": Case("raysweep", devices=("cpu", "cuda")),
    "raysweep_2_cores": Case("raysweep, one trial on two cores", devices=("cpu",), cores=2),
    "plain_avx2": Case("plain PyTorch, with AVX2 only", baselines.plain, devices=("cpu",), avx2_only=True),
    "raysweep_avx2": Case("raysweep, with AVX2 only", devices=("cpu",), avx2_only=True),
    "raysweep_8_trials": Case("raysweep, 8 trials", at_once=8),
    "raysweep_width_64": Case("raysweep, width 64", model=ModelSettings(width=64, feedforward=256)),
    "raysweep_width_256": Case("raysweep, width 256", model=ModelSettings(width=256, feedforward=1024)),
    "raysweep_adapters": Case("raysweep, adapters", model=ModelSettings(adapter=16)),
    "raysweep_17_languages": Case("raysweep, 17 languages' characters", large_vocabulary=True),
}


@dataclass(frozen=True)
class Measurement:
    case: str
    device: str
    ms: float  # a model-step
    gflop: float  # of its matrix products, not counting padding
    notices: list[str]


def bench(data: Corpus | None, only: Sequence[str], seconds: float) -> Iterator[Measurement]:
    """Time the named cases, or all that the device can run, each for about `seconds` once it is warm."""
    gpu = torch.cuda.is_available()
    possible = [name for name, case in CASES.items() if case.runs_on("cuda" if gpu else "cpu")]
    for name in only:
        if name not in possible:
            raise RaysweepError(f"This machine has no case {name!r}. It has {', '.join(possible)}.")
    usual = data or drawn_corpus(*TWELVE)
    for name in only or possible:
        case = CASES[name]
        corpus = drawn_corpus(*SEVENTEEN) if case.large_vocabulary else usual
        job = Job(
            corpus, case.model, "cuda" if gpu else "cpu", case.at_once if gpu else 1, seconds, case.cores
        )
        ms = 1e3 * case.seconds(job)
        gflop = Estimator(corpus).step_flops(job.trial()) / 1e9
        yield Measurement(name, device_name(torch.device(job.device)), ms, gflop, job.notices)
        gc.collect()
        torch.cuda.empty_cache()
