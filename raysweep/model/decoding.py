"""Spells words with a trained network: greedily, as trials are scored, or its best few for the guard.

Shapes: B words, R rows (spellings of them), T target positions, V symbols.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Prefix
from threadpoolctl import ThreadpoolController

from raysweep.data.vocabulary import END, PAD, START, Vocabulary
from raysweep.model.forward import Caches, Floats, Forward, Ids
from raysweep.study.settings import ModelSettings

Answer = TypeVar("Answer")

_BEAM = 3
_MARGIN = 3.0  # the search drops a spelling whose log-probability is this far below the copy's
_BATCH_POSITIONS = 2048  # enough for fast matrix products, few enough for the cache
_THREADS = min(8, os.cpu_count() or 1)
_blas = ThreadpoolController().select(user_api="blas")
_blas_lock = threading.Lock()  # its thread count is the whole process's, and must be put back in order


class Proposals(NamedTuple):
    """Log-probabilities."""

    spelled: dict[str, float]  # the word itself, and the best few spellings that come near or pass it
    bounds: dict[str, float]  # of each suggestion, up to its first new symbol: that takes no further pass


class Decoder:
    def __init__(self, weights: Mapping[str, Any], settings: ModelSettings, vocabulary: Vocabulary) -> None:
        self._network, self._vocabulary = Forward(weights, settings), vocabulary

    def decode(self, words: Sequence[str], language: str) -> list[str]:
        """Each word's greedy spelling, or the task's answer for a word that the model cannot read.

        A spelling that never ends is a symbol longer than any gold that the model can spell.
        """
        task, tag = self._vocabulary.task, self._vocabulary.languages.index(language)

        def greedy(batch: list[str], source_BT: Ids) -> list[str]:
            caches, rows = self._network.encode(source_BT, tag), np.arange(len(batch))
            if task.edits_text:  # most words stay as they are, and one pass shows which
                copy_B, leaving_BTV = self._copy(source_BT, caches, tag)
                rows = rows[leaving_BTV.max(axis=(1, 2)) >= copy_B]
            spelled = list(map(task.unanswered, batch))
            for row, spelling, _ in self._search(caches, rows, np.full(len(batch), -np.inf), tag, 1):
                spelled[row] = spelling
            return spelled

        answers = self._in_batches(words, greedy)
        return [answers.get(word, task.unanswered(word)) for word in words]

    def propose(self, suggestions: Mapping[str, Sequence[str]], language: str) -> dict[str, Proposals]:
        """What the model makes of each word that it can read, and of the suggestions for it."""
        vocabulary, tag = self._vocabulary, self._vocabulary.languages.index(language)

        def best_few(batch: list[str], source_BT: Ids) -> list[Proposals]:
            caches = self._network.encode(source_BT, tag)
            copy_B, leaving_BTV = self._copy(source_BT, caches, tag)
            floor_B = copy_B - _MARGIN
            doubtful = np.flatnonzero(leaving_BTV.max(axis=(1, 2)) >= floor_B)
            found = [Proposals({word: copy}, {}) for word, copy in zip(batch, copy_B.tolist(), strict=True)]
            for row, spelling, score in self._search(caches, doubtful, floor_B, tag, _BEAM):
                if len(spelling) <= vocabulary.task.max_symbols:
                    found[row].spelled.setdefault(spelling, score)
            for row, word in enumerate(batch):
                for suggestion in suggestions[word]:
                    if ids := vocabulary.encode_target(suggestion):
                        fork = Prefix.similarity(word, suggestion)
                        found[row].bounds[suggestion] = leaving_BTV.item(row, fork, ids[fork])
            return found

        return self._in_batches(suggestions, best_few)

    def _in_batches(
        self, words: Iterable[str], work: Callable[[list[str], Ids], list[Answer]]
    ) -> dict[str, Answer]:
        sources = {
            word: ids for word in dict.fromkeys(words) if (ids := self._vocabulary.encode_source(word))
        }

        def answer(batch: list[str]) -> Iterable[tuple[str, Answer]]:
            return zip(batch, work(batch, _padded([sources[word] for word in batch])), strict=True)

        if not (batches := list(_batches(sources))):
            return {}
        # A batch to a core. BLAS's own threads would serve only the products, and spin on a busy machine.
        with _blas_lock, _blas.limit(limits=1):
            if len(batches) == 1:
                return dict(answer(batches[0]))
            with ThreadPoolExecutor(_THREADS) as pool:
                return {word: given for batch in pool.map(answer, batches[::-1]) for word, given in batch}

    def _copy(self, source_BT: Ids, caches: Caches, tag: int) -> tuple[Floats, Floats]:
        """The log-probability of copying each word, and of leaving the copy at each place by each symbol."""
        previous_BT = np.empty_like(source_BT)
        previous_BT[:, 0], previous_BT[:, 1:] = START, source_BT[:, :-1]
        next_BTV, _ = self._network.follow(previous_BT, caches, tag)
        own = (*np.indices(source_BT.shape, sparse=True), source_BT)
        real_BT = source_BT != PAD
        own_BT = np.where(real_BT, next_BTV[own], 0)
        so_far_BT = own_BT.cumsum(axis=1)
        next_BTV[own] = -np.inf
        next_BTV += np.where(real_BT, so_far_BT - own_BT, -np.inf)[..., None]
        return so_far_BT[:, -1], next_BTV

    def _search(
        self, caches: Caches, owner_R: Ids, floor_B: NDArray[np.floating], tag: int, beam: int
    ) -> Iterator[tuple[int, str, float]]:
        """Beam search for the words `owner`. Yields a word, a spelling above its floor, and its score."""
        kept_R, score_R, target_RT = owner_R, np.zeros(len(owner_R)), np.full((len(owner_R), 1), START)
        while len(owner_R):
            next_R1V, caches = self._network.follow(target_RT[:, -1:], caches.of(kept_R), tag)
            next_RV = next_R1V[:, 0]
            least_R = np.maximum(floor_B[owner_R] - score_R, next_RV.max(axis=1) - _MARGIN)
            parent, symbol = np.nonzero(next_RV >= least_R[:, None])
            score, owner = score_R[parent] + next_RV[parent, symbol], owner_R[parent]
            order = np.lexsort((-score, owner))
            best = order[np.arange(len(order)) - np.searchsorted(owner[order], owner[order]) < beam]
            kept_R, owner_R, score_R = parent[best], owner[best], score[best]
            target_RT = np.column_stack([target_RT[kept_R], symbol[best]])
            ended_R = (target_RT[:, -1] == END) | (target_RT.shape[1] > self._vocabulary.positions)
            for row in np.flatnonzero(ended_R).tolist():
                yield owner_R[row], self._vocabulary.decode(target_RT[row].tolist()), score_R[row]
            kept_R, owner_R, score_R, target_RT = (x[~ended_R] for x in (kept_R, owner_R, score_R, target_RT))


def _batches(sources: Mapping[str, list[int]]) -> Iterator[list[str]]:
    """Words of like length, so that little is padding."""
    batch: list[str] = []
    for word in sorted(sources, key=lambda word: len(sources[word])):
        if (len(batch) + 1) * len(sources[word]) > _BATCH_POSITIONS:
            yield batch
            batch = []
        batch.append(word)
    if batch:
        yield batch


def _padded(rows: Sequence[list[int]]) -> Ids:
    length = max(map(len, rows))
    return np.array([ids + [PAD] * (length - len(ids)) for ids in rows])
