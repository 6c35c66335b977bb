"""Held and Oversampled, against the same blocks run by hand at their own rates."""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from blocktap.blocks import (
    FIR,
    IIR,
    PID,
    Drift,
    Gain,
    GaussianNoise,
    Held,
    Integrator,
    Oversampled,
    Polynomial,
    Process,
    Saturation,
    StateSpace,
    Tanh,
    check_block,
    white,
)
from blocktap.graphs import Graph, feedback, load, series
from blocktap.identifiers import RLS, OutputError

U = white(600, seed=0)
LAG = IIR([0.3, 0.2], [1, -0.5])


def pi_loop(kp=1.0, rate=None):
    graph = Graph("u", "y", rate).add("c", PID(kp, 0.3, limits=(-1, 1)), "u", "y")
    return graph.add("y", Integrator(0.5), "c")


def output(graph, u=U, **options):
    return graph.simulate(u, **options)["y"]


@pytest.mark.parametrize("rate", [None, 10])
@pytest.mark.parametrize("inner", [Tanh(), LAG, Integrator(2), pi_loop()], ids=lambda it: type(it).__name__)
def test_a_held_block_is_the_block_at_the_slower_rate(inner, rate):
    expected = np.repeat(output(series(inner, sample_rate=(rate or 1) / 6), U[::6]), 6)
    assert_allclose(output(series(Held(inner, every=6), sample_rate=rate)), expected, atol=1e-12)
    assert_allclose(output(series(Held(Held(inner, 2), 3), sample_rate=rate), U[:90]), expected[:90], atol=1e-12)


@pytest.mark.thorough
@pytest.mark.parametrize(("wrap", "rate"), [(partial(Held, every=2), 0.5), (partial(Oversampled, factor=2), 2)])
def test_a_process_at_another_rate_is_its_sampled_filter(wrap, rate):
    process = Process(2, [10, 3], 3.3)
    sampled = process.clocked(rate).sampled()
    for inner in (lambda it: it, lambda it: series(it, Integrator())):
        assert_allclose(*(output(series(wrap(inner(it))), U[:60]) for it in (process, sampled)), atol=1e-10)


@pytest.mark.parametrize("wrap", [lambda it: it, series], ids=["block", "graph"])
def test_a_held_process_drifts_as_it_does_at_the_slower_rate(wrap):
    first, last = Process(2, 10), Process(1, 3)
    expected = output(series(Drift(first, last, 0, 5), sample_rate=0.5), U[:20:2])
    assert_allclose(output(series(Drift(Held(wrap(first), 2), Held(wrap(last), 2), 0, 10)), U[:20])[::2], expected)


def test_an_oversampled_filter_keeps_its_past_when_a_longer_one_takes_over():
    graph = series(it=Oversampled(LAG, 2, 0.1))
    longer = Oversampled(IIR([0.3, 0.2, 0], [1, -0.5]), 2, 0.1)
    assert_allclose(output(graph.copy().switch("it", longer, at=20), U[:30]), output(graph, U[:30]))


@pytest.mark.parametrize("wrap", [lambda it: it, series], ids=["block", "graph"])
def test_only_its_own_kind_replaces_an_oversampled_block(wrap):
    with pytest.raises(ValueError, match="one of its kind"):
        series(it=Oversampled(wrap(Integrator()), 2)).switch("it", Oversampled(wrap(FIR([1, 2])), 2), at=20)


def test_a_nested_graph_whose_rate_divides_is_held_with_its_taps_noise_and_switches(tmp_path):
    slow = series(lag=LAG, gain=Gain(1), noise=GaussianNoise(0.1), sample_rate=2).switch("gain", Gain(3), at=50)
    graph = series(slow=slow, sample_rate=10)
    run, expected = graph.simulate(U, taps="slow/lag", seed=0), np.repeat(signal.lfilter(LAG.b, LAG.a, U[::5]), 5)
    assert_allclose(run["slow/lag"], expected)
    assert_allclose(output(graph.without_noise()), expected * np.repeat([1, 3], [250, 350]))
    noise = (run["y"] - output(graph.without_noise())).reshape(-1, 5)
    assert (noise == noise[:, :1]).all() and noise.std() == pytest.approx(0.1, rel=0.2)
    graph.save(tmp_path / "held.json")
    assert load(tmp_path / "held.json") == graph == series(slow=Held(slow, 5), sample_rate=10)


