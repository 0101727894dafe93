"""The output layer with its loss. Logits are formed a few characters at a time and never stored."""

import triton
import triton.language as tl

from raysweep.data import vocabulary
from raysweep.engine.fused.adamw import update_matrix, update_vector
from raysweep.engine.fused.assembly import only, opaque
from raysweep.engine.fused.tiles import (
    D_OUTPUT,
    LOG2_E,
    OUTPUT,
    PLANES,
    TILE,
    Batch,
    Models,
    Saved,
    locate,
    put,
    rows_of,
    strip,
    take,
    vector,
)
from raysweep.engine.fused.windows import Window, read

_PAD, _END = tl.constexpr(vocabulary.PAD), tl.constexpr(vocabulary.END)


@triton.jit
def _bias(models: Models, slot: tl.tensor, unit: tl.tensor, first: int, pieces: Window) -> tl.tensor:
    """The biases from `unit` on. Characters before `first`, and the padding, get no probability."""
    UNITS: tl.constexpr = pieces.block_shape[0]
    character = unit + tl.arange(0, UNITS)
    bias = vector(models, slot * models.lines + models.output_bias, unit, UNITS, pieces.block_shape[1])
    return tl.where((character >= first) & (character < models.characters), bias, float("-inf"))


@triton.jit
def output_score(
    batch: Batch,
    models: Models,
    saved: Saved,
    tiles: Window,
    pieces: Window,
    mistakes: tl.tensor,  # [rows]
    decoder_end: int,
) -> None:
    UNITS: tl.constexpr = pieces.block_shape[0]
    tile = locate(batch, tiles, tiles, tiles)
    if tile.slot < 0:
        return
    rows, matrix = rows_of(tile), tile.slot * models.lines + models.output
    x = take(saved, tile, decoder_end, OUTPUT)
    top, choice = tl.full((TILE,), float("-inf"), tl.float32), tl.zeros((TILE,), tl.int32)
    for unit in range(0, models.characters, UNITS):
        bias = _bias(models, tile.slot, unit, _END, pieces)[None, :]
        best, where = tl.max(opaque(tl.dot(x, read(pieces, matrix + unit).T)) + bias, 1, return_indices=True)
        choice = tl.where(best > top, unit + where, choice)
        top = tl.maximum(top, best)
    target = tl.load(batch.target + rows)
    tl.store(mistakes + rows, (choice != target) & (target != _PAD))


