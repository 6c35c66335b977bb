"""A run in progress."""

import random
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ...blocks import Block
from ...blocks.arrays import Array, first_nonfinite
from ...blocks.compiling import identity
from ...blocks.memoryless import LONG_RUN
from ...blocks.settings import UnknownName, constants, names, whole
from ..attachments import FOREVER, Learner
from ..run import Run, State, read_inputs
from ..wiring import Wiring
from .pasts import PAST, past_from, with_past
from .plan import Plan, planned
from .recording import Recording
from .stages import Context

_ENTROPY = random.SystemRandom()

_FEEDERS: "WeakValueDictionary[int, Stream]" = WeakValueDictionary()
"""By the `id` of an online identifier: the run that last reset it, which alone may feed it."""


class Stream:
    """A graph that runs a chunk at a time, in constant memory. `Graph.stream` makes one.

    Its first push compiles or loads the code for all later ones. It pickles as its graph, state and identifiers, and
    the copy goes on exactly where the original stood. Batch identifiers need a whole record, so it does not feed them.
    """

    def __init__(
        self,
        graph: Wiring,
        taps: str | Iterable[str] | None,
        seed: int | None,
        state: Mapping[str, Any] | None,
        expected: int = FOREVER,
    ) -> None:
        self.seed = _ENTROPY.getrandbits(63) if seed is None else whole(seed, "seed", 0)
        self.sample: int = getattr(state, "sample", 0)
        """The index of the next sample."""
        self._graph, self._taps = graph, graph.outputs + names(taps, "taps")
        past = [switch for switch in planned(graph).netlist.switches if switch.sample < self.sample]
        self._replaced, self._switched = {path: block for _, path, block in past}, len(past)
        self._start(self.sample + expected)
        self._states = self._plan.states({} if state is None else self._checked(state))

    def _start(self, horizon: int) -> None:
        self._plan = planned(self._graph, horizon >= LONG_RUN)
        if self._replaced:
            self._plan = self._plan_with(self._replaced)
        netlist = self._plan.netlist
        self._wires = {tap: netlist.wire(tap) for tap in self._taps}
        self._learners: dict[str, Learner] = {
            name: it.identifier for name, it in netlist.attachments.items() if it.is_online
        }
        self._context = Context(self.seed, self._learners)
        self._context.horizon = horizon
        self._rehearsed: list[Array] | None = None

    def _plan_with(self, blocks: Mapping[str, Block]) -> Plan:
        return Plan(self._plan.netlist.with_blocks(blocks), self._plan.tuned)

    def _claim_learners(self) -> None:
        for learner in self._learners.values():
            _FEEDERS[id(learner)] = self

    def _checked(self, state: Mapping[str, Any]) -> dict[str, Array]:
        if not isinstance(state, Mapping):
            raise ValueError(f"state must be a run's state, or a mapping from blocks to arrays, but got {state!r}")
        netlist = self._plan.netlist
        sizes = {path: block.states for path, block in netlist.blocks.items() if block.states}
        memory = {path: constants(values, f"the state of {path!r}", 1) for path, values in state.items()}
        pasts = {path: memory.pop(path + PAST) for path in netlist.blocks if path + PAST in memory}
        for path, values in memory.items():
            if path not in sizes:
                raise UnknownName("state names no stateful block with", path, sizes)
            if len(values) != sizes[path]:
                raise ValueError(f"block {path!r} has {sizes[path]} states, but state gives {len(values)}")
        for path, lengths in netlist.pasts.items():
            if len(pasts.get(path, ())) == sum(lengths):
                memory[path + PAST] = pasts[path]
            elif path in memory:
                memory[path + PAST] = past_from(netlist.blocks[path], memory[path], lengths)
        return memory

    @property
    def graph(self) -> Any:
        """The graph as it now is, with the blocks that have been replaced."""
        return self._graph.with_blocks(self._replaced)

    @property
    def state(self) -> State:
        """The blocks' present state."""
        return State(self._plan.memory(self._states), self.sample)

    @property
    def identifiers(self) -> dict[str, Any]:
        """The attached identifiers, by name."""
        return {name: it.identifier for name, it in self._plan.netlist.attachments.items()}

    def replace(self, name: str, block: Any) -> None:
        """Put another block of the same kind and feedthrough in place.

        A filter keeps its past, which for a longer one is padded with the oldest value that was kept.
        """
        before = self._plan.netlist.blocks
        self._take_over(name, block)
        if self._rehearsed is not None and _form(before[name]) != _form(self._plan.netlist.blocks[name]):
            self._rehearse(self._rehearsed)

    def _take_over(self, path: str, block: Any) -> None:
        new, netlist, memory = self._graph.successor(path, block), self._plan.netlist, self._plan.memory(self._states)
        old = netlist.blocks[path]
        memory[path] = netlist.as_run(path, new).inherited_state(old, memory.get(path, old.rest()))
        if path in netlist.pasts:
            memory[path] = with_past(new, memory[path], memory[path + PAST], netlist.pasts[path])
        self._plan = self._plan_with({path: new})
        self._replaced, self._states = self._replaced | {path: new}, self._plan.states(memory)

    def _rehearse(self, inputs: list[Array]) -> None:
        """Have the code ready for the present blocks, and for every other form that the switches will give them."""
        memory, later, seen = self._plan.memory(self._states), dict[str, Block](), set[Hashable]()
        self._plan.rehearse(memory, inputs, self._learners)
        forms: dict[str, Hashable] = {}
        for _, path, block in self._plan.netlist.switches[self._switched :]:
            later[path], forms[path] = block, _form(block)
            if (together := tuple(forms.values())) not in seen:
                seen.add(together)
                unchanged = {name: state for name, state in memory.items() if name not in later}
                self._plan_with(later).rehearse(unchanged, inputs, self._learners)
        self._rehearsed = [np.empty(0, signal.dtype) for signal in inputs]

    def push(self, inputs: Any = None, *, samples: int | None = None) -> Run:
        """Run the next chunk. If that fails, the stream and its identifiers stay as they were."""
        for name, learner in self._learners.items():
            if _FEEDERS.get(id(learner)) is not self:
                raise ValueError(
                    f"another run has taken over the identifier {name!r} since this stream began, and it cannot learn "
                    "from both. Copies of a graph share their identifiers: attach another to graph.detached()"
                )
        before, followers = vars(self).copy(), self._context.follower_states
        snapshots = [(learner, learner.snapshot()) for learner in self._learners.values()]
        self._states = [state.copy() for state in self._states]
        self._context.follower_states = {path: state.copy() for path, state in followers.items()}
        try:
            signals, count, scan_inputs = _read(inputs, self._graph, samples)
            run = self._advance(signals, count, scan_inputs)
            if self._rehearsed is None:
                self._rehearse(signals)
            return run
        except BaseException:
            vars(self).update(before)
            self._context.follower_states = followers
            for learner, snapshot in snapshots:
                learner.restore(snapshot)
            raise

    def _advance(self, signals: list[Array], count: int, scan_inputs: Callable[[], Any]) -> Run:
        start, context, switches = self.sample, self._context, self._plan.netlist.switches
        context.scan_inputs = scan_inputs
        if not self._plan.single_pass:
            scan_inputs()
        context.recording = recording = Recording(set(self._wires.values()), count)
        while (done := recording.done) < count:
            while self._switched < len(switches) and switches[self._switched].sample == self.sample:
                self._take_over(*switches[self._switched][1:])
                self._switched += 1
            until = switches[self._switched].sample if self._switched < len(switches) else start + count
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
        kept = {name: vars(self)[name] for name in ("seed", "sample", "_graph", "_taps", "_replaced", "_switched")}
        return kept | {"memory": dict(self.state), "followers": self._context.follower_states}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        memory, followers = saved.pop("memory"), saved.pop("followers")
        vars(self).update(saved)
        self._start(FOREVER)
        self._claim_learners()
        self._states, self._context.follower_states = self._plan.states(memory), followers


