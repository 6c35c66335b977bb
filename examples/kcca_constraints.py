"""Kernel CCA beside two constraints on the coefficients: the error of a Wiener system's inner signal against SNR.

Figure 5 of Van Vaerenbergh, Vía and Santamaría (2008). Fixing a tap fails here because the channel's first tap is 0.
"""

import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import firwin

from blocktap.blocks import FIR, GaussianNoise, Static, white
from blocktap.graphs import study, wiener
from blocktap.identifiers import KCCA, IdentificationWarning

QUICK = "--quick" in sys.argv
SNRS = [10, 30] if QUICK else [0, 10, 20, 30, 40, 50]
PAPER = {"delay": 0, "width": 0.2, "regularisation": 1e-4, "refine": False}
CONSTRAINTS = {
    "kernel CCA": {},
    "first coefficient fixed": {"constraint": "coefficient"},
    "centre coefficient fixed": {"constraint": "coefficient", "fixed_lag": 8},
    "norm fixed": {"constraint": "norm", "regularisation": None},
}
PLANT = wiener(FIR(firwin(17, [0.25, 0.75], pass_zero=False)), Static(lambda r: 0.2 * r + np.tanh(r)), GaussianNoise())


def experiment(seed, snr, constraint):
    u, kcca = white(500, seed=seed), KCCA(17, **PAPER | constraint)
    run = PLANT.with_snr(snr, u).attach(kcca, "u", "y").simulate(u, taps="linear", seed=seed)
    return 2 - 2 * abs(np.corrcoef(kcca.inner_.mean, run["linear"])[0, 1])  # the distance at equal scale and sign


with warnings.catch_warnings(action="ignore", category=IdentificationWarning):  # the baselines are known to fail
    results = study(experiment, seeds=1 if QUICK else 20, grid={"constraint": CONSTRAINTS, "snr": SNRS})

axes = plt.figure(layout="constrained").add_subplot(xlabel="SNR (dB)", ylabel="error of the inner signal (dB)")
print(f"{'SNR (dB)':18}", *(f"{snr:6}" for snr in SNRS))
for name, errors, style in zip(CONSTRAINTS, 10 * np.log10(results.mean()), ["o-", "s-", "x--", "^-"], strict=True):
    print(f"{name:18}", *(f"{error:6.1f}" for error in errors))
    axes.plot(SNRS, errors, style, label=name)
axes.legend()
plt.show()
