"""What every kernel is given, and how it finds its rows and its weights."""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from raysweep.engine import packing
from raysweep.engine.fused.assembly import rounded
from raysweep.engine.fused.windows import Window, pointers

TILE = tl.constexpr(packing.TILE)
LOG2_E = tl.constexpr(1.4426950408889634)

# What a block keeps of a tile, each [TILE, width]. STANDARD is the LayerNorm's input at mean 0 and
# variance 1. The backward pass replaces Q, K and V by their gradients.
PLANES = tl.constexpr(7)
STANDARD, OUTPUT, D_BRANCH, Q, K, V, MIX = map(tl.constexpr, range(PLANES))
# The norm that ends a stack lends its spare planes to the stack as a whole.
D_OUTPUT, EMBEDDED, D_EMBEDDED = D_BRANCH, Q, K


class Batch(NamedTuple):
    """The rows in flight. In training, slot s has the tiles from s * slot_tiles on."""

    source: Tensor  # this and the next five: [tiles * TILE]; see lexicon.Rows
    previous: Tensor
    target: Tensor
    position: Tensor
    source_length: Tensor
    language: Tensor
    owner: Tensor  # [tiles]: the slot that a tile belongs to, or -1
    tiles: Tensor  # [slots]: how many tiles are in use
    key: Tensor  # [slots]
    loss_weight: Tensor  # [slots]
    slot_tiles: int
    threshold: int
    scale: float  # makes up for what dropout takes


class Models(NamedTuple):
    """Every slot's flat vector, seen as lines of the model's width."""

    weight: Tensor  # this and the next three: [slots * lines, width]
    mean: Tensor
    square: Tensor
    rounded: Tensor  # the weights at the precision of matrix products
    schedule: Tensor  # [slots, 3]
    lines: int
    characters: int  # the embedding table has a line for each, then the positions, then any tags
    tags: int  # the first line of tags, or 0
    output: int  # the first line of the output layer's matrix
    output_bias: int


class Saved(NamedTuple):
    """What one kernel leaves for a later one. There is a record for each tile and block."""

    planes: Tensor  # [records * PLANES * TILE, width]
    precisions: Tensor  # [records, TILE]: one over the standard deviation that the LayerNorm saw
    relu_bits: Tensor  # [records, words, TILE, 4]: a bit for each hidden unit that was on
    sums: Tensor  # [records, width, 4]: the tile's share of the gradients of gain, shift and outer bias
    normalizers: Tensor  # [tiles * TILE]: log2 of the softmax's denominator; infinite where no target is
    blocks: tl.constexpr
    words: tl.constexpr
    width: tl.constexpr
    head: tl.constexpr


class Offsets(NamedTuple):
    """A block, and the lines at which its tensors start."""

    block: int
    units: int  # the lines of its inner matrix, with their padding
    inner: int
    inner_bias: int
    outer: int
    outer_bias: int
    gain: int
    shift: int


class Tile(NamedTuple):
    index: tl.tensor
    slot: tl.tensor
    key: tl.tensor  # the step's dropout key plus the tile's place in its slot
    whole: Window  # moves one plane; 0 on a card with no copy engine
    slices: Window  # a head's columns of one
    pairs: Window  # two in a row


