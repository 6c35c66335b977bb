"""Curves of a fixed shape: saturation, dead zone, tanh, exponential and quantiser."""

import numpy as np

from ..arrays import Array, Sample
from ..settings import real
from .curve import IDENTITY, Affine, Curve
from .elementary import exp, tanh


class _Shape(Curve):
    """A real curve whose parameters are single numbers."""

    real_only = True

    def __post_init__(self) -> None:
        for name, value in self.fields().items():
            self._set(**{name: real(value, f"{type(self).__name__}'s {name}")})


class _TwoKinks(_Shape):
    lower: float = None  # type: ignore[assignment]
    upper: float = None  # type: ignore[assignment]
    gain: float = 1.0
    offset: float = 0.0
    held = ("gain", "offset")

    def __post_init__(self) -> None:
        if self.upper is None:
            limit = 1.0 if self.lower is None else real(self.lower, f"{type(self).__name__}'s lower", at_least=0)
            self._set(lower=-limit, upper=limit)
        elif self.lower is None:
            self._set(lower=-real(self.upper, f"{type(self).__name__}'s upper", at_least=0))
        super().__post_init__()
        if self.lower > self.upper:
            raise ValueError(f"{type(self).__name__}'s lower, {self.lower:g}, is above its upper, {self.upper:g}")

    def admits(self, p: Array) -> bool:
        return bool(p[0] <= p[1])

    def transformed(self, inner: Affine = IDENTITY, outer: Affine = IDENTITY) -> Curve:
        lower, upper = sorted(inner.inverse()(limit) for limit in (self.lower, self.upper))
        shape = type(self)(lower, upper, outer.gain * self.gain * inner.gain)
        return shape.replace(offset=outer(self(inner(lower))) - shape(lower))


class Saturation(_TwoKinks):
    """y = gain·clip(x, lower, upper) + offset.

    `Saturation(a)` clips at ±a, and `Saturation()` at ±1. A fit moves `gain` and `offset` only if they are
    freed by name.
    """

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        return p[2] * min(max(x, p[0]), p[1]) + p[3]

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        dp[0], dp[1], dp[2], dp[3] = p[2] * (x < p[0]), p[2] * (x > p[1]), min(max(x, p[0]), p[1]), 1.0
        dx[0] = p[2] - dp[0] - dp[1]


class DeadZone(_TwoKinks):
    """y = gain·(x − clip(x, lower, upper)) + offset. The arguments are those of `Saturation`."""

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        return p[2] * (x - min(max(x, p[0]), p[1])) + p[3]

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        dp[0], dp[1], dp[2], dp[3] = -p[2] * (x < p[0]), -p[2] * (x >= p[1]), x - min(max(x, p[0]), p[1]), 1.0
        dx[0] = -dp[0] - dp[1]


class Tanh(_Shape):
    """y = gain·tanh((x − centre)/width) + offset. A fit moves `centre` and `offset` only if freed by name."""

    gain: float = 1.0
    width: float = 1.0
    centre: float = 0.0
    offset: float = 0.0
    held = ("centre", "offset")

    def __post_init__(self) -> None:
        super().__post_init__()
        real(self.width, "Tanh's width", above=0)

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        return p[0] * tanh((x - p[2]) * (1.0 / p[1])) + p[3]

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        z = (x - p[2]) / p[1]
        t = tanh(z)
        slope = p[0] * (1.0 - t * t) / p[1]
        dp[0], dp[1], dp[2], dp[3], dx[0] = t, -slope * z, -slope, 1.0, slope

    def admits(self, p: Array) -> bool:
        return bool(p[1] > 0)

    def transformed(self, inner: Affine = IDENTITY, outer: Affine = IDENTITY) -> Curve:
        gain = outer.gain * self.gain * np.sign(inner.gain)
        return Tanh(gain, self.width / abs(inner.gain), inner.inverse()(self.centre), outer(self.offset))


class Exponential(_Shape):
    """y = gain·exp(rate·x) + offset, which goes on in a straight line once rate·x is beyond `limit`.

    It is the rate of counts, of reactions and of anything in decibels. A fit moves `offset` only if freed by name.
    """

    gain: float = 1.0
    rate: float = 1.0
    offset: float = 0.0
    limit: float = 700.0
    parameters = ("gain", "rate", "offset")
    held = ("offset",)

    def constants(self) -> Array:
        return np.array([self.limit])

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        bent = min(p[1] * x, p[3])
        return p[0] * exp(bent) * (1.0 + (p[1] * x - bent)) + p[2]

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        bent = min(p[1] * x, p[3])
        growth = exp(bent)
        dp[0], dp[1], dp[2], dx[0] = growth * (1.0 + (p[1] * x - bent)), p[0] * growth * x, 1.0, p[0] * growth * p[1]

    def transformed(self, inner: Affine = IDENTITY, outer: Affine = IDENTITY) -> Curve:
        shift = self.rate * inner.shift
        if abs(shift) > 500:  # the gain or the exponential would leave the range of a double
            return super().transformed(inner, outer)
        gain = outer.gain * self.gain * np.exp(shift)
        return Exponential(gain, self.rate * inner.gain, outer(self.offset), self.limit - shift)


class Quantiser(_Shape):
    """y = step·round(x/step), with ties to even. Its slope is 0, so a fit sees nothing through it."""

    step: float = 1.0
    held = ("step",)

    def __post_init__(self) -> None:
        super().__post_init__()
        real(self.step, "Quantiser's step", above=0)

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        return p[0] * np.rint(x / p[0])

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        dp[0] = np.rint(x / p[0])

    def admits(self, p: Array) -> bool:
        return bool(p[0] > 0)
