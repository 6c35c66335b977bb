"""Lyapunov learning and its comparators, on three readings of Example 1 of Jing et al. (2011)."""

from functools import cache

import numpy as np
import pytest
from numpy.polynomial.polynomial import polyval
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from blocktap.blocks import FIR, IIR, Polynomial
from blocktap.graphs import Follower, Graph, wiener
from blocktap.identifiers import LyapunovWiener, RecursiveOutputError, SVDWiener

C = [0.0001, 0.001, 0.015, -0.0005, -0.0001]
FILTERS = {"two": ([1, 2], [1]), "three": ([1, 1, 2], [1]), "pole": ([1, 2], [1, 0.5])}
RUNS = 20


@cache
def record(system, seed, ratio=2.0, samples=5000):
    """The input, the output with noise at this ratio of norms, and the output without."""
    random = np.random.default_rng(seed)
    u, noise = random.standard_normal((2, samples))
    clean = polyval(lfilter(*FILTERS[system], u), C)
    return u, clean + noise * np.linalg.norm(clean) / np.linalg.norm(noise) / ratio, clean


def orders(system):
    b, a = FILTERS[system]
    return {"length": len(b), "degree": 4, "poles": len(a) - 1}


def percent(y, predicted, centred=True):
    return 100 * (1 - np.linalg.norm(y - predicted) / np.linalg.norm(y - centred * y.mean()))


def filter_error(fit, b, a):
    ((own_b, own_a),) = fit.model_["linear"].factors()
    truth = np.r_[a[1:], b]
    return np.linalg.norm(np.r_[own_a[1:], own_b / own_b[0]] - truth) / np.linalg.norm(truth)


def medians(identifier, system, ratio=2.0, samples=5000, centred=True, **options):
    """The fits to fresh clean and noisy outputs, and the filter's relative error."""
    scores = []
    for seed in range(RUNS):
        fit = identifier.fit(*record(system, seed, ratio, samples)[:2], **options)
        u, noisy, clean = record(system, seed + RUNS, ratio, samples)
        fits = (percent(y, fit.predict(u), centred) for y in (clean, noisy))
        scores.append((*fits, filter_error(fit, *FILTERS[system])))
    return np.median(scores, axis=0)


def posterior_errors(identifier, samples):
    u, y, _ = record("two", 0)
    return np.array([identifier.partial_fit(u[k : k + 1], y[k : k + 1]).posterior_error_ for k in range(samples)])


def test_the_papers_law_shrinks_the_posterior_error_as_its_theorem_says():
    errors = posterior_errors(LyapunovWiener(2, 4, method="paper", step=0, curve_step=0.05), 100)
    assert abs(errors[0]) > 1e-3
    assert_allclose(errors[1:], 0.95 * errors[:-1], atol=1e-10, rtol=0)


def test_the_papers_law_tracks_the_output_but_does_not_find_the_filter():
    identifier = LyapunovWiener(2, 4, method="paper")
    assert np.abs(posterior_errors(identifier, 1100)[1000:]).max() < 1e-10
    assert filter_error(identifier, *FILTERS["two"]) > 0.5


@pytest.mark.parametrize("system", FILTERS)
@pytest.mark.parametrize(
    ("law", "average", "least_fit", "most_error"),
    [
        ("clipped", False, 70, 0.2),
        ("clipped", True, 78, 0.07),
        ("backpropagation", False, 74, 0.2),
        ("backpropagation", True, 83, 0.06),
        ("scale-free", True, 88, 0.12),
    ],
)
def test_the_laws_that_learn(system, law, average, least_fit, most_error):
    fit, _, error = medians(LyapunovWiener(**orders(system), method=law, average=average), system, passes=3)
    assert fit > least_fit
    assert error < most_error


@pytest.mark.parametrize("system", FILTERS)
def test_backpropagation_is_exact_without_noise(system):
    identifier = LyapunovWiener(**orders(system), method="backpropagation", step=0.05, curve_step=0.5, average=False)
    assert medians(identifier, system, np.inf, passes=3)[2] < 1e-6


def test_the_default_law_does_not_depend_on_units_or_offsets():
    u, y, _ = record("pole", 0)
    plain = LyapunovWiener(2, 4, poles=1).fit(u, y).predict(u)
    scaled = LyapunovWiener(2, 4, poles=1).fit(1e-6 * (u + 50), 1e6 * (y + 3)).predict(1e-6 * (u + 50))
    assert_allclose(scaled / 1e6 - 3, plain, atol=1e-4 * y.std())


def test_the_default_law_survives_silence_gaps_and_outliers():
    u, y, clean = record("two", 0, 10.0)
    dirty = np.r_[np.full(2000, C[0]), y, np.full(20_000, C[0]), y]
    dirty[::50], dirty[7::20] = 1e6, np.nan
    fit = LyapunovWiener(2, 4).fit(np.r_[np.zeros(2000), u, np.zeros(20_000), u], dirty)
    assert percent(clean, fit.predict(u)) > 80


