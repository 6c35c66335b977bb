"""Discretisation, zeros, inverses and steady states, against mpmath, for slow poles, high orders and any units."""

import control
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, signal

from blocktap.blocks import IIR, Delay, Gain, StateSpace, from_system, white
from blocktap.blocks.linear.history import is_stable
from blocktap.graphs import feedback, series

ORDERS = range(1, 21)


@pytest.fixture(autouse=True)
def many_digits():
    with mpmath.workdps(220):  # the partial fractions of 20 slow poles cancel to 140 digits
        yield


def roots(random, count):
    """Stable roots in s, per sample, real or in pairs, whose time constants span a random part of 1 to 10⁶."""
    span, found = np.sort(random.uniform(0, 6, 2)), []
    while len(found) < count:
        root = -(10 ** -random.uniform(*span))
        pair = root * (1 + 1j * random.uniform(0.1, 2))
        found += [pair, pair.conjugate()] if len(found) + 2 <= count and random.random() < 0.5 else [root]
    return np.array(found)


def case(order, seed):
    """Zeros and poles in radians per second, a gain that makes H(0) = 1, and a sample rate from mHz to GHz."""
    random = np.random.default_rng([order, seed])
    rate, poles = 10 ** random.uniform(-3, 9), roots(random, order)
    sizes = np.abs(poles)
    zeros = -np.exp(random.uniform(np.log(sizes.min() / 2), np.log(sizes.max()), random.integers(order + 1)))
    return rate * zeros, rate * poles, (np.prod(-rate * poles) / np.prod(-rate * zeros)).real, rate


def held_fractions(zeros, poles, gain, rate):
    """(d, r, q) of the exact zero-order-hold equivalent d + Σ r/(z − q)."""
    zeros, poles = ([mpmath.mpc(root) for root in side] for side in (zeros, poles))
    residues = [
        gain * mpmath.fprod(p - z for z in zeros) / mpmath.fprod(p - other for other in poles if other != p)
        for p in poles
    ]
    steps = [r * mpmath.expm1(p / rate) / p for r, p in zip(residues, poles, strict=True)]
    return gain * (len(zeros) == len(poles)), steps, [mpmath.exp(p / rate) for p in poles]


def apart(found, expected):
    """The largest distance between matching roots, relative to their distance from 1."""
    assert len(found) == len(expected)
    distances = np.abs(found[:, np.newaxis] - expected) / np.abs(expected - 1)
    return distances[optimize.linear_sum_assignment(distances)].max(initial=0.0)


