"""The per-sample equations of adaptive kernel CCA: a linear RLS and a kernel RLS that teach each other.

Signals are standardised. `state` is a `Coupled` as a plain tuple, and `settings` holds `Settings`.
"""

from typing import Any, NamedTuple

import numpy as np

from ....blocks.arrays import Array, Sample
from ....blocks.compiling import borrowed
from ...online.covariance import recursive_least_squares
from ...online.excitation import Rest, is_acting
from ...online.glitches import believable, is_suspect
from ...online.learner import State
from ...online.struct import Struct
from ...online.vectors import dot, shift
from .filters import Units, restored, standardised
from .recursions import Filter, evaluate, learn, slope_of_line

_LARGEST_INNER = 1e4
_ERROR_GAIN, _MOMENT_GAIN = 0.03, 0.01

_OWN_PULL = 0.1
"""How far a broken line g may draw its own target from the filter's output, or it would keep a wrong extrapolation."""

_MEAN_TO_STD, _FAR = 1.25, 6
"""A Gaussian's standard deviation over its mean distance from the centre, and the deviations that no noise reaches."""

_UNRELIABLE = 1 / 6
"""The share of y's variance in the errors, at which the forward curve's slopes count for nothing."""


class Moments(Struct):
    """The running moments of y, the inner signal and the output's error."""

    y_mean: float
    inner_mean: float
    y_variance: float
    inner_variance: float
    covariance: float
    error_power: float


class Settings(Units):
    """The constants and the running figures."""

    wiener: bool
    refines: bool  # the filter learns from the output's error
    screens: bool
    delay: int
    channel_delay: int
    lead_in: int  # the steps whose targets come from the warm-up's filter
    memory: int  # the samples for which a move of u is learned from
    least_gain: float
    first_memory: float
    final_forgetting: float
    beta: float  # the scale of the solutions
    centre: float  # the mean of the filter's signal
    steps: int
    seen: int
    age: int  # the samples seen in this record
    forward: float  # the inner signal as the input now gives it
    usual_error: float
    moments: Moments
    rest: Rest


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
    screen: Array


# Where each recursion's arrays begin in the plain tuple, and where the others lie.
_CURVE, _FORWARD_CURVE, _FILTER, _CHANNEL, _METRIC = range(0, 15, 3)
_FILTER_ROWS, _CHANNEL_ROWS, _PAST, _RING, _SCREEN = _FILTER + 2, _CHANNEL + 2, _METRIC + 1, _METRIC + 2, _METRIC + 3


def _three(arrays: Any) -> Filter:
    """A recursion's arrays, borrowed so that passing them on counts no references."""
    return borrowed(arrays[0]), borrowed(arrays[1]), borrowed(arrays[2])


def forward(s: Settings, state: Any, past: Array, u: float) -> tuple[float, float]:
    """The inner signal and the output for this input. `past` holds earlier inputs, or for Hammerstein inner samples."""
    wiener = s.wiener
    weights = borrowed(state[_FILTER_ROWS] if wiener else state[_CHANNEL_ROWS])[0]
    curve = _three(state[_FORWARD_CURVE:_FILTER] if wiener else state[_CURVE:_FORWARD_CURVE])
    delay, length = s.delay if wiener else s.channel_delay, len(weights) - 1
    centre, direct = s.centre * wiener, 0.0 if delay else weights[0]
    total = weights[length] * (s.refines if wiener else 1.0)
    for i in range(0 if delay else 1, length):
        total += weights[i] * (past[delay + i - 1] - centre)
    inner = (total + direct * (u - centre)) / s.beta
    value = evaluate(curve, inner if wiener else u)
    if wiener:
        return inner, value
    return value / s.beta, total + direct * value / s.beta


def output(settings: Array, state: State, x: Sample) -> Sample:
    """The forward model's output."""
    s = borrowed(settings)[0]
    past = borrowed(state[_PAST])[0 if s.wiener else 2]
    s.forward, y = forward(s, state, past, standardised(s.of_u, x[0]))
    return restored(s.of_y, y)


