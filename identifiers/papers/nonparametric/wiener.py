"""A filter and then a curve: the filter's direction first, and then a regression."""

from collections.abc import Iterator

import numpy as np

from ....blocks.arrays import Array
from ....blocks.settings import one_of, whole
from ...batch.linear_regression import too_few_frequencies
from ...core.filters import response
from ...core.least_squares import NormalEquations, pseudo_inverse
from ...core.regressors import hessian_direction, principal_direction
from ...curves.bases import fitted, spline_over
from ..assumptions import dependence, non_gaussianity
from ..lag_vectors import LagVectors
from .cascade import MAX_LENGTH, CensoringCascade, Chain, Regression, unit_filter

_GROUP, _NEIGHBOURS = 4096, 48
_LONGEST_QUADRATIC, _ROWS_PER_TERM, _MOST_ENTRIES = 16, 5, 2**24
_NEARLY_EVEN = 0.3
"""The correlation of a curve's input and output below which its mean slope is too faint to go by."""

_COMPARED, _INTERVALS = 8192, 12
"""Directions are compared through a spline this stiff: for a discrete input, a supple one fits any direction."""
_ANY_INPUT = "use method='least_squares', or leave it out so that the best is chosen"


def correlation(lags: LagVectors) -> Array:
    """Σ φ·(y − mean y), which for white Gaussian u is along λ (Bussgang, 1952)."""
    return lags.correlation(lags.u)


def least_squares(lags: LagVectors) -> Array:
    """The regression of y on φ, which is along λ for Gaussian u of any colour."""
    return lags.equations().solve()[:-1]


