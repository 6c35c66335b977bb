"""Differential equations beside `solve_ivp`, PathSim and python-control; aliasing; and the time to tune a loop.

python benchmarks/control_loops.py

Times are of the processor.
"""

import tempfile
import time

from timing import printed_by, rate, row, table

# isort: split
import control
import numpy as np
import pathsim
from scipy.integrate import solve_ivp

from blocktap.blocks import ODE, Oversampled, Tanh, white
from blocktap.graphs import series

CHECKED, LONG = 200, 100_000
"""The samples for the peers and for the errors, and those over which blocktap is timed."""


def pendulum(p, x, u):
    return x[1], u - p[0] * np.sin(x[0]) - p[1] * x[1]


def motor(p, x, u):
    """Speed and current, with a fan as the load. The current is 10⁵ times as fast as the speed."""
    return x[1] - p[0] * x[0] * abs(x[0]), (u - x[1] - x[0]) / p[1]


# The function, its coefficients, the sample time, and whether the equations are stiff.
CASES = {
    "Pendulum, 100 Hz": (pendulum, [9.0, 0.4], 0.01, False),
    "Pendulum, 10 Hz": (pendulum, [9.0, 0.4], 0.1, False),
    "Stiff motor, 100 Hz": (motor, [0.5, 1e-5], 0.01, True),
}


def by_blocktap(function, p, period, stiff, u):
    return series(ODE(function, 2, p), sample_rate=1 / period).simulate(u)["y"]


def by_solve_ivp(function, p, period, stiff, u, **tolerances):
    x, y, method = np.zeros(2), [], "LSODA" if stiff else "RK45"
    for held in u:
        y.append(x[0])
        x = solve_ivp(lambda t, x, u=held: function(p, x, u), (0, period), x, method, **tolerances).y[:, -1]
    return np.array(y)


def by_control(function, p, period, stiff, u):
    """python-control joins its input's samples by straight lines, so the held input is looked up by time."""

    def rates(t, x, *_):
        return function(p, x, u[min(int(t / period), len(u) - 1)])

    options = {"max_step": period, "rtol": 1e-6, "atol": 1e-9}
    plant, times = control.nlsys(rates, None, states=2, inputs=1), period * np.arange(len(u))
    method = "LSODA" if stiff else "RK45"
    return control.input_output_response(plant, times, solve_ivp_method=method, solve_ivp_kwargs=options).states[0]


def by_pathsim(function, p, period, stiff, u):
    """One fixed step a sample, which is its fastest way."""
    source = pathsim.blocks.Constant(0.0)
    plant = pathsim.blocks.ODE(lambda x, u, t: np.array(function(p, x, u[0])), np.zeros(2))
    solver = pathsim.solvers.ESDIRK4 if stiff else pathsim.solvers.RK4
    simulation = pathsim.Simulation([source, plant], [pathsim.Connection(source, plant)], Solver=solver, log=False)
    y = []
    for source.value in u:
        y.append(plant.engine.get()[0])
        simulation.timestep(period, adaptive=False)
    return np.array(y)


SOLVERS = {
    "blocktap": by_blocktap,
    "`solve_ivp`, its defaults": by_solve_ivp,
    "`solve_ivp`, rtol 10⁻⁶": lambda *case: by_solve_ivp(*case, rtol=1e-6, atol=1e-9),
    "PathSim": by_pathsim,
    "python-control": by_control,
}


def processor_time(call):
    times = []
    for _ in range(3):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def equations():
    u = 3 * white(LONG, seed=0)
    table("Equations", "Solver", "Samples/s", "blocktap's speed over it", "Greatest error over the greatest output")
    for name, case in CASES.items():
        truth, speeds = by_solve_ivp(*case, u[:CHECKED], rtol=1e-11, atol=1e-13), []
        for solver, solve in SOLVERS.items():
            given = u if solve is by_blocktap else u[:CHECKED]
            error = np.abs(solve(*case, given)[:CHECKED] - truth).max() / np.abs(truth).max()
            speeds.append(len(given) / processor_time(lambda solve=solve, given=given, case=case: solve(*case, given)))
            row(name, solver, rate(speeds[-1]), f"{speeds[0] / speeds[-1]:,.0f}", f"{error:.0e}")


def aliasing():
    table("Factor", "Worst alias of tanh(3·sin), dB", "Delay")
    for factor in (1, 4, 8, 16):
        block, worst = Oversampled(Tanh(1, 1 / 3), factor) if factor > 1 else Tanh(1, 1 / 3), 0.0
        for cycles in range(21, 400, 14):
            y = series(block).simulate(np.sin(2 * np.pi * cycles / 1000 * np.arange(1200)))["y"]
            spectrum = np.abs(np.fft.rfft(y[200:]))
            worst = max(worst, np.delete(spectrum, np.arange(0, 500, cycles)).max() / spectrum[cycles])
        row(factor, f"{20 * np.log10(worst):.0f}", getattr(block, "delay", 0))


TUNING = """
import time
import numpy as np
from blocktap.blocks import PID, Process, RateLimit
from blocktap.graphs import Graph, series
from blocktap.identifiers import OutputError
imported = time.process_time()

loop = Graph("r", "y").add("c", PID(0.5, 0.01, limits=(0, 100)), "r", "y").add("valve", RateLimit(2), "c")
loop.add("y", Process(2, [60, 10], dead_time=7.5), "valve")
r = np.repeat([10, 40, 20, 60], 400)
OutputError(loop, ["c.kp", "c.ki"]).fit(r, series(Process(1, [25], dead_time=10)).simulate(r)["y"])
print(time.process_time() - imported, time.process_time())
"""


def tuning():
    table("Tuning two gains in a new process, seconds", "After the imports", "With them")
    with tempfile.TemporaryDirectory() as cache:
        for name in ("Cache empty", "Cache warm (target: 2)"):
            row(name, *(f"{float(it):.1f}" for it in printed_by(TUNING, NUMBA_CACHE_DIR=cache).split()))


if __name__ == "__main__":
    equations()
    aliasing()
    tuning()
