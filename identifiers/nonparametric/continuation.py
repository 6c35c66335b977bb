"""Continue a curve beyond its data with a slope that does not rest on the last few points alone."""

import numpy as np

from ...blocks import Curve, PiecewiseLinear, Spline
from ...blocks.arrays import Array
from ..regression.curves import fitted
from .broken_line import BrokenLine

_OUTER_SHARE = 1 / 6


def continued(curve: Curve, x: Array) -> Curve:
    """The same curve between its end knots. If it waves between one and the median of x, it goes on along its trend.

    Otherwise a spline keeps its tangent, and a broken line takes the gentler of that and its outer sixth's chord.
    """
    if not isinstance(curve, BrokenLine | Spline):
        return curve
    knots = curve.knots
    ends, centre = knots[[0, -1]], np.clip(np.median(x), *(knots[[0, -1]] + np.ptp(knots) * np.array([0.01, -0.01])))
    sides = curve(np.linspace(ends, centre, 1000))
    ripples = sides - np.linspace(sides[0], sides[-1], len(sides))
    waves = np.abs(np.diff(ripples, axis=0)).sum(axis=0) > 2.8 * np.ptp(ripples, axis=0)  # one hump or an S gives 2
    trends, tangents = (sides[0] - sides[-1]) / (ends - centre), curve.slope(ends)
    if isinstance(curve, Spline):
        return _bent(curve, np.where(waves, trends, tangents)) if waves.any() else curve
    reach = _OUTER_SHARE * np.ptp(knots) * np.array([-1, 1])
    gentler = np.median([tangents, (curve(ends) - curve(ends - reach)) / reach, np.zeros(2)], axis=0)
    before, after = sides[0] + reach * np.where(waves, trends, gentler)
    return PiecewiseLinear(np.r_[ends[0] + reach[0], knots, ends[1] + reach[1]], np.r_[before, curve.values, after])


def _bent(spline: Spline, slopes: Array) -> Curve:
    """The spline with three more intervals at each end, over which it bends to these slopes."""
    knots, ends = spline.knots, spline.knots[[0, -1]]
    step = np.median(np.diff(knots)) / 2 * np.array([-1, 1])
    inside, beyond = np.linspace(knots[:-1], knots[1:], 5).ravel(), np.outer([3, 4], step)
    longer = np.unique(np.r_[knots, (ends + np.outer([1, 2, 3], step)).ravel()])
    x, y = np.r_[inside, (ends + beyond).ravel()], np.r_[spline(inside), (spline(ends) + beyond * slopes).ravel()]
    return fitted(Spline(longer, np.zeros(len(longer) + 2)), x, y, 1e-12)[0]
