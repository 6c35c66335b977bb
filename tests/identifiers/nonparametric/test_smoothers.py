"""Kernels, bases, densities and regressions, against direct sums and the reference experiments."""

import pickle

import numpy as np
import pandas as pd
import pytest
from effort import on_seeds
from numpy.testing import assert_allclose
from scipy import special, stats

from blocktap.blocks.static.kernels import KERNELS
from blocktap.identifiers import (
    IdentificationWarning,
    KernelDensity,
    KernelRegression,
    OnlineRegression,
    SeriesDensity,
    SeriesRegression,
    orthonormal_basis,
)
from blocktap.identifiers.papers.nonparametric.bases import BASES
from blocktap.identifiers.papers.nonparametric.cells import merged, points
from blocktap.identifiers.papers.nonparametric.kernel_regression import local_fits
from blocktap.identifiers.papers.nonparametric.series import least_squares_fits, ratio_fits

GRID = np.linspace(-0.9, 0.9, 181)


def curve(x):
    return np.sin(3 * x) + x + x**2 / 2


def noisy_curve(seed, samples=2000):
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, samples)
    return x, curve(x) + 0.3 * random.normal(size=samples)


def error(fit):
    return np.sqrt(np.mean((fit.predict(GRID) - curve(GRID)) ** 2))


def two_modes(seed, samples=2000):
    random = np.random.default_rng(seed)
    return random.choice([-1, 1], samples) + 0.5 * random.normal(size=samples)


def integrated_error(fit):
    x = np.linspace(-4, 4, 801)
    return np.trapezoid((fit.pdf(x) - (stats.norm.pdf(x, 1, 0.5) + stats.norm.pdf(x, -1, 0.5)) / 2) ** 2, x)


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_kernel_integrals(kernel):
    v = np.linspace(-kernel.reach, kernel.reach, 20001)
    k = kernel.shape(v) / kernel.area
    assert_allclose(np.trapezoid([k, k**2, v**2 * k], v), [1, kernel.energy, kernel.variance], rtol=1e-6)


@pytest.mark.parametrize("basis", BASES)
def test_bases_are_orthonormal(basis):
    low, high = {"hermite": (-12, 12), "laguerre": (0, 100)}.get(basis, (0, 1))
    step = (high - low) / 2**16
    psi = orthonormal_basis(basis, low + step * (np.arange(2**16) + 0.5), 11)
    assert_allclose(psi @ psi.T * step, np.eye(11), atol=1e-5)


def test_polynomial_bases_agree_with_scipy():
    t, i = np.linspace(0, 1, 9), np.arange(8)[:, np.newaxis]
    hermite = special.eval_hermite(i, t) * np.exp(-(t**2) / 2) / np.sqrt(2**i * special.factorial(i) * np.pi**0.5)
    legendre = np.sqrt(2 * i + 1) * special.eval_legendre(i, 2 * t - 1)
    laguerre = special.eval_laguerre(i, t) * np.exp(-t / 2)
    for basis, expected in (("hermite", hermite), ("legendre", legendre), ("laguerre", laguerre)):
        assert_allclose(orthonormal_basis(basis, t, 8), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("estimator", "limit"),
    [
        (KernelDensity("reference"), 0.005),
        (KernelDensity(), 0.002),
        (KernelDensity(kernel="epanechnikov"), 0.002),
        *((SeriesDensity(basis=basis), 0.0014) for basis in ("cosine", "hermite", "legendre")),
    ],
)
def test_density_of_two_modes(estimator, limit):
    assert np.mean([integrated_error(estimator.fit(two_modes(seed))) for seed in range(20)]) < limit


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("outlier", [0, 1e7])
@on_seeds(3, of=5)
def test_density_is_the_direct_sum(name, outlier, seed):
    x, at, kernel = np.append(two_modes(seed), outlier), np.append(2 * GRID, outlier), KERNELS[name]
    direct = kernel.shape((x - at[:, np.newaxis]) / 0.3).mean(axis=1) / (0.3 * kernel.area)
    assert_allclose(KernelDensity(0.3, name).fit(x).pdf(at), direct, rtol=0.03 if name == "uniform" else 0.002)


@pytest.mark.parametrize("estimator", [KernelDensity(), SeriesDensity()])
@pytest.mark.parametrize("spoil", [lambda x: np.append(x, 1e9), lambda x: x.round(1), lambda x: np.repeat(x, 2)])
def test_density_survives_outliers_and_ties(estimator, spoil):
    assert integrated_error(estimator.fit(spoil(two_modes(1)))) < 0.006


@on_seeds(3, of=5)
def test_density_resolves_distant_narrow_modes(seed):
    random = np.random.default_rng(seed)
    fit = KernelDensity().fit(random.choice([0, 1000], 4000) + random.normal(size=4000))
    assert_allclose(fit.pdf([0, 500, 1000]), [0.2, 0, 0.2], atol=0.02)


