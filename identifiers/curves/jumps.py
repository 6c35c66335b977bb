"""The jumps of a curve, which a smoother would round unless they are taken out first."""

from typing import NamedTuple

import numpy as np

from ...blocks import Curve, PiecewiseLinear
from ...blocks.arrays import Array
from ..core.outliers import median_distance
from .bases import knots_over
from .knots import hats

JUMP_SIZE = 3
"""What a jump counts for in the Bayesian criterion: its height, and twice its place, which is searched for."""

_MOST_JUMPS, _MOST_INTERVALS, _POINTS_PER_INTERVAL = 64, 32, 60
_LEAST_BETWEEN = 8
"""Fewer points than this between two jumps could be outliers."""
_SEARCHED = 2**14

_STEEP = 4
"""A piece is a jump if its slope is this many times the curve's height over its width."""

_LARGE_SLOPE = 0.5
"""The share of the greatest slope from which one is large. Ripples on a flat stretch stay under it."""


class Staircase(NamedTuple):
    """A function that starts at 0, and climbs by each of the `heights` between the two x in that row of `edges`."""

    edges: Array
    heights: Array

    def __call__(self, x: Array) -> Array:
        levels = np.append(0, np.cumsum(self.heights))
        return np.asarray(np.interp(x, self.edges.ravel(), levels.repeat(2)[1:-1]))


def staircase(x: Array, y: Array) -> Staircase | None:
    """The steps that explain more of y than chance would, beside a continuous broken line over the sorted x."""
    if len(x) < 3 * _LEAST_BETWEEN or x[0] == x[-1]:
        return None
    stride = len(x) // _SEARCHED + 1
    some_x, some_y = x[::stride], _calmed(y[::stride]) - y.mean()
    knots = knots_over(some_x, min(len(some_x) // _POINTS_PER_INTERVAL + 2, _MOST_INTERVALS))
    line = hats(knots, some_x)
    if not (firsts := _selected(line, some_y, np.diff(some_x, prepend=x[0]) > 0)):
        return None
    steps = np.arange(len(some_x))[:, np.newaxis] >= firsts
    values, heights = np.split(np.linalg.lstsq(np.hstack([line, steps]), some_y)[0], [len(knots)])
    places = []
    for first, height, level in zip(firsts, heights, y.mean() + np.cumsum(heights) - heights, strict=True):
        near = np.arange((first - 3) * stride, (first + 3) * stride)
        errors = y[near] - level - np.interp(x[near], knots, values)
        costs = np.cumsum(errors**2 - (errors - height) ** 2)
        places.append(near[np.argmin(np.where(x[near + 1] > x[near], costs, np.inf))])
    return Staircase(x[np.add.outer(places, [0, 1])], heights)


def _calmed(y: Array) -> Array:
    """y, drawn in where it is far from its running median, which jumps where y does."""
    from scipy.ndimage import median_filter

    usual, limit = median_filter(y, _LEAST_BETWEEN - 1, mode="nearest"), 5 * median_distance(np.diff(y))
    return np.asarray(y.clip(usual - limit, usual + limit))


def _selected(columns: Array, y: Array, is_open: Array) -> list[int]:
    """Forward selection beside the columns: the first point after each step, among those that `is_open` allows.

    The step s from point k on gains (Σ r[k:])²/(s·s − |Qᵀs|²), for residuals r and an orthonormal basis Q.
    """
    sizes, vectors = np.linalg.eigh(columns.T @ columns)
    basis = columns @ (vectors[:, sizes > 1e-6] / np.sqrt(sizes[sizes > 1e-6]))
    residual, place, firsts = y - basis @ (y @ basis), np.arange(len(y)), list[int]()
    room = len(y) - place - np.sum(_tails(basis) ** 2, axis=1)
    is_open = is_open & (place >= _LEAST_BETWEEN) & (place <= len(y) - _LEAST_BETWEEN)
    while len(firsts) < _MOST_JUMPS:
        gains = _tails(residual) ** 2 / np.maximum(room, 0.1) * is_open
        first = int(np.argmax(gains))
        if gains[first] <= JUMP_SIZE * np.log(len(y)) / len(y) * (residual @ residual) + 1e-12 * (y @ y):
            break
        step = (place >= first) - basis @ basis[first:].sum(axis=0)
        step /= np.linalg.norm(step)
        basis, residual = np.column_stack([basis, step]), residual - step * (step @ residual)
        room, is_open = room - _tails(step) ** 2, is_open & (np.abs(place - first) >= _LEAST_BETWEEN)
        firsts.append(first)
    return sorted(firsts)


def _tails(values: Array) -> Array:
    """Σ values[k:], for each k."""
    return np.cumsum(values[::-1], axis=0)[::-1]


def rounds_a_jump(curve: Curve, knots: Array) -> bool:
    """Whether some slope between the knots is large, and twice one on each side of it, as that of a rounded jump is."""
    slopes = np.abs(np.diff(curve(knots)) / np.diff(knots))
    lowest = np.maximum(np.minimum.accumulate(slopes), np.minimum.accumulate(slopes[::-1])[::-1])
    return bool(((slopes > 2 * lowest) & (slopes > _LARGE_SLOPE * slopes.max())).any())


def steep_pieces(curve: PiecewiseLinear) -> list[tuple[int, int]]:
    """The first and the last knot of each run of steep inner pieces."""
    steep = np.abs(np.diff(curve.values) / np.diff(curve.knots)) * np.ptp(curve.knots) > _STEEP * np.ptp(curve.values)
    edges = np.flatnonzero(np.diff(np.r_[False, steep[1:-1], False])) + 1
    return [(first, last) for first, last in edges.reshape(-1, 2).tolist()]


def jumps_of(curve: object) -> list[float]:
    """Where a block jumps."""
    if not isinstance(curve, PiecewiseLinear):
        return []
    return [(curve.knots[first] + curve.knots[last]) / 2 for first, last in steep_pieces(curve)]
