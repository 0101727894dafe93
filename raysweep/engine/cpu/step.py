"""Shares out a step's shards, and then its update. The numbers do not depend on the number of cores."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from raysweep.data.vocabulary import END, PAD
from raysweep.engine import dropout, sizing, weights
from raysweep.engine.cpu import shards, update
from raysweep.engine.cpu.jit import Array
from raysweep.engine.cpu.matrices import Buffers, as_array
from raysweep.engine.cpu.passes import Masks, Parts, Pass
from raysweep.engine.feed import Batches
from raysweep.engine.layout import Layout, round_up
from raysweep.engine.lexicon import Lexicon
from raysweep.engine.packing import TILE
from raysweep.engine.portable import fastest_precision
from raysweep.engine.step import dtype_name

_Result = TypeVar("_Result")


class _Core(threading.local):
    """What each thread has of its own."""

    def __init__(self, precision: torch.dtype) -> None:
        self.training, self.scoring = Buffers(precision), Buffers(torch.float32)


def _start_thread() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)


class CpuStep:
    def __init__(
        self,
        layout: Layout,
        lexicon: Lexicon,
        slots: int,
        precision: torch.dtype | None = None,
        cores: int = 1,
    ) -> None:
        threadpool_limits(1, "blas")  # how BLAS splits a product over threads could change its rounding
        self.layout, self.lexicon = layout, lexicon
        self.chunk = 4
        self.state = weights.new_state(layout, slots, lexicon.device)

        self._pool = ThreadPoolExecutor(cores, "core", _start_thread)  # its threads end when it is collected
        self._noise = dropout.noise(layout, lexicon.device)
        self._exact = [Parts(layout, flat) for flat in self.state[0]]
        self.precision = precision or fastest_precision(lexicon.device)

    @property
    def name(self) -> str:
        return f"cpu {dtype_name(self.precision)}"

    @property
    def precision(self) -> torch.dtype:
        return self._rounded.dtype

    @precision.setter
    def precision(self, precision: torch.dtype) -> None:
        """A cohort sets it for a resumed trial. The buffers take memory only as they are used."""
        layout = self.layout
        self._core = _Core(precision)
        self._rounded = torch.empty(layout.size, dtype=precision)
        self._rounded_parts = Parts(layout, self._rounded)
        gradients = self._gradients = torch.empty(sizing.MAX_SHARDS, layout.size, dtype=precision)
        # A shard that is never used takes no memory. No pass writes the gaps between tensors.
        self._gradient_parts = cache(lambda shard: Parts(layout, gradients[shard].zero_()))

    def train(self, batches: Batches) -> Tensor:
        cells = self.lexicon.cells(batches.marks).numpy()
        losses = np.zeros((*batches.tiles.shape, cells.shape[2] // TILE), np.float32)
        for slot in batches.tiles[0].nonzero()[0]:
            self._rounded.copy_(self.state[0, slot])
            for step, tiles in enumerate(batches.tiles[:, slot]):
                batch = Batches._make(field[step, slot] for field in batches)
                losses[step, slot, :tiles] = self._step(slot, cells[step, slot, : tiles * TILE], batch)
        return torch.from_numpy(losses)

    def _step(self, slot: int, cells: Array, batch: Batches) -> Array:
        layout, words = self.layout, self._words(cells)
        count = min(sizing.training_shards(words.rows), len(words))
        seeds = dropout.row_seeds(layout, torch.tensor(batch.key), len(cells) // TILE, self._noise)
        masks = Masks(seeds.flatten(1).numpy(), self._noise[TILE:].numpy(), layout.settings.dropout)
        smoothing, weight = np.float32(batch.smoothing), np.float32(batch.loss_weight)

        def gradient(index: int) -> Array:
            shard = words.shard(index, count)
            forward = Pass(layout, self._exact[slot], self._rounded_parts, shard, masks, self._core.training)
            losses = forward.backward(smoothing, weight, self._gradient_parts(index))
            return np.bincount(shard.target.origins // TILE, losses, len(cells) // TILE)

        losses = np.sum(self._each(gradient, count), axis=0)

        arrays = as_array(self._gradients[:count]), *self.state[:, slot].numpy(), as_array(self._rounded)
        settings = np.array(
            [1 - weights.BETA1, 1 - weights.BETA2, weights.EPSILON, *batch.schedule], np.float32
        )
        share = round_up(-(-layout.size // count), update.STRETCH)
        self._each(
            lambda n: update.adamw(*arrays, n * share, min((n + 1) * share, layout.size), settings), count
        )
        return losses

    def mistakes(self, cells: Mapping[int, Tensor]) -> dict[int, Tensor]:
        """Always in fp32, like an exported model."""
        return {slot: self._mistakes(self._exact[slot], rows.numpy()) for slot, rows in cells.items()}

    def _mistakes(self, exact: Parts, cells: Array) -> Tensor:
        words, wrong = self._words(cells), np.zeros(len(cells), np.bool_)
        count = min(-(-words.rows // sizing.SHARD_ROWS), len(words))

        def score(index: int) -> None:
            shard = words.shard(index, count)
            logits = Pass(self.layout, exact, exact, shard, None, self._core.scoring).logits()
            missed = (logits[:, END:].argmax(1) + END != shard.targets) & (shard.targets != PAD)
            wrong[shard.target.origins[missed]] = True

        self._each(score, count)
        return torch.from_numpy(wrong)

    def _words(self, cells: Array) -> shards.Words:
        return shards.Words(self.layout, self.lexicon.table.numpy()[:, cells])

    def _each(self, work: Callable[[int], _Result], count: int) -> list[_Result]:
        return list(self._pool.map(work, range(count)))
