"""A polynomial Wiener model from a short record, with no starting values."""

from collections.abc import Iterator

import numpy as np

from ....blocks import IIR, Polynomial
from ....blocks.arrays import Array, rms
from ....graphs import Graph, series, wiener
from ....graphs.derivatives.parameters import select
from ...core.least_squares import NormalEquations
from ...core.regressors import hessian_direction, lags_from_rest
from ...curves.bases import fitted
from ...online.recursive.first_fit import FirstFit

_POLES = (0.0, 0.8, -0.6, 0.95)
"""The first poles that an IIR filter is tried with."""

_SAMPLES_A_TERM = 10

_RIDGE = 0.1
"""It keeps the powers that a few samples leave undetermined small, and is soon outweighed."""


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


def wiener_start(
    u: Array, y: Array, poles: int, length: int, degree: int, size: float, outliers: bool
) -> tuple[Array, Array, Array]:
    """K = (a, b) for standardised signals, and the pairs of x, which has this `size`, and y that are no outliers."""
    most = max(min(degree, int(np.count_nonzero(y == y)) // _SAMPLES_A_TERM), 1)
    _, graph = min(_candidates(u, y, poles, length, most), key=lambda it: it[0], default=(0, None))
    if graph is None:
        return size * np.eye(1, poles + length, poles)[0], np.empty(0), np.empty(0)
    fit = FirstFit(graph, select(graph), u, y, outliers)
    fit.improve()
    linear, known = fit.graph["linear"], ~np.isnan(fit.screened_outputs[0])
    x = series(linear).simulate(u)["y"][known]
    gain = size / (rms(x) or 1.0)
    return np.append(linear.a[1:], gain * linear.b), gain * x, y[known]


def curve_start(x: Array, y: Array, degree: int) -> tuple[Array, Array]:
    """The polynomial's coefficients by ridge regression, and the `Learning.factor` of that regression."""
    Q, R = np.linalg.qr(np.vstack([np.vander(x, degree + 1, increasing=True), _RIDGE * np.eye(degree + 1)]))
    return np.linalg.solve(R, y @ Q[: len(y)]), np.triu(R / R.diagonal()[:, np.newaxis], 1) + np.diag(R.diagonal() ** 2)
