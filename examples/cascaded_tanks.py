"""Model two tanks that drain one into the other and overflow: first blindly, then from their physics.

    python examples/cascaded_tanks.py dataBenchmark.csv

The record is by M. Schoukens, P. Mattsson, T. Wigren and J.-P. Noël (doi:10.4121/12960104), and is published at
nonlinearbenchmark.org.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

from blocktap.blocks import Delay, Gain, Offset, Saturation, Static, Sum
from blocktap.graphs import Graph
from blocktap.identifiers import OutputError, identify, plot_output

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("record", help="the path of dataBenchmark.csv")
parser.add_argument("--quick", action="store_true", help="has no effect: the record is short")
options = parser.parse_args()
table = np.genfromtxt(options.record, delimiter=",", names=True)
u, y, u_test, y_test = (table[name] for name in ("uEst", "yEst", "uVal", "yVal"))


def drained(level, rates):
    """Torricelli's law, and a term for the losses that grow with the level."""
    return rates[0] * np.sqrt(np.maximum(level, 1e-6)) + rates[1] * level


tank = Graph(inputs="inflow", outputs=["level", "outflow", "spill"])
tank.add("outflow", Static(drained, [0.05, 0]), "level")
tank.add("volume", Sum("++-"), "level", "inflow", "outflow")
tank.add("held", Saturation(0, 10), "volume")
tank.add("spill", Sum("+-"), "volume", "held")
tank.add("level", Delay(1), "held")

rig = Graph(inputs="u", outputs="y")
rig.add("pump", Gain(0.05), "u").add("upper", tank, "pump")
rig.add("pipe", Gain(1), "upper/outflow").add("splash", Gain(0.5), "upper/spill")
rig.add("inflow", Sum("++"), "pipe", "splash").add("lower", tank, "inflow")
rig.add("sensor", Offset(0), "lower/level").add("y", Saturation(0, 10), "sensor")

# The pump is strong enough at the start to overflow the upper tank, or nothing could be learned of the splash.
free = ["pump", "pipe", "splash", "sensor", "upper/outflow", "lower/outflow", "lower/held.upper"]
physical = OutputError(rig, free, initial_state="estimate").fit(u, y)

figure, axes = plt.subplots(2, figsize=(9, 6), sharex=True, layout="constrained")
for name, fit, panel in zip(("identify", "physical model"), (identify(u, y), physical), axes, strict=True):
    error = (y_test - fit.predict(u_test, initial=y_test[:50]))[50:]
    print(f"{name}: {np.sqrt(np.mean(error**2)):.3f} V on the test record")
    plot_output(fit, u_test, y_test, initial=y_test[:50], axes=panel)
    panel.set_ylabel(name)
plt.show()
