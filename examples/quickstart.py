"""Compose a noisy cascade, attach an online and a batch identifier, and compare what they find with the truth."""

import numpy as np

from blocktap.blocks import FIR, GaussianNoise, Tanh, white
from blocktap.graphs import hammerstein
from blocktap.identifiers import RLS, OutputError, plot_model

u = white(5000, seed=0)
plant = hammerstein(Tanh(width=0.7), FIR([1, 0.37, -0.58]), GaussianNoise()).with_snr(25, u)

# Online: the filter alone, from the taps on either side of it.
rls = RLS(length=3)
plant.attach(rls, "static", "y")

# Batch: both blocks from the input and the output, starting from a guess.
guess = hammerstein(Tanh(), FIR([0.5, 0, 0]))
batch = OutputError(guess, free=["static.width", "linear"])
plant.attach(batch, "u", "y")

plant.simulate(u, seed=1)

np.set_printoptions(precision=3, floatmode="fixed")
print("filter, true:       ", plant["linear"].coefficients)
print("filter, RLS:        ", rls.coefficients_)
print("filter, OutputError:", batch.model_["linear"].coefficients)
print(f"tanh width, true:        {plant['static'].width:.3f}")
print(f"tanh width, OutputError: {batch.model_['static'].width:.3f}")

try:
    import matplotlib.pyplot as plt
except ImportError:
    print("Install Matplotlib to see the figure.")
else:
    figure, axes = plt.subplot_mosaic("DD;AB", figsize=(9, 6), height_ratios=[2, 3], layout="constrained")
    plant.draw(axes["D"])
    plot_model(batch, truth=plant, axes=[axes["A"], axes["B"]])
    plt.show()
