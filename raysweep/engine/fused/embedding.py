"""The embedding table: characters, then positions, then language tags, at the start of the flat vector."""

import triton
import triton.language as tl

from raysweep.data.vocabulary import MAX_WORD
from raysweep.engine import packing
from raysweep.engine.fused.adamw import update_matrix
from raysweep.engine.fused.tiles import TILE, Batch, Models, locate
from raysweep.engine.fused.workspace import Launch, Workspace, pieces


@triton.jit
def _look_up(models: Models, slot: tl.tensor, entries: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    table = models.rounded + slot.to(tl.int64) * models.size
    return tl.load(table + entries[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]).to(tl.float32)


@triton.jit(do_not_specialize=["positions", "tags"])
def embedding_forward(
    batch: Batch,
    models: Models,
    sources: tl.tensor_descriptor,  # this and the next: pieces [TILE, WIDTH]
    targets: tl.tensor_descriptor,
    positions: int,  # the table's first row of positions
    tags: int,  # its first row of tags, or 0
    WIDTH: tl.constexpr,
) -> None:
    row, slot = locate(batch, TILE)
    if slot < 0:
        return
    rows = row + tl.arange(0, TILE)
    shared = _look_up(models, slot, positions + tl.load(batch.position + rows), WIDTH)
    if tags > 0:
        shared += _look_up(models, slot, tags + tl.load(batch.language + rows), WIDTH)
    source = _look_up(models, slot, tl.load(batch.source + rows), WIDTH)
    target = _look_up(models, slot, tl.load(batch.previous + rows), WIDTH)
    sources.store([row, 0], (source + shared).to(sources.dtype))
    targets.store([row, 0], (target + shared).to(targets.dtype))


@triton.jit(do_not_specialize=["positions", "tags"])
def embedding_update(
    batch: Batch,
    models: Models,
    d_sources: tl.tensor_descriptor,  # this and the next: pieces [TILE, WIDTH]
    d_targets: tl.tensor_descriptor,
    positions: int,
    tags: int,
    WIDTH: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:
    """UNITS rows of the table. A product with one-hot rows adds in a fixed order, as a scatter would not."""
    first, slot = tl.program_id(0) * UNITS, tl.program_id(1)
    tiles = tl.load(batch.tiles + slot)
    if tiles == 0:
        return
    entry = (first + tl.arange(0, UNITS))[:, None]
    # Each entry answers to one field: the characters, the position or the language.
    tag = (tags > 0) & (entry >= tags)
    gradient = tl.zeros((UNITS, WIDTH), tl.float32)
    for tile in range(tiles):
        row = slot * batch.slot_rows + tile * TILE
        rows = row + tl.arange(0, TILE)[None, :]
        shared = (
            tl.where(tag, tl.load(batch.language + rows) + tags, tl.load(batch.position + rows) + positions)
            == entry
        )
        source = shared | (tl.load(batch.source + rows) == entry)
        target = shared | (tl.load(batch.previous + rows) == entry)
        gradient = tl.dot(source.to(d_sources.dtype), d_sources.load([row, 0]), gradient)
        gradient = tl.dot(target.to(d_sources.dtype), d_targets.load([row, 0]), gradient)
    update_matrix(models, slot, first * WIDTH, gradient, WIDTH)


def _sections(space: Workspace) -> dict[str, int]:
    characters = len(space.layout.vocabulary)
    tags = characters + MAX_WORD + 1 if space.layout.settings.language_tag else 0
    return {"positions": characters, "tags": tags}


def forward(space: Workspace) -> list[Launch]:
    sources, targets = (pieces(space.plane(name), packing.TILE) for name in ("source", "target"))
    return [space.over_rows(embedding_forward, sources=sources, targets=targets, **_sections(space))]


def update(space: Workspace) -> list[Launch]:
    d_sources, d_targets = (pieces(space.plane(name), packing.TILE) for name in ("d_source", "d_target"))
    programs = space.layout.embedding_rows // space.options(embedding_update)["UNITS"]
    return [
        space.over_weights(
            embedding_update, programs, d_sources=d_sources, d_targets=d_targets, **_sections(space)
        )
    ]
