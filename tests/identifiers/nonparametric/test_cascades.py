"""The four cascades: the reference experiments, each over 20 runs."""

import warnings

import numpy as np
import pytest
from effort import thorough
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from blocktap.blocks import FIR, GaussianNoise, Polynomial, Saturation, Tanh
from blocktap.graphs import nln
from blocktap.identifiers import (
    ARX,
    KernelRegression,
    NonparametricHammerstein,
    NonparametricLNL,
    NonparametricNLN,
    NonparametricWiener,
    StaticCurve,
    noise_compensator,
)
from blocktap.identifiers.papers.lag_vectors import LagVectors
from blocktap.identifiers.papers.nonparametric.censoring import censored_mean, censored_window
from blocktap.identifiers.papers.nonparametric.lnl import splits

pytestmark = pytest.mark.filterwarnings("error::blocktap.identifiers.IdentificationWarning")

PAPER = {"regression": KernelRegression(kernel="epanechnikov", degree=0), "refine": False}


def runs(count=20):
    return map(np.random.default_rng, range(count))


def rms(x):
    return np.sqrt(np.mean(np.square(x)))


def angle(a, b):
    a, b = a / np.linalg.norm(a), b / np.linalg.norm(b)
    return min(np.linalg.norm(a - b), np.linalg.norm(a + b))


def fir(coefficients, x):
    return lfilter(coefficients, 1, x)


def cubic(u):
    return u + u**2 / 2 - u**3 / 4


DECAY = 0.6 ** np.arange(10)


def hammerstein_record(random, curve=cubic, coloured=False):
    u, e = random.uniform(-2, 2, 5000), random.normal(size=5000)
    return u, lfilter([1], [1, -0.6], curve(u)) + (lfilter([0.7], [1, 0.5], e) if coloured else 0.3 * e)


def input_curve(fit, x):
    """The curve with γ[0] = 1 and μ(0) = 0."""
    values = fit.model_["static"](fit.model_["input_offset"](np.append(x, 0)))
    return (values[:-1] - values[-1]) * fit.coefficients_[0]


@pytest.mark.parametrize(("passes", "limit"), [(0, 0.06), (1, 0.032)])
def test_hammerstein_curve(passes, limit):
    x, it = np.linspace(-1.8, 1.8, 100), NonparametricHammerstein(10, passes=passes, **PAPER)
    assert np.mean([rms(input_curve(it.fit(*hammerstein_record(r)), x) - cubic(x)) for r in runs()]) < limit


@pytest.mark.parametrize(
    ("method", "curve", "limit"),
    [
        ("input_correlation", cubic, 0.13),
        ("correlation", cubic, 0.07),
        ("least_squares", cubic, 0.025),
        ("correlation", np.square, 0.075),
    ],
)
def test_hammerstein_filter(method, curve, limit):
    it = NonparametricHammerstein(10, method=method, passes=0, **PAPER)
    found = [it.fit(*hammerstein_record(r, curve)).coefficients_ for r in runs()]
    assert np.mean([np.linalg.norm(gamma / gamma[0] - DECAY) for gamma in found]) < limit


def test_hammerstein_with_a_parametric_curve():
    x, it = np.linspace(-2, 2, 9), NonparametricHammerstein(10, curve=Polynomial(np.zeros(4)), passes=0, **PAPER)
    found = [np.polyfit(x, input_curve(it.fit(*hammerstein_record(r)), x), 3)[:3] for r in runs()]
    assert isinstance(it.model_["static"], Polynomial)
    assert np.linalg.norm(np.subtract(found, [-0.25, 0.5, 1]), axis=1).mean() < 0.06


def test_hammerstein_with_a_curve_that_is_not_linear_in_its_parameters():
    record = hammerstein_record(next(runs()), Saturation(-0.5, 1))
    fit, x = NonparametricHammerstein(10, curve=Saturation(-1.5, 1.5)).fit(*record), np.linspace(-2, 2, 41)
    assert_allclose(input_curve(fit, x), np.clip(x, -0.5, 1), atol=0.03)


def test_instruments_remove_the_bias_of_coloured_noise():
    records = [hammerstein_record(r, coloured=True) for r in runs()]
    poles = [NonparametricHammerstein(1, poles=1, **PAPER).fit(*it).model_["linear"].poles()[0] for it in records]
    assert 0.57 < np.mean(poles).real < 0.63
    assert np.mean([-ARX(1, 1).fit(cubic(u), y).a_[1] for u, y in records]) < 0.3


