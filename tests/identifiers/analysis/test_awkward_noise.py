"""Bands and validation under noise that no short autoregression describes."""

import numpy as np
import pytest
from scipy.signal import lfilter

from blocktap.blocks import IIR, Offset, Polynomial
from blocktap.graphs import series, wiener
from blocktap.identifiers import OutputError, validate

SAMPLES = 1000
WIENER = wiener(IIR([1, 0.5], [1, -0.6]), Polynomial([0, 1, 0.1]))
LAG = series(IIR([0, 0.2], [1, -0.9]), Offset(0.1))


def stationary(random, pole):
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], random.standard_normal(5 * SAMPLES))[-SAMPLES:]


NOISES = {
    "AR(0.99)": lambda random, y: 0.05 * random.standard_normal(SAMPLES) + 0.015 * stationary(random, 0.99),
    "AR(0.998)": lambda random, y: 0.05 * random.standard_normal(SAMPLES) + 0.02 * stationary(random, 0.998),
    "walk": lambda random, y: 0.02 * random.standard_normal(SAMPLES) + np.cumsum(random.normal(0, 0.01, SAMPLES)),
    "ramp": lambda random, y: 0.02 * random.standard_normal(SAMPLES) + np.linspace(0, 0.3, SAMPLES),
    "1 % of the reading": lambda random, y: 0.01 * y * random.standard_normal(SAMPLES),
}


def record(plant, noise, random):
    u = random.standard_normal(SAMPLES) if plant is WIENER else random.standard_normal(8).repeat(SAMPLES // 8)
    clean = plant.simulate(u)["y"]
    return u, clean + NOISES[noise](random, clean), clean


@pytest.mark.parametrize("noise", NOISES)
def test_bands_and_validation_keep_their_rates(noise):
    held, passed, caught = [], [], []
    for seed in range(60):
        plant, random = (WIENER, LAG)[seed % 2], np.random.default_rng(seed)
        fit, (u, y, clean) = OutputError(plant).fit(*record(plant, noise, random)[:2]), record(plant, noise, random)
        band = fit.output_band(u)
        held.append(np.mean((band.lower <= clean) & (clean <= band.upper)))
        passed.append(validate(plant, u, y).passed)
        if seed < 10:
            caught.append(not validate(series(plant, IIR([0.5], [1, -0.5])), u, y).passed)
    assert np.mean(held) >= 0.9
    assert np.mean(passed) >= 0.9
    assert all(caught)


def test_faint_slow_noise_under_steps_is_allowed_for_although_the_fit_absorbs_most_of_it():
    held = []
    for random in map(np.random.default_rng, range(200)):
        u = random.standard_normal(4).repeat(SAMPLES // 4)
        clean = LAG.simulate(u)["y"]
        y = clean + 0.05 * (random.standard_normal(SAMPLES) + 0.2 * stationary(random, 0.996))
        band = OutputError(LAG, initial_state="rest").fit(u, y).output_band(u)
        held.append(np.mean((band.lower <= clean) & (clean <= band.upper)))
    assert np.mean(held) >= 0.9
