"""An L-N-L system in the three steps of Mzyk (2019): steady-state curve, local response, and splitting its roots."""

import sys

import matplotlib.pyplot as plt
import numpy as np

from blocktap.blocks import FIR, GaussianNoise, Static
from blocktap.graphs import lnl
from blocktap.identifiers import NonparametricLNL, plot_model


def curve(x):
    return np.tanh(2 * x) + x**2 / 2


first, second = np.array([1, 0.5]), np.array([1, -0.4])
plant = lnl(FIR(first), Static(curve), FIR(second), GaussianNoise(0.05))
steps, refined = NonparametricLNL(lengths=(2, 2), refine=False), NonparametricLNL(lengths=(2, 2))
plant.attach(steps, "u", "y").attach(refined, "u", "y")
u = np.random.default_rng(0).uniform(-1, 1, 5000 if "--quick" in sys.argv else 100_000)
plant.simulate(u, seed=0)

combined = np.convolve(first, second)
print(f"censoring kept {steps.kept_} rows within {steps.radius_:.2f} of u = {steps.operating_point_:.2f}")
print(f"combined response: true {combined.round(3)}, found {(steps.combined_ / steps.combined_[0]).round(3)}")
for name in ("linear1", "linear2"):
    true, split, best = (graph[name].zeros()[0].real for graph in (plant, steps.model_, refined.model_))
    print(f"zero of {name}: true {true:.4f}, three steps {split:.4f}, refined {best:.4f}")

figure, axes = plt.subplot_mosaic("SSSKKK;AABBCC", figsize=(11, 7), layout="constrained")
levels = np.linspace(-0.9, 0.9, 100)
axes["S"].plot(levels, steps.steady_state_(levels), label="censored mean")
axes["S"].plot(levels, second.sum() * curve(first.sum() * levels), "k--", label="true")
axes["S"].set(title="Step 1: steady state", xlabel="u", ylabel="y")
axes["K"].bar(range(3), steps.combined_ / steps.combined_[0], 0.4, label="local slope")
axes["K"].plot(combined, "kx", label="true")
axes["K"].set(title="Step 2: combined response", xlabel="lag", xticks=range(3))
axes["S"].legend()
axes["K"].legend()
plot_model(steps, u, truth=plant, axes=[axes[name] for name in "ABC"])
plt.show()
