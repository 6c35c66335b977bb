"""Tell a false sample of u from a true one, as the samples arrive.

A sample is suspect if it lies twice as far out as any has lately. It is believed once y answers it, or once such
samples come in a burst. A screen is an array of `Port`: one for each input, and then one for each output.
"""

import numpy as np

from ...blocks.arrays import Array, Sample, rms
from ...blocks.compiling import port
from ..core.outliers import glitchy_lead
from ..core.regressors import lags_from_rest
from .struct import Struct
from .vectors import distance

_FAR = 2.0
"""A sample is suspect beyond this many times the envelope. Gaussian samples never leap so far."""

_BURST = 16
"""So many far samples are a change of the input. One is forgotten in as many samples."""

_FADING, _LEVEL_GAIN, _ERROR_GAIN = 1 - 1 / 4096, 1 / 256, 0.02
"""The rates of the envelope, the mean and the usual error."""

_UNUSUAL = 4.0
"""An error this many times the usual one shows that a suspect input still acts."""

_IMPATIENCE, _LEAST_ERROR = 1.01, 1e-6
"""Meanwhile the usual error grows by this factor, and this share of the envelope, so that no suspicion lasts."""

_TINY = 1e-300
"""It keeps a figure from fading into the subnormal numbers, which are slow."""

_FEW, _LEAST_SAMPLES, _MOST_LAGS = 8, 32, 256
"""So few far samples of a warm-up may be false. The filter that tells needs so many samples, and has so many lags."""


class Port(Struct):
    """What a screen knows of one signal."""

    level: float  # its running mean
    envelope: float  # how far from that it has lately gone; infinite if nothing is screened
    memory: int  # the samples for which an input acts; 0 for an output
    far_samples: float  # a fading count
    suspect: float  # the distance of the farthest sample that is neither believed nor rejected
    acts_for: int  # the samples for which that will yet act
    usual_error: float  # an output's mean absolute error


def false_lead(u: Array, y: Array) -> int:
    """How many of these samples, in rows by channel, end with one of u that no output bears out."""
    outputs = [row for row in y if not np.isnan(row).all()]
    return max(min((_false_lead(signal, output) for output in outputs), default=0) for signal in u)


def _false_lead(u: Array, y: Array) -> int:
    """A false sample is a gross one, or one without which a filter fits far better."""
    centre, is_known = np.median(u.real), ~np.isnan(y)
    if (lead := glitchy_lead(u, y)) or is_known.sum() < _LEAST_SAMPLES:
        return lead
    distances = distance(u, centre)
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


def new_screen(u: Array, y: Array, memory: int, is_on: bool) -> Array:
    """A screen from a warm-up, for a model in which an input acts for `memory` samples."""
    u, y = np.atleast_2d(u, y)
    screen = Port.new(len(u) + len(y), far_samples=0 if u.size else _BURST + 1)
    screen["memory"][: len(u)] = memory
    for figures, signal in zip(screen, [*u, *y], strict=True):
        if len(signal := signal[~np.isnan(signal)]):
            figures.level = np.median(signal.real)
            distances = distance(signal, figures.level)
            figures.envelope = min(distances.max(), _FAR * np.quantile(distances, 0.95))
    if not is_on:
        screen["envelope"] = np.inf
    return screen


def _track(signal: Port, x: Sample) -> None:
    signal.envelope = max(distance(x, signal.level), _FADING * signal.envelope, _TINY)
    signal.level += _LEVEL_GAIN * (x.real - signal.level) + _TINY


def _is_far(signal: Port, x: Sample) -> bool:
    return bool(distance(x, signal.level) > _FAR * signal.envelope)


def believable(signal: Port, u: Sample) -> Sample:
    """u or, if it is far, the input's mean."""
    return signal.level if _is_far(signal, u) else u


def settle(signal: Port, is_true: bool) -> None:
    """End any suspicion of an input. If the samples were true, it is known to go so far."""
    if is_true:
        signal.envelope = max(signal.envelope, signal.suspect)
    signal.suspect, signal.acts_for = 0, 0


def note_input(signal: Port, u: Sample) -> int:
    """Take note of u, and return for how many samples, from this one on, a suspect sample acts."""
    signal.far_samples, signal.acts_for = max(signal.far_samples - 1 / _BURST, 0), max(signal.acts_for - 1, 0)
    if not _is_far(signal, u):
        _track(signal, u)
        return signal.acts_for
    signal.suspect, signal.acts_for = max(signal.suspect, distance(u, signal.level)), signal.memory
    signal.far_samples = min(signal.far_samples + 1, _BURST + 1)
    if signal.far_samples > _BURST:
        settle(signal, True)
    return signal.acts_for


def is_suspect(screen: Array, inputs: int, x: Sample, prediction: Sample) -> bool:
    """Take note of the sample, and say whether an input that y has not answered acts on the prediction.

    A filter with poles remembers for longer than can be told beforehand, so suspicion lasts while the error is unusual.
    """
    is_answered = is_unusual = suspected = False
    for c in range(inputs, len(x)):
        is_answered |= _is_far(screen[c], x[c])
        is_unusual |= distance(x[c], port(prediction, c - inputs)) > _UNUSUAL * screen[c].usual_error
    for c in range(inputs):
        signal = screen[c]
        left = note_input(signal, x[c])
        if left and is_answered:
            settle(signal, True)
        elif left and is_unusual:
            signal.acts_for = max(left, 2)
        elif left == 1:
            settle(signal, False)
        suspected |= left > 0 and not is_answered
    for c in range(inputs, len(x)):
        signal, error = screen[c], distance(x[c], port(prediction, c - inputs))
        if suspected and is_unusual:
            signal.usual_error = _IMPATIENCE * signal.usual_error + _LEAST_ERROR * signal.envelope + _TINY
        elif x[c] == x[c] and not suspected:
            _track(signal, x[c])
            signal.usual_error += _ERROR_GAIN * (min(error, signal.envelope) - signal.usual_error) + _TINY
    return suspected
