"""The per-sample equations of adaptive kernel CCA: a linear RLS and a kernel RLS that teach each other.

Signals are standardised. `state` is a `Coupled` as a plain tuple, and `settings` holds the figures named below
after the standardisers.
"""

from typing import Any, NamedTuple

import numpy as np

from ....blocks.arrays import Array, Sample
from ....blocks.compiling import borrowed
from ...online.base import State
from ...online.covariance import FORGETTING, recursive_least_squares
from ...online.glitches import believable, is_in_doubt
from ...online.vectors import dot, shift
from .diagnosis import largest_error
from .filters import U_GAIN, Y_GAIN, restored, standardised
from .recursions import Filter, evaluate, learn, slope_of_line

WIENER, DELAY, CHANNEL_DELAY, LEAD_IN, PATIENCE, LEAST_GAIN, REFINES, FIRST_MEMORY, FINAL_FORGETTING = range(4, 13)
BETA, CENTRE, STEPS, SEEN, AGE, STILL, FORWARD, MISS = range(13, 21)
"""The scale of the solutions; the mean of the filter's signal; samples learned from, seen, seen in this record, and
since u last moved; the inner signal as the input now gives it; and the recent mean size of the output's error."""

_Y_MEAN, _INNER_MEAN, _Y_VARIANCE, _INNER_VARIANCE, _COVARIANCE, _ERROR_POWER, FIGURES = range(21, 28)
"""The refinement's running moments."""

_LARGEST_INNER = 1e4
_MISS_GAIN, _MOMENT_GAIN = 0.03, 0.01

_MISTRUSTED = 1 / 6
"""The share of y's variance in the errors, at which the forward curve's slopes count for nothing."""


class Coupled(NamedTuple):
    """The arrays of the state. Those of an RLS are its figures, its covariance, and rows: weights, regressor, work."""

    curve_figures: Array
    curve_table: Array
    curve_pairs: Array
    forward_figures: Array
    forward_table: Array
    forward_pairs: Array
    filter_figures: Array
    filter_covariance: Array
    filter_rows: Array
    channel_figures: Array
    channel_covariance: Array
    channel_rows: Array
    metric: Array
    """The filter signal's covariance in the warm-up, and below it the filter that the warm-up suggested."""
    past: Array
    """Rows of recent samples, newest first: u, y, and the inner signal as the input gave it."""
    ring: Array
    """A ring of u, y and both estimates of the inner signal."""


# Where each recursion's arrays begin in the plain tuple, and where the others lie.
_CURVE, _FORWARD_CURVE, _FILTER, _CHANNEL, _METRIC = range(0, 15, 3)
_FILTER_ROWS, _CHANNEL_ROWS, _PAST, _RING = _FILTER + 2, _CHANNEL + 2, _METRIC + 1, _METRIC + 2


def _three(arrays: Any) -> Filter:
    """A recursion's arrays, borrowed so that passing them on counts no references."""
    return borrowed(arrays[0]), borrowed(arrays[1]), borrowed(arrays[2])


def forward(settings: Array, state: Any, past: Array, u: float) -> tuple[float, float]:
    """The inner signal and the output for this input. `past` holds earlier inputs, or for Hammerstein inner samples."""
    wiener = settings[WIENER] > 0
    weights = borrowed(state[_FILTER_ROWS] if wiener else state[_CHANNEL_ROWS])[0]
    curve = _three(state[_FORWARD_CURVE:_FILTER] if wiener else state[_CURVE:_FORWARD_CURVE])
    delay, length = int(settings[DELAY if wiener else CHANNEL_DELAY]), len(weights) - 1
    centre, direct = settings[CENTRE] * wiener, 0.0 if delay else weights[0]
    total = weights[length] * (settings[REFINES] if wiener else 1.0)
    for i in range(0 if delay else 1, length):
        total += weights[i] * (past[delay + i - 1] - centre)
    inner = (total + direct * (u - centre)) / settings[BETA]
    value = evaluate(curve, inner if wiener else u)
    if wiener:
        return inner, value
    return value / settings[BETA], total + direct * value / settings[BETA]


def output(settings: Array, state: State, x: Sample) -> Sample:
    """The forward model's output."""
    past = borrowed(state[_PAST])[0 if settings[WIENER] else 2]
    settings[FORWARD], y = forward(settings, state, past, standardised(settings, U_GAIN, x[0]))
    return restored(settings, y)


