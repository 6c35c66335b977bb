"""Straight lines between free knots, for what one bandwidth cannot follow: jumps, and detail among sparse points."""

import numpy as np

from ....blocks import Curve, PiecewiseLinear
from ....blocks.arrays import Array
from ...core.least_squares import NormalEquations
from ...curves.knots import located, supported
from .cells import COUNT, YY, X, Y, moments, ranks, squared_errors

_INTERVALS = 128
_LEAST_PER_INTERVAL = 8
_NEIGHBOURS, _REACH = 21, 6


class BrokenLine(PiecewiseLinear):
    """A `PiecewiseLinear` whose knots a fit moves. Two of them close in on each jump."""

    held = ()  # type: ignore[assignment]


def errs_in_places(curve: Curve, cells: Array) -> bool:
    """Whether the curve misses the points far more over some short stretch than nearby, as where it rounds a jump."""
    from scipy.ndimage import median_filter

    firsts = np.unique(ranks(cells, _shares(cells)[:-1]))
    counts = np.add.reduceat(cells[:, COUNT], firsts)
    sizes = np.cbrt(np.add.reduceat(squared_errors(cells, curve), firsts) / counts)  # nearly Gaussian by chance
    chance = np.maximum(2.2 / np.sqrt(counts), 0.15)
    return bool((sizes > (1 + chance) * median_filter(sizes, _NEIGHBOURS, mode="mirror")).any())


def broken_line(cells: Array, earlier_knots: Array) -> BrokenLine:
    """The regression on knots that each pay their way by the Bayesian criterion, found by backward elimination."""
    knots, samples = _candidate_knots(cells, earlier_knots), cells[:, COUNT].sum()
    price, least_noise = 2 * np.log(samples), 1e-9 * moments(cells, Y, YY)[1]
    share = price / max(samples - len(knots), 1)
    return BrokenLine(*supported(_hat_equations(cells, knots), knots, share, price * least_noise))


def distinct(knots: Array) -> Array:
    """The knots in order, without those that differ from the one before by little more than rounding."""
    knots = np.sort(knots)
    return np.asarray(knots[np.append(True, np.diff(knots) > 1e-9 * np.ptp(knots))])


def _shares(cells: Array) -> Array:
    return np.linspace(0, 1, int(np.clip(cells[:, COUNT].sum() // _LEAST_PER_INTERVAL, 1, _INTERVALS)) + 1)


def _candidate_knots(cells: Array, earlier: Array) -> Array:
    """Quantiles, the points nearest an even grid, those that border the widest gaps, and the earlier knots.

    The points around an earlier jump are added, since no derivative can move a jump past a point.
    """
    x, shares = cells[:, X], _shares(cells)
    quantiles, gaps = x[ranks(cells, shares)], np.diff(x)
    gridded = x[np.searchsorted(x, x[0] + np.ptp(x) * shares[:-1])]
    widest = np.argsort(gaps)[-_INTERVALS // 2 :]
    widest = widest[gaps[widest] > np.median(np.diff(quantiles))]
    places = np.searchsorted(x, earlier)
    around = np.add.outer(places[1:][np.diff(places) < _LEAST_PER_INTERVAL], np.arange(-_REACH, _REACH))
    points = np.r_[widest, widest + 1, around.ravel()].clip(0, len(x) - 1)
    return distinct(np.r_[quantiles, gridded, x[points], earlier.clip(x[0], x[-1])])


def _hat_equations(cells: Array, knots: Array) -> NormalEquations:
    """The regression of the points on `hats`, whose Gram matrix is tridiagonal."""
    count, x, y, xx, xy, yy = cells.T
    (interval, right, width), equations = located(knots, x), NormalEquations(len(knots))
    left, spread, tilt = 1 - right, xx / width**2, xy / width

    def summed(at_left: Array, at_right: Array) -> Array:
        return np.bincount(interval, at_left, len(knots)) + np.bincount(interval + 1, at_right, len(knots))

    beside = np.diag(np.bincount(interval, count * left * right - spread, len(knots) - 1), 1)
    equations.gram = np.diag(summed(count * left**2 + spread, count * right**2 + spread)) + beside + beside.T
    equations.moment = summed(count * left * y - tilt, count * right * y + tilt)
    equations.energy = float(count @ y**2 + yy.sum())
    return equations
