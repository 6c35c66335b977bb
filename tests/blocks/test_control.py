"""Controllers and actuators, against closed forms, SciPy and plain loops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate, signal

from blocktap.blocks import (
    IIR,
    PID,
    Backlash,
    FractionalDelay,
    Integrator,
    LookupTable,
    RateLimit,
    Relay,
    Static,
    steps,
    white,
)
from blocktap.graphs import Graph, feedback, series
from blocktap.identifiers import OutputError


def alone(block, rate=None):
    inputs = [f"u{i}" for i in range(block.inputs)]
    return Graph(inputs, {"y": "it"}, rate).add("it", block, *inputs)


def response(block, *inputs, rate=None):
    return alone(block, rate).simulate(np.column_stack(inputs))["y"]


def loop(controller, plant=None):
    graph = Graph("r", "y", sample_rate=10).add("c", controller, "r", "y")
    return graph.add("y", plant or signal.lti([2], [5, 6, 1]), "c")


def test_a_pid_tends_to_its_continuous_law():
    t = np.arange(4000) / 2000
    r, y = np.sin(3 * t) ** 2, t * np.sin(5 * t)
    pid = PID(2, 3, 0.5, setpoint_weight=0.6, derivative_weight=0.3, filter_time=0.2)
    terms = [([2], [1], 0.6 * r - y), ([3], [1, 0], r - y), ([0.5, 0], [0.2, 1], 0.3 * r - y)]
    expected = sum(signal.lsim((b, a), x, t)[1] for b, a, x in terms)
    assert_allclose(response(pid, r, y, rate=2000), expected, atol=0.02)
    assert_allclose(response(PID(2, 3, 4), r, y), response(PID(2, 3, 4, filter_time=0.2), r, y))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_saturated_pid_lets_go_when_the_error_changes_sign_and_a_wound_up_one_does_not(sign):
    error, pid = np.repeat([5, -0.01], 500), PID(2 * sign, 0.5 * sign, limits=(-1, 1))
    u, wound = (sign * response(it, error, 0 * error) for it in (pid, pid.replace(anti_windup=False)))
    assert (u[:500] == 1).all() and u[500] == pytest.approx(0.98)
    assert (wound == 1).all()


def test_a_pi_loop_has_the_steady_state_and_the_poles_of_its_transfer_functions():
    graph = loop(PID(1, 0.4, limits=(0, 3)), IIR([0, 0.2], [1, -0.9]))
    assert graph.steady_state(4)["c"] == pytest.approx(2)
    assert graph.steady_state(40)["y"] == pytest.approx(6)
    forward = np.convolve([1, -0.96], [0, 0.2])
    expected = signal.lfilter(forward, np.convolve([1, -1], [1, -0.9]) + forward, np.eye(1, 50)[0])
    assert_allclose(graph.linearise(4).impulse_response(50), expected, atol=1e-12)


def test_an_integrator_stops_at_its_limits_and_leaves_them_at_once():
    y = response(Integrator(2, limits=(None, 2), initial=1), [1, 1, 1, 1, -1, -9, 0], rate=4)
    assert y.tolist() == [1, 1.5, 2, 2, 2, 1.5, -3]


def test_a_rate_limit_is_per_second():
    y = response(RateLimit(2, 4), [1.2] * 4 + [-0.5] * 3, rate=4)
    assert y == pytest.approx([0.5, 1, 1.2, 1.2, 0.2, -0.5, -0.5])
    assert response(RateLimit(1, initial=3), [0] * 4).tolist() == [2, 1, 0, 0]


def test_backlash_and_a_relay_remember_the_way_that_they_came():
    x = [0, 0.4, 2, 1.5, 0.4, -0.4, -2, 0.4]
    assert response(Backlash(1), x) == pytest.approx([0, 0, 1.5, 1.5, 0.9, 0.1, -1.5, -0.1])
    assert response(Relay(0.5), x).tolist() == [-1, -1, 1, 1, 1, 1, -1, -1]
    assert response(Relay(-1, 1, 3, 7, starts_high=True), x).tolist() == [7] * 6 + [3] * 2


def test_a_table_interpolates_as_scipy_does_and_keeps_its_edges():
    random = np.random.default_rng(0)
    axes, values = [np.sort(random.uniform(-1, 1, n)) for n in (7, 4)], random.normal(size=(7, 4))
    points = random.uniform(-1.2, 1.2, (2, 300))
    inside = np.column_stack([np.clip(x, axis[0], axis[-1]) for x, axis in zip(points, axes, strict=True)])
    expected = interpolate.RegularGridInterpolator(axes, values)(inside)
    assert_allclose(LookupTable(*axes, values)(*points), expected, atol=1e-12)


@pytest.mark.parametrize("samples", [0, 0.25, 1, 1.7, 2.5, 40.1])
@pytest.mark.parametrize("order", [1, 2, 3, 6])
def test_a_fractional_delay_is_exact_for_polynomials_of_its_order(samples, order):
    t = np.arange(100.0)
    y = response(FractionalDelay(samples, order), (t / 50) ** order)
    assert_allclose(y[50:], ((t[50:] - samples) / 50) ** order, rtol=1e-9)


def test_a_fractional_delay_of_over_a_sample_closes_a_loop():
    u, delay = white(3000, seed=0), FractionalDelay(1.4)
    b = 0.5 * delay.impulse_response(6)
    expected = signal.lfilter(b, b + np.eye(1, 6)[0], u)
    assert_allclose(feedback(series(delay, IIR([0.5], [1]))).simulate(u)["y"], expected, atol=1e-12)


GRID = [-1.5, 0, 1.5]


@pytest.mark.parametrize(
    ("truth", "start", "free"),
    [
        (PID(2, 0.5, 0.3, limits=(-3, 4)), PID(1, 0.2, 0.1, limits=(-2, 3)), ["it", "it.limits"]),
        (Integrator(2, limits=(0, None)), Integrator(1, limits=(-0.3, None)), ["it", "it.limits"]),
        (RateLimit(0.7, 1.5), RateLimit(1, 1), None),
        (Backlash(0.6), Backlash(0.1), None),
        (Relay(-0.3, 0.3, 2, 5), Relay(0.3), None),
        (LookupTable(GRID, GRID, np.arange(9).reshape(3, 3) ** 2), LookupTable(GRID, GRID, np.zeros((3, 3))), None),
        (FractionalDelay(6.3, limits=(1, 14)), FractionalDelay(2.5), None),
    ],
    ids=lambda value: type(value).__name__,
)
def test_each_block_is_fitted(truth, start, free):
    u = signal.lfilter([0.3], [1, -0.95], white(1200, seed=0).reshape(2, -1))[: truth.inputs].T
    fit = OutputError(alone(start, 4), free).fit(u, alone(truth, 4).simulate(u)["y"])
    assert_allclose(fit.model_["it"].parameter_values(), truth.parameter_values(), atol=1e-6)


def test_gains_are_tuned_inside_a_saturating_loop():
    r = steps(1500, [0, 1, 4, 2], hold=250, seed=0)
    y = loop(PID(2, 0.5, limits=(0, 3))).simulate(r)["y"]
    fit = OutputError(loop(PID(0.5, 0.1, limits=(0, 3))), ["c.kp", "c.ki"]).fit(r, y)
    assert fit.parameters_ == pytest.approx({"c.kp": 2, "c.ki": 0.5})


@pytest.mark.parametrize(
    ("function", "x", "slope"),
    [(lambda x: 3 * x + 1, 1e-17, 3), (lambda x: np.tanh(1e12 * x), 1e-12, 1e12 / np.cosh(1) ** 2)],
)
def test_finite_differences_tell_a_rounded_zero_from_small_units(function, x, slope):
    dx = np.zeros(1)
    Static(function).equations().partials(np.empty(0), np.empty(0), np.float64(x), dx[:0], dx[:0], dx)
    assert dx[0] == pytest.approx(slope, rel=1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: PID(1, limits=(2, 1)), "limits"),
        (lambda: PID(1, limits=5), "limits"),
        (lambda: Integrator(limits=(np.nan, 1)), "limits"),
        (lambda: RateLimit(1, -1), "falling"),
        (lambda: Relay(1, 0), "above"),
        (lambda: LookupTable([0, 1], [1, 0], np.eye(2)), "columns"),
        (lambda: LookupTable([0, 1], [0, 1, 2], np.ones((3, 2))), "rows by columns"),
        (lambda: FractionalDelay(3, limits=(0, 2)), "limits"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_pid_that_is_given_its_initial_output_starts_with_no_bump_at_any_level():
    pid, (r, y) = PID(2, 0.1, 3, setpoint_weight=0.5, derivative_weight=0.2), white(60, seed=0).reshape(2, -1)
    y[0] = 0
    assert_allclose(response(pid.replace(initial=40), 300 + r, 300 + y), 40 + response(pid, r, y))
    at_rest, started = loop(pid), loop(pid.replace(initial=40))
    assert started.steady_state(3)["c"] == pytest.approx(1.5)
    assert_allclose(started.linearise(3).impulse_response(50), at_rest.linearise().impulse_response(50), atol=1e-12)


def test_a_loop_with_no_limits_is_a_linear_graph():
    assert loop(PID(1)).gain == pytest.approx(2 / 3) and loop(PID(1, 0.1)).to_control().dcgain() == pytest.approx(1)
    assert feedback(Integrator(0.1), sample_rate=10).time_constants == pytest.approx([-0.1 / np.log(0.99)])
    with pytest.raises(ValueError, match="not linear"):
        loop(PID(1, limits=(0, 1))).to_scipy()
