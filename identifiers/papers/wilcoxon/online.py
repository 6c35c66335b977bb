"""FIR filters that minimise the Wilcoxon norm, Σ score(rank of e)·e, which outliers and offsets barely move."""

import numpy as np

from ....blocks.arrays import Array, Sample, rms
from ....blocks.compiling import borrowed
from ....blocks.settings import one_of, real, whole
from ...core.outliers import MEDIAN_TO_STD
from ...core.regressors import lags
from ...online.channels import all_mixed
from ...online.excitation import Rest, acting, is_acting, new_rest
from ...online.filters import MAX_LENGTH, AdaptiveFIR, take_inputs
from ...online.learner import State
from ...online.struct import Struct
from ...online.vectors import energy
from .decorrelation import Colour, add_whitened, colour_table, note_colour, whiten

_METHODS = ("wilcoxon", "sign", "sign-sign")
_RANK, _SIGN, _SIGN_SIGN = range(3)

ROOT_12 = 12**0.5

_SIGN_SIGN_STEP, _STEP, _LEAST_SHARE = 0.12, 0.035, 1 / 200
"""The largest steps, which move the prediction by about an eighth of the output's size, and the least share."""

_PEAK_FADING = 0.9999
"""The input's peak power sizes the step, or a quiet passage would amplify the noise."""

_FAINTEST = 0.01
"""A direction of the regressor with this share of the strongest one's size is left out of a new start."""

_MEDIAN_GAIN = 0.02
"""The relative step of the running medians: the offset, and the size of the errors."""


class _Settings(Struct):
    method: int
    given_step: float  # or 0, for one that follows the sizes
    share: float  # of that step, which is in use
    growth: float
    momentum: float
    ranked: int
    median_error: float
    first_median_error: float
    power: float
    first_power: float
    peak_power: float
    output_power: float
    colour: Colour
    rest: Rest


def _sign(value: float) -> float:
    return 1.0 * (value > 0) - 1.0 * (value < 0)


def _rank_score(s: _Settings, errors: Array, error: float) -> float:
    """Put the error in the window, and return rank/(N + 1) − ½ by counting."""
    errors[s.ranked % len(errors)], balance = error, 0
    s.ranked += 1
    window = errors[: s.ranked]
    for i in range(len(window)):
        balance += int(window[i] < error) - int(window[i] > error)
    return balance / (2 * (len(window) + 1))


def _step_for_sizes(s: _Settings, power: float, direction: Array, filtered: float) -> float:
    """The largest step, in the signals' units."""
    length = len(direction)
    rate = 1 / (64 + 2 * length)
    s.power += rate * (power - s.power)
    s.output_power += rate * (filtered * filtered - s.output_power)
    s.peak_power = max(_PEAK_FADING * s.peak_power, s.power, s.first_power)
    unexplained = MEDIAN_TO_STD * min(s.median_error, s.first_median_error)
    size = np.sqrt(s.output_power + unexplained * unexplained)
    usual_energy = max(length * s.peak_power, 0.25 * energy(direction))
    if s.method == _SIGN_SIGN:
        return float(_SIGN_SIGN_STEP * size / np.sqrt(length * usual_energy))
    return float(_STEP * size / usual_energy)


def _varied_share(s: _Settings, score: float, direction: Array, trend: Array) -> float:
    """Multiply the step's share by 1 + growth·cos θ, for the angle between this update and the trend of the last."""
    agreement, size, trend_size, momentum = 0.0, 0.0, 0.0, s.momentum
    for i in range(len(direction)):
        entry = score * direction[i]
        agreement += entry * trend[i]
        size += entry * entry
        trend_size += trend[i] * trend[i]
        trend[i] = momentum * trend[i] + entry
    if agreement != 0:
        cosine = agreement / max(np.sqrt(size) * np.sqrt(trend_size), abs(agreement))
        s.share = min(max(s.share * (1 + s.growth * cosine), _LEAST_SHARE), 1.0)
    return s.share


def _least_squares(z: Array, y: Array, length: int) -> Array | None:
    """The weights and the offset, unless the samples are too few, or outliers have made them worse than no filter."""
    known = length + np.flatnonzero(~np.isnan(y[length:]))
    if len(known) < 2 * len(z) * length:
        return None
    rows = np.stack([lags(row, 0, length, length, len(y)) for row in z], axis=1).reshape(len(z) * length, -1)
    columns, y = rows.T[known - length], y[known]
    weights = np.linalg.lstsq(columns - columns.mean(axis=0), y - y.mean(), _FAINTEST)[0]
    offset = np.median(errors := y - columns @ weights)
    return np.append(weights, offset) if np.abs(errors - offset).sum() < np.abs(y - np.median(y)).sum() else None


