"""The attention blocks. A tile holds whole words, so each row finds all of its keys in its own tile."""

import triton
import triton.language as tl

from raysweep.engine.fused import norm
from raysweep.engine.fused.adamw import update_matrix, update_vector
from raysweep.engine.fused.assembly import if_set, opaque
from raysweep.engine.fused.masks import ACROSS, INSIDE, drop, power, row_seeds
from raysweep.engine.fused.tiles import (
    LOG2_E,
    MIX,
    PLANES,
    TILE,
    Batch,
    K,
    Models,
    Offsets,
    Q,
    Saved,
    Tile,
    V,
    put,
    put_two,
    rows_of,
    strip,
    take,
    vector,
)
from raysweep.engine.fused.windows import Window, read


@triton.jit
def _reach(batch: Batch, tile: Tile, CAUSAL: tl.constexpr) -> tl.tuple:
    """For each query, two words with a bit for each key: its word's source, or its target up to itself."""
    position = tl.load(batch.position + rows_of(tile))
    length = position + 1 if CAUSAL else tl.load(batch.source_length + rows_of(tile))
    # A word may fill the tile. PTX clamps a shift of 64, which then gives 0; the self-check holds it to that.
    bits = ((1 << length.to(tl.int64)) - 1) << (tl.arange(0, TILE) - position)
    return bits.to(tl.int32)[:, None], (bits >> 32).to(tl.int32)[:, None]


@triton.jit
def _softmax(q: tl.tensor, k: tl.tensor, reach: tl.tuple) -> tl.tuple:
    """Its numerators, and one over its denominator."""
    SCALE: tl.constexpr = LOG2_E * q.shape[1] ** -0.5
    keys = tl.arange(0, TILE)[None, :]
    scores = if_set(tl.where(keys < 32, reach[0], reach[1]), 1 << (keys & 31), tl.dot(q, k.T), float("-inf"))
    numerators = tl.exp2(scores * SCALE - (tl.max(scores, 1) * SCALE)[:, None])
    return numerators, 1 / tl.sum(numerators, 1)


@triton.jit
def project(
    models: Models,
    offsets: Offsets,
    matrices: Window,
    x: tl.tensor,
    part: tl.tensor,
    unit: tl.tensor,
) -> tl.tensor:
    """Some columns of Q, K or V."""
    WIDTH: tl.constexpr = x.shape[1]
    bias = vector(models, offsets.inner_bias + part - Q, unit, matrices.block_shape[0], WIDTH)
    product = tl.dot(x, read(matrices, offsets.inner + (part - Q) * WIDTH + unit).T)
    return (opaque(product) + bias[None, :]).to(x.dtype)


@triton.jit
def forward(
    batch: Batch,
    models: Models,
    saved: Saved,
    offsets: Offsets,
    tile: Tile,
    heads: Window,
    x: tl.tensor,
    CAUSAL: tl.constexpr,
    CROSS: tl.constexpr,  # then the encoder has left the keys and values in their planes
    TRAIN: tl.constexpr,
) -> tl.tensor:
    HEAD: tl.constexpr = heads.block_shape[0]
    WIDTH: tl.constexpr = x.shape[1]
    loaded, reach = norm.vectors(models, offsets, WIDTH), _reach(batch, tile, CAUSAL)
    seeds = row_seeds(tile.key, offsets.block, INSIDE)
    x = opaque(x)  # Triton would put what a loop carries in shared memory, which is needed for the weights
    branch = tl.zeros((TILE, WIDTH), tl.float32)
    for unit in range(0, WIDTH, HEAD):
        if CROSS:
            k, v = take(saved, tile, offsets.block, K, unit), take(saved, tile, offsets.block, V, unit)
        else:
            # The key's bias moves all of a row's scores alike, so it has no effect and no gradient.
            k = tl.dot(x, read(heads, offsets.inner + WIDTH + unit).T).to(x.dtype)
            v = project(models, offsets, heads, x, V, unit)
            if TRAIN:
                put_two(saved, tile, offsets.block, (K, V), (k, v), unit)
        q = project(models, offsets, heads, x, Q, unit)
        shares, factor = _softmax(q, k, reach)
        if TRAIN:
            shares = drop(batch, seeds, shares)
            seeds *= power(ACROSS, TILE)
        mix = (tl.dot(shares.to(x.dtype), v) * factor[:, None]).to(x.dtype)
        branch = tl.dot(mix, read(heads, offsets.outer + unit), branch)
        if TRAIN:
            put_two(saved, tile, offsets.block, (Q, MIX), (q, mix), unit)
    return norm.end_block(batch, saved, offsets, tile, loaded, x, branch, TRAIN)


