"""Kernel regression beside statsmodels, kernel density beside KDEpy, and every method on 10⁶ samples.

python benchmarks/kernel_methods.py
"""

from timing import row, seconds, table

# isort: split
import time
import tracemalloc
from functools import partial

import numpy as np
from KDEpy import FFTKDE
from scipy.stats import norm
from statsmodels.nonparametric.kernel_regression import KernelReg

from blocktap.blocks import FIR, GaussianNoise, Polynomial, Tanh
from blocktap.graphs import hammerstein, lnl, nln, series, wiener
from blocktap.identifiers import (
    KernelDensity,
    KernelRegression,
    NonparametricHammerstein,
    NonparametricLNL,
    NonparametricNLN,
    NonparametricWiener,
    OnlineRegression,
    SeriesRegression,
)

MILLION = 10**6


def curve(x):
    return np.sin(3 * x) + x + x**2 / 2


def timed(call):
    """The time of one call, and its result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def compare(job, ours, peer, error, target):
    """A row for two (time, estimate) pairs."""
    row(job, 1e3 * ours[0], 1e3 * peer[0], f"{peer[0] / ours[0]:.4g}", target, error(ours[1]), error(peer[1]))


def regression():
    random = np.random.default_rng(0)
    x, grid = random.uniform(-1, 1, 5000), np.linspace(-0.9, 0.9, 181)
    y = curve(x) + 0.3 * random.standard_normal(len(x))

    def ours():
        return KernelRegression().fit(x, y).predict(grid)

    def error(estimate):
        return np.sqrt(np.mean((estimate - curve(grid)) ** 2))

    first, estimate = timed(ours)
    peer = timed(lambda: KernelReg(y, x, "c", bw="cv_ls", rng=0).fit(grid)[0])
    compare("Cross-validated regression, N = 5000", (seconds(ours), estimate), peer, error, "500, error no larger")
    return first


def density():
    random = np.random.default_rng(0)
    x = random.choice([-1, 1], MILLION) + 0.5 * random.standard_normal(MILLION)
    grid = np.linspace(-4.5, 4.5, 1024)

    def ours(bandwidth):
        return KernelDensity(bandwidth).fit(x).pdf(grid)

    def peer(bandwidth):
        return FFTKDE(bw=bandwidth).fit(x).evaluate(grid)

    def error(estimate):
        return np.sqrt(np.mean((estimate - (norm.pdf(grid, -1, 0.5) + norm.pdf(grid, 1, 0.5)) / 2) ** 2))

    for job, mine, theirs, target in [
        ("fixed bandwidth", 0.04, 0.04, 1),
        ("cross-validation against Silverman's rule", None, "silverman", 2),
        ("cross-validation against improved Sheather-Jones", None, "ISJ", 2),
    ]:
        calls = partial(ours, mine), partial(peer, theirs)
        compare(f"Density, N = 10⁶, {job}", *((seconds(call), call()) for call in calls), error, target)


def long_records():
    random, bend, noise = np.random.default_rng(0), Polynomial([0, 0.6, 0.4]), GaussianNoise(0.05)
    u, linear = random.uniform(-1, 1, MILLION), FIR([1, 0.6, 0.3])
    then_binary = np.append(u[:900_000], random.choice([-0.7, 1], 100_000))
    for identifier, plant, inputs in [
        (KernelRegression(), series(bend, noise), u),
        (SeriesRegression(), series(bend, noise), u),
        (OnlineRegression(), series(bend, noise), u),
        (NonparametricHammerstein(3), hammerstein(bend, linear, noise), u),
        (NonparametricWiener(3), wiener(linear, Tanh(), noise), u),
        (NonparametricLNL(), lnl(FIR([1, 0.5]), Tanh(), FIR([1, -0.4]), noise), u),
        (NonparametricNLN(3), nln(bend, linear, Tanh(width=2), noise), then_binary),
    ]:
        y = plant.simulate(inputs, seed=0)["y"]
        tracemalloc.start()
        taken, model = timed(lambda: identifier.fit(inputs, y).model_)  # noqa: B023
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        row(type(identifier).__name__, taken, round(peak / 1e6), (y - model.simulate(inputs)["y"]).std())


if __name__ == "__main__":
    table("Job", "blocktap, ms", "Peer, ms", "Times faster", "Target", "RMS error", "Peer's")
    first = regression()
    density()
    print(f"\nThe first regression of a process, with compiling, took {first:.2g} s.")
    table("N = 10⁶, with compiling", "Seconds (target: a few)", "Peak MB (target: 1000)", "Residual (noise: 0.05)")
    long_records()
