"""Bands and validation of models that never settle."""

import numpy as np
import pytest
from scipy.signal import lfilter

from blocktap.blocks import IIR, Tanh, white
from blocktap.graphs import hammerstein, series
from blocktap.identifiers import OutputError, identify, validate

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

TANK = IIR([0, 0.1], [1, -1])


def record(plant, seed, samples=600):
    u = np.append(np.zeros(20), white(samples // 20, distribution="uniform", seed=seed).repeat(20))
    return u, plant.simulate(u)["y"] + white(len(u), 0.01, seed=100 + seed)


@pytest.mark.parametrize(
    ("plant", "fitter"),
    [
        (series(linear=TANK), lambda plant, u, y: OutputError(plant, frozen=["linear.a"]).fit(u, y)),
        (hammerstein(Tanh(), TANK), lambda plant, u, y: OutputError(plant, frozen=["linear.a"]).fit(u, y)),
        (series(linear=TANK), lambda plant, u, y: identify(u, y, "linear")),
        (hammerstein(Tanh(), TANK), lambda plant, u, y: identify(u, y, "hammerstein")),
    ],
)
def test_an_integrator_has_bands_and_passes(plant, fitter):
    fit, (u, y) = fitter(plant, *record(plant, 0)), record(plant, 1)
    output, response = fit.output_band(u), fit.response_band("linear")
    assert np.isfinite([*output, *fit.response_band("linear", [0.01, 0.1])][3]).all()
    assert not np.isnan([*response, *fit.response_band("linear", part="phase")]).any()
    assert response.upper[0] > 1e6
    assert not np.isnan(list(fit.standard_errors_.values())).any()
    assert validate(plant, u, y).passed
    assert validate(fit, u, y).fit > 95


def test_an_unstable_model_is_scored_without_nan():
    plant, u = series(linear=IIR([0, 0.1], [1, -1.02])), white(200, seed=0)
    y = lfilter([0, 0.1], [1, -1.02], u) + white(200, 0.01, seed=1)
    assert validate(plant, u, y).passed
    for samples in 2000, 30_000:  # it runs away from a record in which a controller held the plant
        found = validate(plant, white(samples, seed=2), white(samples, seed=3))
        assert not found.passed
        assert "nan" not in str(found)
