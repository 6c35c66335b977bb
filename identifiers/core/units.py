"""Restate a graph in other units, by changing its free parameters alone.

Each wire's signal x becomes gain·(x + shift). A block takes up any change that its free parameters can express, and
otherwise ties its output's change to its input's. Those ties are linear in the shifts and in the gains' logarithms.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...blocks import Affine, Block, Constant, Curve, Delay, Envelope, Gain, Offset, Sum
from ...blocks.arrays import Array
from ...graphs import Graph
from ...graphs.derivatives.parameters import Parameter, of_block
from ...graphs.engine.netlist import ZERO
from .filters import Filter, scaled, static_gain
from .least_squares import null_space


class _Tie(NamedTuple):
    """Rows to which the logarithms of some wires' gains, and the wires' shifts, must be orthogonal."""

    wires: list[int]
    gains: Array
    shifts: Array


class Units:
    """The changes of units that a graph's free parameters can take up. Channels are its inputs, then its outputs."""

    def __init__(self, graph: Graph, parameters: Sequence[Parameter]) -> None:
        self._graph, self._parameters, netlist = graph, parameters, graph.plan().netlist
        self._channels = [netlist.wire(tap) for tap in (*graph.inputs, *graph.outputs)]
        self._ends: dict[str, list[int]] = {}
        ties = [_pinned([*node.sources, *node.targets]) for node in netlist.nodes if not _is_known(graph[node.path])]
        for path, block in graph.blocks.items():
            if _is_known(block):
                self._ends[path] = [*(netlist.sources[path] or [ZERO]), netlist.taps[path]]
                ties.append(_Tie(self._ends[path], *self._ties(path, block)))
        wires = np.eye(netlist.wires)
        self._gains = null_space(np.vstack([tie.gains @ wires[tie.wires] for tie in ties]))
        self._shifts = null_space(np.vstack([tie.shifts @ wires[tie.wires] for tie in ties]))

    def nearest(self, gains: Array, shifts: Array) -> tuple[Array, Array]:
        """Of the changes to the channels that can be taken up, the nearest to these."""
        gains, shifts = self._on_wires(gains, shifts)
        return gains[self._channels], shifts[self._channels]

    def values(self, gains: Array, shifts: Array) -> Array:
        """The parameters with which the graph does the same in the new units, once its transient has passed."""
        gains, shifts = self._on_wires(gains, shifts)
        maps, blocks = [Affine(gain, gain * shift) for gain, shift in zip(gains, shifts, strict=True)], {}
        for path in {parameter.path for parameter in self._parameters} & set(self._ends):
            first, *_, last = self._ends[path]
            blocks[path] = _restated(self._graph[path], maps[first], maps[last]).named_parameters()
        return np.array([_entry(blocks[it.path], it) if it.path in blocks else it.value for it in self._parameters])

    def _on_wires(self, gains: Array, shifts: Array) -> tuple[Array, Array]:
        logarithms, shifts = (
            basis @ np.linalg.lstsq(basis[self._channels].round(12), wanted, rcond=1e-9)[0]
            for basis, wanted in ((self._gains, np.log(gains)), (self._shifts, shifts))
        )
        return np.exp(logarithms), shifts

    def _ties(self, path: str, block: Any) -> tuple[Array, Array]:
        if isinstance(block, Sum):
            signs = [int(sign + "1") for sign in block.signs]
            return np.column_stack([np.eye(len(signs)), -np.ones(len(signs))]), np.array([[*signs, -1]])
        fixed = set(of_block(self._graph, path, block.named_parameters())) - set(self._parameters)

        def takes(before: Affine, after: Affine) -> bool:
            new = _restated(block, before, after)
            if type(new) is not type(block) or not np.allclose(new.constants(), block.constants(), 1e-9, 0):
                return False
            return all(np.isclose(_entry(new.named_parameters(), it), it.value, 1e-9, 1e-12) for it in fixed)

        scalings = [(1, 1)] if isinstance(block, Offset | Delay) else [(1, 0), (0, 1), (1, 1)]
        gains = [pair for pair in scalings if takes(*(Affine(2.0**power) for power in pair))]
        slope = static_gain(block) if isinstance(block, Filter) else getattr(block, "gain", 1.0)
        moves = [(1, 0), (0, 1)] * (not isinstance(block, Filter | Gain | Delay)) + [(1, np.real(slope))]
        moves = [] if isinstance(block, Envelope) or not np.isfinite(slope) else moves
        shifts = [pair for pair in moves if takes(*(Affine(1.0, shift) for shift in pair))]
        return null_space(np.array([(0, 0), *gains])).T, null_space(np.array([(0, 0), *shifts])).T


def _is_known(block: Block) -> bool:
    return isinstance(block, Filter | Gain | Delay | Offset | Constant | Sum | Curve | Envelope)


def _restated(block: Any, before: Affine, after: Affine) -> Any:
    """The block that takes before(x) to after(block(x)). The maps must satisfy its ties."""
    if isinstance(block, Curve):
        return block.transformed(before.inverse(), after)
    if isinstance(block, Envelope):
        return block.transformed(Affine(1 / before.gain), Affine(after.gain))
    if isinstance(block, Filter):
        return scaled(block, after.gain / before.gain)
    if isinstance(block, Gain):
        return block.replace(gain=block.gain * after.gain / before.gain)
    if isinstance(block, Offset):
        return Offset(after(block.offset) - before.shift)
    return block.replace(value=after(block.value)) if isinstance(block, Constant) else block


def _entry(fields: dict[str, Array], parameter: Parameter) -> float:
    entry = fields[parameter.name][parameter.position]
    return float(entry.imag if parameter.imaginary else entry.real)


def _pinned(wires: list[int]) -> _Tie:
    return _Tie(wires, np.eye(len(wires)), np.eye(len(wires)))
