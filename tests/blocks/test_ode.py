"""Differential equations, against `solve_ivp` and closed forms."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal
from scipy.integrate import solve_ivp

from blocktap.blocks import ODE, PID, white
from blocktap.graphs import Graph, load, register, series
from blocktap.identifiers import OutputError


@register
def oscillator(p, x, u):
    """A pendulum, with Van der Pol's damping and dry friction as options, in units of p[4]."""
    angle, speed = x[0] / p[4], x[1] / p[4]
    torque = p[0] * np.sin(angle) + p[1] * speed + p[2] * (angle**2 * speed + angle / 1000) + p[3] * np.sign(speed)
    return x[1], (u - torque) * p[4]


def states_of(function, coefficients, initial, u, period):
    count = len(initial)
    block = ODE(function, count, coefficients, output=range(count), initial=initial)
    graph = Graph("u", [f"x/{i}" for i in range(count)] if count > 1 else "x", 1 / period).add("x", block, "u")
    return np.column_stack(list(graph.simulate(u).values()))


def reference(function, p, initial, u, period, method):
    states = [np.array(initial, float)]
    for held in u[:-1]:
        found = solve_ivp(
            lambda t, x, u=held: function(p, x, u), (0, period), states[-1], method, rtol=1e-10, atol=1e-14
        )
        states.append(found.y[:, -1])
    return np.array(states)


def assert_near(found, expected, share=1e-6):
    assert (np.abs(found - expected).max(axis=0) <= share * np.abs(expected).max(axis=0)).all()


U = 3 * white(100, seed=0)


@pytest.mark.parametrize(
    ("p", "initial", "u", "period", "method"),
    [
        ([9, 0.4, 0, 0, 1], [0, 0], U, 0.01, "DOP853"),
        ([9, 0.4, 0, 0, 1], [3, 0], U[:30], 1, "DOP853"),
        ([0, -1000, 1000, 0, 1], [2, 0], np.zeros(30), 100, "LSODA"),
        ([9, 0.1, 0, 0.05, 1], [2, 0], np.zeros(50), 0.1, "DOP853"),
    ],
    ids=["finely sampled", "coarsely sampled", "stiff relaxation", "across jumps"],
)
def test_the_states_are_those_of_solve_ivp_in_any_units(p, initial, u, period, method):
    expected = reference(oscillator, p, initial, u, period, method)
    for unit in (1, 1e-15, 1e12):
        assert_near(states_of(oscillator, [*p[:4], unit], unit * np.array(initial), u, period) / unit, expected)


def test_dry_friction_sticks_below_its_level_and_slips_above():
    position, speed = states_of(oscillator, [0, 0, 0, 1, 1], [0, 0], np.repeat([0.5, 2, 0, 0], 20), 0.05).T
    t = np.arange(80) / 20
    assert_allclose(speed, np.maximum(1 - np.abs(t - 2), 0), atol=3e-4)
    assert position[-1] == pytest.approx(1, abs=1e-3)


def robertson(p, x, u):
    slow, fast = 0.04 * x[0] - 1e4 * x[1] * x[2], 3e7 * x[1] ** 2
    return np.array([-slow, slow - fast, fast])


@pytest.mark.thorough
def test_robertsons_stiff_reactions_are_solved():
    arguments = (robertson, None, [1, 0, 0], np.zeros(50), 10)
    assert_near(states_of(*arguments), reference(*arguments, "LSODA"))


def power(p, x, u):
    return p[0] * math.sqrt(x[0]) + p[1] * x[0] ** 2 + u


@pytest.mark.thorough
def test_a_trial_step_may_leave_the_domain_but_a_solution_that_blows_up_is_named():
    level = states_of(power, [-100, 0], [4], np.ones(200), 1)
    assert level[-1] == pytest.approx(1e-4)
    with pytest.raises(ValueError, match=r"'x' became NaN .* sample 4.*stiff"):
        states_of(power, [0, 1], [1], np.zeros(200), 0.3)


def test_linearise_gives_the_exactly_sampled_tangent_even_where_samples_are_far_apart():
    graph = series(ODE(oscillator, 2, [9, 0.4, 0, 0, 1]), sample_rate=1.3)
    assert graph.steady_state(4.5)["y"] == pytest.approx(np.pi / 6)
    b, a, _ = signal.cont2discrete(([1], [1, 0.4, 9 * np.cos(np.pi / 6)]), 1 / 1.3)
    expected = signal.lfilter(b[0], a, np.eye(1, 30)[0])
    assert_allclose(graph.linearise(4.5).impulse_response(30), expected, atol=1e-7)


def test_coefficients_and_the_starting_state_are_fitted_and_saved(tmp_path):
    u = np.repeat(U[:10], 40)
    y = series(ODE(oscillator, 2, [9, 0.4, 0, 0, 1], initial=[0.3, 0]), sample_rate=20).simulate(u)["y"]
    start = series(it=ODE(oscillator, 2, [8, 1, 0, 0, 1]), sample_rate=20)
    fit = OutputError(start, ["it.coefficients[0]", "it.coefficients[1]"]).fit(u, y)
    assert_allclose(fit.model_["it"].coefficients[:2], [9, 0.4], rtol=1e-5)
    assert_allclose(fit.initial_states_[0]["it"], [0.3, 0], atol=1e-5)
    fit.model_.save(tmp_path / "pendulum.json")
    assert load(tmp_path / "pendulum.json") == fit.model_


def test_several_ports_and_only_an_output_that_reads_the_input_has_feedthrough():
    outputs = [lambda p, x, u: 2 * x[0], lambda p, x, u: (u[0] - x[0], u[1])]
    plant = ODE(lambda p, x, u: [u[0] + u[1] - x[0]], inputs=2, output=outputs)
    graph = Graph(["r", "d"], ["p/0", "p/1", "p/2"], 10).add("c", PID(1, 2), "r", "p/0").add("p", plant, "c", "d")
    run = graph.simulate([[4, 0.5], [4, 0.5]])
    x = 4.5 * (1 - np.exp(-0.1))
    assert [run[tap][1] for tap in graph.outputs] == pytest.approx([2 * x, (4 - 2 * x) + 0.8 - x, 0.5])


def test_a_function_that_cannot_be_compiled_is_called_as_python():
    rates = {"decay": 2.0}
    found = states_of(lambda p, x, u: [-rates.get(str(len(x)), 0) - sum([rates["decay"]]) * x[0]], None, [1], U, 0.02)
    assert_near(found[:, 0], np.exp(-0.04 * np.arange(100)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"states": 3}, "gives 2 derivatives"),
        ({"coefficients": [9]}, "1 coefficients.*IndexError"),
        ({"initial": [1]}, "initial"),
        ({"output": 2}, "output"),
        ({"function": lambda t, x: x}, r"\(p, x, u\)"),
    ],
)
def test_equations_that_do_not_fit_their_settings_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        ODE(**{"function": oscillator, "states": 2, "coefficients": [9, 0, 0, 0, 1]} | arguments)


def test_several_inputs_are_an_array():
    block = ODE(lambda p, x, u: 2 * u - x, 2, output=lambda p, x, u: x[1] + (3 * u)[0], inputs=2)
    y = Graph(["a", "b"]).add("y", block, "a", "b").simulate([[1, 5]] * 4)["y"]
    assert_allclose(y, 3 + 10 * (1 - np.exp(-np.arange(4))), rtol=1e-7)
