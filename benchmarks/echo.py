"""Echo cancellers on recorded speech, beside a plain NumPy frequency-domain Kalman filter.

python benchmarks/echo.py path/to/speech.npz

The file holds `far` (20 s) and `near` (3 s), at 16 kHz and with a deviation of 0.1.
"""

from timing import row, seconds, table

# isort: split
import sys
from functools import partial

import numpy as np
from scipy.signal import fftconvolve

from blocktap.identifiers import NLMS, AdaptiveHammerstein, PartitionedKalman

RATE, LENGTH, ROOMS = 16_000, 2048, 8
DOUBLE_TALK = (8, 12), (12, 15), (15, 20)
AFTER_A_CHANGE = (7, 8), (8, 10), (10, 13)


def room(random, length=LENGTH):
    """A decaying random response, with a time constant of 200 to 500 samples and a gain of 0.5 to 1."""
    response = random.standard_normal(length) * np.exp(-np.arange(length) / random.uniform(200, 500))
    return response * random.uniform(0.5, 1) / np.linalg.norm(response)


def scene(speech, seed, clip=np.inf, changes=False):
    """The echo and the microphone, with noise 40 dB down. The near end talks from 12 s, or the room changes at 7 s."""
    random, played = np.random.default_rng(seed), np.clip(speech["far"].astype(float), -clip, clip)
    echo, other = (fftconvolve(played, room(random))[: len(played)] for _ in range(2))
    if changes:
        echo[7 * RATE :] = other[7 * RATE :]
    microphone = echo + 0.01 * echo.std() * random.standard_normal(len(echo))
    if not changes:
        microphone[12 * RATE : 15 * RATE] += speech["near"]
    return echo, microphone


def removed(echo, predicted, spans):
    """The echo's power over that of what is left of it, in dB, in each span of seconds."""
    parts = [slice(start * RATE, stop * RATE) for start, stop in spans]
    return np.array([10 * np.log10(np.sum(echo[it] ** 2) / np.sum((echo - predicted)[it] ** 2)) for it in parts])


def plain_kalman(u, y, block=256, transition=0.9995):
    """The textbook partitioned filter. It predicts a block at a time, and its constants suit these units."""
    X, W = np.zeros((2, LENGTH // block, block + 1), complex)
    V, noise, predicted, u = np.ones(X.shape), np.zeros(block + 1), np.zeros(len(u)), np.r_[np.zeros(block), u]
    for k in range(0, len(y) - block + 1, block):
        X = np.roll(X, 1, axis=0)
        X[0] = np.fft.rfft(u[k : k + 2 * block])
        predicted[k : k + block] = np.fft.irfft((W * X).sum(axis=0))[block:]
        E = np.fft.rfft(np.r_[np.zeros(block), y[k : k + block] - predicted[k : k + block]])
        noise, power = (noise + abs(E) ** 2) / 2, abs(X) ** 2
        gain = V / ((V * power).sum(axis=0) + 2 * noise + 1e-12)
        W = W + np.fft.rfft(np.fft.irfft(gain * X.conj() * E)[:, :block], 2 * block)
        V = transition**2 * (1 - gain * power / 2) * V + (1 - transition**2) * abs(W) ** 2
    return predicted


CANCELLERS = {
    "`NLMS`": lambda u, y: NLMS(LENGTH).learn(u, y),
    "Plain NumPy Kalman": plain_kalman,
    "`PartitionedKalman`": lambda u, y: PartitionedKalman(LENGTH).learn(u, y),
    "`AdaptiveHammerstein`": lambda u, y: AdaptiveHammerstein(LENGTH).learn(u, y),
}


def main(path):
    speech = dict(np.load(path))
    far = speech["far"].astype(float)
    trials = ({}, DOUBLE_TALK), ({"clip": 0.25}, DOUBLE_TALK), ({"changes": True}, AFTER_A_CHANGE)
    table("Canceller", "Double talk, dB", "The same with clipping", "After a change of room", "Time, ms")
    for name, cancel in CANCELLERS.items():
        cells = []
        for settings, spans in trials:
            scenes = (scene(speech, seed, **settings) for seed in range(ROOMS))
            figures = [removed(echo, cancel(far, microphone), spans) for echo, microphone in scenes]
            cells.append(" / ".join(f"{figure:.0f}" for figure in np.median(figures, axis=0)))
        row(name, *cells, round(1000 * seconds(partial(cancel, far, scene(speech, 0)[1]))))

    table("Length", "`PartitionedKalman`, µs a sample", "`AdaptiveHammerstein`")
    u, noise = np.random.default_rng(0).standard_normal((2, 2**18))
    for length in (256, 2048, 16_384, 65_536):
        y = fftconvolve(u, room(np.random.default_rng(0), length))[: len(u)] + 0.01 * noise
        fits = (partial(kind(length).fit, u, y) for kind in (PartitionedKalman, AdaptiveHammerstein))
        row(length, *(1e6 / len(u) * seconds(fit, warm_up=False) for fit in fits))


if __name__ == "__main__":
    main(*sys.argv[1:])
