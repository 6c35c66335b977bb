"""How far can a model be trusted? Bands from a short record with coloured noise, and validation on a fresh one."""

import matplotlib.pyplot as plt

from blocktap.blocks import FIR, IIR, ColouredNoise, GaussianNoise, Offset, Polynomial, white
from blocktap.graphs import hammerstein, series
from blocktap.identifiers import OutputError, plot_model, plot_residuals, validate

noise = ColouredNoise(IIR([1], [1, -0.8]), GaussianNoise(0.25))
plant = hammerstein(Polynomial([0, 1, 0.3, -0.1]), IIR([0.5, 0.3], [1, -0.6]), noise)
u, fresh_u = white(400, seed=0), white(2000, seed=1)
y, fresh_y = plant.simulate(u, seed=0)["y"], plant.simulate(fresh_u, seed=1)["y"]

guesses = {
    "right": hammerstein(Polynomial([0, 1, 0, 0]), IIR([1, 0], [1, 0])),
    "no curve": series(linear=IIR([1, 0], [1, 0]), offset=Offset(0)),
    "no pole": hammerstein(Polynomial([0, 1, 0, 0]), FIR([1, 0])),
}
fits = {name: OutputError(guess).fit(u, y) for name, guess in guesses.items()}
for name, fit in fits.items():
    print(f"Model: {name}\n{validate(fit, fresh_u, fresh_y)}\n")

right = fits["right"]
print(f"pole: {-right.parameters_['linear.a[1]']:.3f} ± {right.standard_errors_['linear.a[1]']:.3f}; the truth is 0.6")

figure, axes = plt.subplot_mosaic("AAABBB;CCDDEE", figsize=(12, 7), layout="constrained")
plot_model(right, truth=plant, axes=[axes["A"], axes["B"]])
plot_residuals(fits["no curve"], fresh_u, fresh_y, axes=[axes[key] for key in "CDE"])
figure.suptitle("Above, the right model with its bands. Below, the residual of the model with no curve.")
plt.show()