def _form(block: Block) -> tuple[Any, ...]:
    """All of a block that its compiled code can depend on."""
    parts = [part.block for part in block.parts]
    return tuple((type(b), b.states, len(b.packed), b.packed.dtype, identity(b.equations().output)) for b in parts)


def _read(inputs: Any, graph: Wiring, samples: int | None) -> tuple[list[Array], int, Callable[[], None]]:
    """The inputs, their length, and the check that they are finite, which a plan of a single pass seldom needs."""
    signals, count = read_inputs(inputs, graph.inputs, samples, scan=False)

    def scan() -> None:
        for signal in signals:
            if first_nonfinite(signal) >= 0:
                read_inputs(inputs, graph.inputs, samples)

    return signals, count, scan


def opened(graph: Wiring, taps: Any, seed: int | None, state: Mapping[str, Any] | None) -> Stream:
    """A new stream, whose online identifiers have been reset."""
    stream = Stream(graph.copy(), taps, seed, state)
    stream._claim_learners()
    for learner in stream._learners.values():
        learner.reset()
    return stream


def simulated(
    graph: Wiring,
    inputs: Any,
    samples: int | None,
    taps: Any,
    seed: int | None,
    state: Mapping[str, Any] | None,
) -> Run:
    """One whole run, which resets and feeds every attached identifier, or fails and leaves them as they were."""
    plan = planned(graph)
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
                *(run[side[0]] if len(side) == 1 else np.column_stack([run[t] for t in side]) for side in sides if side)
            )
    except BaseException:
        for identifier, snapshot in snapshots:
            identifier.restore(snapshot)
        raise
    stream._claim_learners()
    for tap in set(recorded) - {*graph.outputs, *asked}:
        del run[tap]
    return run
