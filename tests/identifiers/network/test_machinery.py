"""The parts of the state-space and network fits, each against something independent."""

from dataclasses import replace

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from blocktap.blocks import Affine, Network
from blocktap.graphs import Graph
from blocktap.identifiers.batch.network.assembly import Assembly
from blocktap.identifiers.batch.network.integrating import Increments
from blocktap.identifiers.batch.network.linear import LinearSearch
from blocktap.identifiers.batch.network.model import Realisation
from blocktap.identifiers.batch.network.problem import RealisationProblem
from blocktap.identifiers.batch.network.race import Race
from blocktap.identifiers.batch.network.subspace import acts_at_once
from blocktap.identifiers.batch.network.training_set import FOLDS, TrainingSet


def random_model(random, states=3, inputs=2, outputs=2, curves=4, records=2):
    matrix = 0.3 * random.normal(size=(states + outputs + curves, states + inputs + 1 + curves))
    matrix[states + outputs :, states + inputs + 1 :] = 0
    return Realisation(matrix, random.normal(size=(records, states)), inputs, outputs, True)


def by_the_equations(block, u):
    a, c, b = np.split(block.offsets, np.cumsum([len(block.A), block.outputs]))
    x, y = np.zeros(len(block.A)), []
    for v in u:
        z = block.F @ x + block.G @ v + b
        w = z / np.sqrt(1 + z**2)
        y.append(block.C @ x + block.D @ v + block.H @ w + c)
        x = block.A @ x + block.B @ v + block.E @ w + a
    return np.array(y)


def simulated(graph, u):
    return np.column_stack(list(graph.simulate(u).values()))


def test_the_block_and_the_kernel_follow_the_equations():
    random = np.random.default_rng(0)
    model, u = random_model(random), random.normal(size=(60, 2))
    graph = Assembly([model], np.zeros(2), np.zeros(2, int)).graph(["a", "b"], ["c", "d"])
    expected = by_the_equations(graph["network"], u)
    assert_allclose(simulated(graph, u), expected, atol=1e-12)
    assert_allclose(model.run(u, np.zeros(3))[1], expected, atol=1e-12)


def test_a_network_with_no_direct_path_may_be_fed_back_and_stays_bounded():
    block = Network([[0.5]], [[1]], [[1]], [[0]], [[3, -2]], [[1], [0]], [[0], [1]], [[1, 0]], np.zeros(4))
    assert not block.feedthrough.any()
    assert np.isfinite(Graph((), "y").add("y", block, "y").simulate(samples=5)["y"]).all()
    assert np.abs(Graph("u", "y").add("y", block.replace(B=[[0]]), "u").simulate([1e300] * 50)["y"]).max() <= 11
    with pytest.raises(ValueError, match=r"E must have the shape \(1, 2\)"):
        block.replace(E=[[1]])


