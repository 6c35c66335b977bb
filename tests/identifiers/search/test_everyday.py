"""`identify(u, y)`, with no settings, on the experiments that people really run."""

import numpy as np
import pandas as pd
import pytest
from effort import on_seeds
from everyday_plants import TIERS
from scipy.signal import lfilter, lsim

from blocktap.identifiers import IdentificationWarning, identify
from blocktap.identifiers.core.outliers import stale

pytestmark = pytest.mark.filterwarnings("error")


def lag(u, time_constant, delay=0):
    pole = np.exp(-1 / time_constant)
    return lfilter(np.r_[np.zeros(delay), 1 - pole], [1, -pole], u)


def noise(samples, seed=0):
    return np.random.default_rng(seed).standard_normal(samples)


def within(fit, u, y):
    """The free run's RMS error from rest, over the test's RMS departure from its start."""
    return np.linalg.norm(fit.predict(u) - y) / np.linalg.norm(y - y[0])


def under_control(b, a, setpoint, disturbance, gain, reset):
    """u and y of y = b/a·u + disturbance, under PI control."""
    u, y, x, integral = (*np.zeros((3, len(setpoint))), 0.0)
    for k in range(len(setpoint)):
        x[k] = sum(c * u[k - i] for i, c in enumerate(b) if 0 < i <= k) - (a[1] * x[k - 1] if k else 0)
        y[k] = x[k] + disturbance[k]
        integral += (setpoint[k] - y[k]) / reset
        u[k] = gain * (setpoint[k] - y[k] + integral)
    return u, y


STEPS = np.repeat([0, 1, 0.3, 0.8, -0.2, 0.5], 200)
TEST = np.repeat([0, 0.7, -0.3, 0.4], 150)
LAG_20 = np.r_[np.zeros(4), 2 * (1 - np.exp(-1 / 20))], [1, -np.exp(-1 / 20)]


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore::blocktap.identifiers.IdentificationWarning")
@pytest.mark.parametrize("tier", TIERS)
def test_a_sample_of_each_tier(tier):
    """benchmarks/everyday.py measures the rates, which need more experiments than a test has time for."""
    experiments = [TIERS[tier].draw(np.random.default_rng(seed)) for seed in range(3)]
    errors = [experiment.error(identify(experiment.u, experiment.y)) for experiment in experiments]
    assert np.median(errors) < TIERS[tier].allowed


@pytest.mark.parametrize("resting", [2, 10])
def test_one_step(resting):
    u = np.repeat([0.0, 1], [resting, 100])
    fit = identify(40 + u, 300 + 10 * lag(u, 4) + 0.04 * noise(len(u)))
    assert fit.structure_ == "linear"
    assert within(fit, 40 + TEST, 300 + 10 * lag(TEST, 4)) < 0.02
    assert "from rest" in str(fit) and "a curve at the input could not be seen" in str(fit)


def test_oversampled():
    u, test = np.repeat([0, 1, 0.4, 0.8], [600, 5000, 4700, 4700]), np.repeat(TEST, 40)
    fit = identify(u, 2 * lag(u, 1800, 60) + 0.005 * noise(15_000))
    assert abs(fit.delay_ - 60) <= 2
    assert within(fit, test, 2 * lag(test, 1800, 60)) < 0.005


@pytest.mark.thorough
def test_three_slow_lags():
    def plant(u):
        return lag(lag(lag(u, 2000), 900), 400)

    u = np.repeat([0, 1, -0.4, 0.8], [600, 9000, 9000, 9000])
    assert within(identify(u, plant(u) + 0.001 * noise(len(u))), np.repeat(TEST, 50), plant(np.repeat(TEST, 50))) < 0.01


@pytest.mark.parametrize("taps", [[5], [5, 200], [50, 180, 390]])
def test_impulses(taps):
    u = np.isin(np.arange(500), taps) * 1.0
    fit = identify(u, lfilter([0, 1], [1, -0.6], u) + 0.002 * noise(500))
    assert (fit.delay_, len(fit.outliers_[0])) == (1, 0)
    assert within(fit, TEST, lfilter([0, 1], [1, -0.6], TEST)) < 0.02


