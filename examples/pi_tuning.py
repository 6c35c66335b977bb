"""From a step test to a tuned cascade: a PI loop around a limited steam valve, under a slower outer loop.

Steam heats a vessel's jacket, and the jacket heats the product. The rig is simulated, and only measured.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

from blocktap.blocks import PID, GaussianNoise, Offset, Process, RateLimit
from blocktap.graphs import Graph, series
from blocktap.identifiers import OutputError, identify

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="has no effect")
parser.parse_args()

RATE, VALVE, LEVEL = 0.5, 30, 60  # samples a second; % and °C at the operating point

rig = Graph("valve", ["jacket", "product"], RATE)
rig.add("steam", series(Offset(-VALVE), Process(0.8, [50, 8], dead_time=5.3)), "valve")
rig.add("jacket", series(Offset(LEVEL), GaussianNoise(0.05)), "steam")
rig.add("product", series(Process(1, [240], dead_time=12), Offset(LEVEL), GaussianNoise(0.02)), "steam")

# 1. The step test, and a model of each stage.
valve = np.repeat([VALVE, VALVE + 15, VALVE - 5], [50, 600, 600])
test = rig.simulate(valve, seed=0)
jacket = identify(valve, test["jacket"], "process", sample_rate=RATE).model_
product = identify(test["jacket"], test["product"], "process", sample_rate=RATE).model_
found = jacket["linear"]
print(f"Jacket: gain {found.gain:.3f} K/%, lags {found.time_constants.round(1)} s, dead time {found.dead_time:.1f} s")


def tuned(loop, name, setpoint, lag, dead_time):
    """The loop, with the gains that bring its response nearest to that of a lag."""
    wanted = series(Process(1, [lag], dead_time), sample_rate=RATE).simulate(setpoint - LEVEL)["y"] + LEVEL
    fit = OutputError(loop, [f"{name}.kp", f"{name}.ki"], initial_state="rest").fit(setpoint, wanted)
    print(f"{name}: kp {fit.model_[name].kp:.3g}, ki {fit.model_[name].ki:.3g} per second")
    return fit.model_


# 2. The inner loop. The valve opens from 0 to 100 %, by at most 2 % a second.
inner = Graph("setpoint", "jacket", RATE)
inner.add("pi", PID(1, 0.01, limits=(0, 100), initial=VALVE), "setpoint", "jacket")
inner.add("valve", RateLimit(2, initial=VALVE), "pi").add("jacket", jacket, "valve")
inner = tuned(inner, "pi", np.repeat([LEVEL, LEVEL + 5, LEVEL + 25, LEVEL], 200), lag=20, dead_time=10)

# 3. The outer loop acts every 20 s, and so is held. It may ask for a jacket of at most 110 °C.
outer = Graph(["target", "measured"], "pi", RATE / 10)
outer.add("pi", PID(1, 0.002, limits=(20, 110), initial=LEVEL), "target", "measured")
cascade = Graph("target", "product", RATE).add("outer", outer, "target", "product")
cascade.add("inner", inner, "outer").add("product", product, "inner")
target = np.repeat([LEVEL, LEVEL + 20, LEVEL + 10], [50, 600, 600])
cascade = tuned(cascade, "outer/pi", target, lag=60, dead_time=50)

# 4. Both controllers on the rig itself.
trial = Graph("target", {"product": "rig/product"}, RATE).add("outer", cascade["outer"], "target", "rig/product")
trial.add("pi", cascade["inner/pi"], "outer", "rig/jacket").add("valve", inner["valve"], "pi").add("rig", rig, "valve")
run = trial.simulate(target, taps=["outer", "valve", "rig/jacket"], seed=1)
print(f"On the rig: overshoot {100 * (run['product'].max() - target.max()) / 20:.1f} %,", end=" ")
print(f"final error {abs(run['product'][-50:].mean() - target[-1]):.2f} K, valve up to {run['valve'].max():.0f} %")

minutes = np.arange(len(target)) / RATE / 60
figure, (above, below) = plt.subplots(2, sharex=True, layout="constrained")
signals = {"target": target, "product": run["product"], "jacket setpoint": run["outer"], "jacket": run["rig/jacket"]}
for label, signal in signals.items():
    above.plot(minutes, signal, label=label)
above.set_ylabel("°C")
above.legend()
below.plot(minutes, run["valve"])
below.set(xlabel="minutes", ylabel="valve, %")
plt.show()
