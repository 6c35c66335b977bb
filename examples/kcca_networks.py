"""Kernel CCA beside black-box networks from scikit-learn: model a Wiener system, and equalise it.

The comparison follows Figure 7 of Van Vaerenbergh, Vía and Santamaría (2008), here against the record's length. KCCA
runs with its defaults, and unrefined with the paper's settings. Each network sees the same records through a delay
line, and its settings are chosen by cross-validation. Errors are on fresh samples.
"""

import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np
from scipy.linalg import toeplitz
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPRegressor

from blocktap.blocks import FIR, GaussianNoise, Static, white
from blocktap.graphs import study, wiener
from blocktap.identifiers import KCCA

QUICK = "--quick" in sys.argv
SIZES, LENGTH, EQUALISER_LENGTH = [125] if QUICK else [125, 250, 500, 1000], 8, 15
PLANT = wiener(FIR([1, -0.4326, 0.3656, -0.3153]), Static(lambda r: 0.2 * r + np.tanh(r)), GaussianNoise())
PERCEPTRON = MLPRegressor(
    hidden_layer_sizes=[15], activation="tanh", solver="lbfgs", max_iter=20 if QUICK else 400, random_state=0
)
NETWORKS = {
    "perceptron": GridSearchCV(PERCEPTRON, {"alpha": [0.001, 0.03, 1]}, cv=3),
    "radial basis": GridSearchCV(KernelRidge(kernel="rbf"), {"gamma": [0.003, 0.02, 0.1], "alpha": [1e-4, 1e-2]}, cv=3),
    "linear": LinearRegression(),
}
PAPER = KCCA(LENGTH, delay=0, width=0.2, regularisation=1e-4, refine=False)
TASKS = {"model": "Model: error of the output", "equaliser": "Equaliser: error of the input"}


def error(estimate, truth):
    return np.mean((estimate - truth[: len(estimate)])[50:] ** 2) / truth.var()


def regression(network, source, target, fresh, length):
    network.fit(toeplitz(source, np.zeros(length)), target)
    return network.predict(toeplitz(fresh, np.zeros(length)))


def experiment(seed, network, samples):
    u, fresh_u = np.split(white(samples + 2000, seed=seed), [samples])
    plant = PLANT.with_snr(30, fresh_u)
    fresh = plant.simulate(fresh_u, taps="static", seed=1000 + seed)
    if isinstance(network, KCCA):
        plant.attach(kcca := network, "u", "y").simulate(u, seed=seed)
        output, recovered = kcca.predict(fresh_u), kcca.equaliser_.simulate(fresh["y"])["y"][kcca.equaliser_delay_ :]
    else:
        y = plant.simulate(u, seed=seed)["y"]
        output = regression(network, u, y, fresh_u, LENGTH)
        recovered = regression(network, y, u, fresh["y"], EQUALISER_LENGTH)  # a minimum-phase channel needs no delay
    return {"model": error(output, fresh["static"]), "equaliser": error(recovered, fresh_u)}


methods = {"kernel CCA": KCCA(LENGTH), "paper's KCCA": PAPER} | NETWORKS
with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
    results = study(experiment, seeds=1 if QUICK else 3, grid={"network": methods, "samples": SIZES})

figure, panels = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
for (task, title), axes in zip(TASKS.items(), panels, strict=True):
    print(f"{title} (dB)\n{'samples':14}", *(f"{size:6}" for size in SIZES))
    for name, errors in zip(methods, 10 * np.log10(results.mean(task)), strict=True):
        print(f"{name:14}", *(f"{value:6.1f}" for value in errors))
        axes.semilogx(SIZES, errors, "o-", label=name)
    axes.set(title=title, xlabel="training samples", ylabel="dB")
    axes.set_xticks(SIZES, SIZES)
    axes.minorticks_off()
panels[0].legend()
plt.show()
