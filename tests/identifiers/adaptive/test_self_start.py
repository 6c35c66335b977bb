"""RecursiveOutputError from a structure's name."""

import pickle

import numpy as np
import pytest
from effort import on_seeds
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from blocktap.blocks import white
from blocktap.identifiers import IdentificationWarning, RecursiveOutputError, StructureSearch

NOISE = 0.02
U, FRESH, E = white(8000, seed=0), white(2000, seed=1), white(8000, NOISE, seed=2)
LATER = np.arange(8000) >= 3000


def plant(u, b=(0.5, 0.3), a=(1, -0.6), curve=np.tanh):
    return curve(lfilter(b, a, u))


def tracker(**settings):
    return RecursiveOutputError("wiener", forgetting=0.997, **settings)


def miss(fit, **changes):
    """The free-running error on fresh input, over the noise's standard deviation."""
    return np.sqrt(np.mean((fit.predict(FRESH) - plant(FRESH, **changes))[100:] ** 2)) / NOISE


def test_the_model_is_found_and_normalised_in_any_units():
    fit = tracker().fit(1e-6 * (U + 100), 1e6 * (plant(U) + E - 100))
    assert np.std(fit.predict(1e-6 * (FRESH + 100)) / 1e6 - plant(FRESH)) < 0.4 * NOISE
    assert np.sum(fit.model_["linear"].impulse_response(200) ** 2) == pytest.approx(1)
    assert fit.parameters_["linear.a[1]"] == pytest.approx(-0.6, abs=0.02)


@pytest.mark.parametrize(
    "change",
    [{"b": (0.2, 0.6, -0.3)}, {"curve": lambda x: 0.5 * x + 0.1 * x**2}, {"b": (0, 0, 0, 0, 0.3), "a": (1, -1.2, 0.7)}],
    ids=["filter", "shape of curve", "delay and order"],
)
def test_a_change_is_tracked(change):
    assert miss(tracker().fit(U, np.where(LATER, plant(U, **change), plant(U)) + E), **change) < 1.5


@pytest.mark.thorough
def test_an_input_that_outgrows_the_warm_up_brings_a_new_search_however_it_is_fed():
    u = np.where(LATER, 1, 0.1) * U
    y = plant(u) + 0.1 * E
    whole, pieces = tracker().fit(u, y), tracker().partial_fit(u[:3990], y[:3990])
    for sample in zip(u[3990:4010], y[3990:4010], strict=True):
        pieces.update(*sample)
    pieces = pickle.loads(pickle.dumps(pieces)).partial_fit(u[4010:], y[4010:])
    assert miss(whole) < 0.3
    assert_allclose(pieces.predict(FRESH), whole.predict(FRESH), atol=1e-7)


def test_it_waits_for_a_plant_that_is_connected_late():
    with pytest.warns(IdentificationWarning, match="does not depend on u"):
        fit = tracker().fit(U, LATER * plant(U) + E)
    assert miss(fit) < 0.5


def test_short_records_are_searched_together():
    inputs = np.split(U, 100)
    assert miss(tracker().fit(inputs, [plant(u) + e for u, e in zip(inputs, np.split(E, 100), strict=True)])) < 0.5


def test_a_search_can_be_told_more_and_a_history_is_that_of_the_model():
    fit = RecursiveOutputError(StructureSearch("wiener", orders=2, curve="spline"), warm_up=500)
    fit.record_history(2000).fit(U, plant(U) + E)
    assert len(fit.model_["linear"].a) == 3
    assert_allclose(fit.history_["linear.b"][-1], fit.model_["linear"].b)
    assert miss(fit) < 0.3


@on_seeds(15, of=16)
def test_a_curve_that_changes_only_in_its_tails_is_followed(seed):
    u, noise = np.random.default_rng(seed).standard_normal((2, 6000))
    r = lfilter([0.8, 0.5, -0.3], 1, u)
    r[2000:] = r[2000:].clip(-1.8, 1.8)
    clean = r + 0.05 * r**3
    predictions = RecursiveOutputError("wiener", forgetting=0.998).learn(u, clean + NOISE * noise)
    assert np.std((predictions - clean)[3000:]) < NOISE
