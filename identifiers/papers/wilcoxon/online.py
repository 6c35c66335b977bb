"""FIR filters that minimise the Wilcoxon norm, Σ score(rank of e)·e, which outliers and offsets barely move."""

from typing import Any

import numpy as np

from ....blocks import FIR, Offset
from ....blocks.arrays import Array, Sample, rms
from ....blocks.compiling import borrowed
from ....blocks.settings import one_of, real, whole
from ....graphs import Graph, series
from ....graphs.attachments import Estimate
from ...core.outliers import MEDIAN_TO_STD, median_distance
from ...online.base import OnlineIdentifier, State
from ...online.filters import MAX_LENGTH, weight_names
from ...online.vectors import dot, energy, shift
from .decorrelation import add_whitened, colour_table, note_colour, whiten

_METHODS = ("wilcoxon", "sign", "sign-sign")
_RANK, _SIGN, _SIGN_SIGN = range(3)

# The settings, which also hold the running figures. The step is _LARGEST_STEP, or one from the sizes, times _SHARE.
_METHOD, _LARGEST_STEP, _GROWTH, _MOMENTUM, _CENTRE, _FIRST_SPREAD, _FIRST_POWER, _SHARE = range(8)
_ERRORS, _SPREAD, _POWER, _PEAK_POWER, _OUTPUT_POWER = range(8, 13)

ROOT_12 = 12**0.5
_LEAST_SHARE = 1 / 200


def _sign(value: float) -> float:
    return 1.0 * (value > 0) - 1.0 * (value < 0)


def _rank_score(settings: Array, errors: Array, error: float) -> float:
    """Put the error in the window, and return rank/(N + 1) − ½ by counting."""
    seen = int(settings[_ERRORS])
    errors[seen % len(errors)], settings[_ERRORS], balance = error, seen + 1, 0
    window = errors[: seen + 1]
    for i in range(len(window)):
        balance += int(window[i] < error) - int(window[i] > error)
    return balance / (2 * (len(window) + 1))


def _step_for_sizes(settings: Array, newest: float, direction: Array, filtered: float) -> float:
    """A step that moves the prediction by about an eighth of the output's size, in any units."""
    length = len(direction)
    rate = 1 / (64 + 2 * length)
    settings[_POWER] += rate * (newest * newest - settings[_POWER])
    settings[_OUTPUT_POWER] += rate * (filtered * filtered - settings[_OUTPUT_POWER])
    settings[_PEAK_POWER] = max(0.9999 * settings[_PEAK_POWER], settings[_POWER], settings[_FIRST_POWER])
    unexplained = MEDIAN_TO_STD * min(settings[_SPREAD], settings[_FIRST_SPREAD])
    size = np.sqrt(settings[_OUTPUT_POWER] + unexplained * unexplained)
    usual_energy = max(length * settings[_PEAK_POWER], 0.25 * energy(direction))
    if settings[_METHOD] == _SIGN_SIGN:
        return float(0.12 * size / np.sqrt(length * usual_energy))
    return float(0.035 * size / usual_energy)


def _varied_share(settings: Array, score: float, direction: Array, trend: Array) -> float:
    """Multiply the step's share by 1 + growth·cos θ, for the angle between this update and the trend of the last."""
    agreement, size, trend_size, momentum = 0.0, 0.0, 0.0, settings[_MOMENTUM]
    for i in range(len(direction)):
        entry = score * direction[i]
        agreement += entry * trend[i]
        size += entry * entry
        trend_size += trend[i] * trend[i]
        trend[i] = momentum * trend[i] + entry
    if agreement != 0:
        cosine = agreement / max(np.sqrt(size) * np.sqrt(trend_size), abs(agreement))
        settings[_SHARE] = min(max(settings[_SHARE] * (1 + settings[_GROWTH] * cosine), _LEAST_SHARE), 1.0)
    return float(settings[_SHARE])


def _follow(p: tuple[Array, State], s: Array, x: Sample) -> Sample:
    weights = p[1][0]
    return dot(weights[1:-1], s[: len(s) - 1]) + weights[0] * (x - p[0][_CENTRE]) + weights[-1]


def _advance_follower(p: tuple[Array, State], s: Array, x: Sample, y: Sample) -> None:
    shift(s, x - p[0][_CENTRE])


