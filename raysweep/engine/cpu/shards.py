"""Deals a batch's words into shards, which cores can work on side by side."""

from typing import Any, NamedTuple

import numpy as np

from raysweep.data.vocabulary import PAD
from raysweep.engine.cpu.jit import Array
from raysweep.engine.cpu.matrices import ROW_MULTIPLE
from raysweep.engine.layout import Layout, round_up
from raysweep.engine.lexicon import Rows
from raysweep.engine.packing import TILE


class Side(NamedTuple):
    """A shard's sources or its targets, end to end. The few rows after the last word get no gradient."""

    origins: Array  # [rows]: where each lay among the packed rows
    edges: Array  # [words + 1]: the row at which each word starts, and then the end of the last
    lines: Array  # [rows, 2 or 3]: the lines of the flat vector that add up to a row's embedding
    languages: Array  # [rows]


class Shard(NamedTuple):
    source: Side
    target: Side
    targets: Array  # [target rows]
    places: Array  # [words]: the row of its tile at which each word started
    pairs: int  # the most scores that an attention head can have


class Words:
    """The words of packed rows by length. Dealt in turn, they make shards that are equally hard."""

    def __init__(self, layout: Layout, fields: Array) -> None:
        self._layout = layout
        self._rows: Any = Rows(*fields)  # of arrays
        position, source_length, target = self._rows.position, self._rows.source_length, self._rows.target
        starts = np.flatnonzero((position == 0) & (target != PAD))
        lengths = np.array([source_length[starts], np.add.reduceat(target != PAD, starts, dtype=np.intp)])
        order = np.lexsort(lengths)
        self._starts, self._lengths = starts[order], lengths[:, order]
        self.rows = int(lengths.sum()) // 2  # of a side, on average

    def __len__(self) -> int:
        return len(self._starts)

    def shard(self, index: int, shards: int) -> Shard:
        starts, lengths = self._starts[index::shards], self._lengths[:, index::shards]
        source = self._side(self._rows.source, starts, lengths[0])
        target = self._side(self._rows.previous, starts, lengths[1])
        targets = self._rows.target[target.origins]
        targets[target.edges[-1] :] = PAD
        return Shard(source, target, targets, starts % TILE, int(np.square(lengths.max(0)).sum()))

    def _side(self, symbols: Array, starts: Array, lengths: Array) -> Side:
        layout, edges = self._layout, np.append(0, lengths.cumsum())
        origins = np.zeros(round_up(edges[-1], ROW_MULTIPLE), np.intp)
        origins[: edges[-1]] = np.arange(edges[-1]) + np.repeat(starts - edges[:-1], lengths)
        languages = self._rows.language[origins]
        lines = [symbols[origins], layout.line("positions.weight") + self._rows.position[origins]]
        if layout.settings.language_tag:
            lines.append(layout.line("tags.weight") + languages)
        return Side(origins, edges, np.stack(lines, axis=1), languages)
