"""The step in plain PyTorch on packed rows. It serves any shape and device, and is the kernels' oracle."""

from collections.abc import Mapping
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from raysweep.data.vocabulary import END, PAD
from raysweep.engine import dropout, weights
from raysweep.engine.feed import Batches
from raysweep.engine.layout import ATTENTION, Block, Layout
from raysweep.engine.lexicon import Lexicon, Rows
from raysweep.engine.packing import TILE
from raysweep.engine.step import dtype_name


def fastest_precision(device: torch.device) -> torch.dtype:
    """bf16 where the hardware multiplies it natively."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has = torch.cpu.get_capabilities().get
        x86 = (has("avx512_bf16") or has("amx_bf16")) and torch.backends.cpu.get_cpu_capability() == "AVX512"
        native = bool(x86 or has("bf16")) and torch.backends.mkldnn.is_available()  # `bf16` is Arm's
    return torch.bfloat16 if native else torch.float32


class PackedPass:
    """One pass of one model over packed rows. Without a dropout key, it runs as in evaluation."""

    def __init__(self, layout: Layout, flat: Tensor, fields: Tensor, key: Tensor | None) -> None:
        self.layout, self.weights, self.rows = layout, weights.views(layout, flat), Rows(*fields)
        self.rate = 0.0 if key is None else layout.settings.dropout
        self.scale = 1 / (1 - self.rate)
        rows, device = self.rows, flat.device
        column = torch.arange(TILE, device=device)
        # Where each row of a tile lies within each row's word: [tiles, 1, query, key].
        within = column - (column - rows.position.view(-1, 1, TILE))[..., None]

        def mask(length: Tensor) -> Tensor:
            visible = (within >= 0) & (within < length.view(-1, 1, TILE, 1))
            return torch.where(visible, 0.0, -torch.inf).to(flat.dtype)

        self.source_mask, self.causal_mask = mask(rows.source_length), mask(rows.position + 1)
        if key is not None:
            self.noise = dropout.noise(layout, device)
            self.seeds = dropout.row_seeds(layout, key, len(within), self.noise)

    def logits(self) -> Tensor:
        memory = self.embed(self.rows.source)
        for block in self.layout.encoder:
            memory = self.block(block, memory, memory)
        x = self.embed(self.rows.previous)
        for block in self.layout.decoder:
            x = self.block(block, x, memory)
        return self.linear("output.", x).float()

    def embed(self, ids: Tensor) -> Tensor:
        tables = {"characters.weight": ids, "positions.weight": self.rows.position}
        if self.layout.settings.language_tag:
            tables["tags.weight"] = self.rows.language
        # In fp32, because the backward pass adds up hundreds of rows for a common character.
        vectors = [F.embedding(index, self.weights[name].float()) for name, index in tables.items()]
        return sum(vectors[1:], vectors[0]).to(self.source_mask.dtype)

    def linear(self, prefix: str, x: Tensor) -> Tensor:
        return F.linear(x, self.weights[prefix + "weight"], self.weights.get(prefix + "bias"))

    def block(self, block: Block, x: Tensor, memory: Tensor) -> Tensor:
        if block.kind == "adapter":
            hidden = self.linear(block.inner, x).relu()
            owner = torch.arange(hidden.shape[1], device=x.device) // (self.layout.settings.adapter or 1)
            return x + self.linear(block.outer, hidden * (owner == self.rows.language[:, None]))
        if block.kind != "norm":
            site = 2 * block.index
            hidden = (
                self.attend(block, x, memory, site)
                if block.kind in ATTENTION
                else self.activate(block, x, site)
            )
            # What makes up for the dropout inside the block is cheaper to apply to the matrix.
            matrix = self.weights[block.outer + "weight"] * self.scale
            branch = F.linear(hidden, matrix, self.weights[block.outer + "bias"])
            x = (
                torch.addcmul(x, branch, self.kept(site + 1, branch), value=self.scale)
                if self.rate
                else x + branch
            )
        return F.layer_norm(
            x, x.shape[1:], self.weights[block.norm + "weight"], self.weights[block.norm + "bias"]
        )

    def activate(self, block: Block, x: Tensor, site: int) -> Tensor:
        hidden = self.linear(block.inner, x)
        if self.rate:
            hidden.detach().mul_(self.kept(site, hidden))  # ReLU passes no gradient to what is zero
        return hidden.relu_()

    def attend(self, block: Block, x: Tensor, memory: Tensor, site: int) -> Tensor:
        width, heads = self.layout.width, self.layout.settings.heads
        context = memory if block.kind == "cross" else x
        matrices, biases = (self.weights[block.inner + part].chunk(3) for part in ("weight", "bias"))
        # The key's bias moves all of a row's scores alike, so it has no effect and no gradient.
        q, k, v = (
            F.linear(rows, matrix, bias).view(-1, TILE, heads, width // heads).transpose(1, 2)
            for rows, matrix, bias in (
                (x, matrices[0] * (width // heads) ** -0.5, biases[0] * (width // heads) ** -0.5),
                (context, matrices[1], None),
                (context, matrices[2], biases[2]),
            )
        )
        scores = q @ k.mT
        scores.detach().add_(self.causal_mask if block.kind == "causal" else self.source_mask)
        shares = scores.softmax(-1)
        if self.rate:
            columns = self.noise[TILE : TILE + heads * TILE].view(heads, 1, TILE)
            shares = shares * self.passes(self.seeds[site][:, None, :, None] * columns, x.dtype)
        return (shares @ v).transpose(1, 2).reshape(x.shape)

    def kept(self, site: int, x: Tensor) -> Tensor:
        return self.passes(self.seeds[site].view(-1, 1) * self.noise[TILE : TILE + x.shape[1]], x.dtype)

    def passes(self, draws: Tensor, dtype: torch.dtype) -> Tensor:
        """1 where a draw clears the threshold, else 0. By way of bool, a CPU would take twice as long."""
        below = dropout.threshold(self.rate) - 1
        return draws.clamp_min_(below).clamp_max_(below + 1).sub_(below).to(dtype)


class PortableStep:
    def __init__(
        self, layout: Layout, lexicon: Lexicon, slots: int, precision: torch.dtype | None = None
    ) -> None:
        self.layout, self.lexicon = layout, lexicon
        self.precision = precision or fastest_precision(lexicon.device)
        self.chunk = 20 if lexicon.device.type == "cuda" else 1
        self.state = weights.new_state(layout, slots, lexicon.device)

    @property
    def name(self) -> str:
        return f"portable {dtype_name(self.precision)}"

    def train(self, batches: Batches) -> Tensor:
        device = self.lexicon.device
        cells = self.lexicon.cells(batches.marks)
        keys, loss_weights, smoothing = (
            torch.from_numpy(field).to(device)
            for field in (batches.key, batches.loss_weight, batches.smoothing)
        )
        tile_losses = partial(self._tile_losses, smooth=bool(batches.smoothing.any()))
        losses = torch.zeros(*batches.tiles.shape, cells.shape[2] // TILE, device=device)
        slots = batches.tiles[0].nonzero()[0].tolist()
        for step, tiles in enumerate(batches.tiles.max(axis=1).tolist()):
            flat = torch.stack([self.state[0, slot].to(self.precision) for slot in slots]).requires_grad_()
            fields = self.lexicon.table[:, cells[step, slots, : tiles * TILE]].transpose(0, 1)
            if len(slots) == 1:
                loss = tile_losses(
                    flat.squeeze(0), fields[0], keys[step, slots[0]], smoothing[step, slots[0]]
                )[None]
            else:
                loss = torch.vmap(tile_losses)(flat, fields, keys[step, slots], smoothing[step, slots])
            loss = loss * loss_weights[step, slots, None]
            (gradients,) = torch.autograd.grad(loss.sum(), flat)
            losses[step, slots, :tiles] = loss.detach()
            for slot, gradient in zip(slots, gradients, strict=True):
                self._update(slot, gradient.float(), *batches.schedule[step, slot].tolist())
        return losses

    def _tile_losses(
        self, flat: Tensor, fields: Tensor, key: Tensor, smoothing: Tensor, *, smooth: bool
    ) -> Tensor:
        forward = PackedPass(self.layout, flat, fields, key)
        chances, target = forward.logits().log_softmax(1), forward.rows.target.long()
        losses = F.nll_loss(chances, target, ignore_index=PAD, reduction="none")
        if smooth:
            losses = losses.lerp(-chances.mean(1) * (target != PAD), smoothing)
        return losses.view(-1, TILE).sum(1)

    def _update(self, slot: int, gradient: Tensor, decay: float, step_size: float, correction: float) -> None:
        weight, mean, square = self.state[:, slot]
        mean.lerp_(gradient, 1 - weights.BETA1)
        square.lerp_(gradient.square_(), 1 - weights.BETA2)
        spread = torch.mul(square, correction, out=gradient).sqrt_().add_(weights.EPSILON)
        weight.mul_(decay).addcdiv_(mean, spread, value=-step_size)

    @torch.no_grad()
    def mistakes(self, cells: Mapping[int, Tensor]) -> dict[int, Tensor]:
        """Always in fp32, like an exported model."""
        at_once = TILE * (256 if self.lexicon.device.type == "cuda" else 16)
        return {
            slot: torch.cat([self._mistakes(slot, part) for part in rows.split(at_once)])
            for slot, rows in cells.items()
        }

    def _mistakes(self, slot: int, cells: Tensor) -> Tensor:
        forward = PackedPass(self.layout, self.state[0, slot], self.lexicon.table[:, cells], None)
        target = forward.rows.target
        return (forward.logits()[:, END:].argmax(1) + END != target) & (target != PAD)
