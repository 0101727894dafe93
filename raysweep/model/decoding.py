"""Greedy decoding with `Network`'s weights. It is in NumPy: importing torch takes longer than most inputs do.

Shapes: B words, L source positions, T target positions, Q queries, K keys, W width, H heads, D = W / H.
"""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from raysweep.data.vocabulary import END, MAX_WORD, PAD, START, Vocabulary
from raysweep.study.settings import ModelSettings

Floats = NDArray[np.float32]
Ids = NDArray[np.int64]

_BATCH_POSITIONS = 4096  # enough for fast matrix products, few enough for the cache
_THREADS = min(8, os.cpu_count() or 1)
_NORM_EPSILON = 1e-5
_blas = ThreadpoolController().select(user_api="blas")
_blas_lock = threading.Lock()  # its thread count is the whole process's, and must be put back in order


class _Context(NamedTuple):
    """What a batch's next characters attend to. A cache holds a layer's keys, then values: [B, 2H, K, D]."""

    mask: Floats  # hides the source's padding: [L, B, 1, 1]
    source: list[Floats]
    target: list[Floats]  # of the characters so far

    def of(self, kept_B: NDArray[np.bool_]) -> "_Context":
        source, target = ([cache[kept_B] for cache in caches] for caches in (self.source, self.target))
        return _Context(self.mask[:, kept_B], source, target)


