"""Smoothing kernels, as plain functions that compile, and that take a number or an array.

Each is even and is 1 at 0. All but the Gaussian vanish beyond |v| = 1. `KERNELS` holds their integrals.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arrays import Sample


def uniform(v: Sample) -> Sample:
    """1 for |v| ≤ 1."""
    return 1.0 * (np.abs(v) <= 1.0)


def triangular(v: Sample) -> Sample:
    """1 − |v| for |v| ≤ 1."""
    return np.maximum(1.0 - np.abs(v), 0.0)


def epanechnikov(v: Sample) -> Sample:
    """1 − v² for |v| ≤ 1."""
    return np.maximum(1.0 - v * v, 0.0)


def cosine(v: Sample) -> Sample:
    """cos(πv/2) for |v| ≤ 1."""
    return np.sin(0.5 * np.pi * triangular(v))  # exactly 0 at the ends, which the cosine itself is not


def gaussian(v: Sample) -> Sample:
    """exp(−v²/2)."""
    return np.exp(-0.5 * v * v)


class Kernel(NamedTuple):
    """A kernel's shape and `area`. With K = shape/area, `energy` is ∫K² and `variance` is ∫v²K.

    Beyond |v| = `reach` the shape is 0, or below 2·10⁻⁸.
    """

    shape: Callable[[Sample], Sample]
    area: float
    energy: float
    variance: float
    reach: float = 1.0

    def reference_bandwidth(self, std: float, samples: float) -> float:
        """The bandwidth that best estimates a Gaussian density of this `std` (Silverman, 1986)."""
        return float((8 * math.sqrt(math.pi) * self.energy / (3 * self.variance**2 * samples)) ** 0.2 * std)


KERNELS = {
    "uniform": Kernel(uniform, 2.0, 1 / 2, 1 / 3),
    "triangular": Kernel(triangular, 1.0, 2 / 3, 1 / 6),
    "epanechnikov": Kernel(epanechnikov, 4 / 3, 3 / 5, 1 / 5),
    "cosine": Kernel(cosine, 4 / math.pi, math.pi**2 / 16, 1 - 8 / math.pi**2),
    "gaussian": Kernel(gaussian, math.sqrt(2 * math.pi), 0.5 / math.sqrt(math.pi), 1.0, 6.0),
}
