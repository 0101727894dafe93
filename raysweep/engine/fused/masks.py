"""The masks of `engine.dropout`, drawn inside a kernel."""

import triton
import triton.language as tl

from raysweep.engine import dropout
from raysweep.engine.fused.assembly import if_at_least
from raysweep.engine.fused.tiles import TILE, Batch

INSIDE, OUTSIDE = tl.constexpr(0), tl.constexpr(1)  # a block's two sites
DOWN, ACROSS = tl.constexpr(dropout.DOWN), tl.constexpr(dropout.ACROSS)
_SITE = tl.constexpr(dropout.SITE)
_MIXER_0, _MIXER_1 = map(tl.constexpr, dropout.MIXERS)


@triton.jit
def tile_seed(key: tl.tensor, block: tl.tensor, site: tl.constexpr) -> tl.tensor:
    x = key + (2 * block + site) * _SITE
    x = (x ^ ((x >> 15) & 0x1FFFF)) * _MIXER_0
    x = (x ^ ((x >> 15) & 0x1FFFF)) * _MIXER_1
    return (x ^ ((x >> 15) & 0x1FFFF)) | 1


@triton.constexpr_function
def power(base: int, exponent: int) -> int:
    """Multiplying a seed by this moves it down or across by so many places."""
    return (pow(base, exponent, 2**32) + 2**31) % 2**32 - 2**31


@triton.jit
def powers(BASE: tl.constexpr, exponents: tl.tensor, BITS: tl.constexpr) -> tl.tensor:
    """`power` of only those bits of the exponents that are set in BITS."""
    product = tl.full(exponents.shape, 1, tl.int32)
    for bit in tl.static_range(15):
        if BITS >> bit & 1:
            product *= tl.where(exponents & (1 << bit) != 0, power(BASE, 1 << bit), 1)
    return product


@triton.jit
def row_seeds(key: tl.tensor, block: tl.tensor, site: tl.constexpr) -> tl.tensor:
    return tile_seed(key, block, site) * powers(DOWN, tl.arange(0, TILE), TILE - 1)


@triton.jit
def drop(batch: Batch, seeds: tl.tensor, x: tl.tensor, STEP: tl.constexpr = ACROSS) -> tl.tensor:
    """`seeds` holds the numbers of the first column."""
    # A thread's columns agree in bits 1 and 2. Taken apart, the other bits' factor is a constant in the code.
    columns = tl.arange(0, x.shape[1])[None, :]
    numbers = seeds[:, None] * powers(STEP, columns, 6) * powers(STEP, columns, (x.shape[1] - 1) ^ 6)
    return if_at_least(numbers, batch.threshold, x)
