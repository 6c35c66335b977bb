"""A delay that need not be whole samples."""

import math
from functools import lru_cache

import numpy as np

from ..arrays import Array, Sample
from ..linear import convolution
from ..linear.history import MAX_DELAY, History, lagged
from ..settings import interval, real, whole

_MAX_ORDER = 15

_LEEWAY = 8
"""By default a fit may double a delay, and add this many samples."""


def _first_lag(p: Array) -> int:
    """The least lag that is read. The lags lie evenly around the delay, as far as the shortest delay allows."""
    delay, order, shortest = p[0], p[1], p[2]
    return int(max(math.floor(delay - (order - 1) / 2), math.floor(shortest)))


def _weight(p: Array, first: int, i: int) -> tuple[float, float]:
    """The Lagrange polynomial that is 1 at lag first + i, and its slope, at the delay."""
    weight, slope, offset = 1.0, 0.0, p[0] - first
    for j in range(int(p[1]) + 1):
        if j != i:
            weight, slope = weight * (offset - j) / (i - j), (slope * (offset - j) + weight) / (i - j)
    return weight, slope


@lru_cache(maxsize=256)
def _weights(*settings: float) -> tuple[int, Array, Array]:
    """For the entries of `p`: the first lag, and the weights from there on with their slopes."""
    first = _first_lag(p := np.array(settings))
    weights, slopes = np.array([_weight(p, first, i) for i in range(int(p[1]) + 1)]).T.copy()
    return first, weights, slopes


class FractionalDelay(History):
    """y[k] = x(k − samples), by Lagrange interpolation between `order` + 1 neighbouring samples.

    A whole delay is exact, and order 1 is linear interpolation, which never overshoots. A fit moves `samples`
    within `limits`, which fix the block's memory and feedthrough. By default they reach a little over twice the delay;
    and a delay of one sample or more stays so, which lets it close a loop.
    """

    samples: float
    order: int = 3
    limits: tuple[float, float] = None  # type: ignore[assignment]
    parameters = ("samples",)

    def __post_init__(self) -> None:
        samples = real(self.samples, "FractionalDelay's samples", at_least=0, at_most=MAX_DELAY // 4)
        usual = (min(math.floor(samples), 1), 2 * math.ceil(samples) + _LEEWAY)
        shortest, longest = interval(usual if self.limits is None else self.limits, "FractionalDelay's limits").tolist()
        if not 0 <= shortest <= samples <= longest <= MAX_DELAY:
            raise ValueError(
                f"FractionalDelay's limits must hold its samples, {samples:g}, and lie from 0 to {MAX_DELAY:,}, "
                f"but are {self.limits!r}"
            )
        self._set(samples=samples, order=whole(self.order, "FractionalDelay's order", 1, _MAX_ORDER))
        self._set(limits=(shortest, longest))

    @property
    def states(self) -> int:
        return math.floor(self.limits[1]) + self.order

    @property
    def feedthrough(self) -> bool:
        return self.limits[0] < 1

    def constants(self) -> Array:
        return np.array([self.order, self.limits[0]])

    def admits(self, p: Array) -> bool:
        return bool(self.limits[0] <= p[0] <= self.limits[1])

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        first, y = _first_lag(p), 0 * s[0]
        for i in range(int(p[1]) + 1):
            y += _weight(p, first, i)[0] * (s[first + i - 1] if first + i else x)
        return y

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        first = _first_lag(p)
        for i in range(int(p[1]) + 1):
            weight, slope = _weight(p, first, i)
            dp[0] += slope * (s[first + i - 1] if first + i else x)
            if first + i:
                ds[first + i - 1] = weight
            else:
                dx[0] = weight

    def run(self, p: Array, s: Array, x: Array, y: Array) -> bool:
        first, weights, _ = _weights(*p.tolist())
        needed = s[:, : first + self.order].copy()
        s[:] = np.concatenate((x[:, : -self.states - 1 : -1], s), axis=1)[:, : self.states]
        return convolution.convolve(weights, needed, x, y)

    def run_partials(self, p: Array, s: Array, x: Array, y: Array) -> Array:
        first, _, slopes = _weights(*p.tolist())
        return slopes[np.newaxis] @ lagged(s, x, first, len(slopes))

    def factors(self) -> list[tuple[Array, Array]]:
        first, weights, _ = _weights(*self.packed.tolist())
        return [(np.pad(weights, (first, 0)), np.ones(1))]
