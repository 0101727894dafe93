"""Records launches as a CUDA graph in which the weight updates branch off the backward pass."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import cycle
from typing import Any

import torch

from raysweep.engine.fused.program import compile_all
from raysweep.engine.fused.workspace import Launch

BRANCHES = 3

_recording = threading.Lock()


@cache
def _streams() -> list[torch.cuda.Stream]:
    """For recording only. They have a priority of their own so that they are never a cohort's stream too."""
    return [torch.cuda.Stream(priority=-1) for _ in range(1 + 8)]


def run_beside(launches: list[Launch], device: torch.device) -> None:
    if device.type != "cuda" or not BRANCHES:
        for launch in launches:
            launch()
        return
    trunk, used = torch.cuda.current_stream(), set()
    branches = cycle(_streams()[1 : 1 + BRANCHES])
    for launch in launches:
        stream = next(branches) if launch.aside else trunk
        if launch.aside:
            stream.wait_stream(trunk)
            used.add(stream)
        with torch.cuda.stream(stream):
            launch()
    for stream in used:
        trunk.wait_stream(stream)


class Recording:
    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work  # keeps alive the tensors that the graph points to
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(_streams()[0]):
            # Other cohorts go on using the device meanwhile.
            self._graph.capture_begin(capture_error_mode="thread_local")
            try:
                work()
            finally:
                self._graph.capture_end()

    def __call__(self) -> None:
        self._graph.replay()


def load_all(kernels: list[Any]) -> None:
    """Side by side, since Triton may build a launcher for each in C. Raises if one does not fit the card."""
    with ThreadPoolExecutor(
        os.cpu_count(), initializer=torch.cuda.set_device, initargs=[torch.cuda.current_device()]
    ) as pool:
        list(pool.map(lambda kernel: kernel._init_handles(), set(kernels)))


def record(work: Callable[[], None], launches: list[Launch]) -> Callable[[], None]:
    with _recording:
        load_all(compile_all(launches))
        return Recording(work)
