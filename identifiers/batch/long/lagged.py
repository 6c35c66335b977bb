"""The regression on many lags of some signals, as FFTs. Neither its matrix X nor XᵀX is ever formed."""

from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ....blocks.arrays import Array


class Lagged:
    """X, whose columns are the lags 0 to `length` − 1 of each row of `signals`. Filters are channels by lags."""

    def __init__(self, signals: Array, length: int) -> None:
        self.signals, self.length = signals, length
        self._windows = self._spectra(signals, 2)

    def _spectra(self, signals: Array, overlap: int = 1) -> Array:
        """Frequencies by rows by segments. Each segment comes after the one before it, or after zeros."""
        length, after = self.length, -signals.shape[1] % self.length
        padded = np.pad(signals, ((0, 0), (length * (overlap - 1), after)))
        segments = sliding_window_view(padded, overlap * length, axis=1)[:, ::length]
        spectra = np.fft.rfft(segments, 2 * length)
        spectra[..., 1::2] *= 1 if overlap == 2 else -1
        return np.ascontiguousarray(spectra.transpose(2, 0, 1))

    def outputs(self, filters: Array) -> Array:
        """X·h, by overlap and save."""
        spectra = np.einsum("fcs,cf->sf", self._windows, np.fft.rfft(filters, 2 * self.length))
        return np.fft.irfft(spectra)[:, self.length :].ravel()[: self.signals.shape[1]]

    def moments(self, targets: Array) -> Array:
        """Xᵀ·y for each row y: lags by channels by rows."""
        products = self._windows @ self._spectra(targets).conj().transpose(0, 2, 1)
        return np.fft.irfft(products.conj(), axis=0)[: self.length]

    @cached_property
    def gram(self) -> "Toeplitz":
        """XᵀX as if the signals were 0 before and after, and no sample were left out. That is no less than it."""
        correlations = self.moments(self.signals)
        both_ways = np.concatenate([correlations, 0 * correlations[:1], correlations[:0:-1].transpose(0, 2, 1)])
        return Toeplitz(np.fft.rfft(both_ways, axis=0))


class Toeplitz:
    """A block-Toeplitz matrix, held as its spectrum: frequencies by channels by channels."""

    def __init__(self, spectrum: Array) -> None:
        self.spectrum, self.length = spectrum, len(spectrum) - 1

    def times(self, filters: Array) -> Array:
        """G·h."""
        spectra = np.einsum("fcd,df->cf", self.spectrum, np.fft.rfft(filters, 2 * self.length))
        return np.fft.irfft(spectra)[:, : self.length]

    def of_mixtures(self, weights: Array) -> "Toeplitz":
        """The matrix for the signals that these weights, channels by mixtures, make of the channels."""
        return Toeplitz(weights.T @ self.spectrum @ weights)

    def of_shapes(self, shapes: Array) -> Array:
        """The dense matrix for the weights, channels by shapes, of filters that are made of these shapes."""
        spectra = np.fft.rfft(shapes, 2 * self.length)
        shares = np.r_[0.5, np.ones(self.length - 1), 0.5] / self.length
        pairs = np.einsum("f,if,jf->fij", shares, spectra.conj(), spectra)
        size = self.spectrum.shape[1] * len(shapes)
        return np.asarray(np.tensordot(self.spectrum, pairs, (0, 0)).real.transpose(0, 2, 1, 3).reshape(size, size))
