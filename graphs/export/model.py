"""A graph's plan as the members of a C structure and the statements of one sample."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from ...blocks import Block
from ...blocks.arrays import Array, is_complex
from ...blocks.compiling import Function, NotPlain, Program
from ...blocks.linear.history import REGISTER_STATES, History
from ..attachments import Recursion
from ..engine.netlist import ZERO, Netlist, Node
from ..engine.plan import Plan
from ..engine.stages import Stage
from .arrays import BecameComplexInC
from .statements import Caller
from .text import Names, harmless
from .unit import Unit, literal, members_of
from .values import COMPLEX, INT, REAL, Scalar, Span, Value, element_of, kind_of


class NotExportable(ValueError):
    """A block is outside what can be written in C."""


class _Equations(NamedTuple):
    """A node's step functions, and the values of their `p` and `s`."""

    output: Function
    advance: Function | None
    p: Value
    s: Value
    prepare: Function | None = None
    work: Value = None


def needed_nodes(netlist: Netlist, outputs: tuple[str, ...], learners: set[str]) -> set[Node]:
    """The nodes that the outputs, or these identifiers, depend on."""
    writers = {wire: node for node in netlist.nodes for wire in node.targets}
    by_name = {node.path: node for node in netlist.nodes if node.learns}
    needs: nx.DiGraph[Any] = nx.DiGraph()
    needs.add_edges_from((node, writers[wire]) for node in netlist.nodes for wire in node.sources if wire in writers)
    needs.add_edges_from((node, by_name[node.learner]) for node in netlist.nodes if node.learner)
    needs.add_node("wanted")
    needs.add_edges_from(("wanted", writers[wire]) for wire in map(netlist.wire, outputs) if wire in writers)
    needs.add_edges_from(("wanted", by_name[name]) for name in learners)
    return nx.descendants(needs, "wanted")


def needs_double(holder: Any) -> bool:
    """Whether a block or identifier, or anything within it, says that single precision cannot serve it."""
    inner = holder.fields() if isinstance(holder, Block) else getattr(holder, "blocks", {})
    return getattr(holder, "needs_double", False) or any(map(needs_double, inner.values()))


