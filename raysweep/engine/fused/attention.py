"""The attention blocks. A tile holds whole words, so each row finds all of its keys in its own tile."""

import triton
import triton.language as tl

from raysweep.engine.fused import norm
from raysweep.engine.fused.adamw import update_matrix, update_vector
from raysweep.engine.fused.masks import ACROSS, INSIDE, drop, power, row_seeds
from raysweep.engine.fused.tiles import (
    D_BRANCH,
    INPUT,
    LOG2_E,
    MIX,
    OUTPUT,
    TILE,
    Batch,
    Models,
    Place,
    Q,
    Saved,
    Tile,
    V,
    grid,
    if_set,
    plane,
    prefetch,
    put,
    rounded,
    start,
    vector,
)


@triton.jit
def _reach(batch: Batch, tile: Tile, CAUSAL: tl.constexpr) -> tl.tuple:
    """For each query, two words with a bit for each key: its word's source, or its target up to itself."""
    rows = tl.arange(0, TILE)
    position = tl.load(batch.position + tile.row + rows)
    length = position + 1 if CAUSAL else tl.load(batch.source_length + tile.row + rows)
    bits = ((1 << length.to(tl.int64)) - 1) << (rows - position)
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
def forward(
    batch: Batch,
    models: Models,
    saved: Saved,
    place: Place,
    tile: Tile,
    heads: tl.tensor_descriptor,
    x: tl.tensor,
    memory: tl.tensor,  # None in self-attention
    CAUSAL: tl.constexpr,
    TRAIN: tl.constexpr,
) -> tl.tensor:
    HEAD: tl.constexpr = heads.block_shape[0]
    WIDTH: tl.constexpr = x.shape[1]
    prefetch(saved, start(models.weight, place.inner_bias, WIDTH), 3 * WIDTH, 1)
    loaded, reach = norm.vectors(models, place, WIDTH), _reach(batch, tile, CAUSAL)
    seeds = row_seeds(tile.key, place.block, INSIDE)
    x = rounded(x)
    context = x if memory is None else memory
    if TRAIN:
        put(saved, plane(saved, place.block, INPUT) + tile.row, 0, x, WIDTH)
    branch = tl.zeros((TILE, WIDTH), tl.float32)
    for unit in range(0, WIDTH, HEAD):
        q_bias = vector(models, place.inner_bias, unit, HEAD, WIDTH)[None, :]
        v_bias = vector(models, place.inner_bias + 2, unit, HEAD, WIDTH)[None, :]
        # The key's bias moves all of a row's scores alike, so it has no effect and no gradient.
        k = tl.dot(context, heads.load([place.inner + WIDTH + unit, 0]).T).to(x.dtype)
        v = (tl.dot(context, heads.load([place.inner + 2 * WIDTH + unit, 0]).T) + v_bias).to(x.dtype)
        q = (tl.dot(x, heads.load([place.inner + unit, 0]).T) + q_bias).to(x.dtype)
        shares, factor = _softmax(q, k, reach)
        if TRAIN:
            shares = drop(batch, seeds, shares)
            seeds *= power(ACROSS, TILE)
        mix = (tl.dot(shares.to(x.dtype), v) * factor[:, None]).to(x.dtype)
        branch = tl.dot(mix, heads.load([place.outer + unit, 0]), branch)
        if TRAIN:
            first = plane(saved, place.block, Q) + tile.row
            four = tl.permute(tl.join(tl.join(q, v), tl.join(k, mix)), (2, 3, 0, 1))
            where = (
                tl.arange(0, 4).to(tl.int64)[:, None, None] * saved.rows * WIDTH
                + grid(TILE, HEAD, WIDTH)[None]
            )
            tl.store(start(saved.planes, first, WIDTH) + unit + where, tl.reshape(four, (4, TILE, HEAD)))
    return norm.end_block(batch, models, saved, place, tile, loaded, x, branch, TRAIN)


@triton.jit
def _qkv(saved: Saved, line: tl.tensor, unit: tl.tensor, HEAD: tl.constexpr, WIDTH: tl.constexpr) -> tl.tuple:
    within = tl.minimum(unit, WIDTH - HEAD) + grid(TILE, HEAD, WIDTH)
    return (
        tl.load(start(saved.planes, line, WIDTH) + within),
        tl.load(start(saved.planes, line + saved.rows, WIDTH) + within),
        tl.load(start(saved.planes, line + 2 * saved.rows, WIDTH) + within),
    )


