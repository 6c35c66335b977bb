"""A graph's steady state under a constant input, and its linear model there."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ...blocks import IIR, Block, Delay, Process, StateSpace
from ...blocks.arrays import Array, as_numbers
from ...blocks.linear.history import History
from ...blocks.linear.realisation import MAX_STATES, Matrices, eigenvalues
from ...blocks.settings import constants, whole
from ..engine.netlist import Node
from ..engine.plan import NotFinite, Plan
from ..engine.runnable import Runnable
from ..engine.stages import Stage
from ..run import ByName, State, read_signals
from .equilibrium import Equilibrium, advance, advance_slopes, as_real, is_linear, output_slopes, places
from .settling import Settling, watched_taps

_LONGEST_PERIOD = 10_000
"""The stability of held blocks is followed over up to this many samples."""

_NEAR = 1e-3
"""A run that can get no further, for rounding or for lack of time, has settled if it is this near, relatively."""

_UNSTABLE = "this steady state is unstable: a run does not settle in it"


class SteadyState(ByName[Any]):
    """The constant value of each tap. A run that starts with `state=` this `state` stays at these values."""

    _missing = "there is no tap"

    def __init__(self, values: dict[str, Any], state: State) -> None:
        super().__init__(values)
        self.state = state

    def __repr__(self) -> str:
        return f"SteadyState({', '.join(f'{tap!r}: {value:.6g}' for tap, value in self.items())})"


def steady_state(graph: Runnable, inputs: Any = None, *, state: Mapping[str, Any] | None = None) -> SteadyState:
    """The value of every tap, without noise, once constant `inputs` have acted for ever.

    `inputs` is a number; for several, a sequence or a mapping by name; by default they are 0. Of several steady
    states, this is the one that a run from rest, or from `state`, settles in. One that is unstable, or that the run
    has not reached, comes with a warning.
    """
    point = _OperatingPoint(graph, inputs, state)
    point.settle()
    if doubt := point.unfinished or (point.cycling if point.is_stable() else _UNSTABLE):
        warnings.warn(doubt, RuntimeWarning, stacklevel=2)
    values = {tap: point.wires[wire].item() for tap, wire in point.plan.netlist.taps.items()}
    return SteadyState(values, State(point.plan.memory(point.states)))


def linearise(
    graph: Runnable, inputs: Any = None, *, state: Mapping[str, Any] | None = None
) -> IIR | Process | StateSpace:
    """The block that maps small changes of the inputs to those of the outputs, at the `steady_state`.

    Filters and curves in series give an `IIR`; one `Process` in series with curves and delays gives a `Process`; and
    any other graph gives a `StateSpace` of up to 2000 states. Away from 0, an envelope curve treats changes of
    amplitude and of phase differently. The result is then a real `StateSpace` with two ports for each signal: its real
    part, then its imaginary part. The block has the graph's sample rate. A linear graph needs no steady state.
    """
    time_invariant(graph, "a linear model")
    point = _OperatingPoint(graph, inputs, state)
    if not (graph.inputs and graph.outputs):
        raise ValueError(f"a linear model needs inputs and outputs, but got {graph!r}")
    if not all(map(is_linear, point.plan.netlist.nodes)):
        point.settle()
    if point.unfinished:
        warnings.warn(point.unfinished, RuntimeWarning, stacklevel=2)
    if (chain := point.in_series()) is not None:
        return chain.clocked(graph.sample_rate) if isinstance(chain, Process) else chain.bound_to(graph.sample_rate)
    nodes, paired = point.plan.netlist.nodes, point.is_complex
    count = whole(sum(node.block.dynamic_states for node in nodes), "the number of states", 0, MAX_STATES)
    system = point.system(range(len(point.plan.stages)), [point.plan.netlist.wire(tap) for tap in graph.outputs])
    if paired and (analytic := _analytic(system)) is not None:
        system, paired = analytic, False
    n = count * (1 + paired)
    matrices = Matrices(system[:n, :n], system[:n, n:], system[n:, :n], system[n:, n:])
    return StateSpace(*_without_idle_states(matrices).padded()).bound_to(graph.sample_rate)


def _without_idle_states(system: Matrices) -> Matrices:
    """Less the states that never move, such as a disused integrator, or that nothing reads."""
    A, B, C, D = system
    kept = np.hstack([system.shifted(-1).A, B]).any(axis=1) & np.vstack([A, C]).any(axis=0)
    return Matrices(A[np.ix_(kept, kept)], B[kept], C[:, kept], D)


def _analytic(matrix: Array) -> Array | None:
    """The complex matrix that acts as this real one does, if there is one."""
    direct = matrix[::2, ::2] + 1j * matrix[1::2, ::2]
    close = np.abs(as_real(direct) - matrix) <= 1e-7 * np.kron(np.abs(direct), np.ones((2, 2)))
    return np.asarray(direct) if close.all() else None


def series_paths(plan: Plan, graph: Runnable) -> list[str] | None:
    """The blocks from the graph's one input to its one output, if each has one input and none is in a loop."""
    if len(graph.inputs) != 1 or len(graph.outputs) != 1:
        return None
    netlist = plan.netlist
    writers = {wire: node.path for node in netlist.nodes for wire in node.targets}
    wire, paths = netlist.wire(graph.outputs[0]), list[str]()
    while wire != netlist.wire(graph.inputs[0]):
        path = writers.pop(wire, "")
        if path not in netlist.blocks or (netlist.blocks[path].inputs, netlist.blocks[path].outputs) != (1, 1):
            return None
        paths.append(path)
        wire = netlist.sources[path][0]
    return paths[::-1]


