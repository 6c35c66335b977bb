"""Estimates from the rows whose inputs all lie near one level, where any smooth cascade is linear."""

from typing import NamedTuple

import numpy as np

from ....blocks.arrays import Array
from ...core.least_squares import NormalEquations
from ...core.regressors import lags_from_rest
from ..lag_vectors import LagVectors

_QUANTILES = (0.5, 0.35, 0.65, 0.2, 0.8)
_ROWS_PER_UNKNOWN, _FEWEST_AVERAGED = 5, 30

_LEAST_LEVELS, _OFF_CENTRE, _WIDEST = 5, 1 / 3, 0.65
"""A window is local if the input has so many levels, one within this share of its radius from its centre, and no more
than this share of its values inside."""

_DECIMALS = 5
"""Distances are rounded, or the data's units would break the ties of a quantised input."""


def _nearest(lags: LagVectors, level: float, count: int, combine: np.ufunc) -> tuple[Array, float]:
    """The rows whose inputs' distances from the level, combined over the lags, are least, and the largest kept."""
    distances = lags.of_rows(combine.reduce(lags_from_rest(np.abs(lags.u - level).round(_DECIMALS), lags.length)))
    nearest = np.argpartition(distances, min(count, len(lags)) - 1)[:count]
    return np.sort(lags.rows[nearest]), float(distances[nearest].max())


def censored_mean(lags: LagVectors, level: float) -> float:
    """The mean output over the rows with the least Σ|u[k−j] − level|: (27) and (28) of Mzyk (2019).

    It tends to the steady state of the whole system at that level, and not to the curve within it.
    """
    count = max(_FEWEST_AVERAGED, round(len(lags) ** (4 / (lags.length + 4)) / 5))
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
        if np.abs(lags.inputs - self.level).min() > _OFF_CENTRE * self.radius:
            return "censoring needs an input that is dense near the operating point, but it has no samples there"
        if inside.mean() > _WIDEST:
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
