"""The speed of the online identifiers beside padasip, what attaching them costs, and how well they start themselves.

python benchmarks/online.py [--plants 8] [--first-seed 10000]

Each plant with new kinds of block costs a compilation the first time, and so do the cases of the first table.
"""

import argparse
import warnings

from timing import rate, row, seconds, table

# isort: split
import numpy as np
import padasip
from measured import FOLDER, wiener_hammerstein
from plants import Tier, random_plant
from scipy.linalg import toeplitz
from scipy.signal import cheby1, cheby2, lfilter

from blocktap.blocks import FIR, IIR, GaussianNoise, Polynomial, Tanh
from blocktap.graphs import Graph, lnl, wiener
from blocktap.identifiers import LyapunovWiener, RecursiveOutputError, Wilcoxon, identify

PEER_SAMPLES = 3000
FIRST, SECOND = IIR(*cheby1(3, 0.5, 0.3)), IIR(*cheby2(3, 40, 0.5))


def nlms(length):
    return padasip.filters.FilterNLMS(length, mu=0.5, eps=1e-3, w="zeros")


def rls(length):
    return padasip.filters.FilterRLS(length, mu=0.999, eps=0.1, w="zeros")


def measure(identifier, plant, u, peer, length):
    y = plant.simulate(u, seed=0)["y"]
    graph = Graph(["u", "y"], ()).attach(identifier, "u", "y")
    arrays = len(u) / seconds(lambda: identifier.fit(u, y), 1.0)
    attached = len(u) / seconds(lambda: graph.simulate({"u": u, "y": y}), 1.0)
    regressors = toeplitz(u[:PEER_SAMPLES], np.zeros(length))
    theirs = PEER_SAMPLES / seconds(lambda: peer(length).run(y[:PEER_SAMPLES], regressors))
    return rate(arrays), f"{peer.__name__.upper()} {rate(theirs)}", arrays / theirs, f"{arrays / attached - 1:.0%}"


def fifth_order(block):
    return IIR(np.r_[block.b, 0, 0], np.r_[block.a, 0, 0])


def speeds():
    u = np.random.default_rng(0).standard_normal(200_000)
    coloured, noise = lfilter([0.44], [1, -0.9], u), GaussianNoise(0.01)
    channel = wiener(FIR(0.9 ** np.arange(17) / 3), Tanh(), noise)
    sandwich = lnl(FIRST, Tanh(), SECOND, noise)
    long_filter = wiener(FIR(np.eye(24)[0]), Polynomial(np.eye(6)[1]))
    short_filters = lnl(fifth_order(FIRST), Polynomial(np.eye(8)[1]), fifth_order(SECOND))
    one, two = (RecursiveOutputError(graph, forgetting=0.999) for graph in (long_filter, short_filters))
    cases = {
        "Wilcoxon(17)": (Wilcoxon(17), channel, u, nlms, 17, "20"),
        "Wilcoxon(17), coloured input": (Wilcoxon(17), channel, coloured, nlms, 17, "20"),
        "LyapunovWiener(17)": (LyapunovWiener(17), channel, u, nlms, 17, "none"),
        "RecursiveOutputError, Wiener, 30 parameters": (one, channel, u, rls, 30, "10"),
        "RecursiveOutputError, L-N-L, 30 parameters": (two, sandwich, u, rls, 30, "10"),
    }
    table("Identifier", "Samples/s", "padasip", "Ratio", "Cost of attaching", "Targets")
    for name, (*case, target) in cases.items():
        row(name, *measure(*case), f"ratio {target}; attaching 20%")


def self_started_error(seed):
    plant = random_plant(seed, Tier(samples=8000))
    return plant.error(RecursiveOutputError(plant.structure).fit(plant.u, plant.y).predict(plant.u_test))


def accuracy(seeds):
    table("RecursiveOutputError from a structure's name", "Result", "Target")
    errors = np.array([self_started_error(seed) for seed in seeds])
    found = f"{np.mean(errors < 1):.0%}, median error {np.median(errors):.2f}"
    row(f"{len(seeds)} random plants within one noise standard deviation", found, "90%")
    if FOLDER.exists():
        training, test = wiener_hammerstein()
        online, batch = test.rmse(RecursiveOutputError("lnl").fit(*training)), test.rmse(identify(*training, "lnl"))
        row("Wiener-Hammerstein, one pass", f"{1e3 * online:.3f} mV", f"{2e3 * batch:.3f} mV, twice identify's")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--plants", type=int, default=8)
    parser.add_argument("--first-seed", type=int, default=10_000, help="development used seeds under 1000")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    speeds()
    accuracy(range(options.first_seed, options.first_seed + options.plants))


if __name__ == "__main__":
    main()
