"""The kernel that updates every weight, and the list of jobs into which it cuts a model."""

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
    Place,
    Q,
    Saved,
    moved,
)
from raysweep.engine.fused.windows import Window
from raysweep.engine.layout import ATTENTION, Block, Layout

_ATTENTION, _FEEDFORWARD, _ADAPTER, _OUTPUT, _EMBEDDING, _BLOCK_END, _STACK_END = map(tl.constexpr, range(7))
UNITS = 64  # the lines of a matrix that one job takes; in attention, up to twice as many
_FIELDS = tl.constexpr(3 + len(Place._fields))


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


def jobs(layout: Layout, places: dict[Block, Place], attention_units: int) -> list[list[int]]:
    """Each job's kind, first unit, source and place, in the model's order.

    That puts attention's jobs, which wait for memory, among the feed-forward ones, which compute.
    """
    listed: list[tuple[tl.constexpr, int, int, Place]] = []
    for block, place in places.items():
        if block.kind in ATTENTION:
            for unit in range(0, 4 * layout.width, attention_units):
                listed.append((_ATTENTION, unit, _source(layout, block, Q + unit // layout.width), place))
        elif block.kind != "norm":
            kind = _ADAPTER if block.kind == "adapter" else _FEEDFORWARD
            listed += [(kind, unit, _source(layout, block), place) for unit in range(0, place.units, UNITS)]
    anywhere = places[layout.blocks[0]]
    listed += [(_OUTPUT, unit, 0, anywhere) for unit in range(0, len(layout.vocabulary), UNITS)]
    listed += [(_EMBEDDING, unit, 0, anywhere) for unit in range(0, layout.embedding_rows, UNITS)]
    listed += [
        (_BLOCK_END if block.inner else _STACK_END, 0, 0, place)
        for block, place in places.items()
        if block.norm
    ]
    return [[kind.value, unit, source, *place] for kind, unit, source, place in listed]


@triton.jit
def update(
    batch: Batch,
    models: Models,
    saved: Saved,
    table: tl.tensor,  # of `jobs`
    encoder_end: int,
    decoder_end: int,
    pieces: Window,  # some units' lines of a matrix
    strips: Window,  # half a plane
    lefts: Window,  # some columns of a plane
    tiles: Window,
    ADAPTER: tl.constexpr,
    STAGES: tl.constexpr,
) -> None:
    """A job reads no weight but those that it updates, so the jobs may run in any order."""
    job, slot = table + tl.program_id(0) * _FIELDS, tl.program_id(1)
    kind, unit, source = tl.load(job), tl.multiple_of(tl.load(job + 1), 16), tl.load(job + 2)
    place = Place(
        tl.load(job + 3),
        tl.load(job + 4),
        tl.load(job + 5),
        tl.load(job + 6),
        tl.load(job + 7),
        tl.load(job + 8),
        tl.load(job + 9),
        tl.load(job + 10),
    )
    place = moved(place, 0, slot * models.lines)
    if tl.load(batch.tiles + slot) == 0:
        return
    if kind == _ATTENTION:
        attention.update(batch, models, saved, place, slot, unit, source, lefts, tiles)
    elif kind == _FEEDFORWARD:
        feedforward.update(batch, models, saved, place, slot, unit, source, pieces, strips, 0, STAGES)
    elif kind == _ADAPTER:
        if ADAPTER:
            feedforward.update(
                batch, models, saved, place, slot, unit, source, pieces, strips, ADAPTER, STAGES
            )
    elif kind == _OUTPUT:
        output.update(batch, models, saved, slot, unit, decoder_end, pieces, strips)
    elif kind == _EMBEDDING:
        embedding.update(
            batch, models, saved, slot, unit, encoder_end, decoder_end, strips, pieces.block_shape[0]
        )
    else:
        norm.update(batch, models, saved, place, slot, kind == _BLOCK_END, strips.block_shape[1])
