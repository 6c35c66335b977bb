"""Any linear model tells its gain, time constants and resonances, and goes back to continuous time."""

import control
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from blocktap.blocks import FIR, IIR, Delay, Gain, Offset, Process, StateSpace, Tanh, from_system, white
from blocktap.graphs import feedback, series

U = white(200, seed=0)


@pytest.mark.parametrize("unit", [1e-6, 1, 3600])
@pytest.mark.parametrize("rate", [3, 3e4])
def test_a_block_and_a_graph_give_back_the_continuous_system(unit, rate):
    poles = np.array([-0.1, -0.5, -0.6 + 1.908784j, -0.6 - 1.908784j]) / unit
    plant = signal.lti([-1 / unit], poles, 7 * np.prod(-poles).real * unit)
    graph = series(Offset(1), plant=plant, late=Delay(4), sample_rate=rate / unit)
    for model in (graph, graph["plant"], graph.linearise()):
        assert model.gain == pytest.approx(7)
        assert_allclose(model.time_constants, [10 * unit, 2 * unit], rtol=1e-6)
        assert_allclose([model.natural_frequencies * unit, model.damping], [[2.000864], [0.29987]], rtol=1e-5)
        system, dead_time = model.to_continuous()
        assert dead_time == pytest.approx(0 if model is graph["plant"] else 4 * unit / rate)
        w = np.array([0.01, 0.3, 2]) / unit
        found = [(system.C @ np.linalg.solve(1j * it * np.eye(len(system.A)) - system.A, system.B)).item() for it in w]
        assert_allclose(found, signal.freqresp(plant, w)[1], rtol=1e-6)
        assert model.to_control().dt == model.to_scipy().dt == pytest.approx(unit / rate)


def test_integrators_repeated_poles_and_unstable_ones():
    assert_allclose(IIR([0, 1], np.poly([0.9] * 3)).time_constants, [-1 / np.log(0.9)] * 3, rtol=1e-3)
    assert_allclose(IIR([0, 1], np.poly([1, 1.02])).time_constants, [np.inf, -1 / np.log(1.02)])
    assert IIR([0, 1], [1, -1]).gain == np.inf
    assert (FIR([1, 2]).gain, len(FIR([1, 2]).time_constants), len(Gain(2).damping)) == (3, 0, 0)
    assert_allclose(StateSpace(np.eye(2) / 2, np.eye(2), [1, 3]).gain, [[2, 6]])


def test_a_closed_loop():
    loop = feedback(Process(4, [10]), sample_rate=1000)
    assert (loop.gain, *loop.time_constants) == pytest.approx((0.8, 2), rel=1e-3)
    assert_allclose(control.forced_response(loop.to_control(), U=U).outputs, loop.simulate(U)["y"], atol=1e-12)


@pytest.mark.parametrize(
    ("block", "method"),
    [
        (IIR([0, 0, 0, 1, 0.3], [1, -1.2, 0.5]), "zoh"),
        (IIR([0, 0, 1], [1, -1.2, 0.5]), "zoh"),
        (IIR([2, 1], [1, -1]), "zoh"),
        (IIR([0, 1, 0.2], np.poly([0.8, -0.4])), "zoh"),
        (Delay(3), "zoh"),
        (StateSpace([[0.5, 0.2], [-0.3, 0.9]], np.eye(2), [1, 2]), "zoh"),
        (FIR([0, 1, 0.5, 0.2]), "bilinear"),
        (IIR.from_sections(signal.butter(5, 0.1, output="sos")), "bilinear"),
    ],
    ids=repr,
)
def test_sampling_the_continuous_equivalent_gives_the_model_again(block, method):
    system, dead_time = block.clocked(8).to_continuous(method)
    f = np.array([0.01, 0.1, 0.4])
    again = from_system(system, 8, method).frequency_response(f).T * np.exp(-2j * np.pi * f * 8 * dead_time)
    assert_allclose(again.T, block.frequency_response(f), rtol=1e-7, atol=1e-12)
    assert np.isrealobj(system.A)


@pytest.mark.parametrize("block", [IIR.from_sections(signal.butter(9, 0.01, output="sos")), FIR([0, 1, 2]), Gain(2)])
def test_python_control_runs_what_it_is_given(block):
    found = control.forced_response(block.to_control(5), T=np.arange(len(U)) / 5, U=U).outputs
    assert_allclose(found, series(block).simulate(U)["y"], atol=1e-12)


def test_refusals():
    with pytest.raises(ValueError, match=r"'static' is Tanh.*linearise"):
        series(static=Tanh()).to_control()
    assert not hasattr(series(Tanh()), "time_constants")
    with pytest.raises(ValueError, match="bilinear"):
        FIR([1, 2]).to_continuous()
    with pytest.raises(ValueError, match="no complex"):
        FIR([1, 2j]).to_control()