@pytest.mark.parametrize("first", [0, 75])
def test_a_tank_holds_its_level(first):
    """Cut at sample 75, the record starts while the tank fills."""
    u, test = np.repeat([0, 1, 0, -0.5, 0, 0.8, 0, -1, 0], 60), np.repeat([0, 1, 0], [20, 50, 1000])
    y, level = (0.02 * np.cumsum(np.r_[np.zeros(4), x[:-4]]) for x in (u, test))
    fit = identify(30 + u[first:], (2 + y + 0.004 * noise(len(u)))[first:])
    predicted = fit.predict(30 + test, initial=2 + level[:20])
    assert (fit.structure_, fit.delay_, fit.model_["linear"].a.sum()) == ("linear", 4, 0)
    assert np.abs(predicted - 2 - level).max() < 0.05
    assert y[first] - 0.01 < fit.predict(30 + test)[0] - 2 < y[first + 4] + 0.01  # inputs on their way count too
    assert first or np.ptp(predicted[100:]) < 1e-9


@pytest.mark.parametrize("seed", range(3))
def test_a_step_test_that_is_cut_in_mid_transient(seed):
    u = np.repeat(np.random.default_rng(seed).permutation([-1.0, 1] * 12), 47)
    clean = lag(lag(u, 50, 8), 20)[250:]
    assert identify(u[250:], clean + 0.01 * noise(len(clean))).rmse_ < 0.011


def test_a_valve_with_a_dead_zone_under_drift():
    def plant(u):
        return 2 * lag(u - np.clip(u, -0.2, 0.2), 10, 2)

    u, drift = np.repeat(np.r_[0, np.random.default_rng(0).uniform(-1, 1, 29)], 60), np.cumsum(noise(1800, 3))
    assert within(identify(u, plant(u) + 0.45 * drift / np.ptp(drift) + 0.01 * noise(1800)), TEST, plant(TEST)) < 0.1


@pytest.mark.thorough
def test_a_tank_with_two_flows():
    u = np.column_stack([np.repeat([0, 1, 0, 0.5, 0, 0, 1, 0], 60), np.repeat([0, 0, 1, 0, 0, 0.7, 0.7, 0], 60)])
    fit = identify(u + 5, np.cumsum(u @ [0.02, -0.03]) + 0.004 * noise(480))
    filled = fit.predict(5 + np.repeat([[1, 0], [0, 0]], [50, 1000], axis=0))
    np.testing.assert_allclose(filled[50:], 1, atol=0.01)


def test_a_motor_with_a_dead_zone():
    def motor(u):
        return 0.01 * np.cumsum(lag(u - np.clip(u, -0.2, 0.2), 8, 1))

    u = np.r_[np.zeros(20), np.repeat(np.random.default_rng(1).uniform(-1, 1, 40), 50)]
    fit = identify(u, motor(u) + 0.002 * noise(len(u)))
    assert fit.structure_ == "hammerstein" and len(fit.parameters_) < 12
    assert np.std(fit.predict(u) - motor(u)) < 0.002
    assert within(fit, TEST, motor(TEST)) < 0.02


@pytest.mark.parametrize("drift", [np.arange(1200.0), np.cumsum(noise(1200, 3))], ids=["ramp", "random walk"])
def test_drift_goes_into_the_noise(drift):
    fit = identify(STEPS, 2 * lag(STEPS, 25) + 0.15 * 2.4 * drift / np.ptp(drift) + 0.01 * noise(1200))
    assert fit.structure_ == "linear"
    assert within(fit, TEST, 2 * lag(TEST, 25)) < 0.1
    assert np.abs(fit.noise_.filter.poles()).max() > 0.98


def three_valves(u):
    return 2 * lag(u[:, 0], 25, 3) - lag(u[:, 1], 60, 10) + 0.5 * lag(u[:, 2], 10, 1)


@pytest.mark.thorough
@pytest.mark.parametrize("drift", [0, 0.3])
@on_seeds(3, of=4)
def test_inputs_that_are_stepped_in_turn(drift, seed):
    moves = np.eye(3)[np.arange(9) % 3] * np.repeat([1, -1.5, 1], 3)[:, np.newaxis]
    u, walk = np.repeat(np.cumsum(np.r_[[[0, 0, 0]], moves], axis=0), 250, axis=0), np.cumsum(noise(2500, seed + 9))
    fit = identify(u, three_valves(u) + drift * walk / np.ptp(walk) + 0.01 * noise(2500, seed))
    test = np.column_stack([TEST, np.roll(TEST, 50) * (np.arange(600) > 50), -TEST])
    assert within(fit, test, three_valves(test)) < (0.1 if drift else 0.01)


