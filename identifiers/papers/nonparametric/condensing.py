"""A cascade's smooth curve: a regression, condensed to a spline with few parameters."""

import copy

import numpy as np

from ....blocks import Curve, PiecewiseLinear, Spline
from ....blocks.arrays import Array
from ...batch.static_curve import StaticCurve
from ...curves.bases import fitted
from .cells import YY, Points, X, Y, moments
from .kernel_regression import KernelRegression
from .smoother import Smoother

Regression = Smoother | StaticCurve

_MOST_INTERVALS, _MOST_LEVELS = 40, 128
_LEAST_PER_INTERVAL = 8
_LOWEST_PRICE = 1e-9


def smooth_curve(name: str, points: Points, regression: Regression | None = None, is_first: bool = False) -> Curve:
    """The regression of these points, as the block of this name. It `is_first` if u itself feeds it."""
    if not np.ptp(points.cells[:, X]):
        raise ValueError(f"the input of {name!r} comes out constant: y does not depend on u as this method needs")
    fit, samples = copy.copy(regression or KernelRegression()), len(points.x)
    if isinstance(fit, StaticCurve):
        return fit.fit(points.x, points.y).curve_
    fit.fit_cells(points.cells)
    bayesian_price = fit.noise_.std**2 * np.log(samples) / samples
    price = max(bayesian_price / 2, _LOWEST_PRICE * moments(points.cells, Y, YY)[1])
    return _condensed(fit.curve_, points.x, price, is_first)


def representatives(x: Array, most: int = 2000) -> Array:
    """Evenly spaced quantiles of x, its ends among them."""
    return np.asarray(np.sort(x)[np.linspace(0, len(x) - 1, min(len(x), most)).astype(int)])


def _condensed(curve: Curve, x: Array, price: float, quantised: bool) -> Curve:
    """A spline near the curve, each of whose knots lowers its mean squared error over x by at least `price`.

    Knots are added one at a time, where the error is largest. If x has few levels, lines join those; so
    they do if x is `quantised` more coarsely than a spline can follow.
    """
    x = representatives(x)
    y, levels = curve(x), np.unique(x)
    if len(levels) < 2 * _LEAST_PER_INTERVAL:
        return PiecewiseLinear(levels, curve(levels))
    edges, least = np.array([0, len(levels) - 1]), int(np.clip(len(levels) // 16, 2, _LEAST_PER_INTERVAL))
    level_of, splines, scores = np.searchsorted(levels, x), [], []
    while True:
        spline = fitted(Spline(levels[edges], np.zeros(len(edges) + 2)), x, y, 1e-9)[0]
        running = np.cumsum(np.bincount(level_of, (spline(x) - y) ** 2))
        errors = np.diff(running[edges]) * (np.diff(edges) >= 2 * least)
        splines.append(spline)
        scores.append(running[-1] / len(x) + price * len(edges))
        if min(scores) <= price * (len(edges) + 1) or len(edges) > _MOST_INTERVALS or not errors.any():
            if quantised and len(levels) <= _MOST_LEVELS and price * len(levels) < min(scores):
                return PiecewiseLinear(levels, curve(levels))
            return splines[int(np.argmin(scores))]
        worst = int(np.argmax(errors))
        left, right = edges[worst : worst + 2]
        middle = np.searchsorted(running, (running[left] + running[right]) / 2)
        room = max(least, (right - left) // 4)
        edges = np.insert(edges, worst + 1, np.clip(middle, left + room, right - room))
