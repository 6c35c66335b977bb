"""Model a measured GaN Doherty amplifier in complex baseband.

    python examples/amplifier.py APA_200MHz

The folder is the data set APA_200MHz of OpenDPD (doi:10.1109/ISCAS58744.2024.10558162; Apache-2.0), which is
published at github.com/lab-emi/OpenDPD.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from blocktap.identifiers import identify

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("record", help="the path of the folder with train_input.csv and the others")
parser.add_argument("--quick", action="store_true", help="train one cascade on 4000 samples")
options = parser.parse_args()
names = "train_input", "train_output", "test_input", "test_output"
u, y, u_test, y_test = (
    np.loadtxt(Path(options.record, f"{name}.csv"), delimiter=",", skiprows=1) @ [1, 1j] for name in names
)

fit = identify(u[:4000], y[:4000], "wiener") if options.quick else identify(u, y)
error = (y_test - fit.predict(u_test, initial=y_test[:50]))[50:]
print(fit.model_)
print(f"{len(fit.parameters_)} real parameters")
print(f"NMSE on the test record: {10 * np.log10(np.mean(np.abs(error) ** 2) / np.mean(np.abs(y_test) ** 2)):.1f} dB")

figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
for label, signal in {"input": u_test, "output": y_test, "model error": error}.items():
    axes.psd(signal, NFFT=512, Fs=983.04, label=label)
axes.set(xlabel="frequency, MHz", ylabel="power, dB/MHz", ylim=(-90, -25), yticks=range(-90, -29, 10))
axes.legend()
plt.show()
