"""Adaptive FIR filters: y[k] ≈ Σ w[i]·u[k−i], real or complex, summed over any number of inputs."""

from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from ...blocks import FIR, Offset
from ...blocks.arrays import Array, Sample, rms
from ...blocks.compiling import borrowed
from ...blocks.settings import flag, real, whole
from ...graphs import Graph
from ...graphs.attachments import Estimate
from .base import OnlineIdentifier
from .channels import all_mixed, mixed, mixing_for, summed
from .covariance import Forgetting
from .exporting import Exportable
from .glitches import new_screen
from .learner import State
from .struct import Struct
from .trial import Trial, learn_on_trial, trial_table
from .vectors import add_conjugate, dot, energy, make_room, shift

MAX_LENGTH = 2**20
MAX_RLS_LENGTH = 2048


class AdaptiveFIR(OnlineIdentifier):
    """A filter whose state starts with its weights, its regressor and the table that mixes its inputs.

    The regressor is x = (u[k], u[k−1], …), where each u is all the mixed inputs. It has one more entry, a constant:
    0, or if an offset is learned, the input's size.
    """

    accepts_complex, several_inputs, _runs_model = True, True, True
    centres_input = False
    _state_names: ClassVar[tuple[str, ...]] = ("weights", "regressor", "mixing")

    def __init__(self, length: int, offset: bool, has_defaults: bool, outliers: bool, most: int = MAX_LENGTH) -> None:
        self.length, self.offset = whole(length, "length", 1, most), flag(offset, "offset")
        self.outliers, self._has_defaults, self._most = flag(outliers, "outliers"), has_defaults, most
        self.warm_up = max(64, 2 * self.length) if has_defaults or self.offset else 0

    def _memory(self) -> int:
        return self.length

    def _restarts(self) -> bool:
        return self._has_defaults

    def _filter_state(self, u: Array, decorrelates: bool = True) -> tuple[float, Array, Array, Array]:
        """The mixed inputs' mean power, zero weights, an empty regressor and the mixing table."""
        u = np.atleast_2d(u)
        size = whole(len(u) * self.length, f"length times the {len(u)} inputs", 1, self._most) + 1
        mixing = mixing_for(u, self.centres_input, decorrelates)
        mixing[:-1] = mixing[:-1] if self._has_defaults else np.eye(len(u))  # a given step is in the inputs' units
        level, regressor = rms(all_mixed(mixing, u)) or 1.0, np.zeros(size)
        regressor[-1] = level * self.offset
        return level**2, np.zeros(size), regressor, mixing

    @staticmethod
    def output(settings: Array, state: State, x: Sample) -> Sample:
        weights, regressor, channels = borrowed(state[0]), borrowed(state[1]), len(x) - 1
        newest = weights[-1] * regressor[-1]
        for c in range(channels):
            newest += weights[c] * mixed(borrowed(state[2]), x, channels, c)
        return dot(weights[channels:-1], regressor[: len(regressor) - 1 - channels]) + newest

    def _forget_signals(self) -> None:
        self._state[1][:-1] = 0

    def _estimate(self) -> Estimate | None:
        return Estimate(_follow, _advance_follower, self.length) if self._inputs == 1 else None

    def _recorded_weights(self) -> tuple[tuple[str, ...], Array | float] | None:
        if self._inputs > 1:
            return None
        units = np.append(np.ones(self.length), self._state[1][-1]) if self.offset else 1.0
        return _weight_names(self.length, self.offset), units

    def _filters(self) -> tuple[Array, Any]:
        """A row of coefficients for each input less its centre, and the constant that is added to their sum."""
        weights, regressor, mixing = self._state[:3]
        return (weights[:-1].reshape(self.length, -1) @ mixing[:-1]).T, (weights[-1] * regressor[-1]).item()

    def _inherit(self, earlier: "AdaptiveFIR") -> None:
        """Take up the estimate of a filter that mixes its inputs in another way."""
        (coefficients, level), (weights, regressor, mixing) = earlier._filters(), self._state[:3]
        weights[:-1] = np.linalg.solve(mixing[:-1].T, coefficients).T.ravel()
        weights[-1] = level / regressor[-1] if self.offset else 0

    @property
    def coefficients_(self) -> Array:
        """The filter, as `scipy.signal.lfilter` takes it. With several inputs, it has a row for each."""
        coefficients = self._result("coefficients_")._filters()[0]
        return coefficients if len(coefficients) > 1 else coefficients[0]

    @property
    def offset_(self) -> Any:
        """The constant in y = filter(u) + offset: 0, unless an offset is learned."""
        settled = self._result("offset_")
        coefficients, level = settled._filters()
        return (level - settled._state[2][-1] @ coefficients.sum(axis=1)).item()

    def _model(self) -> Graph:
        coefficients, level = self._filters()
        paths = [
            {"input_offset": Offset(-centre) if self.centres_input else None, "linear": FIR(row)}
            for centre, row in zip(self._state[2][-1], coefficients, strict=True)
        ]
        return summed(self._names[0], self._names[1][0], paths, level if self.offset else None)