@pytest.mark.parametrize("kind", [KernelDensity, SeriesDensity])
def test_density_in_any_units_and_shape(kind):
    x = two_modes(0)
    expected = kind().fit(x).pdf(GRID)
    assert_allclose(kind().fit(pd.Series(1 + 1e-6 * x)).pdf(1 + 1e-6 * GRID) * 1e-6, expected, rtol=1e-3)
    fit = pickle.loads(pickle.dumps(kind().fit(list(x))))
    assert fit.pdf(GRID[0]) == pytest.approx(expected[0]) and fit.pdf(GRID[:6].reshape(2, 3)).shape == (2, 3)


@pytest.mark.parametrize("kind", [KernelDensity, SeriesDensity])
def test_density_refuses_bad_input(kind):
    for x, message in [([1, np.nan], "sample 1"), ([2] * 9, "2 throughout"), ([1], "at least 2"), ([1j, 2], "real")]:
        with pytest.raises(ValueError, match=message):
            kind().fit(x)
    with pytest.raises(ValueError, match="call fit"):
        kind().pdf(0)


@pytest.mark.parametrize(
    ("estimator", "limit"),
    [
        (KernelRegression(kernel="epanechnikov", degree=0), 0.033),
        (KernelRegression(), 0.023),
        (SeriesRegression(method="ratio"), 0.034),
        (SeriesRegression(), 0.023),
        (OnlineRegression(), 0.023),
        (OnlineRegression(SeriesRegression()), 0.023),
    ],
    ids=repr,
)
def test_regression_of_a_smooth_curve(estimator, limit):
    assert np.mean([error(estimator.fit(*noisy_curve(seed))) for seed in range(20)]) < limit


@pytest.mark.parametrize("basis", BASES)
def test_every_basis_follows_the_curve(basis):
    assert error(SeriesRegression(basis=basis).fit(*noisy_curve(0))) < 0.1


@pytest.mark.parametrize("degree", [0, 1, 2])
def test_kernel_leave_one_out_is_deletion(degree):
    cells = points(*noisy_curve(0, 300))
    x, y = cells[:, 1:3].T
    value, leverage, _ = local_fits(cells, x, "epanechnikov", 0.2)
    for k in range(0, 300, 10):
        others, weights = np.arange(300) != k, np.maximum(1 - ((x - x[k]) / 0.2) ** 2, 0)
        deleted = np.polyfit(x[others] - x[k], y[others], degree, w=np.sqrt(weights[others]))[-1]
        assert (y[k] - value[degree, k]) / (1 - leverage[degree, k]) == pytest.approx(y[k] - deleted, abs=1e-9)


def test_series_leave_one_out_is_deletion():
    x, y = noisy_curve(0, 300)
    psi = orthonormal_basis("legendre", (x + 1) / 2, 6)
    for k in range(0, 300, 10):
        others, outputs = np.delete(psi, k, axis=1), np.delete(y, k)
        by_ratio = psi[:, k] @ others @ outputs / (psi[:, k] @ others.sum(axis=1))
        by_least_squares = psi[:, k] @ np.linalg.lstsq(others.T, outputs)[0]
        for fits, deleted in ((ratio_fits, by_ratio), (least_squares_fits, by_least_squares)):
            value, leverage = fits(psi, np.ones(300), y)
            assert (y[k] - value[-1, k]) / (1 - leverage[-1, k]) == pytest.approx(y[k] - deleted, abs=1e-9)


@pytest.mark.parametrize("name", KERNELS)
@on_seeds(3, of=5)
def test_windows_cells_and_curve_agree_with_the_direct_sum(name, seed):
    x, y = noisy_curve(seed, 20_000)
    weights = KERNELS[name].shape((x - GRID[:, np.newaxis]) / 0.05)
    direct, cells = weights @ y / weights.sum(axis=1), points(x, y)
    assert_allclose(local_fits(cells, GRID, name, 0.05).value[0], direct, atol=1e-8)
    tolerance = 0.01 if name == "uniform" else 1e-3
    assert_allclose(local_fits(merged(cells, 0.05 / 20), GRID, name, 0.05).value[0], direct, atol=tolerance)
    assert_allclose(KernelRegression(0.05, name, 0).fit(x, y).predict(GRID), direct, atol=tolerance)


def test_the_haar_ratio_is_the_mean_of_each_bin():
    x, y = noisy_curve(0)
    means, edges, _ = stats.binned_statistic(x, y, bins=8)
    assert_allclose(SeriesRegression(8, "haar", "ratio").fit(x, y).predict((edges[1:] + edges[:-1]) / 2), means)


REGRESSIONS = pytest.mark.parametrize("kind", [KernelRegression, SeriesRegression, OnlineRegression])


@REGRESSIONS
@on_seeds(3, of=5)
def test_regression_in_any_units(kind, seed):
    x, y = noisy_curve(seed)
    moved = kind().fit(1000 + 1e-3 * x, 1e-6 * (y + 1000)).predict(1000 + 1e-3 * GRID)
    assert_allclose(1e6 * moved - 1000, kind().fit(x, y).predict(GRID), atol=1e-3)


@REGRESSIONS
def test_regression_survives_a_far_outlier_and_ties(kind):
    x, y = noisy_curve(0)
    assert error(kind().fit(np.append(1e9, x), np.append(50, y))) < 0.03
    assert error(kind().fit(x.round(1), y)) < 0.04


