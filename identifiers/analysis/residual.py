"""One output's residual, whitened, with its correlations."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...blocks.arrays import Array, is_complex, rms
from ...blocks.linear.convolution import convolve
from ..core.influence import lag_products
from ..core.outliers import MEDIAN_TO_STD
from ..core.whitening import Whitener

_CLIP = 4.0
_WHITENESS_LAGS = 20
_MOST_ECHO = 4096
_CHUNK_ENTRIES = 2**16


class Residual:
    """Stretches of y − ŷ with their inputs. Outliers are clipped, which keeps the tests' level and their power."""

    def __init__(self, errors: Sequence[Array], inputs: Sequence[Array]) -> None:
        joined = np.concatenate(errors)
        joined = joined[~np.isnan(joined)]
        self.count, self.halves, self.inputs = len(joined), 1 + is_complex(joined), inputs
        self.reach = min(max(map(len, errors)) // 2, _MOST_ECHO) + 1
        """The number of lags that are searched for an echo of the input."""
        centre = np.median(joined.real) + (1j * np.median(joined.imag) if is_complex(joined) else 0)
        self.unit = max(MEDIAN_TO_STD * float(np.median(np.abs(joined - centre))), 0.02 * rms(joined - centre)) or 1.0

        def clipped(error: Array) -> Array:
            error = (error - centre) / self.unit
            return np.asarray(error * (_CLIP / np.maximum(np.abs(error), _CLIP)))

        mean = clipped(joined).mean()
        self.centred = [clipped(error) - mean for error in errors]
        # A sample that follows a gap too closely stays correlated with those before the gap, so it becomes one.
        table = Whitener.estimated(self.centred, most_order=16).table
        self._whitener = Whitener(table / table[-1, 0].real)
        self.white = [self._whitener.whitened(error + (mean + centre / self.unit)) for error in self.centred]
        for white, error in zip(self.white, errors, strict=True):
            white[np.convolve(~np.isnan(error), np.ones(len(table)))[: len(white)] < len(table)] = np.nan

    def whitened_alike(self, rows: Sequence[Array], stretch: int) -> Iterator[tuple[Array, Array]]:
        """Signals over a stretch, filtered as the residual is, and that residual: in chunks, and 0 at its gaps.

        Each chunk overwrites the one before it, so that all the work stays within the processor's cache.
        """
        white, room = self.white[stretch], max(_CHUNK_ENTRIES // len(rows), 512)
        b = self._whitener.table[-1].astype(white.dtype)
        buffer, past = np.empty(len(rows) * room, white.dtype), np.zeros((len(rows), len(b) - 1), white.dtype)
        for start in range(0, len(white), room):
            own = white[start : start + room]
            chunk, gaps = buffer[: len(rows) * len(own)].reshape(len(rows), -1), np.isnan(own)
            for row, into in zip(rows, chunk, strict=True):
                into[:] = row[start : start + len(own)]
            convolve(b, past, chunk, chunk)
            chunk[:, gaps] = 0
            yield chunk, np.where(gaps, 0, own)

    def without(self, signal: Array, stretch: int) -> Array:
        """The whitened residual over a stretch, less a signal that is whitened alike."""
        return np.asarray(self.white[stretch] - np.convolve(signal, self._whitener.table[-1])[: len(signal)])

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