def hessian(lags: LagVectors) -> Array:
    """The principal direction of the quadratic in φ that is nearest y, which finds λ behind an even curve (Li, 1992).

    For a long filter the quadratic has too many terms, and Li's own moments stand in for it.
    """
    n, (i, j) = lags.length, np.triu_indices(lags.length)
    if n > _LONGEST_QUADRATIC or len(lags) <= _ROWS_PER_TERM * len(i):
        rows = lags.rows[: _MOST_ENTRIES // n]
        return hessian_direction(lags.at(rows), lags.y[rows])
    equations, curvature = NormalEquations(len(i) + n + 1), np.zeros((n, n))
    for rows in lags.chunks():
        phi = lags.at(rows)
        equations.add(np.vstack([phi, phi[i] * phi[j], np.ones(len(rows))]), lags.y[rows])
    curvature[i, j], gram = equations.solve()[n:-1], equations.gram[:n, :n]
    return principal_direction(gram @ (curvature + curvature.T) @ gram, gram)


def derivative(lags: LagVectors) -> Array:
    """The regression of y[k] − y[l] on d = φ[k] − φ[l], with the weights 1 − ‖d‖²/h² over pairs nearer than h.

    Pairs are sought within groups of rows, so time is linear in N. A typical row has 48 neighbours within h.
    """
    from scipy.spatial import KDTree

    equations = NormalEquations(lags.length)
    for rows in np.array_split(lags.rows, len(lags) // _GROUP + 1):
        phi, y = lags.at(rows).T, lags.y[rows]
        tree = KDTree(phi)
        radius = np.median(tree.query(phi[:: len(phi) // 64 + 1], [min(_NEIGHBOURS, len(rows) // 4)])[0])
        first, second = tree.query_pairs(radius, output_type="ndarray").T if radius else np.empty((2, 0), int)
        d = phi[first] - phi[second]
        root = np.sqrt(np.maximum(1 - (d**2).sum(axis=1) / radius**2, 0))
        equations.add(d.T * root, (y[first] - y[second]) * root)
    return equations.solve()


_DIRECTIONS = {direction.__name__: direction for direction in (correlation, least_squares, hessian, derivative)}


class NonparametricWiener(CensoringCascade):
    """y[k] = μ(Σ λ[j]·u[k−j]) + z[k] (Mzyk, 2019, equation 25). The curve need not be invertible.

    A `method` finds the direction of λ, and the regression of y on the filtered input then gives the curve.

        "correlation"     Bussgang's; for white Gaussian u
        "least_squares"   for Gaussian u of any colour
        "hessian"         the same, for an even curve
        "censoring"       the slope near an operating point; for any u that is dense there, and short filters
        "derivative"      the average derivative between neighbouring lag vectors; for any dense u

    G. Mzyk, "Nonparametric System Identification Matlab Toolbox", Proceedings of the 16th International Conference on
    Informatics in Control, Automation and Robotics (ICINCO), 2019, pages 691-698, doi:10.5220/0007922306910698.

    Args:
        length: The number of the filter's coefficients.
        method: By default, the one of the last four after which a spline leaves the least error.
        operating_point, kept: As in `CensoringCascade`.
        regression, delay, refine, outliers: As in `NonparametricCascade`, which gives the attributes too.

    Attributes:
        method_: The one used.
    """

    def __init__(
        self,
        length: int,
        method: str | None = None,
        operating_point: float | None = None,
        kept: int | None = None,
        regression: Regression | None = None,
        delay: int | None = None,
        refine: bool = True,
        outliers: bool = True,
    ) -> None:
        super().__init__(regression, delay, refine, outliers)
        self.length = whole(length, "length", 1, MAX_LENGTH)
        self.method = one_of(method, "method", (None, *_DIRECTIONS, "censoring"))
        self._set_censoring(operating_point, kept)
        if method in _DIRECTIONS and (self.operating_point, self.kept) != (None, None):
            raise ValueError(f"operating_point and kept belong to the method 'censoring', but the method is {method!r}")

    def _memory(self, samples: int) -> int:
        return self.length

    def _direction(self, method: str, lags: LagVectors) -> Array:
        return self._window(lags).slope if method == "censoring" else _DIRECTIONS[method](self._for_stages(lags))

    def _stages(self, lags: LagVectors) -> list[Chain]:
        self.method_ = self.method or self._best_method(lags.head(_COMPARED))
        direction = self._direction(self.method_, lags)
        if not direction.any():
            cause = self._shortfall if self.method_ == "censoring" else None
            cause = cause or "the input is not dense enough, or the curve is flat where it looks"
            raise ValueError(f"method {self.method_!r} finds no slope: {cause}; {_ANY_INPUT}")
        linear, lags = unit_filter(direction), self._for_stages(lags)
        return [{"linear": linear, "static": self._curve(lags.of_rows(response(linear, lags.u)), lags.outputs)}]

    def _best_method(self, lags: LagVectors) -> str:
        def error(method: str) -> float:
            direction = self._direction(method, lags)
            x = np.convolve(lags.u, direction)[lags.rows]
            forms = [it for it in (x, x.clip(*np.quantile(x, [0.05, 0.95]))) if np.ptp(it)]  # tails can be long
            return min((fitted(spline_over(it, _INTERVALS), it, lags.outputs)[1] for it in forms), default=np.inf)

        return min(("least_squares", "hessian", "derivative", "censoring"), key=error)

    def _warnings(self, lags: LagVectors, taps: dict[str, Array], errors: Array) -> Iterator[str]:
        if self.method == "correlation" and (evidence := dependence(lags)):
            yield f"'correlation' needs a white input, but {evidence}; use method='least_squares'"
        if self.method in ("correlation", "least_squares", "hessian") and (evidence := non_gaussianity(lags.inputs)):
            yield f"{self.method!r} needs a Gaussian input, but {evidence}; use method='derivative' or 'censoring'"
        if self.method == "censoring" and self._shortfall:
            yield f"{self._shortfall}; {_ANY_INPUT}"
        x, w = taps["linear"], taps["static"]
        if self.method in ("correlation", "least_squares") and w.std() and abs(np.corrcoef(x, w)[0, 1]) < _NEARLY_EVEN:
            yield f"{self.method!r} needs a mean slope, but the curve is nearly even; use method='hessian'"
        if pseudo_inverse(lags.sample.head(_COMPARED).equations().gram)[1] <= self.length:
            yield f"{too_few_frequencies(self.length)}; use noise"
