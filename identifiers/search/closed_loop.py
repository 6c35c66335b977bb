"""Tell a record of a closed loop, and fit a plant that only the loop keeps stable."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...blocks import IIR, Offset
from ...blocks.arrays import Array
from ...graphs import Graph, series
from ..batch.candidate import Candidate
from ..batch.terms import as_prediction
from ..core.criterion import EXACT, SAMPLES_PER_UNKNOWN, Criterion
from ..core.delay import onset
from ..core.dependence import COLOURED, CONTROLLED, inflation, reaction
from ..core.filters import coefficients, filtered, static_gain
from ..core.influence import bridged, held_across
from ..core.preparation import stable_denominator
from ..core.regressors import lags, regression, with_whole_past
from ..core.whitening import Whitener
from .search import Search

_LAGS, _MOST_POLES, _ROUNDS = 16, 3, 5

_DIVERGES = 3
"""A pole counts as unstable if its mode would grow by e to this power over the record."""

_DECISIVE = 3
"""By how many parameters' cost an unstable model must beat the stable ones, since its free run is of no use."""

_NEARLY_EXACT = 1e-3
"""A mean squared error that a controller's law reaches on rounded logs, and a noisy plant's model does not."""

_INTEGRAL = 0.2
"""A model whose static gain is under this share of its first response inverts an integral action."""

_CONTROLLER_SIZE, _HIDDEN = 6, 0.05
"""The most coefficients of a controller's law, and the share of y that it may leave, as on noisy logs."""


def feedback_share(search: Search, linear: Candidate) -> float:
    """The strongest `reaction` of an input to what the linear model leaves of an output."""
    (inputs, outputs), shift = search.bench.joined, max(search.frame.shift, 0)
    if search.records.is_complex or linear.error <= EXACT or shift >= inputs.shape[1]:
        return 0.0
    pairs = list(zip(search.bench.residuals(linear), outputs, strict=True))
    return max(reaction(u[shift:], residual, y) for u in inputs for residual, y in pairs)


def inverts_a_controller(search: Search, linear: Candidate) -> bool:
    """Whether the linear model is −1/C for a P, PI or PID law C, by which u was computed from y.

    A plant can have that form too, so it takes an input that wanders, and either an exact fit or the sign of
    negative feedback together with integral action.
    """
    if not search.records.is_scalar or search.frame.shift > 0:
        return False
    (block,), error = linear.filters.values(), np.nanvar(search.bench.residuals(linear))
    (b, a), (u,) = coefficients(block), search.bench.joined.u
    if block.delay + search.frame.shift > 0 or len(b) - block.delay + len(a) > _CONTROLLER_SIZE or error > _HIDDEN:
        return False
    if np.count_nonzero(np.abs(b) > _HIDDEN * np.abs(b).max()) > max(len(a), 2):
        return False  # but for a lone integrator, such a law has no more poles than zeros
    signs = [b[block.delay] < 0, error < _NEARLY_EXACT]
    is_proportional = len(a) == np.count_nonzero(b) == 1 and signs[0] and error < EXACT / _NEARLY_EXACT
    has_integral = abs(static_gain(block)) < _INTEGRAL * abs(b[block.delay]) and any(signs)
    return bool((is_proportional or has_integral) and inflation(u) > COLOURED and computed_share(search) > CONTROLLED)


def computed_share(search: Search) -> float:
    """The least share of an input's innovation that the outputs explain. What they leave is what excites the plant."""
    inputs, outputs = search.frame.standard.records.joined()
    gaps, size = sum(0 * outputs), 3 + 5 * len(outputs)
    outputs = np.nan_to_num([*map(held_across, outputs, np.isnan(outputs))])
    each = (regression(u + gaps, (u, 1, 3), *((y, 0, 5) for y in outputs)) for u in inputs if u.any())
    return min(float(1 - costs[-1] / costs[3]) for costs in (it.nested_costs(np.arange(-1, size)) for it in each))


