"""Polynomial curves."""

import numpy as np

from ..arrays import Array, Sample
from ..block import Equations
from ..compiling import times
from ..settings import constants, interval
from .curve import IDENTITY, Affine, Curve


class Polynomial(Curve):
    """y = Σ coefficients[i]·xⁱ, in ascending powers.

    With `limits`, a pair (lower, upper), the curve continues along its tangent beyond them.
    """

    coefficients: Array
    limits: Array | None = None
    parameters = ("coefficients",)
    unrolls = True

    def __post_init__(self) -> None:
        self._set(coefficients=constants(self.coefficients, "Polynomial's coefficients", 1))
        if self.limits is not None:
            self._set(limits=interval(self.limits, "Polynomial's limits"))

    @property
    def degree(self) -> int:
        """The highest power."""
        return len(self.coefficients) - 1

    @property
    def real_only(self) -> bool:
        return self.limits is not None

    def constants(self) -> Array:
        return np.empty(0) if self.limits is None else self.limits

    def equations(self) -> Equations:
        if self.limits is None:
            return self._complete(_value, partials=_partials)
        return self._complete(_limited_value, partials=_limited_partials)

    def transformed(self, inner: Affine = IDENTITY, outer: Affine = IDENTITY) -> Curve:
        if inner.gain and self.degree * abs(np.log10(abs(inner.gain))) > 200:  # the powers of x would overflow
            return super().transformed(inner, outer)
        coefficients = self.coefficients[-1:]
        for coefficient in self.coefficients[-2::-1]:  # Horner's rule, on polynomials
            coefficients = np.convolve(coefficients, [inner.shift, inner.gain])
            coefficients[0] += coefficient
        coefficients = outer.gain * coefficients + outer.shift * (np.arange(len(coefficients)) == 0)
        return Polynomial(coefficients, None if self.limits is None else np.sort(inner.inverse()(self.limits)))


def _value(p: Array, s: Array, x: Sample) -> Sample:
    """Powers form a chain half as long as Horner's rule, and a loop waits for that chain."""
    y, power = p[0], x
    for i in range(1, len(p)):
        y += times(p[i], power)
        power *= x
    return y


def _slope(p: Array, x: Sample) -> Sample:
    slope = 0.0 * p[0] * x
    for i in range(len(p) - 1, 0, -1):
        slope = slope * x + i * p[i]
    return slope


def _partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
    dp[0] = 1.0
    for i in range(1, len(dp)):
        dp[i] = dp[i - 1] * x
    dx[0] = _slope(p, x)


def _limited_value(p: Array, s: Array, x: Sample) -> Sample:
    inside = min(max(x, p[-2].real), p[-1].real)
    y = _value(p[:-2], s, inside)
    return y if x == inside else y + _slope(p[:-2], inside) * (x - inside)


def _limited_partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
    inside = min(max(x, p[-2].real), p[-1].real)
    _partials(p[:-2], s, inside, dp, ds, dx)
    if x != inside:
        for i in range(len(dp) - 1, 0, -1):
            dp[i] += i * dp[i - 1] * (x - inside)
