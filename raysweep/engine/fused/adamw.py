"""AdamW, applied to a gradient while it is still in registers."""

import triton
import triton.language as tl

from raysweep.engine import weights
from raysweep.engine.fused.tiles import Models, Saved, grid, prefetch, start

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
    tl.store(copy, weight.to(models.rounded.dtype.element_ty))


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
def expect(
    models: Models, saved: Saved, line: tl.tensor, elements: tl.tensor, WIDTH: tl.constexpr, BIT: tl.constexpr
) -> None:
    prefetch(saved, start(models.mean, line, WIDTH), elements, BIT)
    prefetch(saved, start(models.square, line, WIDTH), elements, BIT)
    prefetch(saved, start(models.weight, line, WIDTH), elements, BIT)


@triton.jit
def update_matrix(
    models: Models, saved: Saved, slot: tl.tensor, line: tl.tensor, gradient: tl.tensor
) -> None:
    WIDTH: tl.constexpr = gradient.shape[1]
    expect(models, saved, line, gradient.numel, WIDTH, 8)
    _update_columns(models, slot, start(0, line, WIDTH), gradient, WIDTH)


@triton.jit
def _update_columns(
    models: Models, slot: tl.tensor, at: tl.tensor, gradient: tl.tensor, WIDTH: tl.constexpr
) -> None:
    """A few columns at a time, since the state of the whole piece would not fit in registers."""
    ROWS: tl.constexpr = gradient.shape[0]
    COLUMNS: tl.constexpr = gradient.shape[1]
    if ROWS * COLUMNS > 4096:
        left, right = tl.split(tl.permute(tl.reshape(gradient, (ROWS, 2, COLUMNS // 2)), (0, 2, 1)))
        _update_columns(models, slot, at, left, WIDTH)
        _update_columns(models, slot, at + COLUMNS // 2, right, WIDTH)
    else:
        _update(models, slot, at, grid(ROWS, COLUMNS, WIDTH), gradient, False)