def test_a_stream_keeps_the_phase_through_chunks_pickles_and_replacements():
    stream = series(slow=Held(series(fir=FIR([1, 2])), 5)).stream()
    head = stream.push(U[:13])["y"]
    stream = pickle.loads(pickle.dumps(stream))
    stream.replace("slow/fir", FIR([0.5, 3]))
    tail = stream.push(U[13:40])["y"]
    first, second = (np.repeat(signal.lfilter(b, 1, U[:40:5]), 5) for b in ([1, 2], [0.5, 3]))
    assert_allclose(np.append(head, tail), np.append(first[:15], second[15:]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: series(pi_loop(rate=3), sample_rate=10), "sampled at 3"),
        (lambda: series(Held(pi_loop(rate=2), 4), sample_rate=10), "sampled at"),
        (lambda: series(Held(series(), 2)).simulate(U), "Wire"),
        (lambda: series(Held(series(LAG).attach(RLS(2), "u", "y"), 2)).simulate(U), "identifier"),
        (lambda: Held(GaussianNoise(), 2), "noise"),
        (lambda: Oversampled(series(GaussianNoise()), 2), "noise"),
        (lambda: series(slow=Held(LAG, 2)).linearise(0), "'slow'.*Held"),
        (lambda: series(slow=Held(series(a=LAG), 2)).inverse(), "'slow/a'.*Held"),
    ],
)
def test_what_cannot_change_its_rate_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_the_steady_state_of_a_held_loop_knows_that_holding_can_make_it_unstable():
    def loop(every):
        return feedback(series(Held(Gain(3), every), IIR([0, 0.1], [1, -0.9])))

    resumed = loop(4).simulate(U[:7]).state
    assert loop(4).steady_state(2, state=resumed)["y"] == pytest.approx(1.5)
    assert_allclose(output(loop(4), np.full(20, 2), state=loop(4).steady_state(2).state), 1.5)
    with pytest.warns(RuntimeWarning, match="unstable"):
        loop(10).steady_state(2)


def test_oversampling_keeps_aliases_under_60_db():
    tone = np.sin(2 * np.pi * 0.19 * np.arange(1200))

    def aliases(block):
        spectrum = np.abs(np.fft.rfft(output(series(block), tone)[200:]))
        return 20 * np.log10(np.delete(spectrum, 190).max() / spectrum[190])

    assert aliases(Tanh(1, 0.3)) > -20
    assert aliases(Oversampled(Tanh(1, 0.3), 8)) < -60


@pytest.mark.parametrize(("factor", "bandwidth"), [(2, 0.8), (8, 0.8), (3, 0.3)])
def test_oversampling_alone_is_the_stated_delay(factor, bandwidth):
    block, band = Oversampled(Gain(1), factor, bandwidth), np.linspace(0, bandwidth / 2, 50)
    response = np.polyval(output(series(block), np.eye(1, 200)[0])[::-1], np.exp(-2j * np.pi * band))
    assert_allclose(response, np.exp(-2j * np.pi * band * block.delay), atol=1.15e-3)


def test_an_oversampled_graph_with_several_ports_runs_in_seconds_at_the_faster_rate():
    inner = pi_loop()
    inner = Graph(["u", "d"], ["sum/0", "sum/1"]).add("loop", inner, "u")
    inner.add("sum", StateSpace(0, [[0, 0]], [[0], [0]], [[1, 1], [1, -2]]), "loop", "d")
    block = Oversampled(inner, 4)
    inputs = np.sin(np.outer(np.arange(1600) / 4, [0.03, 0.05])) ** 4
    fast = inner.clocked(8).simulate(inputs)
    run = Graph(["u", "d"], ["it/0", "it/1"], 2).add("it", block, "u", "d").simulate(inputs[::4])
    for i in range(2):
        assert_allclose(run[f"it/{i}"][block.delay :], fast[f"sum/{i}"][: -4 * block.delay : 4], atol=2e-3)


def test_an_oversampled_curve_has_a_steady_state_and_a_linear_model():
    block = Oversampled(Polynomial([0, 1, 0, 1]), 3, bandwidth=0.5)
    assert series(block).steady_state(2)["y"] == pytest.approx(10)
    expected = output(series(Oversampled(Gain(13), 3, bandwidth=0.5)), np.eye(1, 40)[0])
    assert_allclose(series(block).linearise(2).impulse_response(40), expected, atol=1e-7)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda value: Held(IIR([value], [1, -0.5]), 3), "it.b[0]"),
        (lambda value: Held(pi_loop(value), 2), "it/c.kp"),
        (lambda value: Oversampled(series(a=LAG, b=Saturation(-1, value)), 2, 0.3), "it.b.upper"),
    ],
)
def test_what_is_wrapped_is_fitted_and_saved(make, name, tmp_path):
    fit = OutputError(series(it=make(0.4)), name).fit(U, output(series(it=make(0.6))))
    assert fit.parameters_[name] == pytest.approx(0.6)
    fit.model_.save(tmp_path / "fit.json")
    assert_allclose(output(load(tmp_path / "fit.json")), output(series(make(0.6))), atol=1e-6)


def test_a_held_graph_keeps_the_block_contract():
    assert check_block(Held(pi_loop(), 3)) is None
