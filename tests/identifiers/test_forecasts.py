"""Forecasts, against the best that is possible for plants whose noise is known."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from blocktap.blocks import FIR, IIR, Tanh, steps, white
from blocktap.graphs import Graph, load, series, wiener
from blocktap.identifiers import RLS, Identifier, OutputError, validate

PLANT, POLE, NOISE = wiener(IIR([0, 0.5], [1, -0.8]), Tanh(2)), 0.95, 0.05


class Given(Identifier):
    """A fit that ends at the graph that it is given."""

    accepts_complex = True

    def __init__(self, graph):
        self.graph = graph

    def _channels(self):
        return self.graph.inputs, self.graph.outputs

    def _fit(self, records):
        self.model_ = self.graph


def record(seed, samples=3000):
    u = white(samples, seed=seed)
    return u, PLANT.simulate(u)["y"] + lfilter([1], [1, -POLE], white(samples, NOISE, seed=seed + 100))


def rms(error):
    return np.sqrt(np.nanmean(np.abs(error) ** 2, axis=0))


@pytest.fixture(scope="module")
def fit():
    return OutputError(PLANT).fit(*record(0))


U, Y = record(1)


@pytest.mark.parametrize("ahead", [1, 5, 200])
def test_the_error_is_that_of_the_true_noise_model(fit, ahead):
    clean = PLANT.simulate(U)["y"]
    best = clean[ahead:] + POLE**ahead * (Y - clean)[:-ahead]
    assert rms((Y - fit.forecast(U, Y, ahead))[ahead:]) < 1.08 * rms(Y[ahead:] - best)


@pytest.mark.parametrize("ahead", [1, 7])
def test_no_forecast_reads_an_output_that_is_too_new_or_a_later_input(fit, ahead):
    later = np.arange(len(U)) >= 500
    expected = fit.forecast(U, Y, ahead)
    changed = fit.forecast(U + np.roll(later, ahead) * later, Y + later, ahead)
    assert_array_equal(changed[: 500 + ahead], expected[: 500 + ahead])
    assert changed[500 + ahead] != expected[500 + ahead]


def test_a_soft_sensor_gives_the_same_through_gaps_pickles_and_refusals(fit):
    y = np.where(np.arange(200) % 7 < 2, np.nan, Y[:200])
    sensor, found = fit.forecaster(steps=3), []
    for k in range(200):
        if k == 90:
            sensor = pickle.loads(pickle.dumps(sensor))
            for bad in [(np.nan, 0), (0, np.inf), ([1, 2], 0)]:
                with pytest.raises(ValueError, match="put"):
                    sensor.step(*bad)
        found.append(sensor.step(U[k], y[k - 3] if k >= 3 else None))
    assert_allclose(found, fit.forecast(U[:200], y, 3), rtol=1e-9)


def test_rare_measurements_remove_a_bias_and_an_unmeasured_future_follows_the_model(fit):
    clean = PLANT.simulate(U)["y"]
    rare = np.where(np.arange(len(U)) % 25 == 0, clean + 3, np.nan)
    assert rms((fit.forecast(U, rare) - clean - 3)[300:]) < 0.05
    future = fit.forecast(U, np.where(np.arange(len(U)) < 1000, Y, np.nan))
    assert rms((future - clean)[1100:]) < 0.05


@pytest.mark.parametrize(("gain", "level"), [(1, 0), (1e-9, 0), (1e6, 1e10)])
def test_a_wrong_model_in_any_units_does_as_well_as_arx(gain, level):
    u, e = white(4000, seed=0), white(4000, 0.01, seed=1)
    y = level + gain * lfilter([1], [1, -1.9, 0.95], np.roll(u, 1) + e)
    wrong = Given(series(Tanh(gain))).fit(u[:2000], y[:2000])
    assert rms((y[2000:] - wrong.forecast(u[2000:], y[2000:]))[20:]) < 1.05 * gain * 0.01


def test_a_plant_that_has_changed_is_followed_as_well_as_by_its_last_output(fit):
    y = 50 + np.cumsum(white(len(U), 0.01, seed=5))
    assert rms((y - fit.forecast(U, y))[20:]) < 1.01 * rms(np.diff(y))


def test_an_unstable_plant_is_forecast_and_validated_without_its_free_run():
    r, e = steps(6000, [-1, 1], hold=40, seed=0), white(6000, 0.01, seed=1)
    y = lfilter([1], [1, -0.7], np.append(0, 0.5 * r[:-1]) + e)
    u = r - y
    unstable = Given(series(IIR([0, 0.5], [1, -1.2]))).fit(u[:1000], y[:1000])
    result = validate(unstable, u[1000:], y[1000:], y[1000:1020], steps=1)
    assert result.rmse == pytest.approx(0.01, rel=0.05)


def test_complex_outputs_share_their_noise():
    graph = Graph(["a", "b"], ["y", "z"]).add("y", FIR([1j, 0.5]), "a").add("z", FIR([0, 2]), "b")
    u, e = (white(8000, seed=seed).view(complex).reshape(-1, 2) for seed in (0, 1))
    y = np.column_stack(list(graph.simulate(u).values()))
    y += np.column_stack([e[:, 0], 1j * np.roll(e[:, 0], 1) + 0.01 * e[:, 1]])
    both = Given(graph).fit(u[:1000], y[:1000])
    first, second = both.forecast([u[1000:], u[:50]], [y[1000:], y[:50]])
    assert_allclose(rms((y[1000:] - first)[20:]), np.sqrt(2) * np.array([1, 0.01]), rtol=0.1)
    assert second.shape == (50, 2)


def test_validate_scores_the_forecast_and_a_saved_fit_makes_the_same(fit, tmp_path):
    expected = fit.forecast(U, Y, 4)
    result = validate(fit, U, Y, steps=4)
    assert result.rmse == pytest.approx(rms((Y - expected)[4:]))
    assert f"{rms(Y[4:] - Y[:-4]):.4g}" in str(result)
    fit.save(tmp_path / "fit.json")
    assert_array_equal(load(tmp_path / "fit.json").forecast(U, Y, 4), expected)


def test_an_online_identifier_forecasts_from_its_present_model():
    y, rls = lfilter([1, 0.5], 1, U), RLS(2)
    for gain in (1, -3):
        rls.fit(U, gain * y)
        assert rms((rls.forecast(U, gain * y + 2) - gain * y - 2)[5:]) < 1e-3


def test_the_measured_tanks_are_forecast_better_than_by_arx(measured):
    table = np.genfromtxt(measured("cascaded_tanks/dataBenchmark.csv"), delimiter=",", names=True)
    u, y, u_test, y_test = (table[name] for name in ("uEst", "yEst", "uVal", "yVal"))

    def past(u, y):
        return np.column_stack([np.ones(len(u)), *(np.roll(x, lag) for x in (u, y) for lag in range(1, 6))])[50:]

    arx = past(u_test, y_test) @ np.linalg.lstsq(past(u, y), y[50:])[0]
    with warnings.catch_warnings(action="ignore"):
        rough = OutputError(series(IIR([0, 0.05], [1, -0.97]))).fit(u, y)
    assert rms((y_test - rough.forecast(u_test, y_test))[50:]) < 1.05 * rms(y_test[50:] - arx)
