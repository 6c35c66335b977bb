"""Whiten a filter's regressor by a running autoregressive model of the input.

With A the triangular matrix of prediction errors, z = A·x is white, and a step along Aᵀ·z is Newton's step
for the filter, at a cost of length·order.
"""

import numpy as np

from ....blocks.arrays import Array

_MOST_LAGS = 8
_MEMORY = 1000
_REFRESH = 64

_FLOOR = 3e-3
"""White noise of this share of the input's power is imagined, so that an empty band is not amplified."""

_SIGNIFICANT = 12
"""A reflection coefficient counts if its square exceeds this many times its variance under white noise."""

# Row m of the table is the predictor of order m. After them come the autocorrelation and the running figures.
_CORRELATION, _FIGURES = -2, -1
_ORDER, _SEEN = range(2)


def colour_table(u: Array, length: int) -> Array:
    """The model for a filter of this length, started on the centred samples `u`. A length of 1 whitens nothing."""
    lags = min(length - 1, _MOST_LAGS)
    table = np.zeros((lags + 3, max(lags + 1, 2)))
    padded = np.append(u, np.zeros(lags + 1))
    table[_CORRELATION, : lags + 1] = [padded[lag:][: len(u)] @ u for lag in range(lags + 1)]
    table[_FIGURES, _SEEN] = len(u)
    _solve(table)
    return table


def _solve(table: Array) -> None:
    """Levinson's recursion. Each predictor is scaled so that its error has the input's power."""
    r, samples = table[_CORRELATION], min(table[_FIGURES, _SEEN], _MEMORY)
    table[0, 0], table[_FIGURES, _ORDER] = 1.0, 0
    if not r[0] > 1e-290:
        return
    for m in range(1, len(table) - 2):
        reflection = 0.0
        for j in range(m):
            reflection -= table[m - 1, j] * r[m - j]
        reflection *= table[m - 1, 0] / ((1 + _FLOOR) * r[0])
        if not abs(reflection) < 0.999:
            return
        scale = 1 / np.sqrt(1 - reflection * reflection)
        for j in range(m + 1):
            table[m, j] = scale * (table[m - 1, j] + reflection * table[m - 1, m - j])
        if reflection * reflection * samples > _SIGNIFICANT:
            table[_FIGURES, _ORDER] = m


def note_colour(table: Array, x: Array) -> int:
    """Take in the regressor's newest sample, and return the model's order."""
    for lag in range(len(table) - 2):
        table[_CORRELATION, lag] = (1 - 1 / _MEMORY) * table[_CORRELATION, lag] + x[0] * x[lag]
    table[_FIGURES, _SEEN] += 1
    if int(table[_FIGURES, _SEEN]) % _REFRESH == 0:
        _solve(table)
    return int(table[_FIGURES, _ORDER])


def whiten(table: Array, order: int, x: Array, z: Array) -> None:
    """z = A·x: each sample's error when it is predicted from the older ones."""
    full = len(x) - order
    for i in range(full):
        z[i] = table[order, 0] * x[i]
    for j in range(1, order + 1):
        weight, older = table[order, j], x[j:]
        for i in range(full):
            z[i] += weight * older[i]
    for m in range(order):
        i, total = len(x) - 1 - m, 0.0
        for j in range(m + 1):
            total += table[m, j] * x[i + j]
        z[i] = total


def add_whitened(table: Array, order: int, weights: Array, factor: float, z: Array) -> None:
    """weights += factor·Aᵀ·z."""
    for j in range(order + 1):
        weight, older = factor * table[order, j], weights[j:]
        for i in range(len(z) - order):
            older[i] += weight * z[i]
    for m in range(order):
        i = len(z) - 1 - m
        for j in range(m + 1):
            weights[i + j] += factor * table[m, j] * z[i]