def test_a_slow_pole_and_its_starting_transient():
    random = next(runs())
    u = random.uniform(-2, 2, 6000)
    clean = lfilter([1], [1, -0.99], cubic(u))
    fit = NonparametricHammerstein(1, poles=1).fit(u, clean + 0.3 * random.normal(size=6000))
    assert rms((fit.predict(u) - clean)[1000:]) < 0.05


LAMBDA = np.array([1, 0.6, -0.3])


def saturating(x):
    return np.tanh(2 * x)


def wiener_record(random, gaussian=True, curve=saturating):
    u = random.normal(size=5000) if gaussian else random.uniform(-(3**0.5), 3**0.5, 5000)
    return u, curve(fir(LAMBDA, u)) + 0.1 * random.normal(size=5000)


@pytest.mark.parametrize(
    ("settings", "gaussian", "curve", "limit"),
    [
        ({"method": "correlation"}, True, saturating, 0.026),
        ({"method": "censoring", "kept": 200, "operating_point": 0}, False, saturating, 0.06),
        ({"method": "derivative"}, False, saturating, 0.025),
        ({"method": "hessian"}, True, np.square, 0.045),
    ],
)
def test_wiener_direction(settings, gaussian, curve, limit):
    it = NonparametricWiener(3, **settings, **PAPER)
    assert np.mean([angle(it.fit(*wiener_record(r, gaussian, curve)).coefficients_, LAMBDA) for r in runs()]) < limit


def test_wiener_curve():
    def error(fit):
        x, gain = np.linspace(-2, 2, 100), fit.coefficients_[0]
        inner = gain * x + fit.model_["input_offset"].offset * fit.coefficients_.sum()
        return rms(fit.model_["output_offset"](fit.model_["static"](inner)) - saturating(x))

    it = NonparametricWiener(3, "least_squares", **PAPER)
    assert np.mean([error(it.fit(*wiener_record(r))) for r in runs()]) < 0.012


def test_censoring_with_four_lags():
    weights, levels, errors = 0.7 ** np.arange(4) / (0.7 ** np.arange(4)).sum(), np.linspace(-0.6, 0.6, 7), []
    for random in runs():
        u = random.uniform(-1, 1, 10_000)
        lags = LagVectors.of([(u, saturating(fir(weights, u)) + 0.1 * random.normal(size=10_000))], 4)
        means = [censored_mean(lags, level) for level in levels]
        errors.append((rms(means - saturating(levels)), angle(censored_window(lags, 0).slope, weights)))
    assert (np.mean(errors, axis=0) < [0.045, 0.07]).all()


def lopsided(x):
    return np.tanh(2 * x) + x**2 / 2


def lnl_record(random, samples, first=(1, 0.5), second=(1, -0.4)):
    u = random.uniform(-1, 1, samples)
    return u, fir(second, lopsided(fir(first, u))) + 0.05 * random.normal(size=samples)


def test_lnl_steady_state_and_combined_response():
    combined, levels, errors = np.array([1, 0.1, -0.2]), np.linspace(-0.6, 0.6, 7), []
    for random in runs():
        u, y = lnl_record(random, 100_000)
        lags = LagVectors.of([(u, y)], 3)
        window = censored_window(lags, 0, kept=800)
        rows = window.rows[window.rows < len(u) - 2]
        printed = [u[rows] @ y[rows + lag] for lag in range(3)]
        steady = rms([censored_mean(lags, level) for level in levels] - 0.6 * lopsided(1.5 * levels))
        errors.append([steady, *(angle(it, combined) for it in (window.slope, window.correlation(lags), printed))])
    steady, slope, corrected, printed = np.mean(errors, axis=0)
    assert steady < 0.015 and slope < 0.02 and corrected < 0.065 and printed > 0.15


@pytest.mark.parametrize("refine", [False, *thorough(True)])
@pytest.mark.parametrize(
    ("first", "second", "limits"),
    [
        ((1, 0.5), (1, -0.4), (0.025, 0.004)),
        ((1, -0.6, 0.5), (1, 0.5), (0.035, 0.005)),
        ((1, 0.5), (1, 0.45), (0.08, 0.006)),
    ],
)
def test_lnl_split(first, second, limits, refine):
    it, errors = NonparametricLNL((len(first), len(second)), operating_point=0, kept=300, refine=refine), []
    for random in runs():
        model = it.fit(*lnl_record(random, 20_000, first, second)).model_
        errors.append(max(angle(model["linear1"].coefficients, first), angle(model["linear2"].coefficients, second)))
    assert np.mean(errors) < limits[refine]


