"""The units of a plan, each of which turns chunks of some wires into chunks of others."""

from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np

from ...blocks.arrays import Array, first_nonfinite, is_complex
from ...blocks.compiling import BecameComplex, Function, Program
from ...blocks.linear.history import FIR, REGISTER_STATES, History
from ...blocks.memoryless import Memoryless
from ..attachments import FOREVER, Learner
from ..progress import samples_at_once
from .circuit import Circuit
from .netlist import ZERO, Node
from .noise_source import NoiseSource
from .recording import Recording
from .tabled import Table, tabled
from .unrolled import slides, unrolled

Wires = list[Array]

_MOST_UNROLLED = 48
"""Compiling straight-line code for more nodes than this takes longer than it saves."""

_MOST_LONG_FILTERS = 4
"""More, as in an oversampled block, compile for half a second each, and run little faster than from a table."""

_LONGEST_SHIFT = 256
"""A table shifts a history at every sample. For a longer one than this, even a short run compiles a sliding window."""

_INTERPRETED_WORK, _INTERPRETED_USER_WORK = 2500, 25_000
"""The operations of a node that Python does sooner than code loads from the cache; or, for a user's code, compiles."""


class Context:
    """What stages need of the run that they are in."""

    def __init__(self, seed: int = 0, learners: Mapping[str, Learner] | None = None) -> None:
        self.noise = NoiseSource(seed)
        self.learners = learners or {}
        self.follower_states: dict[str, Array] = {}
        self.recording = Recording()
        self.scan_inputs: Callable[[], Any] = tuple  # refuses inputs that are not finite
        self.known_finite = False  # set by a stage that has checked its own wires
        self.sample = 0  # at the start of the chunk
        self.horizon = FOREVER  # how far the run is known to go, which decides whether compiling pays


class Stage(Circuit):
    """A circuit that runs over a chunk. It is complex if any of its signals, parameters or states is."""

    def __init__(self, nodes: list[Node]) -> None:
        super().__init__(nodes)
        self.written = self.targets
        self._noisy = [node for node in nodes if node.noise]
        self._drawn = {node.sources[-1] for node in self._noisy}
        self._given = [wire for wire in self.sources if wire not in self._drawn]
        last_part = {node.path: i for i, node in enumerate(nodes)}
        self._watched = [(nodes[i].targets[j], nodes[i]) for i, j in self.order if last_part[nodes[i].path] == i]
        self._real_only = [node for node in nodes if node.block.real_only]

    @property
    def operations(self) -> int:
        """Roughly, the arithmetic for one sample."""
        return sum(node.block.operations_per_sample for node in self.nodes)

    @property
    def single_pass(self) -> bool:
        """Whether the stage needs no working memory, and checks its sources as it reads them."""
        return not self.feeds_itself and getattr(self.nodes[0].block, "single_pass", False)

    def run(self, p: Array, s: Array, wires: Wires, context: Context) -> Array:
        """Write the target wires and return the state, which is `s` itself unless it became complex."""
        s = self.prepare(p, s, wires, context)
        try:
            self._run(p, s, wires, context)
        except BecameComplex:
            return self.run(p, s.astype(complex), wires, context)
        return s

    def rehearse(self, s: Array, wires: Wires, context: Context) -> None:
        """Compile or load the stage's code, by a run over empty wires."""
        self.run(self.parameters, s, wires, context)

    def prepare(self, p: Array, s: Array, wires: Wires, context: Context) -> Array:
        """Draw the noise, and return the state in the type that the stage now has."""
        if not is_complex(s) and "c" in [p.dtype.kind] + [wires[wire].dtype.kind for wire in self._given]:
            s = s.astype(complex)
        if self._real_only and is_complex(s):
            raise ValueError(
                f"block {self._real_only[0].path!r} is for real signals, but its signal or its loop is complex; a "
                "curve for baseband goes in an Envelope"
            )
        for node in self._noisy:
            assert node.noise is not None
            count = len(wires[0])
            wires[node.sources[-1]] = context.noise.draw(node.path, node.noise, context.sample, count, is_complex(s))
        return s

    def _run(self, p: Array, s: Array, wires: Wires, context: Context) -> None:
        raise NotImplementedError

    def inputs(self, s: Array, wires: Wires) -> tuple[Array, ...]:
        """The first node's input chunks, in the stage's type."""
        return tuple([wires[wire].astype(s.dtype, copy=False) for wire in self.nodes[0].sources])

    def first_fault(self, wires: Wires) -> tuple[int, Node] | None:
        """The first sample of the chunk that is not finite, and the node that made it."""
        fault = None
        for wire, node in self._watched:
            sample = first_nonfinite(wires[wire])
            if sample >= 0 and (fault is None or sample < fault[0]):
                fault = sample, node
        return fault


