"""Test signals. Frequencies are in cycles per sample unless a `sample_rate` is given."""

from typing import Any

import numpy as np

from .arrays import Array
from .settings import constants, flag, one_of, real, sample_count, whole

Seed = int | np.random.Generator | None


def _random(seed: Seed) -> np.random.Generator:
    return np.random.default_rng(
        seed if seed is None or isinstance(seed, np.random.Generator) else whole(seed, "seed", 0)
    )


def white(
    samples: int, std: float = 1.0, *, distribution: str = "gaussian", dtype: type = float, seed: Seed = None
) -> Array:
    """Independent samples of mean 0, "gaussian" or "uniform"; circular if `dtype` is complex."""
    parts = 1 + (one_of(dtype, "dtype", (float, complex)) is complex)
    count, std = parts * sample_count(samples), real(std, "std", at_least=0) / np.sqrt(parts)
    if one_of(distribution, "distribution", ("gaussian", "uniform")) == "gaussian":
        return _random(seed).normal(0, std, count).view(dtype)
    return _random(seed).uniform(-std * 3**0.5, std * 3**0.5, count).view(dtype)


def prbs(samples: int, amplitude: float = 1.0, *, bits: int | None = None, hold: int = 1, seed: Seed = None) -> Array:
    """A maximum-length sequence of ±amplitude and period 2^bits − 1, each value held for `hold` samples.

    By default `bits` is the least that does not repeat. A seed picks the starting state; none gives all ones.
    """
    from scipy.signal import max_len_seq

    samples, hold = sample_count(samples), sample_count(hold, "hold", 1)
    count = -(-samples // hold)
    bits = max(count.bit_length(), 2) if bits is None else whole(bits, "bits", 2, 32)
    state = None if seed is None else (_random(seed).integers(1, 2**bits) >> np.arange(bits)) & 1
    sequence = max_len_seq(bits, state, count)[0]
    return (real(amplitude, "amplitude") * (2.0 * sequence - 1))[np.arange(samples) // hold]


def steps(samples: int, levels: Any = None, *, hold: int | tuple[int, int] = 10, seed: Seed = None) -> Array:
    """Random steps: uniform on [−1, 1], or drawn from `levels`. Each lasts `hold` samples, or a range of them."""
    samples, random = sample_count(samples), _random(seed)
    shortest, longest = hold if isinstance(hold, tuple | list) and len(hold) == 2 else (hold, hold)
    shortest = sample_count(shortest, "hold", 1)
    count = -(-samples // shortest)
    ends = np.cumsum(random.integers(shortest, sample_count(longest, "the longest hold", shortest) + 1, count))
    values = random.uniform(-1, 1, count) if levels is None else random.choice(constants(levels, "levels", 1), count)
    return values[np.searchsorted(ends, np.arange(samples), side="right")]


def _band(band: Any, sample_rate: float) -> tuple[float, float]:
    """A pair of frequencies in cycles per sample."""
    rate = real(sample_rate, "sample_rate", above=0)
    edges = np.array([0, 0.5]) if band is None else constants(band, "band", 1, real_only=True) / rate
    if len(edges) != 2 or edges.min() < 0 or edges.max() > 0.5:
        raise ValueError(f"band must be two frequencies from 0 to half the sample_rate, {rate / 2:g}, but got {band!r}")
    return edges[0], edges[1]


def chirp(
    samples: int,
    band: Any = None,
    amplitude: float = 1.0,
    *,
    logarithmic: bool = False,
    sample_rate: float = 1.0,
) -> Array:
    """A sine that sweeps from band[0] to band[1]; by default from 0 to half the sample rate."""
    from scipy import signal

    samples, (first, last) = sample_count(samples), _band(band, sample_rate)
    if flag(logarithmic, "logarithmic") and min(first, last) == 0:
        raise ValueError("a logarithmic chirp needs a band above 0")
    sweep = signal.chirp(
        np.arange(samples), first, max(samples, 1), last, "logarithmic" if logarithmic else "linear", -90
    )
    return np.asarray(real(amplitude, "amplitude") * sweep)


def multisine(
    samples: int,
    band: Any = None,
    std: float = 1.0,
    *,
    period: int | None = None,
    odd: bool = False,
    sample_rate: float = 1.0,
    seed: Seed = None,
) -> Array:
    """Sines of equal amplitude and random phase at every harmonic of 1/period in the band, or every odd one."""
    samples, (low, high) = sample_count(samples, at_least=1), _band(band, sample_rate)
    period = samples if period is None else sample_count(period, "period", 1)
    lines = np.arange(1, (period + 1) // 2, 2 if flag(odd, "odd") else 1)
    lines = lines[(lines >= low * period - 1e-9) & (lines <= high * period + 1e-9)]
    if not len(lines):
        raise ValueError(f"no harmonic of a period of {period} samples is in the band at this sample_rate; widen one")
    spectrum = np.zeros(period // 2 + 1, complex)
    spectrum[lines] = np.exp(2j * np.pi * _random(seed).random(len(lines)))
    cycle = np.fft.irfft(spectrum, period)
    return np.resize(cycle * (real(std, "std", at_least=0) / cycle.std()), samples)