def test_an_integrator_starts_from_the_given_level_whatever_its_drift():
    u = np.repeat(noise(40), 50)
    y = np.cumsum(lag(u, 5, 2) + 0.1 * lag(noise(2000, 1), 300) * 300**0.5) + 0.01 * noise(2000, 2)
    fit = identify(u, y, "linear")
    assert abs(fit.predict(np.zeros(200), initial=np.full(20, 500.0))[:20].mean() - 500) < 0.1


@on_seeds(3, of=4)
def test_step_tests_that_are_days_apart(seed):
    inputs = [np.repeat([0, size, 0], [30, 150, 150]) for size in (1, -0.6, 0.4)]
    baselines = 0.3 * noise(3, seed)
    outputs = [lfilter(*LAG_20, u) + baselines[i] + 0.01 * noise(330, 9 * seed + i) for i, u in enumerate(inputs)]
    predicted = identify(inputs, outputs).predict(TEST)
    assert np.std(predicted - lfilter(*LAG_20, TEST)) < 0.03


@pytest.mark.parametrize("structure", [None, "state_space"])
@pytest.mark.parametrize(("lags", "delay"), [((65, 9), 31), ((175, 166), 48), ((148, 59), 25)])
def test_a_step_test_that_is_stopped_before_it_settles(lags, delay, structure):
    def plant(u):
        return lag(lag(u, lags[0], delay), lags[1], 0)

    u, test = np.repeat([30, 31], [10, 2 * (sum(lags) + delay)]), np.repeat([0, 1, -0.5], [20, 1000, 1000])
    fit = identify(u, plant(u - 30) + 0.002 * noise(len(u)), structure)
    assert fit.structure_ == (structure or "linear")
    assert np.abs(fit.predict(30 + test) - plant(test)).max() < 0.05


@pytest.mark.parametrize(("lags", "delay"), [((17.5, 16.6), 5), ((8.4, 5), 4)])
@on_seeds(3, of=4)
def test_one_step_into_a_tank(lags, delay, seed):
    def plant(u):
        return np.cumsum(lag(lag(u, lags[0], delay), lags[1]))

    u, test = np.repeat([0, 1], [30, int(10 * (sum(lags) + delay))]), np.repeat([0, 1, 0], [20, 100, 500])
    assert within(identify(u, plant(u) + 0.003 * plant(u)[-1] * noise(len(u), seed)), test, plant(test)) < 0.05


@pytest.mark.parametrize("period", [2, 3, 9])
def test_an_output_that_is_read_less_often_than_it_is_logged(period):
    y = lfilter(*LAG_20, STEPS) + 0.005 * noise(len(STEPS))
    fit = identify(STEPS, np.repeat(y[::period], period)[: len(y)])
    assert fit.structure_ == "linear"
    assert within(fit, TEST, lfilter(*LAG_20, TEST)) < 0.02


def test_a_log_that_was_filled_forward():
    y = lfilter(*LAG_20, STEPS) + 0.005 * noise(len(STEPS))
    fit = identify(STEPS, pd.Series(y).where(noise(len(y), 1) > 1).ffill().to_numpy())
    assert fit.structure_ == "linear"
    assert within(fit, TEST, lfilter(*LAG_20, TEST)) < 0.02


