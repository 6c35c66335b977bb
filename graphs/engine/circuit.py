"""A group of nodes that runs one sample at a time, laid out for generated code."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import networkx as nx
import numpy as np

from ...blocks.arrays import Array
from .netlist import ZERO, Node, algebraic_loop


def _spans(lengths: Sequence[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(lengths, initial=0))]


class Circuit:
    """Nodes with their parameters end to end in one array, their states in another, and a row for each wire.

    Row 0 is zero, the wires from outside (`sources`) follow, and then the nodes' own (`targets`). Each sample
    computes every output, in `order`, and then advances every state.
    """

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = list(nodes)
        self.targets = [wire for node in nodes for wire in node.targets]
        inside = {ZERO, *self.targets}
        self.sources = list(dict.fromkeys(wire for node in nodes for wire in node.sources if wire not in inside))
        self.row = {wire: row for row, wire in enumerate([ZERO, *self.sources, *self.targets])}
        self.parameter_spans = _spans([len(node.block.packed) for node in nodes])
        self.state_spans = _spans([node.block.states for node in nodes])
        self.parameters: Array = np.concatenate([node.block.packed for node in nodes])
        self.rest: Array = np.concatenate([node.block.rest() for node in nodes])
        self.period = math.lcm(*(node.block.law_period for node in nodes))
        self.feeds_itself = any(wire in inside for node in nodes for wire in node.sources if wire != ZERO)
        self.order = self._ordered() if self.feeds_itself else list(self._outputs().values())

    def _outputs(self) -> dict[int, tuple[int, int]]:
        """For each of the nodes' wires: which node writes it, and as which of its outputs."""
        return {wire: (i, index) for i, node in enumerate(self.nodes) for index, wire in enumerate(node.targets)}

    def _ordered(self) -> list[tuple[int, int]]:
        outputs = self._outputs()
        waits: nx.DiGraph[int] = nx.DiGraph()
        waits.add_nodes_from(outputs)
        for wire, (i, index) in outputs.items():
            node = self.nodes[i]
            direct = zip(node.sources, node.feedthrough[index], strict=True)
            waits.add_edges_from((source, wire) for source, at_once in direct if at_once and source in outputs)
        try:
            return [outputs[wire] for wire in nx.lexicographical_topological_sort(waits, key=self.row.__getitem__)]
        except nx.NetworkXUnfeasible:
            raise algebraic_loop([self.nodes[outputs[edge[0]][0]].path for edge in nx.find_cycle(waits)]) from None

    def input_rows(self, node: Node, index: int | None = None) -> list[int]:
        """The rows that output `index` of a node reads, with 0 where it has no feedthrough; or all its inputs."""
        direct = [True] * len(node.sources) if index is None else node.feedthrough[index]
        return [self.row[wire] if at_once else 0 for wire, at_once in zip(node.sources, direct, strict=True)]
