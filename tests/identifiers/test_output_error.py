import tracemalloc

import numpy as np
import pytest
from effort import on_seeds
from numpy.testing import assert_allclose
from scipy.optimize import least_squares
from scipy.signal import lfilter
from user_blocks import Backlash

from blocktap.blocks import (
    FIR,
    IIR,
    Envelope,
    GaussianNoise,
    Offset,
    Polynomial,
    Saturation,
    Static,
    Sum,
    Tanh,
    white,
)
from blocktap.graphs import Graph, hammerstein, lnl, series, wiener
from blocktap.identifiers import ARX, IdentificationWarning, OutputError, StaticCurve, normalise

U = white(2000, seed=0)


def duffing(b, a, cubic):
    loop = Graph("u", "y").add("e", Sum("+-"), "u", "fb").add("x", IIR(b, a), "e")
    return loop.add("fb", Polynomial([0, 0, 0, cubic]), "x").add("y", GaussianNoise(0.01), "x")


def test_the_minimum_is_scipys():
    def model(p):
        return np.tanh(lfilter(p[:2], [1, p[2]], U))

    y = model([1, 0.5, -0.6]) + white(2000, 0.1, seed=1)
    expected = least_squares(lambda p: model(p) - y, [0.5, 0, 0], xtol=1e-13, ftol=1e-13).x
    fit = OutputError(wiener(IIR([0.5, 0], [1, 0]), Tanh()), free="linear").fit(U, y)
    assert_allclose(list(fit.parameters_.values()), expected, atol=1e-5)
    assert fit.converged_
    assert fit.rmse_ == pytest.approx(np.sqrt(np.mean((fit.predict(U) - y) ** 2)))


def test_a_loop_is_recovered_and_keeps_its_delay():
    y = duffing([0, 0.2, 0.1], [1, -1.2, 0.5], 0.3).simulate(0.7 * U, seed=0)["y"]
    start = duffing([0, 0.1, 0], [1, -0.5, 0], 0)
    fit = OutputError(start, free=["x", "fb"], frozen="fb.coefficients[1]").fit(0.7 * U, y)
    assert fit.model_["x"].b[0] == 0
    assert_allclose(fit.model_["x"].a, [1, -1.2, 0.5], atol=0.01)
    assert_allclose(fit.model_["fb"].coefficients, [0, 0, 0, 0.3], atol=0.02)


def test_user_blocks_are_fitted_by_finite_differences():
    def plant(width, gain):
        return series(FIR([1, 0.5]), Backlash(width), Static(lambda x, c: np.sin(c[0] * x), [gain]))

    fit = OutputError(plant(0.2, 0.4), frozen="block1").fit(U, plant(0.7, 0.5).simulate(U)["y"])
    assert_allclose(list(fit.parameters_.values()), [0.7, 0.5], rtol=1e-6)


def test_frozen_and_bounded_parameters():
    y = hammerstein(Saturation(-0.5, 1), FIR([1, 0.5, 0.2])).simulate(U)["y"]
    start = hammerstein(Saturation(-1, 0.6), FIR([1, 0, 0]))
    bounds = {"linear.coefficients[2]": (None, 0.1)}
    model = OutputError(start, frozen="linear.coefficients[0]", bounds=bounds).fit(U, y).model_
    assert model["linear"].coefficients[[0, 2]].tolist() == [1, 0.1]
    assert model["static"].lower == pytest.approx(-0.5, abs=0.05)


@on_seeds(3, of=5)
def test_filters_stay_stable_and_an_unstable_start_is_mirrored(seed):
    u = white(2000, seed=seed)
    y = lfilter([1], [1, -1.002], u)
    fit = OutputError(series(linear=IIR([0.5], [1, -2]))).fit(u, y)
    assert 0.99 < fit.model_["linear"].poles()[0] < 1
    assert "edge of stability" in fit.stop_reason_


def test_records_that_start_in_motion_give_one_exact_model():
    plant = wiener(IIR([0.2, 0.1], [1, -1.5, 0.7]), Tanh())
    y = plant.simulate(U)["y"]
    cuts = [slice(100, 400), slice(700, 1200), slice(1500, 1650)]
    start = wiener(IIR([0.1, 0.1], [1, -1, 0.4]), Tanh())
    fit = OutputError(start, free="linear").fit([U[cut] for cut in cuts], [y[cut] for cut in cuts])
    assert_allclose(fit.model_["linear"].a, [1, -1.5, 0.7], atol=1e-8)
    assert_allclose(fit.predict(U[1700:], initial=y[1700:1750]), y[1700:], atol=1e-5)


def test_a_step_response_from_rest_is_enough():
    y = lfilter([0.3], [1, -0.8], np.ones(60)) + white(60, 1e-3, seed=0)
    fit = OutputError(series(linear=IIR([1], [1, -0.3]))).fit(np.ones(60), y)
    assert_allclose(list(fit.parameters_.values()), [0.3, -0.8], atol=2e-3)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_do_not_matter(unit):
    y = lfilter([1, 0.5], [1, -0.6], U)
    fit = OutputError(series(linear=IIR([0.3 * unit, 0], [1, 0]))).fit(U, unit * y)
    assert_allclose(fit.model_["linear"].b / unit, [1, 0.5], rtol=1e-7)


def test_complex_records():
    u = white(1000, dtype=complex, seed=0)
    y = wiener(FIR([1, 0.3j]), Envelope(Polynomial([1, 0.1j]))).simulate(u)["y"]
    fit = OutputError(wiener(FIR([1 + 0j, 0]), Envelope(Polynomial([1 + 0j, 0])))).fit(u, y)
    assert_allclose(fit.predict(u), y, atol=1e-8)


