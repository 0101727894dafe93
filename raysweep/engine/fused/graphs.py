"""Compiles launches and records them as a CUDA graph."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch
import triton

from raysweep.engine.fused.program import Launch
from raysweep.engine.step import recording


def compile_all(launches: list[Launch]) -> list[Any]:
    """Compile side by side what Triton's cache lacks, and return each launch's compiled kernel."""
    with ThreadPoolExecutor(os.cpu_count()) as pool, triton.AsyncCompileMode(pool):
        kernels = [launch.kernel.warmup(grid=launch.grid, **launch.arguments) for launch in launches]
    return [kernel.result() if hasattr(kernel, "result") else kernel for kernel in kernels]


def load_all(launches: list[Launch]) -> None:
    """Side by side too: Triton may build a launcher for each in C. Raises if one does not fit the card."""
    device = torch.cuda.current_device()
    with recording, ThreadPoolExecutor(initializer=torch.cuda.set_device, initargs=(device,)) as pool:
        list(pool.map(lambda kernel: kernel[1, 1, 1], set(compile_all(launches))))  # loads, launches nothing


@cache
def _stream(device: int) -> torch.cuda.Stream:
    """For recording only. It has a priority of its own so that it is never a cohort's stream too."""
    return torch.cuda.Stream(device, priority=-1)


class Recording:
    def __init__(self, work: Callable[[], None], launches: list[Launch]) -> None:
        load_all(launches)
        self._work = work  # keeps alive the tensors that the graph points to
        self._graph = torch.cuda.CUDAGraph()
        with recording, torch.cuda.stream(_stream(torch.cuda.current_device())):
            # Other cohorts go on using the device meanwhile.
            self._graph.capture_begin(capture_error_mode="thread_local")
            try:
                work()
            finally:
                self._graph.capture_end()

    def __call__(self) -> None:
        self._graph.replay()
