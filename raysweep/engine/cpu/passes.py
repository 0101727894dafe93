"""The model's forward and backward pass over one shard."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from raysweep.engine import dropout, weights
from raysweep.engine.cpu import attention, rowwise
from raysweep.engine.cpu.jit import Array
from raysweep.engine.cpu.matrices import AVX512, Buffers, Matrix, as_array, convolve, multiply
from raysweep.engine.cpu.shards import Shard, Side
from raysweep.engine.layout import Block, Layout
from raysweep.engine.packing import TILE


class Parts:
    """Views of a flat vector of weights or of their gradients, by `Network`'s names."""

    def __init__(self, layout: Layout, flat: Tensor) -> None:
        views = weights.views(layout, flat)
        self.embeddings = flat.view(-1, layout.width)[: layout.embedding_rows]
        self.vectors = {name: as_array(view) for name, view in views.items() if view.ndim == 1}
        self.matrices = {
            name.removesuffix("weight"): Matrix(view) for name, view in views.items() if view.ndim == 2
        }
        for block in layout.decoder:
            if block.kind == "cross":
                whole = views[block.inner + "weight"]
                self.matrices[block.inner + "query"] = Matrix(whole[: layout.width])
                self.matrices[block.inner + "context"] = Matrix(whole[layout.width :])


class Masks(NamedTuple):
    """What decides a step's dropout."""

    seeds: Array  # [sites, packed rows]
    noise: Array  # [columns]
    rate: float


# Given the gradient of an operation's output, writes those of its weights and passes on that of its input.
Backward = Callable[[Matrix, Parts], object]