def time_invariant(graph: Runnable, purpose: str, or_periodic: bool = False) -> Runnable:
    """The graph without noise and identifiers, which must not change with time, as a held block does."""
    if not hasattr(graph, "without_noise"):
        raise ValueError(f"{purpose} needs a Graph, such as a fit's model_ or series(block), but got {graph!r}")
    quiet = graph.detached().without_noise()
    netlist = quiet.plan().netlist
    periods = {path: block.law_period for path, block in netlist.blocks.items()} | {
        it.path: 0 for it in netlist.switches
    }
    for path, period in periods.items():
        if period == 0 or (period > 1 and not or_periodic):
            how = f": it is Held, and runs every {period} samples. Put it in at this rate, or ask it alone" * (
                period > 0
            )
            raise ValueError(f"{purpose} needs a graph that does not change with time, but block {path!r} does{how}")
    return quiet


def _levels(inputs: Any, names: tuple[str, ...]) -> list[Array]:
    """Each input's value, as a signal of one sample."""
    if hasattr(inputs, "keys") and (isinstance(inputs, Mapping) or set(inputs.keys()) == set(names)):
        given = {name: constants(value, f"input {name!r}", 0).reshape(1) for name, value in dict(inputs).items()}
        return read_signals(given, names, "input")
    values = np.zeros(len(names)) if inputs is None else np.ravel(as_numbers(inputs, "inputs"))
    if len(values) != len(names):
        raise ValueError(f"give one constant for each of the inputs {list(names)}, but got {len(values)} numbers")
    return _levels(dict(zip(names, values, strict=True)), names)


class _NoEquilibrium(ValueError):
    """Newton's method has found none from this start."""


