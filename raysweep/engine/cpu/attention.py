"""Attention word by word, so that no score is computed only to be masked.

A head's queries are the first columns of `queries`, and its keys and values the last two groups of `width`
columns of `context`; in self-attention the two are one matrix. `biases` is [3, width]. The key's bias
moves all of a row's scores alike, so it has no effect and no gradient.

`shares` keeps the softmax for the backward pass, as [word][head][query][key]. A dropped share is negative.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from raysweep.engine.cpu.jit import Array, kernel
from raysweep.engine.cpu.primitives import ONE, ZERO, dot, exp, larger, load, narrow, store, zeros
from raysweep.engine.cpu.rowwise import Dropout, kept
from raysweep.engine.packing import TILE


@cache
def forward(size: int) -> Callable[..., None]:
    """The kernel for heads of this size."""

    @kernel
    def attend(
        out: Array,
        shares: Array,
        queries: Array,
        context: Array,
        biases: Array,
        query_edges: Array,  # [words + 1]: the rows at which words start
        key_edges: Array,
        places: Array,  # [words]: the row of its tile at which a word started, for dropout
        causal: bool,
        dropout: Dropout,
    ) -> None:
        seeds, noise, threshold, scale = dropout
        width = out.shape[1]
        keys, values = context.shape[1] - 2 * width, context.shape[1] - width
        temper = np.float32(size**-0.5)

        at = np.uint64(0)
        for word in range(len(places)):
            first, length = key_edges[word], key_edges[word + 1] - key_edges[word]
            for column in range(0, width, size):
                for i in range(query_edges[word], query_edges[word + 1]):
                    query = (load(queries, i, column, size) + load(biases, 0, column, size)) * temper
                    seen = np.uint64(i - first + 1 if causal else length)
                    top = np.float32(-3e38)
                    for j in range(seen):
                        shares[at + j] = score = dot(
                            query, load(context, first + np.intp(j), keys + column, size)
                        )
                        top = larger(top, score)
                    for j in range(seen):
                        shares[at + j] -= top
                    at += seen

        for n in range(at):
            shares[n] = exp(shares[n])

        at = np.uint64(0)
        for word in range(len(places)):
            first, length = key_edges[word], key_edges[word + 1] - key_edges[word]
            for column in range(0, width, size):
                lane = np.uint64(column // size * TILE + places[word])
                for i in range(query_edges[word], query_edges[word + 1]):
                    seen, seed = np.uint64(i - first + 1 if causal else length), seeds[i]
                    mixed, total, passed = zeros(size), ZERO, ZERO
                    for j in range(seen):
                        share = shares[at + j]
                        weight = share * np.float32(kept(seed, noise[lane + j], threshold))
                        mixed += load(context, first + np.intp(j), values + column, size) * weight
                        total, passed = total + share, passed + weight
                    inverse = ONE / total
                    for j in range(seen):
                        shares[at + j] *= inverse if kept(seed, noise[lane + j], threshold) else -inverse
                    store(
                        out, i, column, (mixed + load(biases, 2, column, size) * passed) * (inverse * scale)
                    )
                    at += seen
        for i in range(query_edges[-1], len(out)):
            for c in range(width):
                out[i, c] = 0

    return attend


@cache
def backward(size: int) -> Callable[..., None]:
    @kernel
    def attend_backward(
        d_out: Array,
        shares: Array,
        queries: Array,
        context: Array,
        biases: Array,
        query_edges: Array,
        key_edges: Array,
        causal: bool,
        scale: np.float32,
        d_queries: Array,
        d_context: Array,
        d_biases: Array,
    ) -> None:
        width = d_out.shape[1]
        keys, values = context.shape[1] - 2 * width, context.shape[1] - width
        temper = np.float32(size**-0.5)
        sums = np.zeros((3, width), np.float32)
        d_shares = np.empty(TILE, np.float32)
        # One head of one word, in fp32.
        k, v = np.empty((TILE, size), np.float32), np.empty((TILE, size), np.float32)
        d_k, d_v = np.empty((TILE, size), np.float32), np.empty((TILE, size), np.float32)

        at = np.uint64(0)
        for word in range(len(query_edges) - 1):
            first, length = key_edges[word], key_edges[word + 1] - key_edges[word]
            for column in range(0, width, size):
                for j in range(length):
                    store(k, j, 0, load(context, first + j, keys + column, size))
                    store(
                        v,
                        j,
                        0,
                        load(context, first + j, values + column, size) + load(biases, 2, column, size),
                    )
                    store(d_k, j, 0, zeros(size))
                    store(d_v, j, 0, zeros(size))
                d_query_bias, d_value_bias = load(sums, 0, column, size), load(sums, 2, column, size)
                for i in range(query_edges[word], query_edges[word + 1]):
                    seen = np.uint64(i - first + 1 if causal else length)
                    d_mixed, mean = load(d_out, i, column, size) * scale, ZERO
                    for j in range(seen):
                        weight = larger(shares[at + j], ZERO)
                        d_shares[j] = d_share = weight * dot(d_mixed, load(v, j, 0, size))
                        mean += d_share
                        store(d_v, j, 0, load(d_v, j, 0, size) + d_mixed * weight)
                    query, d_query = (
                        load(queries, i, column, size) + load(biases, 0, column, size),
                        zeros(size),
                    )
                    for j in range(seen):
                        d_score = (d_shares[j] - abs(shares[at + j]) * mean) * temper
                        d_query += load(k, j, 0, size) * d_score
                        store(d_k, j, 0, load(d_k, j, 0, size) + query * d_score)
                    store(d_queries, i, column, d_query)
                    d_query_bias += d_query
                    at += seen
                for j in range(length):
                    store(d_context, first + j, keys + column, load(d_k, j, 0, size))
                    store(d_context, first + j, values + column, load(d_v, j, 0, size))
                    d_value_bias += load(d_v, j, 0, size)
                store(sums, 0, column, d_query_bias)
                store(sums, 2, column, d_value_bias)

        for matrix, used in ((d_queries, query_edges[-1]), (d_context, key_edges[-1])):
            for i in range(used, len(matrix)):
                for c in range(matrix.shape[1]):
                    matrix[i, c] = 0
        for part in range(3):
            for c in range(width):
                d_biases[part, c] = narrow(sums[part, c], d_biases)

    return attend_backward
