"""Several wired blocks as one pair of step functions."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from ..arrays import Array, is_complex
from ..block import Block, Equations
from ..compiling import as_sample, copy_into, generated, registers


class Member(NamedTuple):
    """A block that has no parts, and the wires that it reads and writes. Wire 0 is zero, and the inputs follow it."""

    block: Block
    sources: tuple[int, ...]
    targets: tuple[int, ...]


class Joined(Block):
    """`members`, whose outputs are computed in `order`, each given as (member, output). `results` are wires.

    `p` holds all their parameters and then all their constants. The derivatives are finite differences.
    """

    members: tuple[Member, ...]
    order: tuple[tuple[int, int], ...]
    ports: int
    results: tuple[int, ...]
    parameters = ()

    @classmethod
    def from_parts(cls, block: Block) -> Self:
        """The parts of a block, joined."""
        ends = list(accumulate((part.block.outputs for part in block.parts), initial=1 + max(block.inputs, 1)))
        members = tuple(
            Member(part, tuple(1 + source for source in sources), tuple(range(first, stop)))
            for (part, sources), first, stop in zip(block.parts, ends, ends[1:], strict=False)
        )
        order = tuple((i, index) for i, member in enumerate(members) for index in range(len(member.targets)))
        return cls(members, order, block.inputs, tuple(range(ends[-1] - block.outputs, ends[-1])))

    @property
    def _blocks(self) -> list[Block]:
        return [member.block for member in self.members]

    @property
    def inputs(self) -> int:
        return self.ports

    @property
    def outputs(self) -> int:
        return len(self.results)

    @property
    def states(self) -> int:
        return sum(block.states for block in self._blocks)

    @property
    def real_only(self) -> bool:
        return any(block.real_only for block in self._blocks)

    @property
    def law_period(self) -> int:
        return math.lcm(*(block.law_period for block in self._blocks))

    @property
    def operations_per_sample(self) -> int:
        return sum(4 + block.operations_per_sample for block in self._blocks)

    @cached_property
    def feedthrough(self) -> Array:
        ports = max(self.ports, 1)
        reached = dict(enumerate(np.eye(1 + ports, ports, -1, bool)))
        for i, index in self.order:
            block, sources, targets = self.members[i]
            direct = [reached[wire] for wire in np.compress(block.feedthrough_matrix()[index], sources)]
            reached[targets[index]] = np.any([reached[0], *direct], axis=0)
        return np.array([reached[wire] for wire in self.results])

    def parameter_values(self) -> Array:
        return np.concatenate([np.empty(0), *(block.parameter_values() for block in self._blocks)])

    def constants(self) -> Array:
        return np.concatenate([np.empty(0), *(block.constants() for block in self._blocks)])

    def independent_constants(self) -> Array:
        return np.concatenate([np.empty(0), *(block.independent_constants() for block in self._blocks)])

    def rest(self) -> Array:
        return np.concatenate([np.empty(0), *(block.rest() for block in self._blocks)])

    def _shares(self) -> Iterator[tuple[Block, slice, slice, slice]]:
        """Each member, and where its parameters, constants and states lie."""
        a, b, c = 0, len(self.parameter_values()), 0
        for it in self._blocks:
            count = len(it.parameter_values())
            yield it, slice(a, a := a + count), slice(b, b := b + len(it.packed) - count), slice(c, c := c + it.states)

    def admits(self, p: Array) -> bool:
        shares = ((block, np.append(p[own], p[fixed])) for block, own, fixed, _ in self._shares())
        return all(it.admits(q if is_complex(it.packed) else q.real) for it, q in shares if it.admits(it.packed))

    def inherited_state(self, previous: Block, state: Array) -> Array:
        if not isinstance(previous, Joined):  # then neither has a state
            return state
        pairs = zip(self._blocks, previous._shares(), strict=True)
        return np.concatenate([np.empty(0), *(new.inherited_state(old, state[own]) for new, (old, *_, own) in pairs)])

    def equations(self) -> Equations:
        names = {"as_sample": as_sample, "copy": copy_into, "registers": registers}
        lines = ["v0 = s.dtype.type(0)"]
        lines += [f"v{i + 1} = x[{i}]" for i in range(self.ports)] if self.ports > 1 else ["v1 = x"]
        for i, (block, *spans) in enumerate(self._shares()):
            names[f"output{i}"], names[f"advance{i}"] = block.equations()[:2]
            own, fixed, state = (f"[{span.start}:{span.stop}]" for span in spans)
            p = "p" if is_complex(block.packed) or not is_complex(self.packed) else "p.real"
            if len(block.constants()):
                count = len(block.parameter_values())
                lines.append(f"p{i} = registers({p}, {len(block.packed)})")
                lines += [f"copy(p{i}[:{count}], {p}{own})", f"copy(p{i}[{count}:], {p}{fixed})"]
            else:
                lines.append(f"p{i} = {p}{own}")
            lines.append(f"s{i} = s{state}")
        for i, index in self.order:
            block, sources, targets = self.members[i]
            x, which = _ports(sources * block.feedthrough_matrix()[index]), f", {index}" * (len(targets) > 1)
            lines.append(f"v{targets[index]} = as_sample(output{i}(p{i}, s{i}, {x}{which}), v0)")
        several = self.outputs > 1
        output = [
            f"def run(p, s, x{', index' * several}):",
            *lines,
            f"return {_ports(self.results)}{'[index]' * several}",
        ]
        advance = ["def run(p, s, x, y):", *lines]
        for i, (block, sources, targets) in enumerate(self.members):
            advance += [f"advance{i}(p{i}, s{i}, {_ports(sources)}, {_ports(targets)})"] * bool(block.states)
        return self._complete(*(generated("\n    ".join(source), **names) for source in (output, advance)))


def _ports(wires: tuple[int, ...] | Array) -> str:
    return f"({', '.join(f'v{wire}' for wire in wires)})"
