"""Exact derivatives of a graph's signals with respect to its parameters and its starting state."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Literal, NamedTuple

import numpy as np

from ...blocks import Block
from ...blocks.arrays import Array, is_complex
from ...blocks.linear.history import History
from ..engine.circuit import Circuit
from ..engine.stages import Context, HistoryStage, Stage, Wires
from ..graph import Graph
from .parameters import Parameter
from .propagation import Propagation, lone_lags, propagation_for
from .tangents import Unknown

Start = Literal["rest", "settled", "recursive", "all"]
"""Which states are unknown: none; those in loops, while filters outside have settled at their first input; those
that outlast the filters' finite memory; or every one."""

_MOST_STATES = 256
"""Of a longer history, only so many of the oldest samples are unknowns, since each costs a row of derivatives."""

_CHUNK_ENTRIES = 48_000
"""Derivatives times samples in a chunk, so that one wire's stay in the processor's cache."""


class Chunk(NamedTuple):
    """A tap from sample `start` on: `rows[i]` is the derivative of `signal` with respect to unknown `columns[i]`."""

    start: int
    signal: Array
    columns: Array
    rows: Array


def locate(circuit: Circuit, parameters: Sequence[Parameter]) -> dict[Unknown, int]:
    """Those of the parameters that belong to the circuit's nodes, each with its index in `parameters`."""
    found, paths = {}, {node.path for node in circuit.nodes}
    for index, parameter in enumerate(parameters):
        if parameter.path not in paths:
            continue
        for i, node in enumerate(circuit.nodes):
            entry = parameter.place - node.first_place
            if node.path == parameter.path and 0 <= entry < node.parameter_count:
                found[Unknown(i, True, entry, 1j if parameter.imaginary else 1)] = index
    return found


def in_order(unknowns: dict[Unknown, int]) -> dict[Unknown, int]:
    """Sorted as `Tangents` wants them: by node, with states before parameters."""
    return dict(sorted(unknowns.items(), key=lambda item: (*item[0][:3], item[0].direction == 1j)))


