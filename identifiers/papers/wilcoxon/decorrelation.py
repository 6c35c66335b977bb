"""Whiten a filter's regressor by a running autoregressive model of the input.

With A the triangular matrix of prediction errors, z = A·x is white, and a step along Aᵀ·z is Newton's step
for the filter, at a cost of length·order.
"""

import numpy as np

from ....blocks.arrays import Array
from ...online.struct import Struct

_MOST_LAGS = 8
_MEMORY = 1000
_REFRESH = 64

_FLOOR = 3e-3
"""White noise of this share of the input's power is imagined, so that an empty band is not amplified."""

_SIGNIFICANT = 12
"""A reflection coefficient counts if its square exceeds this many times its variance under white noise."""

_PREDICTABLE = 0.999
"""A reflection from which the input is a tone, whose whitening would leave only rounding."""


class Colour(Struct):
    """The model's running figures. Its table has a row for the predictor of each order, and then the autocorrelation.

    Several inputs are interleaved in the regressor, and share one model.
    """

    order: int
    seen: int


def colour_table(colour: Colour, u: Array, length: int) -> Array:
    """The model for a filter of this length, started on the centred rows `u`. A length of 1 whitens nothing."""
    lags, colour.seen = min(length - 1, _MOST_LAGS), u.shape[1]
    table, padded = np.zeros((lags + 2, lags + 1)), np.pad(u, ((0, 0), (0, lags)))
    table[-1] = [np.sum(padded[:, lag : lag + u.shape[1]] * u) for lag in range(lags + 1)]
    _solve(colour, table)
    return table


def _solve(colour: Colour, table: Array) -> None:
    """Levinson's recursion. Each predictor is scaled so that its error has the input's power."""
    r, samples = table[-1], min(colour.seen, _MEMORY)
    table[0, 0], colour.order = 1.0, 0
    if not r[0] > 1e-290:
        return
    for m in range(1, len(table) - 1):
        reflection = 0.0
        for j in range(m):
            reflection -= table[m - 1, j] * r[m - j]
        reflection *= table[m - 1, 0] / ((1 + _FLOOR) * r[0])
        if not abs(reflection) < _PREDICTABLE:
            return
        scale = 1 / np.sqrt(1 - reflection * reflection)
        for j in range(m + 1):
            table[m, j] = scale * (table[m - 1, j] + reflection * table[m - 1, m - j])
        if reflection * reflection * samples > _SIGNIFICANT:
            colour.order = m


def note_colour(colour: Colour, table: Array, x: Array, channels: int) -> None:
    """Take in the regressor's newest samples."""
    r = table[-1]
    for lag in range(len(r)):
        total = (1 - 1 / _MEMORY) * r[lag]
        for c in range(channels):
            total += x[c] * x[lag * channels + c]
        r[lag] = total
    colour.seen += 1
    if colour.seen % _REFRESH == 0:
        _solve(colour, table)


def whiten(table: Array, order: int, channels: int, x: Array, z: Array) -> None:
    """z = A·x: each sample's error when it is predicted from the older ones."""
    full = len(x) - order * channels
    for i in range(full):
        z[i] = table[order, 0] * x[i]
    for j in range(1, order + 1):
        weight, older = table[order, j], x[j * channels :]
        for i in range(full):
            z[i] += weight * older[i]
    for i in range(full, len(x)):
        m, total = (len(x) - 1 - i) // channels, 0.0
        for j in range(m + 1):
            total += table[m, j] * x[i + j * channels]
        z[i] = total


def add_whitened(table: Array, order: int, channels: int, weights: Array, factor: float, z: Array) -> None:
    """weights += factor·Aᵀ·z."""
    full = len(z) - order * channels
    for j in range(order + 1):
        weight, older = factor * table[order, j], weights[j * channels :]
        for i in range(full):
            older[i] += weight * z[i]
    for i in range(full, len(z)):
        m = (len(z) - 1 - i) // channels
        for j in range(m + 1):
            weights[i + j * channels] += factor * table[m, j] * z[i]