@REGRESSIONS
@pytest.mark.parametrize("count", [2, 3, 7])
def test_regression_on_a_few_levels(kind, count):
    levels, random = np.arange(count), np.random.default_rng(0)
    x = random.choice(levels, 2000)
    assert_allclose(kind().fit(x, (-1.0) ** x + random.normal(0, 0.1, 2000)).predict(levels), (-1) ** levels, atol=0.03)


@REGRESSIONS
def test_the_curve_bridges_holes_and_is_flat_outside(kind):
    x, y = noisy_curve(0)
    fit = kind().fit(x[abs(x) > 0.4], 10 + y[abs(x) > 0.4])
    assert_allclose(fit.predict([-1e6, 0, 5]), 10 + np.array([curve(-1), 0.08, curve(1)]), atol=0.25)


def test_a_ratio_without_a_denominator_is_reported():
    x = np.random.default_rng(0).standard_t(4, 500)
    with pytest.warns(IdentificationWarning, match="density is too near 0"):
        fit = SeriesRegression(6, method="ratio").fit(x, np.tanh(x))
    assert np.isfinite(fit.predict(x)).all()


def test_online_regression_predicts_as_it_goes_in_constant_memory():
    x, y = noisy_curve(0, 50_000)
    online = OnlineRegression().partial_fit(x[:1000], y[:1000])
    size = len(pickle.dumps(online))
    online.partial_fit(x[1000:], y[1000:])
    assert len(pickle.dumps(online)) == size
    assert_allclose([online.update(value, np.nan) for value in GRID], curve(GRID), atol=0.04)


def test_online_regression_follows_an_input_that_leaves_its_first_range():
    x, y = noisy_curve(0, 20_000)
    assert error(OnlineRegression().fit(np.sort(x), y[np.argsort(x)])) < 0.015


def test_online_regression_keeps_a_narrow_peak():
    x, noise = np.random.default_rng(0).uniform(0, 1, (2, 5000))
    peak = 3 * np.exp(-(((x - 0.55) / 0.01) ** 2))
    assert OnlineRegression().fit(x, peak + 0.3 * (noise - 0.5)).predict([0.55]) == pytest.approx(3, abs=0.3)


def test_a_series_grows_with_the_record():
    x, noise = np.random.default_rng(0).uniform(0, 1, (2, 5000))
    assert np.std(SeriesRegression().fit(x, np.sin(90 * x) + 0.3 * noise).predict(x) - np.sin(90 * x)) < 0.02


@pytest.mark.parametrize("samples", [5000, 10**6])
def test_density_with_a_peak_of_infinite_height(samples):
    x, at = np.random.default_rng(0).gamma(0.5, size=samples), np.linspace(0.1, 1, 50)
    assert np.abs(KernelDensity().fit(x).pdf(at) * np.sqrt(np.pi * at) * np.exp(at) - 1).mean() < 0.2


@pytest.mark.parametrize("samples", [2000, 100_000])
def test_kernel_regression_keeps_jumps_sharp(samples):
    x, y = noisy_curve(0, samples)
    steps = 3 * (x > -0.5) - 4 * (x > 0.3)
    fit = KernelRegression().fit(300 + x / 1000, 1e6 * (y + steps))
    assert_allclose(1000 * (fit.jumps_ - 300), [-0.5, 0.3], atol=10 / samples)
    assert np.std(fit.predict(300 + x / 1000) / 1e6 - steps - curve(x)) < 3 / np.sqrt(samples)
    assert not len(KernelRegression(degree=1).fit(x, y + steps).jumps_)


@pytest.mark.parametrize("shape", [np.abs, np.square, lambda x: np.sin(25 * x)])
@on_seeds(5, of=6)
def test_neither_bends_nor_heavy_tailed_noise_pass_for_jumps(shape, seed):
    random = np.random.default_rng(seed)
    x = random.uniform(-2, 2, 4000)
    assert not len(KernelRegression().fit(x, shape(x) + 0.01 * random.standard_t(3, 4000)).jumps_)


@pytest.mark.parametrize("kind", [KernelRegression, SeriesRegression])
def test_a_regression_finds_spikes_within_the_range_of_y_and_keeps_rare_counts(kind):
    random = np.random.default_rng(0)
    x, spiked = random.uniform(-2, 2, 1500), np.arange(25, 1500, 50)
    y = np.tanh(x) + 0.02 * random.normal(size=1500)
    y[spiked] += random.choice([-1, 1], 30)
    assert kind().fit(x, y).outliers_[0].tolist() == spiked.tolist()
    assert not len(kind().fit(x, random.poisson(0.05 + 0.01 * x)).outliers_[0])


def test_a_narrow_peak_is_no_outlier():
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, 1500)
    peak = 5 * np.exp(-((x / 0.01) ** 2))
    assert (
        np.std(KernelRegression().fit(x, peak + 0.02 * random.normal(size=1500)).predict(x) - peak) < 0.1 * peak.std()
    )
