"""One step of recursive least squares, kept finite through silence and poor excitation."""

import numpy as np

from ...blocks.arrays import Array, Sample
from ...blocks.compiling import kernel
from .struct import Struct
from .vectors import add_conjugate, dot, energy

_CEILING, _BOUNDING_NOISE = 1e5, 0.01
"""The most that a variance may be, over the regressor's peak power, and the share that one beyond it returns to."""

ROUNDING, _OUTGROWN = 1e13, 1e8
"""The variance of a prediction, over the noise's, at which the covariance starts again: where rounding would take over,
and once it has settled, where all the input so far is nothing beside this one."""


class Forgetting(Struct):
    """The forgetting factor λ, and what keeps it from winding the covariance up."""

    factor: float
    peak_energy: float  # of the regressor
    steps: int


@kernel
def downdate(P: Array, h: Array, factor: float) -> None:
    """P ← factor·(P − conj(h)·hᵀ). Sums are not reordered here, so P stays exactly Hermitian.

    Numba's complex product is fused if its first caller allowed that, so half of a complex P is mirrored.
    """
    for i in range(len(h)):
        row, weight = P[i], h[i].conjugate()
        for j in range(len(h) if h.itemsize == 8 else i + 1):
            row[j] = (row[j] - weight * h[j]) * factor
        if h.itemsize > 8:
            row[i] = row[i].real
            for j in range(i):
                P[j, i] = row[j].conjugate()


def restart(P: Array, variance: float) -> None:
    """P ← variance·I."""
    for i in range(len(P)):
        for j in range(len(P)):
            P[i, j] = variance * (i == j)


def variance_along(P: Array, x: Array, h: Array) -> Sample:
    """Set h = conj(P·conj(x)), and return xᵀ·P·conj(x)."""
    total = 0.0
    for i in range(len(x)):
        row, entry = P[i], x.dtype.type(0)
        for j in range(len(x)):
            entry += row[j].conjugate() * x[j]
        h[i] = entry
        total += (entry * x[i].conjugate()).real
    return total


def bound(P: Array, h: Array, ceiling: float, noise: float) -> None:
    """If a variance has grown past the ceiling, measure that weight as being what it is, with this noise variance."""
    worst = 0
    for i in range(len(h)):
        if P[i, i].real > P[worst, worst].real:
            worst = i
    if P[worst, worst].real > ceiling:
        scale = 1 / np.sqrt(P[worst, worst].real + noise)
        for j in range(len(h)):
            h[j] = P[worst, j] * scale
        downdate(P, h, 1.0)


def recursive_least_squares(
    settings: Forgetting, P: Array, work: Array, weights: Array, x: Array, error: Sample
) -> float:
    """g = P·conj(x)/(λ + xᵀ·P·conj(x));  weights += g·error;  P ← (P − g·xᵀ·P)/λ.

    It returns |error|²/(λ + xᵀ·P·conj(x)), which is what the sample adds to the least sum of squares.
    """
    size, forgetting = energy(x), settings.factor
    if not size > 1e-290:
        return 0.0
    settings.peak_energy = max(settings.peak_energy, size)
    settings.steps += 1
    ceiling = _CEILING * len(x) / settings.peak_energy
    spread = variance_along(P, x, work)
    is_settled, correction = settings.steps > 2 * len(x), error
    if not 0 <= spread < (_OUTGROWN if is_settled else ROUNDING):
        restart(P, ceiling)
        y = error + dot(weights, x)
        if abs(error) > abs(y):  # they were fitted to noise, under a far fainter input
            correction = y
            for i in range(len(x)):
                weights[i] = 0
        spread = variance_along(P, x, work)
    scale = 1 / np.sqrt(forgetting + spread)
    for i in range(len(x)):
        work[i] *= scale
    add_conjugate(weights, correction * scale, work)
    downdate(P, work, 1 / forgetting)
    if forgetting < 1 and is_settled:
        bound(P, work, ceiling, _BOUNDING_NOISE * ceiling)
    return float((error * scale * (error * scale).conjugate()).real)
