"""Generate the fastest loop for one circuit: straight-line code, with every size but a delay a constant.

The function is `run(P, S, sources, targets, windows, learners, starts)`, for the circuit's parameters and state,
and the chunks that it reads and writes. It returns whether every sample was finite, which costs nothing while a
recursion waits. Only numbers enter its source, never a user's names.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ...blocks.arrays import is_complex
from ...blocks.compiling import Function, as_sample, borrowed, copy_into, generated, registers
from ...blocks.linear.history import FIR, REGISTER_STATES, Delay, History
from .circuit import Circuit
from .netlist import Node

_COPIED_PARAMETERS = 32
"""The compiler knows that a copy stays as it is, and so takes what depends on the parameters alone out of the loop."""


def ports(expressions: Iterable[str]) -> str:
    """Source for a block's x or y: one sample, or a tuple of them."""
    return f"({', '.join(expressions)})"


def slides(node: Node) -> bool:
    """Whether the node's history is a window that slides along a buffer, and whose length is data.

    That suits a history that is too long to shift, and a dead time, which a user may sweep. A delay of one sample is
    twice as fast in a register.
    """
    block = node.block
    has_dead_time = (block.samples if isinstance(block, Delay) else block.delay if isinstance(block, FIR) else 0) > 1
    return has_dead_time or (isinstance(block, History) and block.states > REGISTER_STATES)


def unrolled(
    circuit: Circuit, written: Sequence[int], supplied: Mapping[int, tuple[Function, Function]], is_fixed: bool
) -> Function:
    """The loop, whose `targets` are the wires `written`. If it `is_fixed`, no fit will give it other parameters.

    The nodes in `supplied` use the equations given there, and take (p, s) from `learners`.
    `windows` has room for the state and a chunk of each node that `slides`. Node i's state begins at `starts[i]`.
    """
    names: dict[str, Any] = {
        "as_sample": as_sample,
        "borrowed": borrowed,
        "registers": registers,
        "copy": copy_into,
    }
    before = ["P, S, windows = borrowed(P), borrowed(S), borrowed(windows)"]
    before += ["n, v0 = len(targets[0]), S.dtype.type(0)", "probe = v0"]
    before += [f"x{i} = sources[{i}]" for i in range(len(circuit.sources))]
    before += [f"y{i} = targets[{i}]" for i in range(len(written))]
    each = [f"v{i + 1} = x{i}[k]" for i in range(len(circuit.sources))]
    advances, after = [], []

    def load(name: str, array: str, start: object, size: int, most: int = REGISTER_STATES + 1) -> bool:
        """Bind `name` to a node's share of an array; True if it is a copy in registers."""
        if size > most:
            before.append(f"{name} = {array}[{start}:{start} + {size}]")
            return False
        before.append(f"{name} = registers({array}, {size})")
        before.extend(f"{name}[{j}] = {array}[{start} + {j}]" for j in range(size))
        return True

    for i, node in enumerate(circuit.nodes):
        own = node.block.fixed_steps() if is_fixed else node.block.equations()[:2]
        names[f"output{i}"], names[f"advance{i}"] = supplied.get(i, own)
        x, y = (
            ports(f"v{row}" for row in circuit.input_rows(node)),
            ports(f"v{circuit.row[w]}" for w in node.targets),
        )
        advance, span = f"advance{i}(p{i}, s{i}, {x}, {y})", circuit.parameter_spans[i]
        if i in supplied:
            before.append(f"p{i}, s{i} = borrowed(learners[{list(supplied).index(i)}])")
        else:
            most = REGISTER_STATES + 1 if isinstance(node.block, History) else _COPIED_PARAMETERS
            load(f"p{i}", "P" if is_complex(node.block.packed) else "P.real", span.start, span.stop - span.start, most)
            if slides(node):
                size, state = f"size{i}", f"S[starts[{i}]:starts[{i + 1}]]"
                before += [
                    f"{size} = starts[{i + 1}] - starts[{i}]",
                    f"line{i}, windows = windows[:n + {size}], windows[n + {size}:]",
                    f"copy(line{i}[n:], {state})",
                ]
                each.append(f"s{i} = line{i}[n - k:n - k + {size}]")
                advance = f"line{i}[n - k - 1] = {y if getattr(node.block, 'recursive', False) else x}"
                after.append(f"copy({state}, line{i})")
            elif load(f"s{i}", "S", f"starts[{i}]", node.block.states):
                after += [f"S[starts[{i}] + {j}] = s{i}[{j}]" for j in range(node.block.states)]
        advances += [advance] if i in supplied or node.block.states else []
    for i, index in circuit.order:
        node = circuit.nodes[i]
        row, x = circuit.row[node.targets[index]], ports(f"v{row}" for row in circuit.input_rows(node, index))
        which = f", {index}" if len(node.targets) > 1 else ""
        each.append(f"v{row} = as_sample(output{i}(p{i}, s{i}, {x}{which}), v0)")
    each += [f"y{i}[k] = v{circuit.row[wire]}" for i, wire in enumerate(written)]
    last_parts = {node.path: node for node in circuit.nodes}.values()
    watched = [f"v{circuit.row[wire]}" for node in last_parts for wire in node.targets]
    each += [f"probe += {' + '.join(watched[i : i + 32])}" for i in range(0, len(watched), 32)]
    body = [*before, "for k in range(n):", *(f"    {line}" for line in each + advances), *after]
    body.append("return np.isfinite(probe)")
    return generated(
        "\n    ".join(["def run(P, S, sources, targets, windows, learners, starts):", *body]), np=np, **names
    )
