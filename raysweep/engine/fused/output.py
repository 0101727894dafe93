"""The output layer with its loss. Logits are formed UNITS characters at a time and never stored."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from raysweep.data import vocabulary
from raysweep.engine import packing
from raysweep.engine.fused.adamw import update_matrix, update_vector
from raysweep.engine.fused.tiles import LOG2_E, TILE, Batch, Models, Place, locate, matrix_row, vector
from raysweep.engine.fused.workspace import Launch, Workspace, pieces
from raysweep.engine.layout import Block

_PAD, _END = tl.constexpr(vocabulary.PAD), tl.constexpr(vocabulary.END)


@triton.jit
def _bias(
    models: Models, place: Place, slot: tl.tensor, unit: tl.tensor, first: int, last: int, UNITS: tl.constexpr
) -> tl.tensor:
    """The biases from `unit` on. Characters outside first..last get no probability."""
    character = unit + tl.arange(0, UNITS)
    bias = vector(models, slot, place.inner_bias + unit, UNITS)
    return tl.where((character >= first) & (character < last), bias, float("-inf"))


@triton.jit(do_not_specialize=["characters"])
def output_score(
    batch: Batch,
    models: Models,
    place: Place,
    matrices: tl.tensor_descriptor,  # pieces [UNITS, WIDTH]
    xs: tl.tensor_descriptor,  # pieces [ROWS, WIDTH]
    mistakes: tl.tensor,  # [rows]
    characters: int,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:
    row, slot = locate(batch, ROWS)
    if slot < 0:
        return
    rows, matrix = row + tl.arange(0, ROWS), matrix_row(models, slot, place.inner, WIDTH)
    x = xs.load([row, 0])
    top, choice = tl.full((ROWS,), float("-inf"), tl.float32), tl.zeros((ROWS,), tl.int32)
    for unit in range(0, characters, UNITS):
        logits = tl.dot(x, matrices.load([matrix + unit, 0]).T)
        logits += _bias(models, place, slot, unit, _END, characters, UNITS)[None, :]
        best, where = tl.max(logits, 1, return_indices=True)
        choice = tl.where(best > top, unit + where, choice)
        top = tl.maximum(top, best)
    target = tl.load(batch.target + rows)
    tl.store(mistakes + rows, (choice != target) & (target != _PAD))


@triton.jit(do_not_specialize=["characters"])
def output_loss(
    batch: Batch,
    models: Models,
    place: Place,
    matrices: tl.tensor_descriptor,
    xs: tl.tensor_descriptor,
    dxs: tl.tensor_descriptor,
    normalizers: tl.tensor,  # [rows]: log2 of the softmax's denominator; infinite in a row with no target
    losses: tl.tensor,  # [tiles]
    characters: int,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:
    """The loss and the gradient of x: one pass for the softmax's denominator, and one that uses it."""
    row, slot = locate(batch, ROWS)
    if slot < 0:
        return
    rows, matrix = row + tl.arange(0, ROWS), matrix_row(models, slot, place.inner, WIDTH)
    target, weight = tl.load(batch.target + rows), tl.load(batch.loss_weight + slot)
    target = tl.where(target == _PAD, -1, target)
    x = xs.load([row, 0])
    top = tl.full((ROWS,), float("-inf"), tl.float32)
    total, gold = tl.zeros((ROWS,), tl.float32), tl.zeros((ROWS,), tl.float32)
    for unit in range(0, characters, UNITS):
        bias = _bias(models, place, slot, unit, 0, characters, UNITS) * LOG2_E
        logits = tl.dot(x, matrices.load([matrix + unit, 0]).T) * LOG2_E + bias[None, :]
        new_top = tl.maximum(top, tl.max(logits, 1))
        total = total * tl.exp2(top - new_top) + tl.sum(tl.exp2(logits - new_top[:, None]), 1)
        top = new_top
        gold += tl.sum(tl.where((target - unit)[:, None] == tl.arange(0, UNITS)[None, :], logits, 0.0), 1)
    normalizer = tl.where(target >= 0, top + tl.log2(total), float("inf"))
    tl.store(normalizers + rows, normalizer)
    loss = tl.where(target >= 0, normalizer - gold, 0.0) * (weight / LOG2_E)
    tl.store(
        losses + row // TILE + tl.arange(0, ROWS // TILE), tl.sum(tl.reshape(loss, (ROWS // TILE, TILE)), 1)
    )

    dx = tl.zeros((ROWS, WIDTH), tl.float32)
    for unit in range(0, characters, UNITS):
        piece = matrices.load([matrix + unit, 0])
        bias = _bias(models, place, slot, unit, 0, characters, UNITS) * LOG2_E
        chance = tl.exp2(tl.dot(x, piece.T) * LOG2_E + bias[None, :] - normalizer[:, None])
        d_logits = tl.where((target - unit)[:, None] == tl.arange(0, UNITS)[None, :], chance - 1, chance)
        dx = tl.dot(d_logits.to(x.dtype), piece, dx)
    dxs.store([row, 0], (dx * weight).to(x.dtype))


