"""Weight residuals by an autoregressive model of their noise, across gaps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ...blocks import IIR, ColouredNoise, GaussianNoise, Noise
from ...blocks.arrays import Array, rms
from ...blocks.compiling import summing_kernel
from ...blocks.linear.convolution import convolve
from .criterion import SAMPLES_PER_UNKNOWN

_WALK_STEPS = 0.015, 0.04, 0.1, 0.25
"""Of the random walks that are tried, over the white noise's deviation. An autoregression follows a faster one."""

_WALK_ORDER, _WALK_POLE = 24, 0.999
"""Twice the order gains little. The pole keeps the walk's variance finite."""

_SHORT_STRETCH = 10
"""With more samples than this between gaps on average, most have enough of a past to show the noise's level."""


@dataclass(frozen=True, eq=False)
class Whitener:
    """The filter that turns noise with A(z)·v = std·e into e, of unit variance.

    Row m of `table` is the best predictor of order m, divided by its error's standard deviation. After a gap
    or a record's start, each sample uses the highest order for which it has a past. Noise that starts
    `from_rest` has a past of zeros, so a drift counts from the record's first level. One that `skips_gaps` takes the
    measured samples for consecutive ones, which suits slow noise.
    """

    table: Array
    from_rest: bool = False
    fitted: int | None = None
    """The number of its parameters, if that is not its order."""
    skips_gaps: bool = False

    @classmethod
    def white(cls, std: float) -> "Whitener":
        """For white noise."""
        return cls(np.array([[1 / std]]))

    @classmethod
    def estimated(cls, residuals: Sequence[Array], most_order: int = 12) -> "Whitener":
        """From residuals with gaps, by Burg's method, with the order that the Bayesian criterion prefers."""
        forward = np.concatenate([part for residual in residuals for part in (residual, [np.nan])])
        count = int(np.count_nonzero(~np.isnan(forward)))
        variance = float(np.nansum(np.abs(forward) ** 2)) / max(count, 1) or 1e-300
        reflections = np.zeros(min(most_order, max(count // 20, min(count // 8, 2))), forward.dtype)
        reflections = reflections[: _burg(forward, forward.copy(), count // 4, 1e-12 * variance * count, reflections)]
        variances = np.cumprod([variance, *(1 - np.abs(reflections) ** 2)])
        order = int(np.argmin(count * np.log(variances) + 1.5 * np.log(max(count, 2)) * np.arange(len(variances))))
        predictors = np.eye(1, order + 1, dtype=forward.dtype).repeat(order + 1, axis=0)
        for m in range(1, order + 1):
            shorter = predictors[m - 1, : m + 1]
            predictors[m, : m + 1] = shorter + reflections[m - 1] * shorter[::-1].conj()
        return cls(predictors / np.sqrt(variances[: order + 1, np.newaxis]))

    @classmethod
    def of_slow_noise(cls, residual: Array, most_order: int) -> "Whitener":
        """The best of an autoregression and a random walk, each within the stretches between gaps or across them."""
        return cls.estimated([residual], most_order).or_wandering(residual).or_skipping(residual, most_order, True)

    def or_skipping(self, residual: Array, most_order: int = 12, may_wander: bool = False) -> "Whitener":
        """This one or, if the criterion prefers it, one of the measured samples alone. Gaps cut every past short.

        Most samples must follow a measured one, or else a loop's input would tell the noise between them better.
        """
        known, stretches = residual[~np.isnan(residual)], np.count_nonzero(np.diff(np.isnan(residual))) // 2
        if not 2 * stretches < len(known) < _SHORT_STRETCH * stretches:
            return self
        other = Whitener.estimated([known], most_order)
        other = replace(other.or_wandering(known) if may_wander else other, skips_gaps=True)
        return min(self, other, key=lambda it: it._score(residual))

    def or_wandering(self, residual: Array) -> "Whitener":
        """This one or, if the criterion prefers it, that of white noise on a slow random walk.

        That takes one parameter, where an autoregression needs so many that it stops short and leaves the drift in.
        """
        count = np.count_nonzero(~np.isnan(residual))
        if not self.order or count < SAMPLES_PER_UNKNOWN * _WALK_ORDER or np.iscomplexobj(residual):
            return self
        best = min(self, *map(_wandering, _WALK_STEPS), key=lambda it: it._score(residual))
        return self if best is self else best.over(rms(best.whitened(residual)))

    def _score(self, residual: Array) -> float:
        count, std = np.count_nonzero(~(gaps := np.isnan(residual))), rms(self.whitened(residual)) or 1e-300
        return float(2 * count * (np.log(std) - self.mean_log_weight(gaps)) + self.size * np.log(count))

    def over(self, scale: float) -> "Whitener":
        """For noise that is so many times as large."""
        return replace(self, table=self.table / scale)

    @property
    def size(self) -> int:
        """The number of parameters that were fitted."""
        return self.order if self.fitted is None else self.fitted

    @property
    def order(self) -> int:
        """The order of A."""
        return len(self.table) - 1

    @property
    def weight(self) -> float:
        """One over the noise's standard deviation, which is what a sample with no past is multiplied by."""
        return float(abs(self.table[0, 0]))

    def mean_log_weight(self, gaps: Array) -> float:
        """log|det W| per sample, for a record with these gaps: the likelihood's term for the noise's size."""
        gaps = gaps[~gaps] if self.skips_gaps else gaps
        pasts = np.minimum(_pasts(gaps, self.order * self.from_rest)[:-1][~gaps], self.order)
        return float(np.log(np.abs(self.table[:, 0]))[pasts].mean()) if len(pasts) else 0.0

    def noise(self, scale: float = 1.0) -> Noise:
        """The noise block that this filter whitens, times `scale`."""
        white = GaussianNoise(scale / float(self.table[-1, 0].real))
        return ColouredNoise(IIR([1], self.table[-1] / self.table[-1, 0]), white) if self.order else white

    def apply(self, rows: Array, gaps: Array, past: tuple[Array, int] | None = None) -> tuple[Array, tuple[Array, int]]:
        """The rows whitened, with 0 at the gaps, and the `past` to give with their next chunk."""
        if self.skips_gaps and 0 < np.count_nonzero(gaps) < len(gaps):
            kept, past = self.apply(rows.compress(~gaps, axis=1), gaps[~gaps], past)
            white = np.zeros(rows.shape, kept.dtype)
            white[:, ~gaps] = kept
            return white, past
        order, table = self.order, self.table.astype(np.result_type(self.table, rows), copy=False)
        history, known = past or (np.zeros((len(rows), order), table.dtype), order * self.from_rest)
        white = np.multiply(rows, 1.0 if order else self.weight, dtype=table.dtype, order="C")
        if order:
            white[:, gaps], pasts = 0, _pasts(gaps, known)
            early = np.flatnonzero((pasts[:-1] < order) & ~gaps)
            line = np.concatenate((history[:, ::-1], white[:, : early.max(initial=0) + 1]), axis=1)
            convolve(table[-1], history, white, white)
            lagged = line[:, early[:, np.newaxis] + order - np.arange(order + 1)]
            white[:, early], known = np.einsum("rki,ki->rk", lagged, table[pasts[early]]), int(pasts[-1])
        white[:, gaps] = 0
        return white, (history, known)

    def whitened(self, residual: Array) -> Array:
        """One record's residual whitened, with its gaps kept."""
        gaps = np.isnan(residual)
        return np.where(gaps, np.nan, self.apply(residual[np.newaxis], gaps)[0][0])


@cache
def _wandering(step: float) -> Whitener:
    """For white noise of unit variance on a walk with steps of this deviation. The rows of L⁻¹ are the predictors."""
    lags = np.abs(np.subtract.outer(*[np.arange(_WALK_ORDER + 1)] * 2))
    covariance = np.eye(len(lags)) + step**2 * _WALK_POLE**lags / (1 - _WALK_POLE**2)
    rows = np.linalg.inv(np.linalg.cholesky(covariance))
    return Whitener(np.array([np.pad(row[m::-1], (0, _WALK_ORDER - m)) for m, row in enumerate(rows)]), fitted=1)


def _pasts(gaps: Array, known: int) -> Array:
    """For each sample and the one after the last, how many before it are not gaps, given `known` before the first."""
    times = np.arange(len(gaps) + 1)
    return np.asarray(times - np.maximum.accumulate(np.append(-known, np.where(gaps, times[1:], -known))))


@summing_kernel
def _burg(forward: Array, backward: Array, least_pairs: int, least_power: float, reflections: Array) -> int:
    """Fill `reflections` for as long as the prediction errors support them, and return how many that is."""
    for m in range(len(reflections)):
        forward, backward = forward[1:], backward[:-1]
        pairs, power, product = 0, 0.0, reflections[m]
        for k in range(len(forward)):
            f, b = forward[k], backward[k]
            if f + b == f + b:
                pairs += 1
                power += (f * f.conjugate() + b * b.conjugate()).real
                product += f * b.conjugate()
        if pairs < least_pairs or not power > least_power:
            return m
        reflections[m] = reflection = product * (-2 / power * (1 - 1e-9))
        for k in range(len(forward)):
            f, b = forward[k], backward[k]
            forward[k], backward[k] = f + reflection * b, b + reflection.conjugate() * f
    return len(reflections)
