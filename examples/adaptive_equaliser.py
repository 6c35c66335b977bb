"""Equalise a changing channel for QPSK data, with a copy of a filter that learns from a pilot in the same graph."""

import matplotlib.pyplot as plt
import numpy as np

from blocktap.blocks import FIR, Delay, Drift, GaussianNoise
from blocktap.graphs import Follower, Graph, series
from blocktap.identifiers import RLS, plot_learning_curves

SAMPLES, DELAY = 6000, 7
echoes = Drift(FIR([0.3j, 1, 0.6 - 0.3j, 0.2]), FIR([0.2, 0.8j, -0.4, 0.3j]), start=2000, stop=6000)
channel = series(echoes, GaussianNoise(0.04))

link = Graph(["pilot", "data"], "equalised")
link.add("received_pilot", channel, "pilot").add("received", channel, "data")
link.add("late_pilot", Delay(DELAY), "pilot").add("wanted", Delay(DELAY), "data")
link.attach(RLS(length=17, forgetting=0.98), "received_pilot", "late_pilot", name="inverse")
link.add("equalised", Follower("inverse"), "received")

pilot, data = np.random.default_rng(0).choice([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j], (2, SAMPLES)) / np.sqrt(2)
run = link.simulate({"pilot": pilot, "data": data}, taps=["received", "wanted"], seed=0)


def wrong_symbols(got, sent):
    return np.mean(((got.real * sent.real < 0) | (got.imag * sent.imag < 0))[200:])


print(f"wrong symbols as received: {wrong_symbols(run['received'][1:], data[:-1]):.1%}")
print(f"wrong symbols equalised:   {wrong_symbols(run['equalised'], run['wanted']):.1%}")

figure, axes = plt.subplot_mosaic("AB;EE", figsize=(8, 7), height_ratios=[3, 2], layout="constrained")
for panel, tap in ((axes["A"], "received"), (axes["B"], "equalised")):
    panel.plot(run[tap][200:].real, run[tap][200:].imag, ".", markersize=2)
    panel.set(title=tap, xlabel="in phase", ylabel="quadrature", aspect="equal", xlim=(-2, 2), ylim=(-2, 2))
plot_learning_curves(abs(run["equalised"] - run["wanted"]) ** 2, window=50, axes=axes["E"])
axes["E"].set_title("The channel drifts from sample 2000 on")
plt.show()
