"""Recursive least squares that can take back a false sample of u.

While an input in doubt is in the regressor, it is on trial: the recursion goes on as ever, and the estimate from before
is kept beside it. The input is false if it raises the least sum of squares far more than the earlier estimate errs
without it. So a true sample costs nothing, however large it is.
"""

import numpy as np

from ...blocks.arrays import Array, Sample
from ...blocks.compiling import copy_into
from .covariance import PEAK, recursive_least_squares
from .glitches import acts_yet, believable, settle, with_doubts
from .vectors import dot

_LENGTH, _AGE, _COST_WITH, _COST_WITHOUT, _USUAL_COST, _EARLIER_PEAK = range(3, 9)
"""After the covariance's figures: the filter's length; the trial's samples so far, and their cost with and without the
inputs in doubt; a sample's mean cost; and the covariance's peak before the trial."""

# The table's rows are the covariance, the covariance before the trial, and these.
_EARLIER_WEIGHTS, _TRIED_WEIGHTS, _WORK = range(-3, 0)

_CHANCE = 25
"""The cost, in usual ones, that noise alone may add to a trial."""


def with_trial(settings: Array, covariance: Array, u: Array, y: Array, length: int) -> tuple[Array, Array]:
    """The settings and the table of `learn_on_trial`, from those of `recursive_least_squares` and a warm-up."""
    table = np.zeros((2 * len(covariance) + 3, len(covariance)))
    table[: len(covariance)] = covariance
    return with_doubts(np.append(settings, [length, 0, 0, 0, 0, 0]), u, y, length), table


def _copy_rows(target: Array, source: Array) -> None:
    for i in range(source.shape[1]):
        copy_into(target[i], source[i])


def _cost_without(settings: Array, weights: Array, x: Array, y: Sample) -> float:
    """The squared error with the input's mean in place of the samples in doubt."""
    for i in range(len(x)):
        y -= weights[i] * (believable(settings, x[i]) if i < settings[_LENGTH] else x[i])
    return float((y * y.conjugate()).real)


def learn_on_trial(settings: Array, table: Array, weights: Array, x: Array, y: Sample, prediction: Sample) -> None:
    """One step of recursive least squares, for the regressor x whose newest input is x[0]. A NaN y is a gap."""
    left, size, cost = acts_yet(settings, x[0]), len(x), 0.0
    if settings[_AGE]:
        copy_into(weights, table[_TRIED_WEIGHTS])
        prediction = dot(weights, x)
    elif left:
        copy_into(table[_EARLIER_WEIGHTS], weights)
        _copy_rows(table[size:], table)
        settings[_COST_WITH], settings[_COST_WITHOUT], settings[_EARLIER_PEAK] = 0, 0, settings[PEAK]
    if y == y:
        cost = recursive_least_squares(settings, table[:size], table[_WORK], weights, x, y - prediction)
    if not left:
        settings[_AGE] = 0
        settings[_USUAL_COST] += 0.02 * (cost - settings[_USUAL_COST]) if cost else 0.0
        return

    settings[_AGE] += 1
    settings[_COST_WITH] += cost
    settings[_COST_WITHOUT] += _cost_without(settings, table[_EARLIER_WEIGHTS], x, y) if y == y else 0.0
    is_true = settings[_COST_WITH] <= 2 * settings[_COST_WITHOUT] + _CHANCE * settings[_USUAL_COST]
    copy_into(table[_TRIED_WEIGHTS], weights)
    if not is_true:
        copy_into(weights, table[_EARLIER_WEIGHTS])
    if left == 1:
        settle(settings, is_true and settings[_COST_WITHOUT] > 0)
        settings[_AGE] = 0
        if not is_true:
            _copy_rows(table, table[size:])
            settings[PEAK] = settings[_EARLIER_PEAK]
