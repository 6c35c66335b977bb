"""A block at a slower rate."""

from functools import cached_property

import numpy as np

from ..arrays import Array
from ..block import Block, Equations, Part
from ..compiling import as_sample, generated, keep_branch, port
from ..linear.arithmetic import Wire
from ..noise import Noise
from ..settings import whole
from .wrapper import RateWrapper

MAX_EVERY = 10**9

# The state holds the m outputs, the inner state, and the samples to wait. `p` ends with `every`.
_OUTPUT = """
def run(p, s, x{index}):
    if s[len(s) - 1].real > 0.5:
        return s[{j}]
    return as_sample(output({inner}{index}), s[0])
"""

_ADVANCE = """
def run(p, s, x, y):
    wait = s[len(s) - 1]
    if wait.real <= 0.5:
        keep_branch()
        advance({inner}, y)
        for j in range({m}):
            s[j] = port(y, j)
        wait = p[len(p) - 1]
    s[len(s) - 1] = wait - 1
"""

# The inner block's derivatives by the conjugates, if it has any, are then moved to the second half of `ds`.
_PARTIALS = """
def run(p, s, x, dp, ds, dx{index}):
    if s[len(s) - 1].real > 0.5:
        ds[{j}] = 1.0
    else:
        partials({inner}, dp, ds[{m}:len(ds) - {skipped}], dx{index})
        for i in range(len(ds) - 2, len(s) + {m} - 1, -1):
            ds[i], ds[i - {m} - 1] = ds[i - {m} - 1], 0
"""

_ADVANCE_PARTIALS = """
def run(p, s, x, y, dp, ds, dx):
    last = len(s) - 1
    if s[last].real > 0.5:
        for i in range(len(s)):
            ds[i, i] = 1.0
        return
    rows = ds[{m}:len(ds) - {skipped}]
    if last > {m}:
        advance_partials({inner}, y, dp[:, {m}:last], rows[:, {m}:last], dx[:, {m}:last])
    for index in range({m}):
        partials({inner}, dp[:, index], rows[:, index], dx[:, index]{index})
    for i in range(len(ds) - 2, len(s) + {m} - 1, -1):
        for j in range(last):
            ds[i, j], ds[i - {m} - 1, j] = ds[i - {m} - 1, j], 0
"""


class Held(RateWrapper):
    """A block or graph that runs at samples 0, `every`, 2·`every`, … and holds its outputs in between.

    It reads its inputs at those samples alone, with no filter against aliasing, as a slower controller does. Blocks
    that are defined in seconds get the longer sample time. In a graph, a held graph is nested as any other is, with
    its taps, noise and parameters.
    """

    every: int

    def __post_init__(self) -> None:
        self._set(every=whole(self.every, "Held's every", 1, MAX_EVERY))
        super().__post_init__()
        if isinstance(self.block, Noise) and type(self) is Held:
            raise ValueError(f"Held's block cannot be noise; put Held(Wire(), {self.every}) after {self.block!r}")

    @property
    def speed(self) -> float:
        return 1 / self.every

    @property
    def law_period(self) -> int:
        return self.every * self.inner.law_period

    @property
    def feedthrough(self) -> bool | Array:
        return self.inner.feedthrough

    @property
    def operations_per_sample(self) -> int:
        return self.inner.operations_per_sample // self.every

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """Each of the inner block's parts is held by itself. Noise is drawn at every sample, and read at some."""
        parts = list(self.inner.parts)
        if isinstance(parts[-1].block, Noise):
            parts.append(Part(Wire(), (sum(part.block.outputs for part in parts),)))
        elif not self.inner.has_parts:
            return (Part(self, parts[0].sources),)
        return tuple(
            part if isinstance(part.block, Noise) else part._replace(block=self.replace(block=part.block))
            for part in parts
        )

    @property
    def states(self) -> int:
        return super().states if self.has_parts else self.outputs + self.inner.states + 1

    @property
    def dynamic_states(self) -> int:
        return self.outputs + self.inner.dynamic_states

    def rest(self) -> Array:
        """For each part: its held outputs, its own state, and the number of samples until it runs."""
        return super().rest() if self.has_parts else np.concatenate([np.zeros(self.outputs), self.inner.rest(), [0.0]])

    def constants(self) -> Array:
        return np.append(self.inner.constants(), self.every)

    def independent_constants(self) -> Array:
        return np.append(self.inner.independent_constants(), self.every)

    def admits(self, p: Array) -> bool:
        return self.inner.admits(p[:-1])

    def inherited_state(self, previous: Block, state: Array) -> Array:
        if self.has_parts or not isinstance(previous, Held):
            return super().inherited_state(previous, state)
        outputs, inner, wait = np.split(state, [self.outputs, -1])
        return np.concatenate([outputs, self.inner.inherited_state(previous.inner, inner), wait])

    def equations(self) -> Equations:
        m = self.outputs
        blanks = {
            "m": m,
            "j": "index" if m > 1 else 0,
            "index": ", index" * (m > 1),
            "inner": f"p[:len(p) - 1], s[{m}:len(s) - 1], x",
            "skipped": f"(1 if len(ds) == len(s) else {m + 2})",
        }
        names = self.inner.equations()._asdict() | {"as_sample": as_sample, "keep_branch": keep_branch, "port": port}
        sources = (_OUTPUT, _ADVANCE, _PARTIALS, _ADVANCE_PARTIALS)
        return Equations(*(generated(source.format(**blanks), **names) for source in sources))


class InHeldGraph(Held):
    """A block of a held graph, as the scheduler runs it. It may be noise, which the graph knows how to mute."""
