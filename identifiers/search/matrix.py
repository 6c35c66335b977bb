"""Models with a curve for each channel around a matrix of filters. One input and one output are the smallest case."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...blocks import Affine, Constant, Offset, Sum
from ...graphs import Graph
from ..core.filters import Filter, Integrating, delayed, scaled, signed_gain, static_gain, with_integrator_apart
from ..core.normalisation import curve_gain
from .frame import Units


class Parts(NamedTuple):
    """The blocks of a model by channel number. A filter's key is (output, input)."""

    first: dict[int, Any]
    filters: dict[tuple[int, int], Filter]
    last: dict[int, Any]
    levels: dict[int, Any]
    """What is added to the outputs."""
    centres: Mapping[int, float] = {}
    """What is taken from the inputs."""
    balances: Mapping[tuple[int, int], float] = {}
    """What is taken from the input of a filter that integrates."""


class Layout:
    """The wiring, with blocks named "linear_flow_level", "static_flow" and so on, or plainly "linear" and "static"."""

    def __init__(self, first: str, last: str, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self.inputs, self.outputs, self._stems = inputs, outputs, (first, last)
        if len(inputs) == len(outputs) == 1:
            self.inputs, self.outputs, self.filters, self.first, self.last = (
                ["u"],
                ["y"],
                {(0, 0): "linear"},
                [first],
                [last],
            )
            self.centres, self.levels, self.sums = ["input_offset"], ["output_offset"], ["sum"]
            return
        self._name(*([re.sub(r"\W+", "_", name).strip("_") for name in side] for side in (inputs, outputs)))
        every = [*self.filters.values(), *self.first, *self.last, *self.centres, *self.levels, *self.sums]
        if len({*every, *inputs, *outputs}) < len(every) + len(inputs) + len(outputs):
            self._name([f"in{i + 1}" for i in range(len(inputs))], [f"out{j + 1}" for j in range(len(outputs))])

    def _name(self, inputs: list[str], outputs: list[str]) -> None:
        first, last = self._stems
        self.filters = {(j, i): f"linear_{u}_{y}" for j, y in enumerate(outputs) for i, u in enumerate(inputs)}
        self.first, self.centres = ([f"{stem}_{u}" for u in inputs] for stem in (first, "offset"))
        self.last, self.levels, self.sums = ([f"{stem}_{y}" for y in outputs] for stem in (last, "offset", "sum"))

    def graph(self, parts: Parts) -> Graph:
        """The model. An input that feeds no filter is left unconnected."""
        wiring: dict[str, tuple[Any, ...]] = {}

        def after(tap: str, name: str, block: Any) -> str:
            if block is not None:
                wiring[name] = block, tap
            return tap if block is None else name

        def less(tap: str, name: str, level: float | None) -> str:
            return after(tap, name, None if level is None else Offset(-level))

        def filtered(pair: tuple[int, int]) -> str:
            tap = less(taps[pair[1]], f"balance_{self.filters[pair]}", parts.balances.get(pair))
            return after(tap, self.filters[pair], parts.filters[pair])

        taps, ends = {}, {}
        for i in sorted({i for _, i in parts.filters}):
            centred = less(self.inputs[i], self.centres[i], parts.centres.get(i))
            taps[i] = after(centred, self.first[i], parts.first.get(i))
        for j, output in enumerate(self.outputs):
            row = [filtered(pair) for pair in sorted(parts.filters) if pair[0] == j]
            if not row:
                wiring[self.levels[j]], ends[output] = (Constant(parts.levels.get(j, 0.0)),), self.levels[j]
                continue
            if len(row) > 1:
                wiring[self.sums[j]] = Sum("+" * len(row)), *row
            bent = after(self.sums[j] if len(row) > 1 else row[0], self.last[j], parts.last.get(j))
            ends[output] = after(bent, self.levels[j], Offset(parts.levels[j]) if j in parts.levels else None)
        graph = Graph(self.inputs, ends)
        for name, arguments in wiring.items():
            graph.add(name, *arguments)
        return graph

    def parts(self, graph: Graph, first: bool, last: bool) -> Parts:
        """The blocks of a model that has curves at its inputs if `first`, and at its outputs if `last`."""

        def blocks(names: Sequence[str]) -> dict[int, Any]:
            return {number: graph[name] for number, name in enumerate(names) if name in graph}

        return Parts(
            blocks(self.first) if first else {},
            {pair: graph[name] for pair, name in self.filters.items() if name in graph},
            blocks(self.last) if last else {},
            {j: block.parameter_values()[0] for j, block in blocks(self.levels).items()},
            {i: -block.offset for i, block in blocks(self.centres).items()},
        )


def in_units(parts: Parts, units: Units) -> Parts:
    """A model of several channels for other signals, under the rules of `core.normalisation`."""
    centres = dict(enumerate(units.operating_point.tolist()))
    first, carried = {}, {}  # `carried` maps the new model's signals to the given one's
    for i, (u, before) in enumerate(zip(units.u, units.before, strict=True)):
        before = Affine(before.gain, before.shift - parts.centres.get(i, 0.0))
        carried[i] = inner = Affine(before.gain, before(centres[i]))
        if curve := parts.first.get(i):
            carried[i] = Affine(curve_gain(u, curve(before(u))), curve(inner.shift))
            first[i] = curve.transformed(inner, carried[i].inverse())
    filters, last, levels, balances = {}, {}, {}, {}
    for j, after in enumerate(units.after):
        row = {i: with_integrator_apart(block) for (k, i), block in parts.filters.items() if k == j}
        rest, gain = 0.0, after.gain
        for i, block in row.items():
            rest += block.level if isinstance(block, Integrating) else carried[i].shift * static_gain(block)
            if isinstance(block, Integrating) and not np.isclose(block.balance, carried[i].shift, 0, 1e-12):
                balances[j, i] = carried[i].inverse()(block.balance)
        if row and (curve := parts.last.get(j)):
            gains = np.array([carried[i].gain * signed_gain(block) for i, block in row.items()])
            size = np.hypot.reduce(np.abs(gains)) * np.sign(gains[0])
            last[j] = curve.transformed(Affine(size, rest), Affine(after.gain, -after.gain * curve(rest)))
            rest, gain = curve(rest), 1 / size
        levels[j] = after(rest + parts.levels.get(j, 0.0))
        for i, block in row.items():
            block = block.multiplied_out() if isinstance(block, Integrating) else block
            filters[j, i] = delayed(scaled(block, gain * carried[i].gain), block.delay + units.delay)
    return Parts(first, filters, last, levels, centres, balances)