class Model(Caller):
    """The `members` of the state, the `starts` that set them, and the `lines` of a sample, which read u and write y.

    As in a simulation, a stage is complex if any of its signals or parameters is, or if it is among `complex_stages`.
    """

    def __init__(self, name: str, single: bool, complex_stages: set[int]) -> None:
        super().__init__(Unit(name), single)
        for own in ("state", "init", "step", "run"):
            self.unit.names.new(own)
        for argument in ("state", "u", "y", "k", "samples"):
            self.names.new(argument)
        self.members: list[str] = []
        self.starts: list[str] = []
        self.in_double: dict[str, None] = {}
        """The blocks that keep to double precision in a model of single."""
        self.complex_outputs = False
        self._member_names, self._complex_stages = Names(), complex_stages
        self._wires: dict[int, Value] = {ZERO: 0.0}
        self._prepared: dict[Node, str] = {}
        self._title = ""
        self._learning: dict[str, tuple[Recursion, Value]] = {}

    def write(self, plan: Plan, nodes: set[Node], ports: tuple[tuple[str, ...], ...], complex_inputs: bool) -> None:
        """Translate these nodes of the plan, between its inputs and outputs."""
        self._netlist, (inputs, outputs) = plan.netlist, ports
        for number, name in enumerate(inputs):
            halves = [Scalar(code, REAL) for code in _places("u", number, len(inputs), complex_inputs)]
            self._wires[plan.netlist.wire(name)] = self.held(
                self.built_in("complex", *halves) if halves[1:] else halves[0], name
            )
        for number, stage in enumerate(plan.stages):
            if stage.nodes[0] in nodes:
                self._stage(stage, number)
        signals = [self._wires[plan.netlist.wire(name)] for name in outputs]
        self.complex_outputs = any(kind_of(signal) == COMPLEX for signal in signals)
        self.lines.append("")
        for number, signal in enumerate(signals):
            for code, part in zip(
                _places("y", number, len(signals), self.complex_outputs), ("real", "imag"), strict=False
            ):
                self.put(code, self.part(part, signal))

    def _stage(self, stage: Stage, number: int) -> None:
        arriving = any(kind_of(self._wires[wire]) == COMPLEX for wire in stage.sources)
        is_wide = arriving or number in self._complex_stages or is_complex(stage.parameters) or is_complex(stage.rest)
        kind = COMPLEX if is_wide else REAL
        kinds = {node.path: type(self._holder(node)).__name__ for node in stage.nodes}
        for node in stage.nodes:
            self._wires |= {wire: self.variable(Scalar("", kind), node.path) for wire in node.targets}
        title = ", ".join(f"{path} ({name})" for path, name in kinds.items())
        if self._title != (title := f"/* {harmless(title)} */"):
            self.lines += ["", title]
        self._title = title
        try:
            self._steps(stage, kind)
        except BecameComplexInC as error:
            if is_wide:
                raise NotExportable(f"block {stage.nodes[0].path!r} cannot be exported: {error}") from None
            self._complex_stages.add(number)
            raise

    def _steps(self, stage: Stage, kind: int) -> None:
        """Every output, in order, and then every state's advance."""
        equations = []
        for node in stage.nodes:
            with self._at(node):
                equations.append(self._equations(node, kind))
        for i, index in stage.order:
            node, output = stage.nodes[i], equations[i].output
            with self._at(node, output):
                direct = [
                    wire if now else ZERO for wire, now in zip(node.sources, node.feedthrough[index], strict=True)
                ]
                arguments = self._arguments(node, equations[i], self._ports(direct, kind))
                value = self.call(output, *arguments, *[index] * (len(node.targets) > 1))
                self.copy(self._wires[node.targets[index]], self.sample(value, kind))
        for node, own in zip(stage.nodes, equations, strict=True):
            x, y = self._ports(node.sources, kind), self._ports(node.targets, kind)
            with self._at(node, own.advance):
                if own.advance:
                    self.call(own.advance, *self._arguments(node, own, x), y)
                elif _is_long(node.block):
                    self._turn_ring(own.s, y if getattr(node.block, "recursive", False) else x)

    def _arguments(self, node: Node, equations: _Equations, x: Value) -> list[Value]:
        """p, s and x, and any shared work, which is done again only if it was done for other inputs."""
        if not equations.prepare:
            return [equations.p, equations.s, x]
        if self._prepared.get(node) != repr(x):
            self._prepared[node] = repr(x)
            self.call(equations.prepare, equations.p, equations.s, x, equations.work)
        return [equations.p, equations.s, x, equations.work]

    def _holder(self, node: Node) -> Any:
        """The identifier or the whole block that the node is a part of."""
        if node.learns:
            return self._netlist.attachments[node.path].identifier
        return self._netlist.blocks.get(node.path, node.block)

    @contextmanager
    def _at(self, node: Node, function: Function | None = None) -> Iterator[None]:
        """Take up the node's precision, and name it in any refusal."""
        single, holder = self.single, self._holder(node)
        if single and needs_double(self._netlist.attachments[node.learner].identifier if node.learner else holder):
            self.single, self.in_double[node.path] = False, None
        self.hint = type(holder if node.learns else node.block).__name__
        self.integer = "long long" if node.learner or (function and Program(function).foreign) else "int"
        try:
            yield
        except BecameComplexInC:
            raise
        except (NotPlain, ValueError) as error:
            raise NotExportable(f"block {node.path!r} cannot be exported: {error}") from error
        finally:
            self.single = single

    def _ports(self, wires: Any, kind: int) -> Value:
        signals = tuple(self.cast(self._wires[wire], kind) for wire in wires)
        return signals if len(signals) > 1 else signals[0]

    def _equations(self, node: Node, kind: int) -> _Equations:
        block, dtype = node.block, complex if kind == COMPLEX else float
        if block.real_only and kind == COMPLEX:
            raise NotPlain(
                f"a {type(self._holder(node)).__name__} is for real signals, but its signal or its loop is complex"
            )
        if node.learner:
            return self._of_learner(node, node.learner, dtype)
        output, advance = block.equations()[:2]
        p = self.known(block.packed, f"{node.path} p")
        if _is_long(block):
            line = self._member(node.path, np.zeros(2 * block.states, dtype), "a ring, written twice")
            newest = self._member_names.new(f"{node.path} newest")
            self.members.append(f"int {newest};")
            self.starts.append(f"state->{newest} = 0;")
            ring = Span(line.pointer, line.element, (block.states,), offset=Scalar(f"state->{newest}", INT))
            return _Equations(output, None, p, ring)
        s = self._member(node.path, block.rest().astype(dtype), type(block).__name__)
        if shared := block.shared_work():
            work = self.scratch(kind, (shared.size,), shared.size)
            return _Equations(shared.output, shared.advance, p, s, shared.prepare, work)
        return _Equations(output, advance if block.states else None, p, s)

    def _turn_ring(self, ring: Span, newest: Value) -> None:
        """Each sample stands twice, a length apart, so that the whole history is always in one piece."""
        at, length = ring.offset.code, ring.shape[0]
        self.lines.append(f"{at} = ({at} ? {at} : {length}) - 1;")
        self.lines.append(f"{ring.pointer}[{at}] = {ring.pointer}[{at} + {length}] = {self.code(newest)};")

    def _of_learner(self, node: Node, name: str, dtype: type) -> _Equations:
        if name not in self._learning:
            identifier, inputs, _ = self._netlist.attachments[name]
            recursion, titles = identifier.exported(len(inputs), dtype is complex)
            arrays = zip(["settings", *titles], [recursion.settings, *recursion.state], strict=True)
            settings, *state = (self._member(f"{name} {title}", array) for title, array in arrays)
            self._learning[name] = recursion, (settings, tuple(state))
        recursion, arguments = self._learning[name]
        if node.learns:
            return _Equations(recursion.output, recursion.advance, arguments[0], arguments[1])
        if (estimate := recursion.estimate) is None:
            raise NotPlain(f"it follows {name!r}, which offers no running estimate")
        s = self._member(node.path, np.zeros(estimate.states, dtype), "Follower")
        return _Equations(estimate.output, estimate.advance, arguments, s)

    def _member(self, hint: str, start: Array, note: str = "") -> Span:
        """A new array in the state. The header is for C++ too, so it has a complex number as two real ones."""
        element = element_of(start.dtype)
        if not start.size:
            return Span("0", element, start.shape)
        name, stored = self._member_names.new(hint), start.ravel().view(float) if element == COMPLEX else start.ravel()
        remark = ", ".join([harmless(f"{hint}: {note}" if note else hint), *["complex"] * (element == COMPLEX)])
        self.members.append(
            f"{self.unit.type_of(element_of(stored.dtype), self.single)} {name}[{stored.size}]; /* {remark} */"
        )
        self.starts += self._starts(f"state->{name}", stored, hint)
        cast = f"(({self.unit.type_of(COMPLEX, self.single)} *)state->{name})"
        return Span(cast if element == COMPLEX else f"state->{name}", element, start.shape)

    def _starts(self, member: str, values: Array, hint: str) -> Iterator[str]:
        if values.dtype.names:
            for i, record in enumerate(values):
                yield from self._fields(f"{member}[{i}]", record)
        elif len(values) == 1:
            yield f"{member}[0] = {literal(values.item(), self.single)};"
        else:
            entry = f"{self.unit.table(f'{hint} start', values, self.single)}[i]" if values.any() else "0"
            yield f"for (long i = 0; i < {len(values)}; i++) {member}[i] = {entry};"

    def _fields(self, record: str, values: Any) -> Iterator[str]:
        for name, member in members_of(values.dtype).items():
            if values[name].dtype.names:
                yield from self._fields(f"{record}.{member}", values[name])
            else:
                yield f"{record}.{member} = {literal(values[name].item(), self.single)};"


def _is_long(block: Block) -> bool:
    """Whether the block's state is a history that is too long to shift."""
    return isinstance(block, History) and block.states > REGISTER_STATES


def _places(array: str, number: int, count: int, is_paired: bool) -> list[str]:
    """Where a signal's sample k stands in a buffer: one number, or its real and imaginary part."""
    halves = 1 + is_paired
    row = "k" if count * halves == 1 else f"{count * halves} * k"
    return [f"{array}[{row}{f' + {i}' * (i > 0)}]" for i in range(number * halves, (number + 1) * halves)]
