"""A graph's steady state under a constant input, and its linear model there."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...blocks import IIR, Block, Delay, Process, StateSpace
from ...blocks.arrays import Array
from ...blocks.linear.history import History
from ...blocks.linear.realisation import MAX_STATES, Matrices
from ...blocks.settings import whole
from ..engine.plan import Plan
from ..engine.runnable import Runnable
from ..run import ByName, State
from .equilibrium import as_real, is_linear
from .operating_point import OperatingPoint, time_invariant

_SLOPE_ERROR = 1e-7
"""Slopes that differ by less than this share are the same, as far as finite differences can tell."""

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
    point = OperatingPoint(graph, inputs, state)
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
    point = OperatingPoint(graph, inputs, state)
    if not (graph.inputs and graph.outputs):
        raise ValueError(f"a linear model needs inputs and outputs, but got {graph!r}")
    nodes = point.plan.netlist.nodes
    count = sum(node.block.dynamic_states for node in nodes)
    if series_paths(point.plan, point.graph) is None:  # refused before it takes time to settle
        _check_size(count)
    if not all(map(is_linear, nodes)):
        point.settle()
    if point.unfinished:
        warnings.warn(point.unfinished, RuntimeWarning, stacklevel=2)
    if (chain := _in_series(point)) is not None:
        return chain.clocked(graph.sample_rate) if isinstance(chain, Process) else chain.bound_to(graph.sample_rate)
    _check_size(count)
    paired = point.is_complex
    system = point.system(range(len(point.plan.stages)), [point.plan.netlist.wire(tap) for tap in graph.outputs])
    if paired and (analytic := _analytic(system)) is not None:
        system, paired = analytic, False
    n = count * (1 + paired)
    matrices = Matrices(system[:n, :n], system[:n, n:], system[n:, :n], system[n:, n:])
    return StateSpace(*_without_idle_states(matrices).padded()).bound_to(graph.sample_rate)


def _check_size(states: int) -> None:
    whole(states, "the number of a linear model's states, of which each sample of delay is one,", 0, MAX_STATES)


def _without_idle_states(system: Matrices) -> Matrices:
    """Less the states that never move, such as a disused integrator, or that nothing reads."""
    A, B, C, D = system
    kept = np.hstack([system.shifted(-1).A, B]).any(axis=1) & np.vstack([A, C]).any(axis=0)
    return Matrices(A[np.ix_(kept, kept)], B[kept], C[:, kept], D)


def _analytic(matrix: Array) -> Array | None:
    """The complex matrix that acts as this real one does, if there is one."""
    direct = matrix[::2, ::2] + 1j * matrix[1::2, ::2]
    close = np.abs(as_real(direct) - matrix) <= _SLOPE_ERROR * np.kron(np.abs(direct), np.ones((2, 2)))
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


def _in_series(point: OperatingPoint) -> IIR | Process | None:
    """The linear model as sections in series or as one process, if it has either form."""
    if (paths := series_paths(point.plan, point.graph)) is None:
        return None
    stages = zip(point.plan.stages, point.states, strict=True)
    first_nodes = {stage.nodes[0].path: (stage.nodes[0], s) for stage, s in stages}
    gain, dynamic = 1.0, list[Block]()
    for path in paths:
        if (block := point.plan.netlist.blocks[path]).states or isinstance(block, IIR | History):
            dynamic.append(block)
            continue
        slope: Array | None = point.output_slopes(*first_nodes[path])
        if slope is None or (point.is_complex and (slope := _analytic(slope)) is None):
            return None
        gain *= slope.item()
    if all(isinstance(block, IIR | History) for block in dynamic):
        return _as_sections(gain, [part.block for block in dynamic for part in block.parts])
    process, *others = (block for block in dynamic if not isinstance(block, Delay))
    if others or not isinstance(process, Process) or point.is_complex:
        return None
    delay = sum(block.states for block in dynamic if block is not process) * process.seconds_per_sample
    return process.replace(gain=gain * process.gain, dead_time=process.dead_time + delay)


def _as_sections(gain: complex, parts: list[Any]) -> IIR:
    """A gain and `History` blocks in series, never multiplied out."""
    numerators = [part.factors()[0][0] for part in parts if not part.recursive]
    denominators = [part.factors()[0][1] for part in parts if part.recursive]
    gain *= np.prod([b[0] for b in numerators if len(b) == 1])  # a column of them would be read as one polynomial
    numerators, denominators = ([it for it in side if len(it) > 1] for side in (numerators, denominators))
    count = max(len(numerators), len(denominators), 1)
    b, a = (_rows(side + [np.ones(1)] * (count - len(side))) for side in (numerators, denominators))
    return IIR(b * np.where(np.arange(count) == 0, gain, 1)[:, np.newaxis], a)


def _rows(polynomials: list[Array]) -> Array:
    return np.array([np.pad(row, (0, max(map(len, polynomials)) - len(row))) for row in polynomials])
