"""The attention blocks. A tile holds whole words, so each row finds all of its keys in its own tile."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from raysweep.engine import packing
from raysweep.engine.fused import linear, norm
from raysweep.engine.fused.norm import end_block, end_block_backward, end_vectors, output_seeds
from raysweep.engine.fused.tiles import (
    LOG2_E,
    TILE,
    Batch,
    Models,
    Place,
    column_seeds,
    kept,
    locate,
    matrix_row,
    row_seeds,
    vector,
)
from raysweep.engine.fused.workspace import Launch, Workspace, pieces
from raysweep.engine.layout import Block


@triton.jit
def _visible(batch: Batch, row: tl.tensor, causal: tl.tensor) -> tl.tensor:
    """[query, key]: a word's source, or its target up to the query."""
    rows = tl.arange(0, TILE)
    position = tl.load(batch.position + row + rows)
    length = tl.where(causal != 0, position + 1, tl.load(batch.source_length + row + rows))
    return (rows[None, :] - (rows - position)[:, None]).to(tl.uint32) < length.to(tl.uint32)[:, None]


@triton.jit
def _project(
    models: Models, place: Place, slot: tl.tensor, x: tl.tensor, piece: tl.tensor, unit: tl.tensor
) -> tl.tensor:
    bias = vector(models, slot, place.inner_bias + unit, piece.shape[0])
    return (tl.dot(x, piece.T) + bias[None, :]).to(x.dtype)


