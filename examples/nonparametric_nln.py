"""An N-L-N system in the four stages of Mzyk (2019). The identifier runs its two experiments on the graph itself."""

import sys

import matplotlib.pyplot as plt
import numpy as np

from blocktap.blocks import FIR, Polynomial, UniformNoise
from blocktap.graphs import nln
from blocktap.identifiers import NonparametricNLN, plot_model

noise = UniformNoise(0.3)
plant = nln(Polynomial([0, 0.6, 0.4]), FIR([1, 0.6, 0.3]), Polynomial([1, 1, 0, 0.2]), noise)
u_test = np.random.default_rng(1).uniform(-1, 1, 5000)
clean = plant.without_noise().simulate(u_test)["y"]

print(f"{'true':12} filter {plant['linear'].coefficients}")
for name, refine in [("four stages", False), ("refined", True)]:
    fit = NonparametricNLN(length=3, refine=refine)
    fit.conduct(plant, samples=5000 if "--quick" in sys.argv else 50_000, limits=(-1, 1), seed=0)
    error = np.sqrt(np.mean((fit.predict(u_test) - clean)[3:] ** 2))
    print(f"{name:12} filter {(fit.coefficients_ / fit.coefficients_[0]).round(3)}, RMS error on new input {error:.4f}")

plot_model(fit, u_test, truth=plant)
plt.show()
