"""A graph's steady state under a constant input, and its linear model there."""

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ...blocks import IIR, Drift, StateSpace
from ...blocks.arrays import Array, as_numbers, is_complex
from ...blocks.linear.history import History
from ...blocks.settings import constants, whole
from ..engine.netlist import Node
from ..engine.plan import NotFinite, Plan
from ..run import ByName, State, read_signals
from .equilibrium import Equilibrium, advance_slopes, as_real, output_slopes, places

if TYPE_CHECKING:
    from ..graph import Graph

MAX_STATES = 2000
_SETTLING = (257, 769, 3079, 12289)
"""The lengths of the stretches of the run: primes, so that a short cycle does not pass for standing still."""


class SteadyState(ByName[Any]):
    """The constant value of each tap. A run that starts with `state=` this `state` stays at these values."""

    _missing = "there is no tap"

    def __init__(self, values: dict[str, Any], state: State) -> None:
        super().__init__(values)
        self.state = state

    def __repr__(self) -> str:
        return f"SteadyState({', '.join(f'{tap!r}: {value:.6g}' for tap, value in self.items())})"


def steady_state(graph: "Graph", inputs: Any = None, *, state: Mapping[str, Any] | None = None) -> SteadyState:
    """The value of every tap, without noise, once constant `inputs` have acted for ever.

    `inputs` is a number; for several, a sequence or a mapping by name; by default they are 0. Of several steady
    states, this is the one that a run from rest, or from `state`, settles in. An unstable one comes with a warning.
    """
    point = _OperatingPoint(graph, inputs, state)
    if not point.settled and not point.is_stable():
        warnings.warn("this steady state is unstable: a run does not settle in it", RuntimeWarning, stacklevel=2)
    values = {tap: point.wires[wire].item() for tap, wire in point.plan.netlist.taps.items()}
    return SteadyState(values, State(point.plan.memory(point.states)))


def linearise(graph: "Graph", inputs: Any = None, *, state: Mapping[str, Any] | None = None) -> IIR | StateSpace:
    """The block that maps small changes of the inputs to those of the outputs, at the `steady_state`.

    Filters and curves in series give an `IIR`, and any other graph a `StateSpace` of up to 2000 states. Away from
    0, an envelope curve treats changes of amplitude and of phase differently. The result is then a real
    `StateSpace` with two ports for each signal: its real part, then its imaginary part.
    """
    point = _OperatingPoint(graph, inputs, state)
    if not (graph.inputs and graph.outputs):
        raise ValueError(f"a linear model needs inputs and outputs, but got {graph!r}")
    if (sections := point.sections()) is not None:
        return sections
    nodes, paired = point.plan.netlist.nodes, point.is_complex
    count = whole(sum(node.block.dynamic_states for node in nodes), "the number of states", 0, MAX_STATES)
    system = point.system(range(len(point.plan.stages)), [point.plan.netlist.wire(tap) for tap in graph.outputs])
    if paired and (analytic := _analytic(system)) is not None:
        system, paired = analytic, False
    if not count:
        system = np.pad(system, ((1, 0), (1, 0)))
    n = count * (1 + paired) or 1
    return StateSpace(system[:n, :n], system[:n, n:], system[n:, :n], system[n:, n:])


def _analytic(matrix: Array) -> Array | None:
    """The complex matrix that acts as this real one does, if there is one."""
    direct = matrix[::2, ::2] + 1j * matrix[1::2, ::2]
    close = np.abs(as_real(direct) - matrix) <= 1e-7 * np.kron(np.abs(direct), np.ones((2, 2)))
    return np.asarray(direct) if close.all() else None


def series_nodes(plan: Plan, graph: "Graph") -> list[Node] | None:
    """The nodes from the graph's one input to its one output, if each has one input and none is in a loop."""
    if len(graph.inputs) != 1 or len(graph.outputs) != 1:
        return None
    writers = {wire: node for node in plan.netlist.nodes for wire in node.targets}
    wire, nodes = plan.netlist.wire(graph.outputs[0]), list[Node]()
    while wire != plan.netlist.wire(graph.inputs[0]):
        node = writers.pop(wire, None)
        if node is None or len(node.sources) != 1 or len(node.targets) != 1:
            return None
        nodes.append(node)
        wire = node.sources[0]
    return nodes[::-1]


def time_invariant(graph: "Graph", purpose: str) -> "Graph":
    """The graph without noise and identifiers, which must not change with time."""
    if not hasattr(graph, "without_noise"):
        raise ValueError(f"{purpose} needs a Graph, such as a fit's model_ or series(block), but got {graph!r}")
    quiet = graph.detached().without_noise()
    netlist = quiet.plan().netlist
    drifting = [path for path, block in netlist.blocks.items() if isinstance(block, Drift)]
    if changing := drifting + [switch.path for switch in netlist.switches]:
        raise ValueError(f"{purpose} needs a graph that does not change with time, but block {changing[0]!r} does")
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


