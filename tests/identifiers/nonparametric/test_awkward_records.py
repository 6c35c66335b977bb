"""The four cascades with default settings, on records that are awkward or that break the assumptions."""

import re

import numpy as np
import pytest
from effort import on_seeds
from scipy.signal import lfilter

from blocktap.blocks import FIR, Polynomial, multisine
from blocktap.graphs import hammerstein, lnl, nln, wiener
from blocktap.identifiers import (
    IdentificationWarning,
    NonparametricHammerstein,
    NonparametricLNL,
    NonparametricNLN,
    NonparametricWiener,
    OutputError,
    SeriesRegression,
    noise_compensator,
)

pytestmark = pytest.mark.filterwarnings("error::blocktap.identifiers.IdentificationWarning")

LAMBDA, GAMMA = np.array([1, 0.6, -0.3]), np.array([1, 0.6, 0.3])
MU, ETA = Polynomial([0, 0.6, 0.4]), Polynomial([1, 1, 0, 0.2])


def rms(x):
    return np.sqrt(np.mean(np.square(x)))


def fir(coefficients, x):
    return lfilter(coefficients, 1, x)


def lopsided(x):
    return np.tanh(2 * x) + x**2 / 2


PLANTS = {
    "hammerstein": (lambda: NonparametricHammerstein(3), hammerstein(lopsided, FIR(LAMBDA))),
    "wiener": (lambda: NonparametricWiener(3), wiener(FIR(LAMBDA), lopsided)),
    "lnl": (lambda: NonparametricLNL((2, 2)), lnl(FIR([1, 0.5]), lopsided, FIR([1, -0.4]))),
    "nln": (lambda: NonparametricNLN(3), nln(MU, FIR(GAMMA), ETA)),
}


@pytest.fixture(params=PLANTS)
def case(request):
    """An identifier, an input that ends in a binary stretch, and the output without noise and with it."""
    (make, plant), random = PLANTS[request.param], np.random.default_rng(0)
    u = np.concatenate([random.uniform(-1, 1, 3000), random.choice([-0.5, 0.9], 500)])
    clean = plant.simulate(u)["y"]
    return make(), u, clean, clean + 0.03 * random.normal(size=len(u))


def test_defaults_reach_the_noise_floor_and_start_output_error(case):
    it, u, clean, y = case
    assert rms((it.fit(u, y).predict(u) - clean)[3:]) < 0.004
    assert it.noise_.std == pytest.approx(0.03, rel=0.05)
    assert np.abs(it.predict(5 * u)).max() < 30 * np.abs(y).max()
    it.refine, it.regression = False, SeriesRegression()
    assert rms((OutputError(it.fit(u, y)).fit(u, y).predict(u) - clean)[3:]) < 0.01


def test_units_and_offsets_change_nothing(case):
    it, u, _, y = case
    expected = it.fit(u, y).predict(u)
    assert rms(1e6 * it.fit(1000 + u, 1e-6 * (y + 1000)).predict(1000 + u) - 1000 - expected) < 1e-3


def test_outliers_gaps_and_several_records(case):
    it, u, clean, y = case
    y[50::100] += 10
    y[::7] = np.nan
    it.fit([u[1000:2200], u[:1000], u[2200:]], [y[1000:2200], y[:1000], y[2200:]])
    assert rms((it.predict(u) - clean)[3:]) < 0.005
    found = np.concatenate([start + own for start, own in zip((1000, 0, 2200), it.outliers_, strict=True)])
    assert len(found) == 30 and (found % 100 == 50).all()


def test_a_delay_is_found_and_a_lead_is_refused(case):
    it, u, clean, y = case
    assert it.fit(u[20:], y[:-20]).delay_ == 20
    assert rms(it.predict(u)[23:] - clean[3:-20]) < 0.005
    with pytest.raises(ValueError, match="y leads u by 2 samples"):
        it.fit(u[:-2], y[2:])


def test_hopeless_records_are_refused(case):
    it, u, _, y = case
    for record, message in [((u[:9], y[:9]), "longer record"), ((0 * u, y), "constant"), ((u, 0 * y), "y is constant")]:
        with pytest.raises(ValueError, match=message):
            it.fit(*record)


RANDOM = np.random.default_rng(0)
UNIFORM, GAUSSIAN, BINARY = RANDOM.uniform(-1, 1, 2000), RANDOM.normal(size=2000), RANDOM.choice([-1.0, 1.0], 2000)
COLOURED = lfilter([0.6], [1, -0.8], GAUSSIAN)


def mild(u):
    return np.tanh(fir(LAMBDA, u) / 2) + 0.01 * np.random.default_rng(1).normal(size=len(u))


