"""One output's residual, whitened, with its correlations."""

from collections.abc import Sequence

import numpy as np

from ...blocks.arrays import Array, is_complex, rms
from ...blocks.linear.convolution import convolve
from ..core.influence import lag_products
from ..core.least_squares import NormalEquations
from ..core.levels import spread_by_level
from ..core.outliers import MEDIAN_TO_STD
from ..core.whitening import Whitener
from .noise import fast_colour

_CLIP, _FAR, _LEAST_UNIT = 4.0, 6.0, 0.02
"""Errors are clipped at the first of these many robust deviations, which matters only if some exceed the second.
A robust deviation is no less than the last share of the plain one."""

_REGRESSED, _REMNANT, _BEYOND_CHANCE = 1000, 0.1, 3
"""A regression on so many samples cannot leave so small a share of fast noise, or gain so many times its rank."""

_WHITENESS_LAGS, _MOST_ECHO, _CACHED_BYTES = 20, 4096, 2**19
_INPUT_SAMPLES, _INPUT_ORDER = 2048, 4
"""An input is whitened only roughly, which is enough to sharpen an echo."""


class Residual:
    """Stretches of y − ŷ with their inputs, and their predictions end to end.

    Outliers are clipped, which keeps the tests' level and their power. Large errors that go with the prediction, as
    counts do, are no outliers.

    Attributes:
        centred: Each stretch less the mean, in units of `unit`.
        white: Each stretch whitened, and divided by its spread at each level.
        lags: The number of lags that are searched for an echo of the input.
        parts: The real numbers in a sample, 1 or 2.
    """

    def __init__(self, errors: Sequence[Array], inputs: Sequence[Array], predicted: Array) -> None:
        joined = np.concatenate(errors)
        known = joined[~np.isnan(joined)]
        self.count, self.parts, self.inputs, self.predicted = len(known), 1 + is_complex(known), inputs, predicted
        self.lags = min(max(map(len, errors)) // 2, _MOST_ECHO) + 1
        self._ends = np.cumsum([*map(len, errors)])[:-1]
        centre = np.median(known.real) + (1j * np.median(known.imag) if is_complex(known) else 0)
        sizes = np.abs(known - centre)
        self.unit = max(MEDIAN_TO_STD * float(np.median(sizes)), _LEAST_UNIT * rms(sizes)) or 1.0
        scaled = (joined - centre) / self.unit
        if sizes.max() < _FAR * self.unit or not spread_by_level(scaled, predicted):
            scaled *= _CLIP / np.maximum(np.abs(scaled), _CLIP)
        self.centred = np.split(scaled - np.nanmean(scaled), self._ends)
        self._errors = np.split(scaled + centre / self.unit, self._ends)
        self._whiten(fast_colour(self.centred, self.count))

    def _whiten(self, colour: Whitener) -> None:
        self._colour, self._filter = colour, colour.table[-1] / colour.table[-1, 0].real
        spread = spread_by_level(self._innovations(self.centred), self.predicted)
        weights = 1 / spread(self.predicted) if spread else np.ones(len(self.predicted))
        self._weights = np.split(weights, self._ends) if spread else None
        self.white = np.split(self._innovations(self._errors) * weights, self._ends)

    def _innovations(self, stretches: Sequence[Array]) -> Array:
        """A sample that follows a gap too closely stays correlated with those before the gap, so it becomes one."""
        unknown = np.full(len(self._filter) - 1, np.nan)
        return np.concatenate([np.convolve(np.append(unknown, it), self._filter, "valid") for it in stretches])

    def recolour(self, regressors: Sequence[Array]) -> None:
        """Whiten as befits what the regressors over each stretch leave, if that is a remnant or of a simpler colour.

        Under a periodic input a fault is periodic too, and an autoregression takes it for noise.
        """
        if self._colour.order < 2:  # it holds no tone
            return
        random, equations = np.random.default_rng(0), NormalEquations(len(regressors[0]), self.white[0].dtype.type)
        for rows, error in zip(regressors, self._errors, strict=True):
            some = random.random(len(error)) < _REGRESSED / self.count
            equations.add(rows[:, some], error[some])
        weights, _, rank, _ = np.linalg.lstsq(equations.gram, equations.moment, 1e-12)
        rest = [error - weights @ rows for rows, error in zip(regressors, self._errors, strict=True)]
        before, after = self._colour, fast_colour(rest, self.count)
        gain, saved = 2 * self.count * np.log(abs(after.table[-1, 0] / before.table[-1, 0])), before.order - after.order
        is_simpler = saved > 0 and gain + saved * np.log(self.count) > _BEYOND_CHANCE * rank
        if is_simpler or rms(np.concatenate(rest)) < _REMNANT * rms(np.concatenate(self.centred)):
            self._whiten(after)

    def whiten_alike(self, rows: Array, stretch: int) -> None:
        """Whiten signals over a stretch in place, as the residual is, with 0 at its gaps."""
        b = self._filter.astype(rows.dtype)
        for some in np.array_split(rows, rows.nbytes // _CACHED_BYTES + 1) if len(b) > 1 else ():
            convolve(b, np.zeros((len(some), len(b) - 1), rows.dtype), some, some)
        if self._weights:
            rows *= self._weights[stretch]
        rows[:, np.isnan(self.white[stretch])] = 0

    def autocorrelation(self, lags: int) -> tuple[Array, Array]:
        """The correlations at lags 1 to `lags`, and the variance that each has if the residual is white."""
        spaced = np.concatenate([part for error in self.centred for part in (error, np.full(lags, np.nan))])
        products, pairs = lag_products(spaced, lags + 1), np.rint(lag_products(~np.isnan(spaced), lags + 1)[1:])
        return products[1:] / (products[0].real or 1), pairs / self.count / (self.count + 2)

    def whiteness(self) -> float:
        """The p-value of the Ljung-Box test (Biometrika 65(2), 1978)."""
        from scipy.special import chdtrc

        correlations, variances = self.autocorrelation(max(min(_WHITENESS_LAGS, self.count // 10), 1))
        seen = variances > 0
        statistic = self.parts * np.sum(np.abs(correlations[seen]) ** 2 / variances[seen])
        return float(chdtrc(self.parts * seen.sum(), statistic)) if seen.any() else 1.0

    def cross_correlations(self, white: Sequence[Array]) -> Array:
        """Of whitened stretches with each whitened input at all `lags`, in standard deviations of what chance gives."""
        from scipy.fft import fft, ifft, irfft, next_fast_len, rfft

        mean = self.inputs[0].mean(axis=1, keepdims=True)
        spreads = np.max([np.abs(u - mean).max(axis=1, keepdims=True) for u in self.inputs], axis=0)
        inputs = [(u - mean) / np.where(spreads, spreads, 1) for u in self.inputs]
        whiteners = [Whitener.estimated([u[:_INPUT_SAMPLES]], _INPUT_ORDER) for u in max(inputs, key=np.size)]
        forward, back = (fft, ifft) if self.parts == 2 or is_complex(mean) else (rfft, irfft)
        energies = np.zeros((len(mean), self.lags))
        products: Array = energies.copy()
        for e, u in zip(white, inputs, strict=True):
            x = np.array([whitener.whitened(row) for whitener, row in zip(whiteners, u, strict=True)])
            size, known = next_fast_len(len(e) + self.lags, real=True), ~np.isnan(e)
            products = products + back(forward(np.nan_to_num(e), size) * forward(x, size).conj(), size)[:, : self.lags]
            energies += irfft(rfft(known, size) * rfft(np.abs(x) ** 2, size).conj(), size)[:, : self.lags]
        energies = np.maximum(energies, 1e-6 * energies.max(axis=1, keepdims=True)) * rms(np.concatenate(white)) ** 2
        return np.asarray(products / np.sqrt(np.where(energies > 0, energies, np.inf)))
