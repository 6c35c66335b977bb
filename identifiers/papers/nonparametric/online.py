"""Kernel and series regression, one sample at a time."""

import copy

import numpy as np

from ....blocks.arrays import Array, Sample
from ....blocks.settings import flag
from ....graphs import Graph, series
from ...online.base import OnlineIdentifier
from ...online.learner import State
from .cells import COUNT, XX, XY, X, Y, absorb, joined_up
from .kernel_regression import KernelRegression
from .smoother import Smoother

_CENTRE, _SCALE, _SEEN = range(3)
_CELLS, _CELLS_PER_SCALE = 2048, 64


def _cell_of(settings: Array, x: float) -> int:
    """Cells are even near the centre, and widen in proportion to the distance from it."""
    place = _CELLS // 2 + _CELLS_PER_SCALE * np.arcsinh((x - settings[_CENTRE]) / settings[_SCALE])
    return int(min(max(place, 0.0), _CELLS - 1.0))


class OnlineRegression(OnlineIdentifier):
    """Kernel or series regression in constant memory.

    Each sample is added to the sums of one of 2048 cells along x. They are 1/64 of the input's spread wide, as
    found in a warm-up of 256 samples, and wider far from its centre, so any later range fits. `model_` is the
    regression of those sums, cross-validated when it is read. The running prediction is a line through the
    nearest cells that hold N^⅔ samples.

    Args:
        regression: A `KernelRegression`, which is the default, or a `SeriesRegression`. It is not changed.
        outliers: False keeps a false sample of x in the warm-up.

    Attributes:
        regression_: A copy of it, fitted to all samples so far.
    """

    warm_up, _runs_model = 256, True
    remedy = "its input has left the range that it can represent"

    def __init__(self, regression: Smoother | None = None, *, outliers: bool = True) -> None:
        if regression is not None and not isinstance(regression, Smoother):
            raise ValueError(f"regression must be a KernelRegression or a SeriesRegression, but got {regression!r}")
        self.regression, self.outliers = regression, flag(outliers, "outliers")

    def _restarts(self) -> bool:
        """The cells hold any range, and a new start would forget them."""
        return False

    def _start(self, u: Array, y: Array) -> tuple[Array, State]:
        low, centre, high = np.quantile(u, [0.15, 0.5, 0.85]) if len(u) else np.zeros(3)
        scale = (high - low) / 2 or np.abs(u - centre).max(initial=0) or 1.0
        return np.array([centre, scale, 0.0]), (np.zeros((_CELLS, 6)),)

    @staticmethod
    def output(settings: Array, state: State, x: Sample) -> Sample:
        cells, home, wanted = state[0], _cell_of(settings, x[0]), settings[_SEEN] ** (2 / 3)
        n = sx = sy = sxx = sxy = 0.0
        for turn in range(2 * _CELLS):
            i = home + (turn + 1) // 2 * (1 if turn % 2 else -1)
            if 0 <= i < _CELLS:
                count, d, y = cells[i, COUNT], cells[i, X] - x[0], cells[i, Y]
                n, sx, sy = n + count, sx + count * d, sy + count * y
                sxx, sxy = sxx + count * d * d + cells[i, XX], sxy + count * d * y + cells[i, XY]
            if n >= wanted and turn % 2 == 0:
                break
        if n == 0:
            return 0.0
        # The small share of sxx levels the line where x is far from these cells.
        spread = sxx - 0.98 * sx * sx / n
        tilt = (sxy - sx * sy / n) / spread if spread > 1e-18 * n * settings[_SCALE] ** 2 else 0.0
        return (sy - tilt * sx) / n

    @staticmethod
    def advance(settings: Array, state: State, x: Sample, prediction: Sample) -> None:
        if x[1] == x[1]:
            absorb(state[0][_cell_of(settings, x[0])], 1.0, x[0], x[1])
            settings[_SEEN] += 1

    def _occupied(self) -> Array:
        cells = self._settled("regression_")._state[0]
        return np.asarray(cells[cells[:, COUNT] > 0])

    @property
    def regression_(self) -> Smoother:
        """The regression of all samples so far."""
        cells, regression = self._occupied(), copy.copy(self.regression or KernelRegression())
        if len(cells) < 2:
            raise ValueError("the input has been constant wherever y was measured, so there is no curve yet")
        regression.fit_cells(cells)
        return regression

    def _model(self) -> Graph:
        cells = self._occupied()
        return series(static=joined_up(cells[:, X], cells[:, Y])) if len(cells) == 1 else self.regression_.model_
