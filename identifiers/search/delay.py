"""Find a delay of any length, before there is a model."""

import numpy as np

from ...blocks.arrays import Array
from ..core.influence import bridged, influences
from ..core.regressors import regression
from .linear import costs_without_first, filtered, onset, rational_fits, simplest

_SIGNIFICANT = 5.5
"""In standard deviations of a correlation. Chance reaches this at one lag in thirty million."""

_BEFORE, _AFTER = 24, 8
_MOST_CORRELATED, _MOST_REGRESSED = 2**18, 6000

_FIRST_CORRELATED, _PLAIN = 2**14, 500
"""A longer record is correlated in full unless this many samples show a peak of this height."""


def find_delay(pairs: list[tuple[Array, Array]]) -> int:
    """The first lag at which the output answers the input: negative if it leads, and 0 if nothing shows.

    The peak of the cross-correlation says roughly where. A regression on the lags around it finds the onset.
    """
    pairs = sorted(((u[:_MOST_CORRELATED], y[:_MOST_CORRELATED]) for u, y in pairs), key=lambda pair: -len(pair[0]))
    pairs = [(u, y) for u, y in pairs if np.count_nonzero(~np.isnan(y)) >= 40][:16]
    if not pairs:
        return 0
    lags, evidence = _evidence([(u[:_FIRST_CORRELATED], y[:_FIRST_CORRELATED]) for u, y in pairs])
    is_plain = evidence[(lags >= 0) & (lags < _FIRST_CORRELATED // 8)].max() > _PLAIN * max(np.abs(evidence).mean(), 1)
    if len(pairs[0][0]) > _FIRST_CORRELATED and not is_plain:
        lags, evidence = _evidence(pairs)
    typical = max(float(np.mean(np.abs(evidence))), 1.0)  # a sparse or periodic input correlates by chance
    if evidence.max() < _SIGNIFICANT**2 * typical and evidence[np.abs(lags - 6) <= 6].max() < 16:
        return 0
    strong = lags[evidence >= 0.4 * evidence.max()]  # a periodic input repeats the peak
    peak = int(strong[strong >= 0].min() if strong.max() >= 0 else strong.max())
    if evidence[lags == peak] < _SIGNIFICANT**2 * typical and abs(peak) > 2 * _BEFORE:
        return 0
    if 0 <= peak <= 3 and evidence[(lags < 0) & (lags > -_BEFORE)].max() < 16:
        return 0
    return _onset_near(*pairs[0], peak)


def _evidence(pairs: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """The lags that the first and longest record can show, and each one's influence, which is about 1 by chance."""
    longest = len(pairs[0][0])
    lags = np.arange(-(longest // 2), longest - longest // 8)
    return lags, np.max(sum(influences(u, y, lags) for u, y in pairs), axis=0) - (len(pairs) - 1)


def pair_delays(inputs: Array, y: Array) -> list[int]:
    """The delay from each input. A strong input hides a weak one, so each is sought again without the others."""
    inputs, y = inputs[:, :_MOST_CORRELATED], y[:_MOST_CORRELATED]
    delays, shares = [0] * len(inputs), np.zeros(inputs.shape)
    for _ in range(min(len(inputs), 3)):
        for i, u in enumerate(inputs):
            rest = y - shares.sum(axis=0) + shares[i]
            delays[i] = find_delay([(u, rest)])
            late = np.concatenate([np.zeros(max(delays[i] - 3, 0)), u])[: len(u)]
            shares[i] = 0
            for x in (late, np.abs(late) - np.abs(late).mean()):
                stop = max(delays[i], 0) + _MOST_REGRESSED
                fit = simplest(rational_fits(x[:stop], (rest - shares[i])[:stop], 2), min(len(u), stop))
                shares[i] += filtered(fit.b, fit.a, x)
    return delays


def _onset_near(u: Array, y: Array, peak: int) -> int:
    before = min(_BEFORE, max(len(u) // 40, 2))
    first, count = peak - before, before + min(_AFTER, before)
    u, y = (u[: len(u) - first], y[first:]) if first >= 0 else (u[-first:], y[:first])
    u, y = u[:_MOST_REGRESSED] - u.mean(), y[:_MOST_REGRESSED]
    if np.count_nonzero(~np.isnan(y)) < 6 * count:
        return max(peak - 2, 0)
    bent = u * np.abs(u) if np.iscomplexobj(u) else np.abs(u)
    equations = regression(y, (u, 0, count), (bent, 0, count), (bridged(y), 1, min(8, before)))
    groups = np.arange(2 * count).reshape(2, count).T
    found = first + min(onset(equations, groups), before)
    if found < 0 and -first < count:
        costs = costs_without_first(equations, groups)
        return found if costs[-first] > 1.5 * costs[found - first] else 0
    return found
