"""Noise whose spread follows the output's level."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...blocks.arrays import Array, is_complex, rms

_LEAST_VARIANCE = 0.04
"""No level is trusted to have less than this share of the mean variance."""

_ENOUGH = 16384

_RAREST = 3.0
"""A search of counts may take this many times as long as another."""


def rarity(y: Array) -> float:
    """The samples for each one that is above y's least value. An excerpt of counts must be so many times as long."""
    known = y[~np.isnan(y)].real
    return min(max(len(known), 1) / max(int(np.sum(known > known.min(initial=np.inf))), 1), _RAREST)


def spread_by_level(error: Array, predicted: Array) -> Callable[[Array], Array] | None:
    """The spread s over the error's RMS, as a function of the prediction; None unless the criterion prefers it to 1.

    s² is a convex quadratic in the prediction, which holds both counts and noise that is a share of the reading. It
    is fitted by reweighted least squares (Carroll and Ruppert, Transformation and Weighting in Regression, 1988).
    """
    from scipy.optimize import lsq_linear  # nnls cycles on these dependent terms in SciPy 1.14

    known = np.flatnonzero(~np.isnan(error))
    known = known[:: len(known) // _ENOUGH | 1]
    error, level = error[known], np.abs(predicted[known]) if is_complex(predicted) else predicted[known]
    if not (len(known) and rms(error) and (width := np.ptp(level))):
        return None
    squares, (low, middle, high) = np.abs(error / rms(error)) ** 2, np.quantile(level, [0, 0.5, 1])
    origins = np.array([low, high, middle, np.clip(0, low, high)])[:, np.newaxis]

    def terms(at: Array) -> Array:
        distances = np.abs((np.abs(at) if is_complex(at) else at) - origins) / width
        return np.vstack([np.ones(len(at)), distances[:2], distances**2])

    rows, variance = terms(level), np.ones(len(known))
    for turn in range(3):
        triangle: Any = np.linalg.qr((np.vstack([rows, squares]) / variance).T, mode="r")
        weights = lsq_linear(triangle[:, :-1], triangle[:, -1], (0, np.inf), "bvls").x
        fitted = weights @ rows
        if not turn and len(known) * fitted.var() <= 2 * np.log(len(known)) * squares.var():
            return None
        variance = np.maximum(fitted, _LEAST_VARIANCE)
    return lambda at: np.sqrt(np.maximum(weights @ terms(at), _LEAST_VARIANCE))
