"""A kernel matrix in a few columns: K ≈ F·Fᵀ, without ever forming K."""

from typing import Any, NamedTuple

import numpy as np

from ....blocks import Envelope, KernelExpansion, PiecewiseLinear
from ....blocks.arrays import Array, is_complex
from ....blocks.compiling import Program
from ....blocks.settings import one_of, real, whole
from ....blocks.static.expansion import KERNELS, MAX_DEGREE, similarity

METHODS = ("l2", "pca", "ald")
MAX_FEATURES = 600
MIN_RIDGE = 1e-8

Expansion = KernelExpansion | Envelope

_TABULATED = 512


def argument(z: Array) -> Array:
    """What κ takes of a signal: itself, or its amplitude if it is complex."""
    return np.abs(z) if is_complex(z) else z


class Kernel(NamedTuple):
    """κ((a − origin)/width, (b − origin)/width): Gaussian if `degree` is 0, and polynomial if not."""

    width: float
    degree: int = 0
    origin: float = 0.0

    def __call__(self, a: Any, b: Any) -> Any:
        return similarity(self.degree, (a - self.origin) / self.width, (b - self.origin) / self.width)

    def expansion(self, centres: Array, coefficients: Array, offset: float, limits: Any) -> KernelExpansion:
        """The block offset + Σ coefficients[i]·κ(·, centres[i]), straight beyond the limits."""
        name = KERNELS[self.degree > 0]
        return KernelExpansion(centres, coefficients, self.width, offset, limits, name, self.degree or 3, self.origin)

    def columns(self, centres: Array, z: Array) -> Array:
        """κ(centres, z), with a row for each centre; for a complex z, z·κ(centres, |z|), which turns as z does."""
        values = self(centres[:, np.newaxis], argument(z))
        return np.asarray(z * values if is_complex(z) else values)

    def curve(self, centres: Array, coefficients: Array, offset: float, limits: Any) -> Expansion:
        """The block for such a sum of `columns`. A complex one's gain is a table, and is held beyond the limits."""
        if not is_complex(coefficients):
            return self.expansion(centres, coefficients, offset, limits)
        amplitudes = np.linspace(0, limits[1], _TABULATED)
        gains = coefficients @ self.columns(centres, amplitudes.clip(limits[0]))
        return Envelope(PiecewiseLinear(amplitudes, gains), limits[1])


class KernelSettings:
    """The settings that choose a kernel and its regularisation, for an identifier to inherit."""

    _usual_width = 0.3
    """The Gaussian kernel's default width, in standard deviations: the ratio in the papers' experiments."""

    def _choose_kernel(self, kernel: str, width: float | None, degree: int) -> None:
        self.kernel = one_of(kernel, "kernel", KERNELS)
        self.width = None if width is None else real(width, "width", above=0)
        self.degree = whole(degree, "degree", 1, MAX_DEGREE)
        if self.degree != 3 and kernel != "polynomial":
            raise ValueError(f"degree belongs to the kernel 'polynomial', but the kernel is {kernel!r}")

    def _choose_method(
        self, method: str, regularisation: float | None = None, components: int = 15, threshold: float = 1e-2
    ) -> None:
        self.method = one_of(method, "method", METHODS)
        if regularisation is not None and method != "l2":
            raise ValueError(f"regularisation belongs to the method 'l2'; {method!r} has components or a threshold")
        self.regularisation = (
            None if regularisation is None else real(regularisation, "regularisation", at_least=MIN_RIDGE)
        )
        self.components = whole(components, "components", 1, MAX_FEATURES)
        self.threshold = real(threshold, "threshold", at_least=1e-8, below=1)
        for name, owner, usual in (("components", "pca", 15), ("threshold", "ald", 1e-2)):
            if getattr(self, name) != usual and method != owner:
                raise ValueError(f"{name} belongs to the method {owner!r}, but the method is {method!r}")

    def _kernel(self, gain: float) -> Kernel:
        """The kernel for a signal that was standardised with this gain."""
        degree = self.degree * (self.kernel == "polynomial")
        return Kernel(self.width * gain if self.width else 1.0 if degree else self._usual_width, degree)