class Sensitivities:
    """A noise-free graph as a function of real unknowns: its `parameters`, then entries of its starting state.

    Derivatives run forward through the graph's own plan, a chunk at a time. An instance holds working
    memory, so threads do not share one. `reach` limits the unknown states to those that act that early.
    """

    def __init__(
        self,
        graph: Graph,
        parameters: Sequence[Parameter],
        start: Start = "rest",
        complex_input: bool = False,
        taps: Sequence[str] | None = None,
        reach: int | None = None,
    ) -> None:
        self._plan = plan = graph.plan()
        self._taps = [plan.netlist.wire(tap) for tap in taps or graph.outputs]
        self._context, self._settles = Context(), False
        self._parameters = [stage.parameters.copy() for stage in plan.stages]
        self.rest = self._typed_rest(len(graph.inputs), complex_input)
        """Each stage's state before the unknown entries are put in."""
        self.states: list[tuple[int, int, complex]] = []
        """Each unknown state's stage, its place in that stage's state, and its direction."""
        self.state_names: list[tuple[str, str, int, complex]] = []
        """Each unknown state's block, kind of part, entry and direction, which outlast changes to the graph."""
        self._passes: list[Propagation] = []
        self._columns: list[Array] = [np.empty(0, int)] * plan.netlist.wires
        self._moved: list[tuple[Array, Array, Array]] = []
        self._guarded: list[tuple[Block, Array, list[int]]] = []
        self._first_state, self._settles = len(parameters), start == "settled"
        paths = {parameter.path for parameter in parameters}
        for number, stage in enumerate(plan.stages):
            unknowns = locate(stage, parameters) if any(node.path in paths for node in stage.nodes) else {}
            self._bind(stage, self._parameters[number], unknowns)
            for unknown in _unknown_states(stage, start, is_complex(self.rest[number]), reach):
                unknowns[unknown] = len(parameters) + len(self.states)
                self.states.append((number, stage.state_spans[unknown.node].start + unknown.entry, unknown.direction))
                node = stage.nodes[unknown.node]
                self.state_names.append((node.path, type(node.block).__name__, unknown.entry, unknown.direction))
            self._passes.append(propagation_for(stage, in_order(unknowns), self._columns, self._needed(number)))
            for wire in stage.targets:
                self._columns[wire] = self._passes[-1].columns
        self.columns = [self._columns[wire] for wire in self._taps]
        """For each tap, the unknowns that reach it."""
        self.size = len(parameters) + len(self.states)
        self._chunk = max(_CHUNK_ENTRIES // max(self.size, 1), 1000)

    def _typed_rest(self, inputs: int, complex_input: bool) -> list[Array]:
        """Each stage's state at rest, complex where its signals will be."""
        rest, probed = self._plan.states({}), self._plan.states({})
        if complex_input or any(is_complex(p) for p in self._parameters):
            self._run(probed, [np.zeros(1, complex if complex_input else float)] * inputs, 0, 1)
        return [state.astype(typed.dtype) for state, typed in zip(rest, probed, strict=True)]

    def _needed(self, number: int) -> list[int]:
        later = {wire for stage in self._plan.stages[number + 1 :] for wire in stage.sources}
        return [wire for wire in self._plan.stages[number].targets if wire in later or wire in self._taps]

    def _bind(self, stage: Stage, p: Array, unknowns: dict[Unknown, int]) -> None:
        """Note where the stage's parameters lie among the unknowns, and which of its blocks must stay sound."""
        if unknowns:
            halves = 1 + is_complex(p)
            places = [halves * (stage.parameter_spans[u.node].start + u.entry) + (u.direction == 1j) for u in unknowns]
            self._moved.append((p.view(float), np.array(places), np.array(list(unknowns.values()))))
        for i in {unknown.node for unknown in unknowns}:
            block, own = stage.nodes[i].block, p[stage.parameter_spans[i]]
            if block.admits(block.packed):
                indices = [index for unknown, index in unknowns.items() if unknown.node == i]
                self._guarded.append((block, own if is_complex(block.packed) else own.real, indices))

    def memory(self) -> int:
        """The most samples for which inputs from before the record linger in delays and FIR filters."""
        lag = [0] * self._plan.netlist.wires
        for stage in self._plan.stages:
            own = stage.nodes[0].block.states if _has_finite_memory(stage) else 0
            for wire in stage.targets:
                lag[wire] = own + max((lag[source] for source in stage.sources), default=0)
        return max(lag[wire] for wire in self._taps)

    def at_rest(self) -> Array:
        """The unknown states' values at rest."""
        return self.values_in(self.rest)

    def values_in(self, states: Sequence[Array]) -> Array:
        """The unknown states' values in these states of the stages."""
        return np.array([(states[number][place] / direction).real for number, place, direction in self.states])

    def unsound(self, values: Array) -> list[int]:
        """The parameters of the blocks that were sound, such as stable filters, and are not with these values."""
        self._set_parameters(values)
        return [index for block, p, indices in self._guarded if not block.admits(p) for index in indices]

    def _set_parameters(self, values: Array) -> None:
        for target, places, indices in self._moved:
            target[places] = values[indices]

    def _started(self, values: Array) -> list[Array]:
        self._set_parameters(values)
        states = [rest.copy() for rest in self.rest]
        for (number, place, direction), value in zip(self.states, values[self._first_state :].tolist(), strict=True):
            (states[number] if direction == 1 else states[number].imag).real[place] = value
        return states

    def starting_state(self, values: Array) -> dict[str, Array]:
        """The state that the values stand for, as `Graph.simulate` takes it."""
        return self._plan.memory(self._started(values))

    def _run(self, states: list[Array], inputs: Sequence[Array], start: int, count: int) -> Wires:
        wires = self._plan.wires(inputs, start, count)
        for number, stage in enumerate(self._plan.stages):
            if self._settles and not start:
                self._passes[number].settle(self._parameters[number], states[number], wires)
            states[number] = stage.run(self._parameters[number], states[number], wires, self._context)
        return wires

    def signals(self, values: Array, inputs: Sequence[Array], samples: int) -> Iterator[tuple[int, list[Array]]]:
        """Each chunk's first sample and the taps over it. They are not checked, so they may be NaN."""
        states = self._started(values)
        for start in range(0, samples, self._plan.chunk):
            wires = self._run(states, inputs, start, min(self._plan.chunk, samples - start))
            yield start, [wires[wire] for wire in self._taps]

    def after(self, values: Array, inputs: Sequence[Array]) -> list[Array]:
        """Each stage's state after one chunk of inputs."""
        self._run(states := self._started(values), inputs, 0, len(inputs[0]) if inputs else 1)
        return states

    def block_inputs(self, values: Array, inputs: Sequence[Array]) -> dict[str, Array]:
        """The first input of every block, by path, over a whole record."""
        states, samples = self._started(values), len(inputs[0])
        sources = self._plan.netlist.sources
        starts = range(0, samples, self._plan.chunk)
        runs = [self._run(states, inputs, start, min(self._plan.chunk, samples - start)) for start in starts]
        return {path: np.concatenate([wires[wire] for wires in runs]) for path, (wire, *_) in sources.items()}

    def chunks(self, values: Array, inputs: Sequence[Array], samples: int) -> Iterator[list[Chunk]]:
        """The taps with their derivatives, chunk by chunk."""
        states = self._started(values)
        memories = [each.memory(state.dtype.type) for each, state in zip(self._passes, states, strict=True)]
        length = ceil(samples / ceil(samples / self._chunk)) if samples else 1  # chunks of equal length
        for start in range(0, samples, length):
            wires = self._plan.wires(inputs, start, min(length, samples - start))
            rows = [np.empty((0, len(wires[0])))] * len(wires)
            for number, each in enumerate(self._passes):
                p, s = self._parameters[number], states[number]
                if self._settles and not start:
                    each.settle(p, s, wires, memories[number], rows)
                if len(each.columns):
                    each.run(p, s, memories[number], wires, rows, self._context)
                else:
                    each.stage.run(p, s, wires, self._context)
            yield [Chunk(start, wires[wire], self._columns[wire], rows[wire]) for wire in self._taps]


def _keeps_input(block: Block) -> bool:
    return isinstance(block, History) and not block.recursive


def _has_finite_memory(stage: Stage) -> bool:
    return isinstance(stage, HistoryStage) and _keeps_input(stage.nodes[0].block)


def _unknown_states(stage: Stage, start: Start, complex_stage: bool, reach: int | None) -> Iterator[Unknown]:
    if start == "rest" or (start == "recursive" and _has_finite_memory(stage)):
        return
    if start == "settled" and (isinstance(stage, HistoryStage) or lone_lags(stage)):
        return
    for i, node in enumerate(stage.nodes):
        block = node.block
        entries = range(block.dynamic_states)
        if isinstance(block, History):  # the oldest samples leave a delay first
            entries = entries[-min(_MOST_STATES, (reach or _MOST_STATES) + len(block.packed)) :]
        for entry in entries:
            yield from (Unknown(i, False, entry, direction) for direction in (1, 1j)[: 1 + complex_stage])
