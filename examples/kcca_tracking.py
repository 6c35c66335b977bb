"""Adaptive kernel CCA follows a Wiener system whose channel changes abruptly at sample 1000.

Figure 11 of Van Vaerenbergh, Vía and Santamaría (2008), with their settings, their start and their measure: the error
of the inner signal. The dictionary of "ald" forgets nothing, so it ends worst.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import firwin

from blocktap.blocks import FIR, GaussianNoise, Tanh, white
from blocktap.graphs import study, wiener
from blocktap.identifiers import AdaptiveKCCA, plot_learning_curves

CHANGE, SAMPLES = 1000, 2500
BEFORE, AFTER = FIR(firwin(17, [0.25, 0.75], pass_zero=False)), FIR([1, 0.3668, -0.5764, 0.2070])
PAPER = {"kernel": "polynomial", "refine": False, "warm_start": False, "outliers": False}
METHODS = {
    "l2": AdaptiveKCCA(17, regularisation=1e-3, **PAPER),
    "pca": AdaptiveKCCA(17, method="pca", **PAPER),
    "ald": AdaptiveKCCA(17, method="ald", threshold=1e-3, **PAPER),
}


def experiment(seed, method):
    plant = wiener(BEFORE, Tanh(), GaussianNoise(0.063)).switch("linear", AFTER, at=CHANGE)  # 20 dB over the whole run
    inner = plant.attach(method, "u", "y").simulate(white(SAMPLES, seed=seed), taps="linear", seed=seed)["linear"]
    errors = []
    for truth, estimate in zip(np.split(inner, [CHANGE]), np.split(method.inner_.mean, [CHANGE]), strict=True):
        scale = np.polyfit(estimate[-250:], truth[-250:], 1)  # neither it nor the offset can be identified
        errors.append((np.polyval(scale, estimate) - truth) ** 2 / truth.var())
    return {"squared_error": np.concatenate(errors), "filter": method.coefficients_}


results = study(experiment, seeds=2 if "--quick" in sys.argv else 50, grid={"method": METHODS})

print("The inner signal's squared error in dB")
print("samples  750-1000  1250-1500  2000-2500")
for name, curve in zip(METHODS, results.mean("squared_error"), strict=True):
    spans = curve[750:1000], curve[1250:1500], curve[2000:]
    print(f"{name:6}", *(f"{10 * np.log10(span.mean()):10.1f}" for span in spans))

figure, (above, below) = plt.subplots(2, figsize=(8, 6), layout="constrained")
plot_learning_curves(results, "squared_error", window=25, axes=above).set_title("Inner signal")
below.stem(AFTER.coefficients / np.linalg.norm(AFTER.coefficients), linefmt="k", basefmt=" ", label="new channel")
below.set_prop_cycle(None)
below.plot(results.mean("filter").T, "x", label=list(METHODS))
below.set(xlabel="lag", ylabel="coefficient", title="Filter at the end", xticks=range(0, 17, 2))
below.legend()
plt.show()
