"""What a residual says: how coloured it is, whether it still depends on the input, and whether the input does on it."""

import numpy as np

from ...blocks.arrays import Array, rms
from .criterion import SAMPLES_PER_UNKNOWN
from .influence import held_across, lag_products
from .least_squares import NormalEquations
from .regressors import lags, regression, with_whole_past
from .whitening import Whitener

EVIDENT, PLAIN = 3.5, 7.0
"""The `dependence` above which something is left to model, and above which that is more than a trifle."""

TINGED, COLOURED = 1.03, 1.2
"""The `inflation` from which a model may lack a mode, and from which a noise model is worth trying."""

_OWN_LAGS, _INPUT_LAGS, _CHANCE = 2, 6, 0.002
"""Unrelated signals pass one of the twelve tests about 3 % of the time."""

_MOST_ALIKE = 25
"""The most samples of `initial` that count as one, about half of those usually given."""

_LAGS, _SAMPLES_PER_LAG = 12, 8
"""A test looks at so many lags, and with fewer samples for each it is not made."""

MOST_TESTED = 8000

_SETPOINT_SHARE, _MOVE = 0.03, 6
"""An input's innovations are put down to a setpoint or a test signal if they are among this share of the largest, or
so many times the median."""

CONTROLLED = 0.5
"""The `reaction` that nothing but a controller gives."""

_LATER, _SURELY = 0.02, 6.0
"""The least share of the input's innovation that earlier samples of y's noise must explain, and by how many
standard deviations."""


DWELL = 12
"""Inputs of a longer `dwell` are slow: single samples no longer tell their delays, or one from another."""

_SURE, _LIKELY = 3.0**2, 2.0**2
"""Squared correlations, over their variance. Sure ones show that a residual is coloured, and likely ones then count."""


