"""Adaptive FIR filters: y[k] ≈ Σ w[i]·u[k−i], real or complex."""

from functools import lru_cache
from typing import Any

import numpy as np

from ...blocks import FIR, Offset
from ...blocks.arrays import Array, Sample, rms
from ...blocks.compiling import borrowed
from ...blocks.settings import flag, real, whole
from ...graphs import Graph, series
from ...graphs.attachments import Estimate
from .base import OnlineIdentifier, State
from .covariance import covariance_settings
from .trial import learn_on_trial, with_trial
from .vectors import add_conjugate, dot, energy, shift

MAX_LENGTH = 2**20
MAX_RLS_LENGTH = 2048


class AdaptiveFIR(OnlineIdentifier):
    """A filter whose state starts with its weights and its regressor, x = (u[k], u[k−1], …).

    The regressor has one more entry, a constant: 0, or if an offset is learned, the input's size.
    """

    accepts_complex = True
    centres_input = False

    def __init__(self, length: int, offset: bool, has_defaults: bool, most: int = MAX_LENGTH) -> None:
        self.length, self.offset = whole(length, "length", 1, most), flag(offset, "offset")
        self.warm_up = max(64, 2 * self.length) if has_defaults or self.offset else 0

    def _filter_state(self, u: Array) -> tuple[float, Array, Array]:
        """The input's mean power, zero weights and an empty regressor."""
        size, regressor = rms(u) or 1.0, np.zeros(self.length + 1)
        regressor[-1] = size * self.offset
        return size**2, np.zeros(self.length + 1), regressor

    @staticmethod
    def output(settings: Array, state: State, x: Sample) -> Sample:
        weights, regressor = state[0], state[1]
        newest = weights[0] * x[0] + weights[-1] * regressor[-1]
        return dot(weights[1:-1], regressor[: len(regressor) - 2]) + newest

    def _forget_signals(self) -> None:
        self._state[1][:-1] = 0

    def _estimate(self) -> Estimate:
        return Estimate(_follow, _advance_follower, self.length)

    def _recorded_weights(self) -> tuple[tuple[str, ...], Array | float]:
        names = weight_names(self.length, self.offset)
        return names, np.append(np.ones(self.length), self._state[1][-1]) if self.offset else 1.0

    @property
    def coefficients_(self) -> Array:
        """The filter, as `scipy.signal.lfilter` takes it."""
        return self._settled("coefficients_")._state[0][:-1].copy()

    @property
    def offset_(self) -> Any:
        """The constant that is added to the filter's output: 0, unless `offset` was asked for."""
        weights, regressor = self._settled("offset_")._state[:2]
        return (weights[-1] * regressor[-1]).item()

    def _model(self) -> Graph:
        return series(linear=FIR(self.coefficients_), output_offset=Offset(self.offset_) if self.offset else None)


@lru_cache(maxsize=16)
def weight_names(length: int, offset: bool) -> tuple[str, ...]:
    """The names that a filter's weights have in its model."""
    return tuple(f"linear.coefficients[{i}]" for i in range(length)) + ("output_offset.offset",) * offset


def _follow(p: tuple[Array, State], s: Array, x: Sample) -> Sample:
    weights, regressor = p[1][0], p[1][1]
    return dot(weights[1:-1], s[: len(s) - 1]) + weights[0] * x + weights[-1] * regressor[-1]


def _advance_follower(p: tuple[Array, State], s: Array, x: Sample, y: Sample) -> None:
    shift(s, x)


