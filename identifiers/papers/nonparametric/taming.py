"""Keep a curve tame where it has no data: between lone points, and beyond the last ones."""

import numpy as np

from ....blocks import Curve, PiecewiseLinear, Polynomial, Spline
from ....blocks.arrays import Array
from ...curves.bases import fitted, polynomial_over
from .broken_line import BrokenLine, distinct

_OUTER_SHARE = 1 / 6
_LONG_TAIL = 4
"""In interquartile ranges."""


def tamed(curve: Curve, x: Array) -> Curve:
    """The curve as it is at the points x, continued with slopes that do not rest on the last few of them alone.

    If it waves, it goes on along its chords from the median. Otherwise it takes the gentler of its tangent and its
    outer sixth's chord; a spline does so only in a long tail, and if the two differ much. A polynomial holds to 1.5
    times the range of x.
    """
    if isinstance(curve, Polynomial):
        return curve.replace(limits=polynomial_over(x, curve.degree).limits)
    if not isinstance(curve, BrokenLine | Spline):
        return curve
    x = np.sort(x)
    if isinstance(curve, BrokenLine) or _overshoots(curve, x):
        curve = _without_spikes(_through_points(curve, x), x)
    ends, (lower, centre, upper) = curve.knots[[0, -1]], x[np.arange(1, 4) * len(x) // 4]
    centre = np.clip(centre, *(ends + np.ptp(ends) * np.array([0.01, -0.01])))
    reach, tangents = _OUTER_SHARE * np.ptp(ends) * np.array([-1, 1]), curve.slope(ends)
    gentler = np.median([tangents, (curve(ends) - curve(ends - reach)) / reach, np.zeros(2)], axis=0)
    trends = (curve(ends) - curve(centre)) / (ends - centre)
    waves = _waves(curve, x)
    slopes = np.where(waves, trends, gentler)
    if isinstance(curve, Spline):
        is_doubtful = (np.abs(ends - centre) > _LONG_TAIL * (upper - lower)) & (np.abs(tangents) > 2 * np.abs(gentler))
        bends = waves | is_doubtful
        return _bent(curve, np.where(bends, slopes, tangents)) if bends.any() else curve
    (first, last), (before, after) = ends + reach, curve(ends) + reach * slopes
    return PiecewiseLinear(np.r_[first, curve.knots, last], np.r_[before, curve.values, after])


def _waves(curve: Curve, x: Array) -> bool:
    """Whether the curve, at the sorted x, swings about its chord more than a hump or an S does, and turns back."""
    x = x[np.searchsorted(x[:-1], np.linspace(x[0], x[-1], 2000))]
    y = curve(x)
    steps, ripples = np.diff(y), y - np.interp(x, x[[0, -1]], y[[0, -1]])
    backwards = (np.abs(steps).sum() - abs(steps.sum())) / 2
    return bool(np.abs(np.diff(ripples)).sum() > 3 * np.ptp(ripples) and backwards > np.ptp(ripples))


def _overshoots(spline: Spline, x: Array) -> bool:
    """Whether the spline strays by a quarter of its range at the sorted x: from their chords, or beyond them."""
    y, ends = spline(x), np.array([min(spline.knots[0], x[0]), max(spline.knots[-1], x[-1])])
    strays = np.r_[spline((x[1:] + x[:-1]) / 2) - (y[1:] + y[:-1]) / 2, spline(ends) - y[[0, -1]]]
    return bool(np.abs(strays).max() > np.ptp(y) / 4)


def _through_points(line: BrokenLine | Spline, x: Array) -> PiecewiseLinear:
    """Straight lines over the sorted x. A knot that is far off the chord of the points beside it yields to them."""
    knots = np.linspace(line.knots[:-1], line.knots[1:], 8, endpoint=False) if isinstance(line, Spline) else line.knots
    knots = knots[(knots > x[0]) & (knots < x[-1])]
    beside = x[np.searchsorted(x, knots) - np.array([[1], [0]])]
    left, right = line(beside)
    chords = left + (right - left) * (knots - beside[0]) / (beside[1] - beside[0])
    is_far = np.abs(line(knots) - chords) > 0.02 * np.ptp([left, right]) if len(knots) else np.zeros(0, bool)
    knots = distinct(np.r_[x[[0, -1]], knots[~is_far], beside[:, is_far].ravel()])
    return PiecewiseLinear(knots, line(knots))


def _without_spikes(line: PiecewiseLinear, x: Array) -> PiecewiseLinear:
    """The line, with a running median wherever it leaps to one or two of the sorted x among close neighbours."""
    from scipy.ndimage import median_filter

    y = line(x)
    usual, knots = median_filter(y, 5, mode="nearest"), line.knots
    is_dense = np.pad(x[4:] - x[:-4] < (x[3 * len(x) // 4] - x[len(x) // 4]) / 20, 2)
    for k in np.flatnonzero(is_dense & (np.abs(y - usual) > np.ptp(usual) / 4)):
        near = slice(k - 2, k + 3)
        clear = knots[(knots < x[k - 2]) | (knots > x[k + 2])]
        knots, first = np.unique(np.r_[clear, x[near]], return_index=True)
        line = PiecewiseLinear(knots, np.r_[line(clear), usual[near]][first])
    return line


def _bent(spline: Spline, slopes: Array) -> Curve:
    """The spline with three more intervals at each end, over which it bends to these slopes."""
    knots, ends = spline.knots, spline.knots[[0, -1]]
    step = np.median(np.diff(knots)) / 2 * np.array([-1, 1])
    inside, beyond = np.linspace(knots[:-1], knots[1:], 5).ravel(), np.outer([3, 4], step)
    longer = np.unique(np.r_[knots, (ends + np.outer([1, 2, 3], step)).ravel()])
    x, y = np.r_[inside, (ends + beyond).ravel()], np.r_[spline(inside), (spline(ends) + beyond * slopes).ravel()]
    return fitted(Spline(longer, np.zeros(len(longer) + 2)), x, y, 1e-12)[0]
