"""Kernel density estimation, by linear binning and convolution."""

from typing import Any, Self

import numpy as np

from ....blocks.arrays import Array, as_numbers, as_signal, is_complex, refuse_huge, refuse_tiny
from ....blocks.compiling import kernel as compiled
from ....blocks.settings import one_of, real
from ....blocks.static.kernels import KERNELS, Kernel
from ...core.identifier import Estimator

_STEPS_PER_BANDWIDTH = 20.5  # the half puts the uniform kernel's edge midway between two nodes
_ONE_STRETCH, _MOST_NODES = 2**17, 2**24
"""Over more nodes than the first, the samples are sorted, so that the empty stretches between them can be skipped."""

_SAMPLED, _TIED = 4096, 0.02
"""The spread of x is read from so many samples. It is quantised if this share of them is tied."""


class Density(Estimator):
    """An estimate of the probability density of samples, or of one tap. A subclass gives `_fit` and `_pdf`."""

    def fit(self, x: Any) -> Self:
        """Learn from the samples `x`."""
        x = _real(as_signal(x, "x"))
        if len(x) < 2:
            raise ValueError(f"{type(self).__name__} needs at least 2 samples, but got {len(x)}")
        refuse_huge(x, "x")
        refuse_tiny([x], "x")
        with self._all_or_nothing():
            self._fit(x)
            self.samples_ = len(x)
        return self

    def pdf(self, x: Any) -> Any:
        """The density at a number, or at an array of any shape."""
        if not self._is_fitted():
            raise self._not_fitted("density")
        x = _real(as_numbers(x, "x"))
        return self._pdf(as_signal(x.ravel(), "x")).reshape(x.shape)[()]

    def _fit(self, x: Array) -> None:
        raise NotImplementedError

    def _pdf(self, x: Array) -> Array:
        raise NotImplementedError


def _real(x: Array) -> Array:
    if is_complex(x):
        raise ValueError("x must be real, but is complex; take its real part or its magnitude")
    return x


@compiled
def _share_out(x: Array, stops: Array, weights: Array, step: float, starts: Array, firsts: Array) -> None:
    """Share each sample between its two nodes. Stretch i has those before stops[i], and starts at node firsts[i]."""
    rate = 1 / step
    for i in range(len(starts)):
        start, nodes, samples = starts[i], weights[firsts[i] :], x[stops[i - 1] if i else 0 : stops[i]]
        for sample in samples:
            place = (sample - start) * rate
            node = np.uint32(np.int32(place))
            share = place - node
            nodes[node] += 1 - share
            nodes[node + np.uint32(1)] += share


def _binned(x: Array, step: float, margin: int) -> tuple[Array, Array]:
    """Nodes `step` apart and the samples' weights there, with `margin` empty nodes at both ends of every stretch."""
    lows, highs, stops = x.min(keepdims=True), x.max(keepdims=True), np.array([len(x)])
    if highs[0] - lows[0] > _ONE_STRETCH * step:
        x = np.sort(x)
        stops = np.append(np.flatnonzero(np.diff(x) > (2 * margin + 4) * step) + 1, len(x))
        lows, highs = x[np.append(0, stops[:-1])], x[stops - 1]
    starts = lows - (margin + 1) * step
    firsts = np.append(0, np.cumsum(np.ceil((highs - starts) / step) + margin + 2))
    if not firsts[-1] <= _MOST_NODES:
        raise ValueError(f"the bandwidth is too small for the spread of x: it needs over {_MOST_NODES:,} nodes")
    weights, firsts = np.zeros(int(firsts[-1])), firsts.astype(np.int64)
    _share_out(x, stops, weights, step, starts, firsts)
    return np.repeat(starts - step * firsts[:-1], np.diff(firsts)) + step * np.arange(len(weights)), weights


