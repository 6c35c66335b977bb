"""The inverse of a Wiener system's curve, with the first coefficient fixed and by kernel CCA.

Figure 6 of Van Vaerenbergh, Vía and Santamaría (2008), at its settings. The last row has the default settings.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import firwin

from blocktap.blocks import FIR, GaussianNoise, Static, white
from blocktap.graphs import wiener
from blocktap.identifiers import KCCA, IdentificationWarning

PAPER = {"delay": 0, "width": 0.2, "regularisation": 1e-4, "refine": False}
METHODS = {
    "first coefficient fixed": KCCA(17, constraint="coefficient", **PAPER),
    "kernel CCA": KCCA(17, **PAPER),
    "default": KCCA(17),
}
PLANT = wiener(FIR(firwin(17, [0.25, 0.75], pass_zero=False)), Static(lambda r: 0.2 * r + np.tanh(r)), GaussianNoise())
warnings.simplefilter("ignore", IdentificationWarning)  # the baseline is known to fail

u = white(500, seed=0)
figure, panels = plt.subplots(4, 2, figsize=(7, 9), sharex=True, sharey=True, layout="constrained")
for column, (noise, plant) in zip(
    panels.T, {"no noise": PLANT.without_noise(), "20 dB": PLANT.with_snr(20, u)}.items(), strict=True
):
    run = plant.simulate(u, taps="linear", seed=0)
    y, inner = run["y"], run["linear"]
    column[0].plot(y, inner, ".", markersize=3)
    column[0].set(title=f"the inner signal, {noise}", ylabel="r")
    for axes, (name, kcca) in zip(column[1:], METHODS.items(), strict=True):
        estimate = kcca.fit(u, y).inner_.from_output
        correlation = np.corrcoef(estimate, inner)[0, 1]
        print(f"{noise}, {name}: {10 * np.log10(2 - 2 * abs(correlation)):.1f} dB")
        axes.plot(
            y, np.sign(correlation) * (estimate - estimate.mean()) * inner.std() / estimate.std(), ".", markersize=3
        )
        axes.set(title=f"{name}, {noise}", ylabel="g(y)")
    column[-1].set_xlabel("y")
plt.show()
