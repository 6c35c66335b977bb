"""A run in progress."""

import random
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ...blocks import Block
from ...blocks.arrays import Array, first_nonfinite
from ...blocks.memoryless import LONG_RUN
from ...blocks.settings import UnknownName, constants, names, whole
from ..attachments import Learner
from ..run import Run, State, read_inputs
from .recording import Recording
from .stages import Context

if TYPE_CHECKING:
    from ..graph import Graph

_ENTROPY = random.SystemRandom()


class Stream:
    """A graph that runs a chunk at a time, in constant memory. `Graph.stream` makes one.

    It pickles as its graph, state and identifiers, and the copy goes on exactly where the original stood.
    Batch identifiers need a whole record, so a stream does not feed them.
    """

    def __init__(
        self,
        graph: "Graph",
        taps: str | Iterable[str] | None,
        seed: int | None,
        state: Mapping[str, Any] | None,
        expected: int = 0,
    ) -> None:
        self.seed = _ENTROPY.getrandbits(63) if seed is None else whole(seed, "seed", 0)
        self.sample: int = getattr(state, "sample", 0)
        """The index of the next sample."""
        self._graph, self._plan = graph, graph.plan()
        self._taps = graph.outputs + names(taps, "taps")
        self._switches = self._plan.netlist.switches
        if past := {switch.path: switch.block for switch in self._switches if switch.sample < self.sample}:
            self._graph = graph.with_blocks(past)
            self._switches = [switch for switch in self._switches if switch.sample >= self.sample]
        self._start(self._graph, {} if state is None else self._checked(state), expected)

    def _start(self, graph: "Graph", memory: Mapping[str, Array], expected: int = 0) -> None:
        self._adopt(graph, memory, tuned=self.sample + expected >= LONG_RUN)
        attachments = self._plan.netlist.attachments.items()
        self._learners: dict[str, Learner] = {name: it.identifier for name, it in attachments if it.is_online}
        self._context = Context(self.seed, self._learners)

    def _adopt(self, graph: "Graph", memory: Mapping[str, Array], tuned: bool) -> None:
        self._graph, self._plan = graph, graph.plan(tuned)
        self._states = self._plan.states(memory)
        self._wires = {tap: self._plan.netlist.wire(tap) for tap in self._taps}

    def _checked(self, state: Mapping[str, Any]) -> dict[str, Array]:
        if not isinstance(state, Mapping):
            raise ValueError(f"state must be a run's state, or a mapping from blocks to arrays, but got {state!r}")
        sizes = {path: block.states for path, block in self._graph.plan().netlist.blocks.items() if block.states}
        memory = {path: constants(values, f"the state of {path!r}", 1) for path, values in state.items()}
        for path, values in memory.items():
            if path not in sizes:
                raise UnknownName("state names no stateful block with", path, sizes)
            if len(values) != sizes[path]:
                raise ValueError(f"block {path!r} has {sizes[path]} states, but state gives {len(values)}")
        return memory

    @property
    def graph(self) -> "Graph":
        """The graph as it now is, with the blocks that have been replaced."""
        return self._graph.copy()

    @property
    def state(self) -> State:
        """The blocks' present state."""
        return State(self._plan.memory(self._states), self.sample)

    @property
    def identifiers(self) -> dict[str, Any]:
        """The attached identifiers, by name."""
        return self._graph.identifiers

    def replace(self, name: str, block: Any) -> None:
        """Put another block of the same kind and feedthrough in place. A filter keeps its past."""
        new, memory = self._graph.successor(name, block), self._plan.memory(self._states)
        old: Block = self._plan.netlist.blocks[name]
        memory[name] = new.inherited_state(old, memory.get(name, np.empty(0)))
        self._adopt(self._graph.with_blocks({name: new}), memory, self._plan.tuned)

    def push(self, inputs: Any = None, *, samples: int | None = None) -> Run:
        """Run the next chunk. If that fails, the stream and its identifiers stay as they were."""
        before, followers = vars(self).copy(), self._context.follower_states
        snapshots = [(learner, learner.snapshot()) for learner in self._learners.values()]
        self._states = [state.copy() for state in self._states]
        self._context.follower_states = {path: state.copy() for path, state in followers.items()}
        try:
            return self._advance(*_read(inputs, self._graph, samples))
        except BaseException:
            vars(self).update(before)
            self._context.follower_states = followers
            for learner, snapshot in snapshots:
                learner.restore(snapshot)
            raise

    def _advance(self, signals: list[Array], count: int, scan_inputs: Callable[[], Any]) -> Run:
        start, context = self.sample, self._context
        context.horizon, context.scan_inputs = start + count, scan_inputs
        if context.horizon >= LONG_RUN and not self._plan.tuned:
            self._adopt(self._graph, self.state, tuned=True)
        if not self._plan.single_pass:
            scan_inputs()
        context.recording = recording = Recording(set(self._wires.values()), count)
        while (done := recording.done) < count:
            while self._switches and self._switches[0].sample == self.sample:
                self.replace(*self._switches[0][1:])
                self._switches = self._switches[1:]
            until = self._switches[0].sample if self._switches else context.horizon
            length = min(self._plan.chunk, count - done, until - self.sample)
            wires, context.sample = self._plan.wires(signals, done, length), self.sample
            self._plan.run(self._states, wires, context)
            recording.keep(wires)
            self.sample += length
        plan, states, stop = self._plan, self._states, self.sample
        return Run(
            recording.signals(self._wires),
            start,
            self.seed,
            self._graph.sample_rate,
            lambda: State(plan.memory(states), stop),
        )

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: vars(self)[name] for name in ("seed", "sample", "_graph", "_taps", "_switches")}
        return kept | {"memory": dict(self.state), "followers": self._context.follower_states}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        memory, followers = saved.pop("memory"), saved.pop("followers")
        vars(self).update(saved)
        self._start(self._graph, memory)
        self._context.follower_states = followers


