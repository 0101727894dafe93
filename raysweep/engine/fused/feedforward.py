"""The feed-forward block, and the adapter, which is one without dropout, LayerNorm or outer bias.

The hidden layer is four times the size of any other activation, so it never leaves the chip: the backward
pass and the update each compute it again, UNITS units at a time.
"""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from raysweep.engine import packing
from raysweep.engine.fused import norm
from raysweep.engine.fused.adamw import update_matrix, update_vector
from raysweep.engine.fused.norm import end_block, end_block_backward, end_vectors, output_seeds
from raysweep.engine.fused.tiles import (
    TILE,
    Batch,
    Models,
    Place,
    column_seeds,
    grid,
    kept,
    locate,
    matrix_row,
    row_seeds,
    tile_seed,
    vector,
)
from raysweep.engine.fused.workspace import Launch, Workspace, pieces
from raysweep.engine.layout import Block, round_up


@triton.jit
def _row_keys(
    batch: Batch, place: Place, slot: tl.tensor, row: tl.tensor, ROWS: tl.constexpr, ADAPTER: tl.constexpr
) -> tl.tensor:
    """What decides, with a unit's key, whether a row may use the unit: its language, or its dropout seed."""
    if ADAPTER:
        return tl.load(batch.language + row + tl.arange(0, ROWS))
    return row_seeds(batch, slot, place.salt, row, ROWS)


@triton.jit
def _unit_keys(batch: Batch, unit: tl.tensor, UNITS: tl.constexpr, ADAPTER: tl.constexpr) -> tl.tensor:
    if ADAPTER:
        return (unit + tl.arange(0, UNITS)) // ADAPTER
    return column_seeds(batch, unit, UNITS)


@triton.jit
def _open(batch: Batch, down: tl.tensor, across: tl.tensor, ADAPTER: tl.constexpr) -> tl.tensor:
    if ADAPTER:
        return down[:, None] == across[None, :]
    return kept(batch, down, across)


@triton.jit
def feedforward_forward(
    batch: Batch,
    models: Models,
    place: Place,
    matrices: tl.tensor_descriptor,  # pieces [UNITS, WIDTH]
    xs: tl.tensor_descriptor,  # this and the next two: pieces [ROWS, WIDTH]
    ys: tl.tensor_descriptor,
    standards: tl.tensor_descriptor,
    precisions: tl.tensor,
    units: int,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    UNITS: tl.constexpr,
    STAGES: tl.constexpr,
    ADAPTER: tl.constexpr,  # the units of one language; 0 in a feed-forward block
) -> None:
    row, slot = locate(batch, ROWS)
    if slot < 0:
        return
    inner, outer = matrix_row(models, slot, place.inner, WIDTH), matrix_row(models, slot, place.outer, WIDTH)
    keys = _row_keys(batch, place, slot, row, ROWS, ADAPTER)
    vectors, last_seeds = end_vectors(models, place, slot, WIDTH), output_seeds(batch, place, slot, row, ROWS)
    x = xs.load([row, 0])
    branch = tl.zeros((ROWS, WIDTH), tl.float32)
    for unit in tl.range(0, units, UNITS, num_stages=STAGES):
        hidden = tl.dot(x, matrices.load([inner + unit, 0]).T)
        hidden = tl.maximum(hidden + vector(models, slot, place.inner_bias + unit, UNITS)[None, :], 0.0)
        if ADAPTER or standards is not None:
            hidden = tl.where(
                _open(batch, keys, _unit_keys(batch, unit, UNITS, ADAPTER), ADAPTER), hidden, 0.0
            )
        branch = tl.dot(hidden.to(x.dtype), matrices.load([outer + unit, 0]), branch)
    if ADAPTER:
        ys.store([row, 0], (x + branch).to(x.dtype))
    else:
        if standards is not None:
            branch *= batch.scale
        end_block(batch, vectors, last_seeds, row, x, branch, ys, standards, precisions)


@triton.jit
def feedforward_backward(
    batch: Batch,
    models: Models,
    place: Place,
    matrices: tl.tensor_descriptor,
    xs: tl.tensor_descriptor,
    gradients: tl.tensor,
    standards: tl.tensor,
    precisions: tl.tensor,
    sums: tl.tensor,
    d_branches: tl.tensor_descriptor,
    dxs: tl.tensor_descriptor,
    units: int,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    UNITS: tl.constexpr,
    STAGES: tl.constexpr,
    ADAPTER: tl.constexpr,
) -> None:
    row, slot = locate(batch, ROWS)
    if slot < 0:
        return
    inner, outer = matrix_row(models, slot, place.inner, WIDTH), matrix_row(models, slot, place.outer, WIDTH)
    keys = _row_keys(batch, place, slot, row, ROWS, ADAPTER)
    if ADAPTER:
        d_branch = tl.load(gradients + row.to(tl.int64) * WIDTH + grid(ROWS, WIDTH, WIDTH))
        dx = d_branch.to(tl.float32)
    else:
        dx, d_branch = end_block_backward(
            batch, models, place, slot, row, gradients, standards, precisions, sums, ROWS, WIDTH
        )
        # The hidden layer's dropout scale is a factor of every later use of this gradient.
        d_branch = (d_branch * batch.scale).to(xs.dtype)
    d_branches.store([row, 0], d_branch)
    x = xs.load([row, 0])
    for unit in tl.range(0, units, UNITS, num_stages=STAGES):
        inner_piece = matrices.load([inner + unit, 0])
        hidden = tl.dot(x, inner_piece.T)
        d_hidden = tl.dot(d_branch, matrices.load([outer + unit, 0]).T)
        firing = hidden > -vector(models, slot, place.inner_bias + unit, UNITS)[None, :]
        firing &= _open(batch, keys, _unit_keys(batch, unit, UNITS, ADAPTER), ADAPTER)
        dx = tl.dot(tl.where(firing, d_hidden, 0.0).to(x.dtype), inner_piece, dx)
    dxs.store([row, 0], dx.to(x.dtype))


