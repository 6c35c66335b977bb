"""Faint noise at the frequencies that an input leaves out.

Fitting with noise added to the input penalises the model's gain for that noise (Bishop, 1995), in any structure.
"""

from typing import NamedTuple

import numpy as np

from ...blocks.arrays import Array, is_complex
from .records import Record, Records

_BINS, _LEAST_SEGMENTS, _SAMPLES_READ = 256, 6, 2**14

_LEFT_OUT = 1e-3
"""A frequency is left out if the input's power density there is under this share of the mean one."""

_NARROWEST = 0.05
"""The share of all frequencies from which those left out matter."""

_FIRST_VARIANCE = 1e-4
"""About a hundredth of the error that a linear model of an amplifier leaves."""


class Dither(NamedTuple):
    """Noise for standardised records, and what a model is expected to make of it."""

    spectra: Array
    """For each input, the noise's amplitude at evenly spaced frequencies from 0 to the sample rate."""
    passage: tuple[complex, int] = 0, 0
    """The expected response, as a gain and a delay. It is none for a real plant; a baseband one is taken to pass
    the neighbouring channels as it does its own."""
    variance: float = 0.0

    @classmethod
    def suiting(cls, records: Records, memory: int) -> "Dither | None":
        """None if the inputs leave nothing out. Only a baseband one has a variance before there is a model."""
        u, y = (side[:, :_SAMPLES_READ] for side in records.longest)
        power = _power_spectra(u - u.mean(axis=1, keepdims=True))
        shares = 1 / (1 + (power / (_LEFT_OUT * power.mean(axis=1, keepdims=True) + 1e-300)) ** 4)
        shares *= shares.mean(axis=1, keepdims=True) > _NARROWEST
        if not shares.any():
            return None
        spectra = np.sqrt(shares / np.maximum(shares.mean(axis=1, keepdims=True), _NARROWEST))
        if not records.is_complex:
            return cls(spectra)
        known = np.nan_to_num(y[0])
        gains = [np.vdot(u[0, : len(known) - lag], known[lag:]) for lag in range(min(2 * memory + 1, len(known)))]
        lag = int(np.argmax(np.abs(gains)))
        return cls(spectra, (gains[lag] / (np.vdot(u, u).real or 1.0), lag), _FIRST_VARIANCE)

    def added_to(self, records: Records) -> Records:
        """The records with the noise in u, and the expected response in y. It is the same noise at every call."""
        random, (gain, lag) = np.random.default_rng(0), self.passage
        dithered = []
        for u, y in records:
            noise = np.sqrt(self.variance) * self._noise(random, u.shape[1] + lag, is_complex(u))
            dithered.append(Record(u + noise[:, lag:], y + gain * noise[:1, : u.shape[1]]))
        return records.like(dithered)

    def _noise(self, random: np.random.Generator, samples: int, is_baseband: bool) -> Array:
        from scipy.fft import next_fast_len

        size, bins = next_fast_len(max(samples, 1)), self.spectra.shape[1]
        phases = np.exp(2j * np.pi * random.random((len(self.spectra), size)))
        amplitudes = self.spectra[:, np.rint(np.arange(size) * bins / size).astype(int) % bins]
        noise = np.fft.ifft(amplitudes * phases, norm="ortho")[:, :samples]
        return noise if is_baseband else np.sqrt(2) * noise.real


def _power_spectra(rows: Array) -> Array:
    """Welch's estimate, to a factor, with a window whose leakage is far under `_LEFT_OUT`."""
    length = int(np.clip(rows.shape[1] // _LEAST_SEGMENTS, 1, _BINS))
    segments = np.lib.stride_tricks.sliding_window_view(rows, length, axis=1)[:, :: max(length // 2, 1)]
    return np.asarray((np.abs(np.fft.fft(segments * np.kaiser(length, 9))) ** 2).mean(axis=1))
