"""The one delay finder. Correlation proposes delays of any length before there is a model, and a fit decides."""

import cmath
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from ...blocks.arrays import Array
from .criterion import chance_share
from .filters import filtered
from .influence import bridged, influences
from .least_squares import NormalEquations
from .regressors import regression

_SIGNIFICANT, _SUGGESTIVE = 5.5**2, 4.0**2
"""Squared correlations, over their variance. Chance reaches the first at one lag in thirty million."""

_NEAR_PEAK = 0.4
"""A periodic input repeats the peak, so the earliest lag with this share of the highest is taken."""

_BEFORE, _AFTER = 24, 8
"""The lags around a peak in which its onset is sought."""

_CLEARLY = 1.5
"""How many times better later inputs must predict y than earlier ones do, for y to be suspected of leading."""

MOST_CORRELATED, MOST_REGRESSED = 2**18, 6000
"""Samples. More cost time, and no longer change a proposal."""

_FIRST_CORRELATED, _FIRST_LAGS, _PLAIN = 2**14, 2**11, 500
"""A longer record is correlated in full unless this many samples show, within so many lags, a peak of this height."""

_SHAPES: list[tuple[complex, complex]] = [(1, 0), (1, 1), (1, 1 / 3), (1, 1e-4), (0.25 + 1j, 0.25 - 1j)]
"""The rates of the poles, over one time scale: one lag, two equal and two unequal ones, one that all but integrates,
and a resonance."""

_STEPS_PER_LAG, _MOST_STEPS = 4, 2048
"""A lag is matched on means over a quarter of its time scale, and on at most this many of them."""

_PROMPT, _USUAL = 3, 12
"""A peak up to the first lag needs no delay. Up to the second, where most are, a suggestive one counts."""

_FARTHER = 1.1
"""A regression on distant lags was placed by a search, so it must gain this many times as much as one on the first."""

_LEAST_CORRELATED, _MOST_RECORDS, _SAMPLES_PER_LAG = 40, 16, 6
"""The shortest record that can show a peak, the most that are summed, and the samples for each lag of a window."""

_PLAINLY, _CHOICES = 0.98, 7
"""Another delay must leave this share of the error, less what chance gives so many unknowns."""


