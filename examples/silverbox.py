"""Fit the Silverbox circuit, an electronic mass on a stiffening spring, as a loop with a cubic.

    python examples/silverbox.py SNLS80mV.mat

The record is by T. Wigren and J. Schoukens (ECC 2013), and is published at nonlinearbenchmark.org.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from scipy.io import loadmat

from blocktap.blocks import FIR, IIR, Offset, Polynomial, Sum
from blocktap.graphs import Graph
from blocktap.identifiers import OutputError, plot_output

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("record", help="the path of SNLS80mV.mat")
parser.add_argument("--quick", action="store_true", help="train on a fifth of the record")
options = parser.parse_args()
record = loadmat(options.record)
u, y = record["V1"].ravel(), record["V2"].ravel()
train, test = slice(40650, 53650 if options.quick else 105712), slice(105712, 127400)

# A rough start: a well-damped resonance near 70 Hz, and no cubic.
circuit = Graph(inputs="u", outputs="y", sample_rate=610.35)
circuit.add("drive", FIR([0.1, 0, 0, 0]), "u")
circuit.add("force", Sum("+-"), "drive", "late")
circuit.add("mass", IIR([1], [1, -1.3, 0.8]), "force")
circuit.add("spring", Polynomial([0, 0, 0, 0]), "mass")
circuit.add("late", FIR([0, 1, 0, 0]), "spring")
circuit.add("y", Offset(0), "mass")

# The resonance first, then all of it. What stays frozen would only repeat other parameters.
linear = OutputError(circuit, free=["drive", "mass.a", "y"]).fit(u[train], y[train])
frozen = ["mass.b", "spring.coefficients[1]", "late.coefficients[1]"]
fit = OutputError(linear, frozen=frozen).fit(u[train], y[train])

error = (y[test] - fit.predict(u[test], initial=y[test][:50]))[50:]
pole = fit.model_["mass"].poles()[0]
print(f"stopped after {fit.iterations_} iterations: {fit.stop_reason_}")
print(f"resonance: {abs(np.angle(pole)) / (2 * np.pi) * circuit.sample_rate:.1f} Hz")
print(f"spring: {fit.model_['spring']}")
print(f"free-run error on the multisine test: {1000 * np.sqrt(np.mean(error**2)):.3f} mV")

figure, (above, below) = plt.subplots(2, figsize=(9, 6), layout="constrained")
circuit.draw(above)
plot_output(fit, u[test][1000:1400], y[test][1000:1400], initial=y[test][1000:1050], axes=below)
plt.show()
