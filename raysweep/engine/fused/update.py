"""The kernel that updates every weight, and the list of jobs into which it cuts a model."""

import triton
import triton.language as tl

from raysweep.engine.fused import attention, embedding, feedforward, norm, output
from raysweep.engine.fused.tiles import Batch, Models, Place, Saved, moved
from raysweep.engine.layout import ATTENTION, Block, Layout

_SELF, _CROSS, _FEEDFORWARD, _ADAPTER, _OUTPUT, _EMBEDDING, _BLOCK_END, _STACK_END = map(
    tl.constexpr, range(8)
)
_FIELDS = tl.constexpr(2 + len(Place._fields))


def jobs(layout: Layout, places: dict[Block, Place], units: int, attention_units: int) -> list[list[int]]:
    """Each job's kind, first unit and place. Those that wait for memory lie among those that compute."""
    listed: list[tuple[tl.constexpr, int, Place]] = []
    for block, place in places.items():
        if block.kind in ATTENTION:
            kind = _CROSS if block.kind == "cross" else _SELF
            listed += [(kind, unit, place) for unit in range(0, 4 * layout.width, attention_units)]
        elif block.kind != "norm":
            kind = _ADAPTER if block.kind == "adapter" else _FEEDFORWARD
            listed += [(kind, unit, place) for unit in range(0, place.units, units)]
    anywhere = places[layout.blocks[0]]
    listed += [(_OUTPUT, unit, anywhere) for unit in range(0, len(layout.vocabulary), units)]
    listed += [(_EMBEDDING, unit, anywhere) for unit in range(0, layout.embedding_rows, units)]
    listed += [
        (_BLOCK_END if block.inner else _STACK_END, 0, place) for block, place in places.items() if block.norm
    ]
    return [[kind.value, unit, *place] for kind, unit, place in listed]


@triton.jit
def update(
    batch: Batch,
    models: Models,
    saved: Saved,
    table: tl.tensor,  # of `jobs`
    encoder_end: int,
    decoder_end: int,
    pieces: tl.tensor_descriptor,  # some units' lines of a matrix
    strips: tl.tensor_descriptor,  # some rows of a plane
    lefts: tl.tensor_descriptor,  # some rows and columns of a plane
    rights: tl.tensor_descriptor,  # as many rows
    ADAPTER: tl.constexpr,
    STAGES: tl.constexpr,
    ATTENTION_STAGES: tl.constexpr,
) -> None:
    """A job reads no weight but those that it updates, so the jobs may run in any order."""
    job, slot = table + tl.program_id(0) * _FIELDS, tl.program_id(1)
    kind, unit = tl.load(job), tl.multiple_of(tl.load(job + 1), 16)
    place = Place(
        tl.load(job + 2),
        tl.load(job + 3),
        tl.load(job + 4),
        tl.load(job + 5),
        tl.load(job + 6),
        tl.load(job + 7),
        tl.load(job + 8),
        tl.load(job + 9),
    )
    place = moved(place, 0, slot * models.lines)
    if tl.load(batch.tiles + slot) == 0:
        return
    if kind <= _CROSS:
        memory = tl.where(kind == _CROSS, encoder_end, -1)
        if not saved.X & 256:
            attention.update(batch, models, saved, place, slot, unit, memory, lefts, rights, ATTENTION_STAGES)
    elif kind == _FEEDFORWARD:
        if not saved.X & 512:
            feedforward.update(batch, models, saved, place, slot, unit, pieces, strips, 0, STAGES)
    elif kind == _ADAPTER:
        if ADAPTER:
            feedforward.update(batch, models, saved, place, slot, unit, pieces, strips, ADAPTER, STAGES)
    elif kind == _OUTPUT:
        if not saved.X & 1024:
            output.update(batch, models, saved, slot, unit, decoder_end, pieces, strips)
    elif kind == _EMBEDDING:
        if not saved.X & 2048:
            embedding.update(
                batch, models, saved, slot, unit, encoder_end, decoder_end, rights, pieces.block_shape[0]
            )
    else:
        if not saved.X & 4096:
            norm.update(batch, models, saved, place, slot, kind == _BLOCK_END, strips.block_shape[1])
