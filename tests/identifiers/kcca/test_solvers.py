"""The batch solvers against the papers' dense equations, with both sides centred."""

import tracemalloc

import numpy as np
import pytest
from effort import on_seeds
from numpy.testing import assert_allclose
from scipy.linalg import eigh

from blocktap.identifiers import KCCA

from .setups import BAND_PASS, decibels, distance, gaussian, lagged, signal_distance, wiener_record

LENGTH, WIDTH, RIDGE = 17, 0.2, 1e-4
RECORD = wiener_record(0, 300)
Z = RECORD.y[LENGTH - 1 :]
X = lagged(RECORD.u, LENGTH) - lagged(RECORD.u, LENGTH).mean(axis=0)
CENTRING = np.eye(len(Z)) - 1 / len(Z)


def fitted(**settings):
    return KCCA(LENGTH, delay=0, **{"width": WIDTH, "refine": False} | settings).fit(RECORD.u, RECORD.y)


def error(fit, h):
    h = h / np.linalg.norm(h) * np.sign(h @ fit.coefficients_)
    return np.linalg.norm(fit.coefficients_ - h)


def cost(gram):
    """C = c·Xᵀ(K + c·I)⁻¹X, and the map from h to K·α."""
    gram = CENTRING @ gram @ CENTRING
    solved = np.linalg.solve(gram + RIDGE * np.eye(len(Z)), X)
    return RIDGE * X.T @ solved, gram @ solved


def linear_cca(features):
    """h and the correlation."""
    basis = np.linalg.qr(CENTRING @ features)[0]
    values, vectors = eigh(X.T @ basis @ basis.T @ X, X.T @ X)
    return vectors[:, -1], np.sqrt(values[-1])


@pytest.mark.parametrize("kernel", ["gaussian", "polynomial"])
def test_l2_is_the_dense_solution(kernel):
    scaled = (Z - RECORD.y.mean()) / 2
    c, to_output = cost(gaussian(Z, Z, WIDTH) if kernel == "gaussian" else (np.outer(scaled, scaled) + 1) ** 3)
    h = eigh(c, X.T @ X)[1][:, 0]
    fit = fitted(regularisation=RIDGE, kernel=kernel, width=WIDTH if kernel == "gaussian" else 2)
    assert error(fit, h) < 1e-7
    assert signal_distance(fit.inner_.from_output[LENGTH - 1 :], to_output @ h) < 1e-10


def test_pca_is_cca_with_the_leading_eigenvectors():
    h, correlation = linear_cca(eigh(gaussian(Z, Z, WIDTH))[1][:, -10:])
    fit = fitted(method="pca", components=10)
    assert error(fit, h) < 1e-7
    assert_allclose(fit.correlation_, correlation)


def test_ald_is_cca_with_the_dictionary():
    centres = Z[:1]
    for z in Z:
        k = gaussian(centres, z, WIDTH)
        if 1 - k @ np.linalg.solve(gaussian(centres, centres, WIDTH), k) > 1e-2:
            centres = np.append(centres, z)
    assert error(fitted(method="ald"), linear_cca(gaussian(Z, centres, WIDTH))[0]) < 1e-6


def test_a_fixed_coefficient_is_the_constrained_minimum():
    h = np.linalg.inv(cost(gaussian(Z, Z, WIDTH))[0])[8]
    assert error(fitted(regularisation=RIDGE, constraint="coefficient", fixed_lag=8), h) < 1e-7


@on_seeds(5, of=7)
def test_the_coupled_regressions_reach_the_direct_solution(seed):
    u, *_, y = wiener_record(seed)
    direct, iterative = (
        KCCA(17, regularisation=RIDGE, solver=it, refine=False).fit(u, y) for it in ("direct", "iterative")
    )
    assert 0 < iterative.iterations_ <= 100
    assert error(iterative, direct.coefficients_) < 1e-3  # their equations differ by the ridge in one block


def test_a_long_record_takes_little_memory():
    u, *_, y = wiener_record(0, 200_000)
    KCCA(17).fit(u[:500], y[:500])
    tracemalloc.start()
    try:
        fit = KCCA(17).fit(u, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 200 * len(u)
    assert decibels([distance(fit.coefficients_, BAND_PASS)]) < -55


def test_the_dense_baseline_names_its_limit():
    u, *_, y = wiener_record(0, 2001)
    with pytest.raises(ValueError, match="limited to 2000 samples, but got 2001"):
        KCCA(17, constraint="norm").fit(u, y)
