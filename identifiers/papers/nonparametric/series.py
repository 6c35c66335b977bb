"""Regression and density by orthogonal series."""

import numpy as np

from ....blocks import Affine, PiecewiseLinear
from ....blocks.arrays import Array
from ....blocks.settings import flag, one_of, whole
from ...core.identifier import warn
from .bases import BASES, MAX_TERMS, onto_domain, orthonormal_basis, orthonormalise
from .cells import COUNT, XX, YY, X, Y, central, joined_up, left_out_error, merged, moments, points, ranks
from .density import Density
from .smoother import Smoother

_CELLS, _LEAST_TRIED, _MOST_TRIED = 4096, 40, 128
_FENCE = 3
"""An x is a far outlier beyond this many widths of the central 96 %. It would leave the basis no resolution."""

_MOST_LEVERAGE = 1 + 1e-3
"""1, but for the rounding of a fit that interpolates."""


def _tabulated(cells: Array, basis: str, terms: int | None) -> tuple[Array, Affine, Array]:
    """The cells without far outliers and merged, the map onto the basis's domain, and the basis at the cells."""
    low, high = cells[ranks(cells, [0.02, 0.98]), X]
    fence = _FENCE * (high - low) or np.inf
    cells = cells[(cells[:, X] >= low - fence) & (cells[:, X] <= high + fence)]
    low, high = cells[[0, -1], X]
    mean, variance = moments(cells, X, XX)
    onto = onto_domain(basis, low, high, mean, np.sqrt(variance))
    cells = merged(cells, (high - low) / _CELLS * (1 + 1e-12), low) if len(cells) > _CELLS else cells
    count = int(cells[:, COUNT].sum())
    most = min(_MOST_TRIED, count // 2 + 1, _MOST_TRIED if basis == "haar" else max(_LEAST_TRIED, int(np.sqrt(count))))
    return cells, onto, orthonormal_basis(basis, onto(cells[:, X]), terms or most)


def least_squares_fits(psi: Array, count: Array, y: Array) -> tuple[Array, Array]:
    """The fitted values and leverages of regressions on the first 1, 2, … functions, one in each row."""
    weights = np.zeros((1, len(psi), len(psi)))
    orthonormalise((psi * count @ psi.T)[np.newaxis], weights)
    psi = weights[0] @ psi
    return np.cumsum((psi @ (count * y))[:, np.newaxis] * psi, axis=0), np.cumsum(psi**2, axis=0)


def ratio_fits(psi: Array, count: Array, y: Array) -> tuple[Array, Array]:
    """The same for Σ bᵢ·ψᵢ / Σ aᵢ·ψᵢ. The leverage is infinite where the denominator is not positive."""
    above, below = (np.cumsum((psi @ weights)[:, np.newaxis] * psi, axis=0) for weights in (count * y, count))
    defined = below > 0
    below = np.where(defined, below, 1.0)
    return above / below, np.where(defined, np.cumsum(psi**2, axis=0) / below, np.inf)


_METHODS = {"least_squares": least_squares_fits, "ratio": ratio_fits}


class SeriesRegression(Smoother):
    """E[y | x] as a sum of orthonormal functions ψ₀, ψ₁, …, laid over the range of x without far outliers.

    "ratio" is Σ bᵢ·ψᵢ(x) / Σ aᵢ·ψᵢ(x) with bᵢ = mean y·ψᵢ and aᵢ = mean ψᵢ: equations (15) and (16) of Mzyk (2019),
    with the constant function, which they leave out. "least_squares" regresses y on the ψᵢ, and has less error.

    G. Mzyk, "Nonparametric System Identification Matlab Toolbox", Proceedings of the 16th International Conference on
    Informatics in Control, Automation and Robotics (ICINCO), 2019, pages 691-698, doi:10.5220/0007922306910698.

    Args:
        terms: The number of functions. By default it is chosen by leave-one-out cross-validation, in closed
            form, up to √N but at least 40, and at most 128.
        basis: "legendre", "cosine", "trigonometric", "hermite", "laguerre" or "haar".
        method: "least_squares" or "ratio".
        outliers: As in `KernelRegression`.

    Attributes:
        terms_: The number used. `model_`, `curve_`, `noise_` and `outliers_` are as in `KernelRegression`.
    """

    def __init__(
        self, terms: int | None = None, basis: str = "legendre", method: str = "least_squares", outliers: bool = True
    ) -> None:
        self.outliers = flag(outliers, "outliers")
        self.terms = None if terms is None else whole(terms, "terms", 1, MAX_TERMS)
        self.basis, self.method = one_of(basis, "basis", BASES), one_of(method, "method", _METHODS)

    def _smooth(self, cells: Array, may_jump: bool) -> tuple[PiecewiseLinear, float]:
        cells, _, psi = _tabulated(cells, self.basis, self.terms)
        mean, scored = moments(cells, Y, YY)[0], central(cells) if self.method == "ratio" else slice(None)
        values, leverages = _METHODS[self.method](psi, cells[:, COUNT], cells[:, Y] - mean)
        values += mean
        errors = left_out_error(cells[scored], values[:, scored], leverages[:, scored])
        self.terms_ = self.terms or int(np.argmin(errors)) + 1
        value, defined = values[self.terms_ - 1], leverages[self.terms_ - 1] <= _MOST_LEVERAGE
        if not defined.any():
            raise ValueError(f"{self.terms_} terms are too many for these points; give fewer, or none")
        if self.method == "ratio" and not defined.all():
            warn(
                f"the series' density is too near 0 to divide by at {cells[~defined, COUNT].sum():.0f} points, "
                f"first at x = {cells[~defined, X][0]:.6g}, so the curve bridges them; 'least_squares' need not divide"
            )
        return joined_up(cells[defined, X], value[defined]), errors[self.terms_ - 1]


class SeriesDensity(Density):
    """f(x) = Σ aᵢ·ψᵢ(x) with aᵢ = mean ψᵢ(xₖ): equations (7) and (8) of Mzyk (2019), with the constant function.

    The basis is laid over the range of x without far outliers. Where the sum is negative, `pdf` gives 0.

    G. Mzyk, "Nonparametric System Identification Matlab Toolbox", Proceedings of the 16th International Conference on
    Informatics in Control, Automation and Robotics (ICINCO), 2019, pages 691-698, doi:10.5220/0007922306910698.

    Args:
        terms, basis: As in `SeriesRegression`. The default `terms` minimises the leave-one-out estimate of the
            integrated squared error, Σ (2·mean ψᵢ² − (N + 1)·aᵢ²)/(N − 1).

    Attributes:
        terms_, coefficients_: The number of functions used, and the aᵢ.
    """

    def __init__(self, terms: int | None = None, basis: str = "cosine") -> None:
        self.terms = None if terms is None else whole(terms, "terms", 1, MAX_TERMS)
        self.basis = one_of(basis, "basis", BASES)

    def _fit(self, x: Array) -> None:
        if x.min() == x.max():
            raise ValueError(f"x is {x[0]:g} throughout, so it has no density")
        cells, self._onto, psi = _tabulated(points(x, x), self.basis, self.terms)
        share = cells[:, COUNT] / len(x)
        a = psi @ share
        self.terms_ = self.terms or int(np.argmin(np.cumsum(2 * psi**2 @ share - (len(x) + 1) * a**2))) + 1
        self.coefficients_ = a[: self.terms_]

    def _pdf(self, x: Array) -> Array:
        chunks = np.array_split(self._onto(x), len(x) // _CELLS + 1)
        sums = np.concatenate([self.coefficients_ @ orthonormal_basis(self.basis, t, self.terms_) for t in chunks])
        return np.asarray(np.maximum(sums, 0) * self._onto.gain)
