"""How far a transmission leaks into its neighbours' channels, and how far it is from what was meant."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...blocks.arrays import Array, as_signal, refuse_huge, rms
from ...blocks.settings import real
from ..core.carrier import strongest_lag
from ..core.regressors import moved

_LEAST_SAMPLES, _CACHED = 64, 2**15

_BINS_IN_CHANNEL, _LEAST_BINS = 400, 40
"""The window spreads a channel's edge over 4 bins, which is then 1 % of its width, and at worst 10 %."""

_ALIGNED = 2**16
"""The samples around the peak from which the EVM takes its fractional delay."""

_EDGE = 0.05
"""The share of a record at each end that the EVM fades out, since a delay or a filter's start spoils it."""


def baseband(signal: Any, name: str) -> Array:
    """A checked signal that is long enough to have a spectrum, and is not silent."""
    checked = as_signal(signal, name)
    refuse_huge(checked, name)
    if len(checked) < _LEAST_SAMPLES or not checked.any():
        raise ValueError(f"{name} must have at least {_LEAST_SAMPLES} samples, not all 0, but has {len(checked)}")
    return checked


def around_peak(u: Array, samples: int) -> slice:
    """A stretch of up to so many samples, which holds the greatest amplitude."""
    first = int(np.clip(np.argmax(np.abs(u)) - samples // 2, 0, max(len(u) - samples, 0)))
    return slice(first, first + samples)


def spectrum(x: Array, bins: float) -> tuple[Array, Array]:
    """Welch's two-sided estimate of the power density, at rising frequencies in cycles per sample.

    The window is narrow, so segments overlap by three quarters, or some samples would hardly count. They are
    transformed a few at a time, since `scipy.signal.welch` holds them all, in many times the signal's memory.
    """
    from scipy.fft import fft
    from scipy.signal import get_window

    length = int(min(bins, len(x) // 2))
    window, segments = get_window("blackmanharris", length), sliding_window_view(x, length)[:: -(-length // 4)]
    power = np.zeros(length)
    for some in np.array_split(segments, min(segments.size // _CACHED + 1, len(segments))):
        parts = fft(some * window, overwrite_x=True).view(float)
        power += np.einsum("ij,ij->j", parts, parts).reshape(-1, 2).sum(axis=1)
    return np.fft.fftshift(np.fft.fftfreq(length)), np.fft.fftshift(power) / (len(segments) * (window @ window))


def acpr(y: Any, bandwidth: float, spacing: float | None = None, *, sample_rate: float = 1.0) -> float:
    """The adjacent-channel power ratio: the power in the worse neighbouring channel over that in y's own, in dB.

    The own channel is centred on 0, and its neighbours on ±`spacing`, by default the `bandwidth`. Both are in
    cycles per sample, or in the unit of `sample_rate`.
    """
    signal, rate = baseband(y, "y"), real(sample_rate, "sample_rate", above=0)
    width = real(bandwidth, "bandwidth", above=0) / rate
    step = width if spacing is None else real(spacing, "spacing", at_least=bandwidth) / rate
    if step + width / 2 > 0.5:
        raise ValueError(
            f"by this bandwidth and spacing, the neighbouring channels end at {rate * (step + width / 2):g}, beyond "
            f"half the sample rate, {rate / 2:g}; give sample_rate= in the unit of the bandwidth, or sample faster"
        )
    frequencies, power = spectrum(signal / rms(signal), _BINS_IN_CHANNEL / width)
    if width * len(power) < _LEAST_BINS:
        raise ValueError(
            f"{len(signal)} samples of y are too few for this bandwidth, {width:g} cycles per sample: acpr needs "
            f"{2 * _LEAST_BINS / width:.0f} to tell the channel from its neighbours"
        )
    edges, below = np.append(frequencies, 2 * frequencies[-1] - frequencies[-2]), np.cumsum(np.append(0, power))
    limits = np.add.outer([-step, 0, step], [-width / 2, width / 2])
    lower, own, upper = np.diff(np.interp(limits + 0.5 / len(power), edges, below)).ravel() + 1e-300
    return float(10 * np.log10(max(lower, upper) / own))


def evm(u: Any, y: Any, bandwidth: float | None = None, *, sample_rate: float = 1.0) -> float:
    """The error-vector magnitude of y against the intended signal u, in percent: 100·‖y − g·u(k − d)‖/‖g·u‖.

    The complex gain g and the delay d, which may be fractional, are those that fit best. With a `bandwidth`, only
    the error in that channel counts, as it does in a receiver.
    """
    from scipy.optimize import minimize_scalar

    meant, sent, rate = baseband(u, "u"), baseband(y, "y"), real(sample_rate, "sample_rate", above=0)
    width = 1.0 if bandwidth is None else real(bandwidth, "bandwidth", above=0, at_most=rate) / rate
    if len(meant) != len(sent):
        raise ValueError(f"u has {len(meant)} samples and y has {len(sent)}; their lengths must be equal")
    lag = strongest_lag(meant, sent)
    shared = slice(max(lag, 0), len(sent) + min(lag, 0))
    meant, sent = moved(meant, lag)[shared] / rms(meant), sent[shared] / rms(sent)
    span = around_peak(meant, _ALIGNED)
    error = _error_by_delay(meant[span], sent[span], width)
    delay = minimize_scalar(error, bounds=(-1.5, 1.5), options={"xatol": 1e-8}).x
    return float(100 * np.sqrt(_error_by_delay(meant, sent, width)(min(delay, 0, key=error))))


def _error_by_delay(meant: Array, sent: Array, width: float) -> Callable[[float], float]:
    """The relative power of the error in the channel, at the best gain, as a function of a fractional delay."""
    from scipy.signal.windows import tukey

    edge = int(_EDGE * len(sent) / 4)
    meant = meant * tukey(len(sent), _EDGE / 2)  # a jump at its ends would ring under a fractional delay
    frequencies, window = np.fft.fftfreq(len(sent)), np.pad(tukey(len(sent) - 2 * edge - 4, 2 * _EDGE), edge + 2)
    channel = np.abs(frequencies) <= width / 2
    whole, received = np.fft.fft(meant), np.fft.fft(window * sent)[channel]

    def error(delay: float) -> float:
        reference = np.fft.fft(window * np.fft.ifft(whole * np.exp(-2j * np.pi * frequencies * delay)))[channel]
        reference *= np.vdot(reference, received) / (np.vdot(reference, reference) or 1)
        return (rms(received - reference) / (rms(reference) or 1e-100)) ** 2

    return error
