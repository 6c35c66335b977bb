"""Keep a free-form curve sound where a long tail leaves it few points: between them, and beyond the last."""

import numpy as np

from ...blocks import Curve, PiecewiseLinear, Spline
from ...blocks.arrays import Array
from .bases import basis, has_long_tails

_OUTER_SHARE = 1 / 6
_PIECES = 6
"""The straight pieces that stand for each interval of a spline."""

_WAVES = 3
"""A curve waves if it travels this many times its height. A hump travels twice."""

_SLIVER = 0.01
"""An outer piece with this share of the range is too short to say how the curve goes on."""

_STRAYS = 0.1
"""The share of its height by which a curve may leave the chords of its points, or its course beyond them."""


def _ends_in_a_sliver(curve: Spline | PiecewiseLinear) -> bool:
    return bool(np.diff(curve.knots)[[0, -1]].min() < _SLIVER * np.ptp(curve.knots))


def held_to_points(curve: Curve, x: Array) -> Curve:
    """The curve or, if it strays where x is sparse, straight lines that join its values at the points there.

    Those go on along the chords from the mean if the curve waves. Otherwise they take the gentler of its tangent
    and its outer sixth's chord, so that no slope rests on the last two points alone.
    """
    if not isinstance(curve, Spline | PiecewiseLinear) or not (has_long_tails(x) or _ends_in_a_sliver(curve)):
        return curve
    y = curve(x := np.sort(x))
    ends, values = x[[0, -1]], y[[0, -1]]
    step = _OUTER_SHARE * np.ptp(x) * np.array([-1, 1])
    if np.abs(np.diff(y)).sum() > _WAVES * np.ptp(y):
        slopes = (values - y.mean()) / (ends - x.mean())
    else:
        slopes = np.median([curve.slope(ends), (values - np.interp(ends - step, x, y)) / step, np.zeros(2)], axis=0)
    between = curve((x[1:] + x[:-1]) / 2) - (y[1:] + y[:-1]) / 2
    if np.abs([*between, *(curve(ends + step) - values - slopes * step)]).max() <= _STRAYS * np.ptp(y):
        return curve
    knots = np.linspace(curve.knots[:-1], curve.knots[1:], _PIECES if isinstance(curve, Spline) else 1, endpoint=False)
    after = np.searchsorted(x, knots.ravel()).clip(1, len(x) - 1)
    knots = np.unique([*ends, *x[after - 1], *x[after]])
    before, beyond = values + slopes * step
    return PiecewiseLinear([ends[0] + step[0], *knots, ends[1] + step[1]], [before, *curve(knots), beyond])


def levelled(spline: Spline, end: int) -> Spline:
    """The same spline between its knots, which turns flat on one more interval beyond the `end`, 0 or −1."""
    knots = spline.knots
    edge, outward = knots[end], _SLIVER * (knots[end] - knots[~end])
    wider = Spline(np.sort([*knots, edge + outward]), np.zeros(len(knots) + 3))
    x = np.linspace(knots[:-1], knots[1:], _PIECES).ravel()
    slope = np.diff(basis(wider, edge + outward * np.array([1.0, 2.0])))
    return wider.replace(coefficients=np.linalg.lstsq(np.hstack([basis(wider, x), slope]).T, [*spline(x), 0])[0])
