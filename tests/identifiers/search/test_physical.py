"""`identify(u, y)` on plants from physics, which no cascade was written to describe."""

import numpy as np
import pytest
from effort import on_seeds
from everyday_plants import Lags
from scipy.signal import butter, cont2discrete, lfilter

from blocktap.blocks import IIR, Sum
from blocktap.graphs import Graph
from blocktap.identifiers import OutputError, identify
from blocktap.identifiers.core.dependence import EVIDENT
from blocktap.identifiers.core.neglect import neglected
from blocktap.identifiers.search.joint_delays import delays_of_each


def lag(x, time_constant, delay=0):
    return Lags((time_constant,), delay)(x)


def steps(random, samples, hold, low=-1, high=1):
    lengths = np.ceil(hold * random.uniform(0.3, 1.7, samples)).astype(int)
    return np.repeat(random.uniform(low, high, samples), lengths)[:samples]


def smooth(random, samples, cutoff):
    x = lfilter(*butter(3, cutoff), random.standard_normal(samples + 500))[500:]
    return x / x.std()


def mode(u, frequency, damping):
    w = 2 * np.pi * frequency
    (b,), a, _ = cont2discrete(([w * w], [1, 2 * damping * w, w * w]), 1)
    return (y := lfilter(b, a, u)) / y.std()


def noisy(random, y, share, time_constant=0.01):
    noise = lag(random.standard_normal(len(y)), time_constant)
    return y + share * y.std() * noise / noise.std()


def error_after(fit, u, y, first):
    """Of one free run through the training part and beyond, on the samples beyond."""
    return np.sqrt(np.mean((fit.predict(u) - y)[first:] ** 2)) / y.std()


@pytest.mark.thorough
@pytest.mark.parametrize("structure", [None, "state_space"])
def test_resonances_that_lie_close_and_ring_long(structure):
    random = np.random.default_rng(0)
    u = random.standard_normal(4500)
    y = sum(mode(u, frequency, 0.015) for frequency in (0.01, 0.016, 0.02, 0.022, 0.039, 0.18, 0.39))
    fit = identify(u[500:3500], noisy(random, y, 0.01)[500:3500], structure)
    assert error_after(fit, u, y, 3500) < 0.005


@pytest.mark.thorough
def test_a_mode_that_a_filter_misses_is_no_coloured_noise():
    random = np.random.default_rng(1)
    u = random.standard_normal(4000)
    y = sum(mode(u, frequency, 0.02) for frequency in (0.04, 0.064, 0.091, 0.105, 0.129, 0.215, 0.27, 0.34))
    assert error_after(identify(u[:3000], noisy(random, y, 0.1)[:3000]), u, y, 3000) < 0.025


def product(random):
    u = np.column_stack([steps(random, 1500, 15, 0.5, 2), steps(random, 1500, 20, 0.5, 2)])
    return u, lag(u.prod(axis=1), 8, 2)


def quadratic_drag(random):
    u, y, speed = smooth(random, 3000, 0.3), np.zeros(3000), 0.0
    for k in range(1, len(u)):
        speed += 0.4 * (u[k - 1] - y[k - 1] - 0.05 * speed - 0.4 * speed * abs(speed))
        y[k] = y[k - 1] + 0.4 * speed
    return u, y


@pytest.mark.thorough
@pytest.mark.parametrize("plant", [product, quadratic_drag])
@on_seeds(2, of=5)
def test_nonlinear_dynamics_under_loud_white_noise_are_no_coloured_noise(plant, seed):
    u, y = plant(random := np.random.default_rng(seed))
    first = 2 * len(y) // 3
    assert error_after(identify(u[:first], noisy(random, y, 0.1)[:first]), u, y, first) < 0.04


