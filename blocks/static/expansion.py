"""Curves that are sums of kernels."""

import numpy as np

from ..arrays import Array, Sample
from ..compiling import registers
from ..settings import FAR, constants, interval, one_of, real, whole
from .curve import IDENTITY, Affine, Curve
from .elementary import decay
from .kernels import gaussian

KERNELS = ("gaussian", "polynomial")
MAX_DEGREE = 12
_AT_ONCE = 64


def similarity(degree: int, a: Sample, b: Sample) -> Sample:
    """κ(a, b), for numbers or arrays: exp(−(a − b)²/2) if `degree` is 0, and (a·b + 1)^degree if not."""
    return (a * b + 1.0) ** degree if degree else gaussian(a - b)


def continuation(x: float, lower: float, upper: float) -> tuple[float, float, float]:
    """(end, within, chords), such that a curve with these limits is f(end) + chords·(f(end) − f(within)) at x."""
    end, reach = min(max(x, lower), upper), (upper - lower) / 6
    if x == end or not reach > 0:
        return end, end, 0.0
    return end, end - reach if x > end else end + reach, abs(x - end) / reach


class KernelExpansion(Curve):
    """y = offset + Σ coefficients[i]·κ(v(x), v(centres[i])), where v(x) = (x − origin)/width.

    The `kernel` is "gaussian", κ(a, b) = exp(−(a − b)²/2), or "polynomial", κ(a, b) = (a·b + 1)^degree.
    With `limits`, a pair (lower, upper), the curve continues beyond each in a straight line. That is its chord over
    the outer sixth of the range, since an expansion's tangent at the edge of its data is mostly noise.
    """

    centres: Array
    coefficients: Array
    width: float = 1.0
    offset: float = 0.0
    limits: Array | None = None
    kernel: str = "gaussian"
    degree: int = 3
    origin: float = 0.0
    parameters = ("coefficients", "offset")
    real_only = True

    def __post_init__(self) -> None:
        self._set(
            centres=constants(self.centres, "KernelExpansion's centres", 1, real_only=True),
            coefficients=constants(self.coefficients, "KernelExpansion's coefficients", 1, real_only=True),
            width=real(self.width, "KernelExpansion's width", above=0),
            offset=real(self.offset, "KernelExpansion's offset"),
            kernel=one_of(self.kernel, "KernelExpansion's kernel", KERNELS),
            degree=whole(self.degree, "KernelExpansion's degree", 1, MAX_DEGREE),
            origin=real(self.origin, "KernelExpansion's origin"),
        )
        if float(np.abs(self.centres - self.origin).max()) / self.width == np.inf:
            raise ValueError(f"KernelExpansion's width, {self.width:g}, is too small for its centres and origin")
        if len(self.centres) != len(self.coefficients):
            raise ValueError(
                f"KernelExpansion has {len(self.centres)} centres, but {len(self.coefficients)} coefficients"
            )
        if self.limits is not None:
            self._set(limits=interval(self.limits, "KernelExpansion's limits"))

    def constants(self) -> Array:
        degree = self.degree * (self.kernel == "polynomial")
        limits = (-FAR, FAR) if self.limits is None else self.limits
        return np.concatenate([(self.centres - self.origin) / self.width, [degree, self.origin, self.width, *limits]])

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        end, within, chords = continuation(x, p[-2], p[-1])
        y = _value(p, end)
        return y + chords * (y - _value(p, within)) if chords else y

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        end, within, chords = continuation(x, p[-2], p[-1])
        count, degree, v = _unpacked(p, end)
        for i in range(count):
            centre = p[count + 1 + i]
            dp[i] = value = similarity(degree, v, centre)
            if chords:
                change = value - similarity(degree, _unpacked(p, within)[2], centre)
                dp[i] += chords * change
                dx[0] += p[i] * change / (end - within)
            elif x == end:
                slope = degree * centre * (v * centre + 1.0) ** (degree - 1) if degree else (centre - v) * value
                dx[0] += p[i] * slope / p[-3]
        dp[count] = 1.0

    def transformed(self, inner: Affine = IDENTITY, outer: Affine = IDENTITY) -> Curve:
        back = inner.inverse()
        return self.replace(
            centres=back(self.centres),
            coefficients=outer.gain * self.coefficients,
            width=self.width * abs(back.gain),
            offset=outer(self.offset),
            limits=None if self.limits is None else np.sort(back(self.limits)),
            origin=back(self.origin),
        )


def _unpacked(p: Array, x: float) -> tuple[int, int, float]:
    """The number of centres, the degree that `similarity` takes, and v(x)."""
    return (len(p) - 6) // 2, int(p[-5]), (x - p[-4]) / p[-3]


def _value(p: Array, x: float) -> Sample:
    count, degree, v = _unpacked(p, x)
    y = p[count]
    if degree:
        for i in range(count):
            y += p[i] * similarity(degree, v, p[count + 1 + i])
        return y
    terms = registers(p, _AT_ONCE)
    for first in range(0, count, _AT_ONCE):  # the exponentials vectorise only in a loop apart from their sum
        weights, centres = p[first : min(first + _AT_ONCE, count)], p[count + 1 + first :]
        for i in range(len(weights)):
            terms[i] = weights[i] * decay(0.5 * (v - centres[i]) * (v - centres[i]))
        for i in range(len(weights)):
            y += terms[i]
    return y
