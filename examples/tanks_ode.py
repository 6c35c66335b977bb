"""Write two overflowing tanks as differential equations in seconds, and fit them to the measured record.

    python examples/tanks_ode.py dataBenchmark.csv

The record is by M. Schoukens, P. Mattsson, T. Wigren and J.-P. Noël (doi:10.4121/12960104), and is published at
nonlinearbenchmark.org.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

from blocktap.blocks import ODE, Offset, Saturation
from blocktap.graphs import series
from blocktap.identifiers import OutputError, plot_output

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("record", help="the path of dataBenchmark.csv")
parser.add_argument("--quick", action="store_true", help="has no effect: the record is short")
table = np.genfromtxt(parser.parse_args().record, delimiter=",", names=True)
u, y, u_test, y_test = (table[name] for name in ("uEst", "yEst", "uVal", "yVal"))


def outflow(level, root, linear):
    """Torricelli's law, and a term for the losses that grow with the level."""
    return root * np.sqrt(max(level, 0.0)) + linear * level


def spill(level, rim):
    """What is above the rim runs off in about a second."""
    return max(level - rim, 0.0)


def tanks(p, x, u):
    pump, pipe, splash, rim = p[:4]
    drained, spilt = outflow(x[0], p[4], p[5]), spill(x[0], 10.0)
    inflow = pipe * drained + splash * spilt
    return pump * u - drained - spilt, inflow - outflow(x[1], p[6], p[7]) - spill(x[1], rim)


# The pump is strong enough at the start to overflow the upper tank, or nothing could be learned of the splash.
guess = {"pump": 0.0125, "pipe": 1, "splash": 0.5, "rim": 10}
guess |= {"upper root": 0.0125, "upper linear": 0, "lower root": 0.0125, "lower linear": 0}
levels = ODE(tanks, states=2, coefficients=list(guess.values()), output=1, initial=[5, 5])
rig = series(levels=levels, zero=Offset(0), sensor=Saturation(0, 10), sample_rate=0.25)
fit = OutputError(rig, ["levels", "zero"], initial_state="estimate").fit(u, y)

for name, value, error in zip([*guess, "zero"], fit.parameters_.values(), fit.standard_errors_.values(), strict=True):
    print(f"{name}: {value:.3g} ± {error:.1g}")
error = (y_test - fit.predict(u_test, initial=y_test[:50]))[50:]
print(f"Error: {fit.rmse_:.3f} V in training, and {np.sqrt(np.mean(error**2)):.3f} V on the test record")
print("Time constants at 2.5 V:", fit.model_.linearise(2.5).time_constants.round(), "s")
plot_output(fit, u_test, y_test, initial=y_test[:50])
plt.show()
