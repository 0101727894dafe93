"""AdamW, applied to a gradient while it is still in registers."""

import triton
import triton.language as tl

from raysweep.engine import weights
from raysweep.engine.fused.tiles import (
    Models,
    grid,
    start,
)

_BETA1, _BETA2, _EPSILON = map(tl.constexpr, (weights.BETA1, weights.BETA2, weights.EPSILON))


@triton.jit
def _update(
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
    mean, square = tl.load(models.mean + at + within), tl.load(models.square + at + within)
    weight = decay * tl.load(models.weight + at + within)
    gradient = tl.fma(mean, 0.0, gradient)  # moves it into the state's layout once, and not for each use
    mean = _BETA1 * mean + (1 - _BETA1) * gradient
    square = _BETA2 * square + (1 - _BETA2) * gradient * gradient
    weight -= step_size * mean / (tl.sqrt(square * correction) + _EPSILON)
    if SMALL:
        tl.debug_barrier()  # several threads may hold one element: all must read before any writes
    tl.store(models.mean + at + within, mean)
    tl.store(models.square + at + within, square)
    tl.store(models.weight + at + within, weight)
    copy = models.rounded + at + within
    if not SMALL:
        copy = tl.max_contiguous(copy, (1, 4))  # as many a thread as in fp32, so that none changes hands
    tl.store(copy, weight.to(copy.dtype.element_ty))


@triton.jit
def update_vector(
    models: Models,
    slot: tl.tensor,
    line: tl.tensor,
    first: tl.tensor,
    gradient: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    _update(models, slot, start(first, line, WIDTH), tl.arange(0, gradient.shape[0]), gradient, True)


@triton.jit
def columns(x: tl.tensor, COLUMNS: tl.constexpr) -> tl.tuple:
    if x.shape[1] == COLUMNS:
        return (x,)
    else:
        left, right = tl.split(tl.permute(tl.reshape(x, (x.shape[0], 2, x.shape[1] // 2)), (0, 2, 1)))
        return columns(left, COLUMNS) + columns(right, COLUMNS)


@triton.jit
def update_pair(models: Models, slot: tl.tensor, lines: tl.tuple, gradients: tl.tuple) -> None:
    """A few columns at a time, since the state of the whole piece would not fit in registers."""
    ROWS: tl.constexpr = gradients[0].shape[0]
    WIDTH: tl.constexpr = gradients[0].shape[1]
    COLUMNS: tl.constexpr = 32
    parts = columns(gradients[0], COLUMNS)
    if len(gradients) == 2:
        parts += columns(gradients[1], COLUMNS)
    for turn in tl.range(0, len(gradients) * WIDTH, COLUMNS, num_stages=1):
        at = tl.where(turn < WIDTH, start(turn, lines[0], WIDTH), start(turn - WIDTH, lines[-1], WIDTH))
        _update(models, slot, tl.multiple_of(at, 32), grid(ROWS, COLUMNS, WIDTH), parts[0], False)
        parts = parts[1:] + parts[:1]


@triton.jit
def update_matrix(models: Models, slot: tl.tensor, line: tl.tensor, gradient: tl.tensor) -> None:
    if gradient.shape[0] == 128:
        halves = tl.split(tl.permute(tl.reshape(gradient, (2, 64, gradient.shape[1])), (1, 2, 0)))
        update_pair(models, slot, (line, line + 64), halves)
    else:
        update_pair(models, slot, (line,), (gradient,))
