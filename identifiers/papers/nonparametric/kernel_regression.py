"""Kernel regression: a weighted mean, line or parabola through the points near each x."""

import copy
from functools import cache
from typing import NamedTuple

import numpy as np

from ....blocks import PiecewiseLinear
from ....blocks.arrays import Array
from ....blocks.compiling import Function, Program, generated
from ....blocks.settings import flag, one_of, real, whole
from ....blocks.static.kernels import KERNELS
from ...curves.jumps import JUMP_SIZE, staircase
from .bases import orthonormalise
from .cells import COUNT, X, Y, central, joined_up, left_out_error, merged, ranks
from .smoother import Smoother

_STEP = 1.25
"""The ratio between the bandwidths that are tried."""

_WINDOW_SUMS = """
def run(cells, at, bandwidth, first, stop, powers, moments):
    for i in range(len(at)):
        s0 = s1 = s2 = s3 = s4 = t0 = t1 = t2 = 0.0
        for k in range(first[i], stop[i]):
            count, x, y = cells[k, 0], cells[k, 1], cells[k, 2]
            v = (x - at[i]) / bandwidth
            w = count * shape(v)
            s0, s1, s2, s3, s4 = s0 + w, s1 + w * v, s2 + w * v**2, s3 + w * v**3, s4 + w * v**4
            t0, t1, t2 = t0 + w * y, t1 + w * v * y, t2 + w * v**2 * y
        powers[i, 0], powers[i, 1], powers[i, 2], powers[i, 3], powers[i, 4] = s0, s1, s2, s3, s4
        moments[i, 0], moments[i, 1], moments[i, 2] = t0, t1, t2
"""
_HANKEL = np.add.outer(np.arange(3), np.arange(3))


@cache
def _window_sums(kernel: str) -> Function:
    return Program(generated(_WINDOW_SUMS, shape=KERNELS[kernel].shape)).compiled


class LocalFits(NamedTuple):
    """Local polynomials of degree 0, 1 and 2, one in each row. `leverage` is the weight of a point at the centre."""

    value: Array
    leverage: Array
    slope: Array


def local_fits(cells: Array, at: Array, kernel: str, bandwidth: float) -> LocalFits:
    """Minimise Σ K((x − a)/h)·(y − polynomial(x − a))² about each a in `at`, over its window of the sorted cells.

    Where a window has too few distinct points for a degree, the fit is that of the degree below.
    """
    at, x, radius = np.array(at), cells[:, X].copy(), KERNELS[kernel].reach * bandwidth
    powers, moments, weights = np.empty((len(at), 5)), np.empty((len(at), 3)), np.zeros((len(at), 3, 3))
    window = np.searchsorted(x, at - radius), np.searchsorted(x, at + radius, side="right")
    _window_sums(kernel)(cells, at, bandwidth, *window, powers, moments)
    orthonormalise(powers.take(_HANKEL, axis=1), weights)
    coefficients, centre, tilt = np.einsum("kij,kj->ik", weights, moments), weights[..., 0].T, weights[..., 1].T
    nested = np.tri(3)
    return LocalFits(nested @ (coefficients * centre), nested @ centre**2, nested @ (coefficients * tilt) / bandwidth)


class _Validation:
    """Leave-one-out errors at any bandwidth, on cells of a quarter of the kernel's standard deviation."""

    def __init__(self, cells: Array, kernel: str) -> None:
        scored = central(cells)
        self.parts = cells[: scored.start], cells[scored], cells[scored.stop :]
        self.kernel, self.kernel_std = kernel, np.sqrt(KERNELS[kernel].variance)
        self.span = float(np.ptp(cells[scored, X]))
        # The typical distance between quantiles is a scale that outliers, ties and distant clusters leave alone.
        widths = np.diff(cells[ranks(cells, np.linspace(0.025, 0.975, 20)), X])
        std = 6 * np.median(widths[widths > 0]) if widths.any() else self.span
        self.reference = KERNELS[kernel].reference_bandwidth(std, cells[:, COUNT].sum())

    def errors(self, bandwidth: float) -> Array:
        """The mean squared error for each degree."""
        width = min(bandwidth * self.kernel_std / 4, self.span / 64)
        parts = [merged(part, width) for part in self.parts]
        return left_out_error(parts[1], *local_fits(np.concatenate(parts), parts[1][:, X], self.kernel, bandwidth))

    def search(self, degrees: list[int]) -> dict[float, Array]:
        """The errors from the data's span down to a tenth of the reference bandwidth, and on while they fall."""
        tried: dict[float, Array] = {}
        bandwidth, least, idle = min(self.span / self.kernel_std, 1e3 * self.reference), np.inf, 0
        while bandwidth > self.reference / (100 if idle < 2 else 10):
            tried[bandwidth] = self.errors(bandwidth)
            error = tried[bandwidth][degrees].min()
            bandwidth, least, idle = bandwidth / _STEP, min(least, error), 0 if error < least else idle + 1
        return tried