@triton.jit
def backward(
    batch: Batch,
    models: Models,
    saved: Saved,
    offsets: Offsets,
    tile: Tile,
    heads: Window,
    dy: tl.tensor,
    CAUSAL: tl.constexpr,
    CROSS: tl.constexpr,
) -> tl.tensor:
    HEAD: tl.constexpr = heads.block_shape[0]
    WIDTH: tl.constexpr = dy.shape[1]
    reach = _reach(batch, tile, CAUSAL)
    seeds = row_seeds(tile.key, offsets.block, INSIDE)
    dx, d_branch = norm.backward(batch, models, saved, offsets, tile, dy, True)
    for unit in range(0, WIDTH, HEAD):
        q, k = take(saved, tile, offsets.block, Q, unit), take(saved, tile, offsets.block, K, unit)
        shares, factor = _softmax(q, k, reach)
        shares *= factor[:, None]
        d_mix = tl.dot(d_branch, read(heads, offsets.outer + unit).T).to(q.dtype)
        pull = tl.dot(d_mix, take(saved, tile, offsets.block, V, unit).T)
        used = drop(batch, seeds, shares)
        seeds *= power(ACROSS, TILE)
        pull *= used
        d_scores = (pull - shares * tl.sum(pull, 1)[:, None]).to(q.dtype)
        dq = (tl.dot(d_scores, k) * HEAD**-0.5).to(q.dtype)
        put(saved, tile, offsets.block, Q, dq, unit)
        dv = tl.dot(used.to(q.dtype).T, d_mix).to(q.dtype)
        dk = (tl.dot(d_scores.T, q) * HEAD**-0.5).to(q.dtype)
        dx = tl.dot(dq, read(heads, offsets.inner + unit), dx)
        if not CROSS:
            dx = tl.dot(dk, read(heads, offsets.inner + WIDTH + unit), dx)
            dx = tl.dot(dv, read(heads, offsets.inner + 2 * WIDTH + unit), dx)
        put_two(saved, tile, offsets.block, (K, V), (dk, dv), unit)
    return dx


@triton.jit
def update(
    batch: Batch,
    models: Models,
    saved: Saved,
    offsets: Offsets,
    slot: tl.tensor,
    unit: tl.tensor,
    source: tl.tensor,  # the plane that the matrix's gradient is multiplied with
    lefts: Window,
    tiles: Window,
) -> None:
    """Some lines of the matrix of q, k, v or the output, which `unit` counts through in that order."""
    UNITS: tl.constexpr = lefts.block_shape[1]
    WIDTH: tl.constexpr = tiles.block_shape[1]
    which, column, first = unit // WIDTH + Q, unit % WIDTH, slot * batch.slot_tiles * TILE
    gradient, totals = tl.zeros((UNITS, WIDTH), tl.float32), tl.zeros((UNITS, 16), tl.float32)
    # The sums are a product too: Triton 3.6 reuses a buffer too early if one load feeds a product and a sum.
    ones = tl.broadcast_to(tl.arange(0, 16)[None, :] == 0, (TILE, 16)).to(lefts.dtype)
    for row in range(first, first + tl.load(batch.tiles + slot) * TILE, TILE):
        piece = read(lefts, strip(saved, row, offsets.block * PLANES + which), column).T
        gradient = tl.dot(piece, read(tiles, strip(saved, row, source)), gradient)
        totals = tl.dot(piece, ones, totals)
    update_matrix(
        models, slot, tl.where(which == MIX, offsets.outer + column, offsets.inner + unit), gradient
    )
    if (which == Q) | (which == V):
        update_vector(models, slot, offsets.inner_bias, unit, tl.sum(totals, 1), WIDTH)