@lru_cache(maxsize=16)
def _weight_names(length: int, offset: bool) -> tuple[str, ...]:
    """The names that a filter's weights have in its model."""
    return tuple(f"linear.coefficients[{i}]" for i in range(length)) + ("output_offset.offset",) * offset


def take_inputs(regressor: Array, mixing: Array, x: Sample) -> None:
    """Move the regressor on to the sample x = (inputs, y)."""
    channels = len(x) - 1
    make_room(regressor[:-1], channels)
    for c in range(channels):
        regressor[c] = mixed(mixing, x, channels, c)


def _follow(p: tuple[Array, State], s: Array, x: Sample) -> Sample:
    weights, regressor, mixing = p[1][0], p[1][1], p[1][2]
    return dot(weights[1:-1], s[: len(s) - 1]) + weights[0] * (x - mixing[1, 0]) + weights[-1] * regressor[-1]


def _advance_follower(p: tuple[Array, State], s: Array, x: Sample, y: Sample) -> None:
    shift(s, x - p[1][2][1, 0])


class _LMSSettings(Struct):
    step: float
    is_guarded: bool


class LMS(AdaptiveFIR, Exportable):
    """Least mean squares (Widrow and Hoff, 1960): w ← w + step·e·conj(x), with e = y − wᵀx.

    The default step is 0.1/(length·power of u), from a warm-up of max(64, 2·length) samples, and several inputs are
    then first scaled and decorrelated. While step·‖x‖² exceeds 1, 0.5/‖x‖² stands in for it and it shrinks, so it
    cannot diverge. A given step is used as it is. Unless `outliers` is False, no false sample of u sets a default.
    """

    _inherits = True

    def __init__(self, length: int, step: float | None = None, offset: bool = False, *, outliers: bool = True) -> None:
        super().__init__(length, offset, step is None, outliers)
        self.step = None if step is None else real(step, "step", above=0)

    def _start(self, u: Array, y: Array) -> tuple[Array, State]:
        power, *state = self._filter_state(u)
        step = 0.1 / ((self._inputs * self.length + self.offset) * power) if self.step is None else self.step
        return _LMSSettings.new(step=step, is_guarded=self.step is None), tuple(state)

    @staticmethod
    def advance(settings: Array, state: State, x: Sample, prediction: Sample) -> None:
        lms, (weights, regressor, mixing) = settings[0], state
        take_inputs(regressor, mixing, x)
        step, size = lms.step, energy(regressor) if lms.is_guarded else 0.0
        if step * size > 1:
            step, lms.step = 0.5 / size, step * (1 - 1 / len(regressor))
        if x[-1] == x[-1]:
            add_conjugate(weights, step * (x[-1] - prediction), regressor)


class _NLMSSettings(Struct):
    step: float
    regularisation: float