@triton.jit
def backward(
    batch: Batch,
    models: Models,
    saved: Saved,
    place: Place,
    tile: Tile,
    tiles: tl.tensor_descriptor,
    heads: tl.tensor_descriptor,
    slices: tl.tensor_descriptor,
    dy: tl.tensor,
    CAUSAL: tl.constexpr,
    CROSS: tl.constexpr,
) -> tl.tensor:
    HEAD: tl.constexpr = heads.block_shape[0]
    WIDTH: tl.constexpr = dy.shape[1]
    line = plane(saved, place.block, Q) + tile.row
    for part in tl.static_range(3):
        prefetch(saved, start(saved.planes, line + part * saved.rows, WIDTH), TILE * WIDTH, 4)
    prefetch(
        saved,
        start(models.rounded, place.inner + tile.row // TILE % 16 * (WIDTH // 4), WIDTH),
        WIDTH * WIDTH // 4,
        64,
    )
    reach = _reach(batch, tile, CAUSAL)
    seeds = row_seeds(tile.key, place.block, INSIDE)
    dx, d_branch = norm.backward(batch, models, saved, place, tile, tiles, dy, True)
    if saved.X & 16:
        ahead = _qkv(saved, line, 0, HEAD, WIDTH)
    for unit in range(0, WIDTH, HEAD):
        norm.expect(saved, place.block - 1, tile, unit == WIDTH - HEAD, WIDTH)
        if saved.X & 16:
            q, k, v = ahead
        else:
            q, k, v = (
                slices.load([line, unit]),
                slices.load([line + saved.rows, unit]),
                slices.load([line + 2 * saved.rows, unit]),
            )
        shares, factor = _softmax(q, k, reach)
        shares *= factor[:, None]
        d_mix = tl.dot(d_branch, heads.load([place.outer + unit, 0]).T).to(q.dtype)
        pull = tl.dot(d_mix, v.T)
        used = drop(batch, seeds, shares)
        seeds *= power(ACROSS, TILE)
        pull *= used
        d_scores = (pull - shares * tl.sum(pull, 1)[:, None]).to(q.dtype)
        if saved.X & 16:
            ahead = _qkv(saved, line, unit + HEAD, HEAD, WIDTH)
        dq = (tl.dot(d_scores, k) * HEAD**-0.5).to(q.dtype)
        dv = tl.dot(used.to(q.dtype).T, d_mix).to(q.dtype)
        dk = (tl.dot(d_scores.T, q) * HEAD**-0.5).to(q.dtype)
        dx = tl.dot(dq, heads.load([place.inner + unit, 0]), dx)
        if not CROSS:
            dx = tl.dot(dk, heads.load([place.inner + WIDTH + unit, 0]), dx)
            dx = tl.dot(dv, heads.load([place.inner + 2 * WIDTH + unit, 0]), dx)
        put(saved, line, unit, dq, WIDTH)
        put(saved, line + saved.rows, unit, dk, WIDTH)
        put(saved, line + 2 * saved.rows, unit, dv, WIDTH)
    return dx


@triton.jit
def update(
    batch: Batch,
    models: Models,
    saved: Saved,
    place: Place,
    slot: tl.tensor,
    unit: tl.tensor,
    memory: tl.tensor,  # the block that ends the encoder, or -1 in self-attention
    lefts: tl.tensor_descriptor,
    rights: tl.tensor_descriptor,
    STAGES: tl.constexpr,
) -> None:
    """Some lines of the matrix of q, k, v or the output, which `unit` counts through in that order."""
    ROWS: tl.constexpr = lefts.block_shape[0]
    UNITS: tl.constexpr = lefts.block_shape[1]
    WIDTH: tl.constexpr = rights.block_shape[1]
    which, column = Q + unit // WIDTH, unit % WIDTH
    left, right = plane(saved, place.block, which), plane(saved, place.block, INPUT)
    line = place.inner + unit
    if which == MIX:
        right, line = plane(saved, place.block, D_BRANCH), place.outer + column
    elif which != Q and memory >= 0:
        right = plane(saved, memory, OUTPUT)
    gradient, totals = tl.zeros((UNITS, WIDTH), tl.float32), tl.zeros((UNITS, 16), tl.float32)
    # The sums are a product too: Triton 3.6 reuses a buffer too early if one load feeds a product and a sum.
    ones = tl.broadcast_to(tl.arange(0, 16)[None, :] == 0, (ROWS, 16)).to(lefts.dtype)
    first = slot * batch.slot_rows
    for row in tl.range(first, first + tl.load(batch.tiles + slot) * TILE, ROWS, num_stages=STAGES):
        piece = lefts.load([left + row, column]).T
        gradient = tl.dot(piece, rights.load([right + row, 0]), gradient)
        totals = tl.dot(piece, ones, totals)
    update_matrix(models, saved, slot, line, gradient)
    if (which == Q) | (which == V):
        update_vector(models, slot, place.inner_bias, unit, tl.sum(totals, 1), WIDTH)
