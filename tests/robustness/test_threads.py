"""Threads may share a graph that has no identifier attached, from its very first run."""

import math
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from blocktap.blocks import FIR, IIR, Drift, Gain, GaussianNoise, Polynomial, StateSpace, Static, Tanh, white
from blocktap.graphs import feedback, series, wiener
from blocktap.identifiers import RLS, OutputError

THREADS = 4


def graph():
    return series(
        loop=feedback(IIR([0, 0.2, 0.1], [1, -1.2, 0.5]), Polynomial([0, 0, 0, 0.3])),
        long=FIR(0.99 ** np.arange(400) / 50),
        own=Static(math.atan),
        space=StateSpace([[0.5, 0.1], [0, 0.2]], [1, 1], [1, -1]),
        fading=Drift(Gain(1), Gain(0.5), 100, 900),
        noise=GaussianNoise(0.1),
    ).switch("long", FIR([1, 1]), at=20_000)


def simulated(shared, seed):
    lengths = np.roll([10, 3000, 40_000], seed)  # each takes another path through the scheduler
    return np.concatenate([shared.simulate(white(n, 0.3, seed=seed), seed=seed)["y"] for n in lengths])


def streamed(shared, seed):
    stream = shared.stream(seed=seed)
    return np.concatenate([stream.push(chunk)["y"] for chunk in np.split(white(3000, 0.3, seed=seed), 60)])


def learned(shared, seed):
    u = white(500, seed=seed)
    y = shared.simulate(u, seed=seed)["y"]
    return np.concatenate([OutputError(shared).fit(u, y).predict(u), RLS(3).fit(u, y).coefficients_])


@pytest.fixture
def frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


@pytest.mark.usefixtures("frequent_switches")
@pytest.mark.parametrize(
    ("make", "job"),
    [(graph, simulated), (graph, streamed), (lambda: wiener(FIR([1, 0.5]), Tanh(), GaussianNoise(0.01)), learned)],
)
def test_threads_get_what_one_thread_does(make, job):
    shared, start = make(), Barrier(THREADS)

    def work(seed):
        start.wait()
        return job(shared, seed)

    with ThreadPoolExecutor(THREADS) as pool:
        results = list(pool.map(work, range(THREADS)))
    for seed, result in enumerate(results):
        assert_array_equal(result, job(make(), seed))
    assert shared == make()
