"""Model the pH in a stirred tank that takes two flows, with the taps named as the columns are.

    python examples/ph.py pHdata.dat

The record is a simulation from DaISy, the database for the identification of systems at KU Leuven.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

from blocktap.identifiers import identify, plot_output

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("record", help="the path of pHdata.dat")
parser.add_argument("--quick", action="store_true", help="has no effect: the record is short")
options = parser.parse_args()
_, acid, base, ph = np.loadtxt(options.record).T
train, test = slice(1000), slice(1000, None)

# A DataFrame would serve as well as these mappings.
fit = identify({"acid": acid[train], "base": base[train]}, {"pH": ph[train]})
print(fit)

flows = {"acid": acid, "base": base}
error = (ph - fit.predict(flows, initial=ph[:50]))[test]
print(f"free-run error on the second half, whose inputs are much faster: {np.sqrt(np.mean(error**2)):.2f} pH")
plot_output(fit, flows, ph, initial=ph[:50])
plt.show()
