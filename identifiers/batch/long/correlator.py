"""At which lags a signal still answers the inputs, and how long a filter the inputs can pin down."""

import numpy as np

from ....blocks.arrays import Array
from ...core.criterion import SAMPLES_PER_UNKNOWN

_BINS = 256
_FLOOR = 1e-4
"""Whitening lifts no frequency by more than the inverse of this, in power."""

_WIDTHS, _CHANCE = (1, 16, 256), 1e-9
"""The lags over which squared correlations are summed, for an echo or a tail; and the chance of a false alarm."""

_REPEATS = 0.8
"""The correlation of a whitened input with itself from which it counts as periodic."""


class Correlator:
    """Correlates signals with some inputs, after whitening both. A long record is read up to `MOST` samples."""

    MOST = 2**17

    def __init__(self, u: Array) -> None:
        from scipy.fft import next_fast_len

        self.samples = min(u.shape[1], self.MOST)
        self._size = next_fast_len(2 * self.samples, real=True)
        self._inputs = self._whitened(u)

    def _whitened(self, rows: Array) -> Array:
        from scipy.ndimage import uniform_filter1d

        rows = rows[:, : self.samples]
        spectra = np.fft.rfft(np.nan_to_num(rows - np.nanmean(rows, axis=1, keepdims=True)), self._size)
        power = np.abs(uniform_filter1d(np.abs(spectra) ** 2, max(self._size // _BINS, 32)))
        return np.asarray(spectra / np.sqrt(power + _FLOOR * power.mean(axis=1, keepdims=True) + 1e-300))

    def lags(self, signal: Array, longest: int) -> Array:
        """The lags under `longest` at which the correlation stands out of what chance gives at negative lags."""
        from scipy.ndimage import maximum_filter1d, uniform_filter1d
        from scipy.special import chdtri

        products = np.fft.irfft(self._whitened(signal[np.newaxis]) * self._inputs.conj(), self._size)
        squares = np.sum(products**2, axis=0)
        chance = squares[-max(min(longest, self.samples // 4), 1) :]
        alike = max(len(products) * chance.var() / (2 * chance.mean() ** 2 + 1e-300), 1.0)
        stands_out = np.zeros(longest, bool)
        for width in (width for width in _WIDTHS if width < len(chance) // SAMPLES_PER_UNKNOWN):
            sums, usual = uniform_filter1d(squares[:longest], width), uniform_filter1d(chance, width)
            freedom = min(width * len(products) / alike, 2 * (usual.mean() / (usual.std() + 1e-300)) ** 2) + 1e-3
            found = sums > chance.mean() * chdtri(freedom, _CHANCE) / freedom
            stands_out |= found & ~maximum_filter1d(stands_out, 2 * width + 1)
        return np.flatnonzero(stands_out)

    def period(self) -> int | None:
        """After how many samples the inputs repeat themselves, if they do."""
        likeness = np.fft.irfft(np.sum(np.abs(self._inputs) ** 2, axis=0), self._size)[: 3 * self.samples // 4]
        is_alike = likeness >= _REPEATS * likeness[0] * (1 - np.arange(len(likeness)) / self.samples)
        returns = np.flatnonzero(is_alike[1:] & ~is_alike[:-1])
        return int(returns[0]) + 1 if len(returns) else None
