"""Cancel the echo of a loudspeaker that distorts, while the near end interrupts."""

import matplotlib.pyplot as plt
import numpy as np

from blocktap.blocks import FIR, IIR, GaussianNoise, Sum, Tanh, white
from blocktap.graphs import Graph
from blocktap.identifiers import NLMS, AdaptiveHammerstein, PartitionedKalman, plot_learning_curves

SAMPLES, LENGTH = 96_000, 1024
room = white(LENGTH, 0.1, seed=1) * 0.993 ** np.arange(LENGTH)
talking = np.arange(SAMPLES) % 24_000 > 19_000
signals = {"source": white(SAMPLES, seed=2), "near": talking * white(SAMPLES, 0.5, seed=3)}

line = Graph(["source", "near"], "microphone")
line.add("far", IIR([0.4], [1, -0.7]), "source").add("speaker", Tanh(1.5, 1.5), "far").add("echo", FIR(room), "speaker")
line.add("air", Sum("++"), "echo", "near").add("microphone", GaussianNoise(0.002), "air")

cancellers = {
    "NLMS": NLMS(LENGTH),
    "Kalman": PartitionedKalman(LENGTH),
    "Hammerstein": AdaptiveHammerstein(LENGTH),
}
for name, canceller in cancellers.items():
    line.attach(canceller, "far", "microphone", name=name)
run = line.simulate(signals, taps=["echo", *(f"{name}/prediction" for name in cancellers)], seed=0)

left = {name: (run["echo"] - run[f"{name}/prediction"]) ** 2 / run["echo"].var() for name in cancellers}
late = np.arange(SAMPLES) > 16_000
print(f"{'Echo left, dB':14}{'far end alone':>16}{'both talking':>16}")
for name, squares in left.items():
    alone, both = (10 * np.log10(squares[late & part].mean()) for part in (~talking, talking))
    print(f"{name:14}{alone:16.1f}{both:16.1f}")

panel = plot_learning_curves(left, window=500)
panel.fill_between(np.arange(SAMPLES), 0, talking, color="0.9", transform=panel.get_xaxis_transform())
panel.set(ylabel="echo left (dB)", title="The near end talks in the shaded stretches")
plt.show()
