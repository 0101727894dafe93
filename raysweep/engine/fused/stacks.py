"""The kernels that take a tile through all layers of the encoder or the decoder."""

from typing import NamedTuple

import triton
import triton.language as tl

from raysweep.engine.fused import attention, embedding, feedforward, norm
from raysweep.engine.fused.assembly import widened
from raysweep.engine.fused.tiles import (
    D_EMBEDDED,
    D_OUTPUT,
    EMBEDDED,
    OUTPUT,
    TILE,
    Batch,
    K,
    Models,
    Offsets,
    Q,
    Saved,
    Tile,
    locate,
    moved,
    put,
    take,
)
from raysweep.engine.fused.windows import Window, read


class Stack(NamedTuple):
    """The blocks of the first layer, and the norm after the last."""

    attention: Offsets
    cross: Offsets | None  # None in the encoder
    feedforward: Offsets
    adapter: Offsets | None
    end: Offsets
    layers: int
    blocks: int  # from one layer to the next
    lines: int


@triton.jit
def _cross_piece(
    models: Models, decoder: Stack, tile: Tile, first: int, turn: tl.tensor, WIDTH: tl.constexpr
) -> tl.tuple:
    """`turn` counts through the columns of K and V of all cross-attention blocks."""
    layer = turn // (2 * WIDTH)
    offsets = moved(
        decoder.cross, layer * decoder.blocks, tile.slot * models.lines + first + layer * decoder.lines
    )
    return offsets, K + turn // WIDTH - 2 * layer, turn - turn // WIDTH * WIDTH


@triton.jit
def stack_forward(
    batch: Batch,
    models: Models,
    saved: Saved,
    stack: Stack,
    decoder: Stack,
    tiles: Window,
    slices: Window,
    pairs: Window,
    heads: Window,  # a head's lines of a matrix
    pieces: Window,  # some units' lines of a matrix
    first: int,  # the line from which the stacks count theirs
    ADAPTER: tl.constexpr,
    STAGES: tl.constexpr,
    TRAIN: tl.constexpr,
) -> None:
    WIDTH: tl.constexpr = tiles.block_shape[1]
    DECODER: tl.constexpr = stack.cross is not None
    tile = locate(batch, tiles, slices, pairs)
    if tile.slot < 0:
        return
    x = embedding.forward(batch, models, tile, batch.previous if DECODER else batch.source, WIDTH)
    if TRAIN:
        put(saved, tile, stack.end.block, EMBEDDED, x)
    for layer in tl.range(stack.layers, num_stages=1, disable_licm=True):
        blocks, lines = layer * stack.blocks, tile.slot * models.lines + first + layer * stack.lines
        offsets = moved(stack.attention, blocks, lines)
        x = attention.forward(batch, models, saved, offsets, tile, heads, x, DECODER, False, TRAIN)
        if DECODER:
            offsets = moved(stack.cross, blocks, lines)
            x = attention.forward(batch, models, saved, offsets, tile, heads, x, False, True, TRAIN)
        offsets = moved(stack.feedforward, blocks, lines)
        x = feedforward.forward(batch, models, saved, offsets, tile, pieces, x, 0, STAGES, TRAIN)
        if ADAPTER:
            offsets = moved(stack.adapter, blocks, lines)
            x = feedforward.forward(batch, models, saved, offsets, tile, pieces, x, ADAPTER, STAGES, TRAIN)
    end = moved(stack.end, 0, tile.slot * models.lines + first)
    x = norm.forward(saved, end, tile, norm.vectors(models, end, WIDTH), widened(x), TRAIN)
    if not TRAIN and DECODER:
        put(saved, tile, end.block, OUTPUT, x)
    if not DECODER:
        for turn in tl.range(0, decoder.layers * 2 * WIDTH, pieces.block_shape[0], num_stages=STAGES):
            offsets, part, unit = _cross_piece(models, decoder, tile, first, turn, WIDTH)
            put(
                saved,
                tile,
                offsets.block,
                part,
                attention.project(models, offsets, pieces, x, part, unit),
                unit,
            )


@triton.jit
def stack_backward(
    batch: Batch,
    models: Models,
    saved: Saved,
    stack: Stack,
    decoder: Stack,
    tiles: Window,
    slices: Window,
    pairs: Window,
    heads: Window,
    pieces: Window,
    first: int,  # the line from which the stacks count theirs
    ADAPTER: tl.constexpr,
    STAGES: tl.constexpr,
    MEMORY_STAGES: tl.constexpr,
) -> None:
    WIDTH: tl.constexpr = tiles.block_shape[1]
    DECODER: tl.constexpr = stack.cross is not None
    tile = locate(batch, tiles, slices, pairs)
    if tile.slot < 0:
        return
    end = moved(stack.end, 0, tile.slot * models.lines + first)
    if DECODER:
        dx = take(saved, tile, end.block, D_OUTPUT).to(tl.float32)
    else:
        dx = tl.zeros((TILE, WIDTH), tl.float32)
        for turn in tl.range(0, decoder.layers * 2 * WIDTH, heads.block_shape[0], num_stages=MEMORY_STAGES):
            offsets, part, unit = _cross_piece(models, decoder, tile, first, turn, WIDTH)
            matrix = read(heads, offsets.inner + (part - Q) * WIDTH + unit)
            dx = tl.dot(take(saved, tile, offsets.block, part, unit), matrix, dx)
    dx = norm.backward(batch, models, saved, end, tile, dx, False)[0]
    for done in tl.range(stack.layers, num_stages=1, disable_licm=True):
        layer = stack.layers - 1 - done
        blocks, lines = layer * stack.blocks, tile.slot * models.lines + first + layer * stack.lines
        if ADAPTER:
            offsets = moved(stack.adapter, blocks, lines)
            dx = feedforward.backward(batch, models, saved, offsets, tile, pieces, dx, ADAPTER, STAGES)
        offsets = moved(stack.feedforward, blocks, lines)
        dx = feedforward.backward(batch, models, saved, offsets, tile, pieces, dx, 0, STAGES)
        if DECODER:
            offsets = moved(stack.cross, blocks, lines)
            dx = attention.backward(batch, models, saved, offsets, tile, heads, dx, False, True)
        offsets = moved(stack.attention, blocks, lines)
        dx = attention.backward(batch, models, saved, offsets, tile, heads, dx, DECODER, False)
    put(saved, tile, end.block, D_EMBEDDED, dx)
