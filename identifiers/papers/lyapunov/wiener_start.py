"""A polynomial Wiener model from a short record, with no starting values."""

from collections.abc import Iterator

import numpy as np
from numpy.polynomial.chebyshev import Chebyshev, chebvander
from numpy.polynomial.polyutils import mapdomain

from ....blocks import IIR, Polynomial
from ....blocks.arrays import Array, rms
from ....graphs import Graph, series, wiener
from ....graphs.derivatives.parameters import select
from ...core.least_squares import NormalEquations
from ...core.regressors import hessian_direction, lags_from_rest
from ...curves.bases import fitted
from ...online.recursive.first_fit import FirstFit

_POLES = (0.0, 0.8, -0.6, 0.95)
_SAMPLES_A_TERM = 10


def _filtered(pole: float, u: Array) -> Array:
    return series(IIR([1], [1, -pole])).simulate(u)["y"] if pole else u


def _directions(rows: Array, y: Array) -> tuple[Array, ...]:
    """The linear regression, which sees an odd curve, and the principal Hessian direction, which sees an even one."""
    equations = NormalEquations(len(rows))
    equations.add(rows, y)
    return equations.solve(), hessian_direction(rows, y), np.eye(1, len(rows))[0]


def _candidates(u: Array, y: Array, poles: int, length: int, degree: int) -> Iterator[tuple[float, Graph]]:
    """Models that regressions give, with their costs."""
    known = ~np.isnan(y)
    for pole in _POLES if poles else _POLES[:1]:
        rows = lags_from_rest(_filtered(pole, u), length)[:, known]
        for b in _directions(rows, y[known]):
            if spread := rms(b @ rows):
                curve, cost = fitted(Polynomial(np.zeros(degree + 1)), b @ rows / spread, y[known])
                b = b / spread + 1e-12 * (b == 0)  # a leading zero would be a delay, which no fit changes
                yield cost, wiener(IIR(b, np.append(1, -pole * np.eye(1, poles))), curve)


def _supported_curve(x: Array, y: Array, degree: int, most: int) -> Chebyshev:
    """The regression, up to the `most`th degree, of least Bayesian information criterion. Its tails are the tamest."""
    domain = [min(x.min(), -1e-3), max(x.max(), 1e-3)]
    terms = chebvander(mapdomain(x, domain, [-1, 1]), most)
    fits = [np.linalg.lstsq(terms[:, :count], y)[0] for count in range(2, most + 2)]
    costs = [len(x) * np.log(rms(y - terms[:, : len(c)] @ c) ** 2 + 1e-24) + len(c) * np.log(len(x)) for c in fits]
    best = fits[np.argmin(costs)]
    return Chebyshev(np.pad(best, (0, degree + 1 - len(best))), domain)


def wiener_start(
    u: Array, y: Array, poles: int, length: int, degree: int, size: float, outliers: bool
) -> tuple[Array, Chebyshev]:
    """K = (a, b) and the polynomial for standardised signals, with an inner signal of this `size`."""
    most = max(min(degree, int(np.count_nonzero(y == y)) // _SAMPLES_A_TERM), 1)
    _, graph = min(_candidates(u, y, poles, length, most), key=lambda it: it[0], default=(0, None))
    if graph is None:
        return size * np.eye(1, poles + length, poles)[0], Chebyshev(np.zeros(degree + 1))
    fit = FirstFit(graph, select(graph), u, y, outliers)
    fit.improve()
    linear, known = fit.graph["linear"], ~np.isnan(fit.screened_outputs[0])
    x = series(linear).simulate(u)["y"][known]
    gain = size / (rms(x) or 1.0)
    return np.append(linear.a[1:], gain * linear.b), _supported_curve(gain * x, y[known], degree, most)