@triton.jit
def output_loss(
    batch: Batch,
    models: Models,
    saved: Saved,
    tiles: Window,
    pieces: Window,
    losses: tl.tensor,  # [tiles]
    decoder_end: int,
    smoothing: tl.tensor,  # [slots]; None compiles to a kernel with no trace of label smoothing
) -> None:
    """The loss, and the gradient of x: the expected line of the matrix, less the target's.

    Label smoothing moves a share of the target to the whole vocabulary, as in torch's `cross_entropy`.
    """
    UNITS: tl.constexpr = pieces.block_shape[0]
    WIDTH: tl.constexpr = pieces.block_shape[1]
    tile = locate(batch, tiles, tiles, tiles)
    if tile.slot < 0:
        return
    rows, matrix = rows_of(tile), tile.slot * models.lines + models.output
    target, weight = tl.load(batch.target + rows), tl.load(batch.loss_weight + tile.slot)
    x = take(saved, tile, decoder_end, OUTPUT)
    # The target stays out of the sums, lest a near-certain one drown the others' share in rounding.
    top, gold = tl.full((TILE,), -1e30, tl.float32), tl.zeros((TILE,), tl.float32)
    others, dx = tl.zeros((TILE,), tl.float32), tl.zeros((TILE, WIDTH), tl.float32)
    if smoothing is not None:
        all_logits = tl.zeros((TILE,), tl.float32)
    for unit in range(0, models.characters, UNITS):
        bias = _bias(models, tile.slot, unit, 0, pieces) * LOG2_E
        piece = read(pieces, matrix + unit)
        logits = tl.dot(x, piece.T) * LOG2_E + bias[None, :]
        right = (target - unit)[:, None] == tl.arange(0, UNITS)[None, :]
        gold += tl.sum(tl.where(right, logits, 0.0), 1)
        if smoothing is not None:
            all_logits += tl.sum(
                tl.where(unit + tl.arange(0, UNITS)[None, :] < models.characters, logits, 0.0), 1
            )
        new_top = tl.maximum(top, tl.max(logits, 1))
        shrink, shares = tl.exp2(top - new_top), only(~right, tl.exp2(logits - new_top[:, None]))
        top, others = new_top, others * shrink + tl.sum(shares, 1)
        dx = tl.dot(shares.to(x.dtype), piece, dx * shrink[:, None])
    total = others + tl.exp2(gold - top)
    normalizer = top + tl.log2(total)
    weight = tl.where(target == _PAD, 0.0, weight)
    tl.store(saved.normalizers + rows, tl.where(target == _PAD, float("inf"), normalizer))
    if smoothing is not None:
        moved = tl.load(smoothing + tile.slot)
        gold += moved * (all_logits / models.characters - gold)
    tl.store(losses + tile.index, tl.sum((normalizer - gold) * weight) / LOG2_E)
    line = tl.load(
        models.rounded + (matrix + target).to(tl.int64)[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    )
    dx = (dx - others[:, None] * line) * (weight / total)[:, None]
    if smoothing is not None:
        dx += (moved * weight)[:, None] * line
        # The mean line, as a product. The lines that fill the last piece are zero.
        even = tl.broadcast_to((-moved * weight / models.characters)[:, None], (TILE, UNITS)).to(x.dtype)
        for unit in range(0, models.characters, UNITS):
            dx = tl.dot(even, read(pieces, matrix + unit), dx)
    put(saved, tile, decoder_end, D_OUTPUT, dx)


@triton.jit
def update(
    batch: Batch,
    models: Models,
    saved: Saved,
    slot: tl.tensor,
    unit: tl.tensor,
    decoder_end: tl.tensor,
    pieces: Window,
    strips: Window,
    smoothing: tl.tensor,
) -> None:
    UNITS: tl.constexpr = pieces.block_shape[0]
    ROWS: tl.constexpr = strips.block_shape[0]
    WIDTH: tl.constexpr = strips.block_shape[1]
    line, first = slot * models.lines + models.output + unit, slot * batch.slot_tiles * TILE
    bias = _bias(models, slot, unit, 0, pieces) * LOG2_E
    piece = read(pieces, line)
    character = unit + tl.arange(0, UNITS)
    character = tl.where(character == _PAD, -1, character)
    if smoothing is not None:
        moved = tl.load(smoothing + slot)
        even = tl.where(character < models.characters, moved / models.characters, 0.0)[:, None]
    d_matrix, d_bias = tl.zeros((UNITS, WIDTH), tl.float32), tl.zeros((UNITS,), tl.float32)
    for row in range(first, first + tl.load(batch.tiles + slot) * TILE, ROWS):
        rows = row + tl.arange(0, ROWS)[None, :]
        x = read(strips, strip(saved, row, decoder_end * PLANES + OUTPUT))
        chance = tl.exp2(tl.dot(piece, x.T) * LOG2_E + bias[:, None] - tl.load(saved.normalizers + rows))
        target = tl.load(batch.target + rows)
        if smoothing is None:
            d_logits = tl.where(target == character[:, None], chance - 1, chance)
        else:
            chance -= tl.where(target == _PAD, 0.0, even)
            d_logits = tl.where(target == character[:, None], chance - (1 - moved), chance)
        d_matrix = tl.dot(d_logits.to(x.dtype), x, d_matrix)
        d_bias += tl.sum(d_logits, 1)
    weight = tl.load(batch.loss_weight + slot)
    update_matrix(models, slot, line, d_matrix * weight)
    update_vector(models, slot, slot * models.lines + models.output_bias, unit, d_bias * weight, WIDTH)