class _OperatingPoint:
    """The wires and the stages' states, which `settle` moves from rest to the steady state."""

    def __init__(self, graph: Runnable, inputs: Any, state: Mapping[str, Any] | None) -> None:
        self.graph = time_invariant(graph, "a steady state", or_periodic=True)
        self.plan = plan = self.graph.plan()
        self._levels = {name: it[0] for name, it in zip(graph.inputs, _levels(inputs, graph.inputs), strict=True)}
        muted = graph.blocks.keys() - {path for path, block in self.graph.blocks.items() if block.states}
        if isinstance(state, Mapping):
            state = {path: values for path, values in state.items() if path not in muted}
        self._taps = watched_taps(plan)
        self._stream = self.graph.stream(taps=self._taps, state=state)
        self.wires: dict[int, Any] = dict.fromkeys(range(plan.netlist.wires), np.float64(0))
        self.wires.update(enumerate(self._levels.values(), 1))
        self.states = [it.rest.astype(np.result_type(it.rest, it.parameters)) for it in plan.stages]
        self.unfinished = self.cycling = ""
        self._is_unique = True

    @cached_property
    def is_complex(self) -> bool:
        """Whether any signal is. It is asked once the states have been solved for, if they need to be."""
        return any(map(np.iscomplexobj, [*self.states, *self._levels.values()]))

    def settle(self) -> None:
        """Newton's method gives the digits. Where there may be several answers, a run says which it is."""
        if wait := -self._stream.sample % self.plan.period:  # until every held block is about to run
            self._stream.push({name: np.full(wait, level) for name, level in self._levels.items()}, samples=wait)
        first: Mapping[str, Array] = self._stream.state
        if self._solves(first) and (self._is_unique or self._is_near(first)):
            return
        if self._is_unique:
            self._solve(first)  # no other start would do better, so say why
        run, state = Settling(self.graph, first, self._levels, self._taps), first
        try:
            for state in run.stretches():
                if run.is_quiet() and self._solves(state) and run.is_at(self.wires, run.tolerance) and self.is_stable():
                    return
        except NotFinite:
            self._solve(first)
            return
        if not self._solves(state):
            self._solve(first)
        if not run.is_at(self.wires, _NEAR):
            if run.repeats:
                self.cycling = "a run does not settle in this steady state, but goes round a cycle"
            else:
                self.unfinished = (
                    f"a run had not reached this steady state after {run.samples:,} samples, and may settle in "
                    "another; give a state= near to the one that you want"
                )

    def _is_near(self, memory: Mapping[str, Array]) -> bool:
        """Whether this state is the steady one, but for rounding."""
        pairs = zip(self.states, self.plan.states(memory), strict=True)
        return all(np.allclose(a, b, 1e-9, 1e-12 * np.abs(b).max(initial=0.0)) for a, b in pairs)

    def _solves(self, memory: Mapping[str, Array]) -> bool:
        try:
            self._solve(memory)
        except _NoEquilibrium:
            return False
        return True

    def _solve(self, memory: Mapping[str, Array]) -> None:
        """Stage by stage, from this state. `_is_unique` tells whether any other would have had the same outcome."""
        self._is_unique = True
        self.states = [self._solved(*pair) for pair in zip(self.plan.stages, self.plan.states(memory), strict=True)]

    def _solved(self, stage: Stage, start: Array) -> Array:
        sources = np.array([self.wires[wire] for wire in stage.sources])
        if not stage.feeds_itself and callable(block := stage.nodes[0].block):
            with np.errstate(all="ignore"):
                self.wires[stage.targets[0]] = y = block(*(self.wires[wire] for wire in stage.nodes[0].sources))
            if not np.isfinite(y):
                raise _NoEquilibrium(
                    f"there is no steady state for this input: block {stage.nodes[0].path!r} gives {y}"
                )
            return np.zeros(0, np.result_type(sources, y))
        self._is_unique &= not len(start) or all(map(is_linear, stage.nodes))
        problem = Equilibrium(stage, sources, start.astype(np.result_type(sources, stage.parameters, start)))
        if not problem.solve():
            raise _NoEquilibrium(
                f"no steady state was found for this input: block {problem.restless.path!r} cannot stand still. Look "
                "for an integrator whose input is not 0, or a loop with no equilibrium; or give a state= near to one"
            )
        self._is_unique &= problem.is_isolated or not len(start)
        self.wires |= problem.wires()
        return problem.state()

    def _at(self, node: Node, s: Array) -> tuple[Array, Array]:
        """The node's inputs and outputs."""
        x, y = (np.array([self.wires[wire] for wire in side]) for side in (node.sources, node.targets))
        return (x.astype(s.dtype), y.astype(s.dtype)) if np.iscomplexobj(s) else (x.real, y.real)

    @np.errstate(all="ignore")
    def _output_slopes(self, node: Node, s: Array) -> Array:
        slopes = np.hstack(output_slopes(node, s, self._at(node, s)[0], self.is_complex))
        if not np.isfinite(slopes).all():
            raise ValueError(f"block {node.path!r} has no finite slope at its steady input, {self._at(node, s)[0]}")
        return slopes

    def in_series(self) -> IIR | Process | None:
        """The linear model as sections in series or as one process, if it has either form."""
        if (paths := series_paths(self.plan, self.graph)) is None:
            return None
        stages = zip(self.plan.stages, self.states, strict=True)
        first_nodes = {stage.nodes[0].path: (stage.nodes[0], s) for stage, s in stages}
        gain, dynamic = 1.0, list[Block]()
        for path in paths:
            if (block := self.plan.netlist.blocks[path]).states or isinstance(block, IIR | History):
                dynamic.append(block)
                continue
            slope: Array | None = self._output_slopes(*first_nodes[path])
            if slope is None or (self.is_complex and (slope := _analytic(slope)) is None):
                return None
            gain *= slope.item()
        if all(isinstance(block, IIR | History) for block in dynamic):
            return _as_sections(gain, [part.block for block in dynamic for part in block.parts])
        process, *others = (block for block in dynamic if not isinstance(block, Delay))
        if others or not isinstance(process, Process) or self.is_complex:
            return None
        delay = sum(block.states for block in dynamic if block is not process) * process.seconds_per_sample
        return process.replace(gain=gain * process.gain, dead_time=process.dead_time + delay)

    def system(self, stages: Any, outputs: list[int]) -> Array:
        """[[A, B], [C, D]] of these stages, from the graph's inputs to the wires `outputs`."""
        paired, size = self.is_complex, 0
        own: dict[Node, Array] = {}
        for node in (node for number in stages for node in self.plan.stages[number].nodes):
            own[node] = places(np.arange(size, size := size + node.block.dynamic_states), paired)
        halves, inputs = 1 + paired, len(self.graph.inputs)
        unit = np.eye(halves * (size + inputs))
        moves = np.zeros((self.plan.netlist.wires, halves, len(unit)))
        moves[1 : 1 + inputs] = unit[halves * size :].reshape(inputs, halves, len(unit))
        advanced = np.zeros((halves * size, len(unit)))

        def arguments(node: Node) -> Array:
            return np.vstack([unit[own[node]], *moves[list(node.sources)]])

        for number in stages:
            stage, state = self.plan.stages[number], self.states[number]
            for i, index in stage.order:
                node = stage.nodes[i]
                slopes = self._output_slopes(node, state[stage.state_spans[i]])
                moves[node.targets[index]] = slopes[places([index], paired)] @ arguments(node)
            for node, span in zip(stage.nodes, stage.state_spans, strict=True):
                if isinstance(node.block, History):
                    newest = moves[(node.targets if node.block.recursive else node.sources)[0]]
                    advanced[own[node]] = np.vstack([newest, unit[own[node]]])[: len(own[node])]
                elif len(own[node]):
                    slopes = np.hstack(advance_slopes(node, state[span], *self._at(node, state[span]), paired))
                    advanced[own[node]] = slopes @ arguments(node)
        return np.vstack([advanced, *moves[outputs]])

    def is_stable(self) -> bool:
        """Whether no pole lies outside the unit circle. A loop too large to tell counts as stable."""
        for number, stage in enumerate(self.plan.stages):
            block = stage.nodes[0].block
            finite_memory = not stage.feeds_itself and isinstance(block, History) and not block.recursive
            if not finite_memory and 0 < len(stage.rest) <= MAX_STATES and stage.period <= _LONGEST_PERIOD:
                with np.errstate(all="ignore"):
                    transition = self._over_a_period(number)
                if not np.isfinite(transition).all() or np.abs(eigenvalues(transition)).max(initial=0.0) > 1 + 1e-9:
                    return False
        return True

    def _over_a_period(self, number: int) -> Array:
        """A stage's matrix A or, if it has held blocks, the product of those until they all run again."""
        stage, steady = self.plan.stages[number], self.states[number]
        self.states[number], transition = (state := steady.copy()), None
        for _ in range(stage.period):
            rows = self.system([number], [])
            transition = rows[:, : len(rows)] if transition is None else rows[:, : len(rows)] @ transition
            for node, span in zip(stage.nodes, stage.state_spans, strict=True):
                if node.block.law_period > 1:
                    advance(node, state[span], *self._at(node, state[span]))
        self.states[number] = steady
        return np.asarray(transition)


def _as_sections(gain: complex, parts: list[Any]) -> IIR:
    """A gain and `History` blocks in series, never multiplied out."""
    numerators = [part.factors()[0][0] for part in parts if not part.recursive]
    denominators = [part.factors()[0][1] for part in parts if part.recursive]
    count = max(len(numerators), len(denominators), 1)
    b, a = (_rows(side + [np.ones(1)] * (count - len(side))) for side in (numerators, denominators))
    return IIR(b * np.where(np.arange(count) == 0, gain, 1)[:, np.newaxis], a)


def _rows(polynomials: list[Array]) -> Array:
    return np.array([np.pad(row, (0, max(map(len, polynomials)) - len(row))) for row in polynomials])
