"""The per-sample equations of Lyapunov learning, in the notation of Jing et al. (2011).

K = (a, b) is the filter and U its regressor, x = KᵀU, C is the curve and X its terms, and e = ŷ − y.
Each law is the `advance` of an online identifier, whose state is a `Learning` as a plain tuple.
"""

from typing import NamedTuple

import numpy as np

from ....blocks.arrays import Array, Sample
from ....blocks.compiling import borrowed
from ....blocks.linear.history import is_stable
from ....blocks.static.polynomial import _slope, _value
from ...online.excitation import Rest, is_acting
from ...online.glitches import is_suspect
from ...online.learner import State
from ...online.struct import Struct
from ...online.vectors import add_conjugate, dot, energy, shift
from .chebyshev import TAME_DEGREE, Interval, restate, terms, value_and_slope

_LARGEST_OUTPUT = 1e6
"""In standard deviations. Beyond it the input has outgrown the warm-up's, and a new start is due."""

_FILTER_FLOOR = 4.0
"""What the scale-free law adds to UᵀU, so that a small regressor makes no large step."""

_SPARE_RANGE = 0.05
"""When x leaves the curve's range, that is widened by this share more, so that it is seldom restated."""

_WIDEST = 3.0
"""A curve above a cubic is straight beyond this x, over four deviations out, or one long tail would set its range."""


class Learning(NamedTuple):
    """The arrays of the state."""

    parameters: Array
    """K, and then C."""
    mean: Array
    signals: Array
    """U, and then x."""
    X: Array
    screen: Array


class Settings(Struct):
    """The constants of a law, and its running figures."""

    is_chebyshev: bool
    poles: int
    step: float
    curve_step: float
    threshold: float
    limit: float
    largest_error: float
    averages: bool
    norm: float  # of b
    input_gain: float
    input_shift: float
    output_gain: float
    output_shift: float
    interval: Interval
    rest: Rest
    learned: int
    last_inner: float
    last_error: float  # after learning
    last_output: float


def _curve(s: Settings, C: Array, x: float) -> Sample:
    if s.is_chebyshev:
        return min(max(value_and_slope(C, s.interval, x)[0], -_LARGEST_OUTPUT), _LARGEST_OUTPUT)
    return _value(C, C, x)


def _predict(s: Settings, parameters: Array, signals: Array, u: float) -> Sample:
    """Move U = (−x[k−1], …, −x[k−poles], u[k], u[k−1], …) and x on to this sample, and return the model's output."""
    U, K, C = signals[:-1], parameters[: len(signals) - 1], parameters[len(signals) - 1 :]
    if s.poles:
        shift(U[: s.poles], -signals[-1])
    shift(U[s.poles :], s.input_gain * u + s.input_shift)
    signals[-1] = dot(K, U)
    return (_curve(s, C, signals[-1]) - s.output_shift) / s.output_gain


def output(settings: Array, state: State, x: Sample) -> Sample:
    """The prediction of the present parameters."""
    settings[0].last_inner = state[2][-1]
    return _predict(settings[0], borrowed(state[0]), borrowed(state[2]), x[0])


def follow(p: tuple[Array, State], s: Array, x: Sample) -> Sample:
    """The output of the mean parameters, for another signal."""
    return _predict(p[0][0], p[1][1], s, x)


def _parts(state: State) -> tuple[Array, Array, Array, Array, float]:
    """K, U, C, X and x."""
    parameters, signals = borrowed(state[0]), borrowed(state[2])
    size = len(signals) - 1
    return parameters[:size], signals[:size], parameters[size:], borrowed(state[3]), signals[size]


def _step_filter(K: Array, U: Array, poles: int, factor: float) -> None:
    """K += factor·U, unless that makes the filter unstable."""
    add_conjugate(K, factor, U)
    if poles and not is_stable(K[:poles]):
        add_conjugate(K, -factor, U)


def _conclude(s: Settings, state: State, y: float) -> None:
    """Recompute x and e with the new parameters, and add those to their mean, weighted by the cube of time."""
    (K, U, C, _, _), parameters, mean = _parts(state), borrowed(state[0]), borrowed(state[1])
    state[2][-1] = x = dot(K, U)
    s.last_error, s.last_output = _curve(s, C, x) - y, y
    s.learned += 1
    share = 4 / (s.learned + 3) if s.averages else 1.0
    for i in range(len(mean)):
        mean[i] += share * (parameters[i] - mean[i])


