"""AdamW, applied to a gradient while it is still in registers."""

import triton
import triton.language as tl

from raysweep.engine import weights
from raysweep.engine.fused.tiles import Models, grid

_BETA1, _BETA2, _EPSILON = map(tl.constexpr, (weights.BETA1, weights.BETA2, weights.EPSILON))


@triton.jit
def update(
    models: Models,
    slot: tl.tensor,
    at: tl.tensor,
    within: tl.tensor,
    gradient: tl.tensor,
    SMALL: tl.constexpr,
) -> None:
    decay = tl.load(models.schedule + 3 * slot)
    step_size = tl.load(models.schedule + 3 * slot + 1)
    correction = tl.load(models.schedule + 3 * slot + 2)
    start = slot.to(tl.int64) * models.size + at
    mean = _BETA1 * tl.load(models.mean + start + within) + (1 - _BETA1) * gradient
    square = _BETA2 * tl.load(models.square + start + within) + (1 - _BETA2) * gradient * gradient
    weight = decay * tl.load(models.weight + start + within)
    weight -= step_size * mean / (tl.sqrt(square * correction) + _EPSILON)
    if SMALL:
        tl.debug_barrier()  # several threads may hold one element: all must read before any writes
    tl.store(models.mean + start + within, mean)
    tl.store(models.square + start + within, square)
    tl.store(models.weight + start + within, weight)
    tl.store(models.rounded + start + within, weight.to(models.rounded.dtype.element_ty))


@triton.jit
def update_vector(models: Models, slot: tl.tensor, at: tl.tensor, gradient: tl.tensor) -> None:
    update(models, slot, at, tl.arange(0, gradient.shape[0]), gradient, True)


@triton.jit
def update_matrix(
    models: Models, slot: tl.tensor, at: tl.tensor, gradient: tl.tensor, WIDTH: tl.constexpr
) -> None:
    """A few columns at a time, since the state of the whole piece would not fit in registers."""
    ROWS: tl.constexpr = gradient.shape[0]
    COLUMNS: tl.constexpr = gradient.shape[1]
    if COLUMNS > 32:
        left, right = tl.split(tl.permute(tl.reshape(gradient, (ROWS, 2, COLUMNS // 2)), (0, 2, 1)))
        update_matrix(models, slot, at, left, WIDTH)
        update_matrix(models, slot, at + COLUMNS // 2, right, WIDTH)
    else:
        update(models, slot, at, grid(ROWS, COLUMNS, WIDTH), gradient, False)
