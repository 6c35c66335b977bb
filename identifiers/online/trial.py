"""Recursive least squares that can take back a false sample of u.

While a suspect input is in the regressor, it is on trial: the recursion goes on as ever, and the estimate from before
is kept beside it. The input is false if it raises the least sum of squares far more than the earlier estimate errs
without it. So a true sample costs nothing, however large it is.
"""

import numpy as np

from ...blocks.arrays import Array, Sample
from ...blocks.compiling import copy_into
from .covariance import Forgetting, recursive_least_squares
from .glitches import believable, note_input, settle
from .struct import Struct
from .vectors import dot

_EARLIER_WEIGHTS, _TRIED_WEIGHTS, _WORK = range(-3, 0)
"""The table's last rows. Before them come the covariance, and the covariance from before the trial."""

_CHANCE = 25
"""The cost, in usual ones, that noise alone may add to a trial."""

_COST_GAIN = 0.02


class Trial(Struct):
    """The settings of `learn_on_trial`. A sample's cost is what it adds to the least sum of squares."""

    forgetting: Forgetting
    lagged: int  # the entries of the regressor that are inputs
    is_open: bool
    cost_with: float
    cost_without: float
    usual_cost: float
    earlier_peak: float


def trial_table(covariance: Array) -> Array:
    """The table of `learn_on_trial`."""
    return np.vstack([covariance, np.zeros((len(covariance) + 3, len(covariance)))])


def _copy_rows(target: Array, source: Array) -> None:
    for i in range(source.shape[1]):
        copy_into(target[i], source[i])


def _cost_without(trial: Trial, screen: Array, weights: Array, x: Array, y: Sample) -> float:
    """The squared error with the input's mean in place of the suspect samples."""
    for i in range(len(x)):
        y -= weights[i] * (believable(screen[i % (len(screen) - 1)], x[i]) if i < trial.lagged else x[i])
    return float((y * y.conjugate()).real)


def learn_on_trial(
    trial: Trial, screen: Array, table: Array, weights: Array, x: Array, y: Sample, prediction: Sample
) -> None:
    """One step of recursive least squares, for a regressor x that starts with the newest inputs. A NaN y is a gap."""
    left, size, cost = 0, len(x), 0.0
    for c in range(len(screen) - 1):
        left = max(left, note_input(screen[c], x[c]))
    if trial.is_open:
        copy_into(weights, table[_TRIED_WEIGHTS])
        prediction = dot(weights, x)
    elif left:
        copy_into(table[_EARLIER_WEIGHTS], weights)
        _copy_rows(table[size:], table)
        trial.cost_with, trial.cost_without, trial.earlier_peak = 0.0, 0.0, trial.forgetting.peak_energy
    if y == y:
        cost = recursive_least_squares(trial.forgetting, table[:size], table[_WORK], weights, x, y - prediction)
    trial.is_open = left > 1
    if not left:
        trial.usual_cost += _COST_GAIN * (cost - trial.usual_cost) if cost else 0.0
        return

    trial.cost_with += cost
    trial.cost_without += _cost_without(trial, screen, table[_EARLIER_WEIGHTS], x, y) if y == y else 0.0
    is_true = trial.cost_with <= 2 * trial.cost_without + _CHANCE * trial.usual_cost
    copy_into(table[_TRIED_WEIGHTS], weights)
    if not is_true:
        copy_into(weights, table[_EARLIER_WEIGHTS])
    if left == 1:
        for c in range(len(screen) - 1):
            settle(screen[c], is_true and trial.cost_without > 0)
        if not is_true:
            _copy_rows(table, table[size:])
            trial.forgetting.peak_energy = trial.earlier_peak
