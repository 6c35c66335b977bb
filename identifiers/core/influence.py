"""Correlations that need no model: of a signal with its past, and of an output with an input through any curve."""

import numpy as np

from ...blocks.arrays import Array, is_complex, rms
from .whitening import Whitener

_MODELLED = 6000
_WHITENING_ORDER = 8
_DITHER = 0.03
_CLIP = 4


def bridged(y: Array) -> Array:
    """The signal with straight lines across its gaps."""
    known = np.flatnonzero(~np.isnan(y))
    if not len(known):
        return np.zeros_like(y)
    return y if len(known) == len(y) else np.asarray(np.interp(np.arange(len(y)), known, y[known]))


def held_across(signal: Array, gaps: Array) -> Array:
    """The signal with its last value held across these samples. Those at its start take its first."""
    return np.asarray(signal[np.maximum.accumulate(np.where(gaps, gaps.argmin(), np.arange(len(signal))))])


def lag_products(signal: Array, lags: int) -> Array:
    """Σ conj(x[k])·x[k + lag] at lags 0 to `lags` − 1, with gaps as zeros."""
    from scipy.fft import fft, ifft, irfft, next_fast_len, rfft

    forward, back = (fft, ifft) if is_complex(signal) else (rfft, irfft)
    size = next_fast_len(len(signal) + lags, real=True)
    return np.asarray(back(np.abs(forward(np.where(np.isnan(signal), 0, signal), size)) ** 2, size)[:lags])


def _innovations(signal: Array) -> Array:
    """The signal whitened, but for bands 30 dB below its mean level, which hold little but noise."""
    signal = (signal - signal.mean()) / (signal.std() or 1)
    head = signal[:_MODELLED]
    dither = _DITHER * np.random.default_rng(0).standard_normal(len(head))
    return np.convolve(signal, Whitener.estimated([head + dither], _WHITENING_ORDER).table[-1])[: len(signal)]


def influences(u: Array, y: Array, lags: Array, even: bool = True) -> Array:
    """The squared correlation of y[k + lag] with u[k], once both are whitened, in variances of what chance gives.

    An even curve hides u itself. So if it may be `even`, a real input has two more rows, for measures of its size.
    """
    from scipy.fft import fft, ifft, irfft, next_fast_len, rfft

    fresh, output = _innovations(u), _innovations(bridged(y))
    output = output / np.maximum(np.abs(output) / (_CLIP * rms(output) or 1), 1)
    sizes = [np.abs(fresh), _innovations(np.abs(u - u.mean()))] if even and not is_complex(u) else []
    features = np.array([fresh, *sizes])
    features -= features.mean(axis=1, keepdims=True)
    forward, back = (fft, ifft) if is_complex(u) or is_complex(y) else (rfft, irfft)
    size = next_fast_len(len(u) + int(np.abs(lags).max()), real=True)
    products = back(forward(output, size) * forward(features, size).conj(), size)[:, lags]
    variances = np.mean(np.abs(features) ** 2, axis=1, keepdims=True) * rms(output) ** 2 * len(u)
    return np.asarray(np.abs(products) ** 2 / np.maximum(variances, 1e-20 * len(u)) * (np.abs(lags) < len(u)))