@triton.jit
def locate(batch: Batch, whole: Window, slices: Window, pairs: Window) -> Tile:
    """This program's tile. A slot's tiles start together, and so find its weights in the cache."""
    index = tl.program_id(0)
    key = tl.load(batch.key + index // batch.slot_tiles) + index % batch.slot_tiles
    slot = tl.load(batch.owner + index)
    if isinstance(whole, tl.tensor_descriptor):
        return Tile(index, slot, key, whole, slices, pairs)
    else:
        return Tile(index, slot, key, 0, 0, 0)  # a variable cannot hold the constants of `Pointers`


@triton.jit
def rows_of(tile: Tile) -> tl.tensor:
    return tile.index * TILE + tl.arange(0, TILE)


@triton.jit
def moved(offsets: Offsets, blocks: tl.tensor, lines: tl.tensor) -> Offsets:
    """The same block of another layer or slot."""
    return Offsets(
        blocks + offsets.block,
        offsets.units,
        lines + offsets.inner,
        lines + offsets.inner_bias,
        lines + offsets.outer,
        lines + offsets.outer_bias,
        lines + offsets.gain,
        lines + offsets.shift,
    )


@triton.jit
def grid(ROWS: tl.constexpr, COLUMNS: tl.constexpr, stride: int) -> tl.tensor:
    return tl.arange(0, ROWS)[:, None] * stride + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def start(lines: tl.tensor, line: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    return lines + tl.cast(line, tl.int64) * WIDTH


@triton.jit
def vector(
    models: Models, line: tl.tensor, first: tl.tensor, N: tl.constexpr, WIDTH: tl.constexpr
) -> tl.tensor:
    return tl.load(start(models.weight, line, WIDTH) + first + tl.arange(0, N))


@triton.jit
def record(saved: Saved, tile: Tile, block: tl.tensor) -> tl.tensor:
    return tile.index * saved.blocks + block


@triton.jit
def plane(saved: Saved, tile: Tile, block: tl.tensor, which: tl.tensor) -> tl.tensor:
    """Its first line."""
    return (record(saved, tile, block) * PLANES + which) * TILE


@triton.jit
def strip(saved: Saved, row: tl.tensor, which: tl.tensor) -> tl.tensor:
    """The line of any row in a plane, which is numbered as block * PLANES + plane."""
    return (which + row // TILE * (saved.blocks * PLANES - 1)) * TILE + row


@triton.jit
def take(saved: Saved, tile: Tile, block: tl.tensor, which: tl.tensor, column: tl.tensor = None) -> tl.tensor:
    """A plane, or with `column`, a head's part of it."""
    line = plane(saved, tile, block, which)
    if isinstance(tile.whole, tl.tensor_descriptor):
        return tile.whole.load([line, 0]) if column is None else tile.slices.load([line, column])
    elif column is None:
        return tl.load(pointers(saved.planes, line, 0, TILE, saved.width, saved.width))
    else:
        return tl.load(pointers(saved.planes, line, column, TILE, saved.head, saved.width))


@triton.jit
def put(
    saved: Saved, tile: Tile, block: tl.tensor, which: tl.tensor, x: tl.tensor, column: tl.tensor = 0
) -> None:
    """Some columns of a plane, or all of it, or all of two in a row."""
    ROWS: tl.constexpr = x.shape[0]
    COLUMNS: tl.constexpr = x.shape[1]
    line = plane(saved, tile, block, which)
    if not isinstance(tile.whole, tl.tensor_descriptor) or (saved.width != COLUMNS and saved.head != COLUMNS):
        at = pointers(saved.planes, line, column, ROWS, COLUMNS, saved.width)
        tl.store(at, rounded(x), eviction_policy="evict_first")
    elif ROWS > TILE:
        tile.pairs.store([line, 0], rounded(x))
    elif saved.width == COLUMNS:
        tile.whole.store([line, 0], rounded(x))
    else:
        tile.slices.store([line, column], rounded(x))


@triton.jit
def put_two(
    saved: Saved, tile: Tile, block: tl.tensor, which: tl.tuple, both: tl.tuple, column: tl.tensor
) -> None:
    """A head's part of two planes. Two `put`s in a row would wait for each other."""
    WIDTH: tl.constexpr = saved.width
    lines = tl.arange(0, 2)[:, None, None] * (which[1] - which[0]) * TILE + tl.arange(0, TILE)[None, :, None]
    rows = start(saved.planes, plane(saved, tile, block, which[0]), WIDTH) + column + lines * WIDTH
    pair = tl.permute(tl.join(both[0], both[1]), (2, 0, 1))
    tl.store(rows + tl.arange(0, pair.shape[2])[None, None, :], pair, eviction_policy="evict_first")
