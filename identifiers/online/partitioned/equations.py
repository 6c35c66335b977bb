"""The equations of the partitioned frequency-domain Kalman filter. Signals are standardised.

The filter is cut into partitions of B coefficients. W is a partition's spectrum over 2B samples, V its variance, and X
the spectrum of the input that it acts on. A spectrum is a row of real parts and a row of imaginary ones. The first
partition also runs in the time domain, so that a prediction needs no sample after its own.
"""

from typing import NamedTuple

import numpy as np

from ....blocks.arrays import Array, Sample
from ....blocks.compiling import Program, borrowed, copy_into, summing_kernel
from ..channels import mixed
from ..learner import State
from ..struct import Struct
from ..vectors import dot
from .fft import irfft, rfft

_STEP, _INFORMATION, _NOISE_WEIGHT = 1.7, 0.35, 1.5
"""Factors on the correction, on the fall of the variance and on the error's power. Theory gives 1, 0.5 and 2 for
independent bins and blocks, which those of speech are not. These and the rest were tuned on speech and coloured noise
in random rooms."""

_NOISE_GAIN, _LEAKAGE = 0.5, 0.5
"""The newest block's weight in the error's spectrum, and the share of a bin's uncertainty that reaches the next."""

_STEADY_DRIFT = 1e-5
"""The variance that is always added in a block, over the partition's power."""

LEAST_DRIFT, _MOST_DRIFT = 1e-7, 0.1
_CHANCE, _DRIFT_GAIN = 1.6, 0.5
"""The logarithm of the further drift rises, at this gain, by the standard deviations of evidence beyond chance."""

_TREND_MEMORY, _POWER_MEMORY = 0.97, 0.995
_ECHO_EVIDENCE = 0.5
"""The weight of the error's coherence with the prediction, which chance moves more than that with the trend."""

_NEW_PATHS = 0.02
"""The share of y's power that a change may put into partitions that hold none."""

_LEVEL_DRIFT = 0.01
_TINY = 1e-30


class Settings(Struct):
    """The filter's sizes and running figures."""

    length: int
    partitions: int  # of each input
    y_centre: float
    y_spread: float
    position: int  # in the block
    measured: int  # the samples of this block that are not gaps
    blocks: int
    level: float
    level_variance: float
    drift: float
    cross_power: float  # over `input_power`, the power gain from u to y while u is loud
    input_power: float


class Filter(NamedTuple):
    """The arrays of the state. Spectra and variances are indexed by input, and then by partition."""

    mixing: Array
    inputs: Array
    """The last block and this one."""
    heads: Array
    """The first partition's coefficients B, …, 1, 0."""
    signals: Array
    X: Array
    """A ring, in which partition p's is at blocks − p."""
    W: Array
    trend: Array
    """The fading sum of W's corrections."""
    V: Array
    spectra: Array
    powers: Array
    order: Array
    fft_table: Array


MIXING, INPUTS, HEADS, _SIGNALS, X, W, _TREND, _V, SPECTRA, POWERS, ORDER, FFT_TABLE, ARRAYS = range(13)
_TAIL, _ERRORS, _OUTPUTS, _WORK = range(4)
"""The signals, in their second halves: what the later partitions predict, the errors, y, and working space."""
ERROR, _PREDICTED, _TRENDING = range(3)
"""The spectra."""
_NOISE, _UNCERTAINTY, PRECISION = range(3)
"""The powers in each bin: of the error lately, of the prediction's error by V, and 1 over their weighted sum."""


@summing_kernel
def multiply_add(total: Array, a: Array, b: Array) -> None:
    """total += a·b, for spectra."""
    for k in range(total.shape[1]):
        re, im = a[0, k] * b[0, k] - a[1, k] * b[1, k], a[0, k] * b[1, k] + a[1, k] * b[0, k]
        total[0, k], total[1, k] = total[0, k] + re, total[1, k] + im


@summing_kernel
def clear(rows: Array) -> None:
    """rows[:] = 0, as plain loops."""
    for i in range(len(rows)):
        for k in range(rows.shape[1]):
            rows[i, k] = 0.0


def slot(s: Settings, partition: int) -> int:
    """Where in a ring of spectra a partition's input is."""
    return (s.blocks + s.partitions - partition) % s.partitions


def predicted(s: Settings, state: State, channel: int, newest: float) -> Sample:
    """Take in the newest sample of one input, and return what the first partition makes of that input."""
    inputs, head = borrowed(state[INPUTS])[channel], borrowed(state[HEADS])[channel]
    block = len(head) - 1
    total = dot(head[:block], inputs[s.position :]) + head[block] * newest
    inputs[block + s.position] = newest
    return total


