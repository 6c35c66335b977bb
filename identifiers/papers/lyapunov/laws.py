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

_OUTGROWN = 1e6
"""A limit on x and ŷ, in standard deviations. Past it the input has outgrown the warm-up's, and a new start is due."""

_FILTER_FLOOR = 4.0
"""What the scale-free law adds to UᵀU, so that a small regressor makes no large step."""

_EARLY = 250
"""The scale-free law's nth sample has the weight (1 + n/this)³, since the first x came from a poorer filter."""


class Learning(NamedTuple):
    """The arrays of the state."""

    parameters: Array
    """K, and then C."""
    mean: Array
    signals: Array
    """U, and then x."""
    X: Array
    screen: Array
    factor: Array
    """Σ weight·X·Xᵀ = Rᵀ·D·R, with D on the diagonal and the unit triangle R above it."""


class Settings(Struct):
    """The constants of a law, and its running figures."""

    is_scale_free: bool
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
    low: float  # with `high`, the range of x
    high: float
    rest: Rest
    learned: int
    last_inner: float
    last_error: float  # after learning
    last_output: float


def _curve(s: Settings, C: Array, x: float) -> Sample:
    """The polynomial. The scale-free law's is straight beyond the range of x."""
    if not s.is_scale_free:
        return _value(C, C, x)
    inside = min(max(x, s.low), s.high)
    return min(max(_value(C, C, inside) + _slope(C, inside) * (x - inside), -_OUTGROWN), _OUTGROWN)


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
    parameters, signals, X = borrowed(state[0]), borrowed(state[2]), borrowed(state[3])
    size, X[0] = len(signals) - 1, 1.0
    for i in range(1, len(X)):
        X[i] = signals[size] * X[i - 1]
    return parameters[:size], signals[:size], parameters[size:], X, signals[size]


def _step_filter(K: Array, U: Array, poles: int, factor: float) -> None:
    """K += factor·U, unless that makes the filter unstable."""
    add_conjugate(K, factor, U)
    if poles and not is_stable(K[:poles]):
        add_conjugate(K, -factor, U)


def _conclude(s: Settings, state: State, K: Array, U: Array, C: Array, y: float) -> None:
    """Recompute x and e with the new parameters, and add those to their mean, weighted by the cube of time."""
    parameters, mean = borrowed(state[0]), borrowed(state[1])
    state[2][-1] = x = dot(K, U)
    s.last_error, s.last_output, s.low, s.high = _curve(s, C, x) - y, y, min(s.low, x), max(s.high, x)
    s.learned += 1
    share = 4 / (s.learned + 3) if s.averages else 1.0
    for i in range(len(K) if s.is_scale_free and s.averages else len(mean)):
        mean[i] += share * (parameters[i] - mean[i])


def _equation_11(s: Settings, state: State, y: float, error: float, input_change: float) -> None:
    """ΔK = −g·e·U/UᵀU and ΔC = −((η_c − g·f′)·e + ε)·X/XᵀX, with g = η_K/f′, or η_K·sign(f′) where |f′| ≤ δ."""
    if y != y:
        s.last_error = np.nan
        return
    K, U, C, X, x = _parts(state)
    slope = _slope(C, x)
    gain = s.step / slope if abs(slope) > s.threshold else s.step * np.sign(slope)
    _step_filter(K, U, s.poles, -gain * error / (1e-12 + energy(U)))
    add_conjugate(C, -((s.curve_step - gain * slope) * error + input_change) / energy(X), X)
    _conclude(s, state, K, U, C, y)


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


def _least_squares_gain(factor: Array, X: Array, weight: float) -> float:
    """Add weight·X·Xᵀ to the Gram matrix G, replace X by the gain weight·G⁻¹·X, and return the leverage gainᵀ·X.

    These are Givens rotations without square roots, which the scales of the powers do not trouble.
    """
    leverage, left = 0.0, 1.0
    for i in range(len(X)):
        term, diagonal = X[i], factor[i, i] + left * weight * X[i] ** 2
        cosine, X[i] = factor[i, i] / diagonal, left * weight * term / diagonal
        factor[i, i], leverage, left = diagonal, leverage + left * X[i] * term, left * cosine
        for j in range(i + 1, len(X)):
            factor[i, j], X[j] = cosine * factor[i, j] + X[i] * X[j], X[j] - term * factor[i, j]
    for i in range(len(X) - 2, -1, -1):
        X[i] -= dot(factor[i, i + 1 :], X[i + 1 :])
    return leverage


def _credible(s: Settings, y: float, predicted: float) -> float:
    """y, but no farther from a prediction than `largest_error` times its size, or times y's deviation."""
    limit = s.largest_error * max(abs(predicted), 1.0)
    return min(max(y, predicted - limit), predicted + limit)


def scale_free_law(settings: Array, state: State, x: Sample, prediction: Sample) -> None:
    """Back-propagation on standardised signals, with g = η_K·sign(f′)/max(|f′|, δ), ‖b‖ fixed, and X whitened.

    The curve takes at least the step of least squares, so a rare large x is learned at once. Its mean takes just that.
    """
    s, (K, U, C, X, inner) = settings[0], _parts(state)
    y, predicted = s.output_gain * x[1] + s.output_shift, s.output_gain * prediction + s.output_shift
    acts = is_acting(s.rest, U[s.poles], len(U) + 1) or s.poles > 0
    is_sound = s.low <= inner <= s.high or (abs(inner) < _OUTGROWN and _credible(s, y, predicted) == y)
    if is_suspect(borrowed(state[4]), 1, x, prediction) or y != y or not (acts and is_sound):
        s.last_error = np.nan
        return
    slope, error = _slope(C, min(max(inner, s.low), s.high)), min(max(predicted - y, -s.largest_error), s.largest_error)
    gain = s.step * np.sign(slope) / max(abs(slope), s.threshold)
    _step_filter(K, U, s.poles, -gain * error / (_FILTER_FLOOR + energy(U)))
    factor = s.norm / np.sqrt(energy(K[s.poles :]))
    for i in range(s.poles, len(K)):
        K[i] *= factor
    leverage = _least_squares_gain(borrowed(state[5]), X, (1 + s.learned / _EARLY) ** 3)
    for curve, step in ((C, s.curve_step - gain * slope), (borrowed(state[1])[len(K) :], 0.0)):
        error = _value(curve, curve, inner) - _credible(s, y, _curve(s, curve, inner))
        add_conjugate(curve, -max(step / leverage, 1.0) * error, X)
    s.low, s.high = min(s.low, inner), max(s.high, inner)
    _conclude(s, state, K, U, C, y)
