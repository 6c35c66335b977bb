"""Forms of the recursive blocks that survive single precision.

A slow pole is 1 − ε, and a float keeps few digits of that ε. So these forms store the distance from 1, or from −1,
and add a step to each state: the delta operator of Middleton and Goodwin, IEEE Trans. Automatic Control 31(11), 1986.
"""

from functools import cached_property
from itertools import count, islice

import numpy as np

from ...blocks import FIR, IIR, Block, Delay, Drift
from ...blocks.arrays import Array, Sample
from ...blocks.block import Equations, Part, SharedWork
from ...blocks.compiling import Function, copy_into, generated, registers
from ...blocks.control.wrapper import RateWrapper, is_graph
from ...blocks.linear.history import AllPole
from ...blocks.linear.state_space import InStateSpace

_MOST_ZEROS = 32
"""A longer numerator is an FIR filter in its own right, whose zeros are not worth finding."""

_ADDING = """
def run(p, s, {signals}):
    before = registers(s, {order})
    copy_into(before, s)
    change(p, s, {signals})
    for i in range({order}):
        s[i] += before[i]
"""


class Section(Block):
    """(b₀δ² + b₁δ + b₂)/(δ² + a₁δ + a₂) with δ = z − centre, in transposed form. `p` is the centre, b, then a."""

    centre: float
    b: Array
    a: Array
    states = 2

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        return p[1] * x + s[0]

    @staticmethod
    def advance(p: Array, s: Array, x: Sample, y: Sample) -> None:
        s[0] = p[0] * s[0] + (p[2] * x - p[4] * y + s[1])
        s[1] = p[0] * s[1] + (p[3] * x - p[5] * y)


def _section(b: Array, a: Array) -> Section:
    """A filter of up to second order, about whichever of −1, 0 and 1 its poles are nearest."""
    order = max(np.flatnonzero(a)[-1], 1)
    centre = float(np.clip(np.round(-np.append(a, 0)[1].real / order), -1, 1))
    degree = max(order, np.flatnonzero(np.append(1, b[1:]))[-1])

    def shifted(c: Array) -> Array:
        c = np.pad(c, (0, 3))
        if degree == 1:
            return np.array([c[0], centre * c[0] + c[1], 0])
        return np.array([c[0], 2 * centre * c[0] + c[1], centre**2 * c[0] + centre * c[1] + c[2]])

    return Section(centre, shifted(b), shifted(a)[1:])


class Sections(Block):
    """Sounder `parts` for a block. They are made when it runs, since only then is its sample time known."""

    original: Block
    parameters = ()

    @property
    def inputs(self) -> int:
        return self.original.inputs

    @property
    def outputs(self) -> int:
        return self.original.outputs

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        if isinstance(self.original, IIR | AllPole):
            return _in_sections(self.original)
        ends = list(range(max(self.inputs, 1)))
        pieces, signals = list[Part](), count(len(ends))
        for part, sources in self.original.parts:
            places = [ends[source] for source in sources]
            for piece, reads in for_single_precision(part).parts:
                pieces.append(Part(piece, tuple(places[read] for read in reads)))
                places += islice(signals, piece.outputs)
            ends += places[-part.outputs :]
        return tuple(pieces)


def _in_sections(block: IIR | AllPole) -> tuple[Part, ...]:
    blocks: list[Block] = []
    rows: list[tuple[Array, Array]] = []
    for b, a in block.factors():
        delay, a = int(np.argmax(b != 0)), np.trim_zeros(a, "b")
        b = np.trim_zeros(b[delay:], "b") if b.any() else b[:1]
        blocks += [Delay(delay)] * (delay > 0)
        if len(b) > _MOST_ZEROS or len(a) == 1:
            blocks, b = [*blocks, FIR(b)], np.ones(1)
        if len(a) > 1:
            rows += [(b, a)] if max(len(b), len(a)) <= 3 else IIR.from_zpk(np.roots(b), np.roots(a), b[0]).factors()
    # One section may hold the whole gain, which could pass the range of a float.
    sizes = np.array([np.abs(b).sum() / np.abs(a).sum() or 1.0 for b, a in rows])
    shares = np.exp(np.log(sizes).sum() / max(len(rows), 1)) / sizes
    blocks += [_section(b * share, a) for (b, a), share in zip(rows, shares, strict=True)]
    return tuple(Part(part, (source,)) for source, part in enumerate(blocks))


class Incremental(Block):
    """A block in state-space form whose `steps` has A − I for A, so that its advance gives the state's change."""

    steps: Block
    parameters = ()

    @property
    def inputs(self) -> int:
        return self.steps.inputs

    @property
    def outputs(self) -> int:
        return self.steps.outputs

    @property
    def states(self) -> int:
        return self.steps.states

    @property
    def feedthrough(self) -> Array:
        return self.steps.feedthrough_matrix()

    def constants(self) -> Array:
        return self.steps.packed

    def equations(self) -> Equations:
        output, change, _, _ = self.steps.equations()
        return self._complete(output, self._adding(change, "x, y"))

    def shared_work(self) -> SharedWork | None:
        shared = self.steps.shared_work()
        return shared and shared._replace(advance=self._adding(shared.advance, "x, w, y"))

    def _adding(self, change: Function, signals: str) -> Function:
        source = _ADDING.format(signals=signals, order=self.steps.dynamic_states)
        return generated(source, change=change, copy_into=copy_into, registers=registers)


def for_single_precision(block: Block) -> Block:
    """The block, or one that computes the same in a sounder form."""
    if isinstance(block, RateWrapper):
        inner, change = block.block, for_single_precision
        return block.replace(block=inner.with_each_block(change) if is_graph(inner) else change(inner))
    if isinstance(block, AllPole) or (block.has_parts and not isinstance(block, Drift)):
        return Sections(block)
    if isinstance(block, InStateSpace) and np.trace(block.A).real > len(block.A) / 2:  # its poles are nearer 1 than 0
        return Incremental(block.replace(A=block.A - np.eye(len(block.A))))
    return block