def _equation_11(s: Settings, state: State, y: float, error: float, input_change: float) -> None:
    """ΔK = −g·e·U/UᵀU and ΔC = −((η_c − g·f′)·e + ε)·X/XᵀX, with g = η_K/f′, or η_K·sign(f′) where |f′| ≤ δ."""
    if y != y:
        s.last_error = np.nan
        return
    K, U, C, X, x = _parts(state)
    slope, X[0] = _slope(C, x), 1.0
    for i in range(1, len(X)):
        X[i] = x * X[i - 1]
    gain = s.step / slope if abs(slope) > s.threshold else s.step * np.sign(slope)
    _step_filter(K, U, s.poles, -gain * error / (1e-12 + energy(U)))
    add_conjugate(C, -((s.curve_step - gain * slope) * error + input_change) / energy(X), X)
    _conclude(s, state, y)
    s.interval.low, s.interval.high = min(s.interval.low, state[2][-1]), max(s.interval.high, state[2][-1])


def paper_law(settings: Array, state: State, x: Sample, prediction: Sample) -> None:
    """Equation 11 with e from after the last update, and the exact ε: all that the error has changed since."""
    s, error = settings[0], prediction - x[1]
    last_error = s.last_error if s.last_error == s.last_error else error
    _equation_11(s, state, x[1], last_error, error - last_error)


def clipped_law(settings: Array, state: State, x: Sample, prediction: Sample) -> None:
    """Equation 11 with the prediction's error, and ε = f′·Δx + ½·f″·Δx² − Δy of equation 10 within ±limit."""
    s, (_, _, C, _, inner) = settings[0], _parts(state)
    bend, change = 0.0, inner - s.last_inner
    for i in range(len(C) - 1, 1, -1):
        bend = bend * s.last_inner + i * (i - 1) * C[i]
    input_change = (_slope(C, s.last_inner) + 0.5 * bend * change) * change - (x[1] - s.last_output)
    _equation_11(s, state, x[1], prediction - x[1], min(max(input_change, -s.limit), s.limit))


def backpropagation_law(settings: Array, state: State, x: Sample, prediction: Sample) -> None:
    """Equation 11 with the prediction's error, and ε = 0."""
    _equation_11(settings[0], state, x[1], prediction - x[1], 0.0)


def scale_free_law(settings: Array, state: State, x: Sample, prediction: Sample) -> None:
    """Back-propagation on standardised signals, with g = η_K·sign(f′)/max(|f′|, δ), Chebyshev terms, and ‖b‖ fixed."""
    s, (K, U, C, X, inner) = settings[0], _parts(state)
    acts = is_acting(s.rest, U[s.poles], len(U) + 1) or s.poles > 0
    if is_suspect(borrowed(state[4]), 1, x, prediction) or x[1] != x[1] or not acts:
        s.last_error = np.nan
        return
    interval, error = s.interval, s.output_gain * (prediction - x[1])
    if not interval.low <= inner <= interval.high and (len(C) <= TAME_DEGREE + 1 or abs(inner) < _WIDEST):
        spare = _SPARE_RANGE * (interval.high - interval.low)
        low, high = (inner - spare, interval.high) if inner < interval.low else (interval.low, inner + spare)
        for row in range(2):
            restate(state[1][len(K) :] if row else C, interval, low, high, X)
        interval.low, interval.high = low, high
        error = value_and_slope(C, interval, inner)[0] - (s.output_gain * x[1] + s.output_shift)
    error = min(max(error, -s.largest_error), s.largest_error)
    slope = value_and_slope(C, interval, inner)[1]
    gain = s.step * np.sign(slope) / max(abs(slope), s.threshold)
    terms(interval, inner, X)
    _step_filter(K, U, s.poles, -gain * error / (_FILTER_FLOOR + energy(U)))
    add_conjugate(C, -(s.curve_step - gain * slope) * error / energy(X), X)
    factor = s.norm / np.sqrt(energy(K[s.poles :]))
    for i in range(s.poles, len(K)):
        K[i] *= factor
    _conclude(s, state, s.output_gain * x[1] + s.output_shift)
