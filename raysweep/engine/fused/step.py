"""The fused step: feeds the kernels their inputs, and replays them as CUDA graphs."""

from collections.abc import Callable, Mapping
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from raysweep.engine import weights
from raysweep.engine.feed import Batches
from raysweep.engine.fused import program
from raysweep.engine.fused.graphs import Recording
from raysweep.engine.fused.program import Launch
from raysweep.engine.fused.settings import Settings
from raysweep.engine.fused.workspace import Workspace, inputs
from raysweep.engine.layout import Layout, round_up
from raysweep.engine.lexicon import Lexicon
from raysweep.engine.packing import TILE
from raysweep.engine.step import dtype_name

# A slot's room grows by this many rows. Triton would compile anew for a count of tiles not divisible by 16.
_SPAN = 16 * TILE


class Queue:
    """A chunk of steps' inputs and losses, through which the device moves without the host."""

    def __init__(self, steps: int, space: Workspace, table: Tensor) -> None:
        self._space, self._table = space, table
        self._buffer, self.inputs = inputs(steps, space.slots, space.slot_rows, table.device)
        self.losses = torch.zeros(self.inputs.owner.shape, device=table.device)
        self._cursor = torch.zeros(1, dtype=torch.long, device=table.device)

    def clear(self) -> None:
        self._buffer.zero_()
        self._cursor.zero_()

    def step(self, launches: list[Launch]) -> None:
        torch.index_select(self._buffer, 0, self._cursor, out=self._space.now_buffer)
        self.run(launches)
        self.losses.index_copy_(0, self._cursor, self._space.losses[None])
        self._cursor += 1

    def run(self, launches: list[Launch]) -> None:
        torch.index_select(self._table, 1, self._space.now.cells.view(-1), out=self._space.fields)
        for launch in launches:
            launch()


class FusedStep:
    chunk = 100

    def __init__(self, layout: Layout, lexicon: Lexicon, slots: int, settings: Settings) -> None:
        self.layout, self.lexicon, self._settings = layout, lexicon, settings
        # Triton's interpreter, which runs the kernels on a CPU, has no bf16.
        self.precision = torch.bfloat16 if lexicon.device.type == "cuda" else torch.float32
        self.name = f"fused {dtype_name(self.precision)}"
        self.state = weights.new_state(layout, slots, lexicon.device)
        self._rounded = self.state[0].to(self.precision, copy=True)
        self._reserve(_SPAN)

    def _reserve(self, slot_rows: int) -> None:
        """Make room for batches of this many rows. A batch that needs more gets more: no word is dropped."""
        self._graphs: dict[tuple[bool, int, bool], Callable[[], None]] = {}
        slot_rows = round_up(slot_rows, _SPAN)
        self.space = Workspace(self.layout, self.state, self._rounded, slot_rows, self._settings)
        self._queue = Queue(self.chunk, self.space, self.lexicon.table)

    def train(self, batches: Batches) -> Tensor:
        steps, active, rows = batches.marks.shape
        if rows > self.space.slot_rows:
            self._reserve(rows)
        queued, device = self._queue.inputs, self.lexicon.device
        self._queue.clear()
        queued.cells[:steps, :active, :rows] = self.lexicon.cells(batches.marks)
        for name in ("tiles", "key", "loss_weight", "smoothing", "schedule"):
            getattr(queued, name)[:steps, :active] = torch.from_numpy(getattr(batches, name)).to(device)
        slot, tile = (torch.arange(n, device=device) for n in queued.owner.shape[1:])
        used = tile < queued.tiles[..., None]
        queued.owner.copy_(torch.where(used, slot[:, None], -1))
        self._rounded.copy_(self.state[0])
        replay = self._graph(True, active, bool(batches.smoothing.any()))
        for _ in range(steps):
            replay()
        return torch.where(used, self._queue.losses, 0)[:steps, :active]

    def mistakes(self, cells: Mapping[int, Tensor]) -> dict[int, Tensor]:
        """All slots' rows are laid end to end and pass through the whole workspace, whoever owns them."""
        space = self.space
        owners = torch.cat([rows.new_full((len(rows) // TILE,), slot) for slot, rows in cells.items()])
        joined, size = torch.cat(list(cells.values())), space.now.cells.numel()
        spare = -len(joined) % size
        joined, owners = F.pad(joined, (0, spare)), F.pad(owners, (0, spare // TILE), value=-1)
        found = torch.empty_like(joined, dtype=torch.bool)
        self._rounded.copy_(self.state[0])
        replay = self._graph(False, space.slots)
        for part, owner, result in zip(
            joined.split(size), owners.split(size // TILE), found.split(size), strict=True
        ):
            space.now.cells.view(-1).copy_(part)
            space.now.owner.view(-1).copy_(owner)
            replay()
            result.copy_(space.mistakes)
        parts = found[: len(found) - spare].split([len(rows) for rows in cells.values()])
        return dict(zip(cells, parts, strict=True))

    def _graph(self, train: bool, active: int, smoothed: bool = False) -> Callable[[], None]:
        key = train, active, smoothed
        if key not in self._graphs:
            launches = (
                program.training(self.space, active, smoothed) if train else program.scoring(self.space)
            )
            # No graph refers back to the step: the garbage collector might free it during a recording.
            work = partial(self._queue.step if train else self._queue.run, launches)
            self._graphs[key] = Recording(work, launches) if self.state.is_cuda else work
        return self._graphs[key]
