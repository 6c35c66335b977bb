"""The short cuts that are taken for speed give what the plain way gives."""

import math
import pickle
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from blocktap.blocks import (
    FIR,
    IIR,
    Delay,
    Gain,
    GaussianNoise,
    PiecewiseLinear,
    Polynomial,
    Rapp,
    Rescaled,
    Saturation,
    Static,
    Tanh,
    white,
)
from blocktap.blocks.static import elementary
from blocktap.graphs import Graph, feedback, series

U = white(30_000, seed=0)
LONG = white(50_000, seed=3)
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


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_high_order_recursion_in_chunks_shorter_than_its_past(dtype):
    u, a = white(300, dtype=dtype, seed=0), np.append(1, 0.02 * white(40, dtype=dtype, seed=1))
    stream = series(IIR([1], a)).stream()
    y = np.concatenate([stream.push(chunk)["y"] for chunk in np.split(u, [1, 1, 30, 100, 101, 140])])
    assert_allclose(y, signal.lfilter([1], a, u), atol=1e-12)


@pytest.mark.parametrize("is_even", [False, True])
@pytest.mark.parametrize("count", [2, 3, 14, 65, 66, 1000])
def test_the_interval_is_found_among_any_number_of_knots(count, is_even):
    knots, values = np.linspace(-1, 2, count) if is_even else np.sort(white(count, seed=1)), white(count, seed=2)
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


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("place", [0, 20_000, 49_999])
@pytest.mark.parametrize(
    "block",
    [
        *(Saturation(), Gain(0), Tanh(), Delay(1000), Delay(60_000), FIR([0, 0, 1, 0]), GaussianNoise()),
        pytest.param(series(Saturation(), Gain(2)), id="two"),
    ],
    ids=repr,
)
def test_a_lone_block_refuses_bad_input_that_its_output_would_hide(block, place, bad):
    u = LONG.copy()
    u[place] = bad
    stream = series(block).stream()
    stream.push(LONG[:10])
    before = pickle.dumps(stream)
    for run in (series(block).simulate, stream.push):
        with pytest.raises(ValueError, match=f"input 'u' is .* at sample {place}:"):
            run(u)
    assert pickle.dumps(stream) == before


def test_a_lone_block_tells_its_own_overflow_from_large_input():
    u = np.array([1.0, 1.5e308, 1.7e308])
    assert_array_equal(series(Gain(1)).simulate(u)["y"], u)
    with pytest.raises(ValueError, match="became NaN or infinite at sample 2"):
        series(Gain(1.1)).simulate(u)


def test_an_input_that_no_block_reads_is_checked_too():
    with pytest.raises(ValueError, match="input 'v' is NaN"):
        Graph(["u", "v"]).add("y", Gain(2), "u").simulate({"u": [1, 2], "v": [1, np.nan]})


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("h", [[1], [0, 0, 1], [0, 1, 0.5, -2], np.eye(5001)[-1]], ids=len)
def test_a_long_chunk_is_its_own_past(h, dtype):
    u = white(40_000, dtype=dtype, seed=0)
    for block in [FIR(h), *[Delay(len(h) - 1)] * int(np.count_nonzero(h) == 1)]:
        stream = series(block).stream()
        y = np.concatenate([stream.push(chunk)["y"] for chunk in np.split(u, [3, 12_000, 21_000])])
        assert_allclose(y, signal.fftconvolve(u, h)[: len(u)], atol=1e-12)


def test_every_tap_has_an_array_of_its_own():
    graph = Graph("u", {"a": "y", "b": "y", "c": "u"}).add("y", lambda x: x, "u")
    for u in (LONG, LONG[:0]):
        arrays = [u, *graph.simulate(u, taps="y").values()]
        assert all(np.array_equal(array, u) for array in arrays)
        assert not any(np.shares_memory(*pair) for pair in combinations(arrays, 2))


def test_a_tap_that_is_complex_for_a_while_keeps_all_its_samples():
    graph = series(y=Gain(2)).switch("y", Static(lambda x: 1j * x), 10).switch("y", Gain(3), 20)
    assert_array_equal(graph.simulate(U[:30])["y"], np.repeat([2, 1j, 3], 10) * U[:30])


def test_a_long_run_of_a_polynomial_has_the_bits_of_a_short_one():
    graph = series(Polynomial([0.1, 1, -0.3, 0.02], limits=(-2, 2)))
    assert_array_equal(graph.simulate(LONG)["y"][:5000], graph.simulate(LONG[:5000])["y"])


def test_a_rescaled_function_gets_chunks_that_it_may_overwrite():
    def halved(x):
        x[x > 0] /= 2
        return x

    u = U.copy()
    assert_allclose(Rescaled(Static(halved), [2, 1, 3, 4])(u), 3 * halved(2 * U + 1) + 4)
    assert_array_equal(u, U)


@pytest.mark.parametrize(
    ("ours", "reference", "x"),
    [
        (elementary.decay, lambda x: np.exp(-x), np.geomspace(1e-20, 707, 3000)),
        (elementary.exp, np.exp, np.linspace(-707, 708.9, 3000)),
        (elementary.log, np.log, np.append(np.geomspace(1e-307, 1e308, 1500), np.linspace(0.5, 2, 1500))),
    ],
)
def test_elementary_functions_to_the_last_places(ours, reference, x):
    assert_allclose([ours(value) for value in x], reference(x), rtol=2.5 * 2.0**-52, atol=0)


def test_rapp_from_silence_to_the_largest_drive():
    x = np.array([0, 1e-310, 1e-150, 1, 1e150])
    assert_allclose(Rapp(smoothness=1.5)(x), [0, 1e-310, 1e-150, 0.5 ** (1 / 3), 1], rtol=1e-14)
    assert_allclose(Rapp(saturation=1e200, smoothness=1.5)(1e200), 1e200 * 0.5 ** (1 / 3), rtol=1e-14)
