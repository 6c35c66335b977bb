"""An integrator with limits."""

import numpy as np

from ..arrays import Array, Sample
from .limits import Limited, clipped


class Integrator(Limited):
    """dy/dt = gain·x, with time in seconds, from y = `initial`. It stops at its `limits`, and so never winds up.

        y[k+1] = clip(y[k] + gain·T·x[k], lower, upper)

    That is exact for an input that is held between samples. The block has no feedthrough, so it can close a loop.
    A fit moves the limits only if they are freed by name.
    """

    gain: float = 1.0
    limits: tuple[float, float] | None = None
    initial: float = 0.0
    parameters = ("gain", "limits")
    held = ("limits",)
    states = 1
    feedthrough = False

    def __post_init__(self) -> None:
        self._check("gain", "initial")

    def constants(self) -> Array:
        return np.array([self.seconds_per_sample])

    def rest(self) -> Array:
        return np.array([self.initial])

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        return clipped(s[0], p[1], p[2])

    @staticmethod
    def advance(p: Array, s: Array, x: Sample, y: Sample) -> None:
        s[0] = y + p[0] * p[3] * x

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        dp[1], dp[2], ds[0] = s[0] < p[1], s[0] > p[2], p[1] <= s[0] <= p[2]

    @staticmethod
    def advance_partials(p: Array, s: Array, x: Sample, y: Sample, dp: Array, ds: Array, dx: Array) -> None:
        dp[0, 0], dx[0, 0] = p[3] * x, p[0] * p[3]
        dp[1, 0], dp[2, 0], ds[0, 0] = s[0] < p[1], s[0] > p[2], p[1] <= s[0] <= p[2]
