"""Find a diode between two filters from its input and output alone.

    python examples/wiener_hammerstein.py WienerHammerBenchMark.mat

The record is by J. Schoukens, J. Suykens and L. Ljung (SYSID 2009), and is published at nonlinearbenchmark.org.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from scipy.io import loadmat

from blocktap.identifiers import identify, plot_model

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("record", help="the path of WienerHammerBenchMark.mat")
parser.add_argument("--quick", action="store_true", help="train on 5000 samples, with the structure given")
options = parser.parse_args()
record = loadmat(options.record)
u, y = record["uBenchMark"].ravel(), record["yBenchMark"].ravel()
train, test = slice(5200, 10200 if options.quick else 105200), slice(105200, 184000)

fit = identify(u[train], y[train], "lnl" if options.quick else None)
print(fit)

error = (y[test] - fit.predict(u[test], initial=y[test][:50]))[50:]
print(f"free-run error on the test record: {1000 * np.sqrt(np.mean(error**2)):.3f} mV")
plot_model(fit)
plt.show()
