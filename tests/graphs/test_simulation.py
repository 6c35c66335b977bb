import itertools
import math
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, stats

from blocktap import blocks as B
from blocktap.blocks import FIR, IIR, Delay, Gain, GaussianNoise, Polynomial, Static, Sum, Tanh, white
from blocktap.graphs import Graph, feedback, hammerstein, nln, parallel, series, wiener

U = white(50_000, seed=0)
IMPULSE = [1, 0, 0, 0]
LENGTHS = [100, 10_000, 50_000]  # interpreted, tabled and unrolled loops


@pytest.mark.parametrize("order", list(itertools.permutations([("y", Delay(1), "e"), ("e", Sum("++"), "u", "y")])))
def test_an_accumulator_in_any_order(order):
    graph = Graph("u", "y")
    for entry in order:
        graph.add(*entry)
    assert graph.simulate(IMPULSE)["y"].tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("samples", LENGTHS)
@pytest.mark.parametrize(("zeros", "poles"), [(0, 1), (3, 3), (40, 2), (2, 20), (700, 0)])
@pytest.mark.parametrize("unit", [1, 1j])
def test_filters_match_lfilter(samples, zeros, poles, unit):
    b, a = np.r_[0, U[: zeros + 1]] * unit, np.r_[2, U[:poles] / (1 + poles)]
    assert_allclose(series(IIR(b, a)).simulate(U[:samples])["y"], signal.lfilter(b, a, U[:samples]), atol=1e-11)


def test_nothing_is_truncated_or_dropped():
    assert series(IIR([1], [2, -1])).simulate(np.array(IMPULSE))["y"].tolist() == [0.5, 0.25, 0.125, 0.0625]
    assert series(IIR([1], [1, -0.5])).simulate([1j, 0, 0])["y"].tolist() == [1j, 0.5j, 0.25j]
    assert series(FIR([1e-15, 2e-15, 1e-15])).simulate(IMPULSE)["y"].tolist() == [1e-15, 2e-15, 1e-15, 0]
    stream = series(FIR([1, 1])).stream()
    assert [stream.push([x])["y"][0] for x in (1, 1j, 0)] == [1, 1 + 1j, 1j]


@pytest.mark.parametrize("samples", LENGTHS)
def test_a_user_function_may_turn_a_loop_complex(samples):
    y = feedback(Delay(1), Static(lambda x: 0.5j * x)).simulate(U[:samples])["y"]
    assert_allclose(y, signal.lfilter([0, 1], [1, 0.5j], U[:samples]), atol=1e-12)


@pytest.mark.parametrize("samples", LENGTHS)
@pytest.mark.parametrize("function", [np.tanh, math.tanh, lambda x: np.where(x > 9, 1.0, np.tanh(x)), stats.norm.cdf])
def test_any_function_works_inside_and_outside_loops(function, samples):
    u = U[: min(samples, 300) if function == stats.norm.cdf else samples]
    run = feedback(series(Static(function), Delay(1))).simulate(u, taps="error")
    assert_allclose(run["y"][1:], series(function).simulate(run["error"])["y"][:-1], atol=1e-14)


@pytest.mark.parametrize("samples", LENGTHS)
def test_a_function_sees_each_sample_once(samples):
    seen = []

    def counting(x):
        seen.extend(np.ravel(x))
        return 0.5 * x

    for graph in (series(counting), feedback(Delay(1), counting)):
        seen.clear()
        graph.simulate(U[:samples])
        assert len(seen) == samples


GAIN = 0.5


def test_a_changed_global_is_seen_by_compiled_code(monkeypatch):
    graph = feedback(Delay(1), lambda x: GAIN * x)
    graph.simulate(U)
    monkeypatch.setitem(globals(), "GAIN", -0.25)
    assert_allclose(graph.simulate(U)["y"], signal.lfilter([0, 1], [1, -0.25], U), atol=1e-12)


def test_a_long_delay_in_a_loop():
    expected = signal.lfilter(np.r_[np.zeros(300), 1], np.r_[1, np.zeros(299), 0.5], U)
    assert_allclose(feedback(Delay(300), Gain(0.5)).simulate(U)["y"], expected, atol=1e-12)


def test_a_loop_of_many_blocks():
    graph = feedback(series(Delay(1), *[Gain(0.99)] * 300))
    assert_allclose(graph.simulate(U)["y"], signal.lfilter([0, 0.99**300], [1, 0.99**300], U), atol=1e-12)


def test_an_algebraic_loop_is_refused_with_its_cycle():
    with pytest.raises(ValueError, match=r"error -> forward -> backward -> error.*Delay"):
        feedback(IIR([1], [1, -0.5]), GaussianNoise()).simulate(U)
    with pytest.raises(ValueError, match="algebraic loop"):
        Graph("u", "y").add("y", series(), "y").simulate(U)


