"""Kernel canonical correlation analysis, one sample at a time."""

import numpy as np

from ....blocks import Affine
from ....blocks.arrays import Array, rms
from ....blocks.settings import flag, one_of, real, whole
from ....graphs import Graph
from ....graphs.attachments import FOREVER, Estimate
from ...core.delay import peak_lag
from ...core.identifier import warn
from ...core.outliers import without_spikes
from ...core.records import Records
from ...core.regressors import lags, lags_from_rest
from ...curves.bases import fitted, spline_over
from ...curves.knots import FIRST_INTERVALS
from ...online.covariance import Forgetting
from ...online.excitation import acting, new_rest
from ...online.glitches import new_screen
from ...online.learner import State
from ..assumptions import least_samples
from . import coupling, diagnosis
from .alignment import STRUCTURES, CoarseFits, best_delay, usual_delay
from .batch import MAX_LENGTH
from .coupling import Coupled
from .features import Kernel
from .filters import MAX_WINDOW, OnlineKernelIdentifier
from .models import Equaliser, InnerSignal, Match, delayed
from .recursions import expansion, line_filter, window_filter

MAX_DELAY = 4096

_REMEMBERED = 4096
_FORWARD_WIDTH = 0.8
_FIRST_COVARIANCE = 100.0
_SLOWER_CENTRE = 50
"""How many times longer than the filter's memory that of the mean is. Its noise goes straight into the inner signal."""


