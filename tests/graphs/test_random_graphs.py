import numpy as np
import pytest
from numpy.testing import assert_allclose
from random_graphs import graph_of, interpret, random_entries

from blocktap.blocks import FIR, IIR, Envelope, Polynomial, Rapp, Saleh, StateSpace, Static, Sum
from blocktap.graphs import Graph, feedback, series
from blocktap.graphs.derivatives.parameters import select, with_values
from blocktap.graphs.derivatives.sensitivity import Sensitivities

U = np.random.default_rng(0).uniform(-1, 1, 40_000)


@pytest.mark.parametrize("seed", range(40))
def test_any_order_nesting_and_chunking_matches_the_interpreter(seed):
    entries, u = random_entries(seed), U[:60]
    expected = interpret(entries, u)
    shuffled = graph_of(entries, [str(name) for name in np.random.default_rng(seed).permutation(list(entries))])
    nested = Graph("x", [f"inner/{name}" for name in entries]).add("inner", shuffled, "x")
    stream, pushes = nested.stream(), []
    for chunk in np.split(u, [1, 1, 7, 40]):  # a stream compiles, so most seeds go on from a state
        state = pushes[-1].state if pushes else None
        pushes.append(stream.push(chunk) if seed < 4 else nested.simulate(chunk, state=state))
    run = graph_of(entries).simulate(u)
    for name in entries:
        assert_allclose(run[name], expected[name], atol=1e-11)
        assert_allclose(np.concatenate([push[f"inner/{name}"] for push in pushes]), expected[name], atol=1e-11)


@pytest.mark.parametrize("seed", range(8))
def test_interpreted_tabled_and_unrolled_loops_agree(seed):
    graph = graph_of(random_entries(seed, 10))
    short, medium, long = (graph.simulate(U[:samples]) for samples in (200, 10_000, 40_000))
    for name in graph.outputs:
        assert_allclose(medium[name][:200], short[name], atol=1e-13)
        assert_allclose(long[name][:10_000], medium[name], atol=1e-13)


def assert_exact_sensitivities(graph, u):
    parameters = select(graph)
    model = Sensitivities(graph, parameters, "all", np.iscomplexobj(u))
    values = np.array([p.value for p in parameters] + [0.05] * len(model.states))
    jacobian = np.zeros((len(graph.outputs), len(values), len(u)), complex)
    for chunks in model.chunks(values, [u], len(u)):
        for output, chunk in zip(jacobian, chunks, strict=True):
            output[chunk.columns, chunk.start : chunk.start + len(chunk.signal)] = chunk.rows

    def simulate(at):
        moved = with_values(graph, parameters, at[: len(parameters)])
        return np.array(list(moved.simulate(u, state=model.starting_state(at)).values()))

    for direction in np.random.default_rng(1).standard_normal((3, len(values))):
        difference = (simulate(values + 1e-6 * direction) - simulate(values - 1e-6 * direction)) / 2e-6
        assert_allclose(np.einsum("ojk,j->ok", jacobian, direction), difference, atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_sensitivities_match_finite_differences(seed):
    assert_exact_sensitivities(graph_of(random_entries(seed, smooth=True)), U[:2500])


@pytest.mark.thorough
def test_complex_sensitivities_inside_and_outside_loops():
    loop = feedback(series(IIR([0, 0.3j], [1, -0.2 + 0.1j]), Rapp()), Static(lambda x: 0.3 * x.conjugate()))
    graph = series(FIR([1, 0.2j]), Envelope(Polynomial([1, 0.1j])), loop, Saleh(), FIR([1, 0.5]))
    assert_exact_sensitivities(graph, U[:300] + 1j * U[300:600])


def test_sensitivities_of_several_ports_in_a_loop():
    graph = Graph("u", ["s/0", "s/1"]).add("e", Sum("+-"), "u", "s/1")
    plant = StateSpace([[0.5, 0.1], [-0.2, 0.3]], [[1, 0], [0.5, 1]], [[1, 2], [0.3, 0.1]], [[1, 0.5], [0, 0]])
    assert_exact_sensitivities(graph.add("s", plant, "e", "u"), U[:200])
