"""The end of a block (bias, dropout, residual, LayerNorm), and the LayerNorm that ends each stack."""

import triton
import triton.language as tl

from raysweep.engine.fused.adamw import update_vector
from raysweep.engine.fused.assembly import opaque, rounded, widened
from raysweep.engine.fused.masks import OUTSIDE, drop, row_seeds
from raysweep.engine.fused.tiles import (
    D_BRANCH,
    STANDARD,
    TILE,
    Batch,
    Models,
    Offsets,
    Saved,
    Tile,
    grid,
    put,
    record,
    start,
    take,
    vector,
)

_EPSILON = tl.constexpr(1e-5)


@triton.jit
def vectors(models: Models, offsets: Offsets, WIDTH: tl.constexpr) -> tl.tuple:
    """The gain, the shift and the outer bias. A block asks for them first, so that it need not wait later."""
    return (
        vector(models, offsets.gain, 0, WIDTH, WIDTH),
        vector(models, offsets.shift, 0, WIDTH, WIDTH),
        vector(models, offsets.outer_bias, 0, WIDTH, WIDTH),
    )


@triton.jit
def forward(
    saved: Saved, offsets: Offsets, tile: Tile, loaded: tl.tuple, z: tl.tensor, TRAIN: tl.constexpr
) -> tl.tensor:
    WIDTH: tl.constexpr = z.shape[1]
    z = opaque(z)
    mean = tl.sum(z, 1) * (1 / WIDTH)
    precision = tl.rsqrt(tl.maximum(tl.sum(z * z, 1) * (1 / WIDTH) - mean * mean, 0.0) + _EPSILON)
    z = tl.fma(z, precision[:, None], (-mean * precision)[:, None])
    y = rounded(z * loaded[0][None, :] + loaded[1][None, :])
    if TRAIN:
        tl.store(
            start(saved.precisions, record(saved, tile, offsets.block), TILE) + tl.arange(0, TILE), precision
        )
        both = tl.reshape(tl.permute(tl.join(rounded(z), y), (2, 0, 1)), (2 * TILE, WIDTH))
        put(saved, tile, offsets.block, STANDARD, both)  # and OUTPUT
    return y


@triton.jit
def end_block(
    batch: Batch,
    saved: Saved,
    offsets: Offsets,
    tile: Tile,
    loaded: tl.tuple,
    x: tl.tensor,
    branch: tl.tensor,  # not yet scaled for the dropout inside the block
    TRAIN: tl.constexpr,
) -> tl.tensor:
    if TRAIN:
        seeds = row_seeds(tile.key, offsets.block, OUTSIDE)
        branch = batch.scale * drop(batch, seeds, batch.scale * branch + loaded[2][None, :])
    else:
        branch += loaded[2][None, :]
    return forward(saved, offsets, tile, loaded, widened(x) + branch, TRAIN)


@triton.jit
def _add_sums(sums: tl.tensor, column: tl.constexpr, x: tl.tensor) -> tl.tensor:
    """Put x's sums over its rows into one column. As a product, this needs no exchange between threads."""
    ones = tl.broadcast_to(tl.arange(0, 16)[None, :] == column, (TILE, 16))
    return tl.dot(x.T, ones.to(x.dtype), sums)


@triton.jit
def backward(
    batch: Batch,
    models: Models,
    saved: Saved,
    offsets: Offsets,
    tile: Tile,
    dy: tl.tensor,
    BRANCH: tl.constexpr,
) -> tl.tuple:
    """The gradients of the residual and of any branch. The latter is scaled for the dropout inside too."""
    WIDTH: tl.constexpr = dy.shape[1]
    gain = vector(models, offsets.gain, 0, WIDTH, WIDTH)
    precision = tl.load(
        start(saved.precisions, record(saved, tile, offsets.block), TILE) + tl.arange(0, TILE)
    )
    standard = take(saved, tile, offsets.block, STANDARD)
    short = rounded(dy)  # keeping it in fp32 as well would spill
    sums = _add_sums(_add_sums(tl.zeros((WIDTH, 16), tl.float32), 0, short * standard), 1, short)
    dy, standard = opaque(widened(short) * gain[None, :]), widened(standard)
    factor = precision * (-1 / WIDTH)
    mean, along = tl.sum(dy, 1) * factor, tl.sum(dy * standard, 1) * factor
    dz = tl.fma(dy, precision[:, None], tl.fma(standard, along[:, None], mean[:, None]))
    d_branch = dz
    if BRANCH:
        seeds = row_seeds(tile.key, offsets.block, OUTSIDE)
        d_branch = rounded(drop(batch, seeds, dz * (batch.scale * batch.scale)))
        put(saved, tile, offsets.block, D_BRANCH, d_branch)
        sums = _add_sums(sums, 2, d_branch)
    first = start(saved.sums, record(saved, tile, offsets.block), 4 * WIDTH)
    tl.store(first + grid(WIDTH, 16, 4), sums, tl.arange(0, 16)[None, :] < 4)
    return dz, d_branch


@triton.jit
def update(
    batch: Batch,
    models: Models,
    saved: Saved,
    offsets: Offsets,
    slot: tl.tensor,
    branch: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    tiles = tl.load(batch.tiles + slot)
    sums = start(saved.sums, slot * batch.slot_tiles * saved.blocks + offsets.block, 4 * WIDTH)
    total = tl.zeros((4 * WIDTH,), tl.float32)
    for first in range(0, tiles, 8):
        used = (first + tl.arange(0, 8) < tiles)[:, None]
        shares = start(sums, first * saved.blocks, 4 * WIDTH) + grid(8, 4 * WIDTH, saved.blocks * 4 * WIDTH)
        total += tl.sum(tl.load(shares, used, 0.0), 0)
    even, odd = tl.split(tl.reshape(total, (WIDTH, 2, 2)))
    d_gain, d_bias = tl.split(even)
    update_vector(models, slot, offsets.gain, 0, d_gain, WIDTH)
    update_vector(models, slot, offsets.shift, 0, tl.split(odd)[0], WIDTH)
    if branch:
        update_vector(models, slot, offsets.outer_bias, 0, d_bias / batch.scale, WIDTH)