class MemorylessStage(Stage):
    """One static block outside feedback."""

    def __init__(self, nodes: list[Node], tuned: bool) -> None:
        super().__init__(nodes)
        self._block: Any = nodes[0].block
        self._tuned = tuned

    def rehearse(self, s: Array, wires: Wires, context: Context) -> None:
        if self._block.is_pure:  # any other function is never compiled, and may not expect an empty chunk
            with suppress(Exception):
                super().rehearse(s, wires, context)
        else:
            wires[self.targets[0]] = self.inputs(s, wires)[0]

    def _run(self, p: Array, s: Array, wires: Wires, context: Context) -> None:
        target, inputs = self.targets[0], self.inputs(s, wires)
        room = partial(context.recording.room, target, len(wires[0]))
        wires[target], context.known_finite = self._block.run_into(room, p, inputs, self._tuned)


class HistoryStage(Stage):
    """One delay or filter outside feedback."""

    @property
    def operations(self) -> int:
        return 1 if isinstance(self.nodes[0].block, FIR) else super().operations  # a long FIR goes through the FFT

    def _run(self, p: Array, s: Array, wires: Wires, context: Context) -> None:
        block: Any = self.nodes[0].block
        (x,) = self.inputs(s, wires)
        wires[self.targets[0]] = y = context.recording.room(self.targets[0], len(x), s.dtype)
        context.known_finite = block.run(p, s[np.newaxis], x[np.newaxis], y[np.newaxis])


class LearnerStage(Stage):
    """One online identifier outside feedback."""

    def rehearse(self, s: Array, wires: Wires, context: Context) -> None:
        s = self.prepare(self.parameters, s, wires, context)
        context.learners[self.nodes[0].path].rehearse(*self.nodes[0].ports, is_complex(s))
        for wire in self.targets:
            wires[wire] = s

    def _run(self, p: Array, s: Array, wires: Wires, context: Context) -> None:
        signals, outputs = self.inputs(s, wires), len(self.targets)
        predictions = context.learners[self.nodes[0].path].learn(_rows(signals[:-outputs]), _rows(signals[-outputs:]))
        for index, wire in enumerate(self.targets):
            wires[wire] = predictions[index]


def _rows(signals: Sequence[Array]) -> Array:
    return signals[0][np.newaxis] if len(signals) == 1 else np.array(signals)