class Wilcoxon(AdaptiveFIR):
    """A robust adaptive FIR filter, driven by the rank of each error.

    S. Dash and M. N. Mohanty, "Variable Sign-Sign Wilcoxon Algorithm: A Novel Approach for System Identification",
    International Journal of Electrical and Computer Engineering 2(4), 481–486, 2012.

    With x the recent inputs and r = rank/(window + 1) − ½ for the newest of the last `window` errors:

        "wilcoxon"     w ← w + step·√12·r·x
        "sign"         w ← w + step·√12·sign(r)·x
        "sign-sign"    w ← w + step·√12·sign(r)·sign(x)

    `step` is the paper's 2μ. Its sign-sign update, sign(r)·sign(e)·x, does not converge, since r and e nearly always
    share their sign: this one is corrected. Its variable step has no memory, so here the step is multiplied by
    1 + 0.2·cos θ, for the angle θ between successive updates, and stays within 1/200 of its largest value. A warm-up
    of max(128, 2·length) samples centres the input. Ranks cannot see an offset, so it follows the median error.

    With no `step`, four more things are added. The largest step follows the signals' sizes. θ is measured from the
    sum of about `length` earlier updates. Only the offset learns while the input rests. And x is whitened, across
    several inputs and by a running autoregressive model, or the step would shrink long before the filter is right.
    A new start begins from least squares, since to ranks the rare answers to a sparse input look like outliers.

    Args:
        length: The number of coefficients for each input.
        method: One of the three updates.
        step: The step, or its largest value if it varies.
        variable_step: Whether the step varies. By default it does unless `step` is given.
        window: How many errors are ranked; by default max(20, 4·coefficients). Slower errors pass for an offset.
        outliers: False lets a false sample of u set the defaults. Ranks need no screening of y.
    """

    accepts_complex, centres_input = False, True

    def __init__(
        self,
        length: int,
        method: str = "sign",
        step: float | None = None,
        variable_step: bool | None = None,
        window: int | None = None,
        *,
        outliers: bool = True,
    ) -> None:
        super().__init__(length, True, step is None, outliers)
        self.method = one_of(method, "method", _METHODS)
        self.step = None if step is None else real(step, "step", above=0)
        self.variable_step = one_of(variable_step, "variable_step", (None, True, False))
        self.window = None if window is None else whole(window, "window", 2, 4 * MAX_LENGTH)
        self.warm_up = max(128, 2 * self.length)

    def _start(self, u: Array, y: Array) -> tuple[Array, State]:
        u = np.atleast_2d(u)
        acts = acting(u, self.length + 1) | (self.step is not None)
        _, weights, regressor, mixing = self._filter_state(u[:, acts])
        z, known, size = all_mixed(mixing, u), ~np.isnan(y), len(weights) - 1
        weights[-1], regressor[-1] = np.median(y[known]) if known.any() else 0.0, 1.0
        errors = np.abs(y[known & acts] - weights[-1])
        error, power = (np.median(errors) or errors.mean() if len(errors) else 0.0) or 1.0, rms(z[:, acts]) ** 2 or 1.0
        if not self._warming and (fitted := _least_squares(z, y, self.length)) is not None:
            weights[:] = fitted
        varies = self.step is None if self.variable_step is None else self.variable_step
        growth, momentum = (0.2, 0.0) if self.step else (0.22 / size**0.3, 1 - 1 / size)
        settings = _Settings.new(
            method=_METHODS.index(self.method),
            given_step=self.step or 0.0,
            share=1.0,
            growth=growth * varies,
            momentum=momentum,
            median_error=error,
            first_median_error=error,
            power=power,
            first_power=power,
            rest=new_rest(z.sum(axis=0)),
        )
        colour = colour_table(settings[0].colour, z[:, acts], 1 if self.step else self.length)
        window = np.zeros(self.window or max(20, 4 * size))
        return settings, (weights, regressor, mixing, np.zeros((2, size)), window, colour)

    @staticmethod
    def advance(settings: Array, state: State, x: Sample, prediction: Sample) -> None:
        s, weights, regressor, channels = borrowed(settings)[0], borrowed(state[0]), borrowed(state[1]), len(x) - 1
        direction, trend, colour = borrowed(state[3])[0], borrowed(state[3])[1], borrowed(state[5])
        mixing, errors = borrowed(state[2]), borrowed(state[4])
        take_inputs(regressor, mixing, x)
        newest = 0.0
        for c in range(channels):
            newest += regressor[c]
        learns = s.given_step > 0 or is_acting(s.rest, newest, len(direction) // channels + 1)
        if learns:
            note_colour(s.colour, colour, regressor, channels)
        if x[-1] != x[-1]:
            return
        error, filtered = x[-1] - prediction, prediction - weights[-1]
        if learns:
            score = _rank_score(s, errors, x[-1] - filtered)
            score = score if s.method == _RANK else _sign(score)
            whiten(colour, s.colour.order, channels, regressor[:-1], direction)
            step = s.given_step or _step_for_sizes(s, energy(regressor[:channels]) / channels, direction, filtered)
            if s.method == _SIGN_SIGN:
                for i in range(len(direction)):
                    direction[i] = _sign(direction[i])
            step *= _varied_share(s, score, direction, trend)
            add_whitened(colour, s.colour.order, channels, weights, step * ROOT_12 * score, direction)
            factor = 1 + _MEDIAN_GAIN if abs(error) > s.median_error else 1 / (1 + _MEDIAN_GAIN)
            s.median_error = max(s.median_error * factor, 1e-12 * s.first_median_error)
        weights[-1] += _MEDIAN_GAIN * s.median_error * _sign(error)