@pytest.mark.parametrize("noise_order", [0, 2])
def test_the_gradient_is_that_of_the_cost(noise_order):
    random = np.random.default_rng(1)
    model, lengths = random_model(random), (1101, 37)
    y = [np.cumsum(random.normal(size=(n, 2)), axis=0) for n in lengths]
    y[0][[5, 1023, 1024], [0, 1, 1]] = np.nan
    data = TrainingSet([random.normal(size=(n, 2)) for n in lengths], y)
    problem = RealisationProblem(model, np.abs(model.matrix), data)
    problem.whiteners, problem.ridge = data.whiteners(data.errors(model), noise_order), 0.5
    problem.radius, values = model.radius, 0.1 * random.normal(size=problem.size)
    equations = problem.linearised(values)
    slopes = [(problem.cost(values + step) - problem.cost(values - step)) / 2e-6 for step in 1e-6 * np.eye(len(values))]
    assert_allclose(equations.energy, problem.cost(values))
    assert_allclose(-2 * equations.moment, slopes, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("curves", [0, 4])
def test_other_units_give_the_same_output_and_rest_at_the_operating_point(curves):
    random = np.random.default_rng(2)
    members = [random_model(random, curves=curves) for _ in range(3 if curves else 1)]
    assembly = Assembly(members, np.zeros(2), np.array([0, 2]))
    assembly = assembly if curves else assembly.balanced(np.ones(2))
    before, after, rest = [Affine(1e-3, -2), Affine(50, 1)], [Affine(1e4, 7), Affine(0.1, -3)], np.array([2100, 0.0])
    names, u = (["a", "linear"], ["c", "d"]), random.normal(size=(200, 2))
    graph = Assembly.of(assembly.graph(*names)).in_units(before, after, 3, rest).graph(*names)
    raw = np.column_stack([each.inverse()(column) for each, column in zip(before, u.T, strict=True)])
    expected = np.median([it.run(np.c_[u[2:, 0], u[:-2, 1]], np.zeros(3))[1] for it in members], axis=0)
    standard = (simulated(graph, raw) - [7, -3]) / [1e4, 0.1]
    assert_allclose(standard[-50:], expected[-53:-3], atol=1e-7)
    assert np.ptp(simulated(graph, np.tile(rest, (50, 1))) / [1e4, 0.1], axis=0).max() < 1e-2


def test_folds_and_excerpts():
    data = TrainingSet([np.arange(100_000.0)[:, None]], [np.ones((100_000, 1))])
    assert_array_equal(sum(data.held_out(fold).astype(int) for fold in range(FOLDS))[50:], 1)
    excerpt = data.excerpt(5000)
    assert 4500 < excerpt.samples < 5500
    assert all((np.diff(u[:, 0]) == 1).all() for u, _ in excerpt.records())


def test_the_linear_search_finds_light_damping_in_periodic_records_that_start_in_motion():
    random = np.random.default_rng(3)
    poles = np.array([0.995, 0.99, 0.98, 0.99, 0.97]) * np.exp(1j * np.array([0.2, 0.5, 0.55, 1.3, 2.0]))
    gains, u = random.normal(size=(2, 5, 2)) + 1j, np.tile(random.normal(size=(1024, 2)), (5, 1))
    y = np.stack([signal.lfilter([0, 1], [1, -pole], u @ b) for pole, b in zip(poles, gains[0], strict=True)], 1)
    y = (y @ gains[1]).real[-2048:]
    y = y / y.std(axis=0) + 0.01 * random.normal(size=y.shape)
    model = LinearSearch(TrainingSet([u[-2048:]], [y])).best()
    found = np.linalg.eigvals(model.A)
    assert (model.states, model.is_direct) == (10, False)
    assert np.abs(found - poles[:, np.newaxis]).min(axis=1).max() < 1e-4


def test_drift_becomes_neither_a_mode_nor_a_network():
    random = np.random.default_rng(4)
    u = np.repeat(random.normal(size=(150, 1)), 4, axis=0)
    clean = signal.lfilter([0, 0.2], [1, -0.8], u, axis=0)
    y = clean + signal.lfilter([0.04], [1, -0.995], random.normal(size=u.shape), axis=0)
    linear = LinearSearch(TrainingSet([u], [y]))
    assert np.std(linear.best().run(u, np.zeros(linear.best().states))[1] - clean) < 0.05
    assert not Race(linear).is_promising


def test_increments_are_summed_again():
    random = np.random.default_rng(5)
    u = random.normal(size=(500, 1))
    speed = signal.lfilter([0, 0.1], [1, -0.9], u, axis=0)
    records = TrainingSet([u], [np.c_[np.cumsum(speed + 0.02) / 10 + 3, speed]])
    increments = Increments(records, np.array([True, False]))
    model = increments.summed(LinearSearch(increments.data, lasting=False).best())
    assert np.abs(records.errors(model)).max() < 1e-3
    assert model.radius < 1


def test_the_result_does_not_depend_on_the_number_of_threads(monkeypatch):
    random = np.random.default_rng(6)
    u = random.normal(size=(150, 1))
    plant = replace(random_model(random, 2, 1, 1, 2, 1), is_direct=False)
    data, results = TrainingSet([u], [plant.run(3 * u, np.zeros(2))[1]]), []
    for threads in 1, 3:
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        results.append([member.matrix.tolist() for member in Race(LinearSearch(data)).run().members])
    assert results[0] == results[1]


@pytest.mark.parametrize("delay", [0, 1])
def test_gaps_do_not_make_an_input_act_at_once(delay):
    random = np.random.default_rng(0)
    u = 1.0 * (random.random(3000) < 0.03)
    y = signal.lfilter(np.eye(2)[delay], [1, -0.95], u) + 0.01 * random.normal(size=3000)
    y[random.random(3000) < 0.7] = np.nan
    assert acts_at_once(TrainingSet([u[:, None]], [y[:, None]])) == (delay == 0)


def test_a_network_that_is_too_small_gives_way_to_the_linear_model(monkeypatch):
    u = np.random.default_rng(0).normal(size=(600, 1))
    y = signal.lfilter(*signal.cheby1(6, 3, 0.5), u, axis=0) + 0.003 * np.random.default_rng(1).normal(size=(600, 1))
    monkeypatch.setattr(Race, "_is_affordable", lambda self, order: order.predictor.states == 1)
    data = TrainingSet([u], [y])
    (network,) = Race(LinearSearch(data)).run_in_any_case().members
    assert network.curves and data.errors(network).std() < 0.004