@pytest.mark.filterwarnings("default::blocktap.identifiers.IdentificationWarning")
@pytest.mark.parametrize(
    ("identifier", "u", "system", "message"),
    [
        (NonparametricHammerstein(3, refine=False), COLOURED, mild, "independent samples.*identify"),
        (NonparametricHammerstein(3), BINARY, mild, "two points only"),
        (NonparametricHammerstein(3), UNIFORM, lambda u: GAUSSIAN, "unrelated"),
        (NonparametricHammerstein(3, method="input_correlation"), UNIFORM, np.square, "nearly even"),
        (NonparametricWiener(2), UNIFORM, mild, "still depends on u at lag 2"),
        (NonparametricWiener(3, "correlation"), COLOURED, mild, "white input.*least_squares"),
        (NonparametricWiener(3, "least_squares"), UNIFORM, mild, "Gaussian input.*derivative"),
        (NonparametricLNL(), BINARY, mild, "dense near an operating point.*identify"),
        (NonparametricWiener(3, "censoring", 0), UNIFORM + np.sign(UNIFORM), mild, "no samples there"),
        (NonparametricWiener(12, "censoring"), UNIFORM, mild, "too few rows.*least_squares"),
        (NonparametricWiener(3), np.sin(0.1 * np.arange(2000)), mild, "too few frequencies"),
        (NonparametricLNL(), UNIFORM, lambda u: fir(LAMBDA, u) + GAUSSIAN / 100, "is linear"),
        (NonparametricNLN(3, refine=False), np.append(COLOURED, BINARY), mild, "independent samples"),
        (NonparametricNLN(3), np.append(UNIFORM, BINARY), lambda u: (mild(u) + 0.25) ** 2, "monotonic"),
    ],
)
def test_a_broken_assumption_is_named(identifier, u, system, message):
    with pytest.warns(IdentificationWarning) as caught:
        identifier.fit(u, system(u))
    assert any(re.search(message, str(warning.message)) for warning in caught)


@pytest.mark.parametrize("delay", [0, 30])
def test_a_narrow_band_gives_no_false_delay(delay):
    u = multisine(4000, (0, 0.05), seed=0)
    fit = NonparametricWiener(3).fit(u[delay:], mild(u)[: len(u) - delay])
    assert abs(fit.delay_ - delay) <= 2 and fit.noise_.std < 0.012


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: NonparametricNLN(3).fit(UNIFORM, mild(UNIFORM)), "0 binary samples"),
        (lambda: NonparametricNLN(3).fit([UNIFORM, BINARY], [mild(UNIFORM), GAUSSIAN]), "does not follow the binary"),
        (lambda: NonparametricNLN(1, 3).fit([UNIFORM, BINARY], [UNIFORM, BINARY]), "only 2 distinct"),
        (lambda: NonparametricWiener(3, "censoring", 7).fit(UNIFORM, mild(UNIFORM)), "outside u's range"),
        (lambda: NonparametricWiener(3, "censoring", kept=3).fit(UNIFORM, mild(UNIFORM)), "would keep 3"),
        (lambda: NonparametricWiener(3, "derivative").fit(BINARY, mild(BINARY)), "not dense enough"),
        (lambda: NonparametricWiener(3, "censoring").fit(BINARY, mild(BINARY)), "2 levels.*least_squares"),
        (lambda: NonparametricWiener(3, "hessian", kept=300), "belong to the method 'censoring'"),
        (lambda: NonparametricLNL(3), "two filters' lengths"),
        (lambda: NonparametricLNL((20, 20)), "identify"),
        (lambda: NonparametricHammerstein(3, curve=np.tanh), "static block"),
        (lambda: noise_compensator(np.arctanh, UNIFORM), "give outputs"),
    ],
)
def test_bad_arguments_are_refused_by_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


HELD = np.repeat(UNIFORM[:800], 5)


@pytest.mark.parametrize("delay", [0, 1, 7])
def test_a_held_input_does_not_blur_the_delay(delay):
    y = np.tanh(fir([0.5, 1, -0.4], 2 * HELD)) + np.resize(GAUSSIAN, 4000) / 50
    assert NonparametricWiener(3).fit(HELD[delay:], y[: 4000 - delay]).delay_ == delay


def test_a_held_input_is_not_taken_for_a_lead():
    clean = lfilter([1, 0.1], [1, -1, 0.7], np.tanh(2 * HELD))
    fit = NonparametricHammerstein(2, poles=2).fit(HELD, clean + np.resize(GAUSSIAN, 4000) / 50)
    assert rms((fit.predict(HELD) - clean)[100:]) < 0.005


@pytest.mark.parametrize("kind", ["held", "seven levels"])
@on_seeds(3, of=5)
def test_an_even_curve_behind_an_input_that_is_not_gaussian(kind, seed):
    uniform = np.random.default_rng(seed).uniform(-1, 1, 2000)
    u = np.repeat(uniform[:800], 5) if kind == "held" else np.rint(3.4 * uniform) / 3
    clean = fir([0.7, -0.72, 0.2], u) ** 2
    fit = NonparametricWiener(3).fit(u, clean + np.resize(GAUSSIAN, len(u)) / 100)
    assert rms((fit.predict(u) - clean)[3:]) < 0.002


def test_a_kink_behind_a_quantised_input():
    u = np.rint(8 * GAUSSIAN) / 8
    clean = fir(LAMBDA, u.clip(-0.7, 0.4))
    assert rms((NonparametricHammerstein(3).fit(u, clean + UNIFORM / 200).predict(u) - clean)[3:]) < 0.002


def test_a_long_record_is_used_to_its_end():
    u, noise = np.random.default_rng(0).uniform(-1, 1, (2, 140_000))
    clean = fir(LAMBDA, MU(u))
    fit = NonparametricHammerstein(3).fit(u, clean + noise * np.where(np.arange(len(u)) < 70_000, 0.5, 0))
    assert rms((fit.predict(u) - clean)[3:]) < 0.002
    assert len(fit.outliers_[0]) < 100
