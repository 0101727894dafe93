"""The kernels that take a tile through all layers of the encoder or the decoder."""

from typing import NamedTuple

import triton
import triton.language as tl

from raysweep.engine.fused import attention, embedding, feedforward, norm
from raysweep.engine.fused.tiles import (
    D_EMBEDDED,
    D_OUTPUT,
    OUTPUT,
    TILE,
    Batch,
    K,
    Models,
    Place,
    Saved,
    Tile,
    locate,
    moved,
    plane,
    put,
    rounded,
)


class Stack(NamedTuple):
    """The blocks of the first layer, and the norm after the last."""

    attention: Place
    cross: Place  # None in the encoder
    feedforward: Place
    adapter: Place  # or None
    end: Place
    layers: int
    blocks: int  # from one layer to the next
    lines: int


@triton.jit
def stack_forward(
    batch: Batch,
    models: Models,
    saved: Saved,
    stack: Stack,
    encoder_end: int,
    tiles: tl.tensor_descriptor,  # [TILE, width] of a plane
    heads: tl.tensor_descriptor,  # a head's lines of a matrix
    pieces: tl.tensor_descriptor,  # some units' lines of a matrix
    ADAPTER: tl.constexpr,
    TRAIN: tl.constexpr,
) -> None:
    WIDTH: tl.constexpr = tiles.block_shape[1]
    DECODER: tl.constexpr = stack.cross is not None
    tile = locate(batch)
    if tile.slot < 0:
        return
    x = embedding.forward(batch, models, tile, batch.previous if DECODER else batch.source, WIDTH)
    for layer in tl.range(stack.layers, disable_licm=True):
        blocks, lines = layer * stack.blocks, tile.slot * models.lines + layer * stack.lines
        place = moved(stack.attention, blocks, lines)
        x = attention.forward(batch, models, saved, place, tile, heads, x, None, DECODER, TRAIN)
        if DECODER:
            # The sum puts it in registers: shared memory is needed for the weights.
            memory = tiles.load([plane(saved, encoder_end, OUTPUT) + tile.row, 0])
            memory = rounded(memory.to(tl.float32))
            place = moved(stack.cross, blocks, lines)
            x = attention.forward(batch, models, saved, place, tile, heads, x, memory, False, TRAIN)
        place = moved(stack.feedforward, blocks, lines)
        x = feedforward.forward(batch, models, saved, place, tile, pieces, x, 0, TRAIN)
        if ADAPTER:
            place = moved(stack.adapter, blocks, lines)
            x = feedforward.forward(batch, models, saved, place, tile, pieces, x, ADAPTER, TRAIN)
    end = moved(stack.end, 0, tile.slot * models.lines)
    x = norm.forward(saved, end, tile, norm.vectors(models, end, WIDTH), x, TRAIN)
    put(saved, plane(saved, end.block, OUTPUT) + tile.row, 0, x, WIDTH)


@triton.jit
def _memory_gradient(
    models: Models,
    saved: Saved,
    decoder: Stack,
    tile: Tile,
    heads: tl.tensor_descriptor,
    slices: tl.tensor_descriptor,
    STAGES: tl.constexpr,
) -> tl.tensor:
    """What the keys and values of all cross-attention blocks send back to the encoder."""
    HEAD: tl.constexpr = heads.block_shape[0]
    WIDTH: tl.constexpr = heads.block_shape[1]
    dy = tl.zeros((TILE, WIDTH), tl.float32)
    for i in tl.range(0, decoder.layers * 2 * WIDTH, HEAD, num_stages=STAGES):
        layer = i // (2 * WIDTH)
        part, unit = i // WIDTH - 2 * layer, i - i // WIDTH * WIDTH
        place = moved(decoder.cross, layer * decoder.blocks, tile.slot * models.lines + layer * decoder.lines)
        gradient = slices.load([plane(saved, place.block, K + part) + tile.row, unit])
        dy = tl.dot(gradient, heads.load([place.inner + (1 + part) * WIDTH + unit, 0]), dy)
    return dy


@triton.jit
def stack_backward(
    batch: Batch,
    models: Models,
    saved: Saved,
    stack: Stack,
    decoder: Stack,
    tiles: tl.tensor_descriptor,
    heads: tl.tensor_descriptor,
    pieces: tl.tensor_descriptor,
    slices: tl.tensor_descriptor,  # a head's columns of a tile
    ADAPTER: tl.constexpr,
    STAGES: tl.constexpr,
    MEMORY_STAGES: tl.constexpr,
) -> None:
    WIDTH: tl.constexpr = tiles.block_shape[1]
    DECODER: tl.constexpr = stack.cross is not None
    tile = locate(batch)
    if tile.slot < 0:
        return
    end = moved(stack.end, 0, tile.slot * models.lines)
    norm.expect(saved, end.block, tile, tile.slot >= 0, WIDTH)
    if DECODER:
        dx = tiles.load([plane(saved, end.block, D_OUTPUT) + tile.row, 0]).to(tl.float32)
    else:
        dx = _memory_gradient(models, saved, decoder, tile, heads, slices, MEMORY_STAGES)
    norm.expect(saved, end.block - 1, tile, tile.slot >= 0, WIDTH)
    dx = norm.backward(batch, models, saved, end, tile, tiles, dx, False)[0]
    for done in tl.range(stack.layers, disable_licm=True):
        layer = stack.layers - 1 - done
        blocks, lines = layer * stack.blocks, tile.slot * models.lines + layer * stack.lines
        if ADAPTER:
            place = moved(stack.adapter, blocks, lines)
            dx = feedforward.backward(batch, models, saved, place, tile, tiles, pieces, dx, ADAPTER, STAGES)
        place = moved(stack.feedforward, blocks, lines)
        dx = feedforward.backward(batch, models, saved, place, tile, tiles, pieces, dx, 0, STAGES)
        if DECODER:
            place = moved(stack.cross, blocks, lines)
            dx = attention.backward(batch, models, saved, place, tile, tiles, heads, slices, dx, False, True)
        place = moved(stack.attention, blocks, lines)
        dx = attention.backward(batch, models, saved, place, tile, tiles, heads, slices, dx, DECODER, False)
    put(saved, plane(saved, end.block, D_EMBEDDED) + tile.row, 0, dx, WIDTH)