class AdaptiveKCCA(OnlineKernelIdentifier):
    """Adaptive kernel CCA, for systems that change.

    S. Van Vaerenbergh, J. Vía and I. Santamaría, "Adaptive Kernel Canonical Correlation Analysis Algorithms for
    Nonparametric Identification of Wiener and Hammerstein Systems", EURASIP Journal on Advances in Signal Processing,
    2008, article 875351, doi:10.1155/2008/875351, algorithm 1.

    It matches a filter h to a curve g, as `KCCA` does. At each sample a linear RLS and a kernel RLS both learn
    the mean of their two outputs, and a third recursion learns forwards the block that was found as an inverse.
    That is the paper's algorithm, which `refine=False, warm_start=False, outliers=False` gives, but that only the
    recursions' outputs are normalised, not their states, and that the filter's signal is centred.

    The default is not the paper's, since noise hides the inverse of a curve wherever that is nearly flat. The model's
    curve f is a broken line whose knots move to its bends. For a Wiener system, with r = h∗u, the linear RLS learns
    r + (y − f(r))/f′(r) with the weight f′(r)², which is a Gauss-Newton step on the output error, and g only learns r.
    A Hammerstein system's g is such a line. To choose a method, kernel, width or regularisation is to ask for the
    paper's coupled regressions, in which that kernel RLS shapes the filter.

    Args:
        length, structure, kernel, width, degree, regularisation, components, threshold: As for `KCCA`, but that
            the Gaussian kernel's default width is 0.6 standard deviations.
        delay: As for `KCCA`. By default it is found from the warm-up.
        method: The kernel RLS: "l2" is `SlidingWindowKRLS`, "pca" `PrincipalKRLS`, and "ald" `SparseKRLS`.
        forgetting: The linear RLS's. By default 0.99, and for a length above 17 as much nearer 1. A refined
            filter takes whole steps where the paper's takes halves, so its default memory is twice as long.
        window: The kernel RLS's. By default 1.5/(1 − forgetting), from 150 to 10,000.
        refine: False gives the paper's coupled regressions, with kernel expansions for all curves.
        warm_start: Whether a warm-up of max(150, 8·length) samples, plus any given delay, sets the units, the delay,
            the norm of h and, by a coarse batch fit, the first targets. False starts as the paper does: at the first
            sample, from an arbitrary h with ‖h‖ = 1, in the data's units, which should be near 1.
        outliers: False takes every sample as it is.

    Attributes:
        model_, coefficients_, inverse_, equaliser_, equaliser_delay_, delay_: As for `KCCA`, at this moment.
        inner_: The inner signal over the last 4096 samples, each as it was estimated before it was learned.
        correlation_: Of its two estimates over the last window. Those samples were held out at the time.
    """

    _usual_width, _runs_model = 0.6, True
    remedy = "raise its forgetting or its regularisation"

    output = staticmethod(coupling.output)
    advance = staticmethod(coupling.advance)

    def __init__(
        self,
        length: int,
        structure: str = "wiener",
        delay: int | None = None,
        *,
        method: str = "l2",
        kernel: str = "gaussian",
        width: float | None = None,
        degree: int = 3,
        regularisation: float | None = None,
        components: int = 15,
        threshold: float = 1e-2,
        forgetting: float | None = None,
        window: int | None = None,
        refine: bool = True,
        warm_start: bool = True,
        outliers: bool = True,
    ) -> None:
        self.length = whole(length, "length", 1, MAX_LENGTH)
        self.structure = one_of(structure, "structure", STRUCTURES)
        self.delay = None if delay is None else whole(delay, "delay", 0, MAX_DELAY)
        self._choose_kernel(kernel, width, degree)
        self._choose_method(method, regularisation, components, threshold)
        self.forgetting = None if forgetting is None else real(forgetting, "forgetting", at_least=0.5, at_most=1)
        self.window = None if window is None else whole(window, "window", 2, MAX_WINDOW)
        if window is not None and (structure, method) == ("hammerstein", "ald"):
            raise ValueError("a Hammerstein system's method 'ald' has no window, since it forgets nothing")
        self.refine, self.outliers = flag(refine, "refine"), flag(outliers, "outliers")
        self.warm_start = flag(warm_start, "warm_start")
        self.warm_up = self._settling * self.warm_start

    @property
    def _settling(self) -> int:
        """The samples that it takes to find the filter roughly."""
        return max(150, 8 * self.length) + (self.delay or 0)

    @property
    def _usual_memory(self) -> float:
        return 100 * max(self.length, 17) / 17

    @property
    def _forgetting(self) -> float:
        return self.forgetting or 1 - 1 / self._usual_memory

    @property
    def _window(self) -> int:
        return self.window or max(round(1.5 / max(1 - self._forgetting, 1.5e-4)), 150)

    @property
    def _is_coupled(self) -> bool:
        """Whether the kernel RLS and the linear one teach each other, as in the paper."""
        chosen = (self.method, self.kernel, self.width, self.regularisation) != ("l2", "gaussian", None, None)
        return chosen or not self.refine

    def _start(self, u: Array, y: Array) -> tuple[Array, State]:
        acts = acting(u, self.length + (self.delay or 0) + 1)
        usual = np.where(acts, without_spikes(np.where(acts, y, np.nan)), without_spikes(y))
        if self.outliers and not np.isnan(usual).all():
            y = np.clip(y, np.nanmin(usual), np.nanmax(usual))  # a spike may be all that gets through a dead zone
        of_u, of_y = self._standardisers(u[acts], y[acts])
        wiener, length, u, y = self.structure == "wiener", self.length, of_u(u), of_y(y)
        lag, delay, metric = self._first_guess(u, y) if len(u) else self._arbitrary_guess()
        peak = min(max(lag, 0), delay)
        channel_delay = max(peak - length + 1, 0)
        settings = coupling.Settings.new(
            of_u=tuple(of_u),
            of_y=tuple(of_y),
            wiener=wiener,
            refines=wiener and not self._is_coupled,
            screens=self.outliers,
            delay=delay,
            channel_delay=channel_delay,
            lead_in=(self._settling - (self.delay or 0) - length) * self.warm_start,
            memory=delay + (2 - wiener) * length + 1,
            rest=new_rest(u),
            least_gain=(1 - self._forgetting) / _SLOWER_CENTRE,
            first_memory=self._usual_memory,
            final_forgetting=self.forgetting or 1 - 0.5 / self._usual_memory,
            beta=1,
            usual_error=1,
        )
        window, gain = 2 * self._window, (of_y if wiener else of_u).gain
        return settings, (
            *(self._kernel_filter(gain, self._window) if wiener or self._is_coupled else line_filter(window)),
            *(line_filter(window) if self.refine else window_filter(Kernel(_FORWARD_WIDTH), True, window, None)),
            *self._linear_rls(length, 0 if self.warm_start else metric[-1]),
            *self._linear_rls(0 if wiener else peak - channel_delay + length),
            metric,
            np.zeros((3, delay + length)),
            np.zeros((_REMEMBERED, 4)),
            new_screen(u, y, delay + length, self.outliers),
        )

    def _arbitrary_guess(self) -> tuple[int, int, Array]:
        """What `_first_guess` gives, with no samples to go by."""
        h = np.random.default_rng(0).standard_normal(self.length)
        delay = usual_delay(self.structure, self.length) if self.delay is None else self.delay
        return 0 if self.delay is None else delay, delay, np.vstack([np.eye(self.length), h / np.linalg.norm(h)])

    def _first_guess(self, u: Array, y: Array) -> tuple[int, int, Array]:
        """The lag at which y follows u most, the delay and `Coupled.metric`, from the standardised warm-up."""
        wiener, length, h = self.structure == "wiener", self.length, np.zeros(1)
        known = min(max((self.delay or 0) - 2 * length, 0), len(u) - 1)  # the search reaches only half the samples
        lag = known + (peak_lag([(u[: len(u) - known], y[known:])]) or 0)
        u, y = u.round(6), y.round(6)  # or the last digits would break ties between delays
        delay = usual_delay(self.structure, length) if self.delay is None else self.delay
        if np.count_nonzero(~np.isnan(y)) > length:
            pairs = [(u, y if wiener else np.nan_to_num(y))]
            if self.delay is None:
                delay = best_delay(self.structure, pairs, length, lag)
            if (coarse := CoarseFits(self.structure, pairs, length, range(delay, delay + 1))).is_determined:
                h = coarse.at(delay).h
            if wiener and h.any() and not self._is_coupled:
                h = _better_forwards(h, lags_from_rest(u, delay + length)[delay:], y)
        signal = u if wiener else np.nan_to_num(y)
        rows = lags(signal, 0, length, length - 1, len(signal)) if len(signal) > 2 * length else np.eye(length)
        covariance = rows @ rows.T / rows.shape[1] + 1e-6 * np.eye(length)
        h = h if h.any() else np.eye(length)[0 if wiener else min(delay, length - 1)]
        return lag, delay, np.vstack([covariance, h / np.sqrt(h @ covariance @ h)])

    def _linear_rls(self, length: int, weights: Array | float = 0) -> State:
        rows = np.zeros((3, length + 1))
        rows[0, :-1] = weights
        return Forgetting.new(factor=self._forgetting), _FIRST_COVARIANCE * np.eye(length + 1), rows

    def _review(self) -> None:
        """Once the model works, its delay can be trusted, and the latest samples need hold no long silence."""
        super()._review()
        self._watch["memory"] = 2 * self._settings[0].memory if self._excitation.has_worked else FOREVER

    def _fit(self, records: Records) -> None:
        records.require_variation()
        super()._fit(records)
        if not self._warming and self._settings[0].seen >= 2 * self._settling:
            for message in self._warnings():
                warn(message)
                self._judged_at = self.samples_  # this says more than the general verdict would

    def _warnings(self) -> list[str]:
        """The reasons to doubt the present model, given the last window of samples that were learned from."""
        (of_u, of_y), model, (u, y, _, inner) = self._units(), self._model(), self._recent()
        start = self.delay_ + 2 * self.length
        if not len(learned := start + np.flatnonzero(~np.isnan(inner + y)[start:])[-self._window :]):
            return []
        run, errors = model.simulate(of_u.inverse()(u), taps="linear"), np.full(len(u), np.nan)
        errors[learned] = (y - of_y(run["y"]))[learned] / (y[learned].std() or 1e-9)
        lag = peak_lag([(u, y)]) or 0
        messages = diagnosis.weak_evidence(self.structure, self.correlation_, errors[learned], lag)
        if messages and lag >= len(model["linear"].coefficients) and diagnosis.is_echoed(u, y, lag):
            return [f"y responds to u after {lag} samples, which the filter does not reach; give a delay near that"]
        if self.structure == "wiener" and not messages:
            messages = diagnosis.turns_back(model["static"], run["linear"][learned])
            if not messages and self._is_coupled:
                slopes = model["static"].slope(run["linear"][learned[0] :])
                messages = diagnosis.biased_filter(u, self.delay_, self.length, slopes, errors[learned[0] :])
        rows = lags(u, 0, self.length, self.length - 1, len(u))
        excited = np.linalg.matrix_rank(np.atleast_2d(np.cov(rows)), rtol=1e-12, hermitian=True)
        return messages or diagnosis.poor_excitation(self.structure, int(excited), self.length, u)

    def _forget_signals(self) -> None:
        Coupled(*self._state).past[...] = 0
        self._settings["age"] = 0

    def _estimate(self) -> Estimate:
        return Estimate(coupling.follow, coupling.advance_follower, Coupled(*self._state).past.shape[1])

    def _match(self) -> Match:
        """The present h and g. The inner signal is taken relative to the filter's output at the warm-up's mean."""
        state, beta = Coupled(*self._state), self._settings[0].beta
        g = expansion(state[0:3]).transformed(outer=Affine(1 / beta, self._inner_shift()))
        return Match(self.structure, state.filter_rows[0, :-1] / beta, g, self.delay_, *self._units())

    def _inner_shift(self) -> float:
        weights, settings = Coupled(*self._state).filter_rows[0], self._settings[0]
        shift = -weights[-1] if settings.refines else weights[:-1].sum() * settings.centre
        return float(shift / settings.beta)

    def _model_and_units(self) -> tuple[Graph, Affine]:
        state, shift = Coupled(*self._state), self._inner_shift()
        if self.structure == "wiener":
            return self._match().model(expansion(state[3:6]).transformed(Affine(1.0, -shift)))
        b, level = state.channel_rows[0, :-1], state.channel_rows[0, -1]
        return self._match().model(delayed(b, int(self._settings[0].channel_delay)), level - shift * b.sum())

    def _model(self) -> Graph:
        return self._model_and_units()[0]

    def _recent(self, samples: int = _REMEMBERED) -> Array:
        """The rows of `Coupled.ring` for the last samples, in order."""
        seen = int(self._settings[0].seen)
        return Coupled(*self._state).ring[np.arange(seen - min(samples, seen, _REMEMBERED), seen) % _REMEMBERED].T

    @property
    def delay_(self) -> int:
        """The delay in use."""
        return int(self._settled("delay_")._settings[0].delay)

    @property
    def coefficients_(self) -> Array:
        """The filter of `model_`."""
        return np.asarray(self.model_["linear"].coefficients)

    @property
    def inverse_(self) -> Graph:
        """The graph from y back to the inner signal."""
        settled = self._settled("inverse_")
        return settled._match().inverse(settled._model_and_units()[1])

    @property
    def inner_(self) -> InnerSignal:
        """The recent inner signal, in the present units of the model's inner tap."""
        settled = self._settled("inner_")
        signals = settled._model_and_units()[1](settled._recent()[2:] + settled._inner_shift())
        silence = min(self.samples_, _REMEMBERED) - signals.shape[1]  # which the warm-up skipped
        return InnerSignal(*np.pad(signals, ((0, 0), (silence, 0)), constant_values=np.nan))

    @property
    def correlation_(self) -> float:
        """How well the two estimates of the inner signal have lately agreed."""
        signals = self._settled("correlation_")._recent()[2:]
        signals = signals[:, ~np.isnan(signals[1])][:, -self._window :]
        first, second = signals - signals.sum(axis=1, keepdims=True) / max(signals.shape[1], 1)
        return float(first @ second / (len(first) * rms(first) * rms(second) or np.inf))

    @property
    def equaliser_(self) -> Graph:
        """The graph from y back to u, fitted to the recent samples."""
        return self._settled("equaliser_")._equaliser().checked()

    @property
    def equaliser_delay_(self) -> int:
        """The lag of `equaliser_`."""
        return self._settled("equaliser_delay_")._equaliser().delay

    def _equaliser(self) -> Equaliser:
        match, (u, y, *_) = self._match(), self._recent(max(2 * self._window, 20 * self.length) + self.delay_)
        if np.count_nonzero(~np.isnan(y)) < self.delay_ + least_samples(2 * self.length):
            raise ValueError(f"{self!r} has too few recent samples of y for an equaliser; let it learn from more")
        if self.structure == "hammerstein":  # whose inverse filter would spread each gap over its length
            y = np.where(np.isnan(y), match.of_y(self.predict(match.of_u.inverse()(u))), y)
        return match.equaliser([u], [match.inner(u, y).from_output])


def _better_forwards(h: Array, rows: Array, y: Array) -> Array:
    """h or the linear regression, whichever leaves less of y after a curve.

    Where the inner signal comes in clusters, as from pulses, CCA may match a g that is flat but for one of them.
    """
    rows, y = rows[:, ~np.isnan(y)], y[~np.isnan(y)]
    regression = np.linalg.lstsq((rows - rows.mean(axis=1, keepdims=True)).T, y)[0]
    costs = [fitted(spline_over(r, FIRST_INTERVALS), r, y)[1] for r in (h @ rows, regression @ rows)]
    return regression if costs[1] < costs[0] else h
