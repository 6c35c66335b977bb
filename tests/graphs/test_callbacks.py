"""A user's code that is not compiled is called as Python from a compiled loop."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from blocktap.blocks import Block, Delay, Static, white
from blocktap.graphs import feedback, series
from blocktap.identifiers import OutputError

U = white(10_000, seed=0)


def uncompilable(function):
    return partial(function)


def loop(function):
    return feedback(Delay(1), Static(uncompilable(function)))


def by_scipy(gain, u=U):
    return signal.lfilter([0, 1], [1, gain], u)


@pytest.mark.parametrize("samples", [100, 10_000, 50_000])
def test_each_function_is_called_once_a_sample_and_with_numpy_numbers(samples):
    u, seen = white(samples, seed=1), []

    def halved(x):
        seen.append(type(x))
        return 0.5 * x

    assert_allclose(loop(halved).simulate(u)["y"], by_scipy(0.5, u), atol=1e-12)
    assert seen == [np.float64] * samples


def test_threads_keep_to_their_own_functions():
    gains = [0.1, -0.5, 0.7]
    with ThreadPoolExecutor(3) as pool:
        outputs = list(pool.map(lambda gain: loop(lambda x: gain * x).simulate(U)["y"], gains))
    assert_allclose(outputs, [by_scipy(gain) for gain in gains], atol=1e-12)


def test_a_function_may_make_the_loop_complex():
    assert_allclose(loop(lambda x: 0.5j * x).simulate(U)["y"], by_scipy(0.5j), atol=1e-12)


def test_an_error_of_the_function_reaches_the_caller_and_a_division_by_zero_names_the_block():
    with pytest.raises(KeyError, match="absent"):
        loop(lambda x: {}["absent"] if x > 2 else 0).simulate(U)
    with pytest.raises(ValueError, match="became NaN or infinite at sample 0"):
        loop(lambda x: 1 / x).simulate(U)


class Leak(Block):
    pole: float
    states = 1

    @staticmethod
    def output(p, s, x):
        return PRODUCT(1, x) + s[0]

    @staticmethod
    def advance(p, s, x, y):
        s[:] = PRODUCT(p, y)


PRODUCT = uncompilable(np.multiply)


@pytest.mark.thorough
def test_a_block_with_state_runs_and_is_fitted():
    y = signal.lfilter([1], [1, -0.6], U)
    assert_allclose(series(Leak(0.6)).simulate(U)["y"], y, atol=1e-12)
    fit = OutputError(series(leak=Leak(0.5))).fit(U[:2500], y[:2500])
    assert fit.model_["leak"].pole == pytest.approx(0.6, abs=1e-6)
