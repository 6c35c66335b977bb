"""Lyapunov learning of a Wiener model: x = (B/A)·u, y = Σ c[i]·xⁱ."""

import numpy as np

from ....blocks import FIR, IIR, Affine, Polynomial
from ....blocks.arrays import Array, Sample
from ....blocks.linear.history import is_stable
from ....blocks.settings import flag, one_of, real, whole
from ....blocks.static.polynomial import _slope, _value
from ....graphs import Graph
from ....graphs.attachments import Estimate, no_advance
from ...core.normalisation import cascade, standardiser
from ...core.outliers import bulk_of
from ...curves.bases import polynomial_over
from ...online.base import OnlineIdentifier, State
from ...online.glitches import is_in_doubt, is_trusted, with_doubts
from ...online.recursive.first_fit import quiet_lead
from ...online.recursive.review import Review, blank_ring, keep, latest
from ...online.vectors import add_conjugate, dot, energy, shift
from .wiener_start import wiener_start

_LAWS = ("scale-free", "backpropagation", "clipped", "paper")
_SCALE_FREE, _BACKPROPAGATION, _CLIPPED, _PAPER = range(4)

# The settings, which also hold the running figures.
_LAW, _POLES, _STEP, _CURVE_STEP, _THRESHOLD, _LIMIT, _AVERAGES, _NORM = range(8)
_INPUT_GAIN, _INPUT_SHIFT, _OUTPUT_GAIN, _OUTPUT_SHIFT = range(8, 12)
_COUNT, _LOWEST, _HIGHEST, _LAST_ERROR, _LAST_OUTPUT = range(12, 17)

_INNER_SIZE = 0.7
_LARGEST_ERROR, _LARGEST_OUTPUT = 3.0, 1e6


def _next_regressor(settings: Array, U: Array, u: float, inner: float) -> None:
    """U = (−x[k−1], …, −x[k−poles], u[k], u[k−1], …), given u[k] and x[k−1]."""
    poles = int(settings[_POLES])
    if poles:
        shift(U[:poles], -inner)
    shift(U[poles:], settings[_INPUT_GAIN] * u + settings[_INPUT_SHIFT])


def _predict(settings: Array, parameters: Array, signals: Array, u: float) -> Sample:
    """Move `signals`, which is U and then x, on to this sample, and return the model's output."""
    U, K, C = signals[:-1], parameters[: len(signals) - 1], parameters[len(signals) - 1 :]
    _next_regressor(settings, U, u, signals[-1])
    signals[-1] = dot(K, U)
    y = _value(C, C, signals[-1])
    if settings[_LAW] == _SCALE_FREE and abs(y) > _LARGEST_OUTPUT:  # the input has outgrown the warm-up's
        y = np.sign(y) * _LARGEST_OUTPUT
    return (y - settings[_OUTPUT_SHIFT]) / settings[_OUTPUT_GAIN]


def _follow(p: tuple[Array, State], s: Array, x: Sample) -> Sample:
    return _predict(p[0], p[1][1], s, x)


def _input_change(C: Array, last_inner: float, inner: float, output_change: float) -> float:
    """ε = f′·Δx + ½·f″·Δx² − Δy, with the derivatives at the last x."""
    bend, change = 0.0, inner - last_inner
    for i in range(len(C) - 1, 1, -1):
        bend = bend * last_inner + i * (i - 1) * C[i]
    return float((_slope(C, last_inner) + 0.5 * bend * change) * change - output_change)


def _step_filter(K: Array, U: Array, poles: int, factor: float) -> None:
    """K += factor·U, unless that makes the filter unstable."""
    add_conjugate(K, factor, U)
    if poles and not is_stable(K[:poles]):
        add_conjugate(K, -factor, U)


def _step_curve(C: Array, inner: float, change: float, regularisation: float) -> None:
    """C += change·X/(regularisation + XᵀX), with X = (1, x, x², …)."""
    size, power = regularisation, 1.0
    for _ in range(len(C)):
        size, power = size + power * power, power * inner
    change /= size
    for i in range(len(C)):
        C[i], change = C[i] + change, change * inner


def _rescale(K: Array, C: Array, U: Array, poles: int, norm: float) -> None:
    """Move gain between the blocks, so that ‖b‖ = norm and the output is unchanged."""
    factor, power = norm / np.sqrt(energy(K[poles:])), 1.0
    for i in range(len(K)):
        (U if i < poles else K)[i] *= factor
    for i in range(len(C)):
        C[i], power = C[i] / power, power * factor


