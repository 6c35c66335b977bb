"""Plants that smooth curves and small steps of order do not reach, and very short records."""

import warnings

import numpy as np
import pytest
from scipy.signal import lfilter

from blocktap.identifiers import IdentificationWarning, identify


def relay_with_dead_zone(u):
    return np.sign(u) * (np.abs(u) > 0.4)


def found(plant, u, random, structure=None):
    """The fit at 30 dB to the first 4000 samples, its errors on the rest, and its RMSE, both over the noise."""
    clean = plant(u)
    level = 0.0316 * clean.std()
    fit = identify(u[:4000], clean[:4000] + level * random.standard_normal(4000), structure)
    return fit, np.abs(fit.predict(u) - clean)[4000:] / level, fit.rmse_ / level


@pytest.mark.parametrize(
    ("structure", "plant"),
    [
        ("hammerstein", lambda u: lfilter([0, 1], [1, -0.8], np.round(1.5 * u))),
        ("hammerstein", lambda u: lfilter([0, 1], [1, -0.8], relay_with_dead_zone(u))),
        ("hammerstein", lambda u: lfilter([0, 1], [1, -0.8], u + np.sign(u - 0.2))),
        ("wiener", lambda u: np.round(lfilter([1, 0.5], [1, -0.5], u))),
    ],
)
def test_jumps_stay_sharp(structure, plant):
    """A fresh sample may still fall between a jump's two nearest training samples, so a few errors are large."""
    random = np.random.default_rng(0)
    fit, errors, rmse = found(plant, random.uniform(-2, 2, 6000), random)
    assert fit.structure_ == structure
    assert rmse < 1.05
    assert np.quantile(errors, 0.95) < 0.5


def test_the_last_coefficient_of_a_long_filter_is_found():
    random = np.random.default_rng(17)
    h = random.standard_normal(60)[:30] * 0.9 ** np.arange(30)
    _, errors, _ = found(lambda u: lfilter(h, 1, u + u**2 - u**3), random.uniform(-1, 1, 6000), random)
    assert np.sqrt(np.mean(errors**2)) < 0.2


def test_a_given_fir_form_is_long_enough_on_a_short_record():
    random = np.random.default_rng(0)
    u = random.standard_normal(1300)
    clean = lfilter(np.hanning(32)[1:-1] / 15, 1, u)
    fit = identify(u[:300], clean[:300] + 0.01 * random.standard_normal(300), "linear", orders=0)
    assert np.std(fit.predict(u) - clean) < 0.01


@pytest.mark.parametrize("seed", [4, 6, 10])
def test_two_inputs_on_forty_samples(seed):
    random = np.random.default_rng(seed)
    u = random.standard_normal((1090, 2))
    y = u.sum(axis=1) + 0.14 * random.standard_normal(1090)
    fit = identify(u[50:90], y[50:90])
    assert fit.delays_ == {("u1", "y"): 0, ("u2", "y"): 0}
    assert np.std(fit.predict(u) - u.sum(axis=1)) < 0.1


def test_coloured_noise_on_a_short_record_neither_hides_a_system_nor_makes_one():
    random = np.random.default_rng(0)
    u, noise = random.standard_normal(100), lfilter([0.2], [1, -0.8], random.standard_normal(100))
    clean = lfilter([0, 1], [1, -0.6], u)
    assert np.std(identify(u, clean + noise, "linear").predict(u) - clean) < 0.25
    with pytest.warns(IdentificationWarning, match="does not depend"):
        identify(u, noise, "linear")


def test_a_long_filter_before_an_even_curve_keeps_its_first_coefficients():
    random = np.random.default_rng(0)
    h = random.standard_normal(60)[30:]
    fit, errors, _ = found(lambda u: lfilter(h, 1, u) ** 2, random.standard_normal(6000), random, "wiener")
    assert fit.delay_ == 0
    assert np.sqrt(np.mean(errors**2)) < 0.2


@pytest.mark.parametrize("seed", [6, 8])
def test_a_relay_behind_a_filter_needs_no_second_curve(seed):
    random = np.random.default_rng(seed)
    u = random.uniform(-2, 2, 2000)
    clean = np.sign(lfilter([1, 0.6, -0.4], 1, u) - 0.2)
    assert identify(u, clean + 0.03 * random.standard_normal(2000)).structure_ == "wiener"


@pytest.mark.thorough
def test_forty_slow_samples_seldom_pass_as_related_by_chance(recwarn):
    def passes(u, y):
        recwarn.clear()
        identify(u[200:], y[200:], "wiener")
        return not any("not depend on u" in str(warning.message) for warning in recwarn)

    random, unrelated, related = np.random.default_rng(0), 0, 0
    warnings.simplefilter("always")
    for _ in range(12):
        u, other = lfilter([0.1], [1, -1.7, 0.7225], random.standard_normal((2, 240)))
        unrelated += passes(u, other)
        related += passes(u, lfilter([0, 0.4], [1, -0.6], u) + 0.1 * random.standard_normal(240))
    assert unrelated <= 1 and related == 12
