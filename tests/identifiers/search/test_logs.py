"""`identify(u, y)` on step tests as loggers and sensors leave them."""

import numpy as np
import pytest
from effort import on_seeds
from everyday_plants import Lags
from scipy.signal import lfilter

from blocktap.blocks import IIR, ColouredNoise, GaussianNoise, Polynomial, Spline, white
from blocktap.graphs import hammerstein
from blocktap.identifiers import identify
from blocktap.identifiers.core.whitening import Whitener
from blocktap.identifiers.curves.bases import spline_over
from blocktap.identifiers.curves.tails import levelled

PLANT = Lags((12.0,), 4)
STEPS = np.repeat([0, 0.6, 0.2, 0.5, -0.3, 0.1, -0.4], [20, 70, 80, 65, 90, 70, 75])
WIDER = np.repeat([0, 0.9, -0.9, 0.4, -0.2], 80)


def noise(samples, seed=0):
    return np.random.default_rng(seed).standard_normal(samples)


def measured(y, seed=0):
    return y + 0.005 * noise(len(y), seed)


def within(fit, u, y):
    return np.linalg.norm(fit.predict(u) - y) / np.linalg.norm(y)


@pytest.mark.parametrize(("at", "value"), [([55, 300], -99), ([120], -5), (slice(200, 204), 9999), ([0], 50)])
def test_a_glitch_of_the_input_is_no_curve(at, value):
    logged = STEPS.copy()
    logged[at] = value
    fit = identify(logged, measured(PLANT(STEPS)))
    assert within(fit, WIDER, PLANT(WIDER)) < 0.02 and "glitches" in str(fit)


@pytest.mark.parametrize("limit", [np.inf, 1.0])
def test_a_pulse_that_the_plant_answers_is_no_glitch_though_it_saturates(limit):
    u = STEPS.copy()
    u[[130, 350]] = 8
    fit = identify(u, measured(y := PLANT(np.minimum(u, limit))))
    assert within(fit, u, y) < 0.01 and "glitches" not in str(fit)


def test_a_pulse_that_dwarfs_the_other_moves_is_no_glitch():
    u = np.column_stack([STEPS, 0.01 * np.roll(STEPS > 0, 40)])
    u[200:212, 1] = 1
    fit = identify(u, measured(y := PLANT(u[:, 0]) + Lags((8.0,), 9)(u[:, 1])))
    assert within(fit, u, y) < 0.01 and "glitches" not in str(fit)


def test_nor_is_a_short_rest_far_below_the_steps():
    u = np.r_[np.zeros(15), 12 + STEPS]
    fit = identify(u, measured(PLANT(u)))
    assert within(fit, u, PLANT(u)) < 0.01 and "glitches" not in str(fit)


@pytest.mark.parametrize("length", [2, 5, 11])
def test_a_short_burst_of_a_sentinel_is_left_out_though_the_input_moves_in_it(length):
    y = measured(PLANT(STEPS))
    y[233 : 233 + length] = -9999
    fit = identify(STEPS, y)
    assert fit.outliers_[0].tolist() == list(range(233, 233 + length)) and within(fit, WIDER, PLANT(WIDER)) < 0.02


@pytest.mark.parametrize("band", [0.04, 0.05, 0.07])
def test_a_log_that_holds_within_a_dead_band_gives_a_linear_model(band):
    y = PLANT(STEPS) + 0.001 * noise(len(STEPS))
    for k in range(1, len(y)):
        y[k] = y[k] if abs(y[k] - y[k - 1]) > band else y[k - 1]
    fit = identify(STEPS, y)
    assert fit.structure_ == "linear" and within(fit, WIDER, PLANT(WIDER)) < 0.1


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(4))
def test_a_sensor_that_clips_on_one_side_gets_no_second_limit(seed):
    fit = identify(STEPS, np.minimum(measured(PLANT(STEPS), seed), 0.4))
    assert within(fit, WIDER, np.minimum(PLANT(WIDER), 0.4)) < 0.02


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(4))
def test_a_slow_mode_beside_a_fast_one_is_no_drift(seed):
    def plant(u):
        return 0.6 * Lags((2.0,), 1)(u) + 0.4 * Lags((70.0,), 1)(u)

    u = np.repeat([0, 0.68, 0.26, 0.3, 0.1], [25, 170, 135, 175, 145])
    assert within(identify(u, plant(u) + 0.02 * noise(len(u), seed)), WIDER, plant(WIDER)) < 0.03


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore::blocktap.identifiers.IdentificationWarning")
def test_the_search_goes_on_after_it_has_dropped_an_input():
    y = PLANT(STEPS) + 5 * (np.arange(len(STEPS)) > 200)
    assert identify(np.column_stack([STEPS, 0 * STEPS]), y).dropped_ == ["u2"]