@triton.jit
def feedforward_update(
    batch: Batch,
    models: Models,
    place: Place,
    matrices: tl.tensor_descriptor,
    xs: tl.tensor_descriptor,  # this and the next: pieces [TILE, WIDTH]
    d_branches: tl.tensor_descriptor,
    WIDTH: tl.constexpr,
    UNITS: tl.constexpr,
    ADAPTER: tl.constexpr,
) -> None:
    """Both matrices' rows for UNITS units. The hidden layer is transposed, to feed the products from registers."""
    unit, slot = tl.program_id(0) * UNITS, tl.program_id(1)
    tiles = tl.load(batch.tiles + slot)
    if tiles == 0:
        return
    inner = matrices.load([matrix_row(models, slot, place.inner, WIDTH) + unit, 0])
    outer = matrices.load([matrix_row(models, slot, place.outer, WIDTH) + unit, 0])
    bias = vector(models, slot, place.inner_bias + unit, UNITS)
    unit_keys, row_noise = _unit_keys(batch, unit, UNITS, ADAPTER), tl.load(batch.noise + tl.arange(0, TILE))
    d_inner = tl.zeros((UNITS, WIDTH), tl.float32)
    d_outer = tl.zeros((UNITS, WIDTH), tl.float32)
    d_bias = tl.zeros((UNITS,), tl.float32)
    for tile in range(tiles):
        row = slot * batch.slot_rows + tile * TILE
        x, d_branch = xs.load([row, 0]), d_branches.load([row, 0])
        hidden = tl.dot(inner, x.T) + bias[:, None]
        d_hidden = tl.dot(outer, d_branch.T)
        if ADAPTER:
            firing = _open(batch, unit_keys, _row_keys(batch, place, slot, row, TILE, ADAPTER), ADAPTER)
        else:
            firing = kept(batch, unit_keys * tile_seed(batch, slot, place.salt, tile), row_noise)
        firing &= hidden > 0
        d_outer = tl.dot(tl.where(firing, hidden, 0.0).to(x.dtype), d_branch, d_outer)
        d_hidden = tl.where(firing, d_hidden, 0.0)
        d_inner = tl.dot(d_hidden.to(x.dtype), x, d_inner)
        d_bias += tl.sum(d_hidden, 1)
    update_matrix(models, slot, place.inner + unit * WIDTH, d_inner, WIDTH)
    update_matrix(models, slot, place.outer + unit * WIDTH, d_outer, WIDTH)
    update_vector(models, slot, place.inner_bias + unit, d_bias)


def _shared(space: Workspace, block: Block, kernel: Any, x: Tensor) -> tuple[int, int, dict[str, Any]]:
    """A kernel's rows a program, the units that it must cover, and the arguments that all three take."""
    options = space.options(kernel)
    rows, step = options.get("ROWS", packing.TILE), options["UNITS"]
    adapter = space.layout.settings.adapter if block.kind == "adapter" else 0
    arguments = {"matrices": space.matrices(step), "xs": pieces(x, rows), "ADAPTER": adapter}
    return rows, round_up(space.layout.units(block), step), arguments


def forward(space: Workspace, block: Block, x: Tensor, train: bool) -> list[Launch]:
    rows, units, shared = _shared(space, block, feedforward_forward, x)
    return [
        space.over_rows(feedforward_forward, units=units, **shared, **norm.outputs(space, block, rows, train))
    ]


def backward(space: Workspace, block: Block, x: Tensor, gradient: Tensor) -> list[Launch]:
    d_branch = space.plane("d_branch", block)
    rows, units, shared = _shared(space, block, feedforward_backward, x)
    saved = norm.saved(space, block, gradient, rows)
    back = space.over_rows(
        feedforward_backward, units=units, d_branches=pieces(d_branch, rows), **shared, **saved
    )
    rows, units, shared = _shared(space, block, feedforward_update, x)
    programs = units // space.options(feedforward_update)["UNITS"]
    place = space.place(block)
    return [
        back,
        space.over_weights(
            feedforward_update, programs, place=place, d_branches=pieces(d_branch, rows), **shared
        ),
    ]
