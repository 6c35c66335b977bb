"""Lyapunov learning of a Wiener model: x = (B/A)·u, y = Σ c[i]·xⁱ."""

import numpy as np

from ....blocks import FIR, IIR, Affine, Polynomial
from ....blocks.arrays import Array
from ....blocks.compiling import Function
from ....blocks.linear.history import is_stable
from ....blocks.settings import flag, one_of, real, whole
from ....graphs import Graph
from ....graphs.attachments import FOREVER, Estimate, no_advance
from ...core.normalisation import cascade, standardiser
from ...curves.bases import polynomial_over
from ...online.base import OnlineIdentifier
from ...online.excitation import acting, new_rest
from ...online.glitches import new_screen
from ...online.learner import State
from ...online.recursive.first_fit import bulk_while, quiet_lead
from . import laws
from .wiener_start import curve_start, wiener_start

_LAWS = {
    "scale-free": laws.scale_free_law,
    "backpropagation": laws.backpropagation_law,
    "clipped": laws.clipped_law,
    "paper": laws.paper_law,
}

_INNER_SIZE, _LARGEST_ERROR = 0.7, 3.0
"""The scale-free law's standard deviation of x, and its limit on e in standard deviations of y."""

_FIRST_COEFFICIENT = 0.45
"""The b[0] from which the paper's laws start."""

_USUAL_LIMIT = 0.002

_SCALE_FREE_RATES, _EXAMPLE_1_RATES = (0.03, 0.05, 2.0), (0.02, 0.05, 0.2)
"""The default step, curve_step and threshold."""


class LyapunovWiener(OnlineIdentifier):
    """Learn a filter and a polynomial, which need not be invertible, by Lyapunov's method.

    X. Jing, N. Angarita-Jaimes, D. Simpson, R. Allen and P. Newland, "A Learning Approach to Identification of
    Nonlinear Physiological Systems Using Wiener Models", International Conference on Bio-inspired Systems and Signal
    Processing (BIOSIGNALS), 472–476, 2011, doi:10.5220/0003163704720476.

    With K = (a, b), its regressor U, x = KᵀU, X = (1, x, x², …), ŷ = f(x) = CᵀX and e = ŷ − y:

        ΔK = −g·e·U/UᵀU        ΔC = −((curve_step − g·f′)·e + ε)·X/XᵀX
        g = step/f′ where |f′| > threshold, and step·sign(f′) elsewhere

    The paper leaves out the law's proof and its constants, so this is a reconstruction from its Lemma 1. ε is the
    change of error that the new input alone would cause, and `method` says how it is used:

    - "scale-free" learns the system in any units. It has ε = 0 and g = step·sign(f′)/max(|f′|, threshold), on
      standardised signals, with outliers limited, ‖b‖ held fixed, and a constant added to UᵀU. X holds the polynomials
      that are orthonormal on the x so far, and the curve's step is at least that of least squares. It starts from a
      fit to a warm-up of max(500, 20·length) samples.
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
            most of their jitter. The "scale-free" curve is then the least-squares one under those weights. Turn it
            off to follow a plant that changes.
        outliers: False makes the "scale-free" law take every sample as it is. The others always do.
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
        limit: float = _USUAL_LIMIT,
        average: bool = True,
        *,
        outliers: bool = True,
    ) -> None:
        self.length, self.degree = whole(length, "length", 1, 1024), whole(degree, "degree", 1, 15)
        self.poles, self.method = whole(poles, "poles", 0, 32), one_of(method, "method", tuple(_LAWS))
        self.step = None if step is None else real(step, "step", at_least=0, below=2)
        self.curve_step = None if curve_step is None else real(curve_step, "curve_step", above=0, below=2)
        self.threshold = None if threshold is None else real(threshold, "threshold", above=0)
        self.limit, self.average = real(limit, "limit", at_least=0), flag(average, "average")
        if self.limit != _USUAL_LIMIT and method != "clipped":
            raise ValueError(f"limit belongs to the method 'clipped', but the method is {method!r}")
        self.warm_up = max(500, 20 * self.length) if method == "scale-free" else 0
        self.outliers = flag(outliers, "outliers")

    def _useless_lead(self, u: Array, y: Array) -> int:
        return quiet_lead(u)

    def _memory(self) -> int:
        return FOREVER if self.poles else self.length

    def _equations(self) -> tuple[Function, Function]:
        return laws.output, _LAWS[self.method]

    def _start(self, u: Array, y: Array) -> tuple[Array, State]:
        K, of_u, of_y = _FIRST_COEFFICIENT * np.eye(1, self.poles + self.length, self.poles)[0], Affine(), Affine()
        is_scale_free, screen = self.method == "scale-free", new_screen(u, y, len(K), self.outliers)
        inner = outputs = np.empty(0)
        if is_scale_free and not np.isnan(y).all():
            acts = acting(u, len(K) + 1)
            y = bulk_while(acts, y) if self.outliers else y
            acts |= np.isnan(y[acts]).all()
            of_u, of_y = standardiser(u[acts]), standardiser(y[acts])
            y = y if self.poles else np.where(acts, y, np.nan)
            sizes = self.poles, self.length, self.degree
            K, inner, outputs = wiener_start(of_u(u), of_y(y), *sizes, _INNER_SIZE, self.outliers)
        C, factor = curve_start(inner, outputs, self.degree)
        step, curve_step, threshold = _SCALE_FREE_RATES if is_scale_free else _EXAMPLE_1_RATES
        settings = laws.Settings.new(
            is_scale_free=is_scale_free,
            poles=self.poles,
            step=step if self.step is None else self.step,
            curve_step=self.curve_step or curve_step,
            threshold=self.threshold or threshold,
            limit=self.limit,
            largest_error=_LARGEST_ERROR if self.outliers else np.inf,
            averages=self.average,
            norm=np.linalg.norm(K[self.poles :]),
            input_gain=of_u.gain,
            input_shift=of_u.shift,
            output_gain=of_y.gain,
            output_shift=of_y.shift,
            low=inner.min(initial=0),
            high=inner.max(initial=0),
            rest=new_rest(of_u(u)),
            last_error=np.nan,
        )
        return settings, (np.append(K, C), np.append(K, C), np.zeros(len(K) + 1), 0 * C, screen, factor)

    def _forget_signals(self) -> None:
        laws.Learning(*self._state).signals[:], self._settings["last_error"] = 0, np.nan

    def _estimate(self) -> Estimate:
        return Estimate(laws.follow, no_advance, self.poles + self.length + 1)

    @property
    def coefficients_(self) -> Array:
        """The filter of `model_`; with `poles`, its numerator."""
        return np.asarray(self.model_["linear"].factors()[0][0])

    @property
    def posterior_error_(self) -> float:
        """ŷ − y at the last sample, after learning from it: what the paper's theorem bounds. It measures no fit."""
        settings = self._settled("posterior_error_")._settings[0]
        return float(settings.last_error / settings.output_gain)

    def _model(self) -> Graph:
        s, state = self._settings[0], laws.Learning(*self._state)
        a, b, C = np.split(state.mean, [self.poles, self.poles + self.length])
        a = a if is_stable(a) else state.parameters[: self.poles]  # a mean of stable filters need not be stable
        curve = Polynomial(C, polynomial_over(np.array([s.low, s.high]), self.degree).limits)
        of_u, of_y = Affine(s.input_gain, s.input_shift), Affine(s.output_gain, s.output_shift)
        linear = IIR(b, np.append(1, a)) if self.poles else FIR(b)
        return cascade(np.array([of_u.inverse().shift]), of_u, of_y.inverse(), linear=linear, static=curve)
