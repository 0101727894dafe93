"""The device buffers of one cohort."""

from typing import NamedTuple

import torch
import triton.language as tl
from torch import Tensor

from raysweep.engine import dropout
from raysweep.engine.fused.settings import Settings
from raysweep.engine.fused.tiles import PLANES, Batch, Models, Saved
from raysweep.engine.layout import Layout, round_up
from raysweep.engine.lexicon import Rows
from raysweep.engine.packing import TILE


class Inputs(NamedTuple):
    """One step's inputs, or many steps', as views of one buffer, so that one copy selects a step."""

    cells: Tensor  # [..., slots, slot_rows]
    owner: Tensor  # [..., slots, slot_rows / TILE]
    tiles: Tensor  # [..., slots]
    key: Tensor
    loss_weight: Tensor
    smoothing: Tensor
    schedule: Tensor  # [..., slots, 3]


def inputs(steps: int, slots: int, slot_rows: int, device: torch.device) -> tuple[Tensor, Inputs]:
    widths = [slot_rows, slot_rows // TILE, 1, 1, 1, 1, 3]
    rooms = [round_up(slots * width, 4) for width in widths]  # kernels expect 16-byte alignment
    buffer = torch.zeros(steps, sum(rooms), dtype=torch.int32, device=device)
    cells, owner, tiles, key, loss_weight, smoothing, schedule = (
        part[:, : slots * width].unflatten(1, (slots, width))
        for part, width in zip(buffer.split(rooms, 1), widths, strict=True)
    )
    floats = (part.view(torch.float32) for part in (loss_weight[..., 0], smoothing[..., 0], schedule))
    return buffer, Inputs(cells, owner, tiles[..., 0], key[..., 0], *floats)


class Workspace:
    def __init__(
        self, layout: Layout, state: Tensor, rounded: Tensor, slot_rows: int, settings: Settings
    ) -> None:
        self.layout, self.settings, self.slot_rows = layout, settings, slot_rows
        self.slots, device, width = state.shape[1], state.device, layout.width
        rows, blocks, rate = self.slots * slot_rows, len(layout.blocks), layout.settings.dropout

        self.now_buffer, self.now = inputs(1, self.slots, slot_rows, device)
        self.fields = torch.zeros(len(Rows._fields), rows, dtype=torch.int32, device=device)
        self.batch = Batch(
            **Rows(*self.fields)._asdict(),
            owner=self.now.owner,
            tiles=self.now.tiles,
            key=self.now.key,
            loss_weight=self.now.loss_weight,
            slot_tiles=slot_rows // TILE,
            threshold=dropout.threshold(rate),
            scale=1 / (1 - rate),
        )
        self.models = Models(
            weight=state[0].view(-1, width),
            mean=state[1].view(-1, width),
            square=state[2].view(-1, width),
            rounded=rounded.view(-1, width),
            schedule=self.now.schedule,
            lines=layout.size // width,
            characters=len(layout.vocabulary),
            tags=layout.line("tags.weight") if layout.settings.language_tag else 0,
            output=layout.line("output.weight"),
            output_bias=layout.line("output.bias"),
        )
        words = max(
            -(-layout.units(block) // settings.units)
            for block in layout.blocks
            if block.kind in ("feedforward", "adapter")
        )
        records = rows // TILE * blocks
        self.saved = Saved(
            planes=torch.empty(records * PLANES.value * TILE, width, dtype=rounded.dtype, device=device),
            precisions=torch.empty(records, TILE, device=device),
            relu_bits=torch.empty(records, words, TILE, 4, dtype=torch.int16, device=device),
            sums=torch.empty(records, width, 4, device=device),
            normalizers=torch.empty(rows, device=device),
            blocks=tl.constexpr(blocks),
            width=tl.constexpr(width),
            head=tl.constexpr(width // layout.settings.heads),
            words=tl.constexpr(words),
        )
        self.losses = torch.zeros(self.slots, slot_rows // TILE, device=device)  # stale in an unused tile
        self.mistakes = torch.zeros(rows, dtype=torch.bool, device=device)