def dictionary(kernel: Kernel, z: Array, threshold: float, in_order: bool = False) -> tuple[Array, Array]:
    """Points of z whose images span all the others' to within `threshold`, and their Gram matrix's Cholesky factor.

    This is an incomplete Cholesky factorisation of K. Each pivot is the worst represented point or, `in_order`,
    the first beyond the threshold, which is the approximate linear dependence test (Engel, Mannor and Meir, 2004).
    """
    cells = 256 if in_order else 32  # in a width; one point of each stands for the others
    places = np.rint(z * (cells / kernel.width))
    if np.ptp(places) < 2**16:  # NumPy sorts such integers in linear time
        places = (places - places.min()).astype(np.uint16)
    z = z[np.sort(np.unique(places, return_index=True)[1])]
    v = (z - kernel.origin) / kernel.width
    most = kernel.degree + 1 if kernel.degree else MAX_FEATURES + 1
    if kernel.degree or 2 * len(z) <= cells * MAX_FEATURES:  # a Gaussian needs two centres or more in each width
        columns, pivots = np.empty((min(most, len(z)), len(z))), np.empty(most, np.int64)
        count = _factorise(kernel.degree, v, threshold, in_order, columns, pivots)
        if count <= MAX_FEATURES:
            return z[pivots[:count]], np.tril(columns[:count, pivots[:count]].T)
    raise ValueError(
        f"the kernel is too narrow for the data, which spans {np.ptp(v):.3g} widths: it would take more "
        f"than {MAX_FEATURES} centres; give a larger width, in the signal's own units, or leave it out"
    )


def _pivoted_cholesky(degree: int, v: Array, threshold: float, in_order: bool, columns: Array, pivots: Array) -> int:
    """Fill `columns` and `pivots` until no point's residual exceeds the threshold, and return how many that took."""
    residual, floor = np.empty(len(v)), np.empty(len(v))
    for i in range(len(v)):
        residual[i] = similarity(degree, v[i], v[i])
        floor[i] = max(threshold, 1e-13 * residual[i])
    for count in range(len(columns)):
        pivot, excess = -1, 0.0
        for i in range(len(v)):
            if residual[i] - floor[i] > excess and not (in_order and pivot >= 0):
                pivot, excess = i, residual[i] - floor[i]
        if pivot < 0:
            return count
        column, root = columns[count], np.sqrt(residual[pivot])
        for i in range(len(v)):
            column[i] = similarity(degree, v[i], v[pivot])
        for earlier in columns[:count]:
            weight = earlier[pivot]
            for i in range(len(v)):
                column[i] -= weight * earlier[i]
        for i in range(len(v)):
            column[i] /= root
            residual[i] -= column[i] ** 2
        residual[pivot], pivots[count] = 0.0, pivot
    return len(columns)


_factorise = Program(_pivoted_cholesky).compiled


class Features:
    """φ(t) = G⁻¹·κ(centres, t), for which φ(a)ᵀφ(b) = κ(a, b) over the points of z, to within `tolerance`."""

    def __init__(self, kernel: Kernel, z: Array, tolerance: float = 1e-11) -> None:
        z = argument(z)
        self.kernel, self.limits = kernel, (z.min(), z.max())
        self.centres, factor = dictionary(kernel, z, tolerance)
        self._inverse = np.linalg.inv(factor)

    def __call__(self, z: Array) -> Array:
        """A row for each feature."""
        return np.asarray(self._inverse @ self.kernel.columns(self.centres, z))

    def curve(self, weights: Array, offset: float) -> Expansion:
        """The block offset + weightsᵀ·φ(·)."""
        return self.kernel.curve(self.centres, weights @ self._inverse, offset, self.limits)
