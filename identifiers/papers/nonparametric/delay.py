"""Place a filter of a given length over the lags at which the input acts."""

from collections.abc import Callable
from functools import cache

import numpy as np

from ....blocks.arrays import Array
from ...core.influence import influences
from ...core.regressors import regression

_SEARCHED = 2**16


def influence(u: Array, y: Array) -> Array:
    """The strongest of the `influences` at every lag. Negative lags count from the end."""
    u, y = u[:_SEARCHED], y[:_SEARCHED]
    return np.asarray(influences(u, y, np.r_[0 : len(u), -len(u) : 0]).max(axis=0))


def first_lag(u: Array, y: Array, length: int) -> int:
    """Where u's influence on y seems to begin, within `length` lags of its peak; 0 if it has none."""
    strength = influence(u, y)
    half, significant = len(strength) // 2, chance_influence(strength)
    strength = np.roll(strength, half)
    peak = int(np.argmax(strength))
    if strength[peak] < significant:
        return 0
    nearby = np.arange(max(peak - length + 1, 0), peak + 1)
    if influence(u, u)[1:half].max() > 0.1 * min(len(u), _SEARCHED):  # not whitened, so the peak is smeared or echoed
        return int(min(nearby[:: -(length // 8 + 1)] - half, key=lambda lag: _unexplained(u, y, lag, length)))
    # A level that changes during the record seems to act at every lag, so the onset must stand above that.
    background = max(np.median(strength.take(nearby[0] - np.arange(1, 33), mode="wrap")) - 3, 0)
    least = np.clip((np.sqrt(significant) + np.sqrt(background)) ** 2, 3e-3 * strength[peak], strength[peak])
    return int(nearby[np.argmax(strength[nearby] >= least)] - half)


def best_fitting_lag(lag: int, error: Callable[[int], float], rows: int, most_steps: int) -> int:
    """Correct a `first_lag` by the `error` of whole fits, since influence can be faint, or smeared by the input.

    No delay is preferred to a delay, and a short lead to a long one, unless the fit is plainly worse.
    """
    error, plainly = cache(error), max(0.98 - 30 / rows, 0.5)
    if error(lag) > plainly * error(0):
        lag = 0
    for _ in range(most_steps):
        if (error(lag) > plainly * error(lag + 1)) if lag < 0 else (error(lag + 1) < plainly * error(lag)):
            lag += 1
        elif lag > 0 and error(lag - 1) < plainly * error(lag):
            lag -= 1
        else:
            break
    return lag


def chance_influence(strength: Array) -> float:
    """A level that `influence` all but never reaches by chance, at any of its lags."""
    return float(30 + 2 * np.log(len(strength)))


def _unexplained(u: Array, y: Array, lag: int, length: int) -> float:
    """The mean square that remains of y after a regression on u and u², from this lag on."""
    u, y = (u[:_SEARCHED], y[:_SEARCHED]) if lag >= 0 else (u[-lag:_SEARCHED], y[:_SEARCHED][:lag])
    equations = regression(y, (u, max(lag, 0), length), (u**2, max(lag, 0), length))
    return (
        equations.cost(equations.solve()) / rows
        if (rows := equations.samples) > max(4 * length, len(y) / 10)
        else np.inf
    )