class LyapunovWiener(OnlineIdentifier):
    """Learn a filter and a polynomial, which need not be invertible, by the law of Jing et al. (2011).

    With K = (a, b), its regressor U, x = KᵀU, X = (1, x, x², …), ŷ = f(x) = CᵀX and e = ŷ − y:

        ΔK = −g·e·U/UᵀU        ΔC = −((curve_step − g·f′)·e + ε)·X/XᵀX
        g = step/f′ where |f′| > threshold, and step·sign(f′) elsewhere

    The paper leaves out the law's proof and its constants, so this is a reconstruction from its Lemma 1. ε is the
    change of error that the new input alone would cause, and `method` says how it is used:

    - "scale-free" learns the system in any units. It has ε = 0 and g = step·sign(f′)/max(|f′|, threshold), on
      standardised signals, with e limited to ±3, ‖b‖ held fixed, and a constant added to UᵀU and XᵀX. It starts from
      a fit to a warm-up of max(500, 20·length) samples, and again whenever the input has grown by half.
    - "paper" has the whole of ε, and e from after the last update. That error then shrinks by 1 − curve_step each
      sample, as the paper's theorem says, but only because the curve is bent through each noisy sample. **It tracks
      the output and does not identify the system.**
    - "clipped" limits the paper's second-order ε to ±`limit`, and has e from before the update.
    - "backpropagation" is the paper's comparator: the same with ε = 0.

    The last three work in the data's units, start from b = (0.45, 0, …), and have defaults that suit the paper's
    Example 1. `RecursiveOutputError` is more accurate than any of them, at a cost that grows as length².

    Args:
        length: The number of coefficients in b.
        degree: The polynomial's degree.
        poles: The number of coefficients in a, after its leading 1.
        method: One of the four above.
        step, curve_step, threshold: The paper's η_K, η_c and δ.
        limit: The largest ε of the "clipped" law.
        average: Whether `model_` is a mean over the estimates so far, weighted by the cube of time, which removes
            most of their jitter. Turn it off to follow a plant that changes.
    """

    remedy = "lower its step and its curve_step, or raise its threshold"

    def __init__(
        self,
        length: int,
        degree: int = 3,
        poles: int = 0,
        method: str = "scale-free",
        step: float | None = None,
        curve_step: float | None = None,
        threshold: float | None = None,
        limit: float = 0.002,
        average: bool = True,
    ) -> None:
        self.length, self.degree = whole(length, "length", 1, 1024), whole(degree, "degree", 1, 15)
        self.poles, self.method = whole(poles, "poles", 0, 32), one_of(method, "method", _LAWS)
        self.step = None if step is None else real(step, "step", at_least=0, below=2)
        self.curve_step = None if curve_step is None else real(curve_step, "curve_step", above=0, below=2)
        self.threshold = None if threshold is None else real(threshold, "threshold", above=0)
        self.limit, self.average = real(limit, "limit", at_least=0), flag(average, "average")
        self.warm_up = max(500, 20 * self.length) if method == "scale-free" else 0
        self._review_period = 2 * self.warm_up

    def _useless_lead(self, u: Array, y: Array) -> int:
        return quiet_lead(u)

    def _start(self, u: Array, y: Array) -> tuple[Array, State]:
        K, C, of_u, of_y = np.zeros(self.poles + self.length), np.zeros(self.degree + 1), Affine(), Affine()
        K[self.poles], usual = 0.45, (0.02, 0.05, 0.2)
        if self.method == "scale-free":
            usual = (0.03, 0.2, 2.0)
            if not np.isnan(y).all():
                of_u, of_y = standardiser(u), standardiser(y := bulk_of(y))
                K, C = wiener_start(of_u(u), of_y(y), self.poles, self.length, self.degree, _INNER_SIZE)
        given = (self.step, self.curve_step, self.threshold)
        rates = [default if rate is None else rate for rate, default in zip(given, usual, strict=True)]
        fixed = [
            _LAWS.index(self.method),
            self.poles,
            *rates,
            self.limit,
            self.average,
            np.linalg.norm(K[self.poles :]),
        ]
        settings = np.array([*fixed, *of_u, *of_y, 0, 0, 0, np.nan, 0], float)
        self._last_review = Review.first(u if len(u) else np.zeros(1), 0.0)
        signals = np.zeros(len(K) + 1), np.zeros(1), blank_ring(self.warm_up or 1)
        return with_doubts(settings, u, y, len(K)), (np.append(K, C), np.append(K, C), *signals)

    def _review(self) -> None:
        recent = latest(self._state[-1])
        if recent is None or not is_trusted(self._settings, self.warm_up):
            return
        if self._last_review.next(recent[0], 0.0, tracks=False).is_in_doubt and np.isnan(recent[1]).mean() < 0.5:
            self._start_again(*recent)

    @staticmethod
    def output(settings: Array, state: State, x: Sample) -> Sample:
        parameters, _, signals, last_inner, _ = state
        last_inner[0] = signals[-1]
        return _predict(settings, parameters, signals, x[0])

    @staticmethod
    def advance(settings: Array, state: State, x: Sample, prediction: Sample) -> None:
        parameters, mean, signals, last_inner, ring = state
        keep(ring, x)
        if (settings[_LAW] == _SCALE_FREE and is_in_doubt(settings, x, prediction)) or x[1] != x[1]:
            settings[_LAST_ERROR] = np.nan
            return
        U, K, C, inner = signals[:-1], parameters[: len(signals) - 1], parameters[len(signals) - 1 :], signals[-1]
        law, poles, step, threshold = settings[_LAW], int(settings[_POLES]), settings[_STEP], settings[_THRESHOLD]
        y, error = settings[_OUTPUT_GAIN] * x[1] + settings[_OUTPUT_SHIFT], settings[_OUTPUT_GAIN] * (prediction - x[1])
        slope, input_change, floor = _slope(C, inner), 0.0, 0.0

        if law == _SCALE_FREE:
            error, floor = min(max(error, -_LARGEST_ERROR), _LARGEST_ERROR), 4.0
            gain = step * np.sign(slope) / max(abs(slope), threshold)
        else:
            gain = step / slope if abs(slope) > threshold else step * np.sign(slope)
        if law == _PAPER and settings[_LAST_ERROR] == settings[_LAST_ERROR]:
            input_change, error = error - settings[_LAST_ERROR], settings[_LAST_ERROR]
        elif law == _CLIPPED:
            input_change = _input_change(C, last_inner[0], inner, y - settings[_LAST_OUTPUT])
            input_change = min(max(input_change, -settings[_LIMIT]), settings[_LIMIT])

        _step_filter(K, U, poles, -gain * error / (1e-12 + floor + energy(U)))
        _step_curve(C, inner, -((settings[_CURVE_STEP] - gain * slope) * error + input_change), 4 * floor)
        if law == _SCALE_FREE:
            _rescale(K, C, U, poles, settings[_NORM])

        signals[-1] = inner = dot(K, U)
        settings[_LAST_ERROR], settings[_LAST_OUTPUT] = _value(C, C, inner) - y, y
        settings[_LOWEST], settings[_HIGHEST] = min(settings[_LOWEST], inner), max(settings[_HIGHEST], inner)
        settings[_COUNT] += 1
        share = 4 / (settings[_COUNT] + 3) if settings[_AVERAGES] else 1.0
        for i in range(len(mean)):
            mean[i] += share * (parameters[i] - mean[i])

    def _forget_signals(self) -> None:
        self._state[2][:], self._state[-1][:], self._settings[_LAST_ERROR] = 0, 0, np.nan

    def _estimate(self) -> Estimate:
        return Estimate(_follow, no_advance, self.poles + self.length + 1)

    @property
    def coefficients_(self) -> Array:
        """The filter of `model_`; with `poles`, its numerator."""
        return np.asarray(self.model_["linear"].factors()[0][0])

    @property
    def posterior_error_(self) -> float:
        """ŷ − y at the last sample, after learning from it: what the paper's theorem bounds. It measures no fit."""
        settings = self._settled("posterior_error_")._settings
        return float(settings[_LAST_ERROR] / settings[_OUTPUT_GAIN])

    def _model(self) -> Graph:
        settings, (a, b, C) = self._settings, np.split(self._state[1], [self.poles, self.poles + self.length])
        a = a if is_stable(a) else self._state[0][: self.poles]  # a mean of stable filters need not be stable
        of_u, of_y = Affine(*settings[_INPUT_GAIN:_OUTPUT_GAIN]), Affine(*settings[_OUTPUT_GAIN:_COUNT])
        curve = Polynomial(C, polynomial_over(settings[[_LOWEST, _HIGHEST]], self.degree).limits)
        linear = IIR(b, np.append(1, a)) if self.poles else FIR(b)
        return cascade(np.array([of_u.inverse().shift]), of_u, of_y.inverse(), linear=linear, static=curve)
