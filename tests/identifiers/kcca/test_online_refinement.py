"""`AdaptiveKCCA` and the kernel RLS filters on curves with flat parts, kinks and sparse tails."""

import numpy as np
import pytest
from effort import on_seeds
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from blocktap.identifiers import AdaptiveKCCA, PrincipalKRLS, SlidingWindowKRLS

from .setups import MINIMUM_PHASE, distance, nmse, noisy

pytestmark = pytest.mark.filterwarnings("error::blocktap.identifiers.IdentificationWarning")

SAMPLES = 3000
H = np.array([1, 0.6, -0.4]) / np.sqrt(1.52)
INPUTS = {
    "Gaussian": lambda random: random.standard_normal(SAMPLES),
    "uniform": lambda random: random.uniform(-1.7, 1.7, SAMPLES),
    "long tails": lambda random: random.standard_t(3, SAMPLES) / 1.7,
    "held": lambda random: np.repeat(random.uniform(-1.7, 1.7, SAMPLES // 5), 5),
}
CURVES = {
    "tanh": lambda r: np.tanh(4 * r),
    "saturation": lambda r: np.clip(3 * r, -1, 1),
    "falling arctan": lambda r: -np.arctan(4 * r),
    "dead zone": lambda r: r - np.clip(r, -0.8, 0.8),
    "rectifier": lambda r: np.maximum(r, 0),
}


def inputs(name, seed=0):
    return (INPUTS[name](np.random.default_rng(2 * seed + i)) for i in (0, 1))


def error(estimate, truth):
    return nmse(estimate[20:], truth[20:]) ** 0.5


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize("curve", CURVES)
@on_seeds(3, of=5)
def test_a_hard_driven_wiener_curve_leaves_less_error_than_the_noise(curve, name, seed):
    u, fresh = inputs(name, seed)
    clean, truth = (CURVES[curve](lfilter(H, 1, it)) for it in (u, fresh))
    fit = AdaptiveKCCA(3).fit(50 * u + 7, noisy(clean, 26, seed) - 3)
    assert error(fit.predict(50 * fresh + 7) + 3, truth) < 0.03
    assert distance(fit.coefficients_, H) < 0.02**2


def test_refinement_makes_the_filter_no_noisier_on_a_mild_curve():
    distances = {True: 0.0, False: 0.0}
    for seed in range(30):
        u = np.random.default_rng(seed).standard_normal(1500)
        r = lfilter(H, 1, u)
        for refine in distances:
            fit = AdaptiveKCCA(8, delay=0, refine=refine).fit(u, noisy(0.2 * r + np.tanh(r), 20, 100 + seed))
            distances[refine] += distance(fit.coefficients_, np.pad(H, (0, 5)))
    assert distances[True] < distances[False]


def test_a_long_memory_is_not_held_back_by_its_start():
    u, fresh = inputs("long tails")
    clean, truth = (CURVES["tanh"](lfilter(H, 1, it)) for it in (u, fresh))
    assert error(AdaptiveKCCA(3, forgetting=1).fit(u, noisy(clean, 40, 0)).predict(fresh), truth) < 0.004


@pytest.mark.parametrize(("after", "level"), [([0.3, -0.8, 0.6], 0), (-H, 0), (H, 5)])
def test_the_refined_filter_follows_a_change_of_the_channel_or_of_the_inputs_mean(after, level):
    u, late = next(inputs("Gaussian")), np.arange(SAMPLES) >= 2000
    r = np.where(late, lfilter(after, 1, u), lfilter(H, 1, u)) + level * late * H.sum()
    clean = 0.3 * r + np.tanh(2 * r)
    assert error(AdaptiveKCCA(3).learn(u + level * late, noisy(clean, 40, 0))[2600:], clean[2600:]) < 0.03


@pytest.mark.thorough
@pytest.mark.parametrize("structure", ["wiener", "hammerstein"])
def test_the_broken_line_of_the_model_is_the_one_that_predicts(structure):
    u, _ = inputs("Gaussian")
    fit = AdaptiveKCCA(4, structure).fit(u, np.tanh(2 * u))
    for point in (0.3, -2.0, 5.0):
        held = [fit.update(point, np.nan) for _ in range(20)]
        assert_allclose(fit.predict(np.full(20, point))[-1], held[-1], rtol=1e-9)


@pytest.mark.parametrize("curve", ["dead zone", "saturation"])
def test_a_hammerstein_curve_with_kinks_and_long_tails(curve):
    u, _ = inputs("long tails")
    clean = lfilter(MINIMUM_PHASE, 1, CURVES[curve](u))
    assert error(AdaptiveKCCA(10, "hammerstein").learn(u, noisy(clean, 26, 0))[1000:], clean[1000:]) < 0.04


@pytest.mark.parametrize("kind", [SlidingWindowKRLS, PrincipalKRLS])
@on_seeds(3, of=5)
def test_a_default_kernel_reaches_the_tails_of_its_window(kind, seed):
    u = np.random.default_rng(seed).laplace(size=SAMPLES)
    assert error(kind().learn(u, noisy(np.tanh(u), 26, seed))[1000:], np.tanh(u[1000:])) < 0.03
