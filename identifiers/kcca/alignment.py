"""Find where in time the filter has to sit."""

import numpy as np

from ...blocks.arrays import Array
from ..influence import influences
from .canonical import Pairs, Scatter, canonical_pair, correlation, summed
from .features import Features, Kernel

STRUCTURES = ("wiener", "hammerstein")

_STRETCH = 2**17
_SEARCHED = 8192
_LEAST_REACH = 8
_MOST_WINDOWS = 24


def sides(structure: str, pairs: Pairs) -> Pairs:
    """Records (u, y) as (the signal that the filter takes, the signal that the kernel takes)."""
    return pairs if structure == "wiener" else [(y, u) for u, y in pairs]


def first_lag(structure: str, delay: int) -> int:
    """The lag of the filter's first coefficient. A Hammerstein system's inverse filter looks ahead."""
    return delay if structure == "wiener" else -delay


def strongest_lag(structure: str, pairs: Pairs) -> int:
    """The lag at which y responds most to u; negative if y leads.

    The earliest near-equal peak is taken, because a periodic input repeats it.
    """
    u, y = max(pairs, key=lambda pair: len(pair[0]))
    start = max(len(u) - _STRETCH, 0) // 2
    u, y = u[start : start + _STRETCH], y[start : start + _STRETCH]
    reach = len(u) // 2
    if reach <= _LEAST_REACH:
        return 0
    response = influences(u, y, np.arange(-reach, reach + 1), even=structure == "hammerstein").max(axis=0)
    later, earlier = response[reach:], response[reach - 1 :: -1]
    if earlier.max() > max(2 * later.max(), 50 * response.mean()):
        return -1 - int(np.argmax(earlier))
    return int(np.argmax(later >= 0.5 * later.max()))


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