@triton.jit(do_not_specialize=["characters"])
def output_update(
    batch: Batch,
    models: Models,
    place: Place,
    matrices: tl.tensor_descriptor,
    xs: tl.tensor_descriptor,  # pieces [TILE, WIDTH]
    normalizers: tl.tensor,
    characters: int,
    WIDTH: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:
    unit, slot = tl.program_id(0) * UNITS, tl.program_id(1)
    tiles = tl.load(batch.tiles + slot)
    if tiles == 0:
        return
    piece = matrices.load([matrix_row(models, slot, place.inner, WIDTH) + unit, 0])
    bias = _bias(models, place, slot, unit, 0, characters, UNITS) * LOG2_E
    character = unit + tl.arange(0, UNITS)
    character = tl.where(character == _PAD, -1, character)
    d_matrix, d_bias = tl.zeros((UNITS, WIDTH), tl.float32), tl.zeros((UNITS,), tl.float32)
    for tile in range(tiles):
        row = slot * batch.slot_rows + tile * TILE
        rows = row + tl.arange(0, TILE)[None, :]
        x = xs.load([row, 0])
        chance = tl.exp2(tl.dot(piece, x.T) * LOG2_E + bias[:, None] - tl.load(normalizers + rows))
        d_logits = tl.where(tl.load(batch.target + rows) == character[:, None], chance - 1, chance)
        d_matrix = tl.dot(d_logits.to(x.dtype), x, d_matrix)
        d_bias += tl.sum(d_logits, 1)
    weight = tl.load(batch.loss_weight + slot)
    update_matrix(models, slot, place.inner + unit * WIDTH, d_matrix * weight, WIDTH)
    update_vector(models, slot, place.inner_bias + unit, d_bias * weight)


def _shared(space: Workspace, kernel: Any) -> dict[str, Any]:
    layout, options = space.layout, space.options(kernel)
    return {
        "place": space.place(Block("norm", 0, inner="output.")),
        "matrices": space.matrices(options["UNITS"]),
        "xs": pieces(space.plane("y", layout.decoder[-1]), options.get("ROWS", packing.TILE)),
        "characters": len(layout.vocabulary),
    }


def mistakes(space: Workspace) -> Tensor:
    return space.column("mistakes", dtype=torch.bool)


def losses(space: Workspace) -> Tensor:
    """[slots, tiles]. An unused tile's entry is stale."""
    return space.column("losses")[: space.now.owner.numel()].view(space.slots, -1)


def score(space: Workspace) -> list[Launch]:
    return [space.over_rows(output_score, mistakes=mistakes(space), **_shared(space, output_score))]


def backward(space: Workspace) -> list[Launch]:
    normalizers = space.column("normalizer")
    dxs = pieces(space.plane("d_target"), space.options(output_loss)["ROWS"])
    programs = triton.cdiv(len(space.layout.vocabulary), space.options(output_update)["UNITS"])
    return [
        space.over_rows(
            output_loss, dxs=dxs, normalizers=normalizers, losses=losses(space), **_shared(space, output_loss)
        ),
        space.over_weights(output_update, programs, normalizers=normalizers, **_shared(space, output_update)),
    ]
