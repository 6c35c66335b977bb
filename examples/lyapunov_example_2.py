"""A plant of the size of Example 2 of Jing et al. (2011): 10 poles, 31 coefficients and a curve of degree 9.

The paper's recordings of a locust's interneuron are not public. This stand-in is a resonant filter and a lopsided curve
with no inverse, under band-limited noise. As in the paper, each law takes three passes. The paper gives
no rates, and those that suit its Example 1 leave the three laws of its equation 11 worse than nothing here.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import butter, lfilter

from blocktap.blocks import FIR, IIR, GaussianNoise, Static, white
from blocktap.graphs import series
from blocktap.identifiers import LyapunovWiener, SVDWiener

SAMPLES = 6000 if "--quick" in sys.argv else 20_000
ORDERS = {"length": 31, "degree": 9, "poles": 10}
LAGS = np.arange(31)

u, fresh = lfilter(*butter(2, 0.5), white(2 * SAMPLES, seed=0)).reshape(2, -1)
sensor = series(FIR(np.exp(-LAGS / 8) * np.sin(0.3 * LAGS)), IIR([0.1], [1, -1.2, 0.5]))
plant = series(linear=sensor, static=Static(lambda x: np.tanh(x + 0.4) ** 2), noise=GaussianNoise(0.05))
y, clean = plant.simulate(u, seed=1)["y"], plant.simulate(fresh, taps="static", seed=2)["static"]

figure, panel = plt.subplots(figsize=(9, 4), layout="constrained")
panel.plot(clean[500:800], "k--", label="true")
for method in ("scale-free", "backpropagation", "clipped", "paper"):
    try:
        predicted = LyapunovWiener(**ORDERS, method=method).fit(u, y, passes=3).predict(fresh)
    except ValueError as error:
        print(f"{method}: {error}")
        continue
    print(f"{method}: a fit of {100 * (1 - np.sqrt(np.mean((clean - predicted) ** 2) / clean.var())):.1f} %")
    panel.plot(predicted[500:800], label=method, linewidth=1)
print("On its recordings the paper reports 50.0 % for its law, and 38.7 % for back-propagation.")
try:
    SVDWiener(ORDERS["length"], ORDERS["degree"])
except ValueError as error:
    print(f"SVD: {error}")

panel.set(xlabel="sample", ylabel="y", title="Free runs on a fresh input", ylim=(-0.3, 1.3))
panel.legend()
plt.show()
