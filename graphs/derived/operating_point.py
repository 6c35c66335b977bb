"""The point at which a whole graph stands still, and its slopes there."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from ...blocks.arrays import Array, as_numbers
from ...blocks.linear.history import History
from ...blocks.linear.realisation import MAX_STATES, eigenvalues
from ...blocks.settings import constants
from ..engine.netlist import Node
from ..engine.plan import NotFinite
from ..engine.runnable import Runnable
from ..engine.stages import Stage
from ..run import read_signals
from .equilibrium import Equilibrium, advance, advance_slopes, is_linear, output_slopes, places
from .settling import Settling

_LONGEST_PERIOD = 10_000
"""The stability of held blocks is followed over up to this many samples."""

_ROUNDING, _ROUNDING_OF_LARGEST = 1e-9, 1e-12
"""How far rounding may move a state or a pole: as a share of itself, and of the largest state beside it."""

_NEAR = 1e-3
"""A run that can get no further, for rounding or for lack of time, has settled if it is this near, relatively."""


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


class OperatingPoint:
    """The wires and the stages' states, which `settle` moves from rest to the steady state."""

    def __init__(self, graph: Runnable, inputs: Any, state: Mapping[str, Any] | None) -> None:
        self.graph = time_invariant(graph, "a steady state", or_periodic=True)
        self.plan = plan = self.graph.plan()
        self._levels = {name: it[0] for name, it in zip(graph.inputs, _levels(inputs, graph.inputs), strict=True)}
        muted = graph.blocks.keys() - {path for path, block in self.graph.blocks.items() if block.states}
        if isinstance(state, Mapping):
            state = {path: values for path, values in state.items() if path not in muted}
        self._start = self.graph.stream(state=state).state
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
        first = self._start
        wait = self.plan.period - first.sample % self.plan.period  # past a start-up, until every held block is due
        with suppress(NotFinite):
            inputs = {name: np.full(wait, level) for name, level in self._levels.items()}
            first = self.graph.simulate(inputs, samples=wait, state=first).state
        if self._solves(first) and (self._is_unique or self._is_near(first)):
            return
        if self._is_unique:
            self._solve(first)  # no other start would do better, so say why
        run = Settling(self.graph, first, self._levels)
        state: Mapping[str, Array] = first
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
        return all(np.allclose(a, b, _ROUNDING, _ROUNDING_OF_LARGEST * np.abs(b).max(initial=0.0)) for a, b in pairs)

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
    def output_slopes(self, node: Node, s: Array) -> Array:
        """[∂y/∂s, ∂y/∂x] of a node in this state, at its steady inputs."""
        slopes = np.hstack(output_slopes(node, s, self._at(node, s)[0], self.is_complex))
        if not np.isfinite(slopes).all():
            raise ValueError(f"block {node.path!r} has no finite slope at its steady input, {self._at(node, s)[0]}")
        return slopes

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
                slopes = self.output_slopes(node, state[stage.state_spans[i]])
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
                if (
                    not np.isfinite(transition).all()
                    or np.abs(eigenvalues(transition)).max(initial=0.0) > 1 + _ROUNDING
                ):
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
