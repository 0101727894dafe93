"""The kernels that treat each row alone. They compute in fp32, and most overwrite their first argument."""

import numpy as np

from raysweep.data.vocabulary import PAD
from raysweep.engine.cpu.jit import Array, helper, kernel
from raysweep.engine.cpu.primitives import ONE, ZERO, exp, larger, narrow, wide

# Of one site: a seed for each row, a multiplier for each column, the threshold, and one over the share kept.
Dropout = tuple[Array, Array, np.int32, np.float32]

_EPSILON = np.float32(1e-5)  # LayerNorm's


@helper
def kept(seed: np.int32, noise: np.int32, threshold: np.int32) -> np.bool_:
    return np.int32(seed * noise) >= threshold


@helper
def _save(target: Array, sums: Array) -> None:
    for c in range(len(sums)):
        target[c] = narrow(sums[c], target)


@kernel
def embed(out: Array, table: Array, lines: Array) -> None:
    """Add up, for each row, the table's `lines` [rows, 2 or 3]."""
    total = np.empty(out.shape[1], np.float32)
    for i in range(len(out)):
        total[:] = 0
        for n in range(lines.shape[1]):
            line = lines[i, n]
            for c in range(len(total)):
                total[c] += table[line, c]
        for c in range(len(total)):
            out[i, c] = narrow(total[c], out)


@kernel
def embed_backward(d_out: Array, lines: Array, d_table: Array) -> None:
    for i in range(len(d_out)):
        for n in range(lines.shape[1]):
            line = lines[i, n]
            for c in range(d_out.shape[1]):
                d_table[line, c] += wide(d_out[i, c])


@kernel
def relu(hidden: Array, bias: Array, dropout: Dropout) -> None:
    seeds, noise, threshold, scale = dropout
    for i in range(len(hidden)):
        seed = seeds[i]
        for c in range(hidden.shape[1]):
            value = wide(hidden[i, c]) + bias[c]
            passes = kept(seed, noise[c], threshold) & (value > ZERO)
            hidden[i, c] = narrow(value * scale if passes else ZERO, hidden)


@kernel
def relu_backward(d_hidden: Array, hidden: Array, scale: np.float32, d_bias: Array) -> None:
    sums = np.zeros(hidden.shape[1], np.float32)
    for i in range(len(hidden)):
        for c in range(hidden.shape[1]):
            d_value = wide(d_hidden[i, c]) * (scale if hidden[i, c] != 0 else ZERO)
            sums[c] += d_value
            d_hidden[i, c] = narrow(d_value, d_hidden)
    _save(d_bias, sums)


@kernel
def norm(
    branch: Array,
    bias: Array,
    dropout: Dropout,
    x: Array,
    gain: Array,
    shift: Array,
    out: Array,
    spread: Array,
) -> None:
    """LayerNorm(x + dropout(branch + bias)). It leaves the standardized rows in `branch`."""
    seeds, noise, threshold, scale = dropout
    width = x.shape[1]
    row, each = np.empty(width, np.float32), np.float32(1 / width)
    for i in range(len(x)):
        seed, total, squares = seeds[i], ZERO, ZERO
        for c in range(width):
            factor = scale if kept(seed, noise[c], threshold) else ZERO
            row[c] = value = wide(x[i, c]) + (wide(branch[i, c]) + bias[c]) * factor
            total += value
        mean = total * each
        for c in range(width):
            squares += (row[c] - mean) * (row[c] - mean)
        spread[i] = np.sqrt(squares * each + _EPSILON)
        inverse = ONE / spread[i]
        for c in range(width):
            standard = (row[c] - mean) * inverse
            branch[i, c] = narrow(standard, branch)
            out[i, c] = narrow(standard * gain[c] + shift[c], out)


@kernel
def norm_backward(
    d_x: Array,  # holds the output's gradient at first
    standard: Array,
    spread: Array,
    gain: Array,
    dropout: Dropout,
    d_branch: Array,
    d_bias: Array,
    d_gain: Array,
    d_shift: Array,
) -> None:
    seeds, noise, threshold, scale = dropout
    width = d_x.shape[1]
    each = np.float32(1 / width)
    biases, gains, shifts = (
        np.zeros(width, np.float32),
        np.zeros(width, np.float32),
        np.zeros(width, np.float32),
    )
    for i in range(len(d_x)):
        total, along = ZERO, ZERO
        for c in range(width):
            d_out, value = wide(d_x[i, c]), wide(standard[i, c])
            gains[c] += d_out * value
            shifts[c] += d_out
            total += d_out * gain[c]
            along += d_out * gain[c] * value
        seed, inverse = seeds[i], ONE / spread[i]
        for c in range(width):
            d_sum = (wide(d_x[i, c]) * gain[c] - (total + along * wide(standard[i, c])) * each) * inverse
            d_value = d_sum * (scale if kept(seed, noise[c], threshold) else ZERO)
            biases[c] += d_value
            d_x[i, c], d_branch[i, c] = narrow(d_sum, d_x), narrow(d_value, d_branch)
    _save(d_bias, biases)
    _save(d_gain, gains)
    _save(d_shift, shifts)


@kernel
def cross_entropy(
    logits: Array,
    bias: Array,
    targets: Array,
    smoothing: np.float32,
    weight: np.float32,
    losses: Array,
    d_bias: Array,
) -> None:
    """Each row's weighted loss. It leaves their gradient in `logits`."""
    symbols = logits.shape[1]
    row, sums = np.empty(symbols, np.float32), np.zeros(symbols, np.float32)
    uniform = smoothing / np.float32(symbols)
    for i in range(len(logits)):
        target, top, total, partition = targets[i], np.float32(-3e38), ZERO, ZERO
        for c in range(symbols):
            row[c] = value = wide(logits[i, c]) + bias[c]
            top, total = larger(top, value), total + value
        expected = (ONE - smoothing) * row[target] + uniform * total
        for c in range(symbols):
            row[c] = value = exp(row[c] - top)
            partition += value
        counted = ZERO if target == PAD else weight
        losses[i] = counted * (np.log(partition) + top - expected)
        row[target] -= (ONE - smoothing) * partition
        inverse = ONE / partition
        for c in range(symbols):
            d_logit = counted * (row[c] * inverse - uniform)
            sums[c] += d_logit
            logits[i, c] = narrow(d_logit, logits)
    _save(d_bias, sums)
