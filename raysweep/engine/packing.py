"""Packs whole words into tiles of rows, so that a batch needs next to no padding."""

import numpy as np
from numpy.typing import NDArray

TILE = 64  # rows; the longest word of any task fills one


def first_rows(sizes: NDArray[np.integer]) -> NDArray[np.int64]:
    """Where each word starts, for words of the given sizes [batches, words].

    A tile takes the longest words left for as long as they fit, and then fills its gap with the shortest.
    No word is dropped or crosses a tile's edge, and a batch's layout depends on that batch alone.
    """
    batches, words = sizes.shape
    order = np.argsort((TILE - sizes).astype(np.uint8), axis=1, kind="stable")
    ordered = np.take_along_axis(sizes, order, axis=1).ravel()
    before = np.concatenate([[0], np.cumsum(ordered, dtype=np.int64)])

    # Words low..high of `ordered` are still to be placed. A run of words that is placed together keeps its
    # spacing, so it is described by its length and by the shift from `before` to its rows.
    low = np.arange(batches) * words
    high = low + words
    long_runs, short_runs = [], []
    tile_start = 0
    while (low < high).any():
        new_low = np.minimum(np.searchsorted(before, before[low] + TILE, side="right") - 1, high)
        used = before[new_low] - before[low]
        new_high = np.maximum(np.searchsorted(before, before[high] - (TILE - used)), new_low)
        long_runs.append((new_low - low, tile_start - before[low]))
        short_runs.append((high - new_high, tile_start + used - before[new_high]))
        low, high, tile_start = new_low, new_high, tile_start + TILE

    lengths, shifts = np.array(long_runs + short_runs[::-1]).transpose(1, 2, 0)
    rows = before[:-1] + np.repeat(shifts.ravel(), lengths.ravel())
    starts = np.empty((batches, words), np.int64)
    np.put_along_axis(starts, order, rows.reshape(batches, words), axis=1)
    return starts


def mark(words: NDArray[np.int32], sizes: NDArray[np.integer]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Pack batches [batches, words] of positive ids.

    Returns marks [batches, rows], which hold a word's id on its first row and 0 elsewhere, and the number of
    tiles that each batch fills.
    """
    starts = first_rows(sizes)
    tiles = starts.max(axis=1) // TILE + 1
    marks = np.zeros((len(words), tiles.max() * TILE), np.int32)
    np.put_along_axis(marks, starts, words, axis=1)
    return marks, tiles.astype(np.int32)
