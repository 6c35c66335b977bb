"""A Hammerstein system under coloured noise: the curve by regression, the poles by instrumental variables.

The first estimate assumes no formula for the curve. The second is the combined step of Mzyk (2019), which fits
the user's formula to that regression. `OutputError` then starts from it.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from blocktap.blocks import IIR, GaussianNoise, Saturation, Sum
from blocktap.graphs import Graph, hammerstein
from blocktap.identifiers import NonparametricHammerstein, OutputError, plot_model

u, u_test = np.random.default_rng(0).uniform(-2, 2, (2, 2000 if "--quick" in sys.argv else 10_000))
system = hammerstein(Saturation(-0.6, 1.2), IIR([1, 0.5], [1, -1.2, 0.6]))

plant = Graph(inputs="u", outputs="y")
plant.add("system", system, "u")
plant.add("white", GaussianNoise(0.3))
plant.add("coloured", IIR([1], [1, 0.7]), "white")
plant.add("y", Sum("++"), "system", "coloured")

fits = {
    "regression, instruments": NonparametricHammerstein(length=2, poles=2, refine=False),
    "saturation, instruments": NonparametricHammerstein(length=2, poles=2, curve=Saturation(-1, 1), refine=False),
}
for identifier in fits.values():
    plant.attach(identifier, "u", "y")
y = plant.simulate(u, seed=0)["y"]
fits["then OutputError"] = OutputError(fits["saturation, instruments"]).fit(u, y)

clean = system.simulate(u_test)["y"]
print(f"{'true':24} denominator {system['linear'].a}")
for name, fit in fits.items():
    error = np.sqrt(np.mean((fit.predict(u_test) - clean)[50:] ** 2))
    print(f"{name:24} denominator {fit.model_['linear'].a.round(3)}, RMS error on new input {error:.4f}")

plot_model(fits["regression, instruments"], u, truth=system)
plt.show()
