"""Models with several inputs or outputs: a curve for each channel, around a matrix of filters."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...blocks import Affine, Constant, Curve, Offset, Sum
from ...graphs import Graph
from ..core.normalisation import Filter, curve_gain, scaled, signed_gain, static_gain
from .frame import Frame
from .orders import delayed


class Parts(NamedTuple):
    """The blocks of a model by channel number. A filter's key is (output, input)."""

    first: dict[int, Curve]
    filters: dict[tuple[int, int], Filter]
    last: dict[int, Curve]
    levels: dict[int, float]
    """What is added to the outputs."""
    centres: Sequence[float] = ()
    """What is taken from the inputs."""


class Layout:
    """The wiring of one structure, with blocks named "linear_flow_level", "static_flow" and so on."""

    def __init__(self, structure: str, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self.structure, self.inputs, self.outputs = structure, inputs, outputs
        self._name(*([re.sub(r"\W+", "_", name).strip("_") for name in side] for side in (inputs, outputs)))
        every = [*self.filters.values(), *self.first, *self.last, *self.centres, *self.levels, *self.sums]
        if len({*every, *inputs, *outputs}) < len(every) + len(inputs) + len(outputs):
            self._name([f"in{i + 1}" for i in range(len(inputs))], [f"out{j + 1}" for j in range(len(outputs))])

    def _name(self, inputs: list[str], outputs: list[str]) -> None:
        first, last = ("static1", "static2") if self.structure == "nln" else ("static", "static")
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

        taps, ends = {}, {}
        for i in sorted({i for _, i in parts.filters}):
            centred = after(self.inputs[i], self.centres[i], Offset(-parts.centres[i]) if parts.centres else None)
            taps[i] = after(centred, self.first[i], parts.first.get(i))
        for j, output in enumerate(self.outputs):
            row = [after(taps[i], self.filters[j, i], block) for (k, i), block in parts.filters.items() if k == j]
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

    def parts(self, graph: Graph) -> Parts:
        """The blocks of a model that the search holds, which has no input offsets."""
        filters = {pair: graph[name] for pair, name in self.filters.items() if name in graph}
        first, last, levels = (
            {number: graph[name] for number, name in enumerate(names) if name in graph}
            for names in (self.first, self.last, self.levels)
        )
        return Parts(first, filters, last, {j: block.parameter_values()[0] for j, block in levels.items()})


def in_units(parts: Parts, frame: Frame) -> Parts:
    """The model in the user's units, under the rules of `identifiers.normalisation`."""
    centres = frame.u.mean(axis=1).tolist()
    first, carried = {}, {}  # `carried` maps the new model's signals to the given one's
    for i, (u, before) in enumerate(zip(frame.u, frame.before, strict=True)):
        carried[i] = inner = Affine(before.gain, before(centres[i]))
        if curve := parts.first.get(i):
            carried[i] = Affine(curve_gain(u, curve(before(u))), curve(inner.shift))
            first[i] = curve.transformed(inner, carried[i].inverse())
    filters, last, levels = {}, {}, {}
    for j, after in enumerate(frame.after):
        row = {i: block for (k, i), block in parts.filters.items() if k == j}
        rest, gain = sum(carried[i].shift * static_gain(block) for i, block in row.items()), after.gain
        if row and (curve := parts.last.get(j)):
            gains = np.array([carried[i].gain * signed_gain(block) for i, block in row.items()])
            size = np.hypot.reduce(np.abs(gains)) * np.sign(gains[0])
            last[j] = curve.transformed(Affine(size, rest), Affine(after.gain, -after.gain * curve(rest)))
            rest, gain = curve(rest), 1 / size
        levels[j] = after(rest + parts.levels.get(j, 0.0))
        for i, block in row.items():
            filters[j, i] = delayed(scaled(block, gain * carried[i].gain), block.delay + frame.shift)
    return Parts(first, filters, last, levels, centres)