def test_nesting_adds_no_delay():
    inner = Graph("x", ["now", "late"]).add("now", Gain(2), "x").add("late", Delay(1), "x")
    graph = Graph("u", {"y": "inner/now"}).add("e", Sum("++"), "u", "inner/late").add("inner", inner, "e")
    assert graph.simulate(IMPULSE)["y"].tolist() == [2, 2, 2, 2]


@pytest.mark.parametrize("samples", LENGTHS)
def test_divergence_names_the_first_block_and_sample(samples):
    loop = feedback(Delay(1), Polynomial([0, 0, 1]), sign=1)
    with pytest.raises(ValueError, match="block 'block1/backward' became NaN or infinite at sample 10:"):
        series(loop, Tanh()).simulate(np.r_[2.0, np.zeros(samples)])


def test_the_earliest_fault_is_named_even_downstream():
    with pytest.raises(ValueError, match="'second' became NaN or infinite at sample 1:"):
        series(first=np.sqrt, second=np.log).simulate([1, 0, 1, -1])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g: g.simulate(U, taps=["lineer"]), "unknown tap 'lineer'; did you mean 'linear'"),
        (lambda g: g.add("z", Gain(1), "statik").simulate(U), "block 'z' names the unknown tap 'statik'"),
        (lambda g: g.add("static", Gain(1), "u"), "duplicate name 'static'"),
        (lambda g: g.add("z", Sum("+-"), "u"), "'z', a Sum, takes 2 inputs, but got 1"),
        (lambda g: g.add("z", Tanh, "u"), "must be a block"),
        (lambda g: g.simulate([0, np.nan]), "'u' is NaN or masked at sample 1"),
        (lambda g: g.simulate([1j]), "'static' is for real signals"),
        (lambda g: g.simulate({"v": U}), "no input 'v'"),
        (lambda g: g.simulate(U)["linear"], "taps asked for"),
        (lambda g: g.simulate(U, state={"linear": [1, 2]}), "has 1 states, but state gives 2"),
        (lambda g: g.switch("linear", FIR([0, 1]), at=3), "feedthrough"),
        (lambda g: g.switch("linear", Gain(1), at=3), "one of its kind"),
    ],
)
def test_mistakes_are_refused_by_name(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(wiener(FIR([1, 2]), Tanh()))


def test_names_never_enter_generated_code():
    name = "x'); raise SystemExit #\n\""
    graph = Graph("u", [name]).add("e", Sum("+-"), "u", name).add(name, FIR([0, 0.5]), "e")
    assert_allclose(graph.simulate(U)[name], signal.lfilter([0, 0.5], [1, 0.5], U), atol=1e-12)


def test_several_inputs_by_name_position_or_column():
    graph = Graph(["a", "b"], "y").add("y", Sum("+-"), "a", "b")
    for given in ({"b": [1, 2], "a": [5, 5]}, [[5, 1], [5, 2]], pd.DataFrame({"b": [1, 2], "a": [5, 5]})):
        assert graph.simulate(given)["y"].tolist() == [4, 3]


def test_cascades_compute_what_they_say():
    u, h = U[:50], [1, 0.5]
    assert_allclose(hammerstein(Tanh(), FIR(h)).simulate(u)["y"], signal.lfilter(h, 1, np.tanh(u)))
    assert_allclose(nln(np.abs, FIR(h), np.sqrt).simulate(u)["y"], np.sqrt(signal.lfilter(h, 1, np.abs(u))))
    assert_allclose(parallel(Gain(2), np.sin).simulate(u)["y"], 2 * u + np.sin(u))


def noisy_loop():
    forward = series(IIR([0, 0.3], [1, -0.5]), B.DistributionNoise(stats.t(5)), Tanh())
    return series(feedback(forward), B.ColouredNoise(IIR([1], [1, -0.9])), B.Outliers(), FIR(U[:30]))


def test_a_pickled_stream_repeats_simulate_to_the_bit():
    expected = noisy_loop().simulate(U, seed=3)["y"]
    stream, pieces = noisy_loop().stream(seed=3), []
    for chunk in np.split(U, [1, 90, 90, 1500, 33_000]):
        pieces.append(stream.push(chunk)["y"])
        stream = pickle.loads(pickle.dumps(stream))
    assert_array_equal(np.concatenate(pieces), expected)


def test_a_run_goes_on_from_a_state():
    graph = noisy_loop().switch("block4", FIR([1, 2]), at=60)
    first = graph.simulate(U[:100], seed=1)
    second = graph.simulate(U[100:200], seed=1, state=first.state)
    assert_array_equal(np.r_[first["y"], second["y"]], graph.simulate(U[:200], seed=1)["y"])


def test_a_failed_push_changes_nothing():
    stream = series(FIR([1, 1]), np.sqrt).switch("block1", FIR([2, 2]), at=2).stream()
    stream.push([4])
    with pytest.raises(ValueError, match="sample 3"):
        stream.push([1, 1, -9])
    assert stream.push([5, 3])["y"].tolist() == [3, 4]


def test_a_stream_runs_in_constant_memory():
    stream = noisy_loop().stream(seed=0)
    stream.push(U)
    tracemalloc.start()
    sizes = [(stream.push(U), tracemalloc.get_traced_memory()[0])[1] for _ in range(40)]
    tracemalloc.stop()
    assert max(sizes[20:]) < max(sizes[:20]) + 100_000


def test_a_switched_filter_keeps_its_past():
    y = series(f=IIR([1, 1], [1, -0.5])).switch("f", IIR([2, 1, 1], [1, 0.5, 0.2]), at=20).simulate(U[:40])["y"]
    past = signal.lfiltic([2, 1, 1], [1, 0.5, 0.2], y[19::-1], U[19::-1])
    assert_allclose(y[:20], signal.lfilter([1, 1], [1, -0.5], U[:20]))
    assert_allclose(y[20:], signal.lfilter([2, 1, 1], [1, 0.5, 0.2], U[20:40], zi=past)[0])


@pytest.mark.parametrize("samples", LENGTHS)
def test_parameters_drift_in_a_straight_line(samples):
    y = series(B.Drift(FIR([1, 0]), FIR([3, 1]), 10, 60)).simulate(U[:samples])["y"]
    share = np.clip((np.arange(samples) - 10) / 50, 0, 1)
    assert_allclose(y, (1 + 2 * share) * U[:samples] + share * np.r_[0, U[: samples - 1]], atol=1e-12)


def test_noise_depends_on_the_seed_and_the_path_alone():
    source = Graph((), "n").add("n", GaussianNoise())
    twice = Graph((), ["a", "b"]).add("a", source).add("b", source).simulate(samples=5000, seed=0)
    rewired = Graph((), "a").add("other", GaussianNoise()).add("a", source).simulate(samples=5000, seed=0)
    assert_array_equal(twice["a"], rewired["a"])
    assert abs(np.corrcoef(twice["a"], twice["b"])[0, 1]) < 0.05
    assert not np.array_equal(*(source.simulate(samples=9)["n"] for _ in range(2)))


NOISES = [
    GaussianNoise(0.5),
    B.UniformNoise(2),
    B.Outliers(0.2, 3, one_sided=True),
    B.DistributionNoise(stats.laplace(scale=2)),
    B.ColouredNoise(IIR([1], [1, -0.7])),
]


@pytest.mark.parametrize("noise", NOISES, ids=lambda noise: type(noise).__name__)
def test_noise_has_its_stated_level_and_is_circular_on_complex_signals(noise):
    assert series(noise).simulate(0 * U, seed=0)["y"].std() == pytest.approx(noise.level, rel=0.03)
    y = series(noise).simulate(0j * U, seed=0)["y"]
    assert y.imag.std() == pytest.approx(noise.level / np.sqrt(2), rel=0.03)


@pytest.mark.parametrize("graph", [*(series(Gain(3), noise) for noise in NOISES), noisy_loop()])
def test_snr_is_set_for_a_given_input(graph):
    clean = graph.without_noise().simulate(U)["y"]
    noise = graph.with_snr(20, U).simulate(U, seed=5)["y"] - clean
    assert 10 * np.log10(clean.var() / noise.var()) == pytest.approx(20, abs=0.6)


def test_a_drift_from_no_limits_ends_at_its_limits():
    drift = B.Drift(B.Integrator(), B.Integrator(limits=(-2, 2)), 0, 4)
    assert series(drift).simulate(np.ones(6))["y"].tolist() == [0, 1, 2, 3, 2, 2]


def test_a_drifting_expansion_goes_on_from_its_state():
    first, last = B.KernelExpansion([0, 1], [1, 2]), B.KernelExpansion([0, 1], [2, 1])
    graph = series(B.Drift(first, last, 0, 20))
    y = graph.simulate(U[:1], state=graph.simulate(U[:10]).state)["y"]
    assert_allclose(y, (first(U[:1]) + last(U[:1])) / 2)


def test_a_graph_as_one_block_goes_on_from_its_state():
    graph = series(series(B.Integrator(initial=3)).as_block())
    assert graph.simulate([1, 1], state=graph.simulate([1, 1]).state)["y"].tolist() == [5, 6]


@pytest.mark.parametrize(
    ("graph", "message"),
    [(series(B.Outliers(0)), "probability 0"), (Graph("u", ()).add("n", GaussianNoise(), "u"), "no output")],
)
def test_an_snr_that_cannot_be_set_is_refused(graph, message):
    with pytest.raises(ValueError, match=message):
        graph.with_snr(10, U[:100])
