"""Batch kernel CCA beside cca-zoo, and the adaptive algorithm beside a NumPy transcription of the paper's.

python benchmarks/kcca.py
"""

from timing import rate, row, seconds, table

# isort: split
import pickle
import time
import tracemalloc

import numpy as np
from scipy.linalg import toeplitz
from scipy.signal import firwin, lfilter

from blocktap.identifiers import KCCA, AdaptiveKCCA

LENGTH, WIDTH, RIDGE, WINDOW, FORGETTING, THRESHOLD = 17, 0.2, 1e-3, 150, 0.99, 1e-2
CHANNEL = firwin(LENGTH, [0.25, 0.75], pass_zero=False)
PEER_SAMPLES = 2000


def record(samples):
    u, noise = np.random.default_rng(0).standard_normal((2, samples))
    inner = lfilter(CHANNEL, 1, u)
    clean = 0.2 * inner + np.tanh(inner)
    return u, clean + 0.1 * clean.std() * noise


def error(h):
    """The squared distance from the true channel, once scale and sign agree, in dB."""
    return f"{10 * np.log10(2 - 2 * abs(h @ CHANNEL) / np.linalg.norm(h) / np.linalg.norm(CHANNEL)):.1f} dB"


def kernel(a, b):
    return np.exp(-0.5 * ((a - b) / WIDTH) ** 2)


def bordered(inverse, solved, remainder):
    """The inverse of a matrix that has gained a row and a column."""
    grown = np.empty((len(solved) + 1,) * 2)
    grown[:-1, :-1] = inverse + np.outer(solved / remainder, solved)
    grown[-1, :-1] = grown[:-1, -1] = -solved / remainder
    grown[-1, -1] = 1 / remainder
    return grown


class SlidingWindow:
    def __init__(self):
        self.centres, self.targets, self.alpha, self.inverse = np.empty(0), np.empty(0), np.empty(0), np.empty((0, 0))

    def learn(self, z, k, target):
        if len(k) == WINDOW:
            corner, edge = self.inverse[0, 0], self.inverse[1:, 0]
            self.inverse = self.inverse[1:, 1:] - np.outer(edge / corner, edge)
            k, self.centres, self.targets = k[1:], self.centres[1:], self.targets[1:]
        solved = self.inverse @ k
        self.inverse = bordered(self.inverse, solved, 1 + RIDGE - k @ solved)
        self.centres, self.targets = np.append(self.centres, z), np.append(self.targets, target)
        self.alpha = self.inverse @ self.targets


class PrincipalComponents(SlidingWindow):
    def learn(self, z, k, target):
        self.centres = np.append(self.centres, z)[-WINDOW:]
        self.targets = np.append(self.targets, target)[-WINDOW:]
        values, vectors = np.linalg.eigh(kernel(self.centres[:, np.newaxis], self.centres))
        self.alpha = vectors[:, -15:] @ (self.targets @ vectors[:, -15:] / values[-15:])


class Dictionary:
    def __init__(self):
        self.centres, self.alpha, self.inverse, self.q = np.empty(0), np.empty(0), np.empty((0, 0)), np.empty((0, 0))

    def learn(self, z, k, target):
        t, miss = self.inverse @ k, target - k @ self.alpha
        distance = 1 - k @ t
        if distance > THRESHOLD:
            self.inverse, self.q = bordered(self.inverse, t, distance), bordered(self.q, 0 * t, 1)
            self.centres = np.append(self.centres, z)
            self.alpha = np.append(self.alpha - t * miss / distance, miss / distance)
        else:
            spread = self.q @ t
            gain = spread / (1 + t @ spread)
            self.q -= np.outer(gain, spread)
            self.alpha += self.inverse @ gain * miss


def transcription(u, y, curve):
    """Algorithm 1, normalising only the outputs. Unlike `AdaptiveKCCA` it learns no forward model."""
    h, covariance, beta = np.ones(LENGTH) / np.sqrt(LENGTH), 100 * np.eye(LENGTH), 1.0
    for n, (x, z) in enumerate(zip(toeplitz(u, np.zeros(LENGTH)), y, strict=True)):
        k, linear = kernel(curve.centres, z), x @ h
        target = z if n < 50 else (linear + k @ curve.alpha) / (2 * beta)
        spread = covariance @ x
        gain = spread / (FORGETTING + x @ spread)
        h += gain * (target - linear)
        covariance -= np.outer(gain, spread)
        covariance = (covariance + covariance.T) / (2 * FORGETTING)
        curve.learn(z, k, target)
        beta = np.linalg.norm(h)
    return h


def batch():
    from cca_zoo import nonparametric

    u, y = record(PEER_SAMPLES)
    rows, ours = toeplitz(u, np.zeros(LENGTH)), KCCA(LENGTH)
    peer = nonparametric.KCCA(kernel=["linear", "rbf"], gamma=[None, 0.5 / WIDTH**2], shrinkage=1e-6)
    slow, fast = (
        seconds(lambda: peer.fit([rows, y[:, np.newaxis]]), budget=3),
        seconds(lambda: ours.fit(u, y), budget=3),
    )
    table("Batch, 2000 samples", "Seconds", "Filter's error", "Ratio", "Target")
    row("cca-zoo", slow, error(peer.weights_[0][:, 0] @ peer.views_fit_[0]), "", "")
    row("KCCA, with its forward model", fast, error(ours.coefficients_), slow / fast, 200)
    table("Samples", "Seconds", "µs a sample", "Peak MB", "Filter's error", "Target")
    for samples in (10**4, 10**5, 10**6):
        u, y = record(samples)
        taken = seconds(lambda: ours.fit(u, y), warm_up=False)  # noqa: B023
        tracemalloc.start()
        ours.fit(u, y)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        row(samples, taken, 1e6 * taken / samples, peak, error(ours.coefficients_), "linear; 1000 MB")


def adaptive():
    u, y = record(10**6)
    start = time.perf_counter()
    AdaptiveKCCA(LENGTH).fit(u[:500], y[:500])
    print(f"\nThe first adaptive fit, which compiles or loads its code, took {time.perf_counter() - start:.1f} s.")
    table("Adaptive", "Samples/s", "NumPy", "Filter's error", "NumPy's", "Ratio", "Target")
    for method, curve in {"l2": SlidingWindow, "pca": PrincipalComponents, "ald": Dictionary}.items():
        ours = AdaptiveKCCA(LENGTH, method=method, width=WIDTH, regularisation=RIDGE if method == "l2" else None)
        short = u[:PEER_SAMPLES], y[:PEER_SAMPLES]
        fast = 20_000 / seconds(lambda: ours.fit(u[:20_000], y[:20_000]))  # noqa: B023
        slow = PEER_SAMPLES / seconds(lambda: transcription(*short, curve()), warm_up=False)  # noqa: B023
        errors = error(ours.fit(*short).coefficients_), error(transcription(*short, curve()))
        row(method, rate(fast), rate(slow), *errors, fast / slow, 10)
    table("Samples seen", "Mean error of the predictions", "State, kB", "Target")
    ours = AdaptiveKCCA(LENGTH)
    for part in np.split(np.arange(len(u)), 4):
        missed = (ours.learn(u[part], y[part]) - y[part])[1000:]
        level = f"{10 * np.log10(np.mean(missed**2) / y.var()):.2f} dB"
        row(ours.samples_, level, len(pickle.dumps(ours)) // 1000, "no drift; no growth")


if __name__ == "__main__":
    batch()
    adaptive()