def _read(inputs: Any, graph: "Graph", samples: int | None) -> tuple[list[Array], int, Callable[[], None]]:
    """The inputs, their length, and the check that they are finite, which a plan of a single pass seldom needs."""
    signals, count = read_inputs(inputs, graph.inputs, samples, scan=False)

    def scan() -> None:
        for signal in signals:
            if first_nonfinite(signal) >= 0:
                read_inputs(inputs, graph.inputs, samples)

    return signals, count, scan


def opened(graph: "Graph", taps: Any, seed: int | None, state: Mapping[str, Any] | None) -> Stream:
    """A new stream, whose online identifiers have been reset."""
    stream = Stream(graph.copy(), taps, seed, state)
    for learner in stream._learners.values():
        learner.reset()
    return stream


def simulated(
    graph: "Graph",
    inputs: Any,
    samples: int | None,
    taps: Any,
    seed: int | None,
    state: Mapping[str, Any] | None,
) -> Run:
    """One whole run, which resets and feeds every attached identifier, or fails and leaves them as they were."""
    plan = graph.plan()
    signals, count, scan_inputs = _read(inputs, graph, samples)
    asked = recorded = names(taps, "taps")
    batch, snapshots = [], []
    for it in plan.netlist.attachments.values():
        if not it.is_online:
            batch.append(it)
            recorded += it.inputs + it.outputs
        if hasattr(it.identifier, "snapshot"):
            snapshots.append((it.identifier, it.identifier.snapshot()))
    stream = Stream(graph, recorded, seed, state, count)
    try:
        for learner in stream._learners.values():
            learner.reset()
        run = stream._advance(signals, count, scan_inputs)
        for identifier, *sides in batch:
            identifier.fit(
                *(run[side[0]] if len(side) == 1 else np.column_stack([run[t] for t in side]) for side in sides)
            )
    except BaseException:
        for identifier, snapshot in snapshots:
            identifier.restore(snapshot)
        raise
    if batch:
        run._values = {tap: run[tap] for tap in graph.outputs + asked}
    return run