def test_lnl_reports_its_steps_in_the_units_of_the_data():
    u, y = lnl_record(next(runs()), 50_000)
    fit = NonparametricLNL(method="correlation", operating_point=5, kept=400).fit(5 + 10 * u, y + 2)
    assert fit.steady_state_(10) == pytest.approx(2 + 0.6 * lopsided(0.75), abs=0.03)
    assert angle(fit.combined_, [1, 0.1, -0.2]) < 0.15
    assert (fit.operating_point_, fit.kept_, fit.radius_) == pytest.approx((5, 400, 2), rel=0.05)


@pytest.mark.parametrize("seed", range(10))
def test_the_true_pair_is_among_the_splits(seed):
    random = np.random.default_rng(seed)
    first, second = (random.normal(size=random.integers(1, 6)) for _ in range(2))
    found = list(splits(np.convolve(first, second), len(first)))
    assert min(angle(a.coefficients, first) + angle(b.coefficients, second) for a, b in found) < 1e-8


def test_the_compensator_of_example_1():
    noise = (np.arange(10_000) + 0.5) / 5000 - 1
    assert_allclose(noise_compensator(Polynomial([0, 0, 0, 1]), noise).coefficients, [0, -1, 0, 1], atol=1e-6)


@pytest.mark.parametrize(("samples", "limit"), [(10_000, 0.08), (100_000, 0.032)])
def test_example_1(samples, limit):
    noise, x, errors = np.linspace(-1, 1, 2001), np.linspace(-1.8, 1.8, 100), []
    general = noise_compensator(lambda s: s**3, noise, (-(2 ** (1 / 3)), 2 ** (1 / 3)))
    regression = KernelRegression(0.25 * (samples / 1e4) ** -0.2, "epanechnikov", 0)
    for random in runs():
        u = random.uniform(-2, 2, samples)
        y = np.cbrt(fir([1, 1], u.clip(-1, 1))) + random.uniform(-1, 1, samples)
        cube = y * y * y
        errors.append([rms(regression.fit(u, r).predict(x) - x.clip(-1, 1)) for r in (cube - y, general(y), cube + y)])
    exact, any_curve, printed = np.mean(errors, axis=0)
    assert exact < limit and any_curve < limit and printed > 1


def test_the_compensator_for_a_bounded_curve():
    noise, s = np.linspace(-0.3, 0.3, 601), np.tanh(np.linspace(-1.5, 1.5, 31))
    compensator = noise_compensator(np.arctanh, noise, (s[0], s[-1]))
    assert rms(compensator(s[:, np.newaxis] + noise).mean(axis=1) - np.arctanh(s)) < 0.003


GAMMA, MU, ETA = np.array([1, 0.6, 0.3]), Polynomial([0, 0.6, 0.4]), Polynomial([1, 1, 0, 0.2])


def nln_errors(random, identifier):
    """The errors of γ, η and μ, with γ[0] = 1, μ(0) = 0 and μ(1) = 1."""
    inputs = [random.uniform(-1, 1, 50_000), random.choice([0.0, 1.0], 4000)]
    model = identifier.fit(inputs, [ETA(fir(GAMMA, MU(u))) + random.uniform(-0.3, 0.3, len(u)) for u in inputs]).model_
    u, x, gamma = np.linspace(-0.9, 0.9, 50), np.linspace(0, 1.9, 50), identifier.coefficients_
    w = model["static1"](model["input_offset"](np.append([0, 1], u)))
    eta = model["output_offset"](model["static2"](w[0] * gamma.sum() + (w[1] - w[0]) * gamma[0] * x))
    return angle(gamma, GAMMA), rms(eta - ETA(x)), rms((w[2:] - w[0]) / (w[1] - w[0]) - MU(u))


def test_nln_in_four_stages():
    warnings.filterwarnings("ignore", "the model leaves.*refine=True")
    it = NonparametricNLN(
        3, 3, operating_point=0, kept=2000, regression=KernelRegression(0.08, "epanechnikov"), refine=False
    )
    direction, eta, mu = np.transpose([nln_errors(r, it) for r in runs()])
    assert direction.mean() < 0.055 and np.median(eta) < 0.1 and np.median(mu) < 0.06


def test_nln_refined():
    it = NonparametricNLN(3, 3, regression=StaticCurve("polynomial", 2))
    assert (np.mean([nln_errors(r, it) for r in runs()], axis=0) < [0.004, 0.012, 0.002]).all()


def test_nln_conducts_its_experiments_even_for_an_even_curve():
    plant = nln(Polynomial([-0.5, 0, 1]), FIR(LAMBDA), Tanh(), GaussianNoise(0.02))
    fit, u = NonparametricNLN(3).conduct(plant, 4000, seed=0), next(runs()).uniform(-1, 1, 500)
    assert rms((fit.predict(u) - plant.without_noise().simulate(u)["y"])[3:]) < 0.004
