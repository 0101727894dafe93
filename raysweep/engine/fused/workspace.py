"""The device buffers of one cohort, and how a kernel is bound to them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from raysweep.engine import dropout
from raysweep.engine.fused.tiles import Batch, Models, Place
from raysweep.engine.layout import Block, Layout, round_up
from raysweep.engine.lexicon import Rows
from raysweep.engine.packing import TILE

Settings = Mapping[str, Mapping[str, int]]  # by kernel name: its block sizes and Triton's launch options


class Launch(NamedTuple):
    kernel: Any
    grid: tuple[int, ...]
    arguments: dict[str, Any]
    aside: bool = False  # nothing later in the step reads what it writes, so it may run beside the rest

    def __call__(self) -> None:
        self.kernel[self.grid](**self.arguments)


class Inputs(NamedTuple):
    """One step's inputs, or many steps', as views of one buffer, so that one copy selects a step."""

    cells: Tensor  # [..., slots, slot_rows]
    owner: Tensor  # [..., slots, slot_rows / TILE]
    tiles: Tensor  # [..., slots]
    key: Tensor
    loss_weight: Tensor
    schedule: Tensor  # [..., slots, 3]


def inputs(steps: int, slots: int, slot_rows: int, device: torch.device) -> tuple[Tensor, Inputs]:
    widths = [slot_rows, slot_rows // TILE, 1, 1, 1, 3]
    rooms = [round_up(slots * width, 4) for width in widths]  # kernels expect 16-byte alignment
    buffer = torch.zeros(steps, sum(rooms), dtype=torch.int32, device=device)
    cells, owner, tiles, key, loss_weight, schedule = (
        part[:, : slots * width].unflatten(1, (slots, width))
        for part, width in zip(buffer.split(rooms, 1), widths, strict=True)
    )
    floats = loss_weight.view(torch.float32)[..., 0], schedule.view(torch.float32)
    return buffer, Inputs(cells, owner, tiles[..., 0], key[..., 0], *floats)


class Workspace:
    def __init__(
        self, layout: Layout, state: Tensor, rounded: Tensor, slot_rows: int, settings: Settings
    ) -> None:
        self.layout, self.settings, self.device = layout, settings, state.device
        self.slots, self.slot_rows = state.shape[1], slot_rows
        self.active = self.slots  # launches cover this many slots, from the first
        self.now_buffer, self.now = inputs(1, self.slots, slot_rows, self.device)
        self.fields = torch.zeros(
            len(Rows._fields), self.slots * slot_rows, dtype=torch.int32, device=self.device
        )
        rate = layout.settings.dropout
        self.batch = Batch(
            **Rows(*self.fields)._asdict(),
            owner=self.now.owner,
            tiles=self.now.tiles,
            key=self.now.key,
            loss_weight=self.now.loss_weight,
            noise=dropout.noise(layout, self.device),
            slot_rows=slot_rows,
            threshold=dropout.threshold(rate),
            scale=1 / (1 - rate),
        )
        self.models = Models(state[0], state[1], state[2], rounded, self.now.schedule, layout.size)
        # Each tile's share of the gradients of each block's gain, shift and outer bias.
        self.sums = torch.zeros(
            len(layout.blocks), self.slots * slot_rows // TILE, 3, layout.width, device=self.device
        )
        self._buffers: dict[tuple[str, Block | None], Tensor] = {}

    def plane(self, name: str, block: Block | None = None, widths: int = 1) -> Tensor:
        """[rows, widths * width] of activations, made on first use."""
        return self._buffer(name, block, (widths * self.layout.width,), self.models.rounded.dtype)

    def column(self, name: str, block: Block | None = None, dtype: torch.dtype = torch.float32) -> Tensor:
        """One number a row."""
        return self._buffer(name, block, (), dtype)

    def _buffer(self, name: str, block: Block | None, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        if (name, block) not in self._buffers:
            rows = self.slots * self.slot_rows
            self._buffers[name, block] = torch.zeros(rows, *shape, dtype=dtype, device=self.device)
        return self._buffers[name, block]

    def matrices(self, rows: int) -> TensorDescriptor:
        """Reads `rows` rows of any slot's matrix."""
        return pieces(self.models.rounded.view(-1, self.layout.width), rows)

    def place(self, block: Block) -> Place:
        names = [
            prefix + part for prefix in (block.inner, block.outer, block.norm) for part in ("weight", "bias")
        ]
        parameters = self.layout.parameters
        return Place._make(
            [*(parameters[name].offset if name in parameters else 0 for name in names), dropout.salt(block)]
        )

    def options(self, kernel: Any) -> Mapping[str, int]:
        return self.settings[kernel.fn.__name__]

    def over_rows(self, kernel: Any, **arguments: Any) -> Launch:
        """A program for every ROWS rows. Slots vary fastest, so the unused tiles' programs come last."""
        rows = self.options(kernel).get("ROWS", TILE)
        return Launch(kernel, (self.active, self.slot_rows // rows), self._bound(kernel, arguments))

    def over_weights(self, kernel: Any, programs: int, **arguments: Any) -> Launch:
        """`programs` programs a slot, each of which updates a piece of its weights."""
        return Launch(kernel, (programs, self.active), self._bound(kernel, arguments), aside=True)

    def _bound(self, kernel: Any, arguments: dict[str, Any]) -> dict[str, Any]:
        common = {"batch": self.batch, "models": self.models, "WIDTH": self.layout.width}
        if "STAGES" in kernel.arg_names:
            common["STAGES"] = self.options(kernel)["num_stages"]
        return {**common, **self.options(kernel), **arguments}


def pieces(plane: Tensor, rows: int, columns: int | None = None) -> TensorDescriptor:
    """Reads and writes pieces of a plane; on Hopper and later, through the copy engine."""
    return TensorDescriptor.from_tensor(plane, [rows, columns or plane.shape[1]])
