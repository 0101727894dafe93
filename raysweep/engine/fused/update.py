"""The kernel that updates every weight, and the list of work items into which it cuts a model."""

import triton
import triton.language as tl

from raysweep.engine.fused import attention, embedding, feedforward, norm, output
from raysweep.engine.fused.tiles import (
    D_BRANCH,
    EMBEDDED,
    MIX,
    OUTPUT,
    PLANES,
    Batch,
    Models,
    Offsets,
    Q,
    Saved,
    moved,
)
from raysweep.engine.fused.windows import Window
from raysweep.engine.layout import ATTENTION, Block, Layout

_ATTENTION, _FEEDFORWARD, _ADAPTER, _OUTPUT, _EMBEDDING, _BLOCK_END, _STACK_END = map(tl.constexpr, range(7))
UNITS = 64  # the lines of a matrix that one item takes; in attention, up to twice as many
_FIELDS = tl.constexpr(3 + len(Offsets._fields))


def _source(layout: Layout, block: Block, part: tl.constexpr = Q) -> int:
    """The plane that a block's inner matrix was applied to, or in attention, the partner of one part."""
    stack = layout.encoder if block in layout.encoder else layout.decoder
    if part == MIX:
        holder, which = block, D_BRANCH
    elif part != Q and block.kind == "cross":
        holder, which = layout.encoder[-1], OUTPUT
    elif block == stack[0]:
        holder, which = stack[-1], EMBEDDED
    else:
        holder, which = layout.blocks[block.index - 1], OUTPUT
    return holder.index * PLANES.value + which.value


def work_items(layout: Layout, blocks: dict[Block, Offsets], attention_units: int) -> list[list[int]]:
    """Each item's kind, first unit, source and offsets, in the model's order.

    That puts attention's items, which wait for memory, among the feed-forward ones, which compute.
    """
    listed: list[tuple[tl.constexpr, int, int, Offsets]] = []
    for block, offsets in blocks.items():
        if block.kind in ATTENTION:
            for unit in range(0, 4 * layout.width, attention_units):
                listed.append((_ATTENTION, unit, _source(layout, block, Q + unit // layout.width), offsets))
        elif block.kind != "norm":
            kind = _ADAPTER if block.kind == "adapter" else _FEEDFORWARD
            listed += [
                (kind, unit, _source(layout, block), offsets) for unit in range(0, offsets.units, UNITS)
            ]
    anywhere = blocks[layout.blocks[0]]
    listed += [(_OUTPUT, unit, 0, anywhere) for unit in range(0, len(layout.vocabulary), UNITS)]
    listed += [(_EMBEDDING, unit, 0, anywhere) for unit in range(0, layout.embedding_rows, UNITS)]
    listed += [
        (_BLOCK_END if block.inner else _STACK_END, 0, 0, offsets)
        for block, offsets in blocks.items()
        if block.norm
    ]
    return [[kind.value, unit, source, *offsets] for kind, unit, source, offsets in listed]


@triton.jit
def update(
    batch: Batch,
    models: Models,
    saved: Saved,
    table: tl.tensor,  # of `work_items`
    encoder_end: int,
    decoder_end: int,
    pieces: Window,  # some units' lines of a matrix
    strips: Window,  # half a plane
    lefts: Window,  # some columns of a plane
    tiles: Window,
    smoothing: tl.tensor,  # as in `output_loss`
    ADAPTER: tl.constexpr,
    STAGES: tl.constexpr,
) -> None:
    """An item reads no weight but those that it updates, so the items may run in any order."""
    item, slot = table + tl.program_id(0) * _FIELDS, tl.program_id(1)
    kind, unit, source = tl.load(item), tl.multiple_of(tl.load(item + 1), 16), tl.load(item + 2)
    offsets = Offsets(
        tl.load(item + 3),
        tl.load(item + 4),
        tl.load(item + 5),
        tl.load(item + 6),
        tl.load(item + 7),
        tl.load(item + 8),
        tl.load(item + 9),
        tl.load(item + 10),
    )
    offsets = moved(offsets, 0, slot * models.lines)
    if tl.load(batch.tiles + slot) == 0:
        return
    if kind == _ATTENTION:
        attention.update(batch, models, saved, offsets, slot, unit, source, lefts, tiles)
    elif kind == _FEEDFORWARD:
        feedforward.update(batch, models, saved, offsets, slot, unit, source, pieces, strips, 0, STAGES)
    elif kind == _ADAPTER:
        if ADAPTER:
            feedforward.update(
                batch, models, saved, offsets, slot, unit, source, pieces, strips, ADAPTER, STAGES
            )
    elif kind == _OUTPUT:
        output.update(batch, models, saved, slot, unit, decoder_end, pieces, strips, smoothing)
    elif kind == _EMBEDDING:
        embedding.update(
            batch, models, saved, slot, unit, encoder_end, decoder_end, strips, pieces.block_shape[0]
        )
    else:
        norm.update(batch, models, saved, offsets, slot, kind == _BLOCK_END, strips.block_shape[1])