FORMS = {
    "roots": signal.lti,
    "polynomials": lambda z, p, k: control.tf(k * np.poly(z), np.poly(p)),
    "companion": lambda z, p, k: control.ss(*signal.tf2ss(np.poly(z), np.poly(p))) * k,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("order", ORDERS)
def test_discretisation(order, form):
    for seed in range(2):
        zeros, poles, gain, rate = case(order, seed)
        block = from_system(FORMS[form](zeros, poles, gain), rate)
        direct, steps, exact = held_fractions(zeros, poles, gain, rate)
        cycles = np.append(0, np.geomspace(1e-8, 0.5, 12))
        points = [mpmath.expjpi(2 * mpmath.mpf(f)) for f in cycles]
        expected = [complex(direct + sum(r / (z - q) for r, q in zip(steps, exact, strict=True))) for z in points]
        assert_allclose(block.frequency_response(cycles), expected, rtol=0, atol=1e-7 * np.abs(expected).max())
        assert np.abs(block.poles()).max() < 1


@pytest.mark.parametrize(("order", "corner"), [(4, 2), (4, 1), (12, 1000), (20, 2)])
@pytest.mark.parametrize("method", ["zoh", "foh", "bilinear"])
def test_a_butterworth_filter_far_below_the_sample_rate_settles_at_1(order, corner, method):
    block = from_system(signal.lti(*signal.butter(order, 2 * np.pi * corner, analog=True)), 48_000, method)
    assert series(block).simulate(np.ones(48_000 * 3 * order // corner))["y"][-1] == pytest.approx(1, abs=1e-7)


def test_a_slow_pole_beside_a_very_fast_one_keeps_its_digits():
    assert from_system(signal.lti([], [-1e-3, -1e12], 1e9), 1000).time_constants == pytest.approx([1000], rel=1e-9)


def test_the_form_follows_the_conditioning():
    def lowpass(order, corner):
        return from_system(signal.lti(*signal.butter(order, corner, analog=True)), 1)

    assert [type(lowpass(*it)) for it in [(8, 1), (1, 1e-6), (2, 1e-5)]] == [IIR, IIR, StateSpace]


@pytest.mark.parametrize("order", ORDERS)
def test_zeros_of_a_discretised_system_with_those_that_sampling_adds(order):
    zeros, poles, gain, rate = case(order, 2)
    block = from_system(signal.lti(zeros, poles, gain), rate)
    direct, steps, exact = held_fractions(zeros, poles, gain, rate)
    found = block.zeros().astype(complex)
    assert len(found) == order - (direct == 0)
    polished = []
    for z in map(mpmath.mpc, found):  # Newton's method on the exact numerator
        for _ in range(6):
            terms = [(r / (z - q), 1 / (z - q)) for r, q in zip(steps, exact, strict=True)]
            value = direct + sum(term for term, _ in terms)
            z -= value / sum((value - term) * inverse for term, inverse in terms)
        polished.append(complex(z))
    assert len(set(np.round(np.log(np.array(polished) - 1), 9))) == len(found)
    assert apart(found, np.array(polished)) < 1e-4


@pytest.mark.parametrize("degree", range(7))
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_no_false_zeros_in_any_coordinates(degree, unit):
    random = np.random.default_rng(degree)
    zeros, poles = np.linspace(-0.5, 0.7, 6 - degree), random.uniform(-0.9, 0.9, 6)
    A, B, C, D = signal.tf2ss(np.poly(zeros), np.poly(poles))
    T = np.linalg.qr(random.standard_normal((6, 6)))[0] * unit ** random.random(6)
    back = np.linalg.inv(T)
    assert apart(StateSpace(back @ A @ T, back @ B / unit, C @ T, D / unit).zeros(), zeros) < 1e-7


def test_leading_coefficients_that_are_only_rounding_give_no_zeros():
    block = StateSpace(np.eye(4, k=-1), np.eye(4, 1), [2e-16, -4e-16, 1, -0.5])
    assert_allclose(block.zeros(), [0.5])


def test_zeros_with_several_ports_of_unlike_relative_degree():
    random = np.random.default_rng(0)
    first, second = control.ss(control.tf([1, -0.3], [1, 0, 0.1, 0, 0.2], 1)), control.ss(0.5, 1, 0.3, 1, 1)
    both = control.append(first, second)
    T, left, right = (np.linalg.qr(random.standard_normal((n, n)))[0] for n in (5, 2, 2))
    block = StateSpace(T.T @ both.A @ T, T.T @ both.B @ right, left @ both.C @ T, left @ both.D @ right)
    assert apart(block.zeros(), np.array([0.3, 0.2])) < 1e-9


@pytest.mark.parametrize("order", ORDERS)
def test_the_inverse_of_a_minimum_phase_system_is_exact(order):
    random, u = np.random.default_rng(order), white(1500, seed=0)
    poles = np.exp(-(10 ** -random.uniform(0, 6, order)))
    T = np.linalg.qr(random.standard_normal((order, order)))[0]
    weights = (1 - poles) * 10 ** random.uniform(-9, 9)  # positive, so the zeros lie between the poles
    plant = series(StateSpace(T.T * poles @ T, T.sum(axis=0), weights @ T, order % 2 * weights.sum()))
    undo = plant.inverse()
    assert undo.delay == 1 - order % 2
    assert_allclose(series(plant, undo).simulate(u)["y"][undo.delay :], u[: len(u) - undo.delay], atol=1e-8)


def test_the_inverse_of_eight_crowded_poles_and_of_slow_sections():
    poles, u = np.linspace(0.95, 0.999, 8), white(1500, seed=0)
    for block in StateSpace(np.diag(poles), np.ones(8), 1 - poles, 1), IIR.from_zpk([1 - 1e-6] * 3, poles[:3], 1):
        assert_allclose(series(block, series(block).inverse()).simulate(u)["y"], u, atol=1e-7)


def test_a_state_space_block_with_a_zero_outside_the_circle_is_inverted_with_a_delay():
    plant, u = series(StateSpace(*signal.tf2ss([1, -2], np.poly([0.9, 0.5j, -0.5j])))), white(600, seed=0)
    undo = plant.inverse()
    assert_allclose(series(plant, undo).simulate(u)["y"][undo.delay :], u[: -undo.delay], atol=1e-4)


@pytest.mark.parametrize("order", ORDERS)
def test_steady_states(order):
    _, poles, _, rate = case(order, 3)
    unit = 10.0 ** (order - 10)
    block = from_system(signal.lti([], poles, np.prod(-poles).real), rate)
    assert series(block, Gain(unit)).steady_state(3 / unit)["y"] == pytest.approx(3, rel=1e-7)
    assert feedback(series(block, Gain(unit)), Gain(0.25 / unit)).steady_state(1)["y"] == pytest.approx(
        0.8 * unit, 1e-7
    )
    sampled = signal.dlti([], np.exp(poles / rate), np.prod(-np.expm1(poles / rate)).real)
    assert series(sampled, Delay()).steady_state(1)["y"] == pytest.approx(1, rel=1e-7)


@pytest.mark.parametrize("lag", [1e2, 1e4, 1e6])
def test_stability_of_a_slow_double_pole(lag):
    for turn in (1, 1j):
        assert is_stable(np.poly([turn * (1 - 1 / lag)] * 2)[1:])
        assert not is_stable(np.poly([turn * (1 - 2 / lag), turn * (1 + 1 / lag)])[1:])
