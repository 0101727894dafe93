"""The end of a block (bias, dropout, residual, LayerNorm), and the LayerNorm that ends each stack."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from raysweep.engine.fused.adamw import update_vector
from raysweep.engine.fused.tiles import (
    SITE,
    TILE,
    Batch,
    Models,
    Place,
    column_seeds,
    grid,
    kept,
    locate,
    row_seeds,
    vector,
)
from raysweep.engine.fused.workspace import Launch, Workspace, pieces
from raysweep.engine.layout import Block

_EPSILON = tl.constexpr(1e-5)


@triton.jit
def output_seeds(
    batch: Batch, place: Place, slot: tl.tensor, row: tl.tensor, ROWS: tl.constexpr
) -> tl.tensor:
    return row_seeds(batch, slot, place.salt + SITE, row, ROWS)


@triton.jit
def drop_output(batch: Batch, seeds: tl.tensor, x: tl.tensor) -> tl.tensor:
    return tl.where(kept(batch, seeds, column_seeds(batch, 0, x.shape[1])), x * batch.scale, 0.0)


@triton.jit
def end_vectors(models: Models, place: Place, slot: tl.tensor, WIDTH: tl.constexpr) -> tuple[tl.tensor, ...]:
    """The outer bias, the gain and the shift. A kernel asks for them first, so that it need not wait later."""
    bias = vector(models, slot, place.outer_bias, WIDTH)
    return bias, vector(models, slot, place.gain, WIDTH), vector(models, slot, place.shift, WIDTH)


@triton.jit
def normalize(
    vectors: tl.tuple,
    row: tl.tensor,
    z: tl.tensor,
    ys: tl.tensor_descriptor,
    standards: tl.tensor_descriptor,  # z at mean 0 and variance 1, for the backward pass; None in scoring
    precisions: tl.tensor,  # [rows]: one over z's standard deviation
) -> None:
    WIDTH: tl.constexpr = z.shape[1]
    z -= tl.sum(z, 1)[:, None] * (1 / WIDTH)
    precision = tl.rsqrt(tl.sum(z * z, 1) * (1 / WIDTH) + _EPSILON)
    z *= precision[:, None]
    _, gain, shift = vectors
    ys.store([row, 0], (z * gain[None, :] + shift[None, :]).to(ys.dtype))
    if standards is not None:
        standards.store([row, 0], z.to(ys.dtype))
        tl.store(precisions + row + tl.arange(0, z.shape[0]), precision)


@triton.jit
def end_block(
    batch: Batch,
    vectors: tl.tuple,
    seeds: tl.tensor,
    row: tl.tensor,
    x: tl.tensor,
    branch: tl.tensor,
    ys: tl.tensor_descriptor,
    standards: tl.tensor_descriptor,
    precisions: tl.tensor,
) -> None:
    branch += vectors[0][None, :]
    if standards is not None:
        branch = drop_output(batch, seeds, branch)
    normalize(vectors, row, x.to(tl.float32) + branch, ys, standards, precisions)


@triton.jit
def store_sums(sums: tl.tensor, which: tl.constexpr, row: tl.tensor, x: tl.tensor) -> None:
    """Tile by tile, so that an unused tile spoils nothing."""
    TILES: tl.constexpr = x.shape[0] // TILE
    WIDTH: tl.constexpr = x.shape[1]
    total = tl.sum(tl.reshape(x, (TILES, TILE, WIDTH)), 1)
    tl.store(sums + (row // TILE * 3 + which) * WIDTH + grid(TILES, WIDTH, 3 * WIDTH), total)


@triton.jit
def normalize_backward(
    models: Models,
    place: Place,
    slot: tl.tensor,
    row: tl.tensor,
    gradients: tl.tensor,  # [rows, WIDTH], of the block's output
    standards: tl.tensor,  # [rows, WIDTH]
    precisions: tl.tensor,  # [rows]
    sums: tl.tensor,  # [tiles, 3, WIDTH]
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> tl.tensor:
    start, within = row.to(tl.int64) * WIDTH, grid(ROWS, WIDTH, WIDTH)
    dy = tl.load(gradients + start + within).to(tl.float32)
    standard = tl.load(standards + start + within).to(tl.float32)
    precision = tl.load(precisions + row + tl.arange(0, ROWS))
    gain = vector(models, slot, place.gain, WIDTH)
    store_sums(sums, 0, row, dy * standard)
    store_sums(sums, 1, row, dy)
    dy *= gain[None, :]
    mean, along = tl.sum(dy, 1) * (1 / WIDTH), tl.sum(dy * standard, 1) * (1 / WIDTH)
    return (dy - mean[:, None] - standard * along[:, None]) * precision[:, None]


@triton.jit
def end_block_backward(
    batch: Batch,
    models: Models,
    place: Place,
    slot: tl.tensor,
    row: tl.tensor,
    gradients: tl.tensor,
    standards: tl.tensor,
    precisions: tl.tensor,
    sums: tl.tensor,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """The gradients of the residual and of the branch."""
    seeds = output_seeds(batch, place, slot, row, ROWS)
    dz = normalize_backward(models, place, slot, row, gradients, standards, precisions, sums, ROWS, WIDTH)
    d_branch = drop_output(batch, seeds, dz)
    store_sums(sums, 2, row, d_branch)
    return dz, d_branch


@triton.jit
def norm_forward(
    batch: Batch,
    models: Models,
    place: Place,
    xs: tl.tensor_descriptor,
    ys: tl.tensor_descriptor,
    standards: tl.tensor_descriptor,
    precisions: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    row, slot = locate(batch, TILE)
    if slot >= 0:
        vectors = end_vectors(models, place, slot, WIDTH)
        normalize(vectors, row, xs.load([row, 0]).to(tl.float32), ys, standards, precisions)


@triton.jit
def norm_backward(
    batch: Batch,
    models: Models,
    place: Place,
    gradients: tl.tensor,
    standards: tl.tensor,
    precisions: tl.tensor,
    sums: tl.tensor,
    dxs: tl.tensor_descriptor,
    WIDTH: tl.constexpr,
) -> None:
    row, slot = locate(batch, TILE)
    if slot >= 0:
        dx = normalize_backward(models, place, slot, row, gradients, standards, precisions, sums, TILE, WIDTH)
        dxs.store([row, 0], dx.to(dxs.dtype))


@triton.jit
def sums_update(
    batch: Batch,
    models: Models,
    sums: tl.tensor,  # [blocks, tiles, 3, WIDTH]
    offsets: tl.tensor,  # [blocks, 3]: where each vector lies, or 0 where the block has none
    block_size: int,
    WIDTH: tl.constexpr,
) -> None:
    job, slot = tl.program_id(0), tl.program_id(1)
    tiles, at = tl.load(batch.tiles + slot), tl.load(offsets + job)
    if tiles > 0 and at > 0:
        sums += (job // 3).to(tl.int64) * block_size + (
            slot * (batch.slot_rows // TILE) * 3 + job % 3
        ) * WIDTH
        total = tl.zeros((32, WIDTH), tl.float32)
        for first in range(0, tiles, 32):
            used = (first + tl.arange(0, 32) < tiles)[:, None]
            total += tl.load(sums + first * 3 * WIDTH + grid(32, WIDTH, 3 * WIDTH), used, 0.0)
        update_vector(models, slot, at, tl.sum(total, 0))


def outputs(space: Workspace, block: Block, rows: int, train: bool) -> dict[str, Any]:
    """The arguments through which a forward kernel ends its block."""
    saved = train and bool(block.norm)
    return {
        "place": space.place(block),
        "ys": pieces(space.plane("y", block), rows),
        "standards": pieces(space.plane("standard", block), rows) if saved else None,
        "precisions": space.column("precision", block) if saved else None,
    }


def saved(space: Workspace, block: Block, gradient: Tensor, rows: int) -> dict[str, Any]:
    """The arguments through which a backward kernel turns `gradient` from its output's into its input's."""
    return {
        "place": space.place(block),
        "gradients": gradient,
        "standards": space.plane("standard", block) if block.norm else None,
        "precisions": space.column("precision", block) if block.norm else None,
        "sums": space.sums[block.index],
        "dxs": pieces(gradient, rows),
    }


def forward(space: Workspace, block: Block, x: Tensor, train: bool) -> list[Launch]:
    return [
        space.over_rows(norm_forward, xs=pieces(x, TILE.value), **outputs(space, block, TILE.value, train))
    ]


def backward(space: Workspace, block: Block, x: Tensor, gradient: Tensor) -> list[Launch]:
    return [space.over_rows(norm_backward, **saved(space, block, gradient, TILE.value))]


def update(space: Workspace) -> list[Launch]:
    places = map(space.place, space.layout.blocks)
    offsets = [[place.gain, place.shift, place.outer_bias] for place in places]
    table = torch.tensor(offsets, device=space.device)
    return [
        space.over_weights(
            sums_update, table.numel(), sums=space.sums, offsets=table, block_size=space.sums.stride(0)
        )
    ]
