"""The deviation curves of Dash and Mohanty (2012): rank-based filters beside LMS, with and without outliers."""

import sys

import matplotlib.pyplot as plt
import numpy as np

from blocktap.blocks import FIR, GaussianNoise, Outliers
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


def experiment(seed, outliers, method):
    u = np.random.default_rng(seed).uniform(-0.5, 0.5, SAMPLES)
    noise = GaussianNoise(np.sqrt(CHANNEL @ CHANNEL / 12 * 10 ** (-SNR / 10)))
    plant = series(linear=FIR(CHANNEL), noise=noise, spikes=Outliers(outliers, amplitude=5))
    plant.attach(method.record_history(1), "u", "y").simulate(u, seed=seed)
    return np.sum((method.history_["linear"] - CHANNEL) ** 2, axis=1) / (CHANNEL @ CHANNEL)


results = study(experiment, 5 if "--quick" in sys.argv else 200, {"outliers": [0, 0.1], "method": FILTERS})
curves = results.mean()

print(f"{'Deviation over the last 200 samples, dB':40}{'clean':>8}{'10 % outliers':>16}")
for name, (clean, spiky) in zip(FILTERS, 10 * np.log10(curves[..., -200:].mean(axis=-1)).T, strict=True):
    print(f"{name:40}{clean:8.1f}{spiky:16.1f}")
print(f"No unbiased estimate can go below {10 * np.log10(3 / SAMPLES) - SNR:.1f} dB; the paper reports -70 dB.")

figure, panels = plt.subplots(2, sharex=True, sharey=True, figsize=(9, 7), layout="constrained")
for panel, title, each in zip(panels, ["Gaussian noise", "With 10 % outliers"], curves, strict=True):
    plot_learning_curves(dict(zip(FILTERS, each, strict=True)), axes=panel)
    panel.set(title=title, ylabel="mean squared deviation (dB)")
plt.show()
