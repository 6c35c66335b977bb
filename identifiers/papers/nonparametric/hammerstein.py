"""A curve and then a filter, by regression and correlation."""

from collections.abc import Iterator

import numpy as np

from ....blocks import FIR, IIR, Affine, Curve, Gain, Offset
from ....blocks.arrays import Array
from ....blocks.settings import one_of, whole
from ....graphs import series
from ...batch.output_error import OutputError
from ...core.filters import response
from ...core.influence import influences
from ...core.preparation import stable_denominator
from ...core.records import Records
from ...core.regressors import regression, with_whole_past
from ...curves.knots import thinned
from ..assumptions import TWO_LEVELS, dependence
from ..lag_vectors import LagVectors
from .cascade import CORRELATED, MAX_LENGTH, Chain, NonparametricCascade, Regression

_COMPARED, _INSTRUMENT_ROUNDS = 8192, 3
_NEARLY_EVEN = 0.2
"""The correlation of a curve's input and output below which correlating with u finds little but noise."""

_LONGEST_RESPONSE = 60
"""How much of an IIR filter's impulse response is estimated on the way to it."""


def instrumental_variables(lags: LagVectors, w: Array, clean: Array, delay: int, length: int, poles: int) -> IIR:
    """Solve Σ ζ·(y[k] − θᵀϑ) = 0 for ϑ = (w[k − delay], …, y[k−1], …, 1), where ζ has `clean` in place of y.

    Since `clean` is simulated from the input, noise of any colour leaves the estimate unbiased.
    """
    equations = regression(with_whole_past(lags.y, poles), (lags.y, 1, poles), (w, delay, length), (clean, 1, poles))
    if equations.samples < len(equations.moment):
        raise ValueError(f"the poles need runs of {poles + 1} outputs without a gap, and there are too few of them")
    last = poles + length
    instruments, regressors = np.arange(poles, len(equations.moment)), np.r_[:last, -1]
    theta = np.linalg.lstsq(equations.gram[np.ix_(instruments, regressors)], equations.moment[instruments])[0]
    return IIR(np.pad(theta[poles:last], (delay, 0)), stable_denominator(np.append(1, -theta[:poles])))


