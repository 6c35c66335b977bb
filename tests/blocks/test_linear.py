import control
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from blocktap.blocks import FIR, IIR, Delay, Drift, Gain, Oversampled, StateSpace, Sum, from_system, white
from blocktap.graphs import Graph, series

U = white(300, seed=0)


def output(block, u=U):
    return series(block).simulate(u)["y"]


@pytest.mark.parametrize(
    "system",
    [
        signal.dlti([1], [1, -0.5]),
        signal.dlti([], [0.5], 1),
        signal.dlti(0.5, 1, 1, 0),
        control.tf([1], [1, -0.5], True),
        control.ss(0.5, 1, 1, 0, 0.1),
    ],
)
def test_systems_in_powers_of_z_are_delayed(system):
    assert_allclose(output(system, [1, 0, 0]), [0, 1, 0.5])


@pytest.mark.parametrize(
    "block",
    [
        IIR.from_sections(signal.butter(10, 0.01, output="sos")),
        IIR.from_zpk(*signal.butter(10, 0.01, output="zpk")),
    ],
)
def test_sections_are_never_multiplied_out(block):
    assert output(block, np.ones(40_000))[-1] == pytest.approx(1, abs=1e-9)
    assert output(from_system(block.to_scipy()), np.ones(9000))[-1] == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("method", ["zoh", "foh", "impulse", "bilinear", "euler", "backward_diff"])
@pytest.mark.parametrize(
    "system",
    [
        signal.lti([2, 1], [1, 3, 20]),
        signal.lti([-1], [-2, -3 + 1j, -3 - 1j], 4),
        signal.lti(*signal.butter(6, 3, analog=True, output="zpk")),
    ],
)
def test_continuous_systems_are_discretised_as_scipy_does(system, method):
    expected = signal.dlsim(system.to_ss().to_discrete(0.1, method), U)[1][:, 0]
    assert_allclose(output(from_system(system, 10, method)), expected, atol=1e-10)


def test_a_matrix_of_transfer_functions():
    system = control.tf([[[1], [2, 1]], [[3], [0]]], [[[1, -0.5], [1, 0.2]], [[1], [1]]], True)
    run = Graph(["a", "b"], ["s/0", "s/1"]).add("s", system, "a", "b").simulate({"a": U, "b": U[::-1]})
    assert_allclose(run["s/0"], signal.lfilter([0, 1], [1, -0.5], U) + signal.lfilter([2, 1], [1, 0.2], U[::-1]))
    assert_allclose(run["s/1"], 3 * U)


@pytest.mark.parametrize(
    "block",
    [
        Gain(2),
        Delay(2),
        FIR([0, 1e-15, 2e-15]),
        IIR([0, 1, 0.3], [1, -1.2, 0.5]),
        IIR.from_zpk([0.5], [0.2, 0.1 + 0.5j, 0.1 - 0.5j], 2, delay=2),
        IIR.from_zpk([0.5j], [0.2, 0.3j], 2),
        StateSpace([[0.5, 0.1], [-0.2, 0.3]], [1, 2], [1, 0], 0.5),
    ],
)
def test_responses_agree_with_simulation_and_with_scipy(block):
    impulse = output(block, np.eye(1, 256)[0])
    size = np.abs(impulse).max()
    assert_allclose(block.impulse_response(256), impulse, atol=1e-12 * size)
    assert_allclose(block.frequency_response(np.arange(256), 256), np.fft.fft(impulse), atol=1e-12 * size)
    assert_allclose(output(block.to_scipy(), np.eye(1, 256)[0]), impulse, atol=1e-12 * size)


def test_poles_and_zeros():
    for block in (IIR([1, -0.2], [1, -0.9]), StateSpace(0.9, 1, 0.7, 1)):
        assert_allclose([block.poles(), block.zeros()], [[0.9], [0.2]])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: IIR([1], [0, 1]), r"a\[0\] is 0"),
        (lambda: FIR([]), "empty"),
        (lambda: FIR([1, np.nan]), "entry 1"),
        (lambda: Delay(1.5), "whole number"),
        (lambda: Delay(10**12), "limited to"),
        (lambda: Sum("+*"), "one '\\+' or '-'"),
        (lambda: StateSpace(np.eye(2), [1], [1, 1]), "shapes"),
        (lambda: from_system(signal.lti([1], [1, 1])), "sample_rate"),
        (lambda: from_system(signal.dlti([1, 0, 0], [1, 1])), "not causal"),
        (lambda: from_system(signal.dlti([1], [1, 1], dt=0.5), 10), "sampled at 2"),
        (lambda: series(control.tf([1], [1, 0.5], None), sample_rate=10), "dt=None.*continuous or discrete"),
        (lambda: series(control.frd([1, 0.5], [1, 2])), "FrequencyResponseData has no linear equations"),
        (lambda: series(control.nlsys(lambda t, x, u, p: u - x, states=1, inputs=1)), "no linear equations"),
        (lambda: Drift(FIR([1]), FIR([1, 2]), 0, 9), "differ only"),
        (lambda: Drift(Oversampled(Gain(1), 2), Oversampled(Gain(2), 2), 0, 9), "Drift inside"),
    ],
)
def test_bad_arguments_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_the_noise_gain_of_several_ports_is_outputs_by_inputs():
    assert_allclose(StateSpace([[0]], [[4, 0]], [[1], [0]], [[3, 2], [0, 1]]).noise_gain(), [[5, 2], [0, 1]])
