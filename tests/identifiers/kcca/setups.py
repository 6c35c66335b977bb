"""The systems of Van Vaerenbergh, Vía and Santamaría (2008), simulated with SciPy alone, and their error measures."""

from typing import NamedTuple

import numpy as np
from scipy.signal import firwin, lfilter

BAND_PASS = firwin(17, [0.25, 0.75], pass_zero=False)
MIXED_PHASE = np.array([1, 0.3668, -0.5764, 0.2070])
MINIMUM_PHASE = np.array([1, -0.4326, 0.3656, -0.3153])


def soft(r):
    return 0.2 * r + np.tanh(r)


class Record(NamedTuple):
    u: np.ndarray
    inner: np.ndarray
    clean: np.ndarray
    y: np.ndarray


def noisy(clean, snr, seed):
    return clean + clean.std() * 10 ** (-snr / 20) * np.random.default_rng([seed, 1]).standard_normal(len(clean))


def wiener_record(seed, samples=500, snr=20, channel=BAND_PASS, curve=soft):
    u = np.random.default_rng(seed).standard_normal(samples)
    inner = lfilter(channel, 1, u)
    return Record(u, inner, curve(inner), noisy(curve(inner), snr, seed))


def hammerstein_record(seed, samples=500, snr=20, channel=MINIMUM_PHASE, curve=np.tanh):
    u = np.random.default_rng(seed).standard_normal(samples)
    clean = lfilter(channel, 1, curve(u))
    return Record(u, curve(u), clean, noisy(clean, snr, seed))


def switching_record(seed):
    u = np.random.default_rng(seed).standard_normal(2500)
    inner = np.where(np.arange(len(u)) < 1000, lfilter(BAND_PASS, 1, u), lfilter(MIXED_PHASE, 1, u))
    return Record(u, inner, np.tanh(inner), noisy(np.tanh(inner), 20, seed))


RECORDS = {"wiener": wiener_record, "hammerstein": hammerstein_record}


def distance(a, b):
    """The squared distance between two vectors, padded with zeros, once their scales and signs agree."""
    common = min(len(a), len(b))
    return 2 - 2 * abs(a[:common] @ b[:common]) / np.linalg.norm(a) / np.linalg.norm(b)


def signal_distance(a, b):
    """`distance` for signals, whose offsets are not identifiable either."""
    return distance(a - a.mean(), b - b.mean())


def nmse(estimate, truth):
    return np.mean((estimate - truth) ** 2) / np.var(truth)


def decibels(errors):
    """The mean over the runs."""
    return 10 * np.log10(np.mean(list(errors), axis=0))


def lagged(x, length):
    """The matrix whose rows are x[k], …, x[k − length + 1], for each k whose past is in x."""
    return np.lib.stride_tricks.sliding_window_view(x, length)[:, ::-1]


def gaussian(a, b, width):
    return np.exp(-0.5 * (np.subtract.outer(a, b) / width) ** 2)
