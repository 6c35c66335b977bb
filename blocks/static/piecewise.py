"""Curves made of pieces between knots. Beyond the end knots they continue in a straight line."""

from functools import lru_cache
from typing import Any, Self

import numpy as np

from ..arrays import Array, Sample
from ..settings import constants, increasing
from .curve import IDENTITY, Affine, Curve


def _cubic_knots(knots: Any, name: str) -> Array:
    """Knots whose distances can be cubed."""
    checked = increasing(knots, name)
    if np.abs(checked).max() > 1e100 or np.diff(checked).min() < 1e-100:
        raise ValueError(f"{name} must be within ±1e100 and at least 1e-100 apart, but got {checked}; use other units")
    return checked


def _entry(p: Array, i: int) -> Sample:
    """p[i]. An unsigned index spares the test for a negative one, which would take a third of the time."""
    return p[np.uintp(i)]


def _interval(p: Array, first: int, intervals: int, x: float) -> int:
    """Which interval of the knots at p[first:] holds x. Among a few, counting is faster than bisection."""
    if intervals > 12:  # if the knots are evenly spaced, as a table's mostly are, there is no need to search
        place = (x - p[first].real) * (intervals / (p[first + intervals].real - p[first].real))
        if 0 <= place < intervals:
            guess = int(place)
            if _entry(p, first + guess).real <= x < _entry(p, first + guess + 1).real:
                return guess
    found, width = 0, intervals
    while width > 64:
        half = width >> 1
        found += half * (x >= _entry(p, first + found + half).real)
        width -= half
    knots = p[first + found + 1 : first + found + width]
    for i in range(len(knots)):
        found += x >= knots[i].real
    return found


def _kept_apart(knots: Array) -> Array:
    """The knots, of which two that make a jump may have been rounded to one number, in strictly rising order."""
    for i in range(1, len(knots)):
        knots[i] = max(knots[i], np.nextafter(knots[i - 1], np.inf))
    return knots


class PiecewiseLinear(Curve):
    """Straight lines through the points (knots[i], values[i]). A fit moves `knots` only if freed by name."""

    knots: Array
    values: Array
    held = ("knots",)
    real_only = True

    def __post_init__(self) -> None:
        knots = increasing(self.knots, "PiecewiseLinear's knots")
        self._set(knots=knots, values=constants(self.values, "PiecewiseLinear's values", 1))
        if len(self.values) != len(knots):
            raise ValueError(f"PiecewiseLinear has {len(knots)} knots, but {len(self.values)} values")

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        n = len(p) // 2
        i = _interval(p, 0, n - 1, x)
        left, right, first, last = _entry(p, i).real, _entry(p, i + 1).real, _entry(p, n + i), _entry(p, n + i + 1)
        return first + (x - left) / (right - left) * (last - first)

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        n = len(p) // 2
        i = _interval(p, 0, n - 1, x)
        width = p[i + 1].real - p[i].real
        t, slope = (x - p[i].real) / width, (p[n + i + 1] - p[n + i]) * (1.0 / width)
        dp[i], dp[i + 1], dp[n + i], dp[n + i + 1], dx[0] = -slope * (1 - t), -slope * t, 1 - t, t, slope

    def admits(self, p: Array) -> bool:
        return bool((np.diff(p[: len(self.knots)].real) > 0).all())

    def transformed(self, inner: Affine = IDENTITY, outer: Affine = IDENTITY) -> Curve:
        order = 1 if inner.gain > 0 else -1
        return PiecewiseLinear(_kept_apart(inner.inverse()(self.knots)[::order]), outer(self.values)[::order])


class Spline(Curve):
    """y = Σ coefficients[i]·Bᵢ(x), over the cubic B-splines on `knots`, whose end knots are fourfold.

    There are two more coefficients than knots. `Spline.through(x, y)` passes through given points.
    """

    knots: Array
    coefficients: Array
    parameters = ("coefficients",)
    real_only = True

    def __post_init__(self) -> None:
        knots = _cubic_knots(self.knots, "Spline's knots")
        self._set(knots=knots, coefficients=constants(self.coefficients, "Spline's coefficients", 1))
        if len(self.coefficients) != len(knots) + 2:
            raise ValueError(
                f"a Spline with {len(knots)} knots has {len(knots) + 2} coefficients, but got "
                f"{len(self.coefficients)}; to pass through points, use Spline.through(x, y)"
            )

    @classmethod
    def through(cls, x: Any, y: Any) -> Self:
        """The natural cubic spline through the points (x[i], y[i])."""
        from scipy.interpolate import make_interp_spline

        knots, values = _cubic_knots(x, "x"), constants(y, "y", 1)
        if len(values) != len(knots):
            raise ValueError(f"x has {len(knots)} points, but y has {len(values)}")
        unit = 2.0 ** np.frexp(np.ptp(knots))[1]  # the end conditions are second derivatives, so they have units
        return cls(knots, make_interp_spline(knots / unit, values, bc_type="natural").c)

    def constants(self) -> Array:
        return np.concatenate([self.knots, _basis_table(self.knots.tobytes())])

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        i, table, t, beyond = _locate(p, x)
        y = 0.0 * p[0]
        for j in range(4):
            y += p[i + j] * _basis(p, table + 4 * j, t, beyond)[0]
        return y

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        i, table, t, beyond = _locate(p, x)
        total = 0.0 * p[0]
        for j in range(4):
            dp[i + j], slope = _basis(p, table + 4 * j, t, beyond)
            total += p[i + j] * slope
        dx[0] = total

    def transformed(self, inner: Affine = IDENTITY, outer: Affine = IDENTITY) -> Curve:
        order = 1 if inner.gain > 0 else -1
        return Spline(inner.inverse()(self.knots)[::order], outer(self.coefficients)[::order])


@lru_cache(maxsize=64)
def _basis_table(knot_bytes: bytes) -> Array:
    """For each interval, the Taylor coefficients at its left knot of the four B-splines that cover it."""
    from scipy.interpolate import BSpline

    knots = np.frombuffer(knot_bytes)
    intervals = np.arange(len(knots) - 1)[:, np.newaxis]
    every_fourth = np.equal.outer(np.arange(len(knots) + 2) % 4, np.arange(4))  # these never overlap
    splines = BSpline(np.concatenate([knots[[0, 0, 0]], knots, knots[[-1, -1, -1]]]), every_fourth * 1.0, 3)
    taylor = np.stack([splines(knots[:-1], nu=order) / (1, 1, 2, 6)[order] for order in range(4)], axis=-1)
    table: Array = taylor[intervals, (intervals + np.arange(4)) % 4].ravel()
    return table


def _locate(p: Array, x: float) -> tuple[int, int, float, float]:
    """x's interval, that interval's place in the table, x's distance into it, and its distance past the ends."""
    intervals = (len(p) - 4) // 18
    knots = intervals + 3
    inside = min(max(x, p[knots].real), p[knots + intervals].real)
    i = _interval(p, knots, intervals, inside)
    return i, knots + intervals + 1 + 16 * i, inside - p[knots + i].real, x - inside


def _basis(p: Array, at: int, t: float, beyond: float) -> tuple[float, float]:
    """One B-spline's value and slope."""
    a, b, c, d = p[at].real, p[at + 1].real, p[at + 2].real, p[at + 3].real
    slope = b + t * (2 * c + t * 3 * d)
    value = a + t * (b + t * (c + t * d))
    return (value + slope * beyond if beyond != 0 else value), slope
