"""What bands and tests allow for in a residual: colour, a spread that follows the level, and slow noise.

The residual is taken to be e = (s·w + d)/A(z), with w white, s a function of the prediction, and d slow noise or
drift. No autoregression of a practical order describes d, which matters only at a record's lowest frequencies.
"""

from collections.abc import Sequence

import numpy as np

from ...blocks.arrays import Array, is_complex
from ..core.whitening import Whitener

_MOST_ORDER = 24
_TIME_CONSTANTS = 30
"""A record must hold this many of a pole's time constants for an autoregression to estimate it without much bias."""

_MOST_BLOCKS, _SHORTEST_BLOCK, _BANDS = 2048, 8, 32
"""Slow noise is sought in sums over blocks, whose harmonics are pooled in bands of equal ratio."""

_SURELY_NONE = 0.9
"""The posterior probability from which there is taken to be no slow noise. A 95 % band holds the truth about half of
the time when slow noise goes unseen, so it cannot afford to ignore more than the remaining tenth."""

_FAINTEST, _PLAIN_TREND = 4, 32
"""Excesses in the first harmonic: less than one could not be told from none, or than the other from a random walk."""

_MEAN_AS_HARMONIC = 0.5
"""A random walk's mean varies about as much as a cosine of this harmonic number would."""


def fast_colour(residuals: Sequence[Array], samples: int) -> Whitener:
    """A(z), with each pole that is too slow for so many samples moved down, so that `SlowNoise` sees it."""
    table = Whitener.estimated(residuals, _MOST_ORDER).table
    poles, margin = np.roots(table[-1]), min(_TIME_CONSTANTS / samples, 0.5)
    if (is_slow := np.abs(1 - poles) < margin).any():
        table[-1] = table[-1, 0] * np.poly(np.where(is_slow, 1 - margin, poles))
    return Whitener(table)


class SlowNoise:
    """The power that a whitened residual has at its lowest frequencies, beyond that of white noise.

    The cosine transform of the residual has nearly independent terms, whose excess variance is taken to be
    r/(1 + (k/κ)²)ⁿ at the harmonic k: n = 1 is slow autoregressive noise or a random walk, and n = 2 a smooth trend.
    A few cycles say little about r, κ and n, so the spectrum is averaged over their posterior. The likelihood is
    Whittle's, restricted to what a fit has not absorbed (Patterson and Thompson, 1971), which is never the mean.
    """

    def __init__(self, samples: int, signals: int, dtype: np.dtype[np.generic]) -> None:
        """For a residual of so many samples, and its products with so many signals."""
        self._block = max(-(-samples // _MOST_BLOCKS), _SHORTEST_BLOCK)
        self._sums = np.zeros((signals + 2, -(-samples // self._block)), dtype)
        self._energy, self._start = 0.0, 0

    def add(self, white: Array, rows: Array, places: Array | slice) -> None:
        """The next chunk of the whitened residual, with 0 at its gaps, and of the signals at these `places`."""
        edges = np.arange(-(self._start % self._block), len(white), self._block).clip(0)
        sums = self._sums[:, self._start // self._block :][:, : len(edges)]
        sums[places] += np.add.reduceat(rows, edges, axis=1)
        sums[-2:] += np.add.reduceat(np.array([white, white != 0]), edges, axis=1)
        self._energy, self._start = self._energy + np.vdot(white, white).real, self._start + len(white)

    def factor(self, colour: Whitener | None = None, inverse: Array | None = None) -> Array:
        """F, where F·Fᴴ is the covariance of the signals' products with d; or with d/A(z), given that `colour`.

        If the residual is what a fit of the signals left, `inverse` is that of their Gram matrix.
        """
        from scipy.fft import dct

        sums, counts, samples = self._sums[-2], self._sums[-1].real, self._sums.shape[1] * self._block
        mean, parts = sums.sum() / max(counts.sum(), 1), 1 + is_complex(sums)
        variance = (self._energy - counts.sum() * abs(mean) ** 2) / samples
        if len(sums) < 3 or not variance > 1e-12 * self._energy / samples:
            return self._sums[:-2, :0]
        powers = np.abs(dct(sums - mean * counts, norm="ortho")) ** 2 / (self._block * variance)
        leverages = np.zeros(len(sums))
        if inverse is not None:
            spectra = dct(self._sums[:-2], norm="ortho")
            leverages = np.sum(spectra.conj() * (inverse @ spectra), axis=0).real / (parts * self._block)
        if not (excess := _excess(powers, 1 - leverages.clip(0, 1), parts)).any():
            return self._sums[:-2, :0]
        deviations = np.sqrt(excess * variance / self._block) * samples / counts.sum()
        if colour:
            deviations /= np.abs(np.polyval(colour.table[-1], np.exp(1j * np.pi * np.arange(len(sums)) / samples)))
        return np.asarray(dct(self._sums[:-2], norm="ortho") * deviations)


def _excess(powers: Array, freedom: Array, parts: int) -> Array:
    """The posterior mean of each harmonic's variance less 1, where no excess is as likely beforehand as any.

    Each harmonic has the share `freedom` of a degree of freedom, in each of its real and imaginary `parts`.
    """
    edges = np.unique(np.geomspace(1, len(powers), _BANDS).round().astype(int))
    counts, totals = np.add.reduceat([freedom, powers], edges[:-1], axis=1)
    harmonics = np.append(_MEAN_AS_HARMONIC, np.sqrt(edges[:-1] * (edges[1:] - 1)))
    corners = 2.0 ** np.arange(-2, np.log2(len(powers)))[:, np.newaxis]
    shapes = (1 + 1 / corners**2) / (1 + (harmonics / corners) ** 2)
    highest = _FAINTEST**2 * (1 + np.max(totals / np.maximum(counts, 1 / _PLAIN_TREND)))
    heights = 2.0 ** np.arange(np.log2(_FAINTEST), np.log2(highest), 0.5)
    noises, trends = np.multiply.outer(heights, shapes), np.multiply.outer(heights[heights > _PLAIN_TREND], shapes**2)
    spectra = np.vstack([0 * harmonics, *noises, *trends])
    costs = parts / 2 * (np.log1p(spectra[:, 1:]) @ counts + 1 / (1 + spectra[:, 1:]) @ totals)
    costs[0] -= np.log(len(spectra) - 1)
    posterior = np.exp(costs.min() - costs)
    excess = posterior @ spectra / posterior.sum() * (posterior[0] < _SURELY_NONE * posterior.sum())
    return np.asarray(np.interp(np.arange(len(powers)), harmonics, excess))
