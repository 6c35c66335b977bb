"""`predistorter` beside a generalised memory polynomial, on amplifiers that none of blocktap's structures describes.

python benchmarks/predistortion.py
"""

import time

from timing import row, table

# isort: split
import numpy as np
from scipy.signal import firwin, lfilter, resample_poly

from blocktap.identifiers import acpr, evm, identify, predistorter

SAMPLES, WIDTH, NOISE = 20_000, 0.2, 10 ** (-60 / 20)
DELAY = 4


def transmission(seed):
    """Noise that fills nine tenths of a channel, with its peaks cut to about 9 dB, as in OFDM."""
    channel = firwin(401, 0.9 * WIDTH, window=("kaiser", 10))
    u = lfilter(channel, 1, np.random.default_rng(seed).standard_normal((SAMPLES + 400, 2)) @ [1, 1j])[400:]
    for _ in range(8):
        excess = u - u / np.maximum(np.abs(u) / (2.7 * u.std()), 1)
        u -= 3 * np.convolve(excess, channel, "same")
    return u / u.std()


def sagging(u):
    """A transistor between matching filters, whose supply sags with its own output power, and which heats."""
    x, y, sag, heat = lfilter([1, 0.15 - 0.1j, -0.04j], 1, 0.33 * u), np.zeros_like(u), 0.0, 0.0
    for k, sample in enumerate(x):
        drive = abs(sample) / (1 - 0.5 * sag)
        y[k] = sample * (1 - 0.2 * heat) / (1 + drive**4) ** 0.25 * np.exp(0.5j * drive**2 / (1 + drive**2))
        sag, heat = sag + 0.25 * (abs(y[k]) ** 2 - sag), heat + 0.01 * (abs(y[k]) ** 2 - heat)
    return lfilter([1, 0.1j], [1, -0.15], y)


def doherty(u):
    """A main and a peaking transistor at four times the sample rate, the second a quarter of a sample late."""
    x = lfilter([0.4], [1, -0.6 - 0.03j], resample_poly(0.3 * u, 4, 1, window=("kaiser", 9)))
    late = np.roll(x, 1)
    main = x / (1 + np.abs(x / 0.55) ** 3) ** (1 / 3) * np.exp(0.3j * np.abs(x))
    peaking = 0.55 * late * np.abs(late / 0.6) ** 4 / (1 + np.abs(late / 0.6) ** 4) * np.exp(-0.35j)
    return resample_poly(lfilter([0.5], [1, -0.5], main + peaking), 1, 4, window=("kaiser", 9))


def captured(amplifier, u, seed):
    y = amplifier(u)
    return y + NOISE * y.std() * np.random.default_rng(seed).standard_normal((len(y), 2)) @ [1, 1j] / np.sqrt(2)


def regressors(x):
    """Morgan and others (2006): 17 linear terms, and 7 lags of 6 powers, 3 of them also at 4 other envelope lags."""
    x = x / 3
    terms = [np.roll(x, lag) for lag in range(-DELAY, 13)]
    for cross in range(-2, 3):
        for power in range(1, 7) if cross == 0 else (2, 4, 6):
            terms += [np.roll(x * np.roll(np.abs(x), cross) ** power, lag) for lag in range(-2, 5)]
    return np.array(terms).T


def indirect_learning(amplifier, u, gain, rounds, ridge):
    """Fit the map from the output back to the drive, put it in front, and capture again."""
    drive = u
    for seed in range(rounds):
        rows = regressors(captured(amplifier, drive, seed) / gain)[50:-50]
        gram = rows.conj().T @ rows
        weights = np.linalg.solve(gram + ridge * len(u) * np.eye(len(gram)), rows.conj().T @ drive[50:-50])
        drive = regressors(u) @ weights
    return lambda fresh: regressors(fresh) @ weights


def compare(name, amplifier):
    u, fresh = transmission(0), transmission(1)
    y = captured(amplifier, u, 0)

    def measures(drive):
        sent = amplifier(drive)
        return acpr(sent[200:-200], WIDTH), evm(fresh, sent), 20 * np.log10(sent.std() / y.std())

    def show(method, captures, drive, seconds=""):
        leakage, error, power = measures(drive)
        row(name, method, captures, f"{leakage:.1f}", f"{error:.3f}", f"{power:.1f}", seconds)

    def ours(method, captures, make):
        start = time.process_time()
        made = make()
        show(method, captures, made.simulate(fresh)["y"], time.process_time() - start)
        return made

    show("none", "", fresh)
    first = ours("`predistorter(u, y)`", 1, lambda: predistorter(u, y))
    ours("`predistorter(identify(u, y), u)`", 1, lambda: predistorter(identify(u, y), u))
    drive = first.simulate(u)["y"]
    ours("`predistorter` again", 2, lambda: predistorter([u, drive], [y, captured(amplifier, drive, 1)]))
    for rounds in (1, 2, 5):
        peers = [indirect_learning(amplifier, u, first.gain, rounds, ridge)(fresh) for ridge in (1e-11, 1e-9, 1e-7)]
        show("indirect learning", rounds, min(peers, key=lambda drive: measures(drive)[0]))


if __name__ == "__main__":
    table("Amplifier", "Predistorter", "Captures", "ACPR, dB", "EVM, %", "Power, dB", "Seconds")
    compare("Sagging supply", sagging)
    compare("Doherty", doherty)