class NonparametricHammerstein(NonparametricCascade):
    """y[k] = Σ γ[j]·μ(u[k−j]) + z[k], for independent samples of u (Mzyk, 2019, equations 17 to 24).

    E[y[k+d] | u[k] = x] is γ[d]·μ(x) and a constant, so a regression at the strongest lag d gives the curve. With
    w = μ(u), the filter follows from w and y. The paper correlates y with u, which gives nothing for an even curve.

    G. Mzyk, "Nonparametric System Identification Matlab Toolbox", Proceedings of the 16th International Conference on
    Informatics in Control, Automation and Robotics (ICINCO), 2019, pages 691-698, doi:10.5220/0007922306910698.

    Args:
        length: The number of the filter's coefficients; with `poles`, of its numerator's.
        poles: The number of poles, which are found by instrumental variables.
        curve: A parametric curve, such as `Polynomial([0, 1, 0])`, to fit to w by least squares from its values.
        method: The filter by "least_squares" of y on the lags of w, by "correlation" of y with w, or by
            "input_correlation" with u, as printed.
        passes: How often to estimate the curve again, with the other lags' part taken out of y.
        regression, delay, refine, outliers: As in `NonparametricCascade`, which gives the attributes too.
    """

    def __init__(
        self,
        length: int,
        poles: int = 0,
        curve: Curve | None = None,
        method: str = "least_squares",
        passes: int = 1,
        regression: Regression | None = None,
        delay: int | None = None,
        refine: bool = True,
        outliers: bool = True,
    ) -> None:
        super().__init__(regression, delay, refine, outliers)
        self.length, self.poles = whole(length, "length", 1, MAX_LENGTH), whole(poles, "poles", 0, 20)
        if curve is not None and not isinstance(curve, Curve):
            raise ValueError(f"curve must be a static block, such as Polynomial([0, 1, 0]), but got {curve!r}")
        self.curve, self.passes = curve, whole(passes, "passes", 0, 100)
        self.method = one_of(method, "method", ("least_squares", "correlation", "input_correlation"))

    def _memory(self, samples: int) -> int:
        return max(self.length + self.poles, min(_LONGEST_RESPONSE, samples // 20) if self.poles else 0)

    def _proposed_delay(self, pairs: list[tuple[Array, Array]]) -> int:
        lag = super()._proposed_delay(pairs)
        return max(lag - self.poles, 0) if lag > 0 else lag  # poles can make the response begin too faintly to see

    def _fit(self, records: Records) -> None:
        super()._fit(records)
        if self.poles:
            self.delay_ = int(np.argmax(self.model_["linear"].b != 0))

    def _stages(self, lags: LagVectors) -> list[Chain]:
        lags = self._for_stages(lags)
        some = slice(start := lags.rows[0] - lags.length + 1, start + CORRELATED)
        strongest = influences(lags.u[some], lags.y[some], np.arange(lags.length)).max(axis=0).argmax()
        static = self._curve(lags.u[lags.rows - strongest], lags.outputs)
        linear = self._response(lags, static(lags.u))
        for _ in range(self.passes):
            static = self._backfitted(lags.u, static, linear, lags)
            linear = self._response(lags, static(lags.u))
        # A centred curve starts the filter near its steady state.
        static = static.transformed(outer=Affine(1, -static(lags.u).mean()))
        return [{"static": static, "linear": self._rational(lags, static(lags.u), linear) if self.poles else linear}]

    def _rational(self, lags: LagVectors, w: Array, first: FIR) -> IIR:
        """The filter by instruments, which come from the `first` estimate and then from the filter itself.

        Unless the delay is given, the numerator may begin at any lag up to the response's peak.
        """

        def solved(part: LagVectors, delay: int) -> IIR:
            linear: FIR | IIR = first
            for _ in range(_INSTRUMENT_ROUNDS):
                linear = found = instrumental_variables(
                    part, w, response(linear, w[: len(part.u)]), delay, self.length, self.poles
                )
            return found

        def criterion(delay: int) -> float:
            errors = (some.y - response(solved(some, delay), w[: len(some.u)]))[some.rows]
            return float(errors.var() * (1 + delay * np.log(len(some)) / len(some)))

        some, peak = lags.head(_COMPARED), int(np.argmax(np.abs(first.coefficients)))
        latest = min(peak, lags.length - self.length) if self.delay is None else 0
        return solved(lags, min(range(latest + 1), key=criterion) if latest else 0)

    def _response(self, lags: LagVectors, w: Array) -> FIR:
        w = w - w.mean()
        if self.method == "least_squares":
            return FIR(lags.equations(w).solve()[:-1])
        probe = w if self.method == "correlation" else lags.u - lags.u.mean()
        return FIR(lags.correlation(probe) / (len(lags) * np.mean(probe * w) or 1.0))

    def _kept_forms(self) -> list[str]:
        return ["static"] if self.curve else super()._kept_forms()

    def _curve(self, x: Array, y: Array) -> Curve:
        estimate, x = super()._curve(x, y), thinned(x)
        if self.curve is None:
            return estimate
        u, w = self._of_u.inverse()(x), estimate(x)
        guess = self.curve(u)
        gain = np.mean((guess - guess.mean()) * w) / guess.var() if guess.var() else 1.0
        start = series(static=self.curve, gain=Gain(gain), offset=Offset(w.mean() - gain * guess.mean()))
        fit = OutputError(start, initial_state="rest", tolerance=1e-6, outliers=False).fit(u, w).model_
        curve: Curve = fit["static"].transformed(self._of_u.inverse(), Affine(fit["gain"].gain, fit["offset"].offset))
        return curve

    def _warnings(self, lags: LagVectors, taps: dict[str, Array], errors: Array) -> Iterator[str]:
        if not self.refine and (evidence := dependence(lags)):
            yield (
                f"the regression needs an input of independent samples, but {evidence}, which distorts the curve; "
                "refine=True and identify(u, y, 'hammerstein') need no such input"
            )
        if lags.levels == 2:
            yield TWO_LEVELS
        u, w = taps["input_offset"], taps["static"]
        if self.method == "input_correlation" and w.std() and abs(np.corrcoef(u, w)[0, 1]) < _NEARLY_EVEN:
            yield "the curve is nearly even, so correlation with u says little; use method='least_squares'"
