"""A block that is defined in seconds learns the sample time from the graph that holds it."""

import pickle

import numpy as np
import pytest

from blocktap.blocks import Block, Drift
from blocktap.graphs import load, register, series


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
        (series(series(PerSecond(2), sample_rate=4), PerSecond(3)), 1.5),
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
