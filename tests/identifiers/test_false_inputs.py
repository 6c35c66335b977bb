"""Online identifiers on records in which a few samples of u are false, and on true samples that are as large."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from blocktap.blocks import IIR, Polynomial
from blocktap.graphs import wiener
from blocktap.identifiers import RLS, AdaptiveKCCA, LyapunovWiener, RecursiveOutputError, SparseKRLS, Wilcoxon

pytestmark = pytest.mark.filterwarnings("error::blocktap.identifiers.IdentificationWarning")

H = [0, 0, 0.2, 1, 0.5]
U, NOISE, FRESH = np.random.default_rng(0).standard_normal((3, 3000))
SAMPLE = np.arange(len(U))
FALSE = [1700, 2098, 2099, 2100]


def linear(u):
    return lfilter(H, 1, u)


def cubic(r):
    return r + 0.1 * r**3


def spoiled(samples, size, u=U):
    return np.where(np.isin(SAMPLE, samples), size, u)


def least_squares(u, y, forgetting=1.0):
    weights = np.sqrt(forgetting) ** SAMPLE[: len(u)][::-1]
    return np.linalg.lstsq(toeplitz(u, np.zeros(len(H))) * weights[:, np.newaxis], y * weights)[0]


@pytest.mark.parametrize("size", [10, -100, 1e8, 100j])
@pytest.mark.parametrize("forgetting", [1, 0.995])
def test_rls_is_least_squares_without_the_false_samples(forgetting, size):
    u = U + 1j * FRESH if np.iscomplex(size) else U
    y, rls = linear(u) + 0.02 * NOISE, RLS(5, forgetting).fit(u[:1000], linear(u)[:1000] + 0.02 * NOISE[:1000])
    for part in np.split(SAMPLE, [1000, 1701, 2099, 2104])[1:]:  # some end while a false sample acts
        assert_allclose(rls.partial_fit(spoiled(FALSE, size, u)[part], y[part]).coefficients_, H, atol=0.005)
    assert_allclose(rls.coefficients_, RLS(5, forgetting).fit(spoiled(FALSE, size, u), y).coefficients_, atol=1e-12)
    kept = ~np.isin(SAMPLE, np.add.outer(FALSE, range(5)))
    rows, weights = toeplitz(u, np.zeros(5))[kept], np.sqrt(forgetting) ** np.arange(kept.sum())[::-1]
    assert_allclose(rls.coefficients_, np.linalg.lstsq(rows * weights[:, np.newaxis], y[kept] * weights)[0], atol=1e-7)


TRUE_INPUTS = {
    "Cauchy": U / FRESH,
    "complex Cauchy": (U + 1j * U[::-1]) / FRESH,
    "pulses": spoiled([20, 1700, 2999], 1e3),
    "louder": np.where(SAMPLE < 1000, 1e-3, 1) * U,
    "step": U + 50 * (SAMPLE > 1000),
}


@pytest.mark.parametrize("name", TRUE_INPUTS)
@pytest.mark.parametrize(("noise", "forgetting"), [(0.02, 1), (1, 1), (1, 0.98)])
def test_rls_is_least_squares_with_all_the_true_ones(name, noise, forgetting):
    u = TRUE_INPUTS[name]
    y = linear(u) + noise * NOISE
    assert_allclose(RLS(5, forgetting).fit(u, y).coefficients_, least_squares(u, y, forgetting), atol=1e-6)


CASES = {
    "Lyapunov": (LyapunovWiener(5), lambda u: cubic(linear(u))),
    "output error": (
        RecursiveOutputError(wiener(IIR([0.4, 0], [1, -0.7]), Polynomial([0, 1, 0, 0]))),
        lambda u: cubic(lfilter([0.4, 0.2], [1, -0.8], u)),
    ),
    "Wiener KCCA": (AdaptiveKCCA(5, forgetting=1), lambda u: np.tanh(0.6 * linear(u))),
    "Hammerstein KCCA": (AdaptiveKCCA(8, "hammerstein", forgetting=1), lambda u: lfilter([1, 0.4], 1, np.tanh(u))),
    "kernel RLS": (SparseKRLS(kernel="polynomial"), cubic),
    "RLS": (RLS(5), linear),
    "Wilcoxon": (Wilcoxon(5), linear),
}


@pytest.mark.parametrize(("samples", "size"), [(FALSE, 10), (FALSE, 30), (FALSE, 1e4), ([3], 30), ([40, 50, 51], 30)])
@pytest.mark.parametrize("name", CASES)
def test_a_few_false_samples_cost_little(name, samples, size):
    identifier, plant = CASES[name]
    y = plant(U) + 0.02 * NOISE
    clean, glitchy = (
        np.std(identifier.fit(u[:2300], y[:2300]).predict(FRESH) - plant(FRESH)) for u in (U, spoiled(samples, size))
    )
    assert glitchy < max(1.5 * clean, 0.01)


def test_rare_true_pulses_are_believed_since_y_answers_them():
    u = spoiled([500], 3, spoiled([1500], -9, 0.01 * U))
    assert_allclose(SparseKRLS(width=1).fit(u, cubic(u)).predict([3, -9]), cubic(np.array([3, -9])), atol=0.01)