@pytest.mark.parametrize("time_constant", [0.01, 5, 1000])
def test_noise_of_any_colour_shows_no_neglect(time_constant):
    def evidence(seed):
        u = steps(random := np.random.default_rng(seed), 1500, 12)
        noise = lag(random.standard_normal(1500), time_constant)
        residual, y = noise / noise.std() + 0.3 * random.standard_normal(1500), lag(u, 8, 1)
        return neglected(residual, u[np.newaxis], y, np.array([y, lag(y, 8, 1)]), 24)

    assert sum(evidence(seed) > EVIDENT for seed in range(40)) <= 1


@pytest.mark.thorough
def test_a_drift_does_not_make_a_large_model_lose_to_the_mean():
    random = np.random.default_rng(4)
    u, walk = random.standard_normal(5000), np.cumsum(random.standard_normal(5000))
    first, second = [0, 0, 0.5, 1, 0.3, -0.6, -0.5, -0.2], [0, 0.3, -0.7, 0.2, 0.8, -0.3, -0.2]
    y = lfilter(first, 1, u) ** 2 + lfilter(second, 1, u) ** 2
    fit = identify(u[:4000], (noisy(random, y, 0.03) + 0.1 * y.std() * walk / walk.std())[:4000])
    assert fit.structure_ == "parallel" and np.std(fit.predict(u) - y) < 0.03 * y.std()


@pytest.mark.thorough
@pytest.mark.parametrize("structure", ["hammerstein", "wiener", "lnl", "nln"])
@on_seeds(3, of=4)
def test_a_cascade_under_a_fast_input_does_not_chase_a_large_drift(structure, seed):
    u = (random := np.random.default_rng(seed)).standard_normal(1500)
    x = lfilter(random.standard_normal(3), np.poly([0.7, 0.2]), u + 0.4 * u**2 * (structure in ("hammerstein", "nln")))
    y = x if structure == "hammerstein" else np.tanh(1.5 * x / x.std())
    y = lag(y, 2) if structure == "lnl" else y
    walk = np.cumsum(random.standard_normal(1000))
    fit = identify(u[:1000], noisy(random, y[:1000], 0.02) + 0.4 * y.std() * walk / walk.std())
    assert fit.structure_ == structure and np.std((fit.predict(u) - y)[1000:]) < 0.02 * y.std()


@on_seeds(4, of=5)
def test_a_few_noisy_samples_of_a_lag_give_no_network(seed):
    u = np.sign(steps(random := np.random.default_rng(seed), 80, 4))
    assert identify(u, noisy(random, lag(lag(u, 4, 2), 1.5), 0.1)).structure_ != "network"


def late_inputs(random, delays):
    u = np.array([steps(random, 1500, 40) for _ in delays])
    return u, sum(lag(lag(x, random.uniform(5, 25), delay), 3) for x, delay in zip(u, delays, strict=True))


@on_seeds(7, of=8)
def test_the_dead_times_of_several_slow_inputs_are_proposed(seed):
    u, y = late_inputs(random := np.random.default_rng(seed), delays := [44, 0, 60, 5])
    proposed = delays_of_each(u - u.mean(axis=1, keepdims=True), noisy(random, y - y.mean(), 0.05, 10), 3)
    assert (np.abs(np.subtract(proposed, delays)) <= 6).all()


@pytest.mark.thorough
def test_and_found():
    u, y = late_inputs(random := np.random.default_rng(0), delays := [53, 48, 30, 3])
    fit = identify(u.T, noisy(random, y, 0.01))
    assert fit.structure_ == "linear" and [*fit.delays_.values()] == pytest.approx(delays, abs=1)


@pytest.mark.parametrize("structure", ["state_space", "network"])
def test_a_long_delay_is_reported_whole(structure):
    u = (random := np.random.default_rng(0)).standard_normal(1000)
    assert 30 <= identify(u, noisy(random, lag(u, 4, 40), 0.02), structure).delay_ <= 40