def advance(settings: Array, state: Any, x: Sample, prediction: Sample) -> None:
    """One step of the coupled regressions, and one of the block that they hold only as an inverse.

    The recursions keep their unnormalised solutions, and only their outputs are divided by β. A refined filter
    learns from the output's error instead of from g, and its own constant stands in for the running centre.
    """
    curve, forward_curve = _three(state[_CURVE:_FORWARD_CURVE]), _three(state[_FORWARD_CURVE:_FILTER])
    rls, past, ring = _three(state[_FILTER:_CHANNEL]), borrowed(state[_PAST]), borrowed(state[_RING])
    s, screen = borrowed(settings)[0], borrowed(state[_SCREEN])
    u, y, prediction = standardised(s.of_u, x[0]), standardised(s.of_y, x[1]), standardised(s.of_y, prediction)
    suspected = is_suspect(screen, 1, (u, y), y)
    acts = is_acting(s.rest, u, s.memory)
    y = y if suspected or not (s.screens and acts) else _screened(s, past[0], u, y, prediction)
    _remember(s, past, ring, u, believable(screen[0], u), y, 0.0 if suspected else prediction)
    weights, metric, refines = rls[2][0], borrowed(state[_METRIC]), s.refines
    wiener, delay, length = s.wiener, s.delay, len(weights) - 1
    needed = length + delay if wiener else max(length, delay + 1)
    if suspected or y != y or s.age < needed or not acts:
        return
    if curve[0][0].is_line and np.isnan(ring[(s.seen - 1 - _main_tap(weights[:length])) % len(ring), 1]):
        return  # the filter's main tap holds a prediction, from which g would only learn itself
    row, z = (past[0, delay:], y) if wiener else (past[1], past[0, delay])
    s.steps += 1
    if not refines:
        gain = max(1 / (s.steps + s.lead_in), s.least_gain)
        s.centre += gain * (row[0] - s.centre)
    leading = s.steps <= s.lead_in
    h, linear = (metric[length], 0.0) if leading else (weights, refines * weights[length] / s.beta)
    for i in range(length):
        linear += h[i] * (row[i] - s.centre) / s.beta
    kernel = min(max(evaluate(curve, z) / s.beta, -_LARGEST_INNER), _LARGEST_INNER)
    instant = s.seen - 1 - (0 if wiener else delay)
    ring[instant % len(ring), 3] = kernel if wiener else linear
    target, slope, error = linear if leading or refines else (linear + kernel) / 2, 1.0, 0.0
    if refines and not leading:
        slope, error = _tangent(s, forward_curve, linear, y, prediction)
        memory = s.first_memory + s.steps / 2  # early targets came from a poor curve
        rls[0][0].factor = min(s.final_forgetting, 1 - 1 / memory)
    # The forward block takes turn 0 of one of these loops. `recursions.py` says why they are loops.
    channel, inner = _three(state[_CHANNEL:_METRIC]), past[2, s.channel_delay :]
    for turn in range(wiener, 2):
        step = (rls, row, s.centre, slope, slope * target + error) if turn else (channel, inner, 0.0, 1.0, y)
        _regress(*step)
    if curve[0][0].is_line:
        target = min(max(target, linear - _OWN_PULL), linear + _OWN_PULL)
    for turn in range(1 - wiener, 2):
        learn(curve if turn else forward_curve, z if turn else linear, target if turn else y)
    s.beta = 1.0 if leading else _norm(weights[:length], metric)


def _main_tap(weights: Array) -> int:
    main = 0
    for i in range(len(weights)):
        main = i if abs(weights[i]) > abs(weights[main]) else main
    return main


def _tangent(s: Settings, curve: Filter, inner: float, y: float, prediction: float) -> tuple[float, float]:
    """The forward curve's slope and error, both over its overall slope. They make a Gauss-Newton step of the filter.

    A curve that explains little has slopes that mislead, and would hold the filter where it is. So its slope gives way
    to the overall one as the errors grow, and never has the other sign.
    """
    gain = max(1 / (s.steps - s.lead_in), _MOMENT_GAIN)
    m, error = s.moments, y - prediction
    y_swing, swing = y - m.y_mean, inner - m.inner_mean
    m.y_mean, m.inner_mean = _towards(m.y_mean, y, gain), _towards(m.inner_mean, inner, gain)
    m.y_variance, m.inner_variance = (
        _towards(m.y_variance, y_swing**2, gain),
        _towards(m.inner_variance, swing**2, gain),
    )
    m.covariance, m.error_power = _towards(m.covariance, y_swing * swing, gain), _towards(m.error_power, error**2, gain)
    overall = np.copysign(np.sqrt(m.y_variance / m.inner_variance), m.covariance)
    slope = max(slope_of_line(curve, inner) / overall, 0.0)
    unreliability = min(m.error_power / (_UNRELIABLE * m.y_variance), 1.0)
    return slope + unreliability * (1 - slope), error / overall


def _towards(mean: float, sample: float, gain: float) -> float:
    """A running mean's next value, which never fades into the subnormal numbers."""
    return mean + gain * (sample + 1e-30 - mean)


def _screened(s: Settings, earlier: Array, u: float, y: float, prediction: float) -> float:
    """y, or a gap if it is an outlier. Each outlier raises the limit by a fifth, so a lasting change gets through.

    y may swing as far as u and the `earlier` inputs have, or the answers to rare pulses could never be learned.
    """
    peak = abs(u)
    for i in range(len(earlier)):
        peak = max(peak, abs(earlier[i]))
    error, limit = abs(y - prediction), max(_FAR * (_MEAN_TO_STD * s.usual_error), abs(prediction) + max(peak, 2.0))
    if y == y:
        s.usual_error += _ERROR_GAIN * (min(error, limit) - s.usual_error)
    return y if error <= limit else np.nan


def _remember(s: Settings, past: Array, ring: Array, u: float, believed: float, y: float, prediction: float) -> None:
    """Move the signals on by a sample. Among the past outputs, a gap takes the value that was predicted."""
    newest = (u, y if y == y else prediction, s.forward)
    for i in range(len(past)):
        shift(past[i], newest[i])
    now = s.seen % len(ring)
    ring[now, 0], ring[now, 1], ring[now, 2], ring[now, 3] = believed, y, s.forward, np.nan
    s.seen += 1
    s.age += 1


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
    recursive_least_squares(figures[0], covariance, rows[2], weights, regressor, error)


def follow(p: tuple[Array, State], s: Array, x: Sample) -> Sample:
    """The forward model's output for another signal, whose past is in `s`."""
    return restored(p[0][0].of_y, forward(p[0][0], p[1], s, standardised(p[0][0].of_u, x))[1])


def advance_follower(p: tuple[Array, Any], s: Array, x: Sample, y: Sample) -> None:
    """Keep what `follow` needs of that signal."""
    u = standardised(p[0][0].of_u, x)
    shift(s, u if p[0][0].wiener else evaluate(p[1][_CURVE:_FORWARD_CURVE], u) / p[0][0].beta)
