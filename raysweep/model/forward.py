"""`Network`'s forward pass in NumPy, with caches: importing torch takes longer than most inputs do.

Shapes: B words, L source positions, Q queries, K keys, W width, H heads, D = W / H, V symbols.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from raysweep.data.vocabulary import END, PAD
from raysweep.study.settings import ModelSettings

Floats = NDArray[np.float32]
Ids = NDArray[np.int64]

_NORM_EPSILON = 1e-5


class Caches(NamedTuple):
    """What a batch's next symbols attend to. A cache holds a layer's keys, then values: [B, 2H, K, D]."""

    mask: Floats  # hides the source's padding: [L, B, 1, 1]
    source: list[Floats]
    target: list[Floats]  # of the symbols so far

    def of(self, rows: Ids) -> "Caches":
        source, target = ([cache[rows] for cache in caches] for caches in (self.source, self.target))
        return Caches(self.mask[:, rows], source, target)


class Forward:
    def __init__(self, weights: Mapping[str, Any], settings: ModelSettings) -> None:
        self._settings = settings
        self._weights = {name: np.asarray(tensor) for name, tensor in weights.items()}
        # For a few rows, BLAS multiplies by a matrix in this order without copying it first.
        self._matrices = {
            name.removesuffix("weight"): tensor.T.copy()
            for name, tensor in self._weights.items()
            if tensor.ndim == 2
        }
        self._mean = np.full((settings.width, 1), 1 / settings.width, np.float32)

    def encode(self, source_BL: Ids, language: int) -> Caches:
        depth, heads, width = self._settings.layers, self._settings.heads, self._settings.width
        words = len(source_BL)
        mask_LB11 = _mask(source_BL.T == PAD)[:, :, None, None]
        x = self._embed(source_BL, 0, language)
        for i in range(depth):
            layer = f"core.encoder.layers.{i}"
            projected = self._project(f"{layer}.self_attn", x, words)
            mixed = self._attend(f"{layer}.self_attn", projected[:, :heads], projected[:, heads:], mask_LB11)
            x = self._norm(f"{layer}.norm1", mixed, x)
            x = self._norm(f"{layer}.norm2", self._feed_forward(layer, x), x)
            x = self._adapt(i, x, language)
        x = self._norm("core.encoder.norm", x)
        source = [
            self._project(f"core.decoder.layers.{i}.multihead_attn", x, words, slice(width, None))
            for i in range(depth)
        ]
        return Caches(mask_LB11, source, [cache[:, :, :0] for cache in source])

    def follow(self, previous_BQ: Ids, caches: Caches, language: int) -> tuple[Floats, Caches]:
        """The log-probabilities [B, Q, V] of the symbol after each of `previous`, which extend the caches."""
        depth, heads, width = self._settings.layers, self._settings.heads, self._settings.width
        start, (words, queries) = caches.target[0].shape[2], previous_BQ.shape
        future_K11Q = _mask(np.tri(start + queries, queries, -1 - start, bool))[:, None, None]
        x, target = self._embed(previous_BQ, start, language), []
        for i in range(depth):
            layer = f"core.decoder.layers.{i}"
            own, cross = f"{layer}.self_attn", f"{layer}.multihead_attn"
            projected = self._project(own, x, words)
            new = projected[:, heads:]
            target.append(np.concatenate([caches.target[i], new], axis=2) if start else new)
            x = self._norm(
                f"{layer}.norm1", self._attend(own, projected[:, :heads], target[i], future_K11Q), x
            )
            query = self._project(cross, x, words, slice(width))
            x = self._norm(f"{layer}.norm2", self._attend(cross, query, caches.source[i], caches.mask), x)
            x = self._norm(f"{layer}.norm3", self._feed_forward(layer, x), x)
            x = self._adapt(depth + i, x, language)
        logits = self._linear("output.", self._norm("core.decoder.norm", x))
        logits[:, :END] = -np.inf
        logits -= logits.max(axis=1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
        return logits.reshape(words, queries, -1), caches._replace(target=target)

    def _embed(self, ids: Ids, start: int, language: int) -> Floats:
        """A row for each position of each word, as all layers take them."""
        weights = self._weights
        x = weights["characters.weight"][ids] + weights["positions.weight"][start : start + ids.shape[1]]
        if self._settings.language_tag:
            x += weights["tags.weight"][language]
        return x.reshape(ids.size, -1)

    def _linear(self, prefix: str, x: Floats, outputs: slice = slice(None)) -> Floats:
        y = x @ self._matrices[prefix][:, outputs]
        y += self._weights[f"{prefix}bias"][outputs]
        return y

    def _project(self, attention: str, x: Floats, words: int, outputs: slice = slice(None)) -> Floats:
        """[B, heads of the queries, keys and values among `outputs`, positions, D]"""
        y = self._linear(f"{attention}.in_proj_", x, outputs)
        return y.reshape(words, len(x) // words, -1, x.shape[1] // self._settings.heads).swapaxes(1, 2)

    def _attend(self, name: str, query_BHQD: Floats, cache: Floats, mask: Floats) -> Floats:
        words, heads, queries, size = query_BHQD.shape
        # With the keys first, the softmax runs over whole planes instead of many short rows.
        scores_KBHQ = np.empty((cache.shape[2], words, heads, queries), np.float32)
        np.matmul(cache[:, :heads], query_BHQD.swapaxes(2, 3), out=scores_KBHQ.transpose(1, 2, 0, 3))
        scores_KBHQ *= size**-0.5
        scores_KBHQ += mask
        scores_KBHQ -= np.maximum.reduce(scores_KBHQ)
        np.exp(scores_KBHQ, out=scores_KBHQ)
        scores_KBHQ /= np.add.reduce(scores_KBHQ)
        mixed_BQHD = np.empty((words, queries, heads, size), np.float32)
        np.matmul(scores_KBHQ.transpose(1, 2, 3, 0), cache[:, heads:], out=mixed_BQHD.swapaxes(1, 2))
        return self._linear(f"{name}.out_proj.", mixed_BQHD.reshape(words * queries, -1))

    def _feed_forward(self, layer: str, x: Floats) -> Floats:
        hidden = self._linear(f"{layer}.linear1.", x)
        return self._linear(f"{layer}.linear2.", np.maximum(hidden, 0, out=hidden))

    def _norm(self, name: str, x: Floats, residual: Floats | None = None) -> Floats:
        """In place."""
        if residual is not None:
            x += residual
        x -= x @ self._mean
        x /= np.sqrt(np.vecdot(x, x) / x.shape[1] + _NORM_EPSILON)[:, None]
        x *= self._weights[f"{name}.weight"]
        x += self._weights[f"{name}.bias"]
        return x

    def _adapt(self, index: int, x: Floats, language: int) -> Floats:
        if not (size := self._settings.adapter):
            return x
        own = slice(language * size, (language + 1) * size)
        hidden = np.maximum(self._linear(f"adapters.{index}.down.", x, own), 0)
        return x + hidden @ self._matrices[f"adapters.{index}.up."][own]


def _mask(hidden: NDArray[np.bool_]) -> Floats:
    return np.where(hidden, np.float32(-np.inf), np.float32(0))
