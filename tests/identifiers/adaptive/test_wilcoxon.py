"""The Wilcoxon filters, on the experiment of Dash and Mohanty (2012) and beyond it."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz
from scipy.signal import lfilter
from scipy.stats import rankdata

from blocktap.identifiers import LMS, LeastSquaresFIR, Wilcoxon, WilcoxonFIR

W = np.array([0.26, 0.93, 0.26])
RUNS = 200
DISTURBANCES = ("clean", "outliers", "one-sided", "offset")


@cache
def record(seed, disturbance="clean", samples=1000):
    """Uniform input, and Gaussian noise at 15 dB."""
    random = np.random.default_rng(seed)
    u = random.uniform(-0.5, 0.5, samples)
    y = lfilter(W, 1, u) + np.sqrt(W @ W / 12 * 10**-1.5) * random.standard_normal(samples)
    spikes = (random.random(samples) < 0.1) * random.uniform(-5, 5, samples)
    y += {"outliers": spikes, "tanh, outliers": spikes, "one-sided": abs(spikes), "offset": 1}.get(disturbance, 0)
    return u, np.tanh(y) if disturbance.startswith("tanh") else y


def deviation(h, w=W):
    return np.sum((h - w) ** 2, axis=-1) / (w @ w)


def decibels(squares):
    return 10 * np.log10(np.mean(squares))


def learning_curve(identifier, disturbance):
    identifier.record_history(1)
    histories = (identifier.fit(*record(seed, disturbance)).history_ for seed in range(RUNS))
    return np.mean([deviation(history.values[:, :3]) for history in histories], axis=0)


def settled(identifier, disturbance):
    return decibels(learning_curve(identifier, disturbance)[-200:])


def slow_filter(u, y, update, step=0.04, window=20):
    """The paper's recursion, by sorting."""
    h, errors = np.zeros(3), []
    for x, wanted in zip(toeplitz(u, np.zeros(3)), y, strict=True):
        errors = [*errors, wanted - h @ x][-window:]
        h = h + step * 12**0.5 * update(rankdata(errors)[-1] / (len(errors) + 1) - 0.5, errors[-1], x)
    return h


UPDATES = {
    "wilcoxon": lambda r, e, x: r * x,
    "sign": lambda r, e, x: np.sign(r) * x,
    "sign-sign": lambda r, e, x: np.sign(r) * np.sign(x),
}


@pytest.mark.parametrize("variant", UPDATES)
def test_a_fixed_step_gives_the_stated_recursion(variant):
    u, y = record(0, "outliers", 300)
    expected = slow_filter(u - u[:128].mean(), y, UPDATES[variant])
    assert_allclose(Wilcoxon(3, variant, step=0.04).fit(u, y).coefficients_, expected)


def test_the_sign_sign_update_as_printed_does_not_converge():
    ends = [slow_filter(*record(seed), lambda r, e, x: np.sign(r) * np.sign(e) * x) for seed in range(4)]
    assert decibels(deviation(np.array(ends))) > 0


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("identifier", "level", "samples"),
    [
        (Wilcoxon(3, "wilcoxon", 0.04), -22, 110),
        (Wilcoxon(3, "wilcoxon", 0.01), -28, 400),
        (Wilcoxon(3, "sign", 0.04), -15, 45),
        (Wilcoxon(3, "sign", 0.004), -26, 300),
        (Wilcoxon(3, "sign-sign", 0.04), -6.5, 1000),
        (Wilcoxon(3, "sign-sign", 0.002), -23, 200),
        (Wilcoxon(3, "sign-sign", 0.04, variable_step=True), -24.5, 50),
        (Wilcoxon(3, "sign", 0.04, variable_step=True), -28, 60),
        (Wilcoxon(3), -28, 60),
    ],
    ids=repr,
)
def test_deviation_and_speed_in_the_papers_experiment(identifier, level, samples):
    curves = [learning_curve(identifier, disturbance) for disturbance in DISTURBANCES]
    assert max(decibels(curve[-200:]) for curve in curves) <= level
    assert np.argmax(curves[0] < 0.1) < samples