def advance(settings: Array, state: Any, x: Sample, prediction: Sample) -> None:
    """One step of the coupled regressions, and one of the block that they hold only as an inverse.

    The recursions keep their unnormalised solutions, and only their outputs are divided by β. A refined filter
    learns from the output's error instead of from g, and its own constant stands in for the running centre.
    """
    curve, forward_curve = _three(state[_CURVE:_FORWARD_CURVE]), _three(state[_FORWARD_CURVE:_FILTER])
    rls, past, ring = _three(state[_FILTER:_CHANNEL]), borrowed(state[_PAST]), borrowed(state[_RING])
    u, y = standardised(settings, U_GAIN, x[0]), standardised(settings, Y_GAIN, x[1])
    prediction = standardised(settings, Y_GAIN, prediction)
    doubted = is_in_doubt(settings, (u, y), y)
    y = y if doubted else _screened(settings, y, prediction)
    _remember(settings, past, ring, u, y, 0.0 if doubted else prediction)
    weights, metric, refines = rls[2][0], borrowed(state[_METRIC]), settings[REFINES] > 0
    wiener, delay, length = settings[WIENER] > 0, int(settings[DELAY]), len(weights) - 1
    needed = length + delay if wiener else max(length, delay + 1)
    if doubted or y != y or settings[AGE] < needed or settings[STILL] > settings[PATIENCE]:
        return
    row, z = (past[0, delay:], y) if wiener else (past[1], past[0, delay])
    settings[STEPS] += 1
    if not refines:
        gain = max(1 / (settings[STEPS] + settings[LEAD_IN]), settings[LEAST_GAIN])
        settings[CENTRE] += gain * (row[0] - settings[CENTRE])
    leading = settings[STEPS] <= settings[LEAD_IN]
    h, linear = (metric[length], 0.0) if leading else (weights, refines * weights[length] / settings[BETA])
    for i in range(length):
        linear += h[i] * (row[i] - settings[CENTRE]) / settings[BETA]
    kernel = min(max(evaluate(curve, z) / settings[BETA], -_LARGEST_INNER), _LARGEST_INNER)
    instant = int(settings[SEEN]) - 1 - (0 if wiener else delay)
    ring[instant % len(ring), 3] = kernel if wiener else linear
    target, slope, error = linear if leading or refines else (linear + kernel) / 2, 1.0, 0.0
    if refines and not leading:
        slope, error = _tangent(settings, forward_curve, linear, y, prediction)
        memory = settings[FIRST_MEMORY] + settings[STEPS] / 2  # early targets came from a poor curve
        state[_FILTER][FORGETTING] = min(settings[FINAL_FORGETTING], 1 - 1 / memory)
    # The forward block comes second in one of these loops. Two calls would each be compiled in full.
    channel, inner = _three(state[_CHANNEL:_METRIC]), past[2, int(settings[CHANNEL_DELAY]) :]
    for second in range(2 - wiener):
        step = (channel, inner, 0.0, 1.0, y) if second else (rls, row, settings[CENTRE], slope, slope * target + error)
        _regress(*step)
    for second in range(1 + wiener):
        learn(forward_curve if second else curve, linear if second else z, y if second else target)
    settings[BETA] = 1.0 if leading else _norm(weights[:length], metric)


def _tangent(settings: Array, curve: Filter, inner: float, y: float, prediction: float) -> tuple[float, float]:
    """The forward curve's slope and error, both over its overall slope. They make a Gauss-Newton step of the filter.

    A curve that explains little has slopes that mislead, and would hold the filter where it is. So its slope gives way
    to the overall one as the errors grow, and never has the other sign.
    """
    gain = max(1 / (settings[STEPS] - settings[LEAD_IN]), _MOMENT_GAIN)
    y_swing, swing, error = y - settings[_Y_MEAN], inner - settings[_INNER_MEAN], y - prediction
    for i, sample in enumerate((y, inner, y_swing * y_swing, swing * swing, y_swing * swing, error * error)):
        settings[_Y_MEAN + i] += gain * (sample + 1e-30 - settings[_Y_MEAN + i])
    overall = np.copysign(np.sqrt(settings[_Y_VARIANCE] / settings[_INNER_VARIANCE]), settings[_COVARIANCE])
    slope = max(slope_of_line(curve, inner) / overall, 0.0)
    mistrust = min(settings[_ERROR_POWER] / (_MISTRUSTED * settings[_Y_VARIANCE]), 1.0)
    return slope + mistrust * (1 - slope), error / overall


def _screened(settings: Array, y: float, prediction: float) -> float:
    """y, or a gap if it is an outlier. Each outlier raises the limit by a fifth, so a lasting change gets through."""
    miss, limit = abs(y - prediction), largest_error(1.25 * settings[MISS], abs(prediction), 1.0)
    if y == y:
        settings[MISS] += _MISS_GAIN * (min(miss, limit) - settings[MISS])
    return y if miss <= limit else np.nan


def _remember(settings: Array, past: Array, ring: Array, u: float, y: float, prediction: float) -> None:
    """Move the signals on by a sample. Among the past outputs, a gap takes the value that was predicted."""
    settings[STILL] = settings[STILL] + 1 if u == past[0, 0] else 0
    newest = (u, y if y == y else prediction, settings[FORWARD])
    for i in range(3):
        shift(past[i], newest[i])
    now = int(settings[SEEN]) % len(ring)
    ring[now, 0], ring[now, 1], ring[now, 2], ring[now, 3] = believable(settings, u), y, settings[FORWARD], np.nan
    settings[SEEN] += 1
    settings[AGE] += 1


def _norm(weights: Array, metric: Array) -> float:
    """β: the size of the filter's output, were its signal as in the warm-up."""
    power = 0.0
    for i in range(len(weights)):
        power += weights[i] * dot(metric[i], weights)
    return float(max(np.sqrt(power), 1e-6))


def _regress(rls: Filter, signal: Array, centre: float, weight: float, target: float) -> None:
    """One RLS step of the target on the start of the signal, less its centre, and on 1, both times the weight."""
    figures, covariance, rows = _three(rls)
    weights, regressor = rows[0], rows[1]
    for i in range(len(regressor) - 1):
        regressor[i] = weight * (signal[i] - centre)
    regressor[-1] = weight
    error = target - dot(weights, regressor)
    recursive_least_squares(figures, covariance, rows[2], weights, regressor, error)


def follow(p: tuple[Array, State], s: Array, x: Sample) -> Sample:
    """The forward model's output for another signal, whose past is in `s`."""
    return restored(p[0], forward(p[0], p[1], s, standardised(p[0], U_GAIN, x))[1])


def advance_follower(p: tuple[Array, Any], s: Array, x: Sample, y: Sample) -> None:
    """Keep what `follow` needs of that signal."""
    u = standardised(p[0], U_GAIN, x)
    shift(s, u if p[0][WIENER] else evaluate(p[1][_CURVE:_FORWARD_CURVE], u) / p[0][BETA])
