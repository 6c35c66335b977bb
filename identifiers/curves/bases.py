"""Curves that are linear in their parameters: their forms over some points, and their least-squares fit."""

from functools import lru_cache

import numpy as np

from ...blocks import PiecewiseLinear, Polynomial, Spline
from ...blocks.arrays import Array
from ..core.least_squares import NormalEquations

_CHUNK = 8192
LinearCurve = Polynomial | Spline | PiecewiseLinear
"""The curves that are linear in their usual parameters."""

_FLAT = 1e-12
"""A signal that varies by less than this share of its size has no room for knots."""

CUBIC, MARGIN = 3, 0.25
"""Up to this degree a polynomial is trusted beyond its points, by this share of their range on each side."""

_LONG_TAILS = 3


def polynomial_over(x: Array, degree: int) -> Polynomial:
    """A zero polynomial that turns straight beyond the range of x; up to degree 3, beyond 1.5 times it."""
    margin = (MARGIN if degree <= CUBIC else 0.0) * np.ptp(x)
    return Polynomial(np.zeros(degree + 1), np.array([x.min() - margin, x.max() + margin]))


def has_long_tails(x: Array) -> bool:
    """Whether the central 95 % of x takes up less than a third of its range. A Gaussian's takes about half."""
    return bool(_LONG_TAILS * np.ptp(np.quantile(x, [0.025, 0.975])) < np.ptp(x))


def knots_over(x: Array, intervals: int) -> Array:
    """Knots midway between even spacing and the quantiles of x, so that every interval holds data.

    Long tails would draw them all out of the bulk, so there it is the two densities of knots that are averaged.
    """
    share = np.linspace(0, 1, intervals + 1)
    ordered = np.sort(x[:: len(x) // 20_000 | 1])
    if has_long_tails(ordered):
        mixed = np.linspace(0, 1, len(ordered)) + (ordered - ordered[0]) / np.ptp(ordered)
        if (np.diff(knots := np.interp(2 * share, mixed, ordered)) > 1e-9 * np.ptp(ordered)).all():
            return np.asarray(knots)
    quantiles = ordered[np.rint(share * (len(ordered) - 1)).astype(int)]
    low, high = quantiles[0], quantiles[-1]
    quantiles[-1] = high = high if high - low > _FLAT * abs(low) else low + max(abs(low), 1)
    return np.asarray((quantiles + low + share * (high - low)) / 2)


def spline_over(x: Array, intervals: int) -> Spline:
    """A zero spline over the range of x."""
    return Spline(knots_over(x, intervals), np.zeros(intervals + 3))


def piecewise_over(x: Array, intervals: int) -> PiecewiseLinear:
    """A zero piecewise-linear curve over the range of x."""
    return PiecewiseLinear(knots_over(x, intervals), np.zeros(intervals + 1))


def basis(curve: LinearCurve, x: Array) -> Array:
    """The curve's basis functions at x, one in each row."""
    count = len(curve.parameter_values())
    rows = curve.run_partials(curve.packed, (np.ascontiguousarray(x),), count)[0]
    return rows[count // 2 :] if isinstance(curve, PiecewiseLinear) else rows


def with_weights(curve: LinearCurve, weights: Array) -> LinearCurve:
    """The curve Σ weights[i]·basis[i]."""
    return curve.with_parameters({"values" if isinstance(curve, PiecewiseLinear) else "coefficients": weights})


def roughness(curve: LinearCurve) -> Array:
    """R such that wᵀRw sums the squared changes of slope along the weights' polygon; 0 for a polynomial."""
    if isinstance(curve, Polynomial):
        return np.zeros((curve.degree + 1,) * 2)
    return _roughness(curve.knots.tobytes(), isinstance(curve, Spline))


@lru_cache(maxsize=16)
def _roughness(knot_bytes: bytes, is_spline: bool) -> Array:
    """Every fit of a spline asks for it. The result is shared, and not written to."""
    sites: Array = np.frombuffer(knot_bytes)
    if is_spline:  # each B-spline's weight belongs at the mean of its inner knots
        padded = np.concatenate([sites[[0, 0]], sites, sites[[-1, -1]]])
        sites = (padded[:-2] + padded[1:-1] + padded[2:]) / 3
    spacing = np.maximum(np.diff(sites) / np.mean(np.diff(sites)), 1e-12)  # knots may differ by rounding alone
    slopes = np.diff(np.eye(len(sites)), axis=0) / spacing[:, np.newaxis]
    bends = np.diff(slopes, axis=0)
    return np.asarray(bends.T @ bends)


def fitted(curve: LinearCurve, x: Array, y: Array, smoothing: float = 1e-6) -> tuple[LinearCurve, float]:
    """The curve of this form that is nearest the points, and its sum of squared errors.

    The `smoothing`, which is worth that many samples, bridges stretches where there are no points.
    """
    bends = roughness(curve)
    equations = NormalEquations(len(bends))
    for start in range(0, len(x), _CHUNK):
        equations.add(basis(curve, x[start : start + _CHUNK]), y[start : start + _CHUNK])
    weights = equations.solve(smoothing * bends)
    return with_weights(curve, weights), equations.cost(weights)