def test_lms_is_as_good_only_on_clean_data():
    clean, *disturbed = (settled(LMS(3, 0.04), disturbance) for disturbance in DISTURBANCES)
    assert clean <= -24
    assert min(disturbed) >= -16


def test_the_papers_nonlinear_channel():
    identifiers = LMS(3, 0.04), Wilcoxon(3, "wilcoxon", 0.04), Wilcoxon(3, "sign-sign", 0.04, variable_step=True)
    clean, spiky = (np.array([settled(it, case) for it in identifiers]) for case in ("tanh", "tanh, outliers"))
    assert (clean <= [-18, -20.5, -22]).all()
    assert spiky[0] >= -17
    assert (spiky[1:] <= [-20, -21.5]).all()


def batch_level(identifier, disturbance):
    return decibels([deviation(identifier.fit(*record(seed, disturbance)).coefficients_) for seed in range(60)])


def test_the_batch_estimator_stays_near_the_bound_that_least_squares_reaches_on_clean_data():
    assert -41.5 < batch_level(LeastSquaresFIR(3), "clean") < -38.5
    assert max(batch_level(WilcoxonFIR(3), disturbance) for disturbance in DISTURBANCES) <= -36.5


@pytest.mark.parametrize("size", [0.5, 5, 5e5, 1e30])
@pytest.mark.parametrize("lowest", [-1, 0], ids=["two-sided", "one-sided"])
def test_the_default_withstands_thirty_per_cent_of_outliers_of_any_size(size, lowest):
    deviations = []
    for seed in range(50):
        (u, y), random = record(seed), np.random.default_rng(seed + 1000)
        spikes = (random.random(1000) < 0.3) * size * random.uniform(lowest, 1, 1000)
        deviations.append(deviation(Wilcoxon(3).fit(u, y + spikes).coefficients_))
    assert decibels(deviations) < -20


@pytest.mark.parametrize("kind", [Wilcoxon, WilcoxonFIR])
@pytest.mark.parametrize(("of_u", "of_y"), [(1e-6, 1e6), (1e6, 1e-6)])
def test_units_and_offsets_change_nothing_and_predictions_include_the_offset(kind, of_u, of_y):
    u, y = record(0, "outliers", 3000)
    fit = kind(3).fit(of_u * (u + 100), of_y * (y - 1000))
    assert_allclose(fit.coefficients_ * of_u / of_y, kind(3).fit(u, y).coefficients_, atol=1e-4)
    assert_allclose(fit.predict(of_u * (u + 100))[2:] / of_y + 1000, lfilter(W, 1, u)[2:], atol=0.05)


@pytest.mark.parametrize("pole", [0, 0.95])
def test_the_default_learns_a_long_filter_from_white_or_coloured_input(pole):
    random = np.random.default_rng(0)
    w, u = random.standard_normal(32), lfilter([1], [1, -pole], random.standard_normal(20_000))
    y = lfilter(w, 1, u) + 0.1 * random.standard_t(1.5, len(u))
    assert decibels(deviation(Wilcoxon(32).fit(u, y).coefficients_, w)) < -30


def test_the_default_follows_a_change_of_sign_after_a_long_silence():
    u, y = record(0, "outliers", 3000)
    hiss = 0.05 * np.random.default_rng(1).standard_normal(50_000)
    fit = Wilcoxon(3).fit(np.r_[u, 0 * hiss], np.r_[y, hiss])
    assert decibels(deviation(fit.coefficients_)) < -20
    assert decibels(deviation(-fit.partial_fit(u[:1500], -y[:1500]).coefficients_)) < -20


def test_the_offset_is_followed():
    u, y = record(0, "outliers", 3000)
    assert Wilcoxon(3).fit(u, y + 2 * (np.arange(3000) > 1000)).offset_ == pytest.approx(2, abs=0.03)


@pytest.mark.parametrize(
    "setting", [{"length": 0}, {"method": "signs"}, {"step": -1}, {"window": 1}, {"variable_step": "yes"}]
)
def test_bad_settings_are_refused_by_name(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        Wilcoxon(**{"length": 3} | setting)
