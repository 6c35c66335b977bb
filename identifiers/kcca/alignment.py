"""Find where in time the filter has to sit."""

import numpy as np

from ...blocks.arrays import Array
from .canonical import Pairs, Scatter, canonical_pair, correlation, summed
from .features import Features, Kernel

STRUCTURES = ("wiener", "hammerstein")

_STRETCH = 2**17
_SEARCHED = 8192
_WHITENING_ORDER = 8
_MOST_WINDOWS = 24


def sides(structure: str, pairs: Pairs) -> Pairs:
    """Records (u, y) as (the signal that the filter takes, the signal that the kernel takes)."""
    return pairs if structure == "wiener" else [(y, u) for u, y in pairs]


def first_lag(structure: str, delay: int) -> int:
    """The lag of the filter's first coefficient. A Hammerstein system's inverse filter looks ahead."""
    return delay if structure == "wiener" else -delay


def strongest_lag(structure: str, pairs: Pairs) -> int:
    """The lag at which y responds most to u, from their prewhitened cross-correlation; negative if y leads.

    The earliest near-equal peak is taken, because a periodic input repeats it.
    """
    u, y = max(pairs, key=lambda pair: len(pair[0]))
    middle = slice(start := max(len(u) - _STRETCH, 0) // 2, start + _STRETCH)
    u, y = u[middle], np.nan_to_num(y[middle])
    reach, size = len(u) // 2, 1 << (3 * len(u) // 2 + _WHITENING_ORDER).bit_length()
    output, response = np.fft.rfft(y - y.mean(), size), np.zeros(size)
    for source in (u,) if structure == "wiener" else (u, np.abs(u)):  # an even curve hides u itself
        source = source - source.mean()
        if reach > _WHITENING_ORDER and source.std() > 1e-6:
            spectrum = np.fft.rfft(source, size).conj()
            response += np.fft.irfft(output * spectrum * _whitening(source, size), size) ** 2
    later, earlier = response[: reach + 1], response[: -reach - 1 : -1]
    if earlier.max(initial=0) > max(2 * later.max(), 50 * response.mean()):
        return -1 - int(np.argmax(earlier))
    return int(np.argmax(later >= 0.5 * later.max()))


def _whitening(signal: Array, size: int) -> Array:
    """The power response of the filter that turns the signal into white noise of unit energy."""
    covariance = _autocovariance(signal, _WHITENING_ORDER + 1) * len(signal)
    inverse = np.linalg.inv(covariance + 1e-3 * covariance[0, 0] * np.eye(len(covariance)))[0]
    return np.asarray(np.abs(np.fft.rfft(inverse, size)) ** 2 / np.sqrt(inverse[0]) ** 3)


def _autocovariance(signal: Array, length: int) -> Array:
    """The covariance matrix of `length` successive samples of a signal of mean 0."""
    padded, index = np.concatenate([signal, np.zeros(length)]), np.arange(length)
    products = np.array([signal @ padded[lag : lag + len(signal)] for lag in index]) / len(signal)
    return np.asarray(products[np.abs(index - index[:, np.newaxis])])


def usual_delay(structure: str, length: int) -> int:
    """No delay for a Wiener system. An inverse filter is centred, which suits a channel of any phase."""
    return 0 if structure == "wiener" else (length - 1) // 2


def coarse_fits(structure: str, pairs: Pairs, length: int, delays: range) -> dict[int, tuple[float, int, Array]]:
    """For each delay, from a wide kernel: the log of the variance left unexplained, the samples used, and h."""
    pairs = sides(structure, pairs)
    z = np.concatenate([z for _, z in pairs])
    z = z[~np.isnan(z)]
    features = Features(Kernel(1.0), np.linspace(z.min(), z.max(), 64), 1e-3)
    firsts = {delay: first_lag(structure, delay) for delay in delays}
    earliest, columns = min(firsts.values()), len(delays) + length - 1
    scatter = Scatter.of(summed(pairs, earliest, columns, features.rows, about=max(_SEARCHED, 20 * length)), columns)
    unknowns, fits = length + len(scatter.ff), {}
    if scatter.samples > 2 * unknowns:
        for delay in {*delays[:: len(delays) // _MOST_WINDOWS + 1], usual_delay(structure, length)} & {*delays}:
            window = scatter.window(slice(firsts[delay] - earliest, firsts[delay] - earliest + length))
            h, w = canonical_pair(window, 1e-3)
            unexplained = max(1 - correlation(window.products(h, w)) ** 2, 1e-12)
            fits[delay] = (np.log(unexplained) + 2 * unknowns / scatter.samples, scatter.samples, h)
    return fits


def best_delay(structure: str, pairs: Pairs, length: int, lag: int) -> int:
    """The usual delay, unless one that covers the strongest `lag` gives a clearly higher canonical correlation."""

    def covering(lag: int) -> range:
        return range(max(lag - length + 1, 0), lag + 1) if structure == "wiener" else range(lag, lag + length)

    usual, delays = usual_delay(structure, length), covering(max(lag, 0))
    if list(delays) == [usual]:
        return usual
    fits = coarse_fits(structure, pairs, length, delays)
    if usual not in delays:
        fits = coarse_fits(structure, pairs, length, covering(0)) | fits
    if not fits:
        return usual
    lowest, samples, _ = min(fits.values(), key=lambda fit: fit[0])
    chance = (10 + 2 * np.sqrt(2 * length)) / samples
    as_good = [delay for delay, fit in fits.items() if fit[0] <= lowest + chance]
    return usual if usual in as_good else max(as_good)
