import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, signal
from user_blocks import Backlash

from blocktap.blocks import (
    FIR,
    IIR,
    ColouredNoise,
    Constant,
    DeadZone,
    Delay,
    Drift,
    Gain,
    GaussianNoise,
    Offset,
    Polynomial,
    Product,
    Saleh,
    StateSpace,
    Static,
    Sum,
    Tanh,
    white,
)
from blocktap.graphs import Graph, feedback, linearise, lnl, parallel, series, steady_state

F = np.linspace(0.01, 0.5, 12)
G = IIR([0, 0.2, 0.1], [1, -1.2, 0.5])


def small_signal_response(graph, level, wiggle):
    """Central differences of runs that start in the steady state."""
    state = steady_state(graph, level).state
    runs = [graph.simulate(level + step * wiggle, state=state) for step in (1e-6, -1e-6)]
    return np.column_stack([(runs[0][name] - runs[1][name]) / 2e-6 for name in graph.outputs])


def test_a_loop_agrees_with_its_closed_form():
    loop = series(loop=feedback(G, Polynomial([0, 0, 0, 0.3])), noise=ColouredNoise(FIR([1, 1])))
    y = optimize.brentq(lambda y: y + 0.3 * y**3 - 0.7, 0, 1, xtol=1e-15)
    steady = steady_state(loop, 0.7)
    assert (steady["y"], steady["loop/backward"]) == pytest.approx((y, 0.3 * y**3), rel=1e-12)
    assert_allclose(loop.without_noise().simulate(np.full(50, 0.7), state=steady.state)["y"], y)
    expected = G.frequency_response(F) / (1 + 0.9 * y**2 * G.frequency_response(F))
    linear = linearise(loop, 0.7)
    assert_allclose(linear.frequency_response(F), expected, rtol=1e-9)
    u = white(50, seed=0)
    assert_allclose(
        signal.dlsim(linear.to_scipy(), u)[1], small_signal_response(loop.without_noise(), 0.7, u), atol=1e-7
    )


def test_a_cascade_keeps_its_sections_and_its_long_delay():
    narrow = IIR.from_sections(signal.butter(10, 0.01, output="sos"))
    plant = lnl(narrow, Tanh(), series(Delay(2800), FIR([1, 0.5])), GaussianNoise())
    assert steady_state(plant, 0.5)["y"] == pytest.approx(1.5 * np.tanh(0.5))
    f = F / 100
    expected = narrow.frequency_response(f) * FIR([0] * 2800 + [1, 0.5]).frequency_response(f) / np.cosh(0.5) ** 2
    assert_allclose(linearise(plant, 0.5).frequency_response(f), expected, rtol=1e-8)


def test_several_ports_and_state_space_blocks():
    mixer = StateSpace([[0.5, 0.1], [0, 0.3]], np.eye(2), [[1, 0], [1, 1]], [[0, 0], [0, 0.5]])
    graph = Graph(["a", "b"], {"p": "mixer/0", "q": "product"}).add("error", Sum("+-"), "a", "squash")
    graph.add("mixer", mixer, "error", "b").add("squash", Static(np.tanh), "mixer/0")
    graph.add("product", Product(), "mixer/1", "a")
    u, level = white(80, seed=0).reshape(-1, 2), np.array([0.4, -1.0])
    linear = linearise(graph, {"b": -1, "a": 0.4})
    assert_allclose(signal.dlsim(linear.to_scipy(), u)[1], small_signal_response(graph, level, u), atol=1e-7)


def test_an_envelope_curve_is_linear_in_the_real_and_imaginary_parts():
    loop = feedback(series(IIR([0, 0.1], [1, -0.3j]), Saleh()))
    u = white(40, dtype=complex, seed=0)
    found = signal.dlsim(linearise(loop, 2 + 1j).to_scipy(), np.column_stack([u.real, u.imag]))[1]
    assert_allclose(found @ [1, 1j], small_signal_response(loop, 2 + 1j, u)[:, 0], atol=1e-7)
    forward = 2.1587 * IIR([0, 0.1], [1, -0.3j]).frequency_response(F)
    assert_allclose(linearise(loop).frequency_response(F), forward / (1 + forward))


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_an_integrator_removes_the_error_through_a_dead_zone_in_any_units(unit):
    loop = feedback(series(IIR([0, 1e-3], [1, -1]), DeadZone(unit), Gain(1 / unit)), Gain(unit))
    steady = steady_state(loop, 2 * unit)
    assert (steady["y"], steady["forward/block1"] / unit) == pytest.approx((2, 3), rel=1e-10)


