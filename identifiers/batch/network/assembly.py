"""Between realisations and the graphs that users get."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....blocks import Affine, Block, Delay, Median, Network, Offset, StateSpace
from ....blocks.arrays import Array
from ....graphs import Graph
from .model import LARGEST_RADIUS, Realisation

_SETTLING, _LONGEST_SETTLING, _FARTHEST_REST = 50, 100_000, 5.0
"""A network is given this many time constants to come to rest, and must do so within this many deviations."""

_INPUT_RELUCTANCE = 100
"""How much dearer a move of the operating point is than one of the states. Only an integrator makes it worth while."""


class Assembly(NamedTuple):
    """y = the median of the members' outputs, for the inputs less their `centres` and later by their `delays`."""

    members: list[Realisation]
    centres: Array
    delays: Array

    def in_units(self, before: Sequence[Affine], after: Sequence[Affine], delay: int, rest: Array) -> "Assembly":
        """after(this(before(u))), later by `delay`, and with the state 0 when u has stood at `rest`."""
        at_rest = np.array([each(value) for each, value in zip(before, rest, strict=True)]) - self.centres
        members = []
        for member in self.members:
            matrix = member.matrix.copy()
            matrix[:, member.one] += matrix[:, member.u] @ at_rest
            matrix[:, member.u] *= [each.gain for each in before]
            matrix[member.y] *= [[each.gain] for each in after]
            matrix[member.y, member.one] += [each.shift for each in after]
            members.append(replace(member, matrix=matrix))
        moved = Assembly([*map(_settled, members)], np.asarray(rest, float), self.delays + delay)
        return moved if members[0].curves else moved.balanced(np.array([1 / each.gain for each in before]))

    def balanced(self, scales: Array) -> "Assembly":
        """A linear model without an offset in its states' rows, as a `StateSpace` needs. `scales` are the inputs'."""
        (model,), reach = self.members, scales / _INPUT_RELUCTANCE
        rows = np.hstack([model.A - np.eye(model.states), model.matrix[model.x, model.u] * reach])
        moves = np.linalg.lstsq(rows, -model.matrix[model.x, model.one])[0]
        shift = moves[model.states :] * reach
        model = model.with_part(slice(None), model.one, model.matrix[:, model.one] + model.matrix[:, model.u] @ shift)
        return Assembly(
            [model.in_coordinates(np.eye(model.states), moves[: model.states])], self.centres + shift, self.delays
        )

    def graph(self, inputs: Sequence[str], outputs: Sequence[str]) -> Graph:
        """The block "linear" if there are no curves, and otherwise "network", or the median of "network1" and so on."""
        wiring: dict[str, tuple[Block | str, ...]] = {}

        def add(name: str, block: Block, *sources: str) -> str:
            while name in wiring or name in inputs or name in outputs:
                name += "_"
            wiring[name] = block, *sources
            return name

        def of(stem: str, side: Sequence[str], number: int) -> str:
            return stem if len(inputs) == len(outputs) == 1 else f"{stem}_{side[number]}"

        taps, ends, count = [], {}, len(self.members)
        for i, (centre, delay) in enumerate(zip(self.centres, self.delays, strict=True)):
            tap = add(of("input_offset", inputs, i), Offset(-centre), inputs[i])
            taps.append(add(of("delay", inputs, i), Delay(int(delay)), tap) if delay else tap)
        first = self.members[0]
        stems = (
            [f"network{number + 1}" for number in range(count)]
            if count > 1
            else ["network" if first.curves else "linear"]
        )
        cores = [add(stem, _block(member), *taps) for stem, member in zip(stems, self.members, strict=True)]
        for j, output in enumerate(outputs):
            tap, *others = cores if len(outputs) == 1 else [f"{core}/{j}" for core in cores]
            if others:
                tap = add(of("median", outputs, j), Median(count), tap, *others)
            elif not first.curves:
                tap = add(of("output_offset", outputs, j), Offset(first.matrix[first.y][j, first.one]), tap)
            ends[output] = tap
        graph = Graph(inputs, ends)
        for name, arguments in wiring.items():
            graph.add(name, *arguments)  # type: ignore[arg-type]
        return graph

    @classmethod
    def of(cls, graph: Graph) -> "Assembly":
        """The inverse of `graph`."""
        entries = graph.entries
        cores = [entry for entry in entries.values() if isinstance(entry.block, Network | StateSpace)]
        delays = [graph[tap].samples if isinstance(graph[tap], Delay) else 0 for tap in cores[0].sources]
        offsets = [entries[tap].sources[0] if isinstance(graph[tap], Delay) else tap for tap in cores[0].sources]
        levels = [getattr(graph[tap], "offset", 0.0) if tap in graph else 0.0 for tap in graph.output_taps.values()]
        members = [_realisation(core.block, levels) for core in cores]
        return cls(members, np.array([-graph[tap].offset for tap in offsets]), np.array(delays))


def _block(model: Realisation) -> StateSpace | Network:
    x, y, z = (model.matrix[rows] for rows in (model.x, model.y, model.z))
    linear = x[:, model.x], x[:, model.u], y[:, model.x], y[:, model.u]
    if not model.curves:
        return StateSpace(*linear)
    return Network(*linear, x[:, model.w], z[:, model.x], z[:, model.u], y[:, model.w], model.matrix[:, model.one])


def _realisation(block: StateSpace | Network, levels: Sequence[float]) -> Realisation:
    linear = block.linear if isinstance(block, Network) else block
    offsets = block.offsets if isinstance(block, Network) else np.r_[np.zeros(len(block.A)), levels]
    matrix = np.insert(np.block([[linear.A, linear.B], [linear.C, linear.D]]), len(block.A) + block.inputs, offsets, 1)
    return Realisation(matrix, np.zeros((1, len(block.A))), block.inputs, block.outputs, bool(block.feedthrough.any()))


def _settled(model: Realisation) -> Realisation:
    """A `whitened` network with the origin of its states where it comes to rest without input, if it does nearby."""
    if not model.curves:
        return model
    samples = int(min(_SETTLING / max(1 - model.radius, 1e-12), _LONGEST_SETTLING))
    rest = model.run(np.zeros((samples, model.inputs)), np.zeros(model.states))[0][-1, model.x]
    is_kept = (np.abs(rest) < _FARTHEST_REST) & (model.A.diagonal() != LARGEST_RADIUS)  # an integrator has no rest
    return model.in_coordinates(np.eye(model.states), np.where(is_kept, rest, 0.0))
