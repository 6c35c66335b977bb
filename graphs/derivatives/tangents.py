"""Carry sensitivities through a circuit one sample at a time, by the chain rule on the blocks' partials.

T has a row for each wire, then one for each state, then working space. T[r, c] is the derivative of row r
with respect to unknown c. Unknowns are numbered in the order of the signal flow, so only the first `widths[r]`
entries of a row can be other than zero.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...blocks import Block
from ...blocks.arrays import Array
from ...blocks.compiling import Function, Program, borrowed, generated
from ...blocks.linear.history import History
from ..engine.circuit import Circuit
from ..engine.tabled import NODE, S_START, S_STOP, SOURCES, TARGET, Branch, Table, step_of

# The columns of the table of nodes: their own parameters are the unknowns FIRST to LAST − 1.
_FIRST, _LAST, _PARAMETERS, _INPUTS = range(4)

Tables = tuple[Array, Array, Array, Array, Array]
"""The steps, the nodes, the rows' widths, and each unknown's index in its node's `p` and its direction."""

Memory = tuple[Array, Array, Array]
"""T, and working space for the partials of an output and of a state."""


class Unknown(NamedTuple):
    """An entry of a node's parameters or starting state, moved along `direction`: 1, or 1j."""

    node: int
    is_parameter: bool
    entry: int
    direction: complex


def _add_row(T: Array, target: int, weight: complex, source: int, width: int, conjugate: bool) -> None:
    into, row = T[target], T[source]
    if conjugate:
        for c in range(width):
            into[c] += weight * np.conj(row[c])
    else:
        for c in range(width):
            into[c] += weight * row[c]


def _copy_row(T: Array, target: int, source: int, width: int) -> None:
    into, row = T[target], T[source]
    for c in range(width):
        into[c] = row[c]


def _chain(T: Array, target: int, width: int, row: Array, states: int, partials: Memory, tables: Tables) -> None:
    """T[target] = ∂/∂p·(own unknowns) + Σ ds[i]·T[state i] + Σ dx[i]·T[input i], conjugates included."""
    dp, ds, dx = partials
    _, nodes, widths, entries, directions = tables
    node, count = nodes[row[NODE]], row[S_STOP] - row[S_START]
    for c in range(width):
        T[target, c] = 0
    for c in range(node[_FIRST], node[_LAST]):
        T[target, c] = directions[c] * dp[entries[c]]
    for i in range(len(ds)):
        if ds[i] != 0:
            source = states + row[S_START] + (i if i < count else i - count)
            _add_row(T, target, ds[i], source, widths[source], i >= count)
    for i in range(len(dx)):
        if dx[i] != 0:
            source = row[SOURCES + (i if i < node[_INPUTS] else i - node[_INPUTS])]
            _add_row(T, target, dx[i], source, widths[source], i >= node[_INPUTS])


def _zeroed(work: Array, row: Array, nodes: Array) -> Memory:
    """dp, ds and dx for a step, as slices of the working space along its first axis."""
    node, halves = nodes[row[NODE]], work.itemsize // 8
    ds = node[_PARAMETERS]
    dx = ds + halves * (row[S_STOP] - row[S_START])
    stop = dx + halves * node[_INPUTS]
    for i in range(stop):
        work[i] = 0
    return work[:ds], work[ds:dx], work[dx:stop]


def _shift_rows(T: Array, row: Array, states: int, newest: int, widths: Array) -> None:
    first = states + row[S_START]
    for i in range(row[S_STOP] - row[S_START] - 1, 0, -1):
        _copy_row(T, first + i, first + i - 1, widths[first])
    _copy_row(T, first, newest, widths[first])


def _advance_rows(T: Array, row: Array, states: int, spare: int, partials: Memory, tables: Tables) -> None:
    dp, ds, dx = partials
    first, count = states + row[S_START], row[S_STOP] - row[S_START]
    width = tables[2][first]
    for j in range(count):
        _chain(T, spare + j, width, row, states, (dp[:, j], ds[:, j], dx[:, j]), tables)
    for j in range(count):
        _copy_row(T, first + j, spare + j, width)


def _lines(branch: Branch) -> list[str]:
    number, block, advances, arguments, index = branch
    if not advances:
        return [
            step_of(branch),
            f"if widths[row[{TARGET}]]:",
            "    partials = _zeroed(vector, row, nodes)",
            f"    partials{number}({arguments}, partials[0], partials[1], partials[2]{index})",
            f"    _chain(T, row[{TARGET}], widths[row[{TARGET}]], row, len(v), partials, tables)",
        ]
    if isinstance(block, History):
        return [
            f"_shift_rows(T, row, len(v), row[{TARGET if block.recursive else SOURCES}], widths)",
            step_of(branch),
        ]
    return [
        f"if widths[len(v) + row[{S_START}]]:",
        "    slopes = _zeroed(matrix[:, :len(s)], row, nodes)",
        f"    advance_partials{number}({arguments}, slopes[0], slopes[1], slopes[2])",
        "    _advance_rows(T, row, len(v), len(v) + len(S), slopes, tables)",
        step_of(branch),
    ]


