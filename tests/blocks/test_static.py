import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import CubicSpline

from blocktap import blocks as B

X = np.linspace(-3, 3, 601)
KNOTS, VALUES = [-2, -0.5, 0.2, 1, 2], [1, -1, 0.5, 2, 0]
CURVES = [
    B.Polynomial([1, 2, 3]),
    B.Polynomial([1, 2, 3, 1], limits=(-1, 2)),
    B.PiecewiseLinear(KNOTS, VALUES),
    B.Spline.through(KNOTS, VALUES),
    B.Saturation(-1, 0.5),
    B.DeadZone(-1, 0.5, 2, 1),
    B.Tanh(2, 0.5),
    B.Exponential(2, 0.5, 1, 0.3),
    B.Static(np.sin).transformed(B.Affine(2, 1), B.Affine(3, 4)),
]


def test_tanh_is_accurate_to_a_few_units_in_the_last_place():
    x = np.r_[np.linspace(-25, 25, 400_001), np.geomspace(1e-300, 1e300, 999)]
    assert_allclose(B.Tanh()(x), np.tanh(x), rtol=1e-15)


def test_curves_match_their_definitions():
    inside = X[np.abs(X) <= 2]
    assert_allclose(B.Polynomial([1, 2, 3])(X), 1 + 2 * X + 3 * X**2)
    assert_allclose(B.PiecewiseLinear(KNOTS, VALUES)(inside), np.interp(inside, KNOTS, VALUES), atol=1e-14)
    assert_allclose(CURVES[3](inside), CubicSpline(KNOTS, VALUES, bc_type="natural")(inside), atol=1e-13)
    assert_array_equal(B.Saturation(0.5)(X), np.clip(X, -0.5, 0.5))
    assert B.DeadZone()([-3, 0.5, 2]).tolist() == [-2, 0, 1]
    assert B.Quantiser(0.5)([0.2, 0.3, -1.3]).tolist() == [0, 0.5, -1.5]
    assert B.Product()(2, [3, 1j]).tolist() == [6, 2j]


@pytest.mark.parametrize("count", [3, 6])
def test_the_median_is_numpys_with_ties_and_gaps(count):
    signals = np.random.default_rng(0).integers(-3, 4, (count, 500)) / 2
    signals[0, 7] = np.nan
    assert_allclose(B.Median(count)(*signals), np.median(signals, axis=0), atol=1e-15)


@pytest.mark.parametrize("curve", CURVES[1:4])
def test_curves_continue_along_their_tangent(curve):
    assert curve(50) == pytest.approx(curve(2) + 48 * curve.slope(2))


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize("gain", [0.7, -2])
def test_a_transformed_curve_stays_in_its_family(curve, gain):
    moved = curve.transformed(B.Affine(gain, 0.3), B.Affine(-1.5, 4))
    assert type(moved) is type(curve)
    assert_allclose(moved(X), -1.5 * curve(gain * X + 0.3) + 4, atol=1e-11)


def test_an_exponential_can_be_moved_far_from_the_origin():
    assert_allclose(B.Exponential().transformed(B.Affine(1, -1000))(X + 1000), np.exp(X))


@pytest.mark.parametrize("count", [3, 64, 150])
def test_a_gaussian_expansion_is_its_sum(count):
    centres, weights = np.linspace(-2, 2, count), 2 + np.sin(np.arange(count))
    expected = 0.5 + np.exp(-0.5 * (np.subtract.outer(X, centres) / 0.05) ** 2) @ weights
    assert_allclose(B.KernelExpansion(centres, weights, 0.05, 0.5)(X), expected, rtol=1e-12)


def test_noise_that_is_coloured_twice_has_the_level_of_both_filters_in_series():
    noise = B.ColouredNoise(B.FIR([1, 1]), B.ColouredNoise(B.FIR([1, 2]), B.GaussianNoise(3)))
    assert noise.level == pytest.approx(3 * np.linalg.norm([1, 3, 2]))
    assert noise.with_level(np.linalg.norm([1, 3, 2])).white.white.std == pytest.approx(1)


def test_amplifier_curves():
    x = B.white(50, dtype=complex, seed=0)
    r = np.abs(x)
    assert_allclose(B.Envelope(B.Polynomial([1, 0, 0.1j]))(x), x + 0.1j * x * r**2)
    assert_allclose(B.Saleh(2, 1, 4, 9)(x), 2 * x / (1 + r**2) * np.exp(4j * r**2 / (1 + 9 * r**2)))
    assert_allclose(B.Rapp(2, 1.5, 3)(x), 2 * x / (1 + (2 * r / 1.5) ** 6) ** (1 / 6))
    assert B.Rapp(smoothness=500)(100) == pytest.approx(1)


def test_test_signals():
    sequence = B.prbs(127, bits=7, seed=1)
    assert_allclose(np.fft.ifft(np.abs(np.fft.fft(sequence)) ** 2).real, [127] + [-1] * 126, atol=1e-9)
    spectrum = np.abs(np.fft.rfft(B.multisine(200, (10, 20), std=2, sample_rate=200, seed=0)))
    assert np.flatnonzero(spectrum > 1e-9).tolist() == list(range(10, 21))
    assert np.ptp(spectrum[10:21]) < 1e-9
    levels = B.steps(100, [1, 5], hold=10, seed=0).reshape(10, 10)
    assert set(levels.flat) == {1, 5}
    assert not np.ptp(levels, axis=1).any()
    assert_allclose(B.chirp(100, (0, 0.2)), np.sin(np.pi * 0.002 * np.arange(100) ** 2), atol=1e-12)
    assert B.white(10**5, 3, distribution="uniform", dtype=complex, seed=0).std() == pytest.approx(3, rel=0.01)


def test_a_jump_survives_a_shift_that_rounds_its_knots_together():
    jump = B.PiecewiseLinear([-1, 0, 1e-14, 1], [0, 0, 1, 1]).transformed(B.Affine(1, -8000))
    assert jump(np.array([7999.9, 8000.1])) == pytest.approx([0, 1])
