"""The feed-forward block, and the adapter, which is one without dropout, LayerNorm or outer bias.

The hidden layer is four times the size of any other activation, so it never leaves the chip. The backward
pass needs only a bit for each unit, and the update computes it again.
"""

import triton
import triton.language as tl

from raysweep.engine.fused import norm
from raysweep.engine.fused.adamw import update_pair, update_vector
from raysweep.engine.fused.assembly import if_set, only, opaque, rectified, rounded, widened
from raysweep.engine.fused.masks import ACROSS, DOWN, INSIDE, drop, power, powers, row_seeds, tile_seed
from raysweep.engine.fused.tiles import (
    D_BRANCH,
    OUTPUT,
    PLANES,
    TILE,
    Batch,
    Models,
    Offsets,
    Saved,
    Tile,
    grid,
    put,
    record,
    rows_of,
    start,
    strip,
    vector,
)
from raysweep.engine.fused.windows import Window, read


@triton.jit
def _by_thread(x: tl.tensor) -> tl.tensor:
    """A product's row as the tensor cores hand it out: in pairs, to four threads in turn."""
    return tl.reshape(x, (TILE, x.shape[1] // 8, 4, 2))


@triton.jit
def _bits(UNITS: tl.constexpr) -> tl.tensor:
    """Each unit's bit in its thread's word."""
    return 1 << (2 * tl.arange(0, UNITS // 8)[None, :, None, None] + tl.arange(0, 2)[None, None, None, :])


@triton.jit
def _words(saved: Saved, offsets: Offsets, tile: Tile, word: tl.tensor) -> tl.tensor:
    return start(saved.relu_bits, record(saved, tile, offsets.block) * saved.words + word, 4 * TILE) + grid(
        TILE, 4, 4
    )


@triton.jit
def forward(
    batch: Batch,
    models: Models,
    saved: Saved,
    offsets: Offsets,
    tile: Tile,
    pieces: Window,
    x: tl.tensor,
    ADAPTER: tl.constexpr,  # the units of one language; 0 in a feed-forward block
    STAGES: tl.constexpr,
    TRAIN: tl.constexpr,
) -> tl.tensor:
    UNITS: tl.constexpr = pieces.block_shape[0]
    WIDTH: tl.constexpr = x.shape[1]
    if ADAPTER:
        language = tl.load(batch.language + rows_of(tile))
    else:
        loaded, seeds = norm.vectors(models, offsets, WIDTH), row_seeds(tile.key, offsets.block, INSIDE)
    x = opaque(x)
    branch = tl.zeros((TILE, WIDTH), tl.float32)
    for unit in tl.range(0, offsets.units, UNITS, num_stages=STAGES):
        bias = vector(models, offsets.inner_bias, unit, UNITS, WIDTH)[None, :]
        hidden = opaque(tl.dot(x, read(pieces, offsets.inner + unit).T)) + bias
        if ADAPTER:
            hidden = only(language[:, None] == (unit + tl.arange(0, UNITS))[None, :] // ADAPTER, hidden)
        elif TRAIN:
            hidden = drop(batch, seeds, hidden)
            seeds *= power(ACROSS, UNITS)
        branch = tl.dot(rectified(hidden), read(pieces, offsets.outer + unit), branch)
        if TRAIN:
            words = tl.sum(tl.sum(_by_thread(only(hidden > 0, 1.0)) * _bits(UNITS), 1), 2)
            tl.store(_words(saved, offsets, tile, unit // UNITS), words.to(tl.int32))
    if ADAPTER:
        y = rounded(widened(x) + branch)
        if TRAIN:
            put(saved, tile, offsets.block, OUTPUT, y)
        return y
    else:
        return norm.end_block(batch, saved, offsets, tile, loaded, x, branch, TRAIN)


@triton.jit
def backward(
    batch: Batch,
    models: Models,
    saved: Saved,
    offsets: Offsets,
    tile: Tile,
    pieces: Window,
    dy: tl.tensor,
    ADAPTER: tl.constexpr,
    STAGES: tl.constexpr,
) -> tl.tensor:
    UNITS: tl.constexpr = pieces.block_shape[0]
    if ADAPTER:
        dx, d_branch = dy, dy.to(pieces.dtype)
        put(saved, tile, offsets.block, D_BRANCH, d_branch)
    else:
        dx, d_branch = norm.backward(batch, models, saved, offsets, tile, dy, True)
    for unit in tl.range(0, offsets.units, UNITS, num_stages=STAGES):
        words = tl.load(_words(saved, offsets, tile, unit // UNITS))
        d_hidden = _by_thread(tl.dot(d_branch, read(pieces, offsets.outer + unit).T))
        d_hidden = if_set(words.to(tl.int32)[:, None, :, None], _bits(UNITS), d_hidden, 0.0)
        dx = tl.dot(
            tl.reshape(d_hidden, (TILE, UNITS)).to(pieces.dtype), read(pieces, offsets.inner + unit), dx
        )
    return dx


@triton.jit
def update(
    batch: Batch,
    models: Models,
    saved: Saved,
    offsets: Offsets,
    slot: tl.tensor,
    unit: tl.tensor,
    source: tl.tensor,  # the plane of the block's input
    pieces: Window,
    strips: Window,
    ADAPTER: tl.constexpr,
    STAGES: tl.constexpr,
) -> None:
    """Some units' lines of both matrices. The hidden layer is transposed, so that it stays in registers."""
    UNITS: tl.constexpr = pieces.block_shape[0]
    ROWS: tl.constexpr = strips.block_shape[0]
    WIDTH: tl.constexpr = strips.block_shape[1]
    units, first = unit + tl.arange(0, UNITS), slot * batch.slot_tiles * TILE
    bias, key = vector(models, offsets.inner_bias, unit, UNITS, WIDTH)[:, None], tl.load(batch.key + slot)
    unit_steps = powers(ACROSS, units, -1)
    inner, outer = read(pieces, offsets.inner + unit), read(pieces, offsets.outer + unit)
    d_inner, d_outer = tl.zeros((UNITS, WIDTH), tl.float32), tl.zeros((UNITS, WIDTH), tl.float32)
    d_bias = tl.zeros((UNITS,), tl.float32)
    for row in tl.range(0, tl.load(batch.tiles + slot) * TILE, ROWS, num_stages=STAGES):
        x = read(strips, strip(saved, first + row, source))
        d_branch = read(strips, strip(saved, first + row, offsets.block * PLANES + D_BRANCH))
        hidden = opaque(tl.dot(inner, x.T)) + bias
        if ADAPTER:
            language = tl.load(batch.language + first + row + tl.arange(0, ROWS))
            hidden = only(units[:, None] // ADAPTER == language[None, :], hidden)
        else:
            seed = tile_seed(key + row // TILE, offsets.block, INSIDE)
            seed *= tl.where(row == row // TILE * TILE, 1, power(DOWN, TILE // 2))
            hidden = drop(batch, seed * unit_steps, hidden, DOWN)
        d_hidden = only(hidden > 0, tl.dot(outer, d_branch.T))
        d_bias += tl.sum(d_hidden, 1)
        hidden, d_hidden = rectified(hidden), rounded(d_hidden)
        d_outer = tl.dot(hidden, d_branch, d_outer)
        d_inner = tl.dot(d_hidden, x, d_inner)
    update_pair(models, slot, (offsets.inner + unit, offsets.outer + unit), (d_inner, d_outer))
    update_vector(models, slot, offsets.inner_bias, unit, d_bias, WIDTH)
