"""Blocks whose parameters change with time."""

from functools import cached_property

import numpy as np

from .arrays import Array, Sample
from .block import Block, Equations, Part
from .noise import Noise
from .settings import whole


class Drift(Block):
    """A block whose parameters move in a straight line from those of `first` to those of `last`.

        p[k] = p_first + clip((k − start)/(stop − start), 0, 1)·(p_last − p_first)

    The two are of one kind and size, with one output. To change a block at a stroke, see `Graph.switch`.
    """

    first: Block
    last: Block
    start: int
    stop: int
    parameters = ()
    dynamic_states = law_period = 0
    needs_double = True  # a float cannot count past 2²⁴ samples

    def __post_init__(self) -> None:
        start = whole(self.start, "Drift's start", 0, 2**52)
        self._set(start=start, stop=whole(self.stop, "Drift's stop", start + 1, 2**53))
        ends = (self.first, self.last)
        if not all(isinstance(end, Block) and not isinstance(end, Noise) and end.outputs == 1 for end in ends):
            raise ValueError(f"Drift takes two blocks with one output and no noise, but got {ends}")
        if any(part.block.outputs > 1 for part in self.first.parts):
            raise ValueError(f"{self.first!r} cannot drift as a whole; put the Drift inside it")
        other_fields = [{k: v for k, v in end.fields().items() if np.isscalar(v) or callable(v)} for end in ends]
        if _form(self.first) != _form(self.last) or any(
            name not in self.first.parameters and not isinstance(value, Block) and value != other_fields[1][name]
            for name, value in other_fields[0].items()
        ):
            raise ValueError(
                f"Drift's ends may differ only in their parameters' values, but got {self.first!r} and "
                f"{self.last!r}; give both the same kind, lengths, leading zeros and knots"
            )

    @property
    def inputs(self) -> int:
        return self.first.inputs

    @property
    def states(self) -> int:
        return super().states if self.has_parts else 1 + len(self.first.packed) + self.first.states

    @property
    def feedthrough(self) -> Array:
        return np.logical_or(self.first.feedthrough_matrix(), self.last.feedthrough_matrix())

    @property
    def real_only(self) -> bool:
        return self.first.real_only

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        if not self.first.has_parts:
            return (Part(self, self.first.parts[0].sources),)
        pairs = zip(self.first.parts, self.last.parts, strict=True)
        return tuple(Part(self.replace(first=a.block, last=b.block), a.sources) for a, b in pairs)

    def constants(self) -> Array:
        return np.concatenate([self.first.packed, self.last.packed, [self.start, self.stop]])

    def rest(self) -> Array:
        """The sample's index, the present parameters, then the inner block's state."""
        return super().rest() if self.has_parts else np.concatenate([[0.0], self.first.packed, self.first.rest()])

    def inherited_state(self, previous: Block, state: Array) -> Array:
        if self.has_parts:
            return super().inherited_state(previous, state)
        assert isinstance(previous, Drift)
        share = np.clip((state[0].real - self.start) / (self.stop - self.start), 0, 1)
        present = _between(self.first.packed, self.last.packed, share)
        inner = self.first.inherited_state(previous.first, state[1 + len(previous.first.packed) :])
        return np.concatenate([state[:1], present, inner])

    def equations(self) -> Equations:
        inner_output, inner_advance, _, _ = self.first.equations()
        present = _whole if np.iscomplexobj(self.packed) else _real_part

        def output(p: Array, s: Array, x: Sample) -> Sample:
            count = len(p) // 2 - 1
            return inner_output(present(s[1 : 1 + count]), s[1 + count :], x)

        def advance(p: Array, s: Array, x: Sample, y: Sample) -> None:
            count = len(p) // 2 - 1
            inner_advance(present(s[1 : 1 + count]), s[1 + count :], x, y)
            s[0] += 1
            share = min(max((s[0].real - p[-2].real) / (p[-1].real - p[-2].real), 0.0), 1.0)
            for i in range(count):
                s[1 + i] = _between(p[i], p[count + i], share)

        return self._complete(output, advance)


def _between(first: Sample, last: Sample, share: float) -> Sample:
    """The end is `last` itself, which a far larger `first`, such as an absent limit, would round away."""
    return last if share == 1 else first + share * (last - first)


def _whole(values: Array) -> Array:
    return values


def _real_part(values: Array) -> Array:
    return values.real


def _form(block: Block) -> list[object]:
    """All that must agree between the ends of a drift."""
    parts = [part.block for part in block.parts]
    return [type(block), *((type(b), b.states, len(b.packed), b.independent_constants().tobytes()) for b in parts)]
