"""Condense a netlist into stages, in the order in which they run."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from math import ceil, lcm

import networkx as nx
import numpy as np

from ...blocks.arrays import Array
from ...blocks.linear.history import Delay, History
from ...blocks.memoryless import Memoryless
from ..attachments import Learner
from ..progress import samples_at_once
from ..wiring import Wiring
from .netlist import Netlist, Node
from .noise_source import FULL_PAGE
from .stages import Context, Wires, stage_for
from .unrolled import slides

_CHUNK = 12_120
"""Samples at a time. A few wires stay in the processor's cache, and as this is no power of two, in different sets."""

_CACHED_WIRES = 24
"""A graph with fewer wires takes longer chunks, and so spends less of its time between them."""

_HISTORIES = 16
"""A history is copied for every chunk, so a chunk is at least so many times as long as the longest."""

_MOST_PARTS = 10
"""The parts of a block that share a loop. The numbers of more would not stay in registers."""

_SILENCE = np.zeros(2**20)


class NotFinite(ValueError):
    """A block's output became NaN or infinite."""


class Plan:
    """A graph's stages. It never changes, so runs and threads share it.

    A `tuned` plan is for long runs, and not for fits: it compiles each loop and short recursion for its own sizes.
    """

    def __init__(self, netlist: Netlist, tuned: bool = False) -> None:
        self.netlist, self.tuned = netlist, tuned
        groups, visible = _groups(netlist.nodes, tuned), set(netlist.taps.values())
        for nodes in groups:
            visible |= {wire for n in nodes for wire in n.sources} - {wire for n in nodes for wire in n.targets}
        self.stages = [stage_for(nodes, tuned, visible) for nodes in groups]
        self.parameters = [stage.parameters for stage in self.stages]
        self.period = lcm(*(stage.period for stage in self.stages))
        self.looped = {node.path for stage in self.stages if stage.feeds_itself for node in stage.nodes}
        """The paths of the blocks that are inside feedback."""
        first = self.stages[0] if len(self.stages) == 1 and not netlist.switches else None
        self.single_pass = bool(first and first.single_pass and len(first.row) == netlist.wires)
        """Whether one stage reads every input, once. It needs no chunks, and finds a NaN in them on its way."""
        self.chunk = self._chunk_length()
        places = {
            node: (number, span)
            for number, stage in enumerate(self.stages)
            for node, span in zip(stage.nodes, stage.state_spans, strict=True)
        }
        self._state_places: dict[str, list[tuple[int, slice]]] = {}
        for node in netlist.nodes:
            if node.block.states:
                self._state_places.setdefault(node.path, []).append(places[node])
        last_read = {wire: number for number, stage in enumerate(self.stages) for wire in stage.sources}
        self._spent: list[list[int]] = [[] for _ in self.stages]
        for wire, number in last_read.items():
            self._spent[number].append(wire)

    def _chunk_length(self) -> int:
        nodes = self.netlist.nodes
        wires = self.netlist.wires - sum(len(stage.targets) - len(stage.written) for stage in self.stages)
        cached = len(_SILENCE) if self.single_pass else _CHUNK * max(_CACHED_WIRES // wires, 1)
        if any(node.noise for node in nodes):
            cached = min(cached, FULL_PAGE)  # so that no two pages of noise are joined
        longest = max((node.block.states for node in nodes), default=0)
        dearest = max((stage.operations for stage in self.stages), default=0)
        return min(max(cached, _HISTORIES * longest), samples_at_once(dearest), len(_SILENCE))

    def states(self, memory: Mapping[str, Array]) -> list[Array]:
        """Each stage's state, from those of the blocks by path. A block that is not there is at rest."""
        states = [stage.rest.copy() for stage in self.stages]
        for path, values in memory.items():
            for number, span in self._state_places.get(path, ()):
                states[number] = states[number].astype(np.result_type(states[number], values), copy=False)
                states[number][span] = values[: span.stop - span.start]
                values = values[span.stop - span.start :]
        return states

    def memory(self, states: Sequence[Array]) -> dict[str, Array]:
        """Each stateful block's state, by path."""
        places = self._state_places.items()
        return {path: np.concatenate([states[number][span] for number, span in spans]) for path, spans in places}

    def wires(self, inputs: Sequence[Array], start: int, count: int) -> Wires:
        """The wires of one chunk, with the graph's inputs on theirs."""
        wires = [_SILENCE[:count]] * self.netlist.wires
        wires[1 : 1 + len(inputs)] = [signal[start : start + count] for signal in inputs]
        return wires

    def rehearse(self, memory: Mapping[str, Array], inputs: Sequence[Array], learners: Mapping[str, Learner]) -> None:
        """Compile or load all that a run from this state will need, for inputs of these types. It runs no sample."""
        wires, context = self.wires(inputs, 0, 0), Context(learners=learners)
        for stage, state in zip(self.stages, self.states(memory), strict=True):
            stage.rehearse(state, wires, context)
            stage.first_fault(wires)

    def run(self, states: list[Array], wires: Wires, context: Context) -> None:
        """Run every stage over one chunk. Wires that are not recorded are freed once they have been read."""
        fault = None
        for number, stage in enumerate(self.stages):
            context.known_finite = False
            states[number] = stage.run(stage.parameters, states[number], wires, context)
            if self.single_pass and not context.known_finite:
                context.scan_inputs()
            if not context.known_finite and (earlier := stage.first_fault(wires)):
                # A later stage may have failed sooner, so go on with the samples before this fault.
                fault, wires = earlier, [wire[: earlier[0]] for wire in wires]
                if not fault[0]:
                    break
            for wire in self._spent[number]:
                if wire not in context.recording.wires:
                    wires[wire] = wires[0]
        if fault:
            raise NotFinite(
                f"block {fault[1].path!r} became NaN or infinite at sample {context.sample + fault[0]}: look for "
                + fault[1].block.fault_causes
            )


def planned(wiring: Wiring, tuned: bool = False) -> Plan:
    """The wiring's plan, which it keeps until it changes."""
    plans: dict[bool, Plan] = wiring._plans
    if tuned not in plans:
        netlist = planned(wiring).netlist if tuned else Netlist(wiring)
        for output in wiring.outputs:
            netlist.wire(output, "outputs")
        plans[tuned] = Plan(netlist, tuned)
    return plans[tuned]


def _groups(nodes: list[Node], tuned: bool) -> list[list[Node]]:
    """The strongly connected components, each after all that feed it."""
    writer = {wire: i for i, node in enumerate(nodes) for wire in node.targets}
    learner = {node.path: i for i, node in enumerate(nodes) if node.learns}
    links = [(writer[wire], i) for i, node in enumerate(nodes) for wire in node.sources if wire in writer]
    for i, node in enumerate(nodes):
        if node.learner and not node.learns:  # a follower keeps step with its identifier
            links += [(i, learner[node.learner]), (learner[node.learner], i)]
    if tuned:
        links += [(b, a) for a, b in _part_links(nodes)]
    return [[nodes[i] for i in members] for members in _components(len(nodes), tuple(links))]


@lru_cache(64)  # a fit plans the same few wirings thousands of times
def _components(count: int, links: tuple[tuple[int, int], ...]) -> list[list[int]]:
    flow: nx.DiGraph[int] = nx.DiGraph()
    flow.add_nodes_from(range(count))
    flow.add_edges_from(links)
    condensed = nx.condensation(flow)
    members = {number: sorted(condensed.nodes[number]["members"]) for number in condensed}
    order = nx.lexicographical_topological_sort(condensed, key=lambda number: members[number][0])
    return [members[number] for number in order]


def _part_links(nodes: list[Node]) -> Iterator[tuple[int, int]]:
    """Neighbouring parts of a block that share a loop, which overlaps their latencies and saves passes."""
    for _, group in groupby(range(len(nodes)), lambda i: nodes[i].path):
        parts = list(group)
        if _suit_one_loop([nodes[i] for i in parts]):
            size = 2 * ceil(len(parts) / 2 / ceil(len(parts) / _MOST_PARTS))  # equal loops, of whole sections
            yield from (link for count, link in enumerate(pairwise(parts), 1) if count % size)


def _suit_one_loop(parts: list[Node]) -> bool:
    """Short filters do, and so do delays and blocks that need a loop anyway, as in a process or a held filter."""
    if all(isinstance(node.block, History) for node in parts):
        return not any(map(slides, parts))
    return all(isinstance(node.block, Delay) or not isinstance(node.block, History | Memoryless) for node in parts)
