"""A small perceptron that scores a word's candidates. A softmax over them is the chance that each is right.

Shapes: C candidates (a word's lie side by side), F features, H hidden units.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Self

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

Array = NDArray[np.float64]

_HIDDEN = 24  # of each fit
_FITS = 4  # from different starts. One fit alone is at the mercy of its start, and of rounding
_PENALTY = 15.0  # on the squared weights
_ITERATIONS = 80


class Gate:
    """`layers` is [1 + F + 1, 1 + H]: biases, weights, and last each unit's share in the score.

    Unit 0 is linear.
    """

    def __init__(self, layers: Array) -> None:
        self.layers = layers

    def scores(self, features_CF: Array) -> Array:
        return _units(features_CF, self.layers) @ self.layers[-1]

    @classmethod
    def fit(cls, features_CF: Array, right_C: NDArray[np.bool_], sizes: NDArray[np.intp]) -> Self:
        """Each word has `sizes` candidates, of which one is right."""
        from scipy.optimize import minimize

        centre_F, spread_F = features_CF.mean(axis=0), features_CF.std(axis=0)
        # A feature that never varied has no say. A rare one is not blown up, so that the penalty holds it.
        scale_F = (spread_F > 0) / np.maximum(spread_F, 0.5)
        x_CF = ((features_CF - centre_F) * scale_F).astype(np.float32)
        starts, shape = sizes.cumsum() - sizes, (len(scale_F) + 2, _HIDDEN + 1)

        def loss(flat: Array) -> tuple[float, Array]:
            layers = flat.reshape(shape).astype(np.float32)
            units_CH = _units(x_CF, layers)
            score_C = (units_CH @ layers[-1]).astype(float)
            log_chance_C = score_C - np.logaddexp.reduceat(score_C, starts).repeat(sizes)
            error_C = (np.exp(log_chance_C) - right_C).astype(np.float32)
            slope_CH = 1 - units_CH**2
            slope_CH[:, 0] = 1
            slope_CH *= error_C[:, None] * layers[-1]
            gradient = np.vstack([slope_CH.sum(axis=0), x_CF.T @ slope_CH, error_C @ units_CH])
            penalty = _PENALTY / 2 * flat @ flat
            return penalty - log_chance_C[right_C].sum(), gradient.ravel() + _PENALTY * flat

        def fit_from(seed: int) -> Array:
            start = np.random.default_rng(seed).normal(0, 0.15, shape).ravel()
            fitted = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS})
            return fitted.x.reshape(shape)

        # BLAS's own threads would make the rounding, and so the gate, depend on the number of cores.
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(_FITS) as pool:
            layers = _averaged(list(pool.map(fit_from, range(_FITS))))
        layers[1:-1] *= scale_F[:, None]
        layers[0] -= centre_F @ layers[1:-1]
        return cls(layers)


def _averaged(fits: list[Array]) -> Array:
    """The layers of one gate that gives the mean of these gates' scores."""
    linear = np.mean([layers[:, 0] * layers[-1, 0] for layers in fits], axis=0)
    linear[-1] = 1
    hidden = np.hstack([layers[:, 1:] for layers in fits])
    hidden[-1] /= len(fits)
    return np.column_stack([linear, hidden])


def _units(features_CF: NDArray[np.floating], layers: NDArray[np.floating]) -> Array:
    units_CH = features_CF @ layers[1:-1] + layers[0]
    units_CH[:, 1:] = np.tanh(units_CH[:, 1:])
    return units_CH