class _Predictor(NamedTuple):
    """A·y = B·u + level + noise."""

    score: float
    error: float
    b: Array
    a: Array
    level: float


def unstable_plant(search: Search, linear: Candidate) -> Graph | None:
    """A linear model with an unstable pole, if that predicts the records clearly better than any stable one."""
    if not search.records.is_scalar or linear.error <= EXACT:
        return None
    (u,), (y,) = search.bench.records.longest
    best = min(_predictors(u, y, search.feedback), default=None, key=lambda predictor: predictor.score)
    if best is None or not _diverges(best.a, len(u)) or not (search.feedback or best.error < EXACT / _NEARLY_EXACT):
        return None
    bench, stable = as_prediction(search.bench, linear)
    plain = bench.but(coloured=False, inflation=1.0)  # its mode lasts too, so an integrator pays nothing for that
    if best.score + _DECISIVE * bench.criterion.parameter_cost > plain.score(stable):
        return None
    return series(linear=IIR(best.b, best.a), output_offset=Offset(best.level / best.a.sum()))


def _diverges(a: Array, samples: int) -> bool:
    return bool(np.log(np.abs(np.roots(a)).max(initial=1.0)) * samples > _DIVERGES)


def _predictors(u: Array, y: Array, feedback: bool) -> Iterator[_Predictor]:
    """Fits of low order to the prediction error, unless the loop is open and a long ARX model is stable."""
    count, whole = min(_LAGS, len(u) // 12), bridged(y)
    if count < _MOST_POLES:
        return
    equations = regression(with_whole_past(y, count), (u, 0, count), (whole, 1, count))
    is_determined = equations.samples > SAMPLES_PER_UNKNOWN * count
    if is_determined and (feedback or equations.cost(equations.solve()) < EXACT * len(u)):
        latest = onset(equations, np.arange(count)[:, np.newaxis])
        for delay in range(max(latest - 1, 0), latest + 2):
            for poles in range(1, _MOST_POLES + 1):
                yield from (_predictor(u, y, whole, delay, length, poles) for length in {1, poles})


def _predictor(u: Array, y: Array, whole: Array, delay: int, length: int, poles: int) -> _Predictor:
    """Least squares on W/F·(A·y − B·u), where F is A with its unstable poles mirrored and W whitens what is left.

    The prefilter is taken from the round before. At the fixed point this is the prediction error of a stable
    predictor (Forssell and Ljung, 2000), which needs no run of the plant itself.
    """
    whitener, mirrored, start = np.ones(1), np.ones(1), min(delay + 3 * _LAGS, len(u) // 4 + delay + _MOST_POLES)
    counted = np.where(np.arange(len(y)) < start, np.nan, 0 * y)
    for _ in range(_ROUNDS):
        x, v, one = filtered(whitener, mirrored, np.array([u - u[0], whole - whole[0], np.ones(len(u))]))
        equations = regression(v + counted, (x, delay, length), (v, 1, poles), (one, 0, 1))
        solution = equations.projected(np.eye(length + poles + 2)[:, :-1]).solve()
        b, a = np.r_[np.zeros(delay), solution[:length]], np.r_[1, -solution[length:-1]]
        mirrored = stable_denominator(a)
        equation_error = filtered(a, 1, whole - whole[0]) - filtered(b, 1, u - u[0]) - solution[-1]
        residual = filtered(1, mirrored, equation_error) + counted
        noise = Whitener.estimated([residual])
        whitener = noise.table[-1] / noise.table[-1, 0]
    error = float(np.nanmean((whitener @ lags(residual, 0, len(whitener), len(whitener), len(u))) ** 2))
    score = Criterion(len(u) - start).score(error, length + poles + 1 + noise.order)
    return _Predictor(score, error, b, a, solution[-1] + a.sum() * whole[0] - b.sum() * u[0])
