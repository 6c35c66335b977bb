"""Kernel canonical correlation analysis, one sample at a time."""

import numpy as np

from ....blocks import Affine
from ....blocks.arrays import Array, rms
from ....blocks.settings import flag, one_of, real, whole
from ....graphs import Graph
from ....graphs.attachments import Estimate
from ...core.identifier import doubt
from ...core.outliers import without_spikes
from ...core.records import Records
from ...core.regressors import lags
from ...online.base import State
from ...online.covariance import covariance_settings
from ...online.glitches import with_doubts
from . import coupling, diagnosis
from .alignment import STRUCTURES, CoarseFits, best_delay, strongest_lag, usual_delay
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
    """Adaptive kernel CCA (Van Vaerenbergh, Vía and Santamaría, 2008, algorithm 1), for systems that change.

    It matches a filter h to a curve g, as `KCCA` does. At each sample a linear RLS and a kernel RLS both learn
    the mean of their two outputs, and a third recursion learns forwards the block that was found as an inverse.

    It departs from the paper in four ways. Only the recursions' outputs are normalised, not their states. The
    norm of h is its output's power over the warm-up. The filter's signal is centred. And the first targets come
    from a coarse batch fit to the warm-up, which is max(150, 8·length) samples, plus any given delay.

    By default a Wiener system is then refined, since noise hides the inverse of a curve wherever that is nearly flat.
    The forward curve f is a broken line whose knots move to its bends. With r = h∗u, the linear RLS learns
    r + (y − f(r))/f′(r) with the weight f′(r)², which is a Gauss-Newton step on the output error, and g learns r.
    A Hammerstein system's g is such a line, unless a method, kernel, width or regularisation is chosen for it.

    Args:
        length, structure, kernel, width, degree, regularisation, components, threshold: As for `KCCA`, but that
            the Gaussian kernel's default width is 0.6 standard deviations.
        delay: As for `KCCA`. By default it is found from the warm-up.
        method: The kernel RLS: "l2" is `SlidingWindowKRLS`, "pca" `PrincipalKRLS`, and "ald" `SparseKRLS`.
        forgetting: The linear RLS's. By default 0.99, and for a length above 17 as much nearer 1. A refined
            filter takes whole steps where the paper's takes halves, so its default memory is twice as long.
        window: The kernel RLS's. By default 1.5/(1 − forgetting), from 150 to 10,000.
        refine: False gives the paper's coupled regressions alone, with kernel expansions for all curves.

    Attributes:
        model_, coefficients_, inverse_, equaliser_, equaliser_delay_, delay_: As for `KCCA`, at this moment.
        inner_: The inner signal over the last 4096 samples, each as it was estimated before it was learned.
        correlation_: Of its two estimates over the last window. Those samples were held out at the time.
    """

    _usual_width = 0.6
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
    ) -> None:
        self.length = whole(length, "length", 1, MAX_LENGTH)
        self.structure = one_of(structure, "structure", STRUCTURES)
        self.delay = None if delay is None else whole(delay, "delay", 0, MAX_DELAY)
        self._choose_kernel(kernel, width, degree)
        self._choose_method(method, regularisation, components, threshold)
        self.forgetting = None if forgetting is None else real(forgetting, "forgetting", at_least=0.5, at_most=1)
        self.window = None if window is None else whole(window, "window", 2, MAX_WINDOW)
        self.refine = flag(refine, "refine")
        self.warm_up = max(150, 8 * self.length) + (self.delay or 0)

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
    def _is_g_a_line(self) -> bool:
        chosen = (self.method, self.kernel, self.width, self.regularisation) != ("l2", "gaussian", None, None)
        return self.refine and self.structure == "hammerstein" and not chosen

    def _start(self, u: Array, y: Array) -> tuple[Array, State]:
        if not np.isnan(usual := without_spikes(y)).all():  # a spike may be all that gets through a dead zone
            y = np.clip(y, np.nanmin(usual), np.nanmax(usual))
        of_u, of_y = self._standardisers(u, y)
        wiener, length = self.structure == "wiener", self.length
        u, y = (of_u(u), of_y(y)) if len(u) else (np.zeros(1), np.zeros(1))
        known = min(max((self.delay or 0) - 2 * length, 0), len(u) - 1)  # the search reaches only half the samples
        lag = known + strongest_lag(self.structure, [(u[: len(u) - known], y[known:])])
        delay, metric = self._first_guess(u.round(6), y.round(6), lag)  # or the last digits would break its ties
        peak = min(max(lag, 0), delay)
        channel_delay = max(peak - length + 1, 0)
        channel_length = 0 if wiener else peak - channel_delay + length
        settings = np.zeros(coupling.FIGURES)
        settings[:4] = *of_u, *of_y
        settings[coupling.WIENER], settings[coupling.BETA], settings[coupling.MISS] = wiener, 1, 1
        settings[coupling.DELAY], settings[coupling.CHANNEL_DELAY] = delay, channel_delay
        settings[coupling.LEAD_IN] = self.warm_up - (self.delay or 0) - length
        settings[coupling.PATIENCE] = delay + max(2 * length, 64)
        settings[coupling.LEAST_GAIN] = (1 - self._forgetting) / _SLOWER_CENTRE
        settings[coupling.FIRST_MEMORY] = self._usual_memory
        settings[coupling.FINAL_FORGETTING] = self.forgetting or 1 - 0.5 / self._usual_memory
        settings[coupling.REFINES] = refines = self.refine and wiener
        window, gain = 2 * self._window, (of_y if wiener else of_u).gain
        return with_doubts(settings, u, y, delay + length), (
            *(line_filter(window) if self._is_g_a_line else self._kernel_filter(gain, self._window)),
            *(line_filter(window) if refines else window_filter(Kernel(_FORWARD_WIDTH), True, window, None)),
            *self._linear_rls(length),
            *self._linear_rls(channel_length),
            metric,
            np.zeros((3, delay + length)),
            np.zeros((_REMEMBERED, 4)),
        )

    def _first_guess(self, u: Array, y: Array, lag: int) -> tuple[int, Array]:
        """The delay and `Coupled.metric`, from the standardised warm-up."""
        wiener, length, h = self.structure == "wiener", self.length, np.zeros(1)
        delay = usual_delay(self.structure, length) if self.delay is None else self.delay
        if np.count_nonzero(~np.isnan(y)) > length:
            pairs = [(u, y if wiener else np.nan_to_num(y))]
            if self.delay is None:
                delay = best_delay(self.structure, pairs, length, lag)
            if (coarse := CoarseFits(self.structure, pairs, length, range(delay, delay + 1))).is_determined:
                h = coarse.at(delay).h
        signal = u if wiener else np.nan_to_num(y)
        rows = lags(signal, 0, length, length - 1, len(signal)) if len(signal) > 2 * length else np.eye(length)
        covariance = rows @ rows.T / rows.shape[1] + 1e-6 * np.eye(length)
        h = h if h.any() else np.eye(length)[0 if wiener else min(delay, length - 1)]
        return delay, np.vstack([covariance, h / np.sqrt(h @ covariance @ h)])

    def _linear_rls(self, length: int) -> State:
        covariance = _FIRST_COVARIANCE * np.eye(length + 1)
        return covariance_settings(self._forgetting), covariance, np.zeros((3, length + 1))

    def _fit(self, records: Records) -> None:
        records.require_variation()
        super()._fit(records)
        if not self._warming and self._settings[coupling.SEEN] >= 2 * self.warm_up:
            for message in self._doubts():
                doubt(message)

    def _doubts(self) -> list[str]:
        """The reasons to doubt the present model, given the recent samples."""
        (of_u, of_y), model, start = self._units(), self.model_, self.delay_ + 2 * self.length
        u, y, *_ = self._recent(start + self._window)
        run = model.simulate(of_u.inverse()(u), taps="linear")
        errors = (y - of_y(run["y"]))[start:]
        if np.isnan(errors).all():
            return []
        errors, (u, y, *_) = errors / (np.nanstd(y) or 1e-9), self._recent()
        lag = strongest_lag(self.structure, [(u, y)])
        doubts = diagnosis.weak_evidence(self.structure, self.correlation_, errors, lag)
        if doubts and lag >= len(self.coefficients_) and diagnosis.is_echoed(u, y, lag):
            return [f"y responds to u after {lag} samples, which the filter does not reach; give a delay near that"]
        if self.structure == "wiener" and not doubts:
            doubts = diagnosis.turns_back(model["static"], run["linear"][start:])
            if not (doubts or self.refine):
                slopes = model["static"].slope(run["linear"][start:])
                doubts = diagnosis.biased_filter(u, self.delay_, self.length, slopes, errors)
        rows = lags(u, 0, self.length, self.length - 1, len(u))
        excited = np.linalg.matrix_rank(np.atleast_2d(np.cov(rows)), rtol=1e-12, hermitian=True)
        return doubts or diagnosis.poor_excitation(self.structure, int(excited), self.length, u)

    def _forget_signals(self) -> None:
        Coupled(*self._state).past[...] = 0
        self._settings[coupling.AGE] = 0

    def _estimate(self) -> Estimate:
        return Estimate(coupling.follow, coupling.advance_follower, Coupled(*self._state).past.shape[1])

    def _match(self) -> Match:
        """The present h and g. The inner signal is taken relative to the filter's output at the warm-up's mean."""
        state, beta = Coupled(*self._state), self._settings[coupling.BETA]
        g = expansion(state[0:3]).transformed(outer=Affine(1 / beta, self._inner_shift()))
        return Match(self.structure, state.filter_rows[0, :-1] / beta, g, self.delay_, *self._units())

    def _inner_shift(self) -> float:
        weights, settings = Coupled(*self._state).filter_rows[0], self._settings
        shift = -weights[-1] if settings[coupling.REFINES] else weights[:-1].sum() * settings[coupling.CENTRE]
        return float(shift / settings[coupling.BETA])

    def _model_and_units(self) -> tuple[Graph, Affine]:
        state, shift = Coupled(*self._state), self._inner_shift()
        if self.structure == "wiener":
            return self._match().model(expansion(state[3:6]).transformed(Affine(1.0, -shift)))
        b, level = state.channel_rows[0, :-1], state.channel_rows[0, -1]
        return self._match().model(delayed(b, int(self._settings[coupling.CHANNEL_DELAY])), level - shift * b.sum())

    def _model(self) -> Graph:
        return self._model_and_units()[0]

    def _recent(self, samples: int = _REMEMBERED) -> Array:
        """The rows of `Coupled.ring` for the last samples, in order."""
        seen = int(self._settings[coupling.SEEN])
        return Coupled(*self._state).ring[np.arange(seen - min(samples, seen, _REMEMBERED), seen) % _REMEMBERED].T

    @property
    def delay_(self) -> int:
        """The delay in use."""
        return int(self._settled("delay_")._settings[coupling.DELAY])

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
        if np.count_nonzero(~np.isnan(y)) < self.delay_ + 2 * self.length + 10:
            raise ValueError(f"{self!r} has too few recent samples of y for an equaliser; let it learn from more")
        if self.structure == "hammerstein":  # whose inverse filter would spread each gap over its length
            y = np.where(np.isnan(y), match.of_y(self.predict(match.of_u.inverse()(u))), y)
        return match.equaliser([u], [match.inner(u, y).from_output])