class KernelRegression(Smoother):
    """E[y | x] as the centre of a polynomial fitted with the weights K((xₖ − x)/h).

    Degree 0 is Σ yₖ·K / Σ K, equation (13) of Mzyk (2019). Degree 1 is local-linear regression, which has no
    bias from the ends or from uneven data. Degree 2 has none from curvature either. What is not given is chosen
    by leave-one-out cross-validation, in closed form. Time is N·log N.

    Unlike the paper's, it keeps jumps sharp if neither bandwidth nor degree is given: they are taken out before
    smoothing and put back after it, where that lowers the leave-one-out error by more than chance would.

    Args:
        bandwidth: h, the standard deviation of the Gaussian kernel and the half-width of the others.
        kernel: "uniform", "triangular", "epanechnikov", "cosine" or "gaussian".
        degree: 0, 1 or 2. By default the better of 1 and 2; with a given bandwidth, 1.
        outliers: Whether to leave out lone outputs that lie far beyond the others.

    Attributes:
        model_: The block "static" alone. It crosses stretches without data in a straight line, and is flat
            beyond the ends.
        curve_: That block.
        bandwidth_, degree_: Those used.
        jumps_: The x at which it jumps.
        noise_: White noise of the size of the leave-one-out error.
        outliers_: For each record, the indices of the outputs that were left out.
    """

    bandwidth_: float
    degree_: int

    def __init__(
        self, bandwidth: float | None = None, kernel: str = "gaussian", degree: int | None = None, outliers: bool = True
    ) -> None:
        self.outliers = flag(outliers, "outliers")
        self.bandwidth = None if bandwidth is None else real(bandwidth, "bandwidth", above=0)
        self.kernel = one_of(kernel, "kernel", KERNELS)
        self.degree = None if degree is None else whole(degree, "degree", 0, 2)

    def _fit_points(self, cells: Array) -> Array:
        stray = self.fit_cells(cells)
        if self.bandwidth is None and self.degree is None:
            self._try_jumps(cells[~stray])
        return stray

    def _try_jumps(self, cells: Array) -> None:
        """Smooth the points less their jumps, and keep that with the jumps put back if it pays for them."""
        count, x = len(cells), cells[:, X]
        if not (stairs := staircase(x, cells[:, Y])):
            return
        cells[:, Y] -= stairs(x)
        twin = copy.copy(self)
        rest, error = twin._smooth(cells)
        if error * count ** (JUMP_SIZE * len(stairs.heights) / count) < self.noise_.std**2:
            self.bandwidth_, self.degree_, self.jumps_ = twin.bandwidth_, twin.degree_, stairs.edges.mean(axis=1)
            knots = np.union1d(rest.knots, stairs.edges)
            self._keep(PiecewiseLinear(knots, rest(knots) + stairs(knots)), error)

    def _smooth(self, cells: Array) -> tuple[PiecewiseLinear, float]:
        validation, self.jumps_ = _Validation(cells, self.kernel), np.empty(0)
        degrees = [self.degree] if self.degree is not None else [1] if self.bandwidth else [1, 2]
        tried = {self.bandwidth: validation.errors(self.bandwidth)} if self.bandwidth else validation.search(degrees)
        error, self.degree_, self.bandwidth_ = min((tried[h][p], p, h) for h in tried for p in degrees)
        width = min(self.bandwidth_ * validation.kernel_std, validation.span / 16)
        at = np.r_[cells[0, X], merged(cells, width / 12)[:, X], cells[-1, X]]
        # The uniform kernel's edge would cut through a cell.
        summed = cells if self.kernel == "uniform" else merged(cells, width / 48)
        fits = local_fits(summed, at, self.kernel, self.bandwidth_)
        return joined_up(at, fits.value[self.degree_]), error
