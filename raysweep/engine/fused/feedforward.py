"""The feed-forward block, and the adapter, which is one without dropout, LayerNorm or outer bias.

The hidden layer is four times the size of any other activation, so it never leaves the chip. The backward pass
needs only a bit for each unit, and the update computes it again.
"""

import triton
import triton.language as tl

from raysweep.engine.fused import norm
from raysweep.engine.fused.adamw import update_matrix, update_vector
from raysweep.engine.fused.masks import ACROSS, DOWN, INSIDE, drop, power, powers, row_seeds, tile_seed
from raysweep.engine.fused.tiles import (
    D_BRANCH,
    INPUT,
    TILE,
    Batch,
    Models,
    Place,
    Saved,
    Tile,
    grid,
    if_set,
    only,
    plane,
    prefetch,
    put,
    rounded,
    start,
    vector,
    widened,
)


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
    first = start(saved.firing, (place.block * saved.rows + tile.row) // TILE * saved.words + word, 4 * TILE)
    return first + grid(TILE, 4, 4)


@triton.jit
def forward(
    batch: Batch,
    models: Models,
    saved: Saved,
    place: Place,
    tile: Tile,
    pieces: tl.tensor_descriptor,
    x: tl.tensor,
    ADAPTER: tl.constexpr,  # the units of one language; 0 in a feed-forward block
    TRAIN: tl.constexpr,
) -> tl.tensor:
    UNITS: tl.constexpr = pieces.block_shape[0]
    WIDTH: tl.constexpr = x.shape[1]
    prefetch(saved, start(models.weight, place.inner_bias, WIDTH), place.units, 1)
    prefetch(
        saved,
        start(models.rounded, place.inner + tile.row // TILE % 16 * (place.units // 8), WIDTH),
        place.units // 8 * WIDTH,
        1,
    )
    if ADAPTER:
        language = tl.load(batch.language + tile.row + tl.arange(0, TILE))
    else:
        loaded, seeds = norm.vectors(models, place, WIDTH), row_seeds(tile.key, place.block, INSIDE)
    x = rounded(x)
    if TRAIN:
        put(saved, plane(saved, place.block, INPUT) + tile.row, 0, x, WIDTH)
    branch = tl.zeros((TILE, WIDTH), tl.float32)
    for unit in range(0, place.units, UNITS):
        bias = vector(models, place.inner_bias, unit, UNITS, WIDTH)[None, :]
        hidden = tl.dot(x, pieces.load([place.inner + unit, 0]).T) + bias
        if ADAPTER:
            hidden = only(language[:, None] == (unit + tl.arange(0, UNITS))[None, :] // ADAPTER, hidden)
        elif TRAIN:
            hidden = drop(batch, seeds, hidden)
            seeds *= power(ACROSS, UNITS)
        on = only(hidden > 0, 1.0)
        branch = tl.dot((hidden * on).to(x.dtype), pieces.load([place.outer + unit, 0]), branch)
        if TRAIN:
            words = tl.sum(tl.sum(_by_thread(on) * _bits(UNITS), 3), 1)
            tl.store(_words(saved, place, tile, unit // UNITS), words.to(tl.int32))
    if ADAPTER:
        return widened(x) + branch
    return norm.end_block(batch, models, saved, place, tile, loaded, x, branch, TRAIN)


@triton.jit
def backward(
    batch: Batch,
    models: Models,
    saved: Saved,
    place: Place,
    tile: Tile,
    tiles: tl.tensor_descriptor,
    pieces: tl.tensor_descriptor,
    dy: tl.tensor,
    ADAPTER: tl.constexpr,
    STAGES: tl.constexpr,
) -> tl.tensor:
    UNITS: tl.constexpr = pieces.block_shape[0]
    WIDTH: tl.constexpr = dy.shape[1]
    prefetch(
        saved,
        start(models.rounded, place.inner + tile.row // TILE % 16 * (place.units // 8), WIDTH),
        place.units // 8 * WIDTH,
        64,
    )
    prefetch(
        saved,
        start(saved.firing, (place.block * saved.rows + tile.row) // TILE * saved.words, 4 * TILE),
        saved.words * 4 * TILE,
        2,
    )
    if ADAPTER:
        dx, d_branch = dy, dy.to(pieces.dtype)
        put(saved, plane(saved, place.block, D_BRANCH) + tile.row, 0, d_branch, WIDTH)
    else:
        dx, d_branch = norm.backward(batch, models, saved, place, tile, tiles, dy, True)
    for unit in tl.range(0, place.units, UNITS, num_stages=STAGES):
        norm.expect(saved, place.block - 1, tile, unit == place.units - 2 * UNITS, WIDTH)
        words = tl.load(_words(saved, place, tile, unit // UNITS))
        d_hidden = _by_thread(tl.dot(d_branch, pieces.load([place.outer + unit, 0]).T))
        d_hidden = if_set(words.to(tl.int32)[:, None, :, None], _bits(UNITS), d_hidden, 0.0)
        dx = tl.dot(
            tl.reshape(d_hidden, (TILE, UNITS)).to(pieces.dtype), pieces.load([place.inner + unit, 0]), dx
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
    pieces: tl.tensor_descriptor,
    strips: tl.tensor_descriptor,
    ADAPTER: tl.constexpr,
    STAGES: tl.constexpr,
) -> None:
    """Both matrices' lines for some units. The hidden layer is transposed, to feed products from registers."""
    UNITS: tl.constexpr = pieces.block_shape[0]
    ROWS: tl.constexpr = strips.block_shape[0]
    WIDTH: tl.constexpr = strips.block_shape[1]
    units, first = unit + tl.arange(0, UNITS), slot * batch.slot_rows
    bias, key = vector(models, place.inner_bias, unit, UNITS, WIDTH)[:, None], tl.load(batch.key + slot)
    if not ADAPTER:
        unit_steps = powers(ACROSS, units, -1)
    inner, outer = pieces.load([place.inner + unit, 0]), pieces.load([place.outer + unit, 0])
    inputs, d_branches = plane(saved, place.block, INPUT) + first, plane(saved, place.block, D_BRANCH) + first
    d_inner, d_outer = tl.zeros((UNITS, WIDTH), tl.float32), tl.zeros((UNITS, WIDTH), tl.float32)
    d_bias = tl.zeros((UNITS,), tl.float32)
    rows = tl.load(batch.tiles + slot) * TILE
    for row in tl.range(0, rows, ROWS, num_stages=STAGES):
        now = (row + 4 * TILE < rows) & (row // ROWS % 8 == unit // UNITS % 8)
        prefetch(saved, start(saved.planes, inputs + row + 4 * TILE, WIDTH), now * ROWS * WIDTH, 128)
        prefetch(saved, start(saved.planes, d_branches + row + 4 * TILE, WIDTH), now * ROWS * WIDTH, 128)
        x, d_branch = strips.load([inputs + row, 0]), strips.load([d_branches + row, 0])
        hidden = tl.dot(inner, x.T) + bias
        if ADAPTER:
            hidden = only(
                units[:, None] // ADAPTER
                == tl.load(batch.language + first + row + tl.arange(0, ROWS))[None, :],
                hidden,
            )
        else:
            seed = tile_seed(key + row // TILE, place.block, INSIDE) * tl.where(
                row == row // TILE * TILE, 1, power(DOWN, TILE // 2)
            )
            hidden = drop(batch, seed * unit_steps, hidden, DOWN)
        on = only(hidden > 0, 1.0)
        hidden, d_hidden = (hidden * on).to(x.dtype), tl.dot(outer, d_branch.T) * on
        d_bias += tl.sum(d_hidden, 1)
        d_hidden = d_hidden.to(x.dtype)
        d_outer = tl.dot(hidden, d_branch, d_outer)
        d_inner = tl.dot(d_hidden, x, d_inner)
    update_matrix(models, saved, slot, place.inner + unit, d_inner)
    update_matrix(models, saved, slot, place.outer + unit, d_outer)
    update_vector(models, slot, place.inner_bias, unit, d_bias, WIDTH)