class LMS(AdaptiveFIR):
    """Least mean squares (Widrow and Hoff, 1960): w ← w + step·e·conj(x), with e = y − wᵀx.

    The default step is 0.1/(length·power of u), from a warm-up of max(64, 2·length) samples. While step·‖x‖²
    exceeds 1, 0.5/‖x‖² stands in for it and it shrinks, so it cannot diverge. A given step is used as it is.
    """

    def __init__(self, length: int, step: float | None = None, offset: bool = False) -> None:
        super().__init__(length, offset, step is None)
        self.step = None if step is None else real(step, "step", above=0)

    def _start(self, u: Array, y: Array) -> tuple[Array, State]:
        power, weights, regressor = self._filter_state(u)
        step = 0.1 / ((self.length + self.offset) * power) if self.step is None else self.step
        return np.array([step, self.step is None]), (weights, regressor)

    @staticmethod
    def advance(settings: Array, state: State, x: Sample, prediction: Sample) -> None:
        weights, regressor = state
        shift(regressor[:-1], x[0])
        size = energy(regressor) if settings[1] else 0.0
        step = settings[0]
        if step * size > 1:
            step, settings[0] = 0.5 / size, step * (1 - 1 / len(regressor))
        if x[1] == x[1]:
            add_conjugate(weights, step * (x[1] - prediction), regressor)


class NLMS(AdaptiveFIR):
    """Normalised LMS (Nagumo and Noda, 1967): w ← w + step·e·conj(x)/(regularisation + ‖x‖²).

    The default regularisation is 0.01·max(length, 10)·(power of u), from a warm-up of
    max(64, 2·length) samples. It keeps quiet stretches from amplifying the noise.
    """

    def __init__(
        self, length: int, step: float = 0.2, regularisation: float | None = None, offset: bool = False
    ) -> None:
        super().__init__(length, offset, regularisation is None)
        self.step = real(step, "step", above=0, below=2)
        self.regularisation = None if regularisation is None else real(regularisation, "regularisation", at_least=0)

    def _start(self, u: Array, y: Array) -> tuple[Array, State]:
        power, weights, regressor = self._filter_state(u)
        regularisation = 0.01 * max(self.length, 10) * power if self.regularisation is None else self.regularisation
        return np.array([self.step, regularisation]), (weights, regressor)

    @staticmethod
    def advance(settings: Array, state: State, x: Sample, prediction: Sample) -> None:
        weights, regressor = state
        shift(regressor[:-1], x[0])
        size = settings[1] + energy(regressor)
        if x[1] == x[1] and size > 1e-300:
            add_conjugate(weights, settings[0] / size * (x[1] - prediction), regressor)


class RLS(AdaptiveFIR):
    """Recursive least squares: w minimises Σ forgetting^(n−k)·|y[k] − wᵀx[k]|² + regularisation·forgettingⁿ·‖w‖².

    The default regularisation is 10⁻⁶ of the input's power, from a warm-up of max(64, 2·length) samples. It departs
    from the textbook (Haykin, Adaptive Filter Theory) only where that overflows: nothing is forgotten in silence,
    and the covariance is bounded in directions that the input does not excite. And it leaves out a false
    sample of u: one that is far out, and without which y is explained much better.
    """

    remedy = "raise its forgetting or its regularisation"

    def __init__(
        self, length: int, forgetting: float = 1.0, regularisation: float | None = None, offset: bool = False
    ) -> None:
        super().__init__(length, offset, regularisation is None, MAX_RLS_LENGTH)
        self.forgetting = real(forgetting, "forgetting", above=0, at_most=1)
        self.regularisation = None if regularisation is None else real(regularisation, "regularisation", above=0)

    def _start(self, u: Array, y: Array) -> tuple[Array, State]:
        power, weights, regressor = self._filter_state(u)
        size = self.length + self.offset
        covariance = np.eye(size) / (self.regularisation or 1e-6 * power)
        settings, table = with_trial(covariance_settings(self.forgetting), covariance, u, y, self.length)
        return settings, (weights, regressor, table)

    @staticmethod
    def advance(settings: Array, state: State, x: Sample, prediction: Sample) -> None:
        weights, regressor, table = borrowed(state[0]), borrowed(state[1]), borrowed(state[2])
        shift(regressor[:-1], x[0])
        learn_on_trial(settings, table, weights[: table.shape[1]], regressor[: table.shape[1]], x[1], prediction)
