"""A lookup table in two dimensions."""

import numpy as np

from ..arrays import Array, Sample
from ..memoryless import Memoryless
from ..settings import constants, increasing
from .limits import clipped


def _located(knots: Array, x: float) -> tuple[int, float, float]:
    """The interval that holds x, the share of it that lies below x, and the slope of that share."""
    first, last = 0, len(knots) - 1
    while last - first > 1:
        middle = (first + last) // 2
        first, last = (first, middle) if x < knots[middle] else (middle, last)
    width = knots[last] - knots[first]
    share = (x - knots[first]) / width
    return first, clipped(share, 0.0, 1.0), 1.0 / width if 0 <= share <= 1 else 0.0


def _cell(p: Array, x: Sample) -> tuple[int, int, float, float, float, float]:
    """Where in `p` the cell's two rows start; then the shares along both axes, and their slopes."""
    rows, columns = int(p[len(p) - 2]), int(p[len(p) - 1])
    knots = p[rows * columns :]
    i, down, down_slope = _located(knots[:rows], x[0])
    j, across, across_slope = _located(knots[rows : rows + columns], x[1])
    return i * columns + j, (i + 1) * columns + j, down, across, down_slope, across_slope


def _between(p: Array, first: int, share: float) -> Sample:
    return (1 - share) * p[first] + share * p[first + 1]


class LookupTable(Memoryless):
    """y = values[i, j] where the two inputs are rows[i] and columns[j], and bilinear in between.

    Beyond the grid, the table keeps the values of its edge. A fit moves `values`. For one input, see `PiecewiseLinear`.
    """

    rows: Array
    columns: Array
    values: Array
    parameters = ("values",)
    inputs = 2
    real_only = True

    def __post_init__(self) -> None:
        for name in ("rows", "columns"):
            self._set(**{name: increasing(getattr(self, name), f"LookupTable's {name}")})
        self._set(values=constants(self.values, "LookupTable's values", 2, real_only=True))
        if self.values.shape != (shape := (len(self.rows), len(self.columns))):
            raise ValueError(f"LookupTable's values must be rows by columns, {shape}, but got {self.values.shape}")

    def constants(self) -> Array:
        return np.concatenate([self.rows, self.columns, self.values.shape])

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        top, bottom, down, across, _, _ = _cell(p, x)
        return (1 - down) * _between(p, top, across) + down * _between(p, bottom, across)

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        top, bottom, down, across, down_slope, across_slope = _cell(p, x)
        dp[top], dp[top + 1] = (1 - down) * (1 - across), (1 - down) * across
        dp[bottom], dp[bottom + 1] = down * (1 - across), down * across
        dx[0] = down_slope * (_between(p, bottom, across) - _between(p, top, across))
        dx[1] = across_slope * ((1 - down) * (p[top + 1] - p[top]) + down * (p[bottom + 1] - p[bottom]))
