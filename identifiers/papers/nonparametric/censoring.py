"""Estimates from the rows whose inputs all lie near one level, where any smooth cascade is linear."""

from typing import NamedTuple

import numpy as np

from ....blocks.arrays import Array
from ...core.least_squares import NormalEquations
from .lag_vectors import LagVectors

_QUANTILES = (0.5, 0.35, 0.65, 0.2, 0.8)
_ROWS_PER_UNKNOWN = 5
_LEAST_LEVELS = 5
_CHUNK = 2**15

_DECIMALS = 5
"""Distances are rounded, or the data's units would break the ties of a quantised input."""


def _nearest(lags: LagVectors, level: float, count: int, combine: np.ufunc) -> tuple[Array, float]:
    """The rows whose inputs' distances from the level, combined over the lags, are least, and the largest kept."""
    rows, distances, bound = np.empty(0, int), np.empty(0), np.inf
    for start in range(0, len(lags), step := max(_CHUNK, count)):
        some = lags.rows[start : start + step]
        single = np.abs(lags.u[some[0] - lags.length + 1 : some[-1] + 1] - level).round(_DECIMALS)
        distance = single[lags.length - 1 :].copy()
        for lag in range(1, lags.length):
            combine(distance, single[lags.length - 1 - lag : -lag], out=distance)
        distance = distance if len(distance) == len(some) else distance[some - some[0]]
        near = np.flatnonzero(distance < bound)
        rows, distances = np.append(rows, some[near]), np.append(distances, distance[near])
        least = np.argpartition(distances, min(count, len(rows)) - 1)[:count]
        rows, distances = rows[least], distances[least]
        bound = distances.max()
    return np.sort(rows), float(bound)


def censored_mean(lags: LagVectors, level: float) -> float:
    """The mean output over the rows with the least Σ|u[k−j] − level|: (27) and (28) of Mzyk (2019).

    It tends to the steady state of the whole system at that level, and not to the curve within it.
    """
    count = max(30, round(len(lags) ** (4 / (lags.length + 4)) / 5))
    return float(lags.y[_nearest(lags, level, count, np.add)[0]].mean())


class Window(NamedTuple):
    """The rows whose inputs are all within `radius` of `level`, and the plane that fits their outputs."""

    level: float
    radius: float
    rows: Array
    slope: Array
    signal_to_noise: float

    def correlation(self, lags: LagVectors) -> Array:
        """Σ (u[k−τ] − level)·(y[k] − mean y) over the rows: (30) of Mzyk (2019), corrected.

        The paper multiplies u[k] by y[k+τ] but censors the lags of k, which leaves the newer inputs free and is
        biased for τ > 0. Here the lags of the output's own sample are censored, and the output is centred.
        """
        y = lags.y[self.rows]
        return np.asarray((lags.at(self.rows) - self.level) @ (y - y.mean()))

    def shortfall(self, lags: LagVectors) -> str | None:
        """Why the window is not local, if it is not."""
        inside = np.abs(lags.inputs - self.level).round(_DECIMALS) <= self.radius
        if lags.levels < _LEAST_LEVELS:
            return f"censoring needs an input that is dense near an operating point, but it has {lags.levels} levels"
        if np.abs(lags.inputs - self.level).min() > self.radius / 3:
            return "censoring needs an input that is dense near the operating point, but it has no samples there"
        if inside.mean() > 0.65:
            return (
                f"censoring leaves too few rows: to keep {len(self.rows)} of {len(lags)} with {lags.length} lags, "
                f"its window takes in {inside.mean():.0%} of the input's values"
            )
        return None


def censored_window(lags: LagVectors, level: float | None = None, kept: int | None = None) -> Window:
    """Regress y on φ and 1 over the `kept` rows with the least max|u[k−j] − level|.

    By default N^(6/(length + 6)) rows are kept, at the one of five quantiles where the slope stands out most.
    """
    if level is None:
        levels = lags.quantiles(_QUANTILES)
        return max((censored_window(lags, it, kept) for it in levels), key=lambda window: window.signal_to_noise)
    usual = max(round(len(lags) ** (6 / (lags.length + 6))), _ROWS_PER_UNKNOWN * (lags.length + 1))
    count = kept or min(usual, len(lags) // 2)
    if not lags.length + 2 <= count <= len(lags):
        raise ValueError(
            f"censoring needs from {lags.length + 2} rows to all {len(lags)}, but would keep {count}; change kept "
            "or give a longer record"
        )
    rows, radius = _nearest(lags, level, count, np.maximum)
    equations = NormalEquations(lags.length + 1)
    for some in lags.chunks(rows):
        equations.add(np.vstack([lags.at(some) - level, np.ones(len(some))]), lags.y[some])
    plane = equations.solve()
    return Window(level, radius, rows, plane[:-1], count * lags.y[rows].var() / (equations.cost(plane) or 1.0))
