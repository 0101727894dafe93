"""What the fused step and the portable step have in common."""

import threading
from collections.abc import Mapping
from importlib import import_module
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from raysweep.engine.feed import Batches
from raysweep.engine.layout import Layout
from raysweep.engine.lexicon import Lexicon

# Held while a CUDA graph is recorded, and by whoever frees graphs or memory, which could spoil it.
recording = threading.Lock()
_COMPILERS = {"fused": "triton", "cpu": "numba"}  # by step


class Step(Protocol):
    """Trains and scores the models in a cohort's slots. What it returns may still be in flight."""

    precision: torch.dtype  # of its products
    layout: Layout
    lexicon: Lexicon
    chunk: int  # the most steps that one call of `train` takes
    state: Tensor  # see weights.new_state; the cohort reads and writes it between calls

    @property
    def name(self) -> str: ...

    def train(self, batches: Batches) -> Tensor:
        """Returns [steps, slots, tiles]: each tile's part of the loss, 0 in an unused tile."""

    def mistakes(self, cells: Mapping[int, Tensor]) -> dict[int, Tensor]:
        """For each slot's rows (whole tiles), whether the likeliest symbol is not the target."""


def fetch(tensor: Tensor) -> NDArray[Any]:
    """Wait for a result asleep: a plain copy would spin on a core for as long as the GPU works."""
    if tensor.is_cuda:
        ready = torch.cuda.Event(blocking=True)
        ready.record()
        ready.synchronize()
    return tensor.cpu().numpy()


def dtype_name(precision: torch.dtype) -> str:
    return str(precision).removeprefix("torch.")


def provenance(step: Step) -> dict[str, str]:
    """What a result records about how it was computed."""
    recorded = {
        "device": device_name(step.lexicon.device),
        "step": step.name,
        "precision": dtype_name(step.precision),
        "torch": str(torch.__version__),
        "numpy": np.__version__,
    }
    if compiler := _COMPILERS.get(step.name.split()[0]):
        recorded[compiler] = import_module(compiler).__version__
    return recorded


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU ({torch.backends.cpu.get_cpu_capability()})"
