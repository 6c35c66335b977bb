"""The speed of the online identifiers beside padasip, and what attaching them costs.

python benchmarks/online.py
"""

from timing import rate, row, seconds, table

# isort: split
import numpy as np
import padasip
from scipy.linalg import toeplitz
from scipy.signal import cheby1, cheby2, lfilter

from blocktap.blocks import FIR, IIR, GaussianNoise, Polynomial, Tanh
from blocktap.graphs import Graph, lnl, wiener
from blocktap.identifiers import LyapunovWiener, RecursiveOutputError, Wilcoxon

PEER_SAMPLES = 3000
FIRST, SECOND = IIR(*cheby1(3, 0.5, 0.3)), IIR(*cheby2(3, 40, 0.5))


def nlms(length):
    return padasip.filters.FilterNLMS(length, mu=0.5, eps=1e-3, w="zeros")


def rls(length):
    return padasip.filters.FilterRLS(length, mu=0.999, eps=0.1, w="zeros")


def measure(identifier, plant, u, peer, length):
    y = plant.simulate(u, seed=0)["y"]
    graph = Graph(["u", "y"], ()).attach(identifier, "u", "y")
    arrays = len(u) / seconds(lambda: identifier.fit(u, y), 1.5)
    attached = len(u) / seconds(lambda: graph.simulate({"u": u, "y": y}), 1.5)
    regressors = toeplitz(u[:PEER_SAMPLES], np.zeros(length))
    theirs = PEER_SAMPLES / seconds(lambda: peer(length).run(y[:PEER_SAMPLES], regressors))
    return rate(arrays), f"{peer.__name__.upper()} {rate(theirs)}", arrays / theirs, f"{arrays / attached - 1:.0%}"


def main():
    u = np.random.default_rng(0).standard_normal(300_000)
    coloured, noise = lfilter([0.44], [1, -0.9], u), GaussianNoise(0.01)
    channel = wiener(FIR(0.9 ** np.arange(17) / 3), Tanh(), noise)
    sandwich = lnl(FIRST, Tanh(), SECOND, noise)
    long_filter = wiener(FIR(np.eye(24)[0]), Polynomial(np.eye(6)[1]))
    short_filters = lnl(IIR(np.r_[FIRST.b, 0, 0], np.r_[FIRST.a, 0, 0]), Polynomial(np.eye(8)[1]), sixth_order(SECOND))
    cases = {
        "Wilcoxon(17)": (Wilcoxon(17), channel, u, nlms, 17, "20"),
        "Wilcoxon(17), coloured input": (Wilcoxon(17), channel, coloured, nlms, 17, "20"),
        "LyapunovWiener(17)": (LyapunovWiener(17), channel, u, nlms, 17, "none"),
        "RecursiveOutputError, Wiener, 30": (RecursiveOutputError(long_filter, forgetting=0.999), channel, u, rls, 30, "10"),
        "RecursiveOutputError, L-N-L, 30": (RecursiveOutputError(short_filters, forgetting=0.999), sandwich, u, rls, 30, "10"),
    }
    table("Identifier", "Samples/s", "padasip", "Ratio", "Cost of attaching", "Targets")
    for name, (*case, target) in cases.items():
        row(name, *measure(*case), f"ratio {target}; attaching 20%")


def sixth_order(block):
    return IIR(np.r_[block.b, 0, 0], np.r_[block.a, 0, 0])


if __name__ == "__main__":
    main()
