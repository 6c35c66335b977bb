"""Tell a false sample of u from a true one, as the samples arrive.

A sample is in doubt if it lies twice as far out as any has lately. It is believed once y answers it, or once such
samples crowd in. The figures for this end an identifier's settings.
"""

import numpy as np

from ...blocks.arrays import Array, Sample, rms
from ..core.outliers import glitchy_lead
from ..core.regressors import lags_from_rest

_U, _U_REACH, _Y, _Y_REACH, _MEMORY, _CROWD, _DOUBTED, _LEFT, _MISS, _CALM = range(-10, 0)
"""The mean of u and how far from it u has lately gone; the same for y; the samples for which an input acts; the recent
far samples, and the farthest in doubt; the samples that it will yet act for; the mean size of the error; and the
samples since a doubt ran out unanswered."""

_FAR = 2.0
_CROWDED = 16
"""So many far samples are a change of the input. One is forgotten in as many samples."""

_FADING, _DRIFT = 1 - 1 / 4096, 1 / 256
_TINY = 1e-300
"""It keeps a figure from fading into the subnormal numbers, which are slow."""

_FEW, _LEAST_SAMPLES, _MOST_LAGS = 8, 32, 256


def false_lead(u: Array, y: Array) -> int:
    """How many samples of a warm-up end with a false u: a gross one, or one without which a filter fits far better."""
    centre, is_known = np.median(u.real), ~np.isnan(y)
    if (lead := glitchy_lead(u, y)) or is_known.sum() < _LEAST_SAMPLES:
        return lead
    distances = _distance(u, centre)
    farthest = np.sort(distances)[::-1][: _FEW + 1]
    if not len(leaps := np.flatnonzero(farthest[:-1] > _FAR * farthest[1:])):
        return 0
    is_lone = distances >= farthest[leaps[-1]]
    last = int(np.flatnonzero(is_lone)[-1])
    near, u = slice(max(last - 4 * _MOST_LAGS, 0), last + 4 * _MOST_LAGS), (u - centre) / farthest[0]
    with_them, without = (_unexplained(signal[near], y[near]) for signal in (u, np.where(is_lone, 0, u)))
    return last + 1 if with_them > 2 * without else 0


def _unexplained(u: Array, y: Array) -> float:
    """The size of the errors of a long least-squares filter, and no less than rounding leaves."""
    is_known = ~np.isnan(y)
    columns = np.vstack([lags_from_rest(u, min(is_known.sum() // 2, _MOST_LAGS)), np.ones(len(u))]).T[is_known]
    return rms(y[is_known] - columns @ np.linalg.lstsq(columns, y[is_known])[0]) + 1e-9 * rms(y[is_known])


def with_doubts(settings: Array, u: Array, y: Array, memory: int) -> Array:
    """The settings and these figures, from a warm-up, for a model in which an input acts for `memory` samples."""
    figures = np.zeros(-_U)
    for place, signal in ((_U, u), (_Y, y[~np.isnan(y)])):
        if len(signal):
            figures[place] = np.median(signal.real)
            distances = _distance(signal, figures[place])
            figures[place + 1] = min(distances.max(), _FAR * np.quantile(distances, 0.95))
    figures[[_MEMORY, _CROWD, _CALM]] = memory, 0 if len(u) else _CROWDED + 1, np.inf
    return np.append(settings, figures)


def _distance(x: Sample, centre: float) -> Sample:
    return abs(x.real - centre) + abs(x.imag)


def _track(settings: Array, place: int, x: Sample) -> None:
    settings[place + 1] = max(_distance(x, settings[place]), _FADING * settings[place + 1], _TINY)
    settings[place] += _DRIFT * (x.real - settings[place]) + _TINY


def is_far(settings: Array, u: Sample) -> bool:
    """Whether u lies beyond belief."""
    return bool(_distance(u, settings[_U]) > _FAR * settings[_U_REACH])


def believable(settings: Array, u: Sample) -> Sample:
    """u or, if it is far, the input's mean."""
    return settings[_U] if is_far(settings, u) else u


def settle(settings: Array, is_true: bool) -> None:
    """End the doubt. If the samples were true, the input is known to go so far."""
    if is_true:
        settings[_U_REACH] = max(settings[_U_REACH], settings[_DOUBTED])
    else:
        settings[_CALM] = 0
    settings[_DOUBTED] = settings[_LEFT] = 0


def acts_yet(settings: Array, u: Sample) -> int:
    """Take note of u, and return for how many samples, from this one on, an input that is in doubt acts."""
    settings[_CROWD], settings[_LEFT] = max(settings[_CROWD] - 1 / _CROWDED, 0), max(settings[_LEFT] - 1, 0)
    if not is_far(settings, u):
        _track(settings, _U, u)
        return int(settings[_LEFT])
    settings[_DOUBTED], settings[_LEFT] = max(settings[_DOUBTED], _distance(u, settings[_U])), settings[_MEMORY]
    settings[_CROWD] = min(settings[_CROWD] + 1, _CROWDED + 1)
    if settings[_CROWD] > _CROWDED:
        settle(settings, True)
    return int(settings[_LEFT])


def is_in_doubt(settings: Array, x: Sample, prediction: Sample) -> bool:
    """Take note of the sample (u, y), and say whether an input that y has not answered acts on the prediction.

    A filter with poles remembers for longer than can be told beforehand, so the doubt lasts while the error is unusual.
    """
    left, y = acts_yet(settings, x[0]), x[1]
    miss = _distance(y - prediction, 0.0)
    settings[_CALM] += 1
    if left and _distance(y, settings[_Y]) > _FAR * settings[_Y_REACH]:
        settle(settings, True)
        left = 0
    elif left and miss > 4 * settings[_MISS]:
        settings[_LEFT], settings[_MISS] = max(left, 2), 1.01 * settings[_MISS] + 1e-6 * settings[_Y_REACH] + _TINY
    elif left == 1:
        settle(settings, False)
    if y == y and not left:
        _track(settings, _Y, y)
        settings[_MISS] += 0.02 * (min(miss, settings[_Y_REACH]) - settings[_MISS]) + _TINY
    return left > 0


def is_trusted(settings: Array, samples: int) -> bool:
    """Whether so many of the latest inputs have all been believed."""
    return bool(settings[_CALM] >= samples and not settings[_LEFT])
