"""A model as the engine sees it: a sequence of blocks, and one flat vector that holds all their weights."""

import math
from dataclasses import dataclass
from typing import Literal

from raysweep.data.vocabulary import Vocabulary
from raysweep.study.settings import ModelSettings

# Kernels read matrices in pieces of up to this many rows. The zero rows that fill the last piece get no
# gradient, so they stay zero.
PIECE = 128

Kind = Literal["encoder", "causal", "cross", "feedforward", "adapter", "norm"]
ATTENTION = ("encoder", "causal", "cross")


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


@dataclass(frozen=True)
class Parameter:
    """One of `Network`'s tensors in the flat vector. Every matrix is held as lines of the model's width."""

    offset: int
    shape: tuple[int, ...]
    transposed: bool

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Block:
    """norm(x + dropout(outer(f(inner(x))))), where f is attention or ReLU. Some kinds lack some parts.

    `inner`, `outer` and `norm` are prefixes: with "weight" or "bias" added, they name `Network`'s tensors.
    """

    kind: Kind
    index: int
    inner: str = ""
    outer: str = ""
    norm: str = ""


class Layout:
    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        self.settings, self.vocabulary = settings, vocabulary
        self.width = settings.width
        self.parameters: dict[str, Parameter] = {}
        self.blocks: list[Block] = []
        self.size = 0

        self._place("characters.weight", len(vocabulary), self.width)
        self._place("positions.weight", vocabulary.positions, self.width)
        if settings.language_tag:
            self._place("tags.weight", len(vocabulary.languages), self.width)
        self.size = round_up(self.size, PIECE * self.width)
        self.embedding_rows = self.size // self.width
        self.encoder = self._add_stack("encoder")
        self.decoder = self._add_stack("decoder")
        self._place_linear("output.", len(vocabulary))

    def units(self, block: Block) -> int:
        """The rows of a block's inner matrix."""
        return self.parameters[block.inner + "weight"].shape[0]

    def line(self, name: str) -> int:
        """Where a tensor starts, with the flat vector seen as lines of the model's width."""
        return self.parameters[name].offset // self.width

    def _add_stack(self, side: str) -> list[Block]:
        settings, first = self.settings, len(self.blocks)
        attentions: dict[Kind, str] = {"encoder": "self_attn"}
        if side == "decoder":
            attentions = {"causal": "self_attn", "cross": "multihead_attn"}
        for i in range(settings.layers):
            layer = f"core.{side}.layers.{i}."
            norms = (f"{layer}norm{n}." for n in (1, 2, 3))
            for kind, name in attentions.items():
                inner, outer = f"{layer}{name}.in_proj_", f"{layer}{name}.out_proj."
                self._add(kind, 3 * self.width, inner, outer, next(norms))
            self._add(
                "feedforward", settings.feedforward, f"{layer}linear1.", f"{layer}linear2.", next(norms)
            )
            if settings.adapter:
                adapter = f"adapters.{i + settings.layers * (side == 'decoder')}."
                units = settings.adapter * len(self.vocabulary.languages)
                self._add("adapter", units, f"{adapter}down.", f"{adapter}up.")
        self._add("norm", norm=f"core.{side}.norm.")
        return self.blocks[first:]

    def _add(self, kind: Kind, units: int = 0, inner: str = "", outer: str = "", norm: str = "") -> None:
        self.blocks.append(Block(kind, len(self.blocks), inner, outer, norm))
        if inner:
            self._place_linear(inner, units)
            rows = self.width if kind in ATTENTION else units
            self._place(outer + "weight", rows, self.width, room=round_up(rows, PIECE), transposed=True)
        if norm:
            self._place(norm + "weight", self.width)
            self._place(norm + "bias", self.width)
        if inner and norm:
            self._place(outer + "bias", self.width)

    def _place_linear(self, prefix: str, units: int) -> None:
        padded = round_up(units, PIECE)
        self._place(prefix + "weight", units, self.width, room=padded)
        self._place(prefix + "bias", units, room=padded)

    def _place(self, name: str, *shape: int, room: int = 0, transposed: bool = False) -> None:
        """Append a tensor, leaving `room` for its first dimension, and start the next on a new row."""
        self.parameters[name] = Parameter(self.size, shape, transposed)
        self.size += round_up(max(room, shape[0]) * math.prod(shape[1:]), self.width)
