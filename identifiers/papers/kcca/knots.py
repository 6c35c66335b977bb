"""A broken line as a ridge regression, with knots that move to where its samples lie and where it bends.

The features are 1, |z − knot| for each inner knot, and z, in units of a width. The ridge restrains the changes of
slope, so the line goes on straight where there are few samples.
"""

import numpy as np

from ....blocks import PiecewiseLinear
from ....blocks.arrays import Array

KNOTS = 24

_UNRESTRAINED = 30.0
"""The size of the features 1 and z, at which the ridge hardly touches them."""

_FOR_BENDS = 0.7
"""The share of the knots that follows the bends. The rest follows the samples."""

_LEAST_BEND = 1e-4
"""Without it, rounding would place the knots of a line that is straight."""


def line_features(knots: Array, width: float, z: float, phi: Array) -> None:
    """Put φ(z) in `phi`."""
    for j in range(len(knots)):
        phi[j] = abs(z - knots[j]) * (0.5 / width)
    phi[0], phi[len(knots) - 1] = _UNRESTRAINED, _UNRESTRAINED * (z - knots[len(knots) // 2]) / width


def line_slope(knots: Array, width: float, weights: Array, z: float) -> float:
    """The derivative of weightsᵀ·φ(z)."""
    total = _UNRESTRAINED * weights[len(knots) - 1]
    for j in range(1, len(knots) - 1):
        total += weights[j] * (0.5 if z > knots[j] else -0.5)
    return float(total / width)


def move_knots(knots: Array, weights: Array, pairs: Array, low: float, high: float) -> None:
    """Spread the knots from `low` to `high`, given the line so far and the samples, whose z is in the first column.

    The squared error of a broken line is least where its knots' density is (density of samples · curvature²)^(1/5).
    """
    pieces, total = len(knots) - 1, 0.0
    starts, counts, bends, start = np.zeros(len(knots)), np.zeros(pieces), np.zeros(pieces), low
    for k in range(len(pairs)):
        piece = 0
        while piece < pieces - 1 and pairs[k, 0] > knots[piece + 1]:
            piece += 1
        counts[piece] += 1 / len(pairs)
    for j in range(pieces):
        is_last = j == pieces - 1
        end = high if is_last else min(max(knots[j + 1], low), high)
        kinks = abs(weights[j]) * (j > 0) + abs(weights[j + 1]) * (not is_last)
        bends[j] = (counts[j] * (kinks * (end - start) + _LEAST_BEND) ** 2) ** 0.2
        starts[j], starts[j + 1], start, total = start, end, end, total + bends[j]
    placed, passed = 1, 0.0
    for j in range(pieces):
        due = pieces * (_FOR_BENDS * bends[j] / total + (1 - _FOR_BENDS) * counts[j])
        while placed < passed + due and placed < pieces:
            knots[placed] = starts[j] + (placed - passed) / due * (starts[j + 1] - starts[j])
            placed += 1
        passed += due
    knots[0], knots[pieces] = low, high


def broken_line(knots: Array, width: float, weights: Array, level: float) -> PiecewiseLinear:
    """The line as a block."""
    x = np.r_[knots[0] - width, knots[1:-1], knots[-1] + width]
    x = x[np.diff(x, prepend=-np.inf) > 1e-9 * width]
    phi = np.zeros((len(x), len(knots)))
    for z, row in zip(x, phi, strict=True):
        line_features(knots, width, z, row)
    return PiecewiseLinear(x, level + phi @ weights)
