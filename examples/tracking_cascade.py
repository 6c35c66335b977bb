"""Follow a Wiener system whose pole drifts and whose curve then changes at a stroke, knowing only its structure."""

import matplotlib.pyplot as plt
import numpy as np

from blocktap.blocks import IIR, DeadZone, Drift, GaussianNoise, Tanh, white
from blocktap.graphs import wiener
from blocktap.identifiers import RecursiveOutputError, normalise, plot_learning_curves

NOISE = 0.02
first, last = IIR([0.5, 0.3], [1, -0.7]), IIR([0.5, 0.3], [1, -0.2])
plant = wiener(Drift(first, last, start=3000, stop=8000), Tanh(), GaussianNoise(NOISE))
plant.switch("static", DeadZone(0.3), at=10_000)

tracker = RecursiveOutputError("wiener", forgetting=0.995).record_history(50)
plant.attach(tracker, "u", "y", name="tracker")
u = white(14_000, seed=0)
error = plant.simulate(u, taps="tracker/error", seed=0)["tracker/error"]

for name, start, stop in [("steady", 1000, 3000), ("drifting", 3000, 8000), ("new curve", 12_000, 14_000)]:
    print(f"{name:10} prediction error {error[start:stop].std() / NOISE:.2f} times the noise")

figure, axes = plt.subplot_mosaic("EE;PC", figsize=(10, 7), layout="constrained")
plot_learning_curves(error**2, window=50, axes=axes["E"])
axes["E"].axhline(20 * np.log10(NOISE), color="k", linestyle="--")
axes["E"].set_title("Prediction error: warm-up to 1000, drift from 3000 to 8000, new curve at 10,000")

history = tracker.history_
axes["P"].plot(history.samples, -history["linear.a[1]"], label="estimate")
axes["P"].plot([0, 3000, 8000, len(u)], [0.7, 0.7, 0.2, 0.2], "k--", label="truth")
axes["P"].set(title="Pole", xlabel="sample")
axes["P"].legend()

x = np.linspace(-3, 3, 200)
for model, style in ((tracker.model_, "-"), (normalise(wiener(last, DeadZone(0.3)), u[:1000]), "k--")):
    axes["C"].plot(x, model["output_offset"](model["static"](x)), style)
axes["C"].set(title="Curve at the end", xlabel="normalised filter output")
plt.show()
