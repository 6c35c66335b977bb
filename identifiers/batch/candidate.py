"""A model on its way through a fit, and the rules of what may change in it."""

from collections.abc import Collection, Mapping, Sequence
from math import log
from typing import Any, NamedTuple

import numpy as np

from ...blocks import Block, Curve, Envelope, Offset
from ...blocks.arrays import Array
from ...graphs import Graph
from ...graphs.derivatives.sensitivity import Start
from ..core.criterion import EXACT
from ..core.filters import Filter, Integrating, Shape, shape_of, time_constant
from ..core.whitening import Whitener

MOST_POLES, LONGEST = 12, 128
"""The largest filter that a refinement reaches. Longer responses and more modes have structures of their own."""


class Rules:
    """What a refinement may change in a model. By default, anything."""

    name = ""
    frozen: Collection[str] = ()
    """Blocks that keep their values, and parameters as "block.parameter"."""
    kept_forms: Collection[str] = ()
    """Curves whose parameters move, but whose form stays."""
    is_finished = False
    """Whether its models come fitted, with their size. Only their starting states are then estimated."""
    rest: Start = "settled"
    """How its models start a record at rest: settled at the first input, or in the zero state if that is the same."""

    def allows(self, path: str, shape: Shape) -> bool:
        """Whether the filter at `path` may have this shape."""
        return shape.poles <= MOST_POLES and shape.stop - shape.delay <= LONGEST

    def admits(self, path: str, block: Filter, shape: Shape | None = None) -> bool:
        """Whether this filter may stand at `path`, in its own shape or another. An integrator counts as a pole."""
        shape, integrates = shape or shape_of(block), isinstance(block, Integrating)
        return (
            self.allows(path, shape._replace(poles=shape.poles + integrates)) and self.may_integrate(path) >= integrates
        )

    def may_integrate(self, path: str) -> bool:
        """Whether the filter at `path` may hold an exact integrator."""
        return True

    def families(self, path: str) -> Collection[str] | None:
        """The families that the curve at `path` may have; None for any."""
        return None

    def shares_gain(self, graph: Graph, path: str) -> bool:
        """Whether a curve could make up for a change in the gain of the filter at `path`."""
        return bool(curves_of(graph))


class Candidate(NamedTuple):
    """A model, with what was fitted beside it, its weighted mean squared error and its degrees of freedom."""

    rules: Rules
    graph: Graph
    states: Mapping[tuple[Any, ...], float] = {}
    noise: Sequence[Whitener] = ()
    """For each output. Together they have a determinant of 1, so that log(error) is the likelihood."""
    error: float = np.inf
    size: float = 0
    damping: float = 1e-3
    """Where Levenberg-Marquardt goes on from."""

    def changed(self, blocks: Mapping[str, Block]) -> "Candidate":
        """The candidate with other blocks, as a start for a fit."""
        return self._replace(graph=self.graph.with_blocks(blocks))

    def restarted(self, path: str, block: Block) -> "Candidate":
        """The same, for a block so different that its old starting states would mislead."""
        return self.changed({path: block})._replace(states={k: v for k, v in self.states.items() if k[1] != path})

    def behind(self, other: "Candidate") -> float:
        """By how much its log(error) exceeds the other's."""
        return log(self.error + EXACT) - log(other.error + EXACT)

    def whitened(self, rows: Array) -> Array:
        """Residuals, with a row for each output, after its noise model if it has one."""
        return np.array([it.whitened(row) for it, row in zip(self.noise, rows, strict=True)]) if self.noise else rows

    def allows(self, path: str, shape: Shape) -> bool:
        """Whether its rules let the filter at `path` take another shape."""
        return self.rules.admits(path, self.graph[path], shape)

    @property
    def drift_power(self) -> float:
        """The mean square of what its noise holds beyond the innovations, with the ramps."""
        ramps = [rise**2 / 3 for key, rise in self.states.items() if not key[1]]
        slow = [self.error * (abs(it.table[-1, 0]) ** 2 / it.weight**2 - 1) for it in self.noise]
        return float(sum(sum(each) / len(each) for each in (ramps, slow) if each))

    @property
    def integrates(self) -> bool:
        """Whether it holds an exact integrator."""
        return any(isinstance(it, Integrating) or getattr(it, "integrator", False) for it in self.graph.blocks.values())

    @property
    def time_constant(self) -> float:
        """That of its slowest free mode, in samples. An integrator's is infinite."""
        return np.inf if self.integrates else max(map(time_constant, self.filters.values()), default=0.0)

    @property
    def filters(self) -> dict[str, Filter]:
        """The filters that may change, by path."""
        blocks = self.graph.blocks.items()
        return {path: it for path, it in blocks if isinstance(it, Filter) and path not in self.rules.frozen}


def curves_of(graph: Graph) -> dict[str, Curve | Envelope]:
    """A graph's curves, by path."""
    return {path: block for path, block in graph.blocks.items() if isinstance(block, Curve | Envelope)}


def centring(model: Graph) -> list[str]:
    """The offsets at the inputs, which choose the operating point and are not estimated."""
    entries = model.entries.items()
    return [name for name, (block, sources) in entries if isinstance(block, Offset) and sources[0] in model.inputs]