@pytest.mark.parametrize("level", [0.3, 1e-6])
def test_the_default_law_starts_again_when_the_input_grows(level):
    u, y, clean = record("two", 0, 10.0)
    quiet = polyval(lfilter([1, 2], 1, level * u), C) + y - clean
    fit = LyapunovWiener(2, 4).fit(np.r_[level * u, u], np.r_[quiet, y])
    assert percent(clean, fit.predict(u)) > 90


def test_divergence_names_the_sample_and_the_settings():
    u, y, _ = record("two", 0)
    with pytest.raises(ValueError, match=r"diverged at sample \d+: lower its step"):
        LyapunovWiener(2, 4, method="clipped", limit=1e300, step=1.9, curve_step=1.9, threshold=1e-9).fit(u, y)


def test_only_the_clipped_law_takes_a_limit():
    with pytest.raises(ValueError, match="limit belongs to the method 'clipped'"):
        LyapunovWiener(2, limit=0.1)


def test_a_follower_applies_the_model():
    u, y, _ = record("pole", 0)
    identifier = LyapunovWiener(2, 4, poles=1)
    stream = Graph(["u", "y"], "copy").attach(identifier, "u", "y", "it").add("copy", Follower("it"), "u").stream()
    stream.push({"u": u[:-1], "y": y[:-1]})
    expected = identifier.predict(u)[-1]
    assert stream.push({"u": u[-1:], "y": y[-1:]})["copy"][0] == pytest.approx(expected, abs=0.01 * y.std())


@pytest.mark.parametrize("system", ["two", "three"])
def test_the_svd_method(system):
    identifier = SVDWiener(len(FILTERS[system][0]), 4)
    fit, _, error = medians(identifier, system)
    assert fit > 96
    assert error < 0.045
    assert medians(identifier, system, np.inf, 500)[2] < 1e-9


def test_the_papers_two_fits_agree_at_a_ratio_of_2_41_without_centring():
    clean, noisy, _ = medians(SVDWiener(2, 4), "two", 2.41, 2000, centred=False)
    assert 60.5 < noisy < 62.5
    assert clean > 96.41


def test_the_svd_method_refuses_the_size_of_the_papers_example_2():
    with pytest.raises(ValueError, match="273,438,880 products"):
        SVDWiener(31, 9)


def guess(b, poles=0):
    return wiener(IIR(b, [1, 0]) if poles else FIR(b), Polynomial(np.zeros(5)))


class BestStart:
    """Gauss-Newton from each unit vector; the least training error wins."""

    def __init__(self, length, degree, poles):
        self.runs = [RecursiveOutputError(guess(b + 1e-9, poles)) for b in np.eye(length)]

    def fit(self, u, y):
        return min((run.fit(u, y) for run in self.runs), key=lambda run: np.linalg.norm(y - run.predict(u)))


@pytest.mark.thorough
@pytest.mark.parametrize("system", FILTERS)
@pytest.mark.filterwarnings("ignore:the graph explains nothing")
def test_gauss_newton_beats_the_papers_fit(system):
    clean, noisy, error = medians(BestStart(**orders(system)), system)
    assert clean > 96.41
    assert 45 < noisy < 48
    assert error < 0.025
    assert filter_error(BestStart(**orders(system)).fit(*record(system, 0, np.inf)[:2]), *FILTERS[system]) < 1e-4


def test_gauss_newton_learns_thirty_coefficients_from_the_principal_direction():
    b = np.exp(-np.arange(30) / 8) * np.cos(0.4 * np.arange(30))
    plant, fits = wiener(FIR(b * 5**0.5 / np.linalg.norm(b)), Polynomial(C)), []
    for seed in range(5):
        u, noise, fresh = np.random.default_rng(seed).standard_normal((3, 20_000))
        y = plant.simulate(u)["y"]
        y = y + noise * np.linalg.norm(y) / np.linalg.norm(noise) / 2
        past = np.array([np.roll(u, lag) for lag in range(30)])
        values, vectors = np.linalg.eigh(past * (y - y.mean()) @ past.T)
        fit = RecursiveOutputError(guess(vectors[:, np.argmax(abs(values))])).fit(u, y)
        fits.append(percent(plant.simulate(fresh)["y"], fit.predict(fresh)))
    assert np.median(fits) > 95


def test_gauss_newton_tracks_a_step_in_a_coefficient():
    errors = []
    for seed in range(RUNS):
        u, noise = np.random.default_rng(seed).standard_normal((2, 10_000))
        y = polyval(u + np.where(np.arange(10_000) < 5000, 2, 1) * np.r_[0, u[:-1]], C)
        y += noise * np.linalg.norm(y) / np.linalg.norm(noise) / 10
        tracker = RecursiveOutputError(guess([1e-9, 1]), forgetting=0.995).fit(u[:6000], y[:6000])
        chunks = zip(np.split(u[6000:], 20), np.split(y[6000:], 20), strict=True)
        b = np.array([tracker.partial_fit(*chunk).model_["linear"].coefficients for chunk in chunks])
        errors.append(np.sqrt(np.mean((b[:, 1] / b[:, 0] - 1) ** 2)))
    assert np.median(errors) < 0.04
