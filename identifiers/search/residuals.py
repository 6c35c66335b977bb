"""What a candidate's residuals say: which samples are outliers, how coloured the noise is, and what is left."""

from collections.abc import Iterable

import numpy as np

from ...blocks.arrays import Array, rms
from ..core.influence import lag_products
from ..core.least_squares import NormalEquations
from ..core.outliers import MEDIAN_TO_STD, some_of, with_gaps
from ..core.regressors import regression, with_whole_past
from ..core.whitening import Whitener
from .workbench import Workbench

_OUTLIER = 4.5
"""In standard deviations. Gaussian noise passes this once in 150,000 samples."""

_SMALLEST_OUTLIER = 0.01
"""Over the output's standard deviation."""

EVIDENT = 3.5
"""The `dependence` above which something is left to model."""

_OWN_LAGS, _INPUT_LAGS, _CHANCE = 2, 6, 0.002
"""Unrelated signals pass one of the twelve tests about 3 % of the time."""

_LAGS = 12
_MOST_TESTED = 8000


def outliers(residual: Array, y: Array, inner: Iterable[Array] = ()) -> Array:
    """Where the residual is far larger than is usual overall, nearby in time, and at similar outputs.

    A model's own errors gather in time or at some outputs, most of all the extreme ones, and at the extremes of the
    `inner` signals that enter its curves. Outliers do not, but for gross ones, which may come in bursts.
    """
    from scipy.ndimage import median_filter

    known = np.flatnonzero(~np.isnan(residual))
    found = np.zeros(len(residual), bool)
    if len(known) < 30:
        return found
    error, predicted = residual[known], (y - residual)[known].real
    size = np.abs(error - np.median(some_of(error.real)))
    usual, spread = np.median(some_of(size)), predicted.std()
    suspect = size > max(_OUTLIER * MEDIAN_TO_STD * usual, _SMALLEST_OUTLIER * spread)
    if suspect.any():
        order = np.argsort(predicted)
        gross = size > max(spread, _OUTLIER**2 * usual)
        suspect &= gross | (size > _OUTLIER * median_filter(size, 11, mode="mirror"))
        suspect[order] &= size[order] > _OUTLIER * median_filter(size[order], 11, mode="mirror")
        extreme = np.concatenate([order[:5], order[-5:]])
        suspect[extreme] &= size[extreme] > 0.3 * np.abs(predicted[extreme] - np.median(predicted))
        for order in (np.argsort(np.abs(x[known]) if np.iscomplexobj(x) else x[known]) for x in inner):
            extreme = np.concatenate([order[:8], order[-8:]])
            suspect[extreme] &= size[extreme] > 1.5 * spread
    found[known[suspect]] = True
    return found


def leave_out(bench: Workbench, excluded: Array) -> None:
    """Make gaps of these samples, given with a row for each output and the records end to end, and of no others."""
    bench.records = with_gaps(bench.measured, excluded)
    bench.forget()


def inflation(residual: Array) -> float:
    """Σ|ρ[k]|² over all lags, less what chance gives: how many samples are worth one independent sample."""
    count = max(int(np.count_nonzero(~np.isnan(residual))), 1)
    products = np.abs(lag_products(residual[: 8 * _MOST_TESTED], max(min(count // 8, 400), 2)))
    squares = (products[1:] / (products[0] or 1)) ** 2
    total = 1 + 2 * squares[squares > 9 / count].sum()
    return float(1 + 2 * squares[squares > 4 * total / count].sum()) if total > 1.2 else 1.0


def surprise(signal: Array) -> float:
    """N·log of the variance that the signal's own past leaves unexplained: −2·log-likelihood, but for a constant."""
    whitener = Whitener.estimated([signal - np.nanmean(signal)])
    return float(-2 * np.count_nonzero(~np.isnan(signal)) * np.log(abs(whitener.table[-1, 0])))


def anticipates(u: Array, y: Array) -> bool:
    """Whether u or |u| helps to predict y beyond y's own past, by F tests of their first few lags (Granger, 1969).

    No search precedes these regressions, so they keep their level on the shortest records.
    """
    from scipy.special import fdtrc

    past, added = _OWN_LAGS, np.arange(1, _INPUT_LAGS + 1)
    for x in (u,) if np.iscomplexobj(u) else (u, np.abs(u)):
        equations = regression(with_whole_past(y, past), (y, 1, past), (x, 0, len(added)))
        if (freedom := equations.samples - past - 1 - added)[-1] > 0 and equations.energy:
            costs, halves = equations.nested_costs(np.arange(-1, past + len(added)))[past:], 1 + np.iscomplexobj(y)
            if fdtrc(halves * added, halves * freedom, (costs[0] / costs[1:] - 1) * freedom / added).min() < _CHANCE:
                return True
    return False


def dependence(residual: Array, u: Array, y: Array) -> float:
    """The strongest evidence, in standard deviations, that the residual or its size depends on the input.

    The whitened residual is regressed on lags of powers of the input and of the prediction, and on products of
    the input's lags.
    """
    residual, u, y = residual[:_MOST_TESTED], u[:_MOST_TESTED], y[:_MOST_TESTED]
    white = Whitener.estimated([residual]).whitened(residual)[_LAGS:]
    if np.count_nonzero(~np.isnan(white)) < 8 * _LAGS:
        return 0.0
    predicted = np.nan_to_num(y - residual)
    predicted /= rms(predicted) or 1

    def lagged(signal: Array, count: int = _LAGS) -> Array:
        return np.array([signal[_LAGS - lag : len(signal) - lag] for lag in range(count)])

    inputs, outputs = lagged(u), lagged(predicted, 4)
    pairs = np.array([inputs[i] * inputs[i + gap] for i in range(2, 8) for gap in (1, 2)])
    shapes = np.array([np.abs(outputs[0]), *(outputs[0] * outputs), *(outputs[0] ** 2 * outputs)])
    sizes = np.concatenate([np.abs(inputs[::2]), np.abs(outputs), outputs[:1]])
    tests = [(inputs, white), (np.abs(inputs), white), (pairs, white), (shapes, white), (sizes, np.abs(white))]
    return max(_evidence(rows, target) for rows, target in tests)


def _evidence(rows: Array, target: Array) -> float:
    """The chi-square statistic of a regression, as a standard normal deviate (Wilson and Hilferty, 1931)."""
    equations = NormalEquations(len(rows))
    equations.add(rows - rows.mean(axis=1, keepdims=True), target - np.nanmean(target))
    explained = equations.samples * (1 - equations.cost(equations.solve()) / (equations.energy or np.inf))
    spread = 2 / (9 * len(rows))
    return float((np.cbrt(explained / len(rows)) - 1 + spread) / np.sqrt(spread)) if equations.energy else 0.0
