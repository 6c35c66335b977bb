"""Linearise a power amplifier with memory: once from a batch fit and its inverse, once adapting in the running graph.

The measure is the adjacent-channel power ratio (ACPR): the power that leaks into the worse neighbouring channel.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy import signal

from blocktap.blocks import FIR, Envelope, GaussianNoise, Polynomial, Saleh, Spline, white
from blocktap.graphs import Follower, Graph, hammerstein, series, wiener
from blocktap.identifiers import OutputError, RecursiveOutputError

SAMPLES = 12_000 if "--quick" in sys.argv else 100_000
WIDTH = 0.2  # of a channel, in cycles per sample


def transmission(seed):
    """Noise that fills one channel, as an OFDM signal does, with an RMS amplitude of 0.12."""
    channel = signal.firwin(301, 0.85 * WIDTH, window=("kaiser", 10))
    u = signal.lfilter(channel, 1, white(SAMPLES, dtype=complex, seed=seed))
    return 0.12 * u / u.std()


def spectrum(y):
    """The power spectrum of the second half, by when the adaptive predistorter has settled."""
    frequencies, power = signal.welch(y[len(y) // 2 :], 1, "blackmanharris", 1024, detrend=False, return_onesided=False)
    return np.fft.fftshift(frequencies), np.fft.fftshift(power)


def acpr(y):
    frequencies, power = spectrum(y)
    below, own, above = (power[np.round(frequencies / WIDTH) == channel].sum() for channel in (-1, 0, 1))
    return 10 * np.log10(max(below, above) / own)


tube = Saleh(alpha_amplitude=1, beta_amplitude=0.5, alpha_phase=2, beta_phase=3)
amplifier = wiener(FIR([1, 0.15 - 0.1j, -0.05 + 0.04j]), tube, GaussianNoise(1e-4))
training, u = transmission(seed=0), transmission(seed=1)

# Batch: fit a model that knows nothing of the tube's formula, and put its inverse in front of the amplifier.
knots = np.linspace(0, np.abs(training).max(), 5)
guess = wiener(FIR([1 + 0j, 0, 0]), Envelope(Spline.through(knots, np.ones(5, complex))))
fit = OutputError(guess).fit(training, amplifier.simulate(training, seed=0)["y"])
batch = series(predistorter=fit.model_.inverse(over=training), amplifier=amplifier)

# Adaptive (indirect learning): an identifier learns the map from the amplifier's output back to its drive,
# and a Follower applies the present estimate to the input.
undo = hammerstein(Envelope(Polynomial([1 + 0j, 0, 0, 0, 0])), FIR([1 + 0j, 0, 0, 0, 0]))
adaptive = Graph("u", "y").add("drive", Follower("learner", meanwhile=1), "u").add("y", amplifier, "drive")
adaptive.attach(RecursiveOutputError(undo, warm_up=1000), "y", "drive", name="learner")

graphs = {"amplifier alone": amplifier, "batch predistorter": batch, "adaptive predistorter": adaptive}
outputs = {name: graph.simulate(u, seed=1)["y"] for name, graph in graphs.items()}
_, axes = plt.subplots(figsize=(8, 4.5), layout="constrained")
for name, y in outputs.items():
    gain = acpr(outputs["amplifier alone"]) - acpr(y)
    print(f"{name:22} ACPR {acpr(y):.1f} dB" + (f", lower by {gain:.1f} dB" if gain else ""))
    frequencies, power = spectrum(y)
    axes.plot(frequencies, 10 * np.log10(power / power.max()), label=name)
axes.set(xlabel="frequency (cycles per sample)", ylabel="output power (dB)", xlim=(-0.5, 0.5))
axes.legend()
plt.show()
