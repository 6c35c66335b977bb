"""A polynomial as a Chebyshev series on the range of its input, and straight beyond it.

Every term then lies within ±1, whatever the degree, so a step at one sample cannot throw the curve's tails.
"""

import numpy as np

from ....blocks.arrays import Array
from ...online.struct import Struct

TAME_DEGREE = 3


class Interval(Struct):
    """The range of the curve's input."""

    low: float
    high: float


def _place(interval: Interval, x: float) -> float:
    """x, or the nearer end, on the scale from −1 to 1."""
    return min(max((2 * x - interval.low - interval.high) / (interval.high - interval.low), -1.0), 1.0)


def value_and_slope(C: Array, interval: Interval, x: float) -> tuple[float, float]:
    """Σ C[i]·Tᵢ and its derivative in x, by Clenshaw's recurrence."""
    t, b1, b2, d1, d2 = _place(interval, x), 0.0, 0.0, 0.0, 0.0
    for i in range(len(C) - 1, 0, -1):
        b1, b2, d1, d2 = C[i] + 2 * t * b1 - b2, b1, 2 * b1 + 2 * t * d1 - d2, d1
    slope = (b1 + t * d1 - d2) * 2 / (interval.high - interval.low)
    return C[0] + t * b1 - b2 + slope * (x - min(max(x, interval.low), interval.high)), slope


def terms(interval: Interval, x: float, X: Array) -> None:
    """X = (T₀, T₁, …) at x, each continued along its tangent."""
    X[0], X[1] = 1.0, _place(interval, x)
    for i in range(2, len(X)):
        X[i] = 2 * X[1] * X[i - 1] - X[i - 2]
    beyond = 2 * max(x - interval.high, interval.low - x, 0.0) / (interval.high - interval.low)
    for i in range(len(X) if beyond else 0):
        X[i] *= 1 + i * i * beyond


def _extrapolated(C: Array, interval: Interval, x: float) -> float:
    """The curve at x. Up to a cubic it goes on as a polynomial, as all of blocktap's do for a while."""
    if len(C) > TAME_DEGREE + 1:
        return value_and_slope(C, interval, x)[0]
    t, b1, b2 = (2 * x - interval.low - interval.high) / (interval.high - interval.low), 0.0, 0.0
    for i in range(len(C) - 1, 0, -1):
        b1, b2 = C[i] + 2 * t * b1 - b2, b1
    return float(C[0] + t * b1 - b2)


def restate(C: Array, interval: Interval, low: float, high: float, values: Array) -> None:
    """Make C the series on another range that interpolates the present curve at the Chebyshev nodes."""
    angle = np.pi / len(C)
    for j in range(len(C)):
        values[j] = _extrapolated(C, interval, (low + high + (high - low) * np.cos(angle * (j + 0.5))) / 2)
    for i in range(len(C)):
        C[i] = 0.0
        for j in range(len(C)):
            C[i] += (2 if i else 1) / len(C) * values[j] * np.cos(i * angle * (j + 0.5))
