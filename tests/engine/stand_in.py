"""A GPU that is not there: enough of `torch.cuda` for the engine, with "cuda" tensors held on the CPU."""

import time
import weakref
from types import SimpleNamespace

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from raysweep.engine import selfcheck
from raysweep.engine.portable import PortableStep


class OnTheCpu(TorchFunctionMode):
    """Like a stream, it holds for the thread that enters it."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        def moved(value):
            return torch.device("cpu") if isinstance(value, torch.device) else value

        return function(*map(moved, args), **{name: moved(value) for name, value in (kwargs or {}).items()})


class StandInStep(PortableStep):
    """Takes the fused step's part. It trains slot by slot, so that no slot's bits depend on another."""

    name = "fused stand-in"

    def __init__(self, gpu, layout, lexicon, slots):
        super().__init__(layout, lexicon, slots, torch.float32)
        self.gpu, self.chunk = gpu, 2

    def train(self, batches):
        batches = self.gpu.before_step(self, batches)
        losses = torch.zeros(*batches.tiles.shape, batches.tiles.max())
        if self.gpu.idle:
            time.sleep(0.02)
            return losses
        for slot in batches.tiles[0].nonzero()[0]:
            own = np.arange(batches.tiles.shape[1]) == slot
            losses += super().train(batches._replace(tiles=batches.tiles * own))[..., : losses.shape[2]]
        return losses


class StandInGpu:
    """An H100, until a test changes it."""

    def __init__(self, monkeypatch):
        self.capability, self.memory = (9, 0), 80 * 2**30
        self.lost = self.idle = False  # if idle, steps compute nothing
        self.before_step = lambda step, batches: batches
        self.made = []  # for each step so far, its slots and a weak reference to it
        stream = SimpleNamespace(query=self._answer, synchronize=self._answer)
        cuda = {
            "Stream": lambda: stream,
            "current_stream": lambda: stream,
            "default_stream": lambda: stream,
            "stream": lambda _: OnTheCpu(),
            "empty_cache": self._answer,
            "get_device_name": lambda _: "Stand-in",
            "get_device_capability": lambda _: self.capability,
            "get_device_properties": lambda _: SimpleNamespace(total_memory=self.memory),
            "is_bf16_supported": lambda **_: False,
        }
        for name, function in cuda.items():
            monkeypatch.setattr(torch.cuda, name, function)
        monkeypatch.setattr(selfcheck, "fused_step", lambda *arguments: self.make_step(*arguments))

    def make_step(self, layout, lexicon, slots):
        step = StandInStep(self, layout, lexicon, slots)
        self.made.append((slots, weakref.ref(step)))
        return step

    def slots(self):
        """Of each step that still holds memory."""
        return sorted(slots for slots, step in self.made if step())

    def _answer(self):
        if self.lost:
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
