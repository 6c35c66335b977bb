"""What the blocks that run a block or a graph at another rate share."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from ..arrays import Array
from ..block import Block
from ..linear.conversion import from_system, is_system
from ..static.function import Static


def is_graph(value: object) -> bool:
    """Whether `value` is a graph, which this package knows only by its `as_block`, `clocked` and `sample_rate`."""
    return hasattr(value, "as_block") and not isinstance(value, type)


class RateWrapper(Block):
    """A block with the ports and parameters of `block`, which takes `speed` samples for each of this one's."""

    block: Any

    def __post_init__(self) -> None:
        if is_system(self.block) and not self.block.dt:
            raise ValueError(
                f"{type(self).__name__}'s block is a system with no sample time. Discretise it at its own rate, which "
                "is not the outer graph's, with from_system(system, sample_rate)"
            )
        block: Any = from_system(self.block) if is_system(self.block) else self.block
        if isinstance(block, type) or not (isinstance(block, Block) or is_graph(block) or callable(block)):
            raise ValueError(f"{type(self).__name__}'s block must be a block, a graph or a function, but got {block!r}")
        block = block.copy() if is_graph(block) else block if isinstance(block, Block) else Static(block)
        self._set(block=block)
        if rate := block.sample_rate if is_graph(block) else block.own_rate:
            self._set(own_rate=rate / self.speed, clock_rate=rate / self.speed)

    @property
    def speed(self) -> float:
        """The inner sample rate over the outer one."""
        raise NotImplementedError

    def _blocks_on_same_clock(self) -> dict[str, Block]:
        return {}

    @cached_property
    def inner(self) -> Block:
        """What is wrapped, as one block at its own rate."""
        clocked = self.block.clocked(self.speed / self.seconds_per_sample)
        return clocked if isinstance(clocked, Block) else clocked.as_block()

    @property
    def inputs(self) -> int:
        return self.inner.inputs

    @property
    def outputs(self) -> int:
        return self.inner.outputs

    @property
    def real_only(self) -> bool:
        return self.inner.real_only

    @property
    def fault_causes(self) -> str:
        return self.inner.fault_causes

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.inner.parameters

    @property
    def held(self) -> tuple[str, ...]:
        return self.inner.held

    def named_parameters(self) -> dict[str, Array]:
        return self.inner.named_parameters()

    def with_parameters(self, values: dict[str, Array]) -> Self:
        if is_graph(self.block):
            return self.replace(block=vars(self.block.as_block().with_parameters(values))["graph"])
        return self.replace(block=self.block.with_parameters(values))

    def parameter_values(self) -> Array:
        return np.concatenate([part.block.parameter_values() for part in self.inner.parts])

    def layout(self) -> dict[str, Array]:
        return self.inner.layout()
