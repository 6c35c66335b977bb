"""Straight lines between free knots, for what one bandwidth cannot follow: jumps, and detail among sparse points."""

import numpy as np

from ...blocks import PiecewiseLinear
from ...blocks.arrays import Array
from ..fitting.least_squares import NormalEquations
from .cells import COUNT, YY, X, Y, moments, ranks

_INTERVALS = 128
_LEAST_PER_INTERVAL = 8


class BrokenLine(PiecewiseLinear):
    """A `PiecewiseLinear` whose knots a fit moves. Two of them close in on each jump."""

    held = ()


def are_bunched(cells: Array, errors: Array) -> bool:
    """Whether the cells' squared errors are far larger over some short stretch of x than elsewhere, as at a jump."""
    firsts = np.unique(ranks(cells, np.linspace(0, 1, _intervals(cells), endpoint=False)))
    counts = np.add.reduceat(cells[:, COUNT], firsts)
    means = np.add.reduceat(errors, firsts) / counts
    return bool((np.cbrt(means) > np.cbrt(np.median(means)) * (1 + 2.2 / np.sqrt(counts))).any())


def _intervals(cells: Array) -> int:
    return int(np.clip(cells[:, COUNT].sum() // _LEAST_PER_INTERVAL, 1, _INTERVALS))


def broken_line(cells: Array, kept: Array) -> BrokenLine:
    """The regression on knots that each pay their way by the Bayesian criterion, found by backward elimination.

    The first knots are quantiles, the points nearest an even grid, and those `kept` from an earlier estimate.
    """
    x, samples = cells[:, X], cells[:, COUNT].sum()
    shares = np.linspace(0, 1, _intervals(cells) + 1)
    quantiles = x[ranks(cells, shares)]
    grid = np.linspace(x[0], x[-1], len(shares))
    knots = np.unique(np.r_[quantiles, x[np.searchsorted(x, grid[:-1])], _nearest_in_gaps(x, quantiles)])
    knots = np.union1d(knots, kept[(kept > x[0]) & (kept < x[-1])])
    knots = knots[np.append(True, np.diff(knots) > 1e-9 * np.ptp(x))]
    equations, price = _hat_equations(cells, knots), None
    while True:
        bends = _bends(knots)
        inverse = np.linalg.inv(equations.gram + 1e-6 * _steps(len(knots)))
        values = inverse @ equations.moment
        if price is None:
            noise = equations.cost(values) / max(samples - len(knots), 1)
            price = 2 * np.log(samples) * max(noise, 1e-9 * moments(cells, Y, YY)[1])
        worth = (bends @ values) ** 2 / np.einsum("ij,ij->i", bends @ inverse, bends)
        dropped = np.pad((worth < price) & _is_least_nearby(worth), 1)
        if not dropped.any():
            return BrokenLine(knots, values)
        equations, knots = equations.projected(_hats(knots[~dropped], knots)), knots[~dropped]


def _nearest_in_gaps(x: Array, quantiles: Array) -> Array:
    """The points that border the widest gaps in the outermost intervals."""
    gaps = np.diff(x)
    widest = np.argsort(gaps)[-_INTERVALS // 2 :]
    widest = widest[gaps[widest] > np.median(np.diff(quantiles))]
    return np.r_[x[widest], x[widest + 1]]


def _place(knots: Array, x: Array) -> tuple[Array, Array, Array]:
    """The interval that holds each x, how far along it x is, and its width."""
    interval = np.searchsorted(knots[1:-1], x, side="right")
    width = np.diff(knots)[interval]
    return interval, (x - knots[interval]) / width, width


def _hats(knots: Array, x: Array) -> Array:
    """The matrix that turns values at the knots into values at x."""
    (interval, along, _), hats, each = _place(knots, x), np.zeros((len(x), len(knots))), np.arange(len(x))
    hats[each, interval], hats[each, interval + 1] = 1 - along, along
    return hats


def _hat_equations(cells: Array, knots: Array) -> NormalEquations:
    """The regression of the points on `_hats`, whose matrix is tridiagonal."""
    count, x, y, xx, xy, yy = cells.T
    (interval, right, width), equations = _place(knots, x), NormalEquations(len(knots))
    left, spread, tilt = 1 - right, xx / width**2, xy / width

    def summed(at_left: Array, at_right: Array) -> Array:
        return np.bincount(interval, at_left, len(knots)) + np.bincount(interval + 1, at_right, len(knots))

    beside = np.diag(np.bincount(interval, count * left * right - spread, len(knots) - 1), 1)
    equations.gram = np.diag(summed(count * left**2 + spread, count * right**2 + spread)) + beside + beside.T
    equations.moment = summed(count * left * y - tilt, count * right * y + tilt)
    equations.energy = float(count @ y**2 + yy.sum())
    return equations


def _steps(size: int) -> Array:
    steps = np.diff(np.eye(size), axis=0)
    return np.asarray(steps.T @ steps)


def _bends(knots: Array) -> Array:
    """The matrix that turns values at the knots into the change of slope at each inner one."""
    return np.diff(np.diff(np.eye(len(knots)), axis=0) / np.diff(knots)[:, np.newaxis], axis=0)


def _is_least_nearby(worth: Array) -> Array:
    """Dropping a knot makes its neighbours worth more, so of three in a row only the least may go at once."""
    padded, size = np.pad(worth, 2, constant_values=np.inf), len(worth)
    return np.asarray(
        (worth < np.minimum(padded[:size], padded[1:-3])) & (worth <= np.minimum(padded[3:-1], padded[4:]))
    )
