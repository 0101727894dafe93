"""The launches of a training step and of a scoring pass, in order."""

from functools import partial
from typing import Any, NamedTuple

import torch
import triton.language as tl
from torch import Tensor

from raysweep.engine.fused import output, stacks, update
from raysweep.engine.fused.settings import Options
from raysweep.engine.fused.tiles import Offsets
from raysweep.engine.fused.windows import window
from raysweep.engine.fused.workspace import Workspace
from raysweep.engine.layout import Block, Layout, round_up
from raysweep.engine.packing import TILE


class Launch(NamedTuple):
    kernel: Any
    grid: tuple[int, ...]
    arguments: dict[str, Any]

    def __call__(self) -> None:
        self.kernel[self.grid](**self.arguments)


def scoring(space: Workspace) -> list[Launch]:
    grid = (space.slots * space.slot_rows // TILE,)
    return [*_forward(space, grid, False), _launch(space, output.output_score, grid, space.settings.output)]


def training(space: Workspace, slots: int, smoothed: bool = False) -> list[Launch]:
    """A step of the first `slots` slots, with or without label smoothing."""
    layout, settings, grid = space.layout, space.settings, (slots * space.slot_rows // TILE,)
    smoothing = space.now.smoothing if smoothed else None
    loss = _launch(space, output.output_loss, grid, settings.output, smoothing=smoothing)
    backward = [
        _launch(space, stacks.stack_backward, grid, settings.backward, stack=_stack(space, blocks))
        for blocks in (layout.decoder, layout.encoder)
    ]
    return [*_forward(space, grid, True), loss, *backward, _update(space, slots, smoothing)]


def _forward(space: Workspace, grid: tuple[int], train: bool) -> list[Launch]:
    options = space.settings.forward
    return [
        _launch(space, stacks.stack_forward, grid, options, stack=_stack(space, blocks), TRAIN=train)
        for blocks in (space.layout.encoder, space.layout.decoder)
    ]


def _update(space: Workspace, slots: int, smoothing: Tensor | None) -> Launch:
    layout, planes = space.layout, space.saved.planes
    view = partial(window, space.settings.copy_engine)
    attention_units = min(layout.width, 2 * update.UNITS)
    items = update.work_items(
        layout, {block: _offsets(layout, block, update.UNITS) for block in layout.blocks}, attention_units
    )
    return _launch(
        space,
        update.update,
        (len(items), slots),
        space.settings.update,
        table=torch.tensor(items, dtype=torch.int32, device=planes.device),
        pieces=view(space.models.rounded, update.UNITS),
        strips=view(planes, TILE // 2),
        lefts=view(planes, TILE, attention_units),
        smoothing=smoothing,
    )


def _launch(space: Workspace, kernel: Any, grid: tuple[int, ...], options: Options, **own: Any) -> Launch:
    """Gives a kernel its own arguments, and those of the common ones that it names."""
    layout, planes, matrices = space.layout, space.saved.planes, space.models.rounded
    head, view = layout.width // layout.settings.heads, partial(window, space.settings.copy_engine)
    common = {
        "batch": space.batch,
        "models": space.models,
        "saved": space.saved,
        "losses": space.losses,
        "mistakes": space.mistakes,
        "encoder_end": layout.encoder[-1].index,
        "decoder_end": layout.decoder[-1].index,
        "decoder": _stack(space, layout.decoder),
        "first": layout.embedding_rows,
        "pairs": view(planes, 2 * TILE),
        "tiles": view(planes, TILE),
        "slices": view(planes, TILE, head),
        "heads": view(matrices, head),
        "pieces": view(matrices, space.settings.units),
        "ADAPTER": layout.settings.adapter or 0,
    }
    named = {name: value for name, value in common.items() if name in kernel.arg_names}
    # Triton's releases differ in whether they fuse a product with a sum by default, which changes rounding.
    return Launch(kernel, grid, {**named, **options, **own, "enable_fp_fusion": True})


def _offsets(layout: Layout, block: Block, piece: int) -> Offsets:
    names = [
        prefix + part for prefix in (block.inner, block.outer, block.norm) for part in ("weight", "bias")
    ]
    lines = [layout.line(name) if name in layout.parameters else 0 for name in names]
    return Offsets(block.index, round_up(layout.units(block), piece) if block.inner else 0, *lines)


def _stack(space: Workspace, blocks: list[Block]) -> stacks.Stack:
    """All constants, so they take no registers, and none depends on the number of characters."""
    layout, layers = space.layout, space.layout.settings.layers
    first: dict[str, Any] = {}
    for block in reversed(blocks):
        index, units, *lines = _offsets(layout, block, space.settings.units)
        lines = [max(line - layout.embedding_rows, 0) for line in lines]
        first[block.kind] = Offsets(*map(tl.constexpr, (index, units, *lines)))
    attention, end = first[blocks[0].kind], first["norm"]
    sizes = layers, (len(blocks) - 1) // layers, (end.gain.value - attention.inner.value) // layers
    return stacks.Stack(
        attention,
        first.get("cross"),
        first["feedforward"],
        first.get("adapter"),
        end,
        *map(tl.constexpr, sizes),
    )
