"""Generate a loop that reads its wiring and sizes from a table.

One compilation serves every circuit that is made of the same kinds of block, however large.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...blocks import Block
from ...blocks.arrays import Array, is_complex
from ...blocks.compiling import Function, as_sample, borrowed, generated, identity
from .circuit import Circuit
from .unrolled import ports

# The table's columns. A row computes one output of a node, or advances a node's state.
KIND, NODE, P_START, P_STOP, S_START, S_STOP, TARGET, INDEX, SOURCES = range(9)


class Branch(NamedTuple):
    """One kind of row, and the source text of the arguments for its equations."""

    number: int
    block: Block
    advances: bool
    arguments: str  # p, s and x, and y if it advances
    which: str  # the trailing argument of a block with several outputs


class Table:
    """A circuit's steps as `rows` of integers, and the `branches` of code that they select.

    There are branches for the `spare` blocks too, so that all circuits of those kinds share one compilation.
    """

    def __init__(self, circuit: Circuit, spare: Sequence[Block] = ()) -> None:
        nodes = circuit.nodes
        steps: list[tuple[int, int | None]] = [*circuit.order]
        steps += [(i, None) for i, node in enumerate(nodes) if node.block.states]
        keys = [_kind(node.block) for node in nodes]
        examples = {(_kind(it), advances): it for it in spare for advances in {False, it.states > 0}}
        examples |= {(keys[i], index is None): nodes[i].block for i, index in steps}
        ordered = sorted(examples, key=lambda kind: (kind[1], kind[0][:-1]))
        numbers = {kind: number for number, kind in enumerate(ordered)}
        self.branches = [_branch(number, examples[kind], kind[1]) for kind, number in numbers.items()]
        self.rows: Array = np.zeros((len(steps), SOURCES + max(len(node.sources) for node in nodes)), np.int64)
        for row, (i, index) in zip(self.rows, steps, strict=True):
            node, p, s = nodes[i], circuit.parameter_spans[i], circuit.state_spans[i]
            entries = [numbers[keys[i], index is None], i, p.start, p.stop, s.start, s.stop]
            entries += [circuit.row[node.targets[index or 0]], index or 0, *circuit.input_rows(node, index)]
            row[: len(entries)] = entries

    def names(self) -> dict[str, Any]:
        """The globals for generated code: output0, advance0, partials0, …"""
        names: dict[str, Any] = {"as_sample": as_sample, "borrowed": borrowed}
        for branch in self.branches:
            names |= {f"{name}{branch.number}": f for name, f in branch.block.equations()._asdict().items()}
        return names

    def dispatch(self, bodies: list[list[str]]) -> Iterator[str]:
        """Source that runs the table once, on the wires' values `v`, given the lines of each branch."""
        yield "for step in range(len(table)):"
        yield "    row = table[step]"
        yield f"    p, s = P[row[{P_START}]:row[{P_STOP}]], S[row[{S_START}]:row[{S_STOP}]]"
        for branch, body in zip(self.branches, bodies, strict=True):
            yield f"    {'el' * bool(branch.number)}if row[{KIND}] == {branch.number}:"
            yield from (f"        {line}" for line in body)


def _kind(block: Block) -> tuple[str, int, int, bool, Hashable]:
    code = tuple(identity(function) for function in block.equations()[:2])
    return type(block).__name__, block.inputs, block.outputs, is_complex(block.packed), code


def _branch(number: int, block: Block, advances: bool) -> Branch:
    arguments = ["p" if is_complex(block.packed) else "p.real", "s"]
    arguments += [ports(f"v[row[{SOURCES + i}]]" for i in range(max(block.inputs, 1)))]
    arguments += [ports(f"v[row[{TARGET}] + {i}]" for i in range(block.outputs))] if advances else []
    return Branch(number, block, advances, ", ".join(arguments), f", row[{INDEX}]" if block.outputs > 1 else "")


def step_of(branch: Branch) -> str:
    """The line that computes a branch's output or advances its state."""
    if branch.advances:
        return f"advance{branch.number}({branch.arguments})"
    return f"v[row[{TARGET}]] = as_sample(output{branch.number}({branch.arguments}{branch.which}), v[0])"


def tabled(table: Table) -> Function:
    """The function `run(P, S, V, table)`, for a circuit's parameters, state and rows of samples."""
    body = [
        "P, S, V, table = borrowed(P), borrowed(S), borrowed(V), borrowed(table)",
        "for k in range(V.shape[1]):",
        "    v = V[:, k]",
        *(f"    {line}" for line in table.dispatch([[step_of(branch)] for branch in table.branches])),
    ]
    return generated("\n    ".join(["def run(P, S, V, table):", *body]), **table.names())
