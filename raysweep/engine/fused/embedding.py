"""The embedding table: characters, then positions, then language tags, at the start of the flat vector."""

import triton
import triton.language as tl

from raysweep.engine.fused.adamw import update_matrix
from raysweep.engine.fused.assembly import if_set, opaque, rounded
from raysweep.engine.fused.tiles import (
    D_EMBEDDED,
    PLANES,
    TILE,
    Batch,
    Models,
    Saved,
    Tile,
    rows_of,
    start,
    strip,
)
from raysweep.engine.fused.windows import Window, read


@triton.jit
def _look_up(models: Models, tile: Tile, entries: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    table = start(models.rounded, tile.slot * models.lines, WIDTH)
    return tl.load(table + entries[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]).to(tl.float32)


@triton.jit
def forward(
    batch: Batch, models: Models, tile: Tile, characters: tl.tensor, WIDTH: tl.constexpr
) -> tl.tensor:
    rows = rows_of(tile)
    x = _look_up(models, tile, tl.load(characters + rows), WIDTH)
    x += _look_up(models, tile, models.characters + tl.load(batch.position + rows), WIDTH)
    if models.tags > 0:
        x += _look_up(models, tile, models.tags + tl.load(batch.language + rows), WIDTH)
    return rounded(x)


@triton.jit
def update(
    batch: Batch,
    models: Models,
    saved: Saved,
    slot: tl.tensor,
    unit: tl.tensor,
    encoder_end: tl.tensor,
    decoder_end: tl.tensor,
    strips: Window,
    UNITS: tl.constexpr,
) -> None:
    """Some lines of the table. A product with one-hot rows adds in a fixed order, as a scatter would not."""
    ROWS: tl.constexpr = strips.block_shape[0]
    WIDTH: tl.constexpr = strips.block_shape[1]
    entry, first = (unit + tl.arange(0, UNITS))[:, None], slot * batch.slot_tiles * TILE
    tags = tl.where(models.tags > 0, models.tags, -(1 << 20))
    gradient = tl.zeros((UNITS, WIDTH), tl.float32)
    for turn in range(2 * tl.load(batch.tiles + slot) * (TILE // ROWS)):
        row, decoder = first + turn // 2 * ROWS, turn // 2 * 2 != turn
        rows = row + tl.arange(0, ROWS)
        character = tl.load(tl.where(decoder, batch.previous, batch.source) + rows)[None, :]
        position = tl.load(batch.position + rows)[None, :] + models.characters
        tag = tl.load(batch.language + rows)[None, :] + tags
        # Characters, positions and tags lie in this order, so each entry can answer to one field alone.
        wanted = tl.where(
            entry < models.characters, character, tl.where((entry < tags) | (tags < 0), position, tag)
        )
        end = tl.where(decoder, decoder_end, encoder_end)
        d_embedded = read(strips, strip(saved, row, end * PLANES + D_EMBEDDED))
        # Were this product left in flight, ptxas would make every product of the kernel wait for the last.
        gradient = opaque(tl.dot(rounded(if_set(wanted ^ entry, -1, 0.0, 1.0)), d_embedded, gradient))
    update_matrix(models, slot, slot * models.lines + unit, gradient)
