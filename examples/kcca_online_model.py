"""The live predictions of a Wiener system's output, by adaptive kernel CCA and by a perceptron.

Figure 10 of Van Vaerenbergh, Vía and Santamaría (2008), beside blocktap's default, which predicts 0 while it warms up.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.linalg import toeplitz

from blocktap.blocks import FIR, GaussianNoise, Tanh, white
from blocktap.graphs import study, wiener
from blocktap.identifiers import AdaptiveKCCA, plot_learning_curves

SAMPLES, LENGTH, SNR = 2500, 4, 20
NEURONS, LEARNING_RATE = 50, 0.01
IDENTIFIERS = {
    "paper": AdaptiveKCCA(LENGTH, width=0.2, regularisation=1e-3, refine=False, warm_start=False, outliers=False),
    "default": AdaptiveKCCA(LENGTH),
}


def perceptron(u, y, seed):
    """One hidden layer, which takes a gradient step at each sample."""
    random, predictions = np.random.default_rng(seed), []
    inner, outer = random.normal(0, 0.3, (NEURONS, LENGTH + 1)), np.zeros(NEURONS)
    for x, wanted in zip(np.c_[toeplitz(u, np.zeros(LENGTH)), np.ones(len(u))], y, strict=True):
        hidden = np.tanh(inner @ x)
        predictions.append(outer @ hidden)
        step = LEARNING_RATE * (wanted - predictions[-1])
        inner += step * np.outer(outer * (1 - hidden**2), x)
        outer += step * hidden
    return np.array(predictions)


def experiment(seed):
    u = white(SAMPLES, seed=seed)
    plant = wiener(FIR([1, 0.3668, -0.5764, 0.2070]), Tanh(), GaussianNoise()).with_snr(SNR, u)
    for name, identifier in IDENTIFIERS.items():
        plant.attach(identifier, "u", "y", name=name)
    run = plant.simulate(u, taps=[f"{name}/error" for name in IDENTIFIERS], seed=seed)
    errors = {name: run[f"{name}/error"] for name in IDENTIFIERS} | {
        "perceptron": run["y"] - perceptron(u, run["y"], seed)
    }
    return {name: error**2 / run["y"].var() for name, error in errors.items()}


results = study(experiment, 2 if "--quick" in sys.argv else 50)
curves = {name: results.mean(name) for name in results.names}
for name, curve in curves.items():
    print(f"{name}: {10 * np.log10(curve[-500:].mean()):.1f} dB over the last 500 samples; the noise is at -{SNR} dB")
plot_learning_curves(curves, window=25).set_title("Predicted output")
plt.show()
