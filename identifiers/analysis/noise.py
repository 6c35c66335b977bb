"""What bands and tests allow for in a residual: colour, a spread that follows the level, and slow noise.

The residual is taken to be e = (s·w + d)/A(z), with w white, s a function of the prediction, and d slow noise or
drift. No autoregression of a practical order describes d, which matters only at a record's lowest frequencies.
"""

from collections.abc import Sequence

import numpy as np

from ...blocks.arrays import Array, is_complex, rms
from ..core.whitening import Whitener

_TIME_CONSTANTS = 30
"""A record must hold this many of a pole's time constants for an autoregression to estimate it without much bias."""

_LEAST_VARIANCE = 0.04
"""No level is trusted to have less than this share of the mean variance."""

_MOST_BLOCKS, _SHORTEST_BLOCK = 2048, 4
_STRETCHES, _STRETCH = 8, 4096

_CAUTION = 0.8
"""The quantile of the slow spectrum's posterior that is used. Few cycles determine it, so its median is too bold."""

_PLAIN_TREND = 32
"""Below this excess in the first harmonic, a random walk describes a trend as well."""

_MEAN_AS_HARMONIC = 0.5
"""A random walk's mean varies about as much as a cosine of this harmonic number would."""


def stretches_of(signals: Sequence[Array]) -> list[Array]:
    """The signals or, if they are long, enough stretches from all over them to tell their colour."""
    pieces = [piece for signal in signals for piece in np.array_split(signal, len(signal) // _STRETCH + 1)]
    pieces = [piece for piece in pieces if not np.isnan(piece).all()]
    return pieces[:: len(pieces) // _STRETCHES] if sum(map(len, pieces)) > 2 * _STRETCHES * _STRETCH else list(signals)


def fast_colour(residuals: Sequence[Array], most_order: int) -> Whitener:
    """A(z), with each pole that is too slow for the records moved down, so that `SlowNoise` sees what it hid."""
    table = Whitener.estimated(stretches_of(residuals), most_order).table
    poles, margin = np.roots(table[-1]), min(_TIME_CONSTANTS / sum(map(len, residuals)), 0.5)
    if (is_slow := np.abs(1 - poles) < margin).any():
        table[-1] = table[-1, 0] * np.poly(np.where(is_slow, 1 - margin, poles))
    return Whitener(table)


def spread_by_level(error: Array, predicted: Array) -> Array | None:
    """s at each sample, over the error's RMS; None unless the Bayesian criterion finds that it follows the level.

    s² is a convex quadratic in the prediction, which holds both counts and noise that is a share of the reading. It
    is fitted by reweighted least squares (Carroll and Ruppert, Transformation and Weighting in Regression, 1988).
    """
    from scipy.optimize import nnls

    level, known = np.abs(predicted) if is_complex(predicted) else predicted, np.flatnonzero(~np.isnan(error))
    known = known[:: len(known) // (_STRETCHES * _STRETCH) | 1]
    if not (len(known) and rms(error[known]) and (width := np.ptp(level[known]))):
        return None
    low, high, squares = level[known].min(), level[known].max(), np.abs(error[known] / rms(error[known])) ** 2
    origins = np.array([low, high, np.median(level[known]), np.clip(0, low, high)])[:, np.newaxis]

    def terms(at: Array) -> Array:
        distances = np.abs(at - origins) / width
        return np.vstack([np.ones(len(at)), distances[:2], distances**2])

    rows, variance = terms(level[known]), np.ones(len(known))
    for turn in range(3):
        triangle = np.linalg.qr((np.vstack([rows, squares]) / variance).T, mode="r")
        weights = nnls(triangle[:, :-1], triangle[:, -1], maxiter=100)[0]
        fitted = weights @ rows
        if not turn and len(known) * fitted.var() <= 2 * np.log(len(known)) * squares.var():
            return None
        variance = np.maximum(fitted, _LEAST_VARIANCE)
    return np.sqrt(np.maximum(weights @ terms(np.nan_to_num(level)), _LEAST_VARIANCE))


class SlowNoise:
    """The power that a whitened residual has at its lowest frequencies, beyond that of white noise.

    The residual is summed in short blocks. The cosine transform of the sums has nearly independent terms, whose excess
    variance is taken to be r/(1 + (k/κ)²)ⁿ at the harmonic k: n = 1 is slow autoregressive noise or a random walk,
    and n = 2 a smooth trend. The mean, which a fit absorbs, takes no part in Whittle's likelihood of r, κ and n.

    Attributes:
        deviations: The square root of that excess at each harmonic, in the residual's units; empty if there is none.
    """

    def __init__(self, white: Array) -> None:
        self._block = max(-(-len(white) // _MOST_BLOCKS), _SHORTEST_BLOCK)
        self._blocks, known = -(-len(white) // self._block), ~np.isnan(white)
        self.deviations = np.empty(0)
        centred = np.where(known, white - (white[known].mean() if known.any() else 0), 0)
        if self._blocks > 2 and (size := rms(centred)):
            sums = self.no_sums(1, white.dtype)
            self.add(sums, centred[np.newaxis] / size, 0)
            excess = _excess(np.abs(self._harmonics(sums)[0]) ** 2, 1 + is_complex(white))
            self.deviations = np.sqrt(excess) * size / known.mean() if excess.any() else self.deviations

    def no_sums(self, rows: int, dtype: np.dtype[np.generic]) -> Array:
        """Room for the block sums of so many signals."""
        return np.zeros((rows, self._blocks), dtype)

    def add(self, sums: Array, rows: Array, start: int, places: Array | slice = slice(None)) -> None:
        """Add to these `places` of the block sums a chunk of signals, which begins at the residual's sample `start`."""
        edges = np.arange(-(start % self._block), rows.shape[1], self._block).clip(0)
        first = start // self._block
        sums[places, first : first + len(edges)] += np.add.reduceat(rows, edges, axis=1)

    def _harmonics(self, sums: Array) -> Array:
        from scipy.fft import dct

        return np.asarray(dct(sums, norm="ortho") / np.sqrt(self._block))

    def factor(self, sums: Array, colour: Whitener | None = None) -> Array:
        """F, where F·Fᴴ is the covariance of the signals' products with d; or with d/A(z), given that `colour`."""
        factor = self._harmonics(sums) * self.deviations
        if colour:
            factor /= np.abs(np.polyval(colour.table[-1], np.exp(1j * self._angles())))
        return np.asarray(factor[:, self.deviations > 0])

    def _angles(self) -> Array:
        return np.pi * np.arange(self._blocks) / (self._blocks * self._block)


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
    """A, s and d for one output, from the residual of each record and the predictions end to end.

    Attributes:
        colour: The whitener for A.
        white: The whitened residuals, end to end.
        spread, slow: s or None, and the `SlowNoise`.
        energy: The residuals' sum of squares.
    """

    def __init__(self, residuals: Sequence[Array], predicted: Array) -> None:
        self.colour = fast_colour(residuals, most_order=24)
        self.white = np.concatenate([self.colour.whitened(residual) for residual in residuals])
        self.spread, self.slow = spread_by_level(self.white, predicted), SlowNoise(self.white)
        self.energy = rms(np.concatenate(residuals)) ** 2 * np.count_nonzero(~np.isnan(self.white))
