"""Kernel regression: a weighted mean, line or parabola through the points near each x."""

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

_CELLS_PER_STD, _FEWEST_CELLS, _KNOTS_PER_CELL = 4, 64, 3
"""Cells so much narrower than the kernel and the data hardly change a score. The curve itself is drawn more finely."""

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

_NARROW, _NARROWEST = 10, 100
"""By these factors the search goes under the reference bandwidth: always, and while the error falls."""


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
    """Leave-one-out errors at any bandwidth."""

    def __init__(self, cells: Array, kernel: str) -> None:
        scored = central(cells)
        self.parts = cells[: scored.start], cells[scored], cells[scored.stop :]
        self.kernel, self.kernel_std = kernel, np.sqrt(KERNELS[kernel].variance)
        self.span = float(np.ptp(cells[scored, X]))
        # The typical distance between quantiles is a scale that outliers, ties and distant clusters leave alone.
        widths = np.diff(cells[ranks(cells, np.linspace(0.025, 0.975, 20)), X])
        std = 6 * np.median(widths[widths > 0]) if widths.any() else self.span
        self.reference = KERNELS[kernel].reference_bandwidth(std, cells[:, COUNT].sum())

    def cell_width(self, bandwidth: float) -> float:
        return float(min(bandwidth * self.kernel_std / _CELLS_PER_STD, self.span / _FEWEST_CELLS))

    def errors(self, bandwidth: float) -> Array:
        """The mean squared error for each degree."""
        parts = [merged(part, self.cell_width(bandwidth)) for part in self.parts]
        return left_out_error(parts[1], *local_fits(np.concatenate(parts), parts[1][:, X], self.kernel, bandwidth))

    def search(self, degrees: list[int]) -> dict[float, Array]:
        """The errors from the data's span down to a tenth of the reference bandwidth, and on while they fall."""
        tried: dict[float, Array] = {}
        bandwidth, least, idle = min(self.span / self.kernel_std, 1e3 * self.reference), np.inf, 0
        while bandwidth > self.reference / (_NARROWEST if idle < 2 else _NARROW):
            tried[bandwidth] = self.errors(bandwidth)
            error = tried[bandwidth][degrees].min()
            bandwidth, least, idle = bandwidth / _STEP, min(least, error), 0 if error < least else idle + 1
        return tried


class _Estimate(NamedTuple):
    curve: PiecewiseLinear
    error: float
    degree: int
    bandwidth: float


class KernelRegression(Smoother):
    """E[y | x] as the centre of a polynomial fitted with the weights K((xₖ − x)/h).

    Degree 0 is Σ yₖ·K / Σ K, equation (13) of Mzyk (2019). Degree 1 is local-linear regression, which has no
    bias from the ends or from uneven data. Degree 2 has none from curvature either. What is not given is chosen
    by leave-one-out cross-validation, in closed form. Time is N·log N.

    Unlike the paper's, it keeps jumps sharp if neither bandwidth nor degree is given: they are taken out before
    smoothing and put back after it, where that lowers the leave-one-out error by more than chance would.

    G. Mzyk, "Nonparametric System Identification Matlab Toolbox", Proceedings of the 16th International Conference on
    Informatics in Control, Automation and Robotics (ICINCO), 2019, pages 691-698, doi:10.5220/0007922306910698.

    Args:
        bandwidth: h, the standard deviation of the Gaussian kernel and the half-width of the others.
        kernel: "uniform", "triangular", "epanechnikov", "cosine" or "gaussian".
        degree: 0, 1 or 2. By default the better of 1 and 2; with a given bandwidth, 1.
        outliers: Whether to leave out the outputs that are false.

    Attributes:
        model_: The block "static" alone. It crosses stretches without data in a straight line, and is flat
            beyond the ends.
        curve_: That block.
        bandwidth_, degree_: Those used.
        jumps_: The x at which it jumps.
        noise_: White noise of the size of the leave-one-out error.
        outliers_: For each record, the indices of the outputs that were left out.
    """

    def __init__(
        self, bandwidth: float | None = None, kernel: str = "gaussian", degree: int | None = None, outliers: bool = True
    ) -> None:
        self.outliers = flag(outliers, "outliers")
        self.bandwidth = None if bandwidth is None else real(bandwidth, "bandwidth", above=0)
        self.kernel = one_of(kernel, "kernel", KERNELS)
        self.degree = None if degree is None else whole(degree, "degree", 0, 2)

    def _smooth(self, cells: Array, may_jump: bool) -> tuple[PiecewiseLinear, float]:
        best, self.jumps_, count = self._plain(cells), np.empty(0), len(cells)
        if may_jump and self.bandwidth is None and self.degree is None and (stairs := staircase(*cells.T[X : Y + 1])):
            (edges, levels), level = stairs, cells.copy()
            level[:, Y] -= np.interp(cells[:, X], edges.ravel(), levels)
            if (rest := self._plain(level)).error * count ** (JUMP_SIZE * len(edges) / count) < best.error:
                knots, self.jumps_ = np.union1d(rest.curve.knots, edges), edges.mean(axis=1)
                values = rest.curve(knots) + np.interp(knots, edges.ravel(), levels)
                best = rest._replace(curve=PiecewiseLinear(knots, values))
        curve, error, self.degree_, self.bandwidth_ = best
        return curve, error

    def _plain(self, cells: Array) -> _Estimate:
        validation = _Validation(cells, self.kernel)
        degrees = [self.degree] if self.degree is not None else [1] if self.bandwidth else [1, 2]
        tried = {self.bandwidth: validation.errors(self.bandwidth)} if self.bandwidth else validation.search(degrees)
        error, degree, bandwidth = min((tried[h][p], p, h) for h in tried for p in degrees)
        step = validation.cell_width(bandwidth) / _KNOTS_PER_CELL
        at = np.r_[cells[0, X], merged(cells, step)[:, X], cells[-1, X]]
        summed = cells if self.kernel == "uniform" else merged(cells, step / 4)  # its edge would cut through a cell
        curve = joined_up(at, local_fits(summed, at, self.kernel, bandwidth).value[degree])
        return _Estimate(curve, error, degree, bandwidth)