class LoopStage(Stage):
    """Nodes that run one sample at a time, in generated code.

    A short run interprets that code, a longer one uses a table, and a `tuned` stage compiles for its own sizes.
    The choice depends on the run alone, never on what is cached, and all three round alike. A tuned stage
    writes only the `visible` wires: taps, and those that other stages read.
    """

    def __init__(self, nodes: list[Node], tuned: bool, visible: Container[int]) -> None:
        super().__init__(nodes)
        long_history = any(isinstance(n.block, History) and n.block.states > _LONGEST_SHIFT for n in nodes)
        self._tuned = tuned
        filters = sum(slides(node) and len(node.block.packed) > REGISTER_STATES for node in nodes)
        self._unroll = ((tuned and filters <= _MOST_LONG_FILTERS) or long_history) and len(nodes) <= _MOST_UNROLLED
        if tuned and self._unroll:
            self.written = [wire for wire in self.targets if wire in visible]
        self._work = 4 + self.operations / len(nodes)  # for each node and sample, when interpreted
        self._learning = [(i, node) for i, node in enumerate(nodes) if node.learner]
        self._programs: dict[Hashable, Program] = {}
        self._starts = np.array([span.start for span in self.state_spans] + [len(self.rest)])
        sliding = [node.block.states for node in nodes if slides(node)]
        self._windows, self._window_states = len(sliding), sum(sliding)

    @cached_property
    def table(self) -> Table:
        """The stage's steps as a table."""
        return Table(self)

    def _program(self, key: Hashable, build: Callable[[], Program]) -> Program:
        if key not in self._programs:
            self._programs[key] = build()
        return self._programs[key]

    def rows(self, s: Array, wires: Wires) -> Array:
        """A row for each wire, with the sources filled in and the targets bound to their wires."""
        rows = np.empty((len(self.row), len(wires[0])), s.dtype)
        for row, wire in enumerate([ZERO, *self.sources]):
            rows[row] = wires[wire]
        for wire in self.targets:
            wires[wire] = rows[self.row[wire]]
        return rows

    def _run(self, p: Array, s: Array, wires: Wires, context: Context) -> None:
        state = s.copy()  # BecameComplex must leave `s` as it was
        (self._run_learning if self._learning else self._run_blocks)(p, state, wires, context)
        s[:] = state

    def rehearse(self, s: Array, wires: Wires, context: Context) -> None:
        """With identifiers, there is a loop for each choice of which have finished their warm-ups."""
        if not self._learning:
            return super().rehearse(s, wires, context)
        s, nodes = self.prepare(self.parameters, s, wires, context), [node for node in self.nodes if node.learns]
        self._make_room(s, wires, context)
        choices = [[context.learners[node.path]] for node in nodes]
        for node, versions in zip(nodes, choices, strict=True):
            if (twin := versions[0].rehearse(*node.ports, is_complex(s))) is not None:
                twin.stepped(*(np.empty((count, 0), s.dtype) for count in (*node.ports, node.ports[1])))
                versions.append(twin)
        for chosen in product(*choices):
            learners = {node.path: learner for node, learner in zip(nodes, chosen, strict=True)}
            with suppress(ValueError):  # which the run reports, if it gets there
                equations, arguments, _ = self._supplied(s, Context(learners=learners))
                program = self._program(tuple(equations.items()), partial(self._unrolled_program, equations))
                self._run_unrolled(program.compiled, self.parameters, s, wires, arguments)
        return None

    def _make_room(self, s: Array, wires: Wires, context: Context) -> None:
        for wire in self.written:
            wires[wire] = context.recording.room(wire, len(wires[0]), s.dtype)

    def _run_unrolled(self, run: Function, p: Array, s: Array, wires: Wires, learners: tuple[Any, ...] = ()) -> bool:
        sources = tuple([wires[wire].astype(s.dtype, copy=False) for wire in self.sources])
        windows = np.empty(self._window_states + self._windows * len(wires[0]), s.dtype)
        return bool(run(p, s, sources, tuple([wires[wire] for wire in self.written]), windows, learners, self._starts))

    def _run_blocks(self, p: Array, s: Array, wires: Wires, context: Context) -> None:
        work = context.horizon * self._work
        if self._unroll or work <= _INTERPRETED_USER_WORK:
            program = self._program("unrolled", partial(self._unrolled_program, {}))
            interpret = work <= (_INTERPRETED_USER_WORK if program.foreign else _INTERPRETED_WORK)
            if self._unroll or interpret:
                run = program.interpreted if interpret else program.compiled
                self._make_room(s, wires, context)
                context.known_finite = self._run_unrolled(run, p, s, wires)
                return
        program = self._program("tabled", lambda: Program(tabled(self.table), updates=(1,)))
        program.compiled(p, s, self.rows(s, wires), self.table.rows)

    def _run_learning(self, p: Array, s: Array, wires: Wires, context: Context) -> None:
        """Run in pieces, since an identifier's equations change when its warm-up ends."""
        self._make_room(s, wires, context)
        done = 0
        while done < len(wires[0]) and (context.known_finite or not done):
            equations, arguments, horizon = self._supplied(s, context)
            piece = [wire[done : done + horizon] for wire in wires]
            program = self._program(tuple(equations.items()), partial(self._unrolled_program, equations))
            finite = self._run_unrolled(program.compiled, p, s, piece, arguments)
            context.known_finite = finite or not self.first_fault(piece)
            for _, node in self._learning:
                if node.learns and context.known_finite:
                    rows = np.array([piece[wire] for wire in (*node.sources, *node.targets)], s.dtype)
                    inputs, outputs = node.ports
                    context.learners[node.path].stepped(rows[:inputs], rows[inputs:-outputs], rows[-outputs:])
            done += horizon

    def _unrolled_program(self, equations: Mapping[int, tuple[Function, Function]]) -> Program:
        function, learns = unrolled(self, self.written, equations, self._tuned), bool(self._learning)
        # Merging a solver's or a burst's long code early takes long, and gains nothing.
        is_light = all(node.block.operations_per_sample <= len(node.block.packed) for node in self.nodes)
        return Program(function, inline=is_light and not learns, reorder=learns, updates=(1, 5))

    def _supplied(
        self, s: Array, context: Context
    ) -> tuple[dict[int, tuple[Function, Function]], tuple[Any, ...], int]:
        """The identifiers' and followers' present equations, their (p, s), and for how many samples they hold."""
        equations, arguments, horizon = {}, list[Any](), FOREVER
        for _, node in self._learning:
            if node.learns:
                context.learners[node.path].connect(*node.ports)
        for i, node in self._learning:
            recursion, samples = context.learners[str(node.learner)].recursion(is_complex(s))
            horizon = min(horizon, samples, samples_at_once(sum(array.size for array in recursion.state)))
            if node.learns:
                equations[i] = (recursion.output, recursion.advance)
                arguments.append((recursion.settings, recursion.state))
            elif estimate := recursion.estimate:
                state = context.follower_states.get(node.path)
                if state is None or len(state) != estimate.states:  # the estimate may have changed its form
                    state = np.zeros(estimate.states)
                context.follower_states[node.path] = state = state.astype(s.dtype, copy=False)
                equations[i] = (estimate.output, estimate.advance)
                arguments.append(((recursion.settings, recursion.state), state))
            elif not recursion.is_warming_up:
                raise ValueError(f"block {node.path!r} follows {node.learner!r}, which offers no running estimate")
        return equations, tuple(arguments), horizon


def stage_for(nodes: list[Node], tuned: bool, visible: Container[int]) -> Stage:
    """The fastest stage for a strongly connected group of nodes."""
    node = nodes[0]
    if len(nodes) == 1 and not set(node.sources) & set(node.targets):
        if isinstance(node.block, Memoryless):
            return MemorylessStage(nodes, tuned)
        if isinstance(node.block, History):
            return HistoryStage(nodes)
        if node.learns:
            return LearnerStage(nodes)
    return LoopStage(nodes, tuned, visible)
