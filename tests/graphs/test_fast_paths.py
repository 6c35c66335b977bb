"""The short cuts that are taken for speed give what the plain way gives."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from blocktap.blocks import FIR, IIR, Delay, PiecewiseLinear, Static, white
from blocktap.graphs import feedback, series

U = white(30_000, seed=0)
TABLE = np.array([0.5])


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(("length", "delay"), [(45, 0), (171, 3), (513, 0), (5000, 700)])
def test_a_long_filter_in_uneven_chunks(length, delay, dtype):
    u, h = white(30_000, dtype=dtype, seed=0), np.append(np.zeros(delay), white(length, dtype=dtype, seed=1))
    stream = series(FIR(h)).stream()
    y = np.concatenate([stream.push(chunk)["y"] for chunk in np.split(u, [3, 515, 16_899])])
    assert_allclose(y, signal.fftconvolve(u, h)[: len(u)], atol=1e-10)


def test_a_long_run_of_a_high_order_recursion():
    u, a = white(40_000, seed=0), np.append(1, 0.02 * np.cos(np.arange(40)))
    assert_allclose(series(IIR([1, 0.5], a)).simulate(u)["y"], signal.lfilter([1, 0.5], a, u), atol=1e-12)


@pytest.mark.parametrize("count", [2, 3, 65, 66, 1000])
def test_the_interval_is_found_among_any_number_of_knots(count):
    knots, values = np.sort(white(count, seed=1)), white(count, seed=2)
    x = np.concatenate([knots, np.linspace(knots[0], knots[-1], 5000)])
    assert_allclose(PiecewiseLinear(knots, values)(x), np.interp(x, knots, values), atol=1e-9)


def test_a_compiled_function_sees_an_array_changed_in_place(monkeypatch):
    monkeypatch.setitem(globals(), "TABLE", TABLE.copy())
    block = Static(lambda x: TABLE[0] * math.copysign(x, x))
    loop = feedback(Delay(1), block)
    for gain in (0.5, -0.25):
        TABLE[0] = gain
        assert_allclose(block(U), gain * U)
        assert_allclose(loop.simulate(U)["y"], signal.lfilter([0, 1], [1, gain], U), atol=1e-12)


def test_an_error_in_a_compiled_function_is_raised_and_spoils_no_later_call():
    block = Static(lambda x: TABLE[math.floor(x)])
    with pytest.raises(IndexError):
        block([0.0, 5.0])
    assert_allclose(block([0.0, 0.5]), [0.5, 0.5])
