"""A block that is defined in seconds learns the sample time from the graph that holds it."""

import pickle

import control
import numpy as np
import pytest
from scipy import signal

from blocktap.blocks import Block, Drift, Tanh, from_system
from blocktap.graphs import feedback, load, register, series


@register
class PerSecond(Block):
    gain: float

    def constants(self):
        return np.array([self.seconds_per_sample])

    @staticmethod
    def output(p, s, x):
        return p[0] * p[1] * x


def last(graph):
    return graph.simulate(np.ones(4))["y"][-1]


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        (series(PerSecond(2)), 2),
        (series(PerSecond(2), sample_rate=4), 0.5),
        (series(series(series(PerSecond(2))), sample_rate=4), 0.5),
        (series(series(PerSecond(2), sample_rate=4), PerSecond(3)), 0.375),
        (series(PerSecond(2).clocked(10)), 2),
        (series(Drift(PerSecond(1), PerSecond(2), 0, 2), sample_rate=4), 0.5),
        (series(a=PerSecond(1), sample_rate=4).with_blocks({"a": PerSecond(2)}), 0.5),
        (series(a=PerSecond(1), sample_rate=4).switch("a", PerSecond(2), 2), 0.5),
        (series(series(a=PerSecond(1)).switch("a", PerSecond(2), 2), sample_rate=4), 0.5),
        (series(b=series(a=PerSecond(1), sample_rate=4)).switch("b/a", PerSecond(2), 2), 0.5),
    ],
)
def test_a_block_runs_on_its_graphs_clock_however_the_graph_was_made(graph, expected, tmp_path):
    graph.save(tmp_path / "graph.json")
    for twin in (graph, pickle.loads(pickle.dumps(graph)), load(tmp_path / "graph.json")):
        assert twin == graph
        assert last(twin) == expected


def test_a_rate_that_is_set_later_reaches_nested_blocks_and_no_copy():
    graph = series(b=series(a=PerSecond(2)), sample_rate=2)
    before = graph.copy()
    assert last(graph) == 1
    graph.sample_rate = 8
    assert (last(graph), last(before)) == (0.25, 1)
    assert graph["b/a"] == PerSecond(2)
    assert graph["b/a"].replace(gain=1).seconds_per_sample == 1 / 8


def timed(rate):
    """Each kind of thing that is right at one sample rate only."""
    lag = signal.lti([1], [1, 1])
    return [
        signal.dlti([1], [1, -0.5], dt=1 / rate),
        control.ss(0.5, 1, 1, 0, 1 / rate),
        series(Tanh(), sample_rate=rate),
        series(series(control.tf([1], [1, -0.5], 1 / rate))),
        pickle.loads(pickle.dumps(from_system(lag, rate))),
        feedback(lag, Tanh(), sample_rate=rate).linearise(),
    ]


@pytest.mark.parametrize("kind", range(6))
def test_a_graph_takes_the_rate_of_its_first_timed_block_and_refuses_another(kind):
    graph = series(a=PerSecond(1), first=timed(10)[kind])
    assert (graph.sample_rate, graph["a"].seconds_per_sample) == (10, 0.1)
    for same, other in zip(timed(10), timed(3), strict=True):
        assert graph.copy().add("second", same, "first").sample_rate == 10
        with pytest.raises(ValueError, match="'second' is sampled at 3, but 'first' at 10"):
            graph.add("second", other, "first")
        with pytest.raises(ValueError, match="'a' is sampled at 3, but the graph at 10"):
            series(a=Tanh(), sample_rate=10).with_blocks({"a": other})


def test_a_discretised_system_does_not_follow_its_graph_to_another_rate():
    graph = series(lag=signal.lti([1], [1, 1]), sample_rate=10)
    with pytest.raises(ValueError, match="sampled at 10"):
        graph.sample_rate = 20
    assert graph.sample_rate == 10
    assert series(graph["lag"].replace(), sample_rate=20).sample_rate == 20


def test_a_linear_model_has_its_graphs_sample_time():
    for build in (series, feedback):
        linear = build(signal.lti([1], [1, 1]), Tanh(), sample_rate=8).linearise(0.1)
        assert linear.to_scipy().dt == linear.to_control().dt == 0.125
    assert series(Tanh()).linearise().to_scipy().dt is True


def test_the_usual_words_for_time_are_free_for_a_users_fields():
    class Timed(Block):
        period: float
        sample_rate: float
        sample_time: float

        @staticmethod
        def output(p, s, x):
            return p[0] * p[1] * p[2] * x

    assert series(Timed(0.5, 2, 3), sample_rate=4).steady_state(1)["y"] == 3
