"""The jumps of a curve, which a smoother would round.

A jump is a steep piece of a broken line, narrowed to the gap between two samples at which the error is least. Among
points, jumps are proposed by forward selection of steps. Inside a graph no sample has an error of its own, so there
`batch/tracing.py` proposes them from a broken line on many knots.
"""

from collections.abc import Callable

import numpy as np

from ...blocks import Curve, PiecewiseLinear
from ...blocks.arrays import Array
from ..core.outliers import median_distance
from .bases import knots_over
from .knots import hats

JUMP_SIZE = 3
"""What a jump counts for in the Bayesian criterion: its height, and twice its place, which is searched for."""

_SEARCHED, _MOST_JUMPS, _MOST_INTERVALS, _POINTS_PER_INTERVAL = 2**14, 64, 32, 60
"""Steps are selected on so many points, beside a broken line that is too stiff to follow one."""

_LEAST_BETWEEN, _CALM = 8, 5
"""Fewer points than this between two jumps could be outliers. They are drawn in to so many typical differences."""

BESIDE, _TRIED_GAPS = 3, 16
"""A jump is sought this many samples beyond where it was proposed, and in so many gaps at a time."""

_STEEP = 4
"""A piece is a jump if its slope is this many times the curve's height over its width."""

_LARGE_SLOPE = 0.5
"""The share of the greatest slope from which one is large. Ripples on a flat stretch stay under it."""


def rounds_a_jump(curve: Curve, knots: Array) -> bool:
    """Whether some slope between the knots is large, and twice one on each side of it, as that of a rounded jump is."""
    slopes = np.abs(np.diff(curve(knots)) / np.diff(knots))
    lowest = np.maximum(np.minimum.accumulate(slopes), np.minimum.accumulate(slopes[::-1])[::-1])
    return bool(((slopes > 2 * lowest) & (slopes > _LARGE_SLOPE * slopes.max())).any())


def steep_pieces(curve: PiecewiseLinear) -> Array:
    """A row for each run of steep inner pieces, with its first and its last knot."""
    steep = np.abs(np.diff(curve.values) / np.diff(curve.knots)) * np.ptp(curve.knots) > _STEEP * np.ptp(curve.values)
    return np.flatnonzero(np.diff(np.r_[False, steep[1:-1], False])).reshape(-1, 2) + 1


def jumps_of(curve: object) -> Array:
    """Where a block jumps."""
    return np.asarray(curve.knots[steep_pieces(curve)].mean(axis=1) if isinstance(curve, PiecewiseLinear) else [])


def best_gap(samples: Array, cost: Callable[[Array], float]) -> Array:
    """The two neighbours, of the distinct and sorted samples, between which a jump has the least `cost`."""
    while True:
        gaps = np.unique(np.linspace(0, len(samples) - 2, _TRIED_GAPS).astype(int))
        best = int(np.argmin([cost(samples[gap : gap + 2]) for gap in gaps]))
        if len(gaps) == len(samples) - 1:
            return samples[best : best + 2]
        samples = samples[gaps[max(best - 1, 0)] : gaps[min(best + 1, len(gaps) - 1)] + 2]


def staircase(x: Array, y: Array) -> tuple[Array, Array] | None:
    """The steps that explain more of y than chance would, beside a continuous broken line over the sorted x.

    They are given as a row for each, with the samples on its two sides; and the levels at those samples, in order.
    """
    from scipy.ndimage import median_filter

    if len(x) < 3 * _LEAST_BETWEEN or x[0] == x[-1]:
        return None
    stride = len(x) // _SEARCHED + 1
    some_x, some_y = x[::stride], y[::stride] - y.mean()
    usual, limit = median_filter(some_y, _LEAST_BETWEEN - 1, mode="nearest"), _CALM * median_distance(np.diff(some_y))
    some_y = some_y.clip(usual - limit, usual + limit)
    knots = knots_over(some_x, min(len(some_x) // _POINTS_PER_INTERVAL + 2, _MOST_INTERVALS))
    line = hats(knots, some_x)
    if not (firsts := _selected(line, some_y, np.diff(some_x, prepend=x[0]) > 0)):
        return None
    steps = np.arange(len(some_x))[:, np.newaxis] >= firsts
    values, heights = np.split(np.linalg.lstsq(np.hstack([line, steps]), some_y)[0], [len(knots)])
    levels = y.mean() + np.append(0, np.cumsum(heights))

    def edges(number: int) -> Array:
        near = slice((firsts[number] - BESIDE) * stride, (firsts[number] + BESIDE) * stride + 1)
        at, rest = x[near], y[near] - np.interp(x[near], knots, values)
        return best_gap(np.unique(at), lambda gap: np.sum((rest - levels[number + (at > gap[0])]) ** 2))

    return np.array([*map(edges, range(len(firsts)))]), levels.repeat(2)[1:-1]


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
