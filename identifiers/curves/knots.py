"""Where a curve's knots go, and how many of them the data supports."""

import numpy as np

from ...blocks import Curve, Spline
from ...blocks.arrays import Array
from ..core.least_squares import NormalEquations
from .bases import fitted, has_long_tails, knots_over

FIRST_INTERVALS = 6
INTERVALS = (2, 3, 4, 6, 9, 13, 18, 25, 35, 50)
"""The sizes of spline that are tried."""

_GRID, _LEAST_POINTS = 120, 8
"""A curve's bends are read at so many points, and each interval of a condensed one holds at least so many samples."""

SAMPLES_PER_KNOT = 12
"""With fewer, a curve follows the noise."""

_MOST_KNOTS, _NEAREST = 160, 1e-4
"""Of a broken line that traces a curve: choosing among them costs the cube of their number. None are nearer than this
share of the range."""

_END, _END_POINTS = 0.04, 5
"""A broken line's outer pieces go on for ever, so each spans this share of the range and rests on so many points."""


def thinned(x: Array, count: int = 1500) -> Array:
    """About `count` of the values, with the least and the greatest."""
    return np.concatenate([x[:: len(x) // count | 1], [x.min(), x.max()]])


def spline_like(curve: Curve, x: Array, intervals: int = FIRST_INTERVALS, least: int = 0) -> Curve:
    """The spline that is nearest the curve, with knots that gather where x is dense and where the curve bends.

    Knots are left out until each interval holds at `least` so many of x.
    """
    grid = knots_over(some := thinned(x), _GRID)
    slopes = np.diff(curve(grid)) / np.diff(grid)
    bends = np.sqrt(np.convolve(np.abs(np.gradient(slopes)), np.hanning(_GRID // (intervals + 1) + 3), "same"))
    share = np.cumsum(np.r_[0, 1 + bends / (bends.mean() + 1e-6 * np.abs(slopes).mean() ** 0.5 or 1)])
    knots = np.interp(np.linspace(0, share[-1], intervals + 1), share, grid)
    if least:
        below = np.cumsum(np.histogram(x, knots)[0])[:-1]
        is_kept = (np.diff(below // least, prepend=0) > 0) & (below <= len(x) - least)
        knots = knots[np.pad(is_kept, 1, constant_values=True)]
    points = np.concatenate([some[::4], knots, (knots[1:] + knots[:-1]) / 2])
    return fitted(Spline(knots, np.zeros(len(knots) + 2)), points, curve(points))[0]


def condensed(curve: Curve, x: Array, noise: float) -> Curve:
    """The spline like the curve that the Bayesian criterion prefers, were it fitted at x under this noise variance."""
    some = thinned(x)
    values, scored = curve(some), list[tuple[float, Curve]]()
    knot_cost = max(noise * np.log(len(x)) / len(x), 1e-9 * values.var())
    for intervals in INTERVALS:
        if scored and min(score for score, _ in scored) <= knot_cost * intervals:
            break
        spline = spline_like(curve, x, intervals, _LEAST_POINTS)
        scored.append((float(np.mean((spline(some) - values) ** 2)) + knot_cost * intervals, spline))
    return min(scored, key=lambda it: it[0])[1]


def fine_knots(x: Array, samples: int) -> Array:
    """Knots over x for `supported` to choose from, given so many samples. In a long tail they are points of x."""
    count = max(min(_MOST_KNOTS, samples // SAMPLES_PER_KNOT), 1)
    x, knots = np.sort(x), knots_over(x, count)
    if has_long_tails(x):
        knots = np.unique([*x[np.searchsorted(x[:-1], knots)], *x[: count // 4], *x[-count // 4 :]])
        knots = knots[np.diff(knots, prepend=-np.inf) > _NEAREST * np.ptp(x)]
    low, high = max(x[0] + _END * np.ptp(x), x[:_END_POINTS][-1]), min(x[-1] - _END * np.ptp(x), x[-_END_POINTS:][0])
    return np.concatenate([x[:1], knots[(knots > low) & (knots < high)], x[-1:]])


def hats(knots: Array, x: Array) -> Array:
    """The matrix that turns values at the knots into values at x."""
    return np.array([np.interp(x, knots, unit) for unit in np.eye(len(knots))]).T


def supported(equations: NormalEquations, knots: Array, share: float) -> tuple[Array, Array]:
    """Backward elimination, given the equations for the values at the knots: the knots that stay, and their values.

    Each bend must save this `share` of the cost with all the knots.
    """
    least_saving = None
    while True:
        steps = np.diff(np.eye(len(knots)), axis=0)
        bends = np.diff(steps / np.diff(knots)[:, np.newaxis], axis=0)
        bridging = 1e-6 * steps.T @ steps + 1e-14 * np.diag(1 + 10 * equations.gram.diagonal())  # for empty intervals
        inverse = np.linalg.inv(equations.gram + bridging)
        values = inverse @ equations.moment
        least_saving = share * equations.cost(values) if least_saving is None else least_saving
        saving = (bends @ values) ** 2 / np.einsum("ij,ij->i", bends @ inverse, bends)
        kept = ~np.pad((saving < least_saving) & _is_least_nearby(saving), 1)
        if kept.all():
            return knots, values
        equations, knots = equations.projected(hats(knots[kept], knots)), knots[kept]


def _is_least_nearby(saving: Array) -> Array:
    """Dropping a knot makes its neighbours save more, so only the least within two places may go at once."""
    padded = np.pad(saving, 2, constant_values=np.inf)
    before, after = np.minimum(padded[:-4], padded[1:-3]), np.minimum(padded[3:-1], padded[4:])
    return np.asarray((saving < before) & (saving <= after))