class Wilcoxon(OnlineIdentifier):
    """A robust adaptive FIR filter, driven by the rank of each error (Dash and Mohanty, 2012).

    With x the recent inputs and r = rank/(window + 1) − ½ for the newest of the last `window` errors:

        "wilcoxon"     w ← w + step·√12·r·x
        "sign"         w ← w + step·√12·sign(r)·x
        "sign-sign"    w ← w + step·√12·sign(r)·sign(x)

    `step` is the paper's 2μ. Its sign-sign update, sign(r)·sign(e)·x, does not converge, since r and e nearly always
    share their sign: this one is corrected. Its variable step has no memory, so here the step is multiplied by
    1 + 0.2·cos θ, for the angle θ between successive updates, and stays within 1/200 of its largest value. A warm-up
    of max(128, 2·length) samples centres the input. Ranks cannot see an offset, so it follows the median error.

    With no `step`, three more things are added. The largest step follows the signals' sizes. θ is measured from the
    sum of about `length` earlier updates. And x is whitened by a running autoregressive model, since a coloured input
    would make the step shrink long before the filter is right.

    Args:
        length: The number of coefficients.
        method: One of the three updates.
        step: The step, or its largest value if it varies.
        variable_step: Whether the step varies. By default it does unless `step` is given.
        window: How many errors are ranked; by default max(20, 4·length). Slower errors pass for an offset.
    """

    def __init__(
        self,
        length: int,
        method: str = "sign",
        step: float | None = None,
        variable_step: bool | None = None,
        window: int | None = None,
    ) -> None:
        self.length = whole(length, "length", 1, MAX_LENGTH)
        self.method = one_of(method, "method", _METHODS)
        self.step = None if step is None else real(step, "step", above=0)
        self.variable_step = one_of(variable_step, "variable_step", (None, True, False))
        self.window = None if window is None else whole(window, "window", 2, 4 * MAX_LENGTH)
        self.warm_up = max(128, 2 * self.length)

    def _start(self, u: Array, y: Array) -> tuple[Array, State]:
        known, weights = y[~np.isnan(y)], np.zeros(self.length + 1)
        centre = float(u.mean()) if len(u) else 0.0
        weights[-1] = np.median(known) if len(known) else 0.0
        varies = self.step is None if self.variable_step is None else self.variable_step
        settings = np.zeros(_OUTPUT_POWER + 1)
        growth, momentum = (0.2, 0.0) if self.step else (0.22 / self.length**0.3, 1 - 1 / self.length)
        settings[:_FIRST_SPREAD] = _METHODS.index(self.method), self.step or 0.0, growth * varies, momentum, centre
        settings[[_FIRST_SPREAD, _SPREAD]] = median_distance(known) or 1.0
        settings[[_FIRST_POWER, _POWER]] = (rms(u - centre) or 1.0) ** 2
        settings[_SHARE] = 1.0
        regressor, direction, trend = (np.zeros(self.length) for _ in range(3))
        colour = colour_table(u - centre, 1 if self.step else self.length)
        errors = np.zeros(self.window or max(20, 4 * self.length))
        return settings, (weights, regressor, direction, trend, errors, colour)

    @staticmethod
    def output(settings: Array, state: State, x: Sample) -> Sample:
        return _follow((settings, state), state[1], x[0])

    @staticmethod
    def advance(settings: Array, state: State, x: Sample, prediction: Sample) -> None:
        weights, regressor, direction = borrowed(state[0]), borrowed(state[1]), borrowed(state[2])
        trend, errors, colour = borrowed(state[3]), borrowed(state[4]), borrowed(state[5])
        shift(regressor, x[0] - settings[_CENTRE])
        order = note_colour(colour, regressor)
        if x[1] != x[1]:
            return
        error, filtered = x[1] - prediction, prediction - weights[-1]
        score = _rank_score(settings, errors, x[1] - filtered)
        score = score if settings[_METHOD] == _RANK else _sign(score)

        whiten(colour, order, regressor, direction)
        step = settings[_LARGEST_STEP] or _step_for_sizes(settings, regressor[0], direction, filtered)
        if settings[_METHOD] == _SIGN_SIGN:
            for i in range(len(direction)):
                direction[i] = _sign(direction[i])
        step *= _varied_share(settings, score, direction, trend)
        add_whitened(colour, order, weights, step * ROOT_12 * score, direction)

        spread = settings[_SPREAD] * (1.02 if abs(error) > settings[_SPREAD] else 1 / 1.02)
        settings[_SPREAD] = max(spread, 1e-12 * settings[_FIRST_SPREAD])
        weights[-1] += 0.02 * spread * _sign(error)

    def _forget_signals(self) -> None:
        self._state[1][:] = 0

    def _estimate(self) -> Estimate:
        return Estimate(_follow, _advance_follower, self.length)

    def _recorded_weights(self) -> tuple[tuple[str, ...], float]:
        return weight_names(self.length, True), 1.0

    @property
    def coefficients_(self) -> Array:
        """The filter, as `scipy.signal.lfilter` takes it."""
        return self._settled("coefficients_")._state[0][:-1].copy()

    @property
    def offset_(self) -> float:
        """The constant in y = filter(u) + offset."""
        settled = self._settled("offset_")
        return float(settled._state[0][-1] - settled._settings[_CENTRE] * settled._state[0][:-1].sum())

    def _model(self) -> Graph:
        return offset_filter(self._settings[_CENTRE], self._state[0][:-1], self._state[0][-1])


def offset_filter(centre: Any, coefficients: Array, level: Any) -> Graph:
    """The model y = filter(u − centre) + level."""
    return series(input_offset=Offset(-centre), linear=FIR(coefficients), output_offset=Offset(level))