class NLMS(AdaptiveFIR, Exportable):
    """Normalised LMS (Nagumo and Noda, 1967): w ← w + step·e·conj(x)/(regularisation + ‖x‖²).

    The default regularisation is 0.01·max(length, 10)·(power of u), from a warm-up of max(64, 2·length) samples. It
    keeps quiet stretches from amplifying the noise. With it, several inputs are first scaled and decorrelated. Unless
    `outliers` is False, no false sample of u sets a default.
    """

    _inherits = True

    def __init__(
        self,
        length: int,
        step: float = 0.2,
        regularisation: float | None = None,
        offset: bool = False,
        *,
        outliers: bool = True,
    ) -> None:
        super().__init__(length, offset, regularisation is None, outliers)
        self.step = real(step, "step", above=0, below=2)
        self.regularisation = None if regularisation is None else real(regularisation, "regularisation", at_least=0)

    def _start(self, u: Array, y: Array) -> tuple[Array, State]:
        power, *state = self._filter_state(u)
        usual = 0.01 * max(self._inputs * self.length, 10) * power
        regularisation = usual if self.regularisation is None else self.regularisation
        return _NLMSSettings.new(step=self.step, regularisation=regularisation), tuple(state)

    @staticmethod
    def advance(settings: Array, state: State, x: Sample, prediction: Sample) -> None:
        nlms, (weights, regressor, mixing) = settings[0], state
        take_inputs(regressor, mixing, x)
        size = nlms.regularisation + energy(regressor)
        if x[-1] == x[-1] and size > 1e-300:
            add_conjugate(weights, nlms.step / size * (x[-1] - prediction), regressor)


class RLS(AdaptiveFIR, Exportable):
    """Recursive least squares: w minimises Σ forgetting^(n−k)·|y[k] − wᵀx[k]|² + regularisation·forgettingⁿ·‖w‖².

    The default regularisation is 10⁻⁶ of each input's power, from a warm-up of max(64, 2·length) samples. It departs
    from the textbook (Haykin, Adaptive Filter Theory) only where that overflows: nothing is forgotten in silence,
    and the covariance is bounded in directions that the input does not excite. And unless `outliers` is False, it
    leaves out a false sample of u: one that is far out, and without which y is explained much better.
    """

    remedy = "raise its forgetting or its regularisation"
    needs_double = True  # in single precision the covariance soon ceases to be positive
    _state_names = (*AdaptiveFIR._state_names, "covariances", "screen")

    def __init__(
        self,
        length: int,
        forgetting: float = 1.0,
        regularisation: float | None = None,
        offset: bool = False,
        *,
        outliers: bool = True,
    ) -> None:
        super().__init__(length, offset, regularisation is None, outliers, MAX_RLS_LENGTH)
        self.forgetting = real(forgetting, "forgetting", above=0, at_most=1)
        self.regularisation = None if regularisation is None else real(regularisation, "regularisation", above=0)

    def _restarts(self) -> bool:
        """Least squares owes nothing to its warm-up, but for the scaling of several inputs."""
        return self._has_defaults and self._inputs > 1

    def _start(self, u: Array, y: Array) -> tuple[Array, State]:
        power, weights, regressor, mixing = self._filter_state(u, decorrelates=False)
        lagged = len(weights) - 1
        table = trial_table(np.eye(lagged + self.offset) / (self.regularisation or 1e-6 * power))
        screen = new_screen(all_mixed(mixing, np.atleast_2d(u)), y, self.length, self.outliers)
        settings = Trial.new(forgetting=Forgetting.new(factor=self.forgetting), lagged=lagged)
        return settings, (weights, regressor, mixing, table, screen)

    @staticmethod
    def advance(settings: Array, state: State, x: Sample, prediction: Sample) -> None:
        weights, regressor, table = borrowed(state[0]), borrowed(state[1]), borrowed(state[3])
        take_inputs(regressor, borrowed(state[2]), x)
        size, screen = table.shape[1], borrowed(state[4])
        learn_on_trial(settings[0], screen, table, weights[:size], regressor[:size], x[-1], prediction)
