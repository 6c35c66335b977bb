"""Adaptive kernel CCA on a Wiener system: its three kernel RLS filters without noise, and the first at three SNRs.

Figures 8 and 9 of Van Vaerenbergh, Vía and Santamaría (2008), with their settings and their start. The dictionary of
"ald" never forgets its first, wrong targets, so it converges slowest.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import firwin

from blocktap.blocks import FIR, GaussianNoise, Tanh, white
from blocktap.graphs import study, wiener
from blocktap.identifiers import AdaptiveKCCA, plot_learning_curves

SEEDS, SAMPLES = 2 if "--quick" in sys.argv else 50, 2500
PAPER = {"refine": False, "warm_start": False, "outliers": False}
METHODS = {
    "l2": AdaptiveKCCA(17, width=0.2, regularisation=1e-3, **PAPER),
    "pca": AdaptiveKCCA(17, method="pca", kernel="polynomial", **PAPER),
    "ald": AdaptiveKCCA(17, method="ald", kernel="polynomial", threshold=1e-4, **PAPER),
}


def squared_errors(plant, kcca, u, seed):
    """Of the inner signal, whose scale and offset are matched over the last samples."""
    inner = plant.attach(kcca, "u", "y").simulate(u, taps="linear", seed=seed)["linear"]
    estimate = kcca.inner_.mean
    return (np.polyval(np.polyfit(estimate[-500:], inner[-500:], 1), estimate) - inner) ** 2 / inner.var()


def without_noise(seed, method):
    plant = wiener(FIR(firwin(17, [0.25, 0.75], pass_zero=False)), Tanh())
    return squared_errors(plant, method, white(SAMPLES, seed=seed), seed)


def with_noise(seed, snr):
    u = white(SAMPLES, seed=seed)
    plant = wiener(FIR([1, 0.3668, -0.5764, 0.2070]), Tanh(), GaussianNoise()).with_snr(snr, u)
    return squared_errors(plant, AdaptiveKCCA(4, width=0.2, regularisation=1e-3, **PAPER), u, seed)


studies = {
    "17 taps, no noise": study(without_noise, SEEDS, {"method": METHODS}),
    "4 taps, l2": study(with_noise, SEEDS, {"snr": [10, 20, 40]}),
}
figure, panels = plt.subplots(2, sharex=True, figsize=(8, 6), layout="constrained")
for (title, results), axes in zip(studies.items(), panels, strict=True):
    ((setting, labels),) = results.grid.items()
    for label, curve in zip(labels, results.mean(), strict=True):
        print(f"{title}, {setting} {label}: {10 * np.log10(curve[-500:].mean()):.1f} dB over the last 500 samples")
    plot_learning_curves(results, window=25, axes=axes).set(title=f"Inner signal: {title}", ylim=(-42, 5))
plt.show()