class _OperatingPoint:
    """The wires and the stages' states in the steady state: Newton's method, from where a run gets to."""

    def __init__(self, graph: "Graph", inputs: Any, state: Mapping[str, Any] | None) -> None:
        self.graph = time_invariant(graph, "a steady state")
        self.plan = plan = self.graph.plan()
        levels = _levels(inputs, graph.inputs)
        muted = graph.blocks.keys() - {path for path, block in self.graph.blocks.items() if block.states}
        if isinstance(state, Mapping):
            state = {path: values for path, values in state.items() if path not in muted}
        starts = [plan.states(memory) for memory in self._approach(levels, state)]
        self.wires: dict[int, Any] = {wire: level[0] for wire, level in enumerate([np.zeros(1), *levels])}
        self.states = [self._solved(number, [start[number] for start in starts]) for number in range(len(plan.stages))]
        self.is_complex = any(map(is_complex, self.states + levels))

    def _approach(self, levels: list[Array], state: Mapping[str, Any] | None) -> list[Mapping[str, Array]]:
        """States to start from: the end of a run, unless it grows without bound, and its start."""
        stream = self.graph.stream(state=state)
        first = before = stream.state
        self.settled, sizes = False, []
        for samples in _SETTLING:
            constant = {name: np.repeat(level, samples) for name, level in zip(self.graph.inputs, levels, strict=True)}
            try:
                stream.push(constant, samples=samples)
            except NotFinite:
                return [first]
            after = stream.state
            sizes.append(max((np.abs(values).max() for values in after.values()), default=0.0))
            if all(np.abs(s - before[path]).max() <= 1e-6 * np.abs(s).max() for path, s in after.items()):
                self.settled = True
                break
            before = after
        return [after, first] if self.settled or sizes[-1] <= 1e3 * sizes[-2] else [first]

    def _solved(self, number: int, starts: list[Array]) -> Array:
        stage = self.plan.stages[number]
        sources = np.array([self.wires[wire] for wire in stage.sources])
        if not stage.feeds_itself and callable(block := stage.nodes[0].block):
            with np.errstate(all="ignore"):
                self.wires[stage.targets[0]] = y = block(*(self.wires[wire] for wire in stage.nodes[0].sources))
            if not np.isfinite(y):
                raise ValueError(f"there is no steady state for this input: block {stage.nodes[0].path!r} gives {y}")
            return np.zeros(0, np.result_type(sources, y))
        for start in starts:
            problem = Equilibrium(stage, sources, start.astype(np.result_type(sources, stage.parameters, *starts)))
            if problem.solve():
                self.wires |= problem.wires()
                return problem.state()
        raise ValueError(
            f"no steady state was found for this input: block {problem.restless.path!r} cannot stand still. Look for "
            "an integrator whose input is not 0, or a loop with no equilibrium; or give a state= near to one"
        )

    def _at(self, node: Node, s: Array) -> tuple[Array, Array]:
        """The node's inputs and outputs."""
        x, y = (np.array([self.wires[wire] for wire in side], s.dtype) for side in (node.sources, node.targets))
        return x, y

    @np.errstate(all="ignore")
    def _output_slopes(self, node: Node, s: Array) -> Array:
        slopes = np.hstack(output_slopes(node, s, self._at(node, s)[0], self.is_complex))
        if not np.isfinite(slopes).all():
            raise ValueError(f"block {node.path!r} has no finite slope at its steady input, {self._at(node, s)[0]}")
        return slopes

    def sections(self) -> IIR | None:
        """The linear model as sections in series, if it has that form."""
        nodes = series_nodes(self.plan, self.graph)
        if nodes is None or any(node.block.states and not isinstance(node.block, History) for node in nodes):
            return None
        states = {stage.nodes[0]: s for stage, s in zip(self.plan.stages, self.states, strict=True)}
        gain, numerators, denominators = 1.0, list[Array](), list[Array]()
        for node in nodes:
            if isinstance(node.block, History):
                ((b, a),) = node.block.factors()
                (denominators if node.block.recursive else numerators).append(a if node.block.recursive else b)
                continue
            slope: Array | None = self._output_slopes(node, states[node])
            if slope is None or (self.is_complex and (slope := _analytic(slope)) is None):
                return None
            gain *= slope.item()
        count = max(len(numerators), len(denominators), 1)
        b, a = (_rows(side + [np.ones(1)] * (count - len(side))) for side in (numerators, denominators))
        return IIR(b * np.where(np.arange(count) == 0, gain, 1)[:, np.newaxis], a)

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
            if not finite_memory and 0 < len(stage.rest) <= MAX_STATES:
                rows = self.system([number], [])
                if np.abs(np.linalg.eigvals(rows[:, : len(rows)])).max(initial=0.0) > 1 + 1e-9:
                    return False
        return True


def _rows(polynomials: list[Array]) -> Array:
    return np.array([np.pad(row, (0, max(map(len, polynomials)) - len(row))) for row in polynomials])