def test_two_inputs_and_two_outputs():
    def plant(g, h):
        graph = Graph(["a", "b"], ["p", "q"]).add("sum", Sum("++"), "p", "b")
        return graph.add("p", FIR(g), "a").add("q", FIR(h), "sum")

    u = U.reshape(-1, 2)
    y = np.column_stack(list(plant([1, 2], [3e6, 4e6]).simulate(u).values()))
    assert_allclose(OutputError(plant([2, 1], [1e6, 0])).fit(u, y).predict(u), y, rtol=1e-6)


def test_outputs_are_weighted_by_their_noise():
    def plant(g):
        return Graph("u", ["clean", "noisy"]).add("clean", FIR(g), "u").add("noisy", FIR([1e6]), "clean")

    lags, levels = np.column_stack([U, np.r_[0, U[:-1]]]), np.array([1e-3, 1])
    y = (lags @ [1, 0.5])[:, np.newaxis] + levels * white(4000, seed=1).reshape(-1, 2)
    expected = np.linalg.lstsq(lags, y @ levels**-2 / np.sum(levels**-2))[0]
    fit = OutputError(plant([2, 0]), free="clean").fit(U, y * [1, 1e6])
    assert_allclose(list(fit.parameters_.values()), expected, atol=1e-7)
    assert_allclose(fit.rmse_, [1e-3, 1e6], rtol=0.05)


def test_muted_noise_blocks_are_not_fitted():
    plant = Graph("u", "y").add("hum", GaussianNoise(1)).add("sum", Sum("++"), "u", "hum").add("g", FIR([1]), "sum")
    fit = OutputError(plant.add("y", GaussianNoise(1), "g")).fit(U, 2 * U + 1)
    assert list(fit.parameters_) == list(OutputError(fit).fit(U, U).parameters_) == ["g.coefficients[0]"]


def test_memory_does_not_grow_with_the_record():
    def peak(samples):
        u = white(samples, seed=0)
        y = lfilter([1, 0.5], [1, -0.6], u) + white(samples, 0.1, seed=1)
        tracemalloc.start()
        OutputError(series(linear=IIR([1, 0.4], [1, -0.5]))).fit(u, y)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(50_000)
    assert peak(1_000_000) < 1.5 * peak(100_000)


def test_failures_are_reported():
    y = wiener(FIR([1, 0.5]), Tanh()).simulate(U)["y"]
    with pytest.warns(IdentificationWarning, match="limit of 1 iterations"):
        OutputError(wiener(FIR([0.1, 0]), Tanh()), iterations=1).fit(U, y)
    with pytest.warns(IdentificationWarning, match=r"nothing about static\.lower"):
        OutputError(wiener(FIR([1, 0]), Saturation(50))).fit(U, y)
    with pytest.raises(ValueError, match=r"cannot start.*block"):
        OutputError(duffing([0, 5], [1, -0.5], 5)).fit(U, y)
    with pytest.raises(ValueError, match="did you mean 'linear'"):
        OutputError(wiener(FIR([1]), Tanh()), free=["linaer"])


def test_arx_is_exact_without_noise_in_any_units():
    y = lfilter([0, 1, 0.5], [1, -1.2, 0.5], U)
    fit = ARX(poles=2, length=2, delay=1).fit(U + 1000, 1e-6 * y - 3e-3)
    assert_allclose(fit.a_, [1, -1.2, 0.5], atol=1e-8)
    assert_allclose(fit.predict(U + 1000)[100:], 1e-6 * y[100:] - 3e-3, rtol=1e-8)


def test_static_curve_picks_its_form_and_stays_tame():
    cubic = StaticCurve().fit(U, U**3 + white(2000, 0.1, seed=1)).curve_
    assert_allclose(cubic.coefficients, [0, 0, 0, 1], atol=0.02)
    wavy = StaticCurve().fit(U + 1000, np.sin(3 * U) + white(2000, 0.05, seed=1))
    assert_allclose(wavy.predict([999, 1001.5]), np.sin([-3, 4.5]), atol=0.03)
    assert abs(wavy.predict([1020])[0]) < 200


def test_normalising_keeps_the_output_and_removes_the_ambiguity():
    def plant(gain):
        return lnl(IIR([gain, gain / 2], [1, -0.5]), Polynomial([1, 1 / gain, 0.3 / gain**2]), FIR([-2, 1]))

    first, second = normalise(plant(1), U + 2), normalise(plant(-3), U + 2)
    assert_allclose(first.simulate(U)["y"][60:], plant(1).simulate(U)["y"][60:], atol=1e-9)
    assert_allclose(first["static"].coefficients, second["static"].coefficients, atol=1e-12)
    assert first["linear2"].noise_gain() == pytest.approx(1)


@pytest.mark.parametrize("level", [30, 1e3, 1e6])
def test_start_that_lacks_the_outputs_level(level):
    u = white(2000, seed=0)
    y = level + np.tanh(lfilter([0.5], [1, -0.7], u))
    fit = OutputError(series(IIR([1], [1, -0.3]), Tanh(), Offset(0)), frozen="block2").fit(u, y)
    assert_allclose(fit.predict(u), y, rtol=0, atol=1e-6)


def test_useless_fit_is_not_returned_in_silence():
    with pytest.warns(IdentificationWarning, match="hardly better"):
        OutputError(series(FIR([1, 0]))).fit(white(500, seed=0), white(500, seed=1))
