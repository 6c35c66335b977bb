"""Lower the output error of a model that kernel CCA has left plainly short of what the record allows.

Where a curve is nearly flat, noise hides what its inverse must undo, and only a Gaussian input then leaves the
filter unbiased. And a kernel of one width follows neither jumps nor long tails.
"""

import numpy as np

from ....blocks import FIR, Affine, Curve
from ....blocks.arrays import Array
from ...core.least_squares import NormalEquations
from ...core.regressors import lags
from ..nonparametric.cells import Points
from ..nonparametric.chains import ChainRun
from ..nonparametric.condensing import smooth_curve
from ..nonparametric.lag_vectors import LagVectors
from ..nonparametric.refinement import refined
from .canonical import Pairs
from .forward import Forward
from .grids import evaluated
from .models import filtered
from .screening import without_outliers

_BINS_PER_DEVIATION = 32
_LEAST_NOISE = 1e-8
_STEP = 1e-4
_ROWS = 4096
_CAP = 0.5
"""In standard deviations of y."""


def is_improvable(model: Forward, given: Pairs) -> bool:
    """Whether the errors follow the curve's input or a change of a Wiener filter, or that input has a wide gap."""
    u, error = model.match.of_u(np.concatenate([u for u, _ in given])), np.concatenate(model.errors)
    is_known = ~np.isnan(error)
    error[~is_known] = 0
    if isinstance(model.rest, FIR):
        carried_back = filtered(np.trim_zeros(model.rest.coefficients, "f"), error[::-1])[::-1]
        return _curve_misfits(u[: len(u) - model.delay], carried_back[model.delay :])
    r = np.concatenate(model.inner)
    if _curve_misfits(r[is_known], error[is_known]):
        return True
    slope = (evaluated(model.rest, r + _STEP) - np.concatenate(model.outputs)) * (is_known / _STEP)
    length, delay = len(model.match.h), model.delay
    gain = _filter_gain(u[: len(u) - delay], slope[delay:], error[delay:], length)
    return _is_beyond_chance(gain, length, error @ error / np.count_nonzero(is_known))


def _is_beyond_chance(gain: float, unknowns: int, noise: float) -> bool:
    return bool(gain > (unknowns + 6 * np.sqrt(unknowns) + 30) * max(noise, _LEAST_NOISE))


def _curve_misfits(x: Array, error: Array) -> bool:
    """Whether x, whose deviation is about 1, has a gap that wide, or the error's mean varies along it."""
    bins = ((x - x.min()) * _BINS_PER_DEVIATION).astype(int)
    counts, sums, noise = np.bincount(bins), np.bincount(bins, error), error.var()
    if np.diff(np.flatnonzero(counts)).max(initial=0) > _BINS_PER_DEVIATION:
        return True
    for joined in (1, 4):
        count, total = (np.add.reduceat(it, np.arange(0, len(it), joined)) for it in (counts, sums))
        if _is_beyond_chance(np.sum(total**2 / np.maximum(count, 1)), int(np.count_nonzero(count)), noise):
            return True
    return False


def _filter_gain(u: Array, slope: Array, error: Array, length: int) -> float:
    """What a Gauss-Newton step in the filter would take from Σ error². The curvature comes from a few of the rows."""
    step = len(u) // max(_ROWS, 20 * length) + 1
    rows = lags(u, 0, length, length - 1, len(u))[:, ::step] * slope[length - 1 :: step]
    equations = NormalEquations(length)
    equations.gram = step * rows @ rows.T
    equations.moment = np.correlate(u, (slope * error)[length - 1 :])[::-1]
    return float(equations.moment @ equations.solve_with_ridge(1e-4))


def refined_model(model: Forward, given: Pairs, outliers: list[Array]) -> tuple[Forward, list[Array]]:
    """The refined model and its outliers, given the first model's.

    A curve that rounds a jump mistakes the samples beside it for outliers. So a second start keeps all those that
    err by less than the model's range, and wins if it gains more than bending to three outliers would.
    """

    def errors(fit: Forward) -> list[Array]:
        return [np.abs(fit.match.of_y(y) - output) for (_, y), output in zip(given, fit.outputs, strict=True)]

    span = np.ptp(np.concatenate(model.outputs))
    gross = [indices[error[indices] > span] for indices, error in zip(outliers, errors(model), strict=True)]
    starts = [outliers] if all(map(np.array_equal, gross, outliers)) else [outliers, gross]
    fits = [without_outliers(lambda pairs: (_refined(model, pairs), []), given, start) for start in starts]
    costs = [np.nansum(np.minimum(np.concatenate(errors(fit)), _CAP) ** 2) for fit, *_ in fits]
    best, _, outliers = fits[-1] if costs[-1] < costs[0] - 3 * _CAP**2 else fits[0]
    return best, outliers


def _refined(model: Forward, given: Pairs) -> Forward:
    """The model after the nonparametric cascades' refinement, unless that fits worse. Its units are kept."""
    match = model.match
    pairs = [(match.of_u(u), match.of_y(y)) for u, y in given]
    if isinstance(model.rest, FIR):
        start = {"static": match.g, "linear": (linear := FIR(model.rest.coefficients[model.delay :]))}
    else:
        start = {"linear": (linear := FIR(match.h)), "static": model.rest}
    rows = LagVectors.of(pairs, len(linear.coefficients), model.delay)
    some = rows.sample
    before = ChainRun(start, some)

    def regress(name: str, points: Points) -> Curve:
        return smooth_curve(name, points, is_first=match.structure == "hammerstein")

    chain = refined(start | {"static": regress(*next(before.partial_residuals()))}, rows, regress, ["static"])
    after = ChainRun(chain, some)
    if after.errors.var() > 1.1 * before.errors.var():
        return model
    gain, shift = np.polyfit(some.of_rows(after.signals[1]), some.of_rows(before.signals[1]), 1)
    if isinstance(model.rest, FIR):
        return Forward.fitted(match._replace(g=chain["static"].transformed(outer=Affine(gain, shift))), pairs)
    curve = chain["static"].transformed(Affine(1 / gain), Affine(1, after.errors.mean()))
    return Forward.fitted(match._replace(h=gain * chain["linear"].coefficients), pairs, curve)
