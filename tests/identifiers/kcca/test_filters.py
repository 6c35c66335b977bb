"""The kernel RLS filters against direct solutions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import eigh

from blocktap.blocks import FIR, GaussianNoise, Tanh
from blocktap.graphs import load, wiener
from blocktap.identifiers import PrincipalKRLS, SlidingWindowKRLS, SparseKRLS

from .setups import decibels, gaussian, nmse

FILTERS = [SlidingWindowKRLS, PrincipalKRLS, SparseKRLS]
WINDOW, WIDTH, RIDGE = 150, 0.2, 1e-3
GRID = np.linspace(-0.9, 0.9, 50)


def record(samples, seed=0):
    rng = np.random.default_rng(seed)
    u = rng.uniform(-1, 1, samples)
    return u, np.sin(3 * u) + 0.05 * rng.standard_normal(samples)


@pytest.mark.parametrize("samples", [100, 777, 100_000])
def test_the_sliding_window_is_ridge_regression_and_does_not_drift(samples):
    u, y = record(samples)
    fit = SlidingWindowKRLS(WINDOW, RIDGE, width=WIDTH).fit(u, y)
    u, y, level = u[-WINDOW:], y[-WINDOW:], fit.curve_.offset
    alpha = np.linalg.solve(gaussian(u, u, WIDTH) + RIDGE * np.eye(len(u)), y - level)
    assert_allclose(fit.predict(GRID), level + gaussian(GRID, u, WIDTH) @ alpha, rtol=0, atol=1e-7)


@pytest.mark.parametrize("kind", [SlidingWindowKRLS, PrincipalKRLS])
def test_a_polynomial_kernel_is_polynomial_regression_over_the_window(kind):
    u, y = record(1000)
    fit = kind(WINDOW, kernel="polynomial", **{"regularisation": 1e-8} if kind is SlidingWindowKRLS else {}).fit(u, y)
    assert_allclose(fit.predict(GRID), np.polyval(np.polyfit(u[-WINDOW:], y[-WINDOW:], 3), GRID), atol=1e-6)


@pytest.mark.thorough
def test_principal_components_are_exact_at_each_renewal_and_close_between():
    u, y = record(600)
    online, errors = PrincipalKRLS(WINDOW, 8, width=WIDTH).fit(u[:500], y[:500]), []
    for stop in range(501, 541):
        online.update(u[stop - 1], y[stop - 1])
        z, target = u[stop - WINDOW : stop], y[stop - WINDOW : stop]
        values, vectors = (it[..., -8:] for it in eigh(gaussian(z, z, WIDTH)))
        alpha = vectors @ ((target - target.mean()) @ vectors / values)
        errors.append(np.abs(online.predict(GRID) - target.mean() - gaussian(GRID, z, WIDTH) @ alpha).max())
    assert min(errors) < 1e-5
    assert max(errors) < 0.05


def test_the_sparse_filter_is_engels():
    u, y = record(1000)
    centres, rows = u[:1], np.zeros((len(u), 100))
    for row, z in zip(rows, u, strict=True):
        k = gaussian(centres, z, WIDTH)
        row[: len(k)] = np.linalg.solve(gaussian(centres, centres, WIDTH), k)
        if 1 - k @ row[: len(k)] > 1e-2:
            row[:], centres = np.arange(len(row)) == len(k), np.append(centres, z)
    level = y[: SparseKRLS.warm_up].mean()
    alpha = np.linalg.solve(gaussian(centres, centres, WIDTH), np.linalg.lstsq(rows[:, : len(centres)], y - level)[0])
    curve = SparseKRLS(width=WIDTH).fit(u, y).curve_
    assert_allclose(curve.centres, centres)
    assert_allclose(curve(GRID), level + gaussian(GRID, centres, WIDTH) @ alpha, atol=1e-9)


@pytest.mark.parametrize("kind", FILTERS)
@pytest.mark.parametrize("kernel", ["gaussian", "polynomial"])
def test_the_saved_model_predicts_as_the_filter_does_in_any_units(kind, kernel, tmp_path):
    u, y = record(700)
    fit = kind(kernel=kernel).fit(1e6 * u + 1e9, 1e-6 * y + 1e-3)
    fit.model_.save(tmp_path / "curve.json")
    points = np.array([0.3, -0.8, 5])
    saved = load(tmp_path / "curve.json").simulate(1e6 * points + 1e9)["y"]
    assert_allclose(1e6 * (saved - 1e-3), kind(kernel=kernel).fit(u, y).predict(points), atol=1e-6)
    assert_allclose(saved, [fit.update(1e6 * point + 1e9, np.nan) for point in points], rtol=1e-9)


@pytest.mark.parametrize("kind", FILTERS)
def test_attached_across_a_curve_with_default_settings(kind):
    online, plant = kind(), wiener(FIR([1, 0.5]), Tanh(), GaussianNoise(0.05))
    plant.attach(online, "linear", "y").simulate(np.random.default_rng(0).standard_normal(2000), seed=0)
    assert decibels([nmse(online.curve_(2 * GRID), np.tanh(2 * GRID))]) < -30


@pytest.mark.parametrize("kind", [SlidingWindowKRLS, PrincipalKRLS])
def test_a_window_follows_a_new_curve_over_a_new_range(kind):
    u, y = record(1500)
    online = kind().fit(u, y).partial_fit(100 + 10 * u, u**2)
    assert_allclose(online.predict(100 + 10 * GRID), GRID**2, atol=0.02)


@pytest.mark.parametrize("kind", FILTERS)
def test_recovery_after_a_long_constant_input(kind):
    u, y = record(1500)
    online = kind().fit(u, y).partial_fit(np.zeros(5000), np.zeros(5000)).partial_fit(u, y)
    assert_allclose(online.predict(GRID), np.sin(3 * GRID), atol=0.05)


@pytest.mark.parametrize("kind", [SlidingWindowKRLS, PrincipalKRLS])
def test_the_curves_limits_are_the_range_of_the_window_at_every_sample(kind):
    u, online = np.random.default_rng(0).standard_normal(500), kind(50)
    online.fit(u[:200], np.tanh(u[:200]))
    for stop in range(201, len(u)):
        online.update(u[stop - 1], np.tanh(u[stop - 1]))
        assert_allclose(online.curve_.limits, [u[stop - 50 : stop].min(), u[stop - 50 : stop].max()])
