"""Blocks that add nothing, put beside a model's own.

The output's derivatives by a probe's parameters are the errors that a fault in the block beside it would make,
wherever in the graph that block lies.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...blocks import Block, Delay, Envelope, Gain, Offset, Spline, Sum
from ...blocks.arrays import Array, is_complex
from ...blocks.memoryless import Memoryless
from ...graphs import Graph
from ...graphs.derivatives.parameters import Parameter, of_block
from ..curves.bases import knots_over
from .gradients import Linear, static_gradients


def input_tap(model: Any, name: str) -> str:
    """A tap that carries the first input of the block `name`."""
    netlist = model.plan().netlist
    wire = netlist.sources[name][0]
    return str(next(tap for tap, carried in netlist.taps.items() if carried == wire))


def is_curve(block: Any) -> bool:
    """Whether a block is a static function of one signal."""
    return isinstance(block, Memoryless) and block.inputs == 1


def is_filter(block: Any) -> bool:
    """Whether a block has a frequency response."""
    return isinstance(block, Linear)


def curves_of(model: Graph) -> dict[str, str]:
    """The tap that feeds each of a model's nonlinear curves, by the curve's path."""
    bent = (path for path, block in model.blocks.items() if is_curve(block) and not isinstance(block, Gain | Offset))
    return {path: input_tap(model, path) for path in bent}


def spread_knots(x: Array, count: int) -> Array:
    """The `knots_over` x or, if it is complex, over its amplitude; only one if that is constant."""
    x = np.abs(x) if is_complex(x) else x
    return np.unique(knots_over(x, count - 1) if np.ptp(x) else x[:1])


def curve_probe(x: Array, count: int, dtype: type = float) -> Block | None:
    """A spline of zeros, with `count` knots over the signal x; None if that is constant."""
    if len(knots := spread_knots(x, count)) < count:
        return None
    curve = Spline(knots, np.zeros(count + 2, dtype))
    return Envelope(curve) if is_complex(x) else curve


def outside_feedback(model: Graph) -> list[str]:
    """The blocks that can have a probe. In a loop, one would have to be compiled."""
    return [path for path in model.blocks if path not in model.plan().looped]


class Probed:
    """A model with probes beside the blocks at some paths. A probe may act after one of the `delays`.

    Attributes:
        graph: The model with its probes.
        parameters: The given parameters, as that graph names them, and then the probes'.
        columns: For each path, the places of its probe's parameters among those.
    """

    def __init__(
        self,
        model: Graph,
        parameters: Sequence[Parameter],
        probes: Mapping[str, Block],
        delays: Mapping[str, int] = {},
    ) -> None:
        self.probes, self.columns, pairs = probes, dict[str, list[int]](), dict[str, Graph]()
        for path, probe in probes.items():
            pairs[path] = pair = Graph("u", {"y": "sum"}).add("own", model[path], "u")
            if delays.get(path):
                pair.add("late", Delay(delays[path]), "u")
            pair.add("probe", probe, "late" if delays.get(path) else "u").add("sum", Sum("++"), "own", "probe")
        self.graph = model.with_blocks(pairs) if probes else model
        self.parameters = [p._replace(path=f"{p.path}/own") if p.path in probes else p for p in parameters]
        for path, probe in probes.items():
            names = (name for name in probe.named_parameters() if name not in probe.held)
            added = of_block(self.graph, f"{path}/probe", names)
            self.columns[path] = list(range(len(self.parameters), len(self.parameters) + len(added)))
            self.parameters += added

    def curve_gradients(self, path: str, x: Array) -> Array:
        """The derivatives at x of the curve that probes `path`, with a row for each of its parameters."""
        probe: Any = self.probes[path]
        return static_gradients(probe, [self.parameters[i] for i in self.columns[path]], x)[1]

    def values(self) -> Array:
        """The values of `parameters`."""
        return np.array([parameter.value for parameter in self.parameters])