def inflation(residual: Array) -> float:
    """Σ|ρ[k]|² over all lags, less what chance gives: how many samples are worth one independent sample."""
    count = max(int(np.count_nonzero(~np.isnan(residual))), 1)
    products = np.abs(lag_products(residual[: 8 * MOST_TESTED], max(min(count // 8, 400), 2)))
    squares = (products[1:] / (products[0] or 1)) ** 2
    total = 1 + 2 * squares[squares > _SURE / count].sum()
    return float(1 + 2 * squares[squares > _LIKELY * total / count].sum()) if total > COLOURED else 1.0


def slow_noise(sizes: Array, residuals: Array) -> Array:
    """For each output, the deviation of the white noise that would say as little of a starting state."""
    return np.asarray(sizes * np.sqrt([min(inflation(row), _MOST_ALIKE) for row in residuals]))


def deviance(signal: Array) -> float:
    """N·log of the variance that the signal's own past leaves unexplained: −2·log-likelihood, but for a constant."""
    whitener = Whitener.estimated([centred := signal - np.nanmean(signal)]).or_skipping(centred)
    return float(-2 * np.count_nonzero(~np.isnan(signal)) * np.log(abs(whitener.table[-1, 0])))


def dwell(inputs: Array) -> float:
    """The most samples for which an input stays alike: those between its moves, or those that count as one."""
    moves = np.count_nonzero(np.diff(inputs), axis=1).clip(1)
    return float(max(inputs.shape[1] / moves.min(), *(inflation(u - u.mean()) for u in inputs)))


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


def reaction(u: Array, residual: Array, y: Array) -> float:
    """The share of u's innovation that follows y's noise, as a controller's output does; 0 if chance would explain it.

    Both y and a model's residual must predict u beyond u's own past. A plant's feedthrough shows in y alone, and the
    error of a linear model of a curve in the residual alone. A minor share counts only if it is from earlier samples.
    """
    u, own, added = u[:MOST_TESTED] - u.mean(), min(2 * _LAGS, len(u) // 12), 4
    if own < added:
        return 0.0
    weights = regression(u, (u, 1, own)).solve_with_ridge()
    innovations = np.abs(u[own:] - weights[:-1] @ lags(u, 1, own, own, len(u)) - weights[-1])
    usual, large = np.quantile(innovations, [0.5, 1 - _SETPOINT_SHARE])
    steady = np.where(np.pad(innovations > min(large, _MOVE * usual), (own, 0)), np.nan, u)

    def shares(signal: Array) -> tuple[float, float]:
        known = np.nan_to_num(held_across(signal, np.isnan(signal)))  # a bridge would see the future
        equations = regression(steady + 0 * signal, (u, 1, own), (known, 0, added))
        if equations.samples < SAMPLES_PER_UNKNOWN * own or not equations.energy:
            return 0.0, 0.0
        costs = equations.nested_costs(np.r_[-1:own, own + added - 1 : own - 1 : -1]) + 1e-8 * equations.energy
        later = 1 - costs[-2] / costs[own]
        is_sure = later > _LATER and deviate(later * equations.samples, added - 1) > _SURELY
        return 1 - costs[-1] / costs[own], later * is_sure

    whole, later = shares(residual[: len(u)])
    whole = min(whole, shares(y[: len(u)])[0]) if later or whole > CONTROLLED else 0.0
    return whole if whole > CONTROLLED else min(whole, later)


def dependence(residual: Array, u: Array, predicted: Array, of_size: bool = False) -> float:
    """The strongest evidence, in standard deviations, that a real residual depends on the input, or that its size does.

    The whitened residual is regressed on lags of powers of the input and of the prediction, and on products of
    the input's lags.
    """
    residual, u, predicted = residual[:MOST_TESTED], u[:MOST_TESTED], np.nan_to_num(predicted[:MOST_TESTED])
    white = Whitener.estimated([residual]).or_skipping(residual).whitened(residual)[_LAGS:]
    if np.count_nonzero(~np.isnan(white)) < _SAMPLES_PER_LAG * _LAGS:
        return 0.0
    inputs = lags(u, 0, _LAGS, _LAGS, len(u))
    outputs = lags(predicted / (rms(predicted) or 1), 0, 4, _LAGS, len(u))
    if of_size:
        return explained(np.concatenate([np.abs(inputs[::2]), np.abs(outputs), outputs[:1]]), np.abs(white))
    pairs = np.array([inputs[i] * inputs[i + gap] for i in range(2, 8) for gap in (1, 2)])
    shapes = np.array([np.abs(outputs[0]), *(outputs[0] * outputs), *(outputs[0] ** 2 * outputs)])
    return max(explained(rows, white) for rows in (inputs, np.abs(inputs), pairs, shapes))


def distortion(residual: Array, u: Array, predicted: Array) -> float:
    """The same for a complex residual, which is regressed on the terms of a generalised memory polynomial."""
    u, predicted = u[:MOST_TESTED], np.nan_to_num(predicted[:MOST_TESTED])
    residual, reach = residual[2 * _LAGS : MOST_TESTED], (0, 2 * _LAGS, 2 * _LAGS, len(u))
    if np.count_nonzero(~np.isnan(residual)) < _SAMPLES_PER_LAG * 2 * _LAGS:
        return np.inf
    terms = [lags(x * np.abs(x) ** power, *reach) for x in (u, predicted) for power in (1, 2)]
    crossed = [predicted[2 * _LAGS :] * lags(np.abs(x) ** 2, *reach) for x in (u, predicted)]
    return max(explained(rows, residual) for rows in (lags(u, *reach), *terms, *crossed))


def explained(rows: Array, target: Array, removed: int = 0) -> float:
    """How far the regression of the target on the rows is beyond chance, in standard deviations.

    So many other regressors have been `removed` from both.
    """
    equations = NormalEquations(len(rows), target.dtype.type)
    equations.add(rows - rows.mean(axis=1, keepdims=True), target - np.nanmean(target))
    if not equations.energy:
        return 0.0
    share = 1 - equations.cost(equations.solve()) / equations.energy
    halves = 1 + np.iscomplexobj(target)
    return deviate(halves * (equations.samples - removed) * share, halves * len(rows))


def deviate(chi_square: float, freedom: int) -> float:
    """A chi-square statistic as a standard normal deviate (Wilson and Hilferty, 1931)."""
    spread = 2 / (9 * freedom)
    return float((np.cbrt(chi_square / freedom) - 1 + spread) / np.sqrt(spread))
