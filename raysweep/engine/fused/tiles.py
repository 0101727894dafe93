"""What every kernel is given, and the small pieces that they all use."""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from raysweep.engine import dropout, packing

TILE = tl.constexpr(packing.TILE)
SITE = tl.constexpr(dropout.SITE)
LOG2_E = tl.constexpr(1.4426950408889634)
_MIXER_0, _MIXER_1 = map(tl.constexpr, dropout.MIXERS)


class Batch(NamedTuple):
    """The rows in flight. In training, slot s has the rows from s * slot_rows on."""

    source: Tensor  # this and the next five: [rows]; see lexicon.Rows
    previous: Tensor
    target: Tensor
    position: Tensor
    source_length: Tensor
    language: Tensor
    owner: Tensor  # [tiles]: the slot that a tile belongs to, or -1
    tiles: Tensor  # [slots]: how many tiles are in use
    key: Tensor  # [slots]
    loss_weight: Tensor  # [slots]
    noise: Tensor
    slot_rows: int
    threshold: int
    scale: float  # makes up for what dropout takes


class Models(NamedTuple):
    """Every slot's flat vector."""

    weight: Tensor  # this and the next three: [slots, size]
    mean: Tensor
    square: Tensor
    rounded: Tensor  # the weights at the precision of matrix products
    schedule: Tensor  # [slots, 3]
    size: int


class Place(NamedTuple):
    """Where a block's tensors start within a flat vector."""

    inner: int = 0
    inner_bias: int = 0
    outer: int = 0
    outer_bias: int = 0
    gain: int = 0
    shift: int = 0
    salt: int = 0


@triton.jit
def locate(batch: Batch, ROWS: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """This program's first row, and its slot or -1. Later tiles may be unused: what they hold stays in them."""
    row = tl.program_id(0) * batch.slot_rows + tl.program_id(1) * ROWS
    return row, tl.load(batch.owner + row // TILE)


@triton.jit
def grid(ROWS: tl.constexpr, COLUMNS: tl.constexpr, stride: int) -> tl.tensor:
    return tl.arange(0, ROWS)[:, None] * stride + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def vector(models: Models, slot: tl.tensor, at: tl.tensor, N: tl.constexpr) -> tl.tensor:
    return tl.load(models.weight + slot.to(tl.int64) * models.size + at + tl.arange(0, N))


@triton.jit
def matrix_row(models: Models, slot: tl.tensor, at: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    """Where a matrix starts, with all slots' weights seen as rows of WIDTH."""
    return slot * (models.size // WIDTH) + at // WIDTH


@triton.jit
def tile_seed(batch: Batch, slot: tl.tensor, salt: tl.tensor, tile: tl.tensor) -> tl.tensor:
    """`dropout.scramble` of the step's key, the site and the tile's place in its slot."""
    x = tl.load(batch.key + slot) + salt + tile
    x = (x ^ ((x >> 15) & 0x1FFFF)) * _MIXER_0
    x = (x ^ ((x >> 15) & 0x1FFFF)) * _MIXER_1
    return (x ^ ((x >> 15) & 0x1FFFF)) | 1


@triton.jit
def row_seeds(
    batch: Batch, slot: tl.tensor, salt: tl.tensor, row: tl.tensor, ROWS: tl.constexpr
) -> tl.tensor:
    rows = tl.arange(0, ROWS)
    tile = (row - slot * batch.slot_rows) // TILE + rows // TILE
    return tile_seed(batch, slot, salt, tile) * tl.load(batch.noise + rows % TILE)


@triton.jit
def column_seeds(batch: Batch, first: tl.tensor, COLUMNS: tl.constexpr) -> tl.tensor:
    return tl.load(batch.noise + TILE + first + tl.arange(0, COLUMNS))


@triton.jit
def kept(batch: Batch, down: tl.tensor, across: tl.tensor) -> tl.tensor:
    return down[:, None] * across[None, :] >= batch.threshold
