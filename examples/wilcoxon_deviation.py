"""Figures 2 to 7 of Dash and Mohanty (2012): rank-based filters beside LMS, with and without outliers.

The rows are the learned coefficients, the deviation on the linear system, and that with a tanh after the noise.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from blocktap.blocks import FIR, GaussianNoise, Outliers, Tanh
from blocktap.graphs import series, study
from blocktap.identifiers import LMS, Wilcoxon, plot_learning_curves

CHANNEL = np.array([0.26, 0.93, 0.26])
SAMPLES, SNR = 1000, 15
STEP = 0.04  # twice the paper's μ
FILTERS = {
    "LMS": LMS(3, STEP),
    "Wilcoxon": Wilcoxon(3, "wilcoxon", STEP),
    "sign": Wilcoxon(3, "sign", STEP),
    "sign-sign": Wilcoxon(3, "sign-sign", STEP),
    "variable-step sign-sign": Wilcoxon(3, "sign-sign", STEP, variable_step=True),
    "default": Wilcoxon(3),
}


def experiment(seed, curve, outliers, method):
    u = np.random.default_rng(seed).uniform(-0.5, 0.5, SAMPLES)
    noise = GaussianNoise(np.sqrt(CHANNEL @ CHANNEL / 12 * 10 ** (-SNR / 10)))
    plant = series(linear=FIR(CHANNEL), noise=noise, spikes=Outliers(outliers, amplitude=5), static=curve)
    plant.attach(method.record_history(1), "u", "y").simulate(u, seed=seed)
    deviation = np.sum((method.history_["linear"] - CHANNEL) ** 2, axis=1) / (CHANNEL @ CHANNEL)
    return {"deviation": deviation, "coefficients": method.coefficients_}


CURVES, OUTLIERS = {"linear": None, "tanh": Tanh()}, {"clean": 0, "10 % outliers": 0.1}
results = study(
    experiment, 5 if "--quick" in sys.argv else 200, {"curve": CURVES, "outliers": OUTLIERS, "method": FILTERS}
)
curves = results.mean("deviation")

print(f"{'Deviation over the last 200 samples, dB':40}{'clean':>8}{'outliers':>10}{'tanh':>8}{'both':>8}")
for name, levels in zip(FILTERS, 10 * np.log10(curves[..., -200:].mean(axis=-1)).reshape(4, -1).T, strict=True):
    print(f"{name:40}{levels[0]:8.1f}{levels[1]:10.1f}{levels[2]:8.1f}{levels[3]:8.1f}")
print(f"No unbiased estimate can go below {10 * np.log10(3 / SAMPLES) - SNR:.1f} dB; the paper reports -70 dB.")
print("With the tanh, the best linear filter is itself 25 dB off; the paper reports -50 dB.")

figure, panels = plt.subplots(3, 2, sharey="row", figsize=(12, 10), layout="constrained")
for panel, noise, first_run in zip(panels[0], OUTLIERS, results["coefficients"][0, :, :, 0], strict=True):
    panel.stem(CHANNEL, linefmt="k", basefmt=" ", label="true")
    panel.set_prop_cycle(None)
    panel.plot(first_run.T, "x", label=list(FILTERS))
    panel.set(title=f"One run's coefficients, {noise}", xlabel="lag", xticks=range(3))
for row, system, of_system in zip(panels[1:], CURVES, curves, strict=True):
    for panel, noise, each in zip(row, OUTLIERS, of_system, strict=True):
        plot_learning_curves(dict(zip(FILTERS, each, strict=True)), axes=panel)
        panel.set(title=f"{system}, {noise}", ylabel="mean squared deviation (dB)")
plt.show()