@pytest.mark.thorough
@pytest.mark.parametrize("structure", [None, "linear", "nln", "state_space", "network"])
def test_an_input_that_never_moved_has_no_effect(structure):
    fit = identify(np.column_stack([STEPS, 7 + 0 * STEPS]), PLANT(np.tanh(3 * STEPS)) + 0.02 * noise(470), structure)
    held, moved = (fit.predict(np.column_stack([STEPS, other])) for other in (7 + 0 * STEPS, noise(470)))
    np.testing.assert_allclose(moved, held, atol=1e-12)
    assert fit.dropped_ == ["u2"]


@pytest.mark.parametrize("curve", [None, "spline"])
def test_a_loop_that_gives_way_stays_bounded_beyond_its_records(curve):
    u, x = lfilter([0.5], [1, -0.5], 0.5 * noise(1000)), np.zeros(1000)
    for k in range(1, len(u)):
        x[k] = 0.6 * x[k - 1] + 0.3 * u[k - 1] + 0.25 * x[k - 1] ** 3
    fit = identify(u, x + 1e-4 * noise(1000, 1), "feedback", curve=curve)
    assert fit.free_run_.fit > 99.5 and np.abs(fit.predict(np.full(2000, 3.0))).max() < 20


@pytest.mark.parametrize("end", [0, -1])
def test_a_levelled_spline_is_the_same_between_its_knots(end):
    spline, x = Spline([-1, 0, 0.5, 2], noise(6)), np.linspace(-1, 2, 50)
    np.testing.assert_allclose(levelled(spline, end)(x), spline(x), atol=1e-10)
    assert levelled(spline, end).slope([-5, 5][end]) == pytest.approx(0, abs=1e-8)


def test_a_huge_constant_still_gets_knots():
    assert (np.diff(spline_over(np.full(50, 3e15) + noise(50), 6).knots) > 0).all()


def random_steps(random, count, length):
    lengths = (length * random.uniform(0.6, 1.4, count)).astype(int)
    return np.repeat(np.r_[0, random.uniform(0.3, 1, count) * random.choice([1, -1], count)], np.r_[30, lengths])


def test_an_even_curve_under_steps_is_no_noise():
    u = random_steps(np.random.default_rng(seed := 20), 8, 120)
    y = Lags((10.0,), 0)(Lags((20.0,), 6)(u) ** 2)
    assert within(identify(u, measured(y, seed)), u, y) < 0.02


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore::blocktap.identifiers.IdentificationWarning")
@on_seeds(4, of=5)
def test_a_drift_as_large_as_the_response_gives_no_false_delay(seed):
    u = random_steps(random := np.random.default_rng(seed), 12, 70)
    drift = Lags((6.0,), 0)(np.cumsum(random.standard_normal(len(u))))
    fit = identify(u, measured(PLANT(u) + 1.5 * PLANT(u).std() * drift / drift.std(), seed))
    assert fit.structure_ == "linear" and abs(fit.delay_ - PLANT.delay) <= 1


@on_seeds(4, of=5)
def test_a_faint_drift_under_steps_of_two_inputs_is_no_curve(seed):
    random = np.random.default_rng(seed)
    u = np.column_stack([random_steps(random, 5, 450)[:1500] for _ in range(2)])
    y = PLANT(u[:, 0]) - 0.5 * Lags((30.0,), 12)(u[:, 1])
    fit = identify(u, y + 0.02 * noise(1500, seed) + 0.001 * np.cumsum(random.standard_normal(1500)))
    assert fit.structure_ == "linear"


def test_a_faint_walk_is_whitened_nearly_as_by_its_kalman_filter():
    step = 0.1
    residual = noise(3000) + step * np.cumsum(noise(3000, 1))
    found = Whitener.estimated([residual], 24).or_wandering(residual)
    innovation = 1 + step * (step + np.sqrt(step**2 + 4)) / 2  # the Riccati equation's solution, plus the noise
    assert found.size == 1 and found.table[-1, 0] ** -2 == pytest.approx(innovation, rel=0.04)


def test_coloured_noise_behind_a_curve_leaves_no_faint_integrator():
    coloured, u = ColouredNoise(IIR([1], [1, -0.9]), GaussianNoise(0.02)), white(1000, seed=52)
    plant = hammerstein(Polynomial([0, 1, 0.2, -0.05]), IIR([1, 0.5], [1, -0.6]), coloured)
    fit = identify(u, plant.simulate(u, seed=52)["y"], "hammerstein")
    assert fit.model_["linear"].poles() == pytest.approx([0.6], abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_battery_that_runs_down_does_not_drift(seed):
    def voltage(current):
        charge = 0.9 - np.cumsum(current) / 2500
        return 3.4 + 0.5 * charge + 0.25 * charge**3 - 0.05 * current - 0.04 * Lags((50.0,), 1)(current)

    loads = np.random.default_rng(seed).uniform(-0.4, 1.3, (2, 80)).clip(0) * (np.arange(80) > 0)
    trained, fresh = np.repeat(loads, 50, axis=1)
    fit = identify(trained, voltage(trained) + 0.001 * noise(4000, seed), "linear")
    assert np.linalg.norm(fit.predict(fresh) - voltage(fresh)) < 0.2 * np.linalg.norm(
        voltage(fresh) - voltage(fresh)[0]
    )
