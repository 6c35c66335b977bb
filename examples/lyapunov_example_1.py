"""Example 1 of Jing et al. (2011): a Wiener model with a curve that has no inverse, under heavy noise.

The filter is read as x[k] = u[k] + 2·u[k−1]. Taken literally it has a pole at −1, and cannot be learned.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from blocktap.blocks import FIR, GaussianNoise, Polynomial, white
from blocktap.graphs import study, wiener
from blocktap.identifiers import LyapunovWiener, RecursiveOutputError, SVDWiener, normalise

PLANT = wiener(FIR([1, 2]), Polynomial([0.0001, 0.001, 0.015, -0.0005, -0.0001]))
SAMPLES = 5000
METHODS = {
    "paper's law": LyapunovWiener(2, 4, method="paper"),
    "clipped law": LyapunovWiener(2, 4, method="clipped"),
    "back-propagation": LyapunovWiener(2, 4, method="backpropagation"),
    "scale-free law": LyapunovWiener(2, 4),
    "SVD": SVDWiener(2, 4),
    "Gauss-Newton": RecursiveOutputError(wiener(FIR([1, 1]), Polynomial(np.zeros(5)))),
}
X = np.linspace(-2.5, 2.5, 101)


def experiment(seed, method):
    u, fresh = white(2 * SAMPLES, seed=seed).reshape(2, -1)
    noise = GaussianNoise(np.sqrt(np.mean(PLANT.simulate(u)["y"] ** 2)) / 2)  # the norms' ratio is 2
    y = wiener(PLANT["linear"], PLANT["static"], noise).simulate(u, seed=seed)["y"]
    method.fit(u, y, **({"passes": 3} if isinstance(method, LyapunovWiener) else {}))
    clean, model = PLANT.simulate(fresh)["y"], normalise(method.model_, fresh)
    first, second = model["linear"].coefficients
    return {
        "fit": 100 * (1 - np.sqrt(np.mean((clean - method.predict(fresh)) ** 2) / clean.var())),
        "ratio": second / first,
        "curve": model["output_offset"](model["static"](X)),
    }


results = study(experiment, 2 if "--quick" in sys.argv else 50, {"method": METHODS})

print(f"{'Medians':18}{'fit to the clean output':>25}{'b1/b0 (2)':>12}")
for name, fit, ratio in zip(METHODS, results.median("fit"), results.median("ratio"), strict=True):
    print(f"{name:18}{fit:23.1f} %{ratio:12.2f}")
print("The paper reports 96.4 % for its law and 47.2 % for the SVD method.")

truth = PLANT["static"](np.sqrt(5) * X)
figure, panels = plt.subplots(2, 3, sharex=True, sharey=True, figsize=(10, 6), layout="constrained")
for panel, name, curves in zip(panels.flat, METHODS, results["curve"], strict=True):
    panel.plot(X, curves[:10].T, color="C0", alpha=0.5, linewidth=1)
    panel.plot(X, truth, "k--")
    panel.set(title=name, ylim=(-0.2, 0.6))
figure.suptitle("The curves of single runs, and the truth (dashed)")
figure.supxlabel("filter output, in standard deviations")
figure.supylabel("y")
plt.show()
