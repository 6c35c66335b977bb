"""What bands and tests allow for in a residual: colour, a spread that follows the level, and slow noise.

The residual is taken to be e = (s·w + d)/A(z), with w white, s a function of the prediction, and d slow noise or
drift. No autoregression of a practical order describes d, which matters only at a record's lowest frequencies.
"""

from collections.abc import Sequence

import numpy as np

from ...blocks.arrays import Array, is_complex, rms
from ..core.levels import spread_by_level
from ..core.whitening import Whitener

_TIME_CONSTANTS = 30
"""A record must hold this many of a pole's time constants for an autoregression to estimate it without much bias."""

_MOST_BLOCKS, _SHORTEST_BLOCK = 2048, 4

_CAUTION = 0.82
"""The quantile of the slow spectrum's posterior that is used. Few cycles determine it, so its median is too bold."""

_PLAIN_TREND = 32
"""Below this excess in the first harmonic, a random walk describes a trend as well."""

_MEAN_AS_HARMONIC = 0.5
"""A random walk's mean varies about as much as a cosine of this harmonic number would."""


def fast_colour(residuals: Sequence[Array], most_order: int, samples: int) -> Whitener:
    """A(z), with each pole that is too slow for so many samples moved down, so that `SlowNoise` sees it."""
    table = Whitener.estimated(residuals, most_order).table
    poles, margin = np.roots(table[-1]), min(_TIME_CONSTANTS / samples, 0.5)
    if (is_slow := np.abs(1 - poles) < margin).any():
        table[-1] = table[-1, 0] * np.poly(np.where(is_slow, 1 - margin, poles))
    return Whitener(table)


class SlowNoise:
    """The power that a whitened residual has at its lowest frequencies, beyond that of white noise.

    The residual is summed in short blocks. The cosine transform of the sums has nearly independent terms, whose excess
    variance is taken to be r/(1 + (k/κ)²)ⁿ at the harmonic k: n = 1 is slow autoregressive noise or a random walk,
    and n = 2 a smooth trend. The mean, which a fit absorbs, takes no part in Whittle's likelihood of r, κ and n.
    """

    def __init__(self, samples: int, signals: int, dtype: np.dtype[np.generic]) -> None:
        """For a residual of so many samples, and its products with so many signals."""
        self._block = max(-(-samples // _MOST_BLOCKS), _SHORTEST_BLOCK)
        self._sums = np.zeros((signals + 2, -(-samples // self._block)), dtype)
        self._energy, self._start = 0.0, 0

    def add(self, white: Array, rows: Array, places: Array) -> None:
        """The next chunk of the whitened residual, with 0 at its gaps, and of the signals at these `places`."""
        edges = np.arange(-(self._start % self._block), len(white), self._block).clip(0)
        sums = self._sums[:, self._start // self._block :][:, : len(edges)]
        sums[places] += np.add.reduceat(rows, edges, axis=1)
        sums[-2:] += np.add.reduceat(np.array([white, white != 0]), edges, axis=1)
        self._energy, self._start = self._energy + np.vdot(white, white).real, self._start + len(white)

    def factor(self, colour: Whitener | None = None) -> Array:
        """F, where F·Fᴴ is the covariance of the signals' products with d; or with d/A(z), given that `colour`."""
        from scipy.fft import dct

        sums, counts, samples = self._sums[-2], self._sums[-1].real, self._sums.shape[1] * self._block
        mean = sums.sum() / max(counts.sum(), 1)
        variance = (self._energy - counts.sum() * abs(mean) ** 2) / samples
        if len(sums) < 3 or not variance > 1e-12 * self._energy / samples:
            return self._sums[:-2, :0]
        powers = np.abs(dct(sums - mean * counts, norm="ortho")) ** 2 / (self._block * variance)
        if not (excess := _excess(powers, 1 + is_complex(sums))).any():
            return self._sums[:-2, :0]
        deviations = np.sqrt(excess * variance / self._block) * samples / counts.sum()
        if colour:
            deviations /= np.abs(np.polyval(colour.table[-1], np.exp(1j * np.pi * np.arange(len(sums)) / samples)))
        return np.asarray(dct(self._sums[:-2], norm="ortho") * deviations)


def _excess(powers: Array, halves: int) -> Array:
    """A cautious estimate of each harmonic's variance less 1, where no excess is as likely beforehand as any."""
    edges = np.unique(np.geomspace(1, len(powers), 32).round().astype(int))
    counts, totals = np.diff(edges), np.add.reduceat(powers, edges[:-1])
    harmonics = np.append(_MEAN_AS_HARMONIC, np.sqrt(edges[:-1] * (edges[1:] - 1)))
    corners = 2.0 ** np.arange(-2, np.log2(len(powers)))[:, np.newaxis]
    shapes = (1 + 1 / corners**2) / (1 + (harmonics / corners) ** 2)
    heights = 2.0 ** np.arange(2, np.log2(powers.max() + 1) + 4, 0.5)  # a lower one could not be told from none
    noises, trends = np.multiply.outer(heights, shapes), np.multiply.outer(heights[heights > _PLAIN_TREND], shapes**2)
    spectra = np.vstack([0 * harmonics, *noises, *trends])
    costs = halves / 2 * (np.log1p(spectra[:, 1:]) @ counts + 1 / (1 + spectra[:, 1:]) @ totals)
    costs[0] -= np.log(len(spectra) - 1)
    posterior = np.exp(costs.min() - costs)
    order = np.argsort(spectra, axis=0)
    chosen = np.argmax(np.cumsum(posterior[order], axis=0) >= _CAUTION * posterior.sum(), axis=0)
    excess = np.take_along_axis(spectra, order, axis=0)[chosen, np.arange(len(harmonics))]
    return np.asarray(np.interp(np.arange(len(powers)), harmonics, excess))


class NoiseModel:
    """A and s for one output, from stretches of its residual and of its prediction, out of so many `samples`.

    Attributes:
        colour: The whitener for A.
        white: The whitened stretches, end to end.
        spread: s, or None.
        variance: The residual's mean square.
    """

    def __init__(self, residuals: Sequence[Array], predicted: Sequence[Array], samples: int) -> None:
        self.colour = fast_colour(residuals, 24, samples)
        self.white = np.concatenate([self.colour.whitened(residual) for residual in residuals])
        self.spread = spread_by_level(self.white, np.concatenate(predicted))
        self.variance = rms(np.concatenate(residuals)) ** 2
