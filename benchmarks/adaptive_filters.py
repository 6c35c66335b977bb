"""LMS, NLMS and RLS beside padasip and pyroomacoustics.

python benchmarks/adaptive_filters.py
"""

from timing import rate, row, seconds, table

# isort: split
import numpy as np
import padasip
from pyroomacoustics import adaptive
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from blocktap.graphs import Graph
from blocktap.identifiers import LMS, NLMS, RLS

PEER_SAMPLES = 3000
FILTERS = {
    "LMS": (
        lambda n: LMS(n, 0.005),
        lambda n: padasip.filters.FilterLMS(n, mu=0.005, w="zeros"),
        lambda n: adaptive.BlockLMS(n, mu=0.005, L=1),
        "30",
    ),
    "NLMS": (
        lambda n: NLMS(n, 0.5, 1e-3),
        lambda n: padasip.filters.FilterNLMS(n, mu=0.5, eps=1e-3, w="zeros"),
        lambda n: adaptive.NLMS(n, mu=0.5),
        "30",
    ),
    "RLS": (
        lambda n: RLS(n, 0.999, 0.1),
        lambda n: padasip.filters.FilterRLS(n, mu=0.999, eps=0.1, w="zeros"),
        lambda n: adaptive.RLS(n, lmbd=0.999, delta=0.1, dtype=np.float64),
        "20 / 8",
    ),
}


def one_at_a_time(update, inputs, outputs):
    for x, y in zip(inputs, outputs, strict=True):
        update(x, y)


def measure(ours, first_peer, second_peer, length):
    u, noise = np.random.default_rng(0).standard_normal((2, 200_000))
    y = lfilter(0.9 ** np.arange(length), 1, u) + 0.01 * noise
    short = u[:PEER_SAMPLES].tolist(), y[:PEER_SAMPLES].tolist()
    regressors = toeplitz(short[0], np.zeros(length))
    first, second = first_peer(length), second_peer(length)
    first.run(np.array(short[1]), regressors)
    one_at_a_time(second.update, *short)
    for peer in (first, second):
        np.testing.assert_allclose(ours(length).fit(*short).coefficients_, peer.w, atol=5e-3)
    arrays = len(u) / seconds(lambda: ours(length).fit(u, y))
    graph = Graph(["u", "y"], ()).attach(ours(length), "u", "y")
    attached = len(u) / seconds(lambda: graph.simulate({"u": u, "y": y}))
    peer = PEER_SAMPLES / min(
        seconds(lambda: first_peer(length).run(np.array(short[1]), regressors)),
        seconds(lambda: one_at_a_time(second_peer(length).update, *short)),
    )
    single = seconds(lambda: one_at_a_time(ours(length).update, *short))
    peer_single = seconds(lambda: one_at_a_time(first_peer(length).adapt, short[1], regressors))
    return rate(arrays), rate(peer), arrays / peer, f"{arrays / attached - 1:.0%}", peer_single / single


def main():
    table(
        "Filter",
        "Length",
        "Samples/s",
        "Faster peer",
        "Ratio",
        "Cost of attaching",
        "`update` over padasip",
        "Target",
    )
    for name, (*kinds, target) in FILTERS.items():
        for length in (17, 64):
            row(name, length, *measure(*kinds, length), f"{target}; `update` 2")


if __name__ == "__main__":
    main()
