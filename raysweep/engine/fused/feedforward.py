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
    Place,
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
def _words(saved: Saved, place: Place, tile: Tile, word: tl.tensor) -> tl.tensor:
    return start(saved.firing, record(saved, tile, place.block) * saved.words + word, 4 * TILE) + grid(
        TILE, 4, 4
    )


@triton.jit
def forward(
    batch: Batch,
    models: Models,
    saved: Saved,
    place: Place,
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
        loaded, seeds = norm.vectors(models, place, WIDTH), row_seeds(tile.key, place.block, INSIDE)
    x = opaque(x)
    branch = tl.zeros((TILE, WIDTH), tl.float32)
    for unit in tl.range(0, place.units, UNITS, num_stages=STAGES):
        bias = vector(models, place.inner_bias, unit, UNITS, WIDTH)[None, :]
        hidden = opaque(tl.dot(x, read(pieces, place.inner + unit).T)) + bias
        if ADAPTER:
            hidden = only(language[:, None] == (unit + tl.arange(0, UNITS))[None, :] // ADAPTER, hidden)
        elif TRAIN:
            hidden = drop(batch, seeds, hidden)
            seeds *= power(ACROSS, UNITS)
        branch = tl.dot(rectified(hidden), read(pieces, place.outer + unit), branch)
        if TRAIN:
            words = tl.sum(tl.sum(_by_thread(only(hidden > 0, 1.0)) * _bits(UNITS), 1), 2)
            tl.store(_words(saved, place, tile, unit // UNITS), words.to(tl.int32))
    if ADAPTER:
        y = rounded(widened(x) + branch)
        if TRAIN:
            put(saved, tile, place.block, OUTPUT, y)
        return y
    else:
        return norm.end_block(batch, saved, place, tile, loaded, x, branch, TRAIN)


@triton.jit
def backward(
    batch: Batch,
    models: Models,
    saved: Saved,
    place: Place,
    tile: Tile,
    pieces: Window,
    dy: tl.tensor,
    ADAPTER: tl.constexpr,
    STAGES: tl.constexpr,
) -> tl.tensor:
    UNITS: tl.constexpr = pieces.block_shape[0]
    if ADAPTER:
        dx, d_branch = dy, dy.to(pieces.dtype)
        put(saved, tile, place.block, D_BRANCH, d_branch)
    else:
        dx, d_branch = norm.backward(batch, models, saved, place, tile, dy, True)
    for unit in tl.range(0, place.units, UNITS, num_stages=STAGES):
        words = tl.load(_words(saved, place, tile, unit // UNITS))
        d_hidden = _by_thread(tl.dot(d_branch, read(pieces, place.outer + unit).T))
        d_hidden = if_set(words.to(tl.int32)[:, None, :, None], _bits(UNITS), d_hidden, 0.0)
        dx = tl.dot(
            tl.reshape(d_hidden, (TILE, UNITS)).to(pieces.dtype), read(pieces, place.inner + unit), dx
        )
    return dx


@triton.jit
def update(
    batch: Batch,
    models: Models,
    saved: Saved,
    place: Place,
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
    bias, key = vector(models, place.inner_bias, unit, UNITS, WIDTH)[:, None], tl.load(batch.key + slot)
    unit_steps = powers(ACROSS, units, -1)
    inner, outer = read(pieces, place.inner + unit), read(pieces, place.outer + unit)
    d_inner, d_outer = tl.zeros((UNITS, WIDTH), tl.float32), tl.zeros((UNITS, WIDTH), tl.float32)
    d_bias = tl.zeros((UNITS,), tl.float32)
    for row in tl.range(0, tl.load(batch.tiles + slot) * TILE, ROWS, num_stages=STAGES):
        x = read(strips, strip(saved, first + row, source))
        d_branch = read(strips, strip(saved, first + row, place.block * PLANES + D_BRANCH))
        hidden = opaque(tl.dot(inner, x.T)) + bias
        if ADAPTER:
            language = tl.load(batch.language + first + row + tl.arange(0, ROWS))
            hidden = only(units[:, None] // ADAPTER == language[None, :], hidden)
        else:
            seed = tile_seed(key + row // TILE, place.block, INSIDE)
            seed *= tl.where(row == row // TILE * TILE, 1, power(DOWN, TILE // 2))
            hidden = drop(batch, seed * unit_steps, hidden, DOWN)
        d_hidden = only(hidden > 0, tl.dot(outer, d_branch.T))
        d_bias += tl.sum(d_hidden, 1)
        hidden, d_hidden = rectified(hidden), rounded(d_hidden)
        d_outer = tl.dot(hidden, d_branch, d_outer)
        d_inner = tl.dot(d_hidden, x, d_inner)
    update_pair(models, slot, (place.inner + unit, place.outer + unit), (d_inner, d_outer))
    update_vector(models, slot, place.inner_bias, unit, d_bias, WIDTH)