def proposed_delays(pairs: list[tuple[Array, Array]]) -> list[int]:
    """The first lag at which y answers u, or 0 if none shows; and then a negative one, if y seems to lead.

    The peak of the whitened signals' correlation says roughly where. It counts only if a regression on the lags
    around it predicts y better than one on the first lags does, which a tone or a narrow band would not.
    """
    if (peak := peak_lag(pairs := _telling(pairs))) is None:
        return [0]
    u, y = pairs[0]
    before = min(_BEFORE, max(len(u) // 40, 2))
    count = before + min(_AFTER, before)
    if np.count_nonzero(~np.isnan(y[max(peak, 0) :][:MOST_REGRESSED])) < _SAMPLES_PER_LAG * count:
        return [max(peak - 2, 0)]
    around, first = _Window.at(u, y, peak - before, count), _Window.at(u, y, 0, count)
    onset = min(around.onset, peak)
    if onset < 0:
        return [0, onset] if _CLEARLY * around.unexplained < first.unexplained else [0]
    return [onset if peak < count or around.unexplained < first.unexplained**_FARTHER else 0]


def decided_delay(proposed: list[int], error: Callable[[int], float], rows: int, most_steps: int) -> int:
    """The best of the proposed delays and their neighbours, by the `error` of fits of one length to so many `rows`.

    No delay is preferred to a delay, and a short lead to a long one, unless the fit is plainly worse.
    """
    error, plainly = cache(error), max(_PLAINLY - chance_share(_CHOICES, rows), 0.5)
    if error(lag := min(proposed, key=error)) > plainly * error(0):
        lag = 0
    for _ in range(most_steps):
        if (error(lag) > plainly * error(lag + 1)) if lag < 0 else (error(lag + 1) < plainly * error(lag)):
            lag += 1
        elif lag > 0 and error(lag - 1) < plainly * error(lag):
            lag -= 1
        else:
            break
    return lag


def _telling(pairs: list[tuple[Array, Array]]) -> list[tuple[Array, Array]]:
    """As much of the records as a correlation needs, the longest first."""
    pairs = sorted(((u[:MOST_CORRELATED], y[:MOST_CORRELATED]) for u, y in pairs), key=lambda pair: -len(pair[0]))
    return [(u, y) for u, y in pairs if np.count_nonzero(~np.isnan(y)) >= _LEAST_CORRELATED][:_MOST_RECORDS]


def peak_lag(pairs: list[tuple[Array, Array]]) -> int | None:
    """The lag at which the correlation peaks, unless chance would explain that, or it is plainly at the start."""
    if not (pairs := _telling(pairs)):
        return None
    lags, evidence = _evidence([(u[:_FIRST_CORRELATED], y[:_FIRST_CORRELATED]) for u, y in pairs])
    is_plain = evidence[(lags >= 0) & (lags < _FIRST_LAGS)].max() > _PLAIN * max(np.abs(evidence).mean(), 1)
    if len(pairs[0][0]) > _FIRST_CORRELATED and not is_plain:
        lags, evidence = _evidence(pairs)
    significant = _SIGNIFICANT * max(float(np.mean(np.abs(evidence))), 1.0)  # sparse inputs correlate by chance
    if evidence.max() < significant and evidence[(lags >= 0) & (lags <= _USUAL)].max() < _SUGGESTIVE:
        return None
    strong = lags[evidence >= _NEAR_PEAK * evidence.max()]
    peak = int(strong[strong >= 0].min() if strong.max() >= 0 else strong.max())
    if evidence[lags == peak] < significant and abs(peak) > 2 * _BEFORE:
        return None
    return None if 0 <= peak <= _PROMPT and evidence[(lags < 0) & (lags > -_BEFORE)].max() < _SUGGESTIVE else peak


def _evidence(pairs: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """The lags that the first and longest record can show, and each one's influence, which is about 1 by chance."""
    longest = len(pairs[0][0])
    lags = np.arange(-(longest // 2), longest - longest // 8)
    return lags, np.max(sum(influences(u, y, lags) for u, y in pairs), axis=0) - (len(pairs) - 1)


class _Window(NamedTuple):
    """The first of some lags of u that matters, and the share of y's innovation that they leave unexplained."""

    onset: int
    unexplained: float

    @classmethod
    def at(cls, u: Array, y: Array, first: int, count: int) -> "_Window":
        u, y = (u[: len(u) - first], y[first:]) if first >= 0 else (u[-first:], y[:first])
        u, y = u[:MOST_REGRESSED] - u.mean(), y[:MOST_REGRESSED]
        bent = u * np.abs(u) if np.iscomplexobj(u) else np.abs(u)
        equations = regression(y, (u, 0, count), (bent, 0, count), (bridged(y), 1, min(8, count // 2)))
        groups = np.arange(2 * count).reshape(2, count).T
        costs = _costs_without_first(equations, groups) + 1e-300
        return cls(first + onset(equations, groups), costs[0] / costs[-1])


def _costs_without_first(equations: NormalEquations, groups: Array) -> Array:
    """The least cost when the first 0, 1, 2, … rows of `groups`, each a set of regressors, are left out."""
    rest = np.setdiff1d(np.arange(len(equations.moment)), groups)
    order = np.concatenate([rest, groups[::-1].ravel()])
    return equations.nested_costs(order)[:: -groups.shape[1]][: len(groups) + 1]


def onset(equations: NormalEquations, groups: Array) -> int:
    """How many leading lags can be left out without a loss that chance would not explain.

    The most telling lag always stays: on a short record, the saving on the idle lags behind it would outweigh it.
    """
    losses, samples = np.log(_costs_without_first(equations, groups) + 1e-300), max(equations.samples, 2)
    losses, chance = losses[: np.argmax(np.diff(losses)) + 1], (6 + 2 * groups.shape[1]) / samples
    return int(np.argmin(losses - chance * np.arange(len(losses))))


class Lag(NamedTuple):
    """A dead time and one or two poles, and the share of y's variance that they leave unexplained."""

    unexplained: float
    delay: int
    time_scale: float
    shape: int

    @property
    def denominator(self) -> Array:
        """A(z), in powers of z⁻¹."""
        return _denominator(self.time_scale, self.shape)


def _denominator(time_scale: float, shape: int) -> Array:
    first, second = (cmath.exp(-rate / time_scale) if rate else 0 for rate in _SHAPES[shape])
    return np.array([1, -(first + second).real, (first * second).real][: 3 if second else 2])


def matched_lags(x: Array, y: Array) -> list[Lag]:
    """The lag of each of a few shapes that best takes x to y, best first.

    These are matched filters: x, which counts from its resting level, passes lags of every octave, and an FFT
    regresses y on each response at every delay at once. Whitening would leave little of a step but its noise.
    """
    whole = float(np.nanvar(y)) if (y == y).any() else 0.0
    best = [Lag(np.inf, 0, 1.0, shape) for shape in range(len(_SHAPES))]
    for time_scale in 0.5 * 2.0 ** np.arange(np.log2(8 * len(x))):
        step = int(np.clip(time_scale // _STEPS_PER_LAG, 1, max(len(x) // 32, 1)))
        head = slice(min(len(x) // step, _MOST_STEPS) * step)
        coarse, denominators = block_means(x[head], step), [_denominator(time_scale / step, it.shape) for it in best]
        explained = _explained(np.array([filtered([a.sum()], a, coarse) for a in denominators]), y[head], step, whole)
        for shape, row in enumerate(explained):
            best[shape] = min(best[shape], Lag(1 - row.max(), step * int(row.argmax()), time_scale, shape))
    return sorted(best)


def block_means(signal: Array, step: int) -> Array:
    """The mean of every `step` samples, leaving out gaps."""
    if step == 1:
        return signal
    blocks = signal[: len(signal) // step * step].reshape(-1, step)
    counts = np.count_nonzero(blocks == blocks, axis=1)
    return np.where(counts > 0, np.nansum(blocks, axis=1) / np.maximum(counts, 1), np.nan)


def _explained(responses: Array, y: Array, step: int, whole: float) -> Array:
    """For each response and delay, the share that a gain and an offset explain of y's variance, or of the `whole`."""
    from scipy.fft import irfft, next_fast_len, rfft

    coarse, length = block_means(y, step), responses.shape[1]
    known = ~np.isnan(coarse)
    if not known.any() or not (variance := max(np.nanvar(y), whole)):
        return np.zeros((len(responses), 1))
    size, delays, count = next_fast_len(2 * length, real=True), max(length - length // 8 - 2, 1), known.sum()
    target, mask = rfft([np.where(known, coarse - coarse[known].mean(), 0), known], size)
    spectra, squares = rfft([responses, responses**2], size).conj()
    products, sums, energies = irfft([target * spectra, mask * spectra, mask * squares], size)[..., :delays]
    spreads = energies - sums**2 / count + 1e-9 * np.abs(energies).max(axis=1, keepdims=True) + 1e-300
    return np.asarray(products**2 / spreads / (count * variance))
