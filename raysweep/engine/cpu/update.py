"""Adds up the shards' gradients and takes AdamW's step, in one pass over memory."""

import numpy as np

from raysweep.engine.cpu.jit import Array, kernel
from raysweep.engine.cpu.primitives import narrow, wide

STRETCH = 1024  # weights at a time. Cores share out whole stretches, so a weight always meets the same code


@kernel
def adamw(
    gradients: Array,  # [shards, size]
    weights: Array,
    means: Array,
    squares: Array,
    rounded: Array,  # [size]: gets the new weights in the products' precision
    start: int,
    stop: int,
    settings: Array,  # one minus each beta, epsilon, and a row of weights.schedule
) -> None:
    pull1, pull2, epsilon = settings[0], settings[1], settings[2]
    decay, step_size, correction = settings[3], settings[4], settings[5]
    total = np.empty(STRETCH, np.float32)
    for first in range(start, stop, STRETCH):
        last = min(first + STRETCH, stop)
        total[:] = 0
        for shard in range(len(gradients)):
            gradient = gradients[shard, first:last]
            for n in range(last - first):
                total[n] += wide(gradient[n])
        weight, mean, square = weights[first:last], means[first:last], squares[first:last]
        copy = rounded[first:last]
        for n in range(last - first):
            mean[n] = new_mean = mean[n] + pull1 * (total[n] - mean[n])
            square[n] = new_square = square[n] + pull2 * (total[n] * total[n] - square[n])
            new = weight[n] * decay - step_size * new_mean / (np.sqrt(new_square * correction) + epsilon)
            weight[n], copy[n] = new, narrow(new, copy)
