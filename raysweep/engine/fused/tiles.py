"""What every kernel is given, and how it finds its rows and its weights."""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from raysweep.engine import packing

TILE = tl.constexpr(packing.TILE)
LOG2_E = tl.constexpr(1.4426950408889634)

_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)

# A block's planes, each [rows, width]. The backward pass replaces Q, K and V by their gradients.
PLANES = tl.constexpr(7)
INPUT, STANDARD, D_BRANCH, Q, K, V, MIX = map(tl.constexpr, range(PLANES))
# The norm that ends a stack needs STANDARD alone, and lends the others to the stack as a whole.
OUTPUT, D_OUTPUT, D_EMBEDDED = INPUT, D_BRANCH, Q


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
    slot_rows: int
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
    """What one kernel leaves for a later one."""

    planes: Tensor  # [blocks * PLANES, rows, width]
    precisions: Tensor  # [blocks, rows]: one over the standard deviation that a LayerNorm saw
    firing: Tensor  # [blocks, tiles, words, TILE, 4]: a bit for each hidden unit that was on
    sums: Tensor  # [blocks, tiles, width, 4]: a tile's share of the gradients of gain, shift and outer bias
    normalizers: Tensor  # [rows]: log2 of the softmax's denominator; infinite in a row with no target
    rows: int
    words: int
    X: int


class Place(NamedTuple):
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
    row: tl.tensor  # its first
    slot: tl.tensor
    key: tl.tensor  # the step's dropout key plus the tile's place in its slot


@triton.jit
def locate(batch: Batch) -> Tile:
    """This program's tile. A slot's tiles start together, and so find its weights in the cache."""
    index = tl.program_id(0)
    slot = tl.load(batch.owner + index)
    slot_tiles = batch.slot_rows // TILE
    return Tile(index * TILE, slot, tl.load(batch.key + index // slot_tiles) + index % slot_tiles)


@triton.jit
def moved(place: Place, blocks: tl.tensor, lines: tl.tensor) -> Place:
    """The same block of another layer or slot."""
    return Place(
        place.block + blocks,
        place.units,
        place.inner + lines,
        place.inner_bias + lines,
        place.outer + lines,
        place.outer_bias + lines,
        place.gain + lines,
        place.shift + lines,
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
def plane(saved: Saved, block: tl.tensor, which: tl.tensor) -> tl.tensor:
    """Where a plane starts, with all planes seen as lines."""
    return (block * PLANES + which) * saved.rows


@triton.jit
def put(saved: Saved, line: tl.tensor, column: tl.tensor, x: tl.tensor, WIDTH: tl.constexpr) -> None:
    pointers = start(saved.planes, line, WIDTH) + column + grid(TILE, x.shape[1], WIDTH)
    if saved.X & 32:
        tl.store(pointers, rounded(x), eviction_policy="evict_first")
    else:
        tl.store(pointers, rounded(x))


@triton.jit
def opaque(x: tl.tensor) -> tl.tensor:
    """x in fp32, with its origin hidden from the optimizer. It costs no instruction."""
    if not _INTERPRETED:
        x = tl.inline_asm_elementwise("mov.b32 $0, $1;", "=f,f", [x], tl.float32, is_pure=True, pack=1)
    return x


@triton.jit
def only(condition: tl.tensor, x: tl.tensor) -> tl.tensor:
    """Left to itself, LLVM rounds before it selects, one number at a time."""
    return opaque(tl.where(condition, x, 0.0))


@triton.jit
def if_at_least(number: tl.tensor, bound: tl.tensor, x: tl.tensor) -> tl.tensor:
    if _INTERPRETED:
        return tl.where(number >= bound, x, 0.0)
    code: tl.constexpr = "{.reg .pred p; setp.ge.s32 p, $1, $2; selp.f32 $0, $3, 0.0, p;}"
    return tl.inline_asm_elementwise(code, "=f,r,r,f", [number, bound, x], tl.float32, is_pure=True, pack=1)


@triton.jit
def if_set(word: tl.tensor, bit: tl.tensor, x: tl.tensor, other: tl.tensor) -> tl.tensor:
    if _INTERPRETED:
        return tl.where(word & bit != 0, x, other)
    code: tl.constexpr = (
        "{.reg .pred p; .reg .b32 b; and.b32 b, $1, $2; setp.ne.b32 p, b, 0; selp.f32 $0, $3, $4, p;}"
    )
    return tl.inline_asm_elementwise(
        code, "=f,r,r,f,f", [word, bit, x, other], tl.float32, is_pure=True, pack=1
    )


@triton.jit
def widened(x: tl.tensor) -> tl.tensor:
    if _INTERPRETED:
        return x
    code: tl.constexpr = (
        "{.reg .b32 both; mov.b32 both, $2; shl.b32 $0, both, 16; and.b32 $1, both, 0xFFFF0000;}"
    )
    return tl.inline_asm_elementwise(code, "=f,=f,r", [x], tl.float32, is_pure=True, pack=2)


@triton.jit
def rounded(x: tl.tensor) -> tl.tensor:
    if _INTERPRETED or x.dtype == tl.bfloat16:
        return x
    return tl.inline_asm_elementwise(
        "cvt.rn.bf16x2.f32 $0, $2, $1;", "=r,f,f", [x], tl.bfloat16, is_pure=True, pack=2
    )


@triton.jit
def prefetch(saved: Saved, pointer: tl.tensor, elements: tl.tensor, BIT: tl.constexpr) -> None:
    """Have Hopper's copy engine bring memory into the cache. It changes no result."""
    if saved.X & BIT:
        tl.inline_asm_elementwise(
            "{.reg .pred p; mov.u32 $0, %tid.x; setp.eq.u32 p, $0, 0; setp.gt.and.s32 p, $2, 0, p;"
            " @p cp.async.bulk.prefetch.L2.global [$1], $2;}",
            "=&r,l,r",
            [pointer, tl.cast(elements * (pointer.dtype.element_ty.primitive_bitwidth // 8), tl.int32)],
            tl.int32,
            is_pure=False,
            pack=1,
        )