def test_of_several_steady_states_it_is_the_one_that_a_run_reaches():
    latch = feedback(series(Delay(), Tanh(2)), sign=1)
    assert steady_state(latch, 0.01)["y"] > 1.9
    assert steady_state(latch, 0.01, state=steady_state(latch, -1).state)["y"] < -1.9
    assert steady_state(series(Backlash(0.4), G), 1)["y"] == pytest.approx(0.8)


@pytest.mark.parametrize("forward", [IIR([0, 3], [1]), series(Delay(), Tanh(3))])
def test_an_unstable_steady_state_is_found_and_reported(forward):
    loop = feedback(forward)
    with pytest.warns(RuntimeWarning, match="unstable"):
        steady = steady_state(loop, 0.4)
    assert_allclose(loop.simulate([0.4] * 3, state=steady.state)["y"], steady["y"])
    assert np.abs(linearise(loop, 0.4).poles()).max() > 2


def lag(samples, gain=1.0):
    return IIR([0, gain / samples], [1, 1 / samples - 1])


@pytest.mark.parametrize("samples", [1, 1e2, 1e4, 1e6])
def test_an_integrator_keeps_all_of_a_slow_transient(samples):
    washout, tank = IIR([1, -1], [1, 1 / samples - 1]), IIR([1 / samples], [1, -1])
    assert steady_state(series(washout, tank), 1)["y"] == pytest.approx(1, rel=1e-6)


def test_an_integrator_keeps_a_transient_that_is_bent_or_late():
    washout, tank = IIR([1, -1], [1, -0.9999]), IIR([1e-4], [1, -1])
    expected = 1e-4 * np.tanh(0.9999 ** np.arange(400_000)).sum()
    assert steady_state(series(washout, Tanh(), tank), 1)["y"] == pytest.approx(expected, rel=1e-6)
    assert steady_state(series(FIR([1, -1]), Delay(100_000), tank), 1)["y"] == pytest.approx(1e-4)


@pytest.mark.parametrize(("samples", "level"), [(10, 1e-12), (1e4, -1e-6), (1e6, 1e-3)])
def test_a_slow_bistable_loop_leaves_its_unstable_point(samples, level):
    expected = np.sign(level) * optimize.brentq(lambda y: abs(level) + 2 * np.tanh(y) - y, 1, 3, xtol=1e-15)
    assert steady_state(feedback(lag(samples), Tanh(2), sign=1), level)["y"] == pytest.approx(expected, rel=1e-9)


def test_a_run_that_has_not_arrived_is_reported(monkeypatch):
    monkeypatch.setattr("blocktap.graphs.derived.settling._MOST_SAMPLES", 10_000)
    for derive in (steady_state, linearise):
        with pytest.warns(RuntimeWarning, match="had not reached"):
            derive(feedback(lag(1e6), Tanh(2), sign=1), 1e-3)


def test_a_linear_graph_is_linearised_without_a_steady_state():
    tank = IIR([0, 1], [1, -1])
    assert_allclose(linearise(series(Offset(3), tank), 1).frequency_response(F), tank.frequency_response(F))


def test_a_state_that_never_moves_is_no_pole():
    assert_allclose(linearise(series(StateSpace(np.diag([1, 0.5]), [0, 1], [1, 1]))).poles(), [0.5])


def test_graphs_without_states_or_inputs():
    assert linearise(parallel(Tanh(), Offset(3)), 0).frequency_response(0.1) == pytest.approx(2)
    source = Graph(outputs="y").add("one", Constant(1)).add("y", G, "one")
    assert steady_state(source)["y"] == pytest.approx(1)
    with pytest.raises(ValueError, match="inputs and outputs"):
        linearise(source)


@pytest.mark.parametrize(
    ("graph", "level", "message"),
    [
        (series(Tanh(), tank=IIR([1], [1, -1])), 1, "'tank' cannot stand still"),
        (feedback(Delay(), Polynomial([1, 0, 1]), sign=1), 1, "no steady state"),
        (series(root=Static(np.sqrt)), -1, "'root' gives nan"),
        (series(root=Static(np.sqrt)), 0, "'root' has no finite slope"),
        (series(ageing=Drift(Gain(1), Gain(2), 0, 9)), 1, "'ageing' does"),
        (series(G), [1, 2], "one constant for each"),
        (series(G), np.nan, "must be finite"),
        (series(G), {"v": 1}, "no input 'v'"),
        (feedback(FIR([0] * 3000 + [0.1])), 1, "limited to 2,000"),
        (G, 1, "needs a Graph"),
    ],
)
def test_refusals_name_the_cause(graph, level, message):
    with pytest.raises(ValueError, match=message):
        linearise(graph, level)


def test_filters_of_one_coefficient_multiply():
    assert_allclose(series(FIR([2]), FIR([3])).linearise().impulse_response(3), [6, 0, 0])
