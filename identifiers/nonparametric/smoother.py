"""What kernel and series regression share, and the reduction of their curves to a few parameters."""

import numpy as np

from ...blocks import Curve, GaussianNoise, PiecewiseLinear, Spline
from ...blocks.arrays import Array
from ...graphs import series
from ..identifier import Identifier
from ..outliers import split_indices
from ..records import Records
from ..regression.curves import fitted
from .cells import COUNT, YY, Y, points, pooled

_MOST_INTERVALS, _MOST_LEVELS = 40, 128
_LEAST_PER_INTERVAL = 8
_NEIGHBOURS = 11


class Smoother(Identifier):
    """An estimate of E[y | x] that assumes no formula. A subclass gives `_smooth`."""

    def _fit(self, records: Records) -> None:
        records.require_samples(2, type(self).__name__)
        x, y, known = records.points()
        stray = self.fit_cells(points(x, y))
        indices = known[np.argsort(x)[stray]] if stray.any() else known[:0]
        self.outliers_ = split_indices(indices, [record.samples for record in records])

    def fit_cells(self, cells: Array) -> Array:
        """Learn from points that are summarised as `cells`, and return which cells were left out as stray."""
        stray = _is_stray(cells)
        self.curve_, error = self._smooth(cells[~stray] if stray.any() else cells)
        self.model_, self.noise_ = series(static=self.curve_), GaussianNoise(np.sqrt(error))
        return stray

    def _smooth(self, cells: Array) -> tuple[PiecewiseLinear, float]:
        """The curve, and its mean squared leave-one-out error."""
        raise NotImplementedError


def _is_stray(cells: Array) -> Array:
    """Which cells leave their neighbours by over twice the span of the central 95 % of all the outputs.

    None is stray where the neighbours scatter widely themselves, or where several points in the cell agree.
    """
    count, y = cells[:, COUNT], cells[:, Y]
    far = 2 * np.ptp(np.quantile(y, [0.025, 0.975]))
    if not 0 < far < np.ptp(y):
        return np.zeros(len(y), bool)
    from scipy.ndimage import median_filter

    miss = np.abs(y - median_filter(y, _NEIGHBOURS, mode="nearest"))
    is_lone = cells[:, YY] >= 0.1 * count * (count - 1) * miss**2
    return np.asarray(is_lone & (miss > np.maximum(far, 15 * median_filter(miss, _NEIGHBOURS, mode="mirror"))))


class Points:
    """Points (x, y) to which curves are fitted. Their cells do not straddle the `knots` of an earlier curve."""

    def __init__(self, x: Array, y: Array, knots: Array | None = None) -> None:
        self.x, self.y = x, y
        self.cells = pooled(x, y, np.empty(0) if knots is None else knots)


def representatives(x: Array, most: int = 2000) -> Array:
    """Evenly spaced quantiles of x, its ends among them."""
    return np.asarray(np.sort(x)[np.linspace(0, len(x) - 1, min(len(x), most)).astype(int)])


def condensed(curve: Curve, x: Array, price: float, quantised: bool = False) -> Curve:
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
