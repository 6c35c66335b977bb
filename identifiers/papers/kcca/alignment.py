"""Place the filter in time. The inverse of a Hammerstein channel has to look ahead of the response."""

from typing import NamedTuple

import numpy as np

from ....blocks.arrays import Array
from .canonical import Pairs, Scatter, canonical_pair, correlation, summed
from .features import Features, Kernel, argument

STRUCTURES = ("wiener", "hammerstein")

_SEARCHED, _MOST_WINDOWS = 8192, 24
_WIDE, _NODES, _ROUGHLY = Kernel(1.0), 64, 1e-3
"""A kernel that is too wide to match a wrong delay, the points that span it, and its tolerance and ridge."""


def sides(structure: str, pairs: Pairs) -> Pairs:
    """Records (u, y) as (the signal that the filter takes, the signal that the kernel takes)."""
    return pairs if structure == "wiener" else [(y, u) for u, y in pairs]


def first_lag(structure: str, delay: int) -> int:
    """The lag of the filter's first coefficient. A Hammerstein system's inverse filter looks ahead."""
    return delay if structure == "wiener" else -delay


def usual_delay(structure: str, length: int) -> int:
    """No delay for a Wiener system. An inverse filter is centred, which suits a channel of any phase."""
    return 0 if structure == "wiener" else (length - 1) // 2


class CoarseFit(NamedTuple):
    """The log of the variance that a match leaves unexplained, how far chance moves that, and its filter."""

    score: float
    chance: float
    h: Array


class CoarseFits:
    """Matches through a wide kernel, for a range of delays. They can be had only if `is_determined`."""

    def __init__(self, structure: str, pairs: Pairs, length: int, delays: range) -> None:
        pairs, self._length = sides(structure, pairs), length
        limits = [side.reduce(argument(z), initial=np.nan) for _, z in pairs for side in (np.fmin, np.fmax)]
        features = Features(_WIDE, np.linspace(np.nanmin(limits), np.nanmax(limits), _NODES), _ROUGHLY)
        earliest, columns = min(first_lag(structure, delay) for delay in delays), len(delays) + length - 1
        sums = summed(pairs, earliest, columns, features, about=max(_SEARCHED, 20 * length))
        self._scatter = Scatter.of(sums, columns)
        self._columns = {delay: first_lag(structure, delay) - earliest for delay in delays}
        self._unknowns = length + len(features.centres)
        self.is_determined = self._scatter.samples > 2 * self._unknowns

    def at(self, delay: int | None) -> CoarseFit:
        """The match at one delay; with None, of one long filter over them all, which none of them can beat."""
        scatter = self._scatter
        if delay is not None:
            scatter = scatter.window(slice(self._columns[delay], self._columns[delay] + self._length))
        h, w = canonical_pair(scatter, _ROUGHLY)
        unexplained = max(1 - correlation(scatter.products(h, w)) ** 2, 1e-12)
        chance = (10 + 2 * np.sqrt(2 * self._length)) / scatter.samples
        return CoarseFit(np.log(unexplained) + 2 * self._unknowns / scatter.samples, chance, h)


def best_delay(structure: str, pairs: Pairs, length: int, lag: int) -> int:
    """The usual delay, unless one that covers the response's peak at `lag` gives a clearly better match."""

    def covering(lag: int) -> range:
        return range(max(lag - length + 1, 0), lag + 1) if structure == "wiener" else range(lag, lag + length)

    usual, near = usual_delay(structure, length), covering(max(lag, 0))
    if list(near) == [usual]:
        return usual
    fits: dict[int, CoarseFit] = {}
    for delays in [near] if usual in near else [covering(0), near]:
        if (coarse := CoarseFits(structure, pairs, length, delays)).is_determined:
            if usual in near and (fit := coarse.at(usual)).score <= coarse.at(None).score + fit.chance:
                return usual
            tried = {*delays[:: len(delays) // _MOST_WINDOWS + 1], usual} & {*delays}
            fits |= {delay: coarse.at(delay) for delay in tried}
    if not fits:
        return usual
    best = min(fits.values(), key=lambda fit: fit.score)
    as_good = [delay for delay, fit in fits.items() if fit.score <= best.score + best.chance]
    return usual if usual in as_good else max(as_good)
