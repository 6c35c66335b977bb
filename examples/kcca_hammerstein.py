"""Kernel CCA on Hammerstein systems: the three adaptive variants, then a batch fit to a maximum-phase channel.

The first is Figure 12 of Van Vaerenbergh, Vía and Santamaría (2008), with their settings and their start, beside
blocktap's default.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from blocktap.blocks import FIR, GaussianNoise, Tanh, white
from blocktap.graphs import hammerstein, study
from blocktap.identifiers import KCCA, AdaptiveKCCA, plot_learning_curves, plot_model

CHANNEL = np.array([1, -0.4326, 0.3656, -0.3153])
PAPER = {"delay": 0, "width": 0.2, "refine": False, "warm_start": False, "outliers": False}
METHODS = {
    "l2": AdaptiveKCCA(15, "hammerstein", regularisation=1e-2, **PAPER),
    "pca": AdaptiveKCCA(15, "hammerstein", method="pca", components=10, **PAPER),
    "ald": AdaptiveKCCA(15, "hammerstein", method="ald", threshold=1e-2, **PAPER),
    "default": AdaptiveKCCA(15, "hammerstein"),
}


def experiment(seed, method):
    u = white(2500, seed=seed)
    plant = hammerstein(Tanh(), FIR(CHANNEL), GaussianNoise()).with_snr(20, u)
    inner = plant.attach(method, "u", "y").simulate(u, taps="static", seed=seed)["static"]
    estimate = method.inner_.mean  # its scale and offset are matched to the truth over the last samples
    estimate[: method.warm_up] = np.nan  # these were replayed, and not estimated live
    return (np.polyval(np.polyfit(estimate[-500:], inner[-500:], 1), estimate) - inner) ** 2 / inner.var()


results = study(experiment, seeds=2 if "--quick" in sys.argv else 50, grid={"method": METHODS})
for method, curve in zip(METHODS, results.mean(), strict=True):
    print(f"inner signal, {method}: {10 * np.log10(curve[-500:].mean()):.1f} dB over the last 500 samples")

# The reversed channel has no stable causal inverse. KCCA finds how far its inverse has to look ahead.
u, batch = white(500, seed=0), KCCA(15, "hammerstein")
plant = hammerstein(Tanh(), FIR(CHANNEL[::-1]), GaussianNoise()).with_snr(20, u)
plant.attach(batch, "u", "y").attach(alone := KCCA(15, "hammerstein", refine=False), "u", "y").simulate(u, seed=0)
print("reversed channel, true: ", np.round(CHANNEL[::-1] / np.linalg.norm(CHANNEL), 3))
print("by kernel CCA alone:    ", np.round(alone.coefficients_, 3))
print("reversed channel, found:", np.round(batch.coefficients_, 3), f"with a look-ahead of {batch.delay_}")

figure, axes = plt.subplot_mosaic("LL;AB", figsize=(9, 7), layout="constrained")
plot_learning_curves(results, window=25, axes=axes["L"]).set_title("Inner signal, adaptive")
plot_model(batch, truth=plant, axes=[axes["A"], axes["B"]])
plt.show()
