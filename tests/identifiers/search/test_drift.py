"""Telling noise from the plant: a drift beside a curve, a slow mode or gaps, under inputs as slow as itself."""

import numpy as np
import pytest
from effort import on_seeds, thorough
from everyday_plants import Lags, closed_loop
from scipy.signal import lfilter

from blocktap.identifiers import identify
from blocktap.identifiers.core.dependence import EVIDENT, distortion
from blocktap.identifiers.core.whitening import Whitener

LAG = Lags((6.0,), 2)
PLANTS = {"hammerstein": lambda u: LAG(np.expm1(u)), "wiener": lambda u: np.expm1(LAG(u))}


def steps(random, count=24, hold=25, first=40):
    levels = random.permutation(np.linspace(-1, 1, count))
    return np.repeat(np.r_[0, levels], np.r_[first, random.integers(hold // 2, 3 * hold // 2, count)])


def pulses(random):
    heights = random.uniform(0.3, 1, 12) * (-1) ** np.arange(12)
    return np.repeat(np.column_stack([0 * heights, heights, 0 * heights]).ravel(), np.tile([15, 14, 25], 12))


def drifting(y, random, share=0.12, noise=0.004):
    return y + np.ptp(y) * (share * np.linspace(0, 1, len(y)) + noise * random.standard_normal(len(y)))


def within(fit, u, y):
    return np.linalg.norm(fit.predict(u) - y) / np.linalg.norm(y)


@pytest.mark.parametrize("structure", PLANTS)
@pytest.mark.parametrize("excitation", [steps, *thorough(pulses)])
@on_seeds(4, of=5)
def test_a_ramp_behind_a_curve_goes_into_the_noise(structure, excitation, seed):
    random, plant = np.random.default_rng(seed), PLANTS[structure]
    fit = identify(u := excitation(random), drifting(plant(u), random))
    fresh = 0.8 * steps(random, 40)
    assert fit.structure_ == structure and np.abs(fit.model_["linear"].poles()).max() < 0.9
    assert within(fit, fresh, plant(fresh)) < 0.03


@on_seeds(4, of=5)
def test_a_slow_tail_behind_a_curve_is_told_from_a_ramp(seed):
    def plant(u):
        x = u + 0.35 * u**2
        return Lags((15.0,), 10)(1.3 * x - 0.3 * Lags((120.0,), 0)(x))

    random = np.random.default_rng(seed)
    u = Lags((20.0,), 0)(steps(random, 40, 60, 200))
    fit = identify(u, drifting(plant(u), random, noise=0.01), "hammerstein")
    fresh = 0.8 * steps(random, 8, 300)
    assert within(fit, fresh, plant(fresh)) < 0.04


def test_a_ramp_starts_from_the_resting_level_however_soon_the_steps_begin():
    random, plant = np.random.default_rng(0), Lags((40.0,), 2)
    fit = identify(u := steps(random, 60, 30, 20), drifting(plant(u), random))
    fresh = steps(random)
    assert within(fit, fresh, plant(fresh)) < 0.02


@pytest.mark.parametrize("seed", [8, *thorough(*range(8))])
def test_a_level_loop_whose_first_move_is_noise_keeps_its_balance(seed):
    random, lag = np.random.default_rng(seed), np.exp(-1 / 1.5)
    setpoint, u, y = 0.5 * steps(random, 10, 40, 10), [], []
    disturbance = 0.15 * Lags((25.0,), 0)(random.standard_normal(len(setpoint)))
    level = flow = integral = 0.0
    for wanted, added in zip(setpoint, disturbance + 0.05 * random.standard_normal(len(setpoint)), strict=True):
        y.append(level + added)
        integral += (wanted - y[-1]) / 60
        u.append(0.35 * (wanted - y[-1] + integral))
        flow = lag * flow + (1 - lag) * u[-1]
        level += flow / 5
    filling = np.repeat([0, 0.2, 0], [20, 25, 400])
    held = identify(u, y, "linear").predict(filling, initial=np.zeros(20))
    assert held[-1] == pytest.approx(1.0, abs=0.15)


@on_seeds(4, of=5)
def test_a_loop_whose_log_lacks_many_outputs(seed):
    experiment = closed_loop(random := np.random.default_rng(4 - seed))
    y = np.where(random.random(len(experiment.y)) < 0.4, np.nan, experiment.y)
    assert experiment.error(identify(experiment.u, y)) < 0.1


def test_whitening_across_gaps_is_filtering_the_measured_samples_in_any_chunks():
    random = np.random.default_rng(0)
    noise = lfilter([1], [1, -1.9, 0.905], random.standard_normal(3000)) / 100 + random.standard_normal(3000)
    gaps = (random.random(3000) < 0.3) | (np.arange(3000) < 5)
    whitener = Whitener.of_slow_noise(np.where(gaps, np.nan, noise), 24)
    first, past = whitener.apply(noise[np.newaxis, :1000], gaps[:1000])
    white = np.append(first, whitener.apply(noise[np.newaxis, 1000:], gaps[1000:], past)[0])
    assert whitener.skips_gaps and not white[gaps].any()
    assert white[~gaps][24:] == pytest.approx(lfilter(whitener.table[-1], 1, noise[~gaps])[24:])


def test_the_test_for_distortion_keeps_its_level_and_sees_a_faint_cross_term():
    random = np.random.default_rng(0)
    u, *noises = random.standard_normal((21, 3000)) + 1j * random.standard_normal((21, 3000))
    assert max(distortion(noise, u, u) for noise in noises) < EVIDENT
    assert distortion(noises[0] + 0.1 * u * (np.abs(np.roll(u, 5)) ** 2 - 2), u, u) > EVIDENT
