"""Adaptive kernel CCA follows a Wiener system whose channel changes abruptly at sample 1000.

After Van Vaerenbergh, Vía and Santamaría (2008). The dictionary of "ald" forgets nothing, so it recovers least.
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
METHODS = {
    "l2": AdaptiveKCCA(17, delay=0, kernel="polynomial", regularisation=1e-3, refine=False),
    "pca": AdaptiveKCCA(17, delay=0, kernel="polynomial", method="pca", refine=False),
    "ald": AdaptiveKCCA(17, delay=0, kernel="polynomial", method="ald", threshold=1e-3, refine=False),
}


def experiment(seed, method):
    plant = wiener(BEFORE, Tanh(), GaussianNoise(0.063))  # 20 dB over the whole run
    stream, u = (
        plant.attach(method, "u", "y", name="kcca").stream(taps="kcca/error", seed=seed),
        white(SAMPLES, seed=seed),
    )
    first = stream.push(u[:CHANGE])["kcca/error"]
    stream.replace("linear", AFTER)
    second = stream.push(u[CHANGE:])["kcca/error"]
    return {"squared_error": np.concatenate([first, second]) ** 2, "filter": method.coefficients_}


results = study(experiment, seeds=2 if "--quick" in sys.argv else 50, grid={"method": METHODS})

print("The output's squared error in dB; the noise alone is -24.0")
print("samples  750-1000  1000-1250  2000-2500")
for name, curve in zip(METHODS, results.mean("squared_error"), strict=True):
    spans = curve[750:1000], curve[1000:1250], curve[2000:]
    print(f"{name:6}", *(f"{10 * np.log10(span.mean()):10.1f}" for span in spans))

figure, (above, below) = plt.subplots(2, figsize=(8, 6), layout="constrained")
plot_learning_curves(results, "squared_error", window=25, axes=above).set_title("Predicted output")
below.stem(AFTER.coefficients / np.linalg.norm(AFTER.coefficients), linefmt="k", basefmt=" ", label="new channel")
below.set_prop_cycle(None)
below.plot(results.mean("filter").T, "x", label=list(METHODS))
below.set(xlabel="lag", ylabel="coefficient", title="Filter at the end", xticks=range(0, 17, 2))
below.legend()
plt.show()