class Decoder:
    def __init__(self, weights: Mapping[str, Any], settings: ModelSettings, vocabulary: Vocabulary) -> None:
        self._weights = {name: np.asarray(tensor) for name, tensor in weights.items()}
        self._settings, self._vocabulary = settings, vocabulary

    def decode(self, words: Sequence[str], language: str) -> list[str]:
        """Each word's normal form.

        A word that the model cannot read comes back unchanged. One that it never ends comes back with
        MAX_WORD + 1 characters, so it equals no gold that the model can spell.
        """
        vocabulary = self._vocabulary
        ids = {
            word: row
            for word in sorted(dict.fromkeys(words), key=len)
            if (row := vocabulary.encode_source(word))
        }
        batches = list(_padded_batches(list(ids.values())))
        greedy = partial(self._greedy, language=vocabulary.languages.index(language))
        # A batch to a core. BLAS's own threads would serve only the products, and spin on a busy machine.
        with _blas_lock, _blas.limit(limits=1), ThreadPoolExecutor(_THREADS) as pool:
            targets = pool.map(greedy, batches) if len(batches) > 1 else map(greedy, batches)
            rows = [row for target_BT in targets for row in target_BT.tolist()]
        spelled = {word: vocabulary.decode(row) for word, row in zip(ids, rows, strict=True)}
        return [spelled.get(word, word) for word in words]

    def _greedy(self, source_BL: Ids, language: int) -> Ids:
        """The ids of each word's normal form, filled up with END."""
        words, length = source_BL.shape
        padding_BL = source_BL == PAD
        context = self._context(source_BL, language)
        # Most words stay as they are. One pass shows which: those where each character predicts the next.
        previous_BL = np.insert(source_BL[:, :-1], 0, START, axis=1)
        chosen_BL, _ = self._choose(previous_BL, context, language)
        going_B = ((chosen_BL != source_BL) & ~padding_BL).any(axis=1)
        target_BT = np.full((words, MAX_WORD + 1), END)
        target_BT[:, :length] = np.where(padding_BL | going_B[:, None], END, source_BL)

        rows_B, chosen_B1 = np.arange(words), previous_BL[:, :1]
        for position in range(MAX_WORD + 1):
            if not going_B.any():
                break
            if not going_B.all():
                rows_B, chosen_B1, context = rows_B[going_B], chosen_B1[going_B], context.of(going_B)
            chosen_B1, context = self._choose(chosen_B1, context, language)
            target_BT[rows_B, position] = chosen_B1[:, 0]
            going_B = chosen_B1[:, 0] != END
        return target_BT

    def _choose(self, previous_BQ: Ids, context: _Context, language: int) -> tuple[Ids, _Context]:
        """The character after each of `previous`, which follow what the context has seen."""
        depth, heads, width = self._settings.layers, self._settings.heads, self._settings.width
        start, queries = context.target[0].shape[2], previous_BQ.shape[1]
        future_K11Q = _mask(np.tri(start + queries, queries, -1 - start, bool))[:, None, None]
        x, target = self._embed(previous_BQ, start, language), []
        for i in range(depth):
            layer = f"core.decoder.layers.{i}"
            own, cross = f"{layer}.self_attn", f"{layer}.multihead_attn"
            projected = self._project(own, x)
            target.append(np.concatenate([context.target[i], projected[:, heads:]], axis=2))
            x = self._norm(
                f"{layer}.norm1", self._attend(own, projected[:, :heads], target[i], future_K11Q) + x
            )
            query = self._project(cross, x, slice(width))
            x = self._norm(f"{layer}.norm2", self._attend(cross, query, context.source[i], context.mask) + x)
            x = self._norm(f"{layer}.norm3", self._feed_forward(layer, x) + x)
            x = self._adapt(depth + i, x, language)
        logits = self._linear("output.", self._norm("core.decoder.norm", x), slice(END, None))
        return logits.argmax(axis=2) + END, context._replace(target=target)

    def _context(self, source_BL: Ids, language: int) -> _Context:
        """Runs the encoder."""
        depth, heads, width = self._settings.layers, self._settings.heads, self._settings.width
        mask_LB11 = _mask(source_BL.T == PAD)[:, :, None, None]
        x = self._embed(source_BL, 0, language)
        for i in range(depth):
            layer = f"core.encoder.layers.{i}"
            projected = self._project(f"{layer}.self_attn", x)
            mixed = self._attend(f"{layer}.self_attn", projected[:, :heads], projected[:, heads:], mask_LB11)
            x = self._norm(f"{layer}.norm1", mixed + x)
            x = self._norm(f"{layer}.norm2", self._feed_forward(layer, x) + x)
            x = self._adapt(i, x, language)
        x = self._norm("core.encoder.norm", x)
        source = [
            self._project(f"core.decoder.layers.{i}.multihead_attn", x, slice(width, None))
            for i in range(depth)
        ]
        return _Context(mask_LB11, source, [cache[:, :, :0] for cache in source])

    def _embed(self, ids: Ids, start: int, language: int) -> Floats:
        weights = self._weights
        x = weights["characters.weight"][ids] + weights["positions.weight"][start : start + ids.shape[1]]
        return x + weights["tags.weight"][language] if self._settings.language_tag else x

    def _linear(self, prefix: str, x: Floats, outputs: slice = slice(None)) -> Floats:
        y = x.reshape(-1, x.shape[-1]) @ self._weights[f"{prefix}weight"][outputs].T
        y += self._weights[f"{prefix}bias"][outputs]
        return y.reshape(*x.shape[:-1], -1)

    def _project(self, attention: str, x: Floats, outputs: slice = slice(None)) -> Floats:
        """[B, heads of the queries, keys and values among `outputs`, positions, D]"""
        y = self._linear(f"{attention}.in_proj_", x, outputs)
        return y.reshape(*y.shape[:2], -1, self._settings.width // self._settings.heads).swapaxes(1, 2)

    def _attend(self, name: str, query_BHQD: Floats, cache: Floats, mask: Floats) -> Floats:
        words, heads, queries, size = query_BHQD.shape
        # With the keys first, the softmax runs over whole planes instead of many short rows.
        scores_KBHQ = (query_BHQD @ cache[:, :heads].swapaxes(2, 3)).transpose(3, 0, 1, 2).copy()
        scores_KBHQ *= size**-0.5
        scores_KBHQ += mask
        scores_KBHQ -= scores_KBHQ.max(axis=0)
        np.exp(scores_KBHQ, out=scores_KBHQ)
        scores_KBHQ /= scores_KBHQ.sum(axis=0)
        mixed_BHQD = scores_KBHQ.transpose(1, 2, 3, 0).copy() @ cache[:, heads:]
        return self._linear(f"{name}.out_proj.", mixed_BHQD.swapaxes(1, 2).reshape(words, queries, -1))

    def _feed_forward(self, layer: str, x: Floats) -> Floats:
        hidden = self._linear(f"{layer}.linear1.", x)
        return self._linear(f"{layer}.linear2.", np.maximum(hidden, 0, out=hidden))

    def _norm(self, name: str, x: Floats) -> Floats:
        """In place."""
        x -= np.vecdot(x, np.full(x.shape[-1], 1 / x.shape[-1], np.float32))[..., None]
        x /= np.sqrt(np.vecdot(x, x) / x.shape[-1] + _NORM_EPSILON)[..., None]
        x *= self._weights[f"{name}.weight"]
        x += self._weights[f"{name}.bias"]
        return x

    def _adapt(self, index: int, x: Floats, language: int) -> Floats:
        if not (size := self._settings.adapter):
            return x
        own = slice(language * size, (language + 1) * size)
        hidden = np.maximum(self._linear(f"adapters.{index}.down.", x, own), 0)
        return x + hidden @ self._weights[f"adapters.{index}.up.weight"][:, own].T


def _mask(hidden: NDArray[np.bool_]) -> Floats:
    return np.where(hidden, np.float32(-np.inf), np.float32(0))


def _padded_batches(rows: list[list[int]]) -> Iterator[Ids]:
    """Consecutive rows, which come shortest first, so that little is padding."""
    start = 0
    for end, row in enumerate(rows, 1):
        if end == len(rows) or (end + 1 - start) * len(rows[end]) > _BATCH_POSITIONS:
            yield np.array([ids + [PAD] * (len(row) - len(ids)) for ids in rows[start:end]])
            start = end