def _sampled(kernel: Kernel, steps: Array | float, radius: int) -> Array:
    """The kernel at the nodes from −radius to radius, with sum 1, for a bandwidth of so many steps."""
    weights = kernel.shape(np.arange(-radius, radius + 1) / steps)
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _left_out_scores(x: Array, kernel: Kernel, bandwidths: Array) -> Array:
    """∫f² − 2·mean f₋ₖ(xₖ), which is the integrated squared error less a constant, for rising bandwidths."""
    from scipy.fft import irfft, next_fast_len, rfft

    n, step = len(x), bandwidths[0] * np.sqrt(kernel.variance) / 3
    radius = int(kernel.reach * bandwidths[-1] / step)
    weights = _binned(x, step, radius)[1]
    size = next_fast_len(len(weights), real=True)
    pairs = irfft(np.abs(rfft(weights, size)) ** 2, size)[: 2 * radius + 1]
    pairs[1:] *= 2  # each lag stands for its negative too
    kernels = _sampled(kernel, bandwidths[:, np.newaxis] / step, radius)
    size = next_fast_len(4 * radius + 1, real=True)
    squares = irfft(np.abs(rfft(kernels, size)) ** 2, size)[:, : 2 * radius + 1] @ pairs / n**2
    pairs[:2] -= n * np.array([2 / 3, 1 / 3])  # each sample with itself, as binning spreads it
    return np.asarray((squares - 2 * kernels[:, radius:] @ pairs[: radius + 1] / (n * (n - 1))) / step)


def _chosen_bandwidth(x: Array, kernel: Kernel, rule: str) -> float:
    some = np.sort(x if len(x) <= _SAMPLED else x[np.arange(_SAMPLED) * 2654435761 % len(x)])
    if some[0] == some[-1]:
        some = np.sort(x)
    if some[0] == some[-1]:
        raise ValueError(f"x is {x[0]:g} throughout, so no bandwidth can be chosen; give one")
    low, first, third, high = some[(np.array([0.02, 0.25, 0.75, 0.98]) * (len(some) - 1)).round().astype(int)]
    spreads = some.std(), (third - first) / 1.349, (high - low) / 2
    std = min(spread for spread in spreads if spread > np.spacing(spreads[0]))
    reference, gaps = kernel.reference_bandwidth(std, len(x)), np.diff(some)
    if rule == "reference":
        return reference
    if np.mean(gaps == 0) > _TIED:  # ties draw the score to 0, so keep above the distance between levels
        least = max(reference / 4, min(0.6 * np.median(gaps[gaps > 0]), std / 2) / np.sqrt(kernel.variance))
        grids = [np.geomspace(least, 2 * max(least, reference), 12)]
    else:
        # So does a peak of infinite height, so keep about ∛N neighbours near nine samples in ten.
        spacing = np.quantile(gaps, 0.9) * len(some) / len(x)
        least = min(len(x) ** (1 / 3) * spacing / 4 / np.sqrt(kernel.variance), reference / 4)
        grids = [np.geomspace(0.1, 2.5, 22) * reference / 12**i for i in range(4)]
        grids = [grid.clip(least) for grid in grids if grid[-1] > least]
    for bandwidths in grids:
        best = float(bandwidths[np.argmin(_left_out_scores(x, kernel, bandwidths))])
        if best > bandwidths[0] or best == least:
            break
    return best


class KernelDensity(Density):
    """f(x) = Σ K((xₖ − x)/h)/(N·h), equation (1) of Mzyk (2019), in time that is linear in N.

    G. Mzyk, "Nonparametric System Identification Matlab Toolbox", Proceedings of the 16th International Conference on
    Informatics in Control, Automation and Robotics (ICINCO), 2019, pages 691-698, doi:10.5220/0007922306910698.

    Args:
        bandwidth: h, the standard deviation of the Gaussian kernel and the half-width of the others. By default
            it is chosen by leave-one-out cross-validation. "reference" is Silverman's rule.
        kernel: "uniform", "triangular", "epanechnikov", "cosine" or "gaussian".

    Attributes:
        bandwidth_: The one used.
    """

    def __init__(self, bandwidth: float | str | None = None, kernel: str = "gaussian") -> None:
        is_rule = bandwidth is None or isinstance(bandwidth, str)
        self.bandwidth = (
            one_of(bandwidth, "bandwidth", (None, "reference")) if is_rule else real(bandwidth, "bandwidth", above=0)
        )
        self.kernel = one_of(kernel, "kernel", KERNELS)

    def _fit(self, x: Array) -> None:
        kernel, given = KERNELS[self.kernel], self.bandwidth
        bandwidth = given if isinstance(given, float) else _chosen_bandwidth(x, kernel, given or "validated")
        step, radius = bandwidth / _STEPS_PER_BANDWIDTH, int(kernel.reach * _STEPS_PER_BANDWIDTH)
        self.bandwidth_, (self._nodes, weights) = bandwidth, _binned(x, step, radius)
        self._values = np.convolve(weights, _sampled(kernel, _STEPS_PER_BANDWIDTH, radius), "same") / (len(x) * step)

    def _pdf(self, x: Array) -> Array:
        return np.asarray(np.interp(x, self._nodes, self._values, 0, 0))