def restored(s: Settings, state: State, heads: float) -> Sample:
    """The prediction in y's units, given that of the first partitions."""
    signals = borrowed(state[_SIGNALS])
    return (heads + signals[_TAIL, signals.shape[1] // 2 + s.position] + s.level) * s.y_spread + s.y_centre


def output(settings: Array, state: State, x: Sample) -> Sample:
    """The prediction of y."""
    s, channels, total = borrowed(settings)[0], len(x) - 1, 0.0
    for c in range(channels):
        total += predicted(s, state, c, mixed(borrowed(state[MIXING]), x, channels, c))
    return restored(s, state, total)


def completes_block(s: Settings, state: State, y: float, prediction: float) -> bool:
    """Keep the sample's error, and say whether the block is now full."""
    signals = borrowed(state[_SIGNALS])
    place, unit = signals.shape[1] // 2 + s.position, 1 / s.y_spread
    signals[_ERRORS, place] = (y - prediction) * unit if y == y else 0.0
    signals[_OUTPUTS, place] = (y - s.y_centre) * unit if y == y else 0.0
    s.position, s.measured = s.position + 1, s.measured + (y == y)
    return bool(2 * s.position == signals.shape[1])


def weigh_error(s: Settings, state: State) -> None:
    """Find the block's error spectrum E, and each bin's precision 1/(Σ V·|X|² + the error's recent power)."""
    Xs, spectra, powers = borrowed(state[X]), borrowed(state[SPECTRA]), borrowed(state[POWERS])
    E, noise, uncertainty, precision = spectra[ERROR], powers[_NOISE], powers[_UNCERTAINTY], powers[PRECISION]
    rfft(state[ORDER], state[FFT_TABLE], state[_SIGNALS][_ERRORS], E)
    clear(powers[_UNCERTAINTY:PRECISION])
    clear(spectra[_TRENDING])
    for c in range(len(Xs)):
        multiply_add(spectra[_PREDICTED], state[W][c, 0], Xs[c, slot(s, 0)])
        for p in range(s.partitions):
            x, V = Xs[c, slot(s, p)], borrowed(state[_V])[c, p]
            multiply_add(spectra[_TRENDING], borrowed(state[_TREND])[c, p], x)
            for k in range(len(V)):
                uncertainty[k] += V[k] * (x[0, k] ** 2 + x[1, k] ** 2)
    bins, share, spread = len(noise), s.measured / s.position, uncertainty[0]
    for k in range(bins):
        spread = precision[k] = _LEAKAGE * spread + (1 - _LEAKAGE) * uncertainty[k]
    for k in range(bins - 1, -1, -1):
        spread = precision[np.uint64(k)] = _LEAKAGE * spread + (1 - _LEAKAGE) * precision[np.uint64(k)]
    uncertainty[0] = max(uncertainty[0], precision[0]) + s.level_variance * (2 * s.position) ** 2
    for k in range(bins):
        noise[k] += _NOISE_GAIN * (E[0, k] ** 2 + E[1, k] ** 2 + _TINY - share * noise[k])
        precision[k] = 1 / (max(uncertainty[k], precision[k]) + _NOISE_WEIGHT * noise[k])


@summing_kernel
def _coherence(a: Array, b: Array) -> float:
    """The sum over the bins of the cosine between two spectra, in its standard deviations were they unrelated."""
    total = 0.0
    for k in range(a.shape[1]):
        sizes = (a[0, k] ** 2 + a[1, k] ** 2) * (b[0, k] ** 2 + b[1, k] ** 2)
        total += (a[0, k] * b[0, k] + a[1, k] * b[1, k]) / np.sqrt(sizes + 1e-300)
    return float(total / np.sqrt(a.shape[1] / 2))


def _adapt_drift(s: Settings, state: State) -> None:
    """Raise the process noise while the error shows a changed system, and lower it otherwise.

    The error's size cannot tell a change from double talk. But only after a change does the error follow the
    prediction, or what the filter's recent corrections would have added to it.
    """
    spectra, inputs = borrowed(state[SPECTRA]), borrowed(state[INPUTS])
    echo = _ECHO_EVIDENCE * abs(_coherence(spectra[ERROR], spectra[_PREDICTED]))
    evidence = max(_coherence(spectra[ERROR], spectra[_TRENDING]), echo)
    s.drift = min(max(s.drift * np.exp(_DRIFT_GAIN * (evidence - _CHANCE)), LEAST_DRIFT), _MOST_DRIFT)
    power, y = 0.0, borrowed(state[_SIGNALS])[_OUTPUTS, s.position :]
    for c in range(len(inputs)):
        power += dot(inputs[c, s.position :], inputs[c, s.position :])
    s.cross_power = _POWER_MEMORY * s.cross_power + power * dot(y, y) + _TINY
    s.input_power = _POWER_MEMORY * s.input_power + power * power + _TINY


def correct(s: Settings, state: State) -> None:
    """With the gain K = V·precision:  W += K·conj(X)·E  and  V ← (1 − K·|X|²)·V + process noise."""
    _adapt_drift(s, state)
    E, precision, share = borrowed(state[SPECTRA])[ERROR], borrowed(state[POWERS])[PRECISION], s.measured / s.position
    new_paths = s.drift * _NEW_PATHS * s.cross_power / (s.input_power * s.partitions)
    for c in range(len(state[X])):
        for p in range(s.partitions):
            x, w, V = borrowed(state[X])[c, slot(s, p)], borrowed(state[W])[c, p], borrowed(state[_V])[c, p]
            noise = (_STEADY_DRIFT + s.drift) * (dot(w[0], w[0]) + dot(w[1], w[1])) / len(V) + new_paths
            _correct_partition(x, w, borrowed(state[_TREND])[c, p], V, E, precision)
            for k in range(len(V)):
                V[k] = (1 - _INFORMATION * share * V[k] * precision[k] * (x[0, k] ** 2 + x[1, k] ** 2)) * V[k] + noise
    gain = s.level_variance * precision[0] * 2 * s.position  # the level is a coefficient of the input 1
    s.level += _STEP * gain * E[0, 0]
    s.level_variance *= 1 - _INFORMATION * share * gain * 2 * s.position
    s.level_variance += (_STEADY_DRIFT + s.drift) * _LEVEL_DRIFT


@summing_kernel
def _correct_partition(x: Array, w: Array, trend: Array, V: Array, E: Array, precision: Array) -> None:
    for part in range(2):  # real, then imaginary: fewer arrays in a loop let it vectorise
        weights, sums, first, second, sign = w[part], trend[part], E[part], E[1 - part], 1.0 - 2 * part
        for k in range(len(V)):
            change = _STEP * V[k] * precision[k] * (x[0, k] * first[k] + sign * x[1, k] * second[k])
            weights[k], sums[k] = weights[k] + change, _TREND_MEMORY * sums[k] + change + _TINY


def begin_block(s: Settings, state: State) -> None:
    """Cut some partitions back to their B coefficients, and find what all but the first add to the next block.

    A correction spreads over 2B coefficients. To cut the first partition and a quarter of the others in turn is
    about as good as to cut all, which would take most of the time.
    """
    order, table, signals = borrowed(state[ORDER]), borrowed(state[FFT_TABLE]), borrowed(state[_SIGNALS])
    block, turns, work, tail = s.position, (s.partitions + 2) // 4, signals[_WORK], borrowed(state[SPECTRA])[_PREDICTED]
    s.blocks, s.position, s.measured = s.blocks + 1, 0, 0
    clear(tail)
    for c in range(len(state[W])):
        Ws, inputs, head = borrowed(state[W])[c], borrowed(state[INPUTS])[c], borrowed(state[HEADS])[c]
        for turn in range(turns, -1, -1):
            p = 1 + (s.blocks * turns + turn) % (s.partitions - 1) if turn else 0
            irfft(order, table, Ws[p], work)
            excess = work[min(block, s.length - p * block) :]
            for i in range(len(excess)):
                excess[i] = 0.0
            rfft(order, table, work, Ws[p])
        for i in range(block):
            head[np.uint64(block - i)] = work[i]
        copy_into(inputs[:block], inputs[block:])
        for p in range(1, s.partitions):
            multiply_add(tail, Ws[p], borrowed(state[X])[c, slot(s, p)])
    irfft(order, table, tail, signals[_TAIL])


def _end_block(settings: Array, state: State) -> None:
    s = borrowed(settings)[0]
    for c in range(len(state[X])):
        rfft(state[ORDER], state[FFT_TABLE], state[INPUTS][c], state[X][c, slot(s, 0)])
    if s.measured:
        weigh_error(s, state)
        correct(s, state)
    begin_block(s, state)


_learn_from_block = Program(_end_block, reorder=True).compiled
"""Compiled apart, since it is the same in every loop and for any number of inputs."""


def advance(settings: Array, state: State, x: Sample, prediction: Sample) -> None:
    """Keep the error, and at the end of a block learn from all of it."""
    if completes_block(borrowed(settings)[0], state, x[-1], prediction):
        _learn_from_block(settings, state)
