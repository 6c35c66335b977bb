"""The four cascades: the reference experiments, each over 20 runs, and records that break the assumptions."""

import re
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from blocktap.blocks import FIR, GaussianNoise, Polynomial, Saturation, Tanh, multisine
from blocktap.graphs import hammerstein, lnl, nln, wiener
from blocktap.identifiers import (
    ARX,
    IdentificationWarning,
    KernelRegression,
    NonparametricHammerstein,
    NonparametricLNL,
    NonparametricNLN,
    NonparametricWiener,
    OutputError,
    SeriesRegression,
    StaticCurve,
    noise_compensator,
)
from blocktap.identifiers.nonparametric.censoring import censored_mean, censored_window
from blocktap.identifiers.nonparametric.lag_vectors import LagVectors
from blocktap.identifiers.nonparametric.lnl import splits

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


@pytest.mark.parametrize("refine", [False, True])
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


PLANTS = {
    "hammerstein": (lambda: NonparametricHammerstein(3), hammerstein(lopsided, FIR(LAMBDA))),
    "wiener": (lambda: NonparametricWiener(3), wiener(FIR(LAMBDA), lopsided)),
    "lnl": (lambda: NonparametricLNL((2, 2)), lnl(FIR([1, 0.5]), lopsided, FIR([1, -0.4]))),
    "nln": (lambda: NonparametricNLN(3), nln(MU, FIR(GAMMA), ETA)),
}


@pytest.fixture(params=PLANTS)
def case(request):
    """An identifier, an input that ends in a binary stretch, and the output without noise and with it."""
    (make, plant), random = PLANTS[request.param], next(runs())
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
    assert rms((it.predict(u) - clean)[3:]) < 0.005 and it.outliers_ == 30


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


RANDOM = next(runs())
UNIFORM, GAUSSIAN, BINARY = RANDOM.uniform(-1, 1, 2000), RANDOM.normal(size=2000), RANDOM.choice([-1.0, 1.0], 2000)
COLOURED = lfilter([0.6], [1, -0.8], GAUSSIAN)


def mild(u):
    return np.tanh(fir(LAMBDA, u) / 2) + 0.01 * np.random.default_rng(1).normal(size=len(u))


@pytest.mark.filterwarnings("default::blocktap.identifiers.IdentificationWarning")
@pytest.mark.parametrize(
    ("identifier", "u", "system", "message"),
    [
        (NonparametricHammerstein(3), COLOURED, mild, "independent samples.*identify"),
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
        (NonparametricNLN(3), np.append(COLOURED, BINARY), mild, "independent samples"),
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
        (lambda: NonparametricLNL(3), "two filters' lengths"),
        (lambda: NonparametricLNL((20, 20)), "identify"),
        (lambda: NonparametricHammerstein(3, curve=np.tanh), "static block"),
        (lambda: noise_compensator(np.arctanh, UNIFORM), "give outputs"),
    ],
)
def test_bad_arguments_are_refused_by_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