@triton.jit
def _softmax(q: tl.tensor, k: tl.tensor, visible: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Its numerators, and one over its denominator."""
    SCALE: tl.constexpr = LOG2_E * q.shape[1] ** -0.5
    scores = tl.where(visible, tl.dot(q, k.T), float("-inf"))
    numerators = tl.exp2(scores * SCALE - (tl.max(scores, 1) * SCALE)[:, None])
    return numerators, 1 / tl.sum(numerators, 1)


@triton.jit(do_not_specialize=["causal"])
def attention_forward(
    batch: Batch,
    models: Models,
    place: Place,
    matrices: tl.tensor_descriptor,  # pieces [HEAD, WIDTH]
    xs: tl.tensor_descriptor,  # this and the next three: pieces [TILE, WIDTH]
    memories: tl.tensor_descriptor,  # None in self-attention
    ys: tl.tensor_descriptor,
    standards: tl.tensor_descriptor,
    precisions: tl.tensor,
    mixes: tl.tensor_descriptor,  # pieces [TILE, HEAD] of the heads' outputs; None in scoring
    qkvs: tl.tensor_descriptor,
    causal: int,
    WIDTH: tl.constexpr,
    HEAD: tl.constexpr,
    STAGES: tl.constexpr,
) -> None:
    row, slot = locate(batch, TILE)
    if slot < 0:
        return
    inner, outer = matrix_row(models, slot, place.inner, WIDTH), matrix_row(models, slot, place.outer, WIDTH)
    visible, seeds = _visible(batch, row, causal), row_seeds(batch, slot, place.salt, row, TILE)
    vectors, last_seeds = end_vectors(models, place, slot, WIDTH), output_seeds(batch, place, slot, row, TILE)
    x = xs.load([row, 0])
    context = x if memories is None else memories.load([row, 0])
    branch = tl.zeros((TILE, WIDTH), tl.float32)
    for head in tl.range(WIDTH // HEAD, num_stages=STAGES):
        unit = head * HEAD
        k = tl.dot(context, matrices.load([inner + WIDTH + unit, 0]).T).to(x.dtype)
        v = _project(
            models, place, slot, context, matrices.load([inner + 2 * WIDTH + unit, 0]), 2 * WIDTH + unit
        )
        q = _project(models, place, slot, x, matrices.load([inner + unit, 0]), unit)
        if qkvs is not None:
            qkvs.store([row, unit], q)
            qkvs.store([row, WIDTH + unit], k)
            qkvs.store([row, 2 * WIDTH + unit], v)
        shares, factor = _softmax(q, k, visible)
        if mixes is not None:
            shares = tl.where(kept(batch, seeds, column_seeds(batch, head * TILE, TILE)), shares, 0.0)
            factor *= batch.scale
        mix = (tl.dot(shares.to(x.dtype), v) * factor[:, None]).to(x.dtype)
        if mixes is not None:
            mixes.store([row, unit], mix)
        branch = tl.dot(mix, matrices.load([outer + unit, 0]), branch)
    end_block(batch, vectors, last_seeds, row, x, branch, ys, standards, precisions)


@triton.jit(do_not_specialize=["causal"])
def attention_backward(
    batch: Batch,
    models: Models,
    place: Place,
    matrices: tl.tensor_descriptor,
    xs: tl.tensor_descriptor,
    memories: tl.tensor_descriptor,
    gradients: tl.tensor,
    standards: tl.tensor,
    precisions: tl.tensor,
    sums: tl.tensor,
    d_branches: tl.tensor_descriptor,
    d_projections: tl.tensor_descriptor,  # pieces [TILE, HEAD] of the gradients of q, k and v, side by side
    dxs: tl.tensor_descriptor,
    qkvs: tl.tensor_descriptor,
    causal: int,
    WIDTH: tl.constexpr,
    HEAD: tl.constexpr,
    SPLIT: tl.constexpr,
) -> None:
    row, slot = locate(batch, TILE)
    if slot < 0:
        return
    inner, outer = matrix_row(models, slot, place.inner, WIDTH), matrix_row(models, slot, place.outer, WIDTH)
    visible, seeds = _visible(batch, row, causal), row_seeds(batch, slot, place.salt, row, TILE)
    dx, d_branch = end_block_backward(
        batch, models, place, slot, row, gradients, standards, precisions, sums, TILE, WIDTH
    )
    d_branch = d_branch.to(dxs.dtype)
    d_branches.store([row, 0], d_branch)
    if SPLIT:
        dxs.store([row, 0], dx.to(dxs.dtype))
    if qkvs is None:
        x = xs.load([row, 0])
        context = x if memories is None else memories.load([row, 0])
    for head in range(WIDTH // HEAD):
        unit = head * HEAD
        if qkvs is None or not SPLIT:
            to_q = matrices.load([inner + unit, 0])
            if qkvs is None or memories is None:
                to_k, to_v = (
                    matrices.load([inner + WIDTH + unit, 0]),
                    matrices.load([inner + 2 * WIDTH + unit, 0]),
                )
        if qkvs is None:
            k = tl.dot(context, to_k.T).to(x.dtype)
            v = _project(models, place, slot, context, to_v, 2 * WIDTH + unit)
            q = _project(models, place, slot, x, to_q, unit)
        else:
            q, k, v = (
                qkvs.load([row, unit]),
                qkvs.load([row, WIDTH + unit]),
                qkvs.load([row, 2 * WIDTH + unit]),
            )
        d_mix = (tl.dot(d_branch, matrices.load([outer + unit, 0]).T) * batch.scale).to(q.dtype)
        shares, factor = _softmax(q, k, visible)
        shares *= factor[:, None]
        used = tl.where(kept(batch, seeds, column_seeds(batch, head * TILE, TILE)), shares, 0.0)
        pull = tl.dot(d_mix, v.T) * used
        dv = tl.dot(used.to(q.dtype).T, d_mix).to(q.dtype)
        d_projections.store([row, 2 * WIDTH + unit], dv)
        d_scores = (pull - shares * tl.sum(pull, 1)[:, None]).to(q.dtype)
        dq = (tl.dot(d_scores, k) * HEAD**-0.5).to(q.dtype)
        dk = (tl.dot(d_scores.T, q) * HEAD**-0.5).to(q.dtype)
        d_projections.store([row, unit], dq)
        d_projections.store([row, WIDTH + unit], dk)
        if not SPLIT:
            dx = tl.dot(dq, to_q, dx)
            if memories is None:
                dx = tl.dot(dk, to_k, dx)
                dx = tl.dot(dv, to_v, dx)
    if not SPLIT:
        dxs.store([row, 0], dx.to(dxs.dtype))


def _memory(space: Workspace) -> Tensor:
    return space.plane("y", space.layout.encoder[-1])


def _shared(space: Workspace, block: Block, x: Tensor, train: bool) -> dict[str, Any]:
    head = space.layout.width // space.layout.settings.heads
    save = train and space.settings["x"]["save"]
    return {
        "matrices": space.matrices(head),
        "xs": pieces(x, packing.TILE),
        "memories": pieces(_memory(space), packing.TILE) if block.kind == "cross" else None,
        "qkvs": pieces(space.plane("qkv", block, 3), packing.TILE, head) if save else None,
        "causal": int(block.kind == "causal"),
        "HEAD": head,
    }


def forward(space: Workspace, block: Block, x: Tensor, train: bool) -> list[Launch]:
    shared, outputs = _shared(space, block, x, train), norm.outputs(space, block, packing.TILE, train)
    mixes = pieces(space.plane("mix", block), packing.TILE, shared["HEAD"]) if train else None
    return [space.over_rows(attention_forward, mixes=mixes, **shared, **outputs)]


def backward(space: Workspace, block: Block, x: Tensor, gradient: Tensor) -> list[Launch]:
    shared, saved = _shared(space, block, x, True), norm.saved(space, block, gradient, packing.TILE)
    d_branch, d_projections = space.plane("d_branch", block), space.plane("d_projections", block, 3)
    launches = [
        space.over_rows(
            attention_backward,
            d_branches=pieces(d_branch, packing.TILE),
            d_projections=pieces(d_projections, packing.TILE, shared["HEAD"]),
            **shared,
            **saved,
        )
    ]
    width, cross = space.layout.width, block.kind == "cross"
    if space.options(attention_backward)["SPLIT"]:
        launches.append(
            linear.backward(
                space, block, d_projections, gradient, range(width if cross else 3 * width), False
            )
        )
    if cross:
        first = not any(later.kind == "cross" for later in space.layout.blocks[block.index + 1 :])
        launches.append(
            linear.backward(
                space, block, d_projections, space.plane("d_source"), range(width, 3 * width), first
            )
        )
    context = _memory(space) if cross else x
    return [*launches, linear.update(space, block, x, context)]
