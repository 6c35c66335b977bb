"""Jumps, long tails and long records, beside what an oracle could do with the same samples."""

import numpy as np
import pytest
from effort import on_seeds
from scipy.signal import lfilter

from blocktap.identifiers import NonparametricHammerstein, NonparametricLNL, NonparametricNLN, NonparametricWiener

pytestmark = pytest.mark.filterwarnings("error::blocktap.identifiers.IdentificationWarning")

TAPS = [1, 0.6, -0.4]


def fir(coefficients, x):
    return lfilter(coefficients, 1, x)


def gentle(x):
    return x + np.tanh(x) / 2


# The identifier, the filter before the curve, and what follows the curve.
CASCADES = {
    "hammerstein": (lambda: NonparametricHammerstein(3), [1], lambda w: fir(TAPS, w)),
    "wiener": (lambda: NonparametricWiener(3), TAPS, lambda w: w),
    "lnl": (NonparametricLNL, [1, 0.6], lambda w: fir([1, -0.4], w)),
    "nln": (lambda: NonparametricNLN(3), [1], lambda w: gentle(fir(TAPS, w))),
}
every_cascade = pytest.mark.parametrize("name", CASCADES)


def relative_error(estimate, truth):
    return np.sqrt(np.mean((estimate - truth)[10:] ** 2)) / truth.std()


def errors(name, curve, draw, samples, seed=0):
    """On a fresh input: of the fit, and of an oracle that joins the curve's exact values at the training samples."""
    (make, first, rest), random = CASCADES[name], np.random.default_rng(seed)
    u, fresh = np.append(draw(random, samples), random.choice([-0.55, 0.6], samples // 5)), draw(random, 50_000)
    clean, truth = (rest(curve(fir(first, it))) for it in (u, fresh))
    fit, seen = make().fit(u, clean + 0.02 * clean.std() * random.normal(size=len(u))), np.sort(fir(first, u))
    oracle = rest(np.interp(fir(first, fresh), seen, curve(seen)))
    return relative_error(fit.predict(fresh), truth), relative_error(oracle, truth)


def gaussian(random, samples):
    return random.normal(size=samples)


def quantiser(x):
    return np.round(2 * x).clip(-3, 4) / 2


@every_cascade
def test_a_quantiser_keeps_its_jumps(name):
    ours, oracle = errors(name, quantiser, gaussian, 3000)
    assert ours < 2 * oracle < 0.035


def test_a_jump_sharpens_as_the_record_grows():
    assert errors("hammerstein", lambda x: np.sign(x - 0.2), gaussian, 80_000)[0] < 0.01


@every_cascade
def test_a_wave_behind_long_tails(name):
    ours, oracle = errors(name, lambda x: np.sin(3 * x), lambda random, n: random.standard_t(3, n), 3000, 1)
    assert ours < 1.4 * oracle


@every_cascade
def test_a_long_record_is_searched_in_part_but_fitted_whole(name):
    ours = errors(name, np.tanh, lambda random, n: random.uniform(-1.5, 1.5, n), 300_000)[0]
    assert ours < 0.02 * np.sqrt(64 / 300_000)  # which 2¹⁵ samples reach only with under seven parameters


@pytest.mark.parametrize("size", [3, 1000])
@on_seeds(3, of=6)
def test_free_knots_do_not_chase_outliers(size, seed):
    random = np.random.default_rng(seed)
    u = random.normal(size=4000)
    y = quantiser(fir(TAPS, u)) + 0.03 * random.normal(size=4000)
    y[50::100] += size
    assert NonparametricWiener(3).fit(u, y).outliers_[0].tolist() == list(range(50, 4000, 100))


def test_a_short_burst_in_a_long_record_is_found():
    random, u = np.random.default_rng(0), np.zeros(200_000)
    u[103_000:106_000] = burst = random.uniform(-1, 1, 3000)
    y = np.tanh(fir(TAPS, u)) + 0.01 * random.normal(size=len(u))
    assert relative_error(NonparametricWiener(3).fit(u, y).predict(burst), np.tanh(fir(TAPS, burst))) < 0.003


@pytest.mark.parametrize("pole", [0.95, -0.8])
def test_nln_needs_no_independent_input_once_refined(pole):
    def plant(u):
        return np.tanh(fir([1, 0.6, 0.3], np.tanh(u) ** 2 + 0.2 * u) / 3)

    random = np.random.default_rng(2)
    inputs = [lfilter([np.sqrt(1 - pole**2)], [1, -pole], random.normal(size=3000)), random.choice([-0.3, 1.5], 800)]
    fit = NonparametricNLN(3, delay=0).fit(inputs, [plant(u) + 0.005 * random.normal(size=len(u)) for u in inputs])
    assert relative_error(fit.predict(inputs[0]), plant(inputs[0])) < 0.005


@every_cascade
@pytest.mark.parametrize("curve", [lambda x: x + x**2, lambda x: x + 0.1 * x**3], ids=["square", "cubic"])
def test_a_polynomial_holds_beyond_a_long_tail(name, curve):
    (make, first, rest), random = CASCADES[name], np.random.default_rng(1)
    u = np.append(random.standard_t(3, 2000), random.choice([-0.55, 0.6], 400))
    clean = rest(curve(fir(first, u)))
    fit = make().fit(u, clean + 0.01 * clean.std() * random.normal(size=len(u)))
    truth = rest(curve(fir(first, 1.4 * u)))
    assert relative_error(fit.predict(1.4 * u), truth) < 0.015
    assert np.abs(fit.predict(1e3 * u)).max() < 1e4 * np.abs(clean).max()