@pytest.mark.parametrize(
    "plant",
    [np.tanh, np.sign, lambda u: np.round(lag(u, 9), 1), lambda u: np.maximum(lag(u, 2), 0), lambda u: lag(u, 3) + 1e9],
)
@pytest.mark.parametrize("hold", [1, 3, 150])
def test_a_plant_that_holds_still_is_no_stale_sensor(plant, hold):
    u = np.repeat(noise(6000 // hold), hold)
    assert not stale(plant(u), u[np.newaxis]).any()


@pytest.mark.thorough
@on_seeds(3, of=4)
def test_rare_counts_behind_a_slow_lag(seed):
    u, test = noise(30_000, seed), noise(4000, 9)
    counts = np.random.default_rng(seed).poisson(np.exp(-3.9 + 2.8 * lag(u, 8, 1)))
    assert within(identify(u, counts), test, np.exp(-3.9 + 2.8 * lag(test, 8, 1))) < 0.3


def test_a_ramp_does_not_hide_a_dead_time():
    experiment = TIERS["drift"].draw(np.random.default_rng(40_086))
    fit = identify(experiment.u, experiment.y)
    assert (fit.structure_, fit.delay_) == ("linear", 18)


def test_hum_is_no_part_of_the_plant():
    fit = identify(STEPS, lfilter(*LAG_20, STEPS) + 0.2 * np.sin(1.9 * np.arange(len(STEPS))) + 0.02 * noise(1200))
    assert fit.structure_ == "linear"


def test_closed_loop():
    disturbance = 0.7 * lag(noise(1200, 1), 100) + 0.005 * noise(1200)
    fit = identify(*under_control(*LAG_20, STEPS, disturbance, 0.8, 20))
    assert fit.feedback_ and "closed loop" in str(fit)
    assert (fit.structure_, fit.delay_) == ("linear", 4)
    assert within(fit, TEST, lfilter(*LAG_20, TEST)) < 0.1


def test_a_test_signal_inside_a_loop_that_starts_with_the_record():
    added = 0.2 * np.repeat(np.sign(noise(200)), 10)
    disturbance = 0.8 * lag(noise(2000, 1), 100) + 0.004 * noise(2000, 2)
    u, y = under_control(*LAG_20, np.zeros(2000), lfilter(*LAG_20, added) + disturbance, 0.4, 20)
    fit = identify(u + added, y, "linear")
    assert fit.feedback_ and within(fit, TEST, lfilter(*LAG_20, TEST)) < 0.1


@pytest.mark.parametrize("seed", range(3))
def test_a_level_loop(seed):
    """The controller jitters from the first sample on, so that sample is not the flow that holds the level."""
    tank, test = ([0, 0, 0, 0.1], [1, -1]), np.repeat([0, 0.5, 0], [20, 10, 500])
    fit = identify(*under_control(*tank, STEPS, 0.004 * noise(1200, seed), 0.8, 60), "linear")
    assert np.abs(fit.predict(test, initial=np.zeros(20)) - lfilter(*tank, test)).max() < 0.03


def test_steps_that_a_noisy_sensor_logged():
    fit = identify(STEPS + 0.02 * noise(1200, 1), lfilter(*LAG_20, STEPS) + 0.005 * noise(1200))
    assert "fitted to the steps" in str(fit)
    assert within(fit, TEST, lfilter(*LAG_20, TEST)) < 0.01


def test_steps_with_a_dither_that_the_plant_feels():
    u = STEPS + 0.02 * noise(1200, 1)
    assert "fitted to the steps" not in str(identify(u, lfilter(*LAG_20, u) + 0.005 * noise(1200)))


@pytest.mark.parametrize("step", [0.07, 0.11, 0.15])
def test_a_coarse_sensor_is_not_taken_for_a_curve(step):
    fit = identify(STEPS, step * np.round(lfilter(*LAG_20, STEPS) / step + 0.05 * noise(1200)))
    assert fit.structure_ == "linear"


@pytest.mark.parametrize("reading", [0, -9999, None], ids=["dead", "error code", "frozen"])
def test_a_sensor_that_sticks(reading):
    y = 10 + lfilter(*LAG_20, STEPS) + 0.01 * noise(1200)
    y[390:470] = y[390] if reading is None else reading
    fit = identify(STEPS, y)
    assert set(range(391, 470)) <= set(fit.outliers_[0]) <= set(range(390, 470))
    assert within(fit, TEST, 10 + lfilter(*LAG_20, TEST)) < 0.01


@pytest.mark.thorough
@pytest.mark.parametrize("time_constant", [0.1, 2, 20])
def test_a_sensor_at_its_limit_is_not_stuck(time_constant):
    y = np.clip(2 * lag(STEPS, time_constant, 4) + 0.01 * noise(1200), -1, 1.7)
    assert not len(identify(STEPS, y).outliers_[0])


def test_faint_counts():
    """Screening first drops the largest counts, and then gives them back."""
    experiment = TIERS["counts"].draw(np.random.default_rng(20_015))
    assert experiment.error(identify(experiment.u, experiment.y)) < 0.3


def test_an_equal_percentage_valve_under_steps():
    def plant(u):
        return 2 * lag(30 ** (u - 1) - 1 / 30, 22, 5)

    u, test = np.repeat([0, 0.6, 1, 0.4, 0.1, 0.8, 0.5, 0.2], 133), np.repeat([0, 0.7, 0.3, 0.9], 100)
    assert within(identify(u, plant(u) + 0.008 * noise(len(u))), test, plant(test)) < 0.02


@pytest.mark.parametrize("level", [0, 0.005])
def test_unstable_plant(level):
    u, y = under_control([0, 0.1], [1, -1.02], STEPS, level * noise(1200), 2, 30)
    with pytest.warns(IdentificationWarning, match="unstable"):
        fit = identify(u, y)
    (pole,) = fit.model_["linear"].poles()
    assert pole == pytest.approx(1.02, abs=0.002) and fit.model_["linear"].b[1] == pytest.approx(0.1, rel=0.05)
    assert "unstable" in str(fit) and np.isfinite(fit.standard_errors_["linear.a[1]"])


@pytest.mark.parametrize(("rounding", "late"), [(12, 0), (2, 0), (12, 1)])
def test_a_loop_whose_setpoint_never_moves(rounding, late):
    u, y = under_control(*LAG_20, np.zeros(2000), lag(noise(2000, 1), 30) + 0.02 * noise(2000), 0.8, 20)
    with pytest.warns(IdentificationWarning, match="feedback hides the plant"):
        assert identify(np.r_[np.zeros(late), u][:2000].round(rounding), y).feedback_


@pytest.mark.parametrize("seed", range(4))
def test_band_limited(seed):
    def plant(u):
        return lfilter([1, 0.5], 1, u + 0.5 * u**2)

    lines = np.exp(2j * np.pi * np.random.default_rng(seed).random((2, 52)))
    u, test = (np.tile(np.fft.irfft(np.r_[0, row], 512), 4) * 20 for row in lines)
    fit = identify(u, plant(u) + 0.002 * noise(2048))
    assert np.std((fit.predict(test) - plant(test))[20:]) < 0.02 * plant(test).std()


def test_tones_and_narrow_bands_do_not_seem_to_lead():
    k = np.arange(2000)
    u = np.sin(0.11 * k) + 0.7 * np.sin(0.27 * k + 1)
    y = lfilter([0, 0.5], [1, -0.7], u + 0.5 * u**2)
    assert identify(u, y + 0.01 * noise(2000)).free_run_.fit > 98
    z = lag(lag(noise(2000) + 1j * noise(2000, 1), 20), 20)
    z /= np.abs(z).max()
    assert identify(z, z * (1 - 0.25 * np.abs(z) ** 2) + 1e-4 * noise(2000, 2)).free_run_.fit > 99.5


def test_counts():
    u, test = noise(20_000), noise(5000, 1)

    def rate(u):
        return np.exp(-3.5 + lfilter([0, 0.6], [1, -0.8], u))

    y = np.random.default_rng(2).poisson(rate(u))
    fit = identify(u, y)
    assert not len(fit.outliers_[0])
    assert np.mean(fit.predict(u)) == pytest.approx(y.mean(), rel=0.05)
    assert np.linalg.norm(fit.predict(test) - rate(test)) < 0.3 * np.linalg.norm(rate(test) - np.exp(-3.5))


def test_a_lightly_damped_plant_sampled_far_too_fast():
    times = np.linspace(0, 100, 65_536)
    u = np.sign(np.sin(2 * np.pi * times / 40)) + 0.01 * noise(65_536)
    fit = identify(u, lsim(([1], [20, 2, 10]), u, times)[1], sample_rate=1 / times[1])
    poles = np.log(fit.model_["linear"].poles().astype(complex)) * fit.model_.sample_rate
    assert fit.structure_ == "linear"
    np.testing.assert_allclose(poles[np.argmax(poles.imag)], -0.05 + 0.7053j, atol=1e-3)


@pytest.mark.parametrize("inputs", [1, 2])
def test_a_straight_curve_is_called_linear(inputs):
    u = np.random.default_rng(0).uniform(-1, 1, (1500, inputs))
    assert identify(u, lag(u.sum(axis=1), 3, 1) + 0.01 * noise(1500)).structure_ == "linear"


def test_the_printed_fit_counts_the_outliers():
    u = noise(1000)
    y = lag(u, 3) + 0.01 * noise(1000, 1) + 5 * (np.arange(1000) % 100 == 50)
    fit = identify(u, y)
    error = y - fit.predict(u, initial=y[: fit.free_run_.initial])
    assert fit.free_run_.fit == pytest.approx(100 * (1 - np.linalg.norm(error) / np.linalg.norm(y - y.mean())))
    assert len(fit.outliers_[0]) == 10 and "counting 10 outliers" in str(fit)
    assert not len(identify(u, y, "linear", outliers=False).outliers_[0])


def test_a_model_that_loses_to_arx_is_not_returned_in_silence():
    u = noise(1000)
    with pytest.warns(IdentificationWarning, match="an ARX model of order"):
        identify(u, lfilter([0, 1], [1, -1.6, 0.9], u) + 0.01 * noise(1000, 1), "linear", orders=1)


def test_heaters(measured):
    table = pd.read_csv(measured("heaters/steps.csv"), skipinitialspace=True)
    u, y = table[["Heater 1", "Heater 2"]], table[["Temperature 1", "Temperature 2"]]
    fit = identify(u, y)
    assert not fit.dropped_
    assert np.sqrt(np.mean((fit.predict(u) - y.to_numpy()) ** 2)) < 0.35


def errors_by_starting_samples(record, structure):
    fit, u, y = identify(record["train_u0"], record["train_y0"], structure), record["test_u0"], record["test_y0"]
    return [np.std((fit.predict(u, initial=y[:count]) - y)[200:]) for count in (0, 2, 10, 50, 200)]


@pytest.mark.filterwarnings("ignore::blocktap.identifiers.IdentificationWarning")
def test_more_starting_samples_never_ruin_a_model(measured):
    errors = errors_by_starting_samples(np.load(measured("league/evaporator.npz")), None)
    assert max(errors) < 1.1 * errors[0]


@pytest.mark.thorough
def test_nor_a_poor_one_whose_slow_modes_follow_a_drift(measured):
    record = np.load(measured("league/evaporator.npz"))
    with pytest.warns(IdentificationWarning, match="the model is poor"):
        errors = errors_by_starting_samples(record, "linear")
    assert max(errors) < 1.2 * errors[0]


@pytest.mark.filterwarnings("ignore::blocktap.identifiers.IdentificationWarning")
def test_an_aircraft_under_a_multisine_does_not_seem_to_lead(measured):
    record = np.load(measured("league/f16.npz"))
    assert identify(record["train_u0"], record["train_y0"][:, 0], "linear").free_run_.fit > 40


def test_loud_passages_are_not_outliers(measured):
    u = np.load(measured("audio/speech.npz"))["far"][16_000:22_000].astype(float)
    y = lag(np.tanh(12 * lfilter([1, -0.7], 1, u)), 2) + 0.3 * np.tanh(40 * u)
    fit = identify(u, y, "wiener", orders=1, curve="tanh")
    assert not len(fit.outliers_[0]) and not fit.feedback_


@pytest.mark.parametrize(("tier", "seed"), [("drift", 10_006), ("drift", 10_013), ("oversampled", 10_001)])
def test_neither_drift_nor_a_dead_time_passes_for_more_poles(tier, seed):
    experiment = TIERS[tier].draw(np.random.default_rng(seed))
    fit = identify(experiment.u, experiment.y)
    assert fit.structure_ == "linear" and experiment.error(fit) < TIERS[tier].allowed / 2


def test_an_empty_record_changes_nothing():
    u = noise(500)
    y = lag(u, 3) + 0.01 * noise(500, 1)
    np.testing.assert_allclose(identify([u, u[:0]], [y, y[:0]]).predict(u), identify(u, y).predict(u), atol=0.005)
