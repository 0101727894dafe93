"""The plain matrix products of an attention block's backward pass: into its inputs, and into its weights."""

import triton
import triton.language as tl
from torch import Tensor

from raysweep.engine import packing
from raysweep.engine.fused.adamw import update_matrix, update_vector
from raysweep.engine.fused.tiles import TILE, Batch, Models, Place, locate, matrix_row
from raysweep.engine.fused.workspace import Launch, Workspace, pieces
from raysweep.engine.layout import Block


@triton.jit(do_not_specialize=["fresh"])
def linear_backward(
    batch: Batch,
    models: Models,
    place: Place,
    matrices: tl.tensor_descriptor,  # pieces [UNITS, WIDTH]
    d_projections: tl.tensor_descriptor,  # pieces [ROWS, UNITS]
    dxs: tl.tensor_descriptor,  # pieces [ROWS, WIDTH]; added to, unless `fresh`
    first: int,
    last: int,
    fresh: int,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:
    row, slot = locate(batch, ROWS)
    if slot < 0:
        return
    inner = matrix_row(models, slot, place.inner, WIDTH)
    dx = tl.zeros((ROWS, WIDTH), tl.float32)
    for unit in range(first, last, UNITS):
        dx = tl.dot(d_projections.load([row, unit]), matrices.load([inner + unit, 0]), dx)
    if fresh == 0:
        dx += dxs.load([row, 0])
    dxs.store([row, 0], dx.to(dxs.dtype))


@triton.jit
def _gradient(
    batch: Batch,
    slot: tl.tensor,
    lefts: tl.tensor_descriptor,
    unit: tl.tensor,
    rights: tl.tensor_descriptor,
    WIDTH: tl.constexpr,
    UNITS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """leftᵀ right over the slot's rows, and left's column sums."""
    product, totals = tl.zeros((UNITS, WIDTH), tl.float32), tl.zeros((UNITS, 16), tl.float32)
    # The sums are a product too: Triton 3.6 reuses a buffer too early if one load feeds a product and a sum.
    first_column = tl.broadcast_to(tl.arange(0, 16)[None, :] == 0, (TILE, 16)).to(lefts.dtype)
    for tile in range(tl.load(batch.tiles + slot)):
        row = slot * batch.slot_rows + tile * TILE
        left = lefts.load([row, unit]).T
        product = tl.dot(left, rights.load([row, 0]), product)
        totals = tl.dot(left, first_column, totals)
    return product, tl.sum(totals, 1)


@triton.jit
def linear_update(
    batch: Batch,
    models: Models,
    place: Place,
    d_projections: tl.tensor_descriptor,  # this and the next: pieces [TILE, UNITS]
    mixes: tl.tensor_descriptor,
    xs: tl.tensor_descriptor,  # this and the next two: pieces [TILE, WIDTH]
    contexts: tl.tensor_descriptor,
    d_branches: tl.tensor_descriptor,
    WIDTH: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:
    """UNITS rows of the matrix of q, k, v or the output, in that order."""
    unit, slot = tl.program_id(0) * UNITS, tl.program_id(1)
    if tl.load(batch.tiles + slot) == 0:
        return
    at = place.inner + unit * WIDTH
    if unit < WIDTH:
        d_matrix, d_bias = _gradient(batch, slot, d_projections, unit, xs, WIDTH, UNITS)
    elif unit < 3 * WIDTH:
        d_matrix, d_bias = _gradient(batch, slot, d_projections, unit, contexts, WIDTH, UNITS)
    else:
        d_matrix, d_bias = _gradient(batch, slot, mixes, unit - 3 * WIDTH, d_branches, WIDTH, UNITS)
        at = place.outer + (unit - 3 * WIDTH) * WIDTH
    update_matrix(models, slot, at, d_matrix, WIDTH)
    # The key's bias moves all of a row's scores alike, so it has no effect and no gradient.
    if unit // WIDTH % 2 == 0:
        update_vector(models, slot, place.inner_bias + unit, d_bias)


def backward(
    space: Workspace, block: Block, d_projections: Tensor, dx: Tensor, units: range, fresh: bool
) -> Launch:
    options = space.options(linear_backward)
    rows, step = options["ROWS"], options["UNITS"]
    return space.over_rows(
        linear_backward,
        place=space.place(block),
        matrices=space.matrices(step),
        d_projections=pieces(d_projections, rows, step),
        dxs=pieces(dx, rows),
        first=units.start,
        last=units.stop,
        fresh=int(fresh),
    )


def update(space: Workspace, block: Block, x: Tensor, context: Tensor) -> Launch:
    step = space.options(linear_update)["UNITS"]
    return space.over_weights(
        linear_update,
        4 * space.layout.width // step,
        place=space.place(block),
        d_projections=pieces(space.plane("d_projections", block, 3), packing.TILE, step),
        mixes=pieces(space.plane("mix", block), packing.TILE, step),
        xs=pieces(x, packing.TILE),
        contexts=pieces(context, packing.TILE),
        d_branches=pieces(space.plane("d_branch", block), packing.TILE),
    )
