"""Four ways to find a Wiener system's filter without knowing its curve, on three kinds of input (Mzyk, 2019).

Correlation and least squares need a Gaussian input, and are biased on the others. Censoring and the average
derivative need only a dense one. The default chooses a method, and then refines its result.
"""

import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np

from blocktap.blocks import FIR, GaussianNoise, Tanh
from blocktap.graphs import study, wiener
from blocktap.identifiers import IdentificationWarning, NonparametricWiener, plot_model

SAMPLES = 5000
FILTER = np.array([1, 0.6, -0.3])
PLANT = wiener(FIR(FILTER), Tanh(width=0.5), GaussianNoise(0.1))
INPUTS = {
    "Gaussian": lambda random: random.standard_normal(SAMPLES),
    "uniform": lambda random: random.uniform(-(3**0.5), 3**0.5, SAMPLES),
    "exponential": lambda random: random.exponential(size=SAMPLES) - 1,
}
METHODS = {
    name: NonparametricWiener(length=3, method=name, refine=False)
    for name in ("correlation", "least_squares", "censoring", "derivative")
} | {"default": NonparametricWiener(length=3)}


def direction_error(seed, identifier, draw):
    PLANT.detached().attach(identifier, "u", "y").simulate(draw(np.random.default_rng(seed)), seed=seed)
    found, true = (it / np.linalg.norm(it) for it in (identifier.coefficients_, FILTER))
    return min(np.linalg.norm(found - true), np.linalg.norm(found + true))


with warnings.catch_warnings():
    warnings.simplefilter("ignore", IdentificationWarning)  # they say, rightly, that an input is not Gaussian
    seeds = 1 if "--quick" in sys.argv else 20
    errors = study(direction_error, seeds, {"identifier": METHODS, "draw": INPUTS}).mean()

print(f"{'Error of the direction':24}" + "".join(f"{name:>13}" for name in INPUTS))
for name, row in zip(METHODS, errors, strict=True):
    print(f"{name:24}" + "".join(f"{error:13.4f}" for error in row))

u = INPUTS["uniform"](np.random.default_rng(0))
plot_model(NonparametricWiener(length=3).fit(u, PLANT.simulate(u, seed=0)["y"]), u, truth=PLANT)
plt.show()