_STEP = """
P, S, v, memory, tables = borrowed((P, S, v, memory, tables))
T, vector, matrix = memory
table, nodes, widths = tables[:3]
"""

_CHUNK = """
def run(P, S, V, memory, tables, incoming, rows, outgoing):
    T, V = memory[0], borrowed(V)
    for k in range(V.shape[1]):
        for i in range(len(incoming)):
            for c in range(incoming.shape[1]):
                T[1 + i, c] = incoming[i, c, k]
        step(P, S, V[:, k], memory, tables)
        for i in range(len(rows)):
            for c in range(outgoing.shape[1]):
                outgoing[i, c, k] = T[rows[i], c]
"""


class Tangents:
    """The sensitivities of a circuit's wires to its `unknowns`, which follow `incoming` ones from upstream.

    The unknowns are sorted. The step runs one sample on P, S, v, `memory` and `tables`: it reads the sources
    from `v`, writes the other wires to `v` and their derivatives to T, and advances both states.
    """

    def __init__(
        self, circuit: Circuit, unknowns: Sequence[Unknown], incoming: int = 0, spare: Sequence[Block] = ()
    ) -> None:
        self._circuit, self._unknowns, self._incoming = circuit, unknowns, incoming
        self.width = incoming + len(unknowns)
        self._table = Table(circuit, spare)
        self._nodes = np.array([(0, 0, n.parameter_count, len(n.sources)) for n in circuit.nodes])
        own_width = [0] * len(circuit.nodes)
        for column, unknown in enumerate(unknowns, incoming):
            own_width[unknown.node] = column + 1
            if unknown.is_parameter:
                node = self._nodes[unknown.node]
                node[_FIRST], node[_LAST] = node[_FIRST] if node[_LAST] else column, column + 1
        self._widths = self._spread(own_width)

    def around_step(self, source: str, **names: Function) -> Function:
        """The function `run` of `source`, with the step in place of its line STEP. A call would compile slower."""
        table = self._table
        lines = [*_STEP.split("\n"), *table.dispatch([_lines(branch) for branch in table.branches])]
        helpers = {f.__name__: f for f in (_zeroed, _chain, _shift_rows, _advance_rows)}
        return generated(source.replace("STEP", "\n    ".join(lines)), **table.names(), **helpers, **names)

    def _spread(self, own_width: list[int]) -> Array:
        """Each row's width: the last unknown that can reach it."""
        circuit, wires = self._circuit, len(self._circuit.row)
        widths = np.zeros(wires + len(circuit.rest), np.int64)
        widths[1 : 1 + len(circuit.sources)] = self._incoming
        stateful = {unknown.node for unknown in self._unknowns if not unknown.is_parameter}
        total = -1
        while total != (total := int(widths.sum())):
            for i, (node, span) in enumerate(zip(circuit.nodes, circuit.state_spans, strict=True)):
                arriving = widths[circuit.input_rows(node)].max()
                widths[[circuit.row[wire] for wire in node.targets]] = leaving = max(arriving, own_width[i])
                keeps_input = isinstance(node.block, History) and not node.block.recursive and i not in stateful
                widths[wires + span.start : wires + span.stop] = arriving if keeps_input else leaving
        return widths

    def tables(self, dtype: type) -> Tables:
        """The constant arrays for `step`, with signals of this type."""
        entries = np.array([0] * self._incoming + [unknown.entry for unknown in self._unknowns], np.int64)
        directions: Array = np.array([0] * self._incoming + [unknown.direction for unknown in self._unknowns], dtype)
        return self._table.rows, self._nodes, self._widths, entries, directions

    def memory(self, dtype: type) -> Memory:
        """The changing arrays for `step`, at the start of a run."""
        circuit = self._circuit
        general = max((n.block.states for n in circuit.nodes if not isinstance(n.block, History)), default=0)
        T: Array = np.zeros((len(self._widths) + general, self.width), dtype)
        for column, (node, is_parameter, entry, direction) in enumerate(self._unknowns, self._incoming):
            if not is_parameter:
                T[len(circuit.row) + circuit.state_spans[node].start + entry, column] = direction
        longest = max(len(n.block.packed) + 2 * (n.block.states + len(n.sources)) for n in circuit.nodes)
        return T, np.zeros(longest, dtype), np.zeros((longest, general), dtype)

    @cached_property
    def run(self) -> Function:
        """`run(P, S, V, memory, tables, incoming, rows, outgoing)`: `step` over a chunk.

        `incoming[i]` holds the derivatives of source i, and `outgoing[i]` gets those of row `rows[i]`.
        """
        step = self.around_step("def run(P, S, v, memory, tables):\n    STEP")
        return Program(generated(_CHUNK, step=step, borrowed=borrowed)).compiled
