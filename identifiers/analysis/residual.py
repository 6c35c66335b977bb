"""One output's residual, whitened, with its correlations."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...blocks.arrays import Array, is_complex, rms
from ...blocks.linear.convolution import convolve
from ..core.influence import lag_products
from ..core.levels import spread_by_level
from ..core.outliers import MEDIAN_TO_STD
from ..core.whitening import Whitener
from .noise import fast_colour

_CLIP = 4.0
_ORDER = 16
_REGRESSED = 1000

_REMNANT = 0.1
"""No regression leaves so small a share of noise that is not slow."""
_WHITENESS_LAGS = 20
_MOST_ECHO = 4096
_CHUNK_ENTRIES = 2**16


def _unit(centred: Array) -> float:
    """A standard deviation that outliers leave alone."""
    return max(MEDIAN_TO_STD * float(np.median(np.abs(centred))), 0.02 * rms(centred)) or 1.0


def _clipped(x: Array) -> Array:
    return np.asarray(x * (_CLIP / np.maximum(np.abs(x), _CLIP)))


class Residual:
    """Stretches of y − ŷ with their inputs, and their predictions end to end.

    Outliers are clipped, which keeps the tests' level and their power. Large errors that go with the prediction, as
    counts do, are no outliers.

    Attributes:
        centred: Each stretch less the mean, in units of `unit`.
        white: Each stretch whitened, and divided by its spread at each level.
        lags: The number of lags that are searched for an echo of the input.
    """

    def __init__(self, errors: Sequence[Array], inputs: Sequence[Array], predicted: Array) -> None:
        joined = np.concatenate(errors)
        known = joined[~np.isnan(joined)]
        self.count, self.halves, self.inputs, self.predicted = len(known), 1 + is_complex(known), inputs, predicted
        self.lags = min(max(map(len, errors)) // 2, _MOST_ECHO) + 1
        self._ends = np.cumsum([*map(len, errors)])[:-1]
        centre = np.median(known.real) + (1j * np.median(known.imag) if is_complex(known) else 0)
        self.unit = _unit(known - centre)
        scaled = (joined - centre) / self.unit
        scaled = _clipped(scaled) if spread_by_level(scaled, predicted) is None else scaled
        self.centred = np.split(scaled - np.nanmean(scaled), self._ends)
        self._errors = np.split(scaled + centre / self.unit, self._ends)
        self._whiten(fast_colour(self.centred, _ORDER, self.count))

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

    def recolour(self, suspects: Sequence[Sequence[Array]]) -> None:
        """Whiten as befits what the suspects over each stretch leave, if that is a remnant or of a simpler colour.

        Under a periodic input a fault is periodic too, and an autoregression takes it for noise.
        """
        if self._colour.order < 2:  # it holds no tone
            return
        random, equations = np.random.default_rng(0), []
        for own, error in zip(suspects, self._errors, strict=True):
            some = np.flatnonzero(~np.isnan(error) & (random.random(len(error)) < _REGRESSED / self.count))
            equations.append([row[some] for row in (*own, error)])
        rows = np.concatenate(equations, axis=1)
        gram = rows[:-1].conj() @ rows.T
        weights, _, rank, _ = np.linalg.lstsq(gram[:, :-1], gram[:, -1], 1e-12)
        rest = [error - combined(weights, own) for own, error in zip(suspects, self._errors, strict=True)]
        before, after = self._colour, fast_colour(rest, _ORDER, self.count)
        gain = 2 * self.count * np.log(abs(after.table[-1, 0] / before.table[-1, 0]))
        saved = before.order - after.order
        is_simpler = saved > 0 and gain + saved * np.log(self.count) > 3 * rank  # thrice what chance gains
        if is_simpler or rms(np.concatenate(rest)) < _REMNANT * rms(np.concatenate(self.centred)):
            self._whiten(after)

    def whitened_alike(self, rows: Sequence[Array], stretch: int) -> Iterator[tuple[Array, Array]]:
        """Signals over a stretch, whitened as the residual is, and that residual: in chunks, and 0 at its gaps.

        Each chunk overwrites the one before it, so that all the work stays within the processor's cache.
        """
        white, room = self.white[stretch], max(_CHUNK_ENTRIES // len(rows), 512)
        b = self._filter.astype(white.dtype)
        buffer, past = np.empty(len(rows) * room, white.dtype), np.zeros((len(rows), len(b) - 1), white.dtype)
        for start in range(0, len(white), room):
            own = white[start : start + room]
            chunk, gaps = buffer[: len(rows) * len(own)].reshape(len(rows), -1), np.isnan(own)
            for row, into in zip(rows, chunk, strict=True):
                into[:] = row[start : start + len(own)]
            convolve(b, past, chunk, chunk)
            if self._weights:
                chunk *= self._weights[stretch][start : start + room]
            chunk[:, gaps] = 0
            yield chunk, np.where(gaps, 0, own)

    def without(self, signal: Array, stretch: int) -> Array:
        """The whitened residual over a stretch, less a signal that is whitened alike."""
        white = np.convolve(signal, self._filter)[: len(signal)]
        return np.asarray(self.white[stretch] - white * (self._weights[stretch] if self._weights else 1))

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
        statistic = self.halves * np.sum(np.abs(correlations[seen]) ** 2 / variances[seen])
        return float(chdtrc(self.halves * seen.sum(), statistic)) if seen.any() else 1.0

    def cross_correlation(self, channel: int, lags: int, white: Sequence[Array] | None = None) -> Array:
        """With a whitened input 0 to `lags` − 1 samples earlier, in standard deviations of what chance gives."""
        from scipy.fft import fft, ifft, irfft, next_fast_len, rfft

        white, mean = self.white if white is None else white, self.inputs[0][channel].mean()
        spread = max(rms(u[channel] - mean) for u in self.inputs) or 1.0
        inputs = [(u[channel] - mean) / spread for u in self.inputs]
        whitener = Whitener.estimated([max(inputs, key=len)[:2048]], most_order=4)
        paired = self.halves == 2 or is_complex(inputs[0])
        forward, back = (fft, ifft) if paired else (rfft, irfft)
        products, energies = np.zeros(lags, complex if paired else float), np.zeros(lags)
        for e, x in zip(white, map(whitener.whitened, inputs), strict=True):
            size, known = next_fast_len(len(e) + lags, real=True), ~np.isnan(e)
            products += back(forward(np.where(known, e, 0), size) * forward(x, size).conj(), size)[:lags]
            energies += irfft(rfft(known, size) * rfft(np.abs(x) ** 2, size).conj(), size)[:lags]
        deviations = np.sqrt(np.maximum(energies, 1e-6 * energies.max())) * rms(np.concatenate(white))
        return products / np.where(deviations > 0, deviations, np.inf)


def combined(weights: Array, rows: Sequence[Array]) -> Array:
    """Σ weights[i]·rows[i], without stacking the rows."""
    return np.asarray(sum(weight * row for weight, row in zip(weights, rows, strict=True)))