class Pass:
    """Each operation returns its output and its backward pass. Without masks, it runs as in evaluation.

    The residual stream's gradient is one matrix, which the blocks update in place from last to first.
    """

    def __init__(
        self,
        layout: Layout,
        exact: Parts,
        rounded: Parts,
        shard: Shard,
        masks: Masks | None,
        buffers: Buffers,
    ) -> None:
        self._layout, self._shard, self._masks, self._buffers = layout, shard, masks, buffers
        self._table, self._vectors, self._matrices = exact.embeddings.numpy(), exact.vectors, rounded.matrices
        self._head = layout.width // layout.settings.heads
        ones = np.ones(max(len(shard.source.origins), len(shard.targets), _columns(layout)), np.int32)
        self._no_dropout = ones, ones, np.int32(0), np.float32(1)

        self._memory, self._encoder = self._stack(layout.encoder, shard.source)
        self._decoded, self._decoder = self._stack(layout.decoder, shard.target)
        self._logits = self._linear("output.", self._decoded, "logits")

    def logits(self) -> Array:
        return self._logits.array + self._vectors["output.bias"]

    def backward(self, smoothing: np.float32, weight: np.float32, grads: Parts) -> Array:
        """Overwrite `grads` with the weighted loss's gradient, and return each target row's loss."""
        shard, take, width = self._shard, self._buffers.take, self._layout.width
        losses = np.empty(len(shard.targets), np.float32)
        bias, d_bias = self._vectors["output.bias"], grads.vectors["output.bias"]
        rowwise.cross_entropy(self._logits.array, bias, shard.targets, smoothing, weight, losses, d_bias)
        d_decoded = take("d_decoded", self._decoded.rows, width)
        self._linear_backward("output.", self._decoded, self._logits, grads, d_decoded, add=False)

        self._d_memory = take("d_memory", self._memory.rows, width)
        self._d_memory.array.fill(0)
        # In fp32, because it adds up hundreds of rows for a common character.
        d_table = take("d_table", len(self._table), width, torch.float32)
        d_table.array.fill(0)
        for tape, d_x, side in (
            (self._decoder, d_decoded, shard.target),
            (self._encoder, self._d_memory, shard.source),
        ):
            while tape:
                tape.pop()(d_x, grads)
            rowwise.embed_backward(d_x.array, side.lines, d_table.array)
        grads.embeddings.copy_(d_table.tensor)
        return losses

    def _stack(self, blocks: list[Block], side: Side) -> tuple[Matrix, list[Backward]]:
        x = self._buffers.take(("embedded", blocks[0].index), len(side.origins), self._layout.width)
        rowwise.embed(x.array, self._table, side.lines)
        tape = []
        for block in blocks:
            operation = {"adapter": self._adapter, "norm": self._last_norm}.get(block.kind, self._residual)
            x, backward = operation(block, x, side)
            if self._masks:
                tape.append(backward)
        return x, tape

    def _residual(self, block: Block, x: Matrix, side: Side) -> tuple[Matrix, Backward]:
        inside = self._feedforward if block.kind == "feedforward" else self._attention
        hidden, inside_backward = inside(block, x, side, self._dropout(2 * block.index, side))
        branch = self._linear(block.outer, hidden, self._own(block, "branch"))
        drop = self._dropout(2 * block.index + 1, side)
        out, norm_backward = self._norm(block, x, branch, self._vectors[block.outer + "bias"], drop)

        def backward(d_x: Matrix, grads: Parts) -> None:
            d_branch = norm_backward(d_x, grads, grads.vectors[block.outer + "bias"])
            inside_backward(self._outer_backward(block, hidden, d_branch, grads), grads, d_x)

        return out, backward

    def _adapter(self, block: Block, x: Matrix, side: Side) -> tuple[Matrix, Backward]:
        hidden, inside_backward = self._feedforward(block, x, side, self._no_dropout)
        owner = np.arange(hidden.columns) // (self._layout.settings.adapter or 1)
        hidden.array *= owner == side.languages[:, None]
        out = self._linear(block.outer, hidden, ("out", block.index))
        out.tensor.add_(x.tensor)
        return out, lambda d_x, grads: inside_backward(
            self._outer_backward(block, hidden, d_x, grads), grads, d_x
        )

    def _last_norm(self, block: Block, x: Matrix, side: Side) -> tuple[Matrix, Backward]:
        nothing = self._buffers.take(self._own(block, "branch"), x.rows, x.columns)
        nothing.array.fill(0)
        out, backward = self._norm(block, x, nothing, np.zeros(x.columns, np.float32), self._no_dropout)
        return out, lambda d_x, grads: backward(d_x, grads, np.empty_like(x.array[0]))

    def _norm(
        self, block: Block, x: Matrix, branch: Matrix, bias: Array, drop: rowwise.Dropout
    ) -> tuple[Matrix, Callable[[Matrix, Parts, Array], Matrix]]:
        names = block.norm + "weight", block.norm + "bias"
        gain, shift = (self._vectors[name] for name in names)
        out, spread = (
            self._buffers.take(("out", block.index), x.rows, x.columns),
            np.empty(x.rows, np.float32),
        )
        rowwise.norm(branch.array, bias, drop, x.array, gain, shift, out.array, spread)

        def backward(d_x: Matrix, grads: Parts, d_bias: Array) -> Matrix:
            d_branch = self._buffers.take("d_branch", x.rows, x.columns)
            d_gain, d_shift = (grads.vectors[name] for name in names)
            rowwise.norm_backward(
                d_x.array, branch.array, spread, gain, drop, d_branch.array, d_bias, d_gain, d_shift
            )
            return d_branch

        return out, backward

    def _feedforward(
        self, block: Block, x: Matrix, side: Side, drop: rowwise.Dropout
    ) -> tuple[Matrix, Callable[[Matrix, Parts, Matrix], None]]:
        hidden = self._linear(block.inner, x, self._own(block, "inner"))
        rowwise.relu(hidden.array, self._vectors[block.inner + "bias"], drop)

        def backward(d_hidden: Matrix, grads: Parts, d_x: Matrix) -> None:
            rowwise.relu_backward(d_hidden.array, hidden.array, drop[-1], grads.vectors[block.inner + "bias"])
            self._linear_backward(block.inner, x, d_hidden, grads, d_x)

        return hidden, backward

    def _attention(
        self, block: Block, x: Matrix, side: Side, drop: rowwise.Dropout
    ) -> tuple[Matrix, Callable[[Matrix, Parts, Matrix], None]]:
        shard, buffers, cross, causal = (
            self._shard,
            self._buffers,
            block.kind == "cross",
            block.kind == "causal",
        )
        if cross:
            queries = self._linear(block.inner + "query", x, self._own(block, "inner"))
            context = self._linear(block.inner + "context", self._memory, self._own(block, "context"))
        else:
            queries = context = self._linear(block.inner, x, self._own(block, "inner"))
        mixed = buffers.take(self._own(block, "mixed"), x.rows, x.columns)
        inputs = (
            buffers.floats(self._own(block, "shares"), shard.pairs * self._layout.settings.heads),
            queries.array,
            context.array,
            self._vectors[block.inner + "bias"].reshape(3, -1),
            side.edges,
            (side if causal else shard.source).edges,
        )
        attention.forward(self._head)(mixed.array, *inputs, shard.places, causal, drop)

        def backward(d_mixed: Matrix, grads: Parts, d_x: Matrix) -> None:
            d_queries = buffers.take("d_queries", queries.rows, queries.columns)
            d_context = buffers.take("d_context", context.rows, context.columns) if cross else d_queries
            outputs = d_queries.array, d_context.array, grads.vectors[block.inner + "bias"].reshape(3, -1)
            attention.backward(self._head)(d_mixed.array, *inputs, causal, drop[-1], *outputs)
            if cross:
                self._linear_backward(block.inner + "query", x, d_queries, grads, d_x)
                self._linear_backward(block.inner + "context", self._memory, d_context, grads, self._d_memory)
            else:
                self._linear_backward(block.inner, x, d_queries, grads, d_x)

        return mixed, backward

    def _linear(self, name: str, x: Matrix, buffer: Hashable) -> Matrix:
        """Without the bias, which the next kernel adds."""
        matrix = self._matrices[name]
        if AVX512 and not self._masks:
            return convolve(x, matrix)
        return multiply(x, matrix.T, self._buffers.take(buffer, x.rows, matrix.rows))

    def _linear_backward(
        self, name: str, x: Matrix, d_out: Matrix, grads: Parts, d_x: Matrix, *, add: bool = True
    ) -> Matrix:
        multiply(d_out.T, x, grads.matrices[name])
        return multiply(d_out, self._matrices[name], d_x, add=add)

    def _outer_backward(self, block: Block, hidden: Matrix, d_out: Matrix, grads: Parts) -> Matrix:
        d_hidden = self._buffers.take("d_hidden", hidden.rows, hidden.columns)
        return self._linear_backward(block.outer, hidden, d_out, grads, d_hidden, add=False)

    def _own(self, block: Block, name: str) -> Hashable:
        """A buffer's name. With no backward pass to come, all blocks can share one."""
        return (name, block.index) if self._masks else name

    def _dropout(self, site: int, side: Side) -> rowwise.Dropout:
        if not self._masks:
            return self._no_dropout
        seeds, noise, rate = self._masks
        return seeds[site][side.origins], noise, np.int32(dropout.threshold(rate)), np.float32(1 / (1 - rate))


def _columns(layout: Layout) -> int:
    """The most that any dropout site or adapter has."""
    settings = layout.settings
    return max(settings.heads * TILE, *(layout.units(block) for block in layout.blocks if block.inner))