def test_the_starting_states_of_parallel_filters_do_not_fit_the_noise():
    random, plant = np.random.default_rng(0), Graph(inputs=["u1", "u2", "u3"], outputs="y")
    for name, delay, poles in ("u1", 53, [0.8, 0.79]), ("u2", 48, [0.95, 0.5]), ("u3", 51, [0.87, 0.76]):
        plant.add(f"from_{name}", IIR(np.r_[np.zeros(delay), np.poly(poles).sum()], np.poly(poles)), name)
    plant.add("y", Sum("+++"), "from_u1", "from_u2", "from_u3")
    u = np.column_stack([steps(random, 900, 5) for _ in range(3)])
    y = plant.simulate(u)["y"]
    fit = OutputError(plant).fit(u, measured := noisy(random, y, 0.01))
    for start in 200, 300, 400:
        predicted = fit.predict(u[start:], initial=measured[start : start + 65])
        assert np.abs(predicted - y[start:])[120:].max() < 0.05 * y.std()


@on_seeds(2, of=3)
def test_a_slow_mode_that_smooth_inputs_share(seed):
    random = np.random.default_rng(seed)
    u = np.column_stack([smooth(random, 2100, 0.02), smooth(random, 2100, 0.01), np.sign(steps(random, 2100, 20))])
    y = 0.3 * lag(u[:, 0] + u[:, 2], 5, 1) + lag(u @ [1, 1, 0.5], 60, 1)
    assert error_after(identify(u[:1400], noisy(random, y, 0.05)[:1400]), u, y, 1400) < 0.025


@on_seeds(2, of=3)
def test_conduction_gets_a_few_poles_and_no_long_filter(seed):
    u = steps(random := np.random.default_rng(seed), 4000, 40)
    y = sum(lag(u, 300 / k**2, 1) / k**2 for k in range(1, 30, 2))
    fit = identify(u[:2500], noisy(random, y, 0.01)[:2500])
    assert not fit.regularised_ and error_after(fit, u, y, 2500) < 0.02


def test_a_slow_mode_that_leaves_white_noise_is_no_drift():
    u = steps(random := np.random.default_rng(3), 2600, 40)
    y = sum(lag(u, 300 / k**2, 1) / k**2 for k in range(1, 30, 2))
    assert error_after(identify(u[:1600], noisy(random, y, 0.04)[:1600]), u, y, 1600) < 0.03


def test_a_fit_does_not_hide_what_it_neglects():
    random = np.random.default_rng(0)
    u = steps(random, 1500, 15)
    y, slopes = lag(u, 4, 1), np.array([lag(u**power, 4, 1) for power in range(1, 6)])
    missed = 0.15 * lag(np.tanh(5 * (y - lag(y, 2)) / np.std(y - lag(y, 2))), 2) + 0.3 * random.standard_normal(1500)
    own = np.vstack([slopes, [lag(row, 4, 1) for row in slopes], np.diff(slopes, prepend=0), np.ones(1500)])
    residual = missed - own.T @ np.linalg.lstsq(own.T, missed)[0]
    blind, told = (neglected(residual, u[np.newaxis], y, rows, 24) for rows in (own[:0], own))
    assert told > blind + 0.5


def test_many_modes_beat_long_filters_that_are_cut_short():
    u = (random := np.random.default_rng(1)).standard_normal((4000, 3))
    frequencies = np.geomspace(0.06, 0.4, 12) * random.uniform(0.93, 1.07, 12)
    y = sum(mode(u @ random.normal(size=3), it, 0.015) for it in frequencies)
    fit = identify(u[1000:3000], noisy(random, y, 0.05)[1000:3000])
    assert fit.structure_ == "state_space" and error_after(fit, u, y, 3000) < 0.03


@pytest.mark.thorough
@on_seeds(9, of=10)
def test_a_slow_lag_in_slow_noise_is_no_integrator(seed):
    u = steps(random := np.random.default_rng(seed), 4000, 25)
    y = lag(lag(u, 120, 2), 5)
    fit = identify(u[1000:1800], noisy(random, noisy(random, y, 0.2, 60), 0.01)[1000:1800])
    assert np.std(fit.predict(u[2000:], initial=y[2000:2030]) - y[2000:]) < 0.6 * y.std()
