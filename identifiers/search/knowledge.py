"""What the user knows of the system, and how the search respects it."""

from collections.abc import Collection, Mapping
from functools import reduce
from typing import Any

import numpy as np

from ...blocks import Block, Curve, white
from ...blocks.linear.history import MAX_DELAY
from ...blocks.settings import UnknownName, one_of, whole
from ...graphs import Graph
from ..core.identifier import Identifier
from ..core.normalisation import Filter, scaled
from .families import FAMILIES
from .linear import filtered, rational_fits
from .orders import Shape, coefficients, delayed, filter_of, reshaped, shape_of, truncated
from .workbench import Candidate

BLOCKS = {
    "linear": ("linear",),
    "hammerstein": ("static", "linear"),
    "wiener": ("linear", "static"),
    "lnl": ("linear1", "static", "linear2"),
    "nln": ("static1", "linear", "static2"),
    "parallel": (),
    "feedback": ("linear1", "linear2", "static", "linear3"),
}
"""The structures, simplest first, and the names of their blocks."""

_MOST_POLES, _MOST_GIVEN, _LONGEST = 12, 32, 128


class Knowledge:
    """The checked arguments of `identify`."""

    def __init__(self, structure: Any, orders: Any, delay: Any, curve: Any, known: Any, start: Any) -> None:
        self.start = start.model_ if isinstance(start, Identifier) else start
        self.structure: str | None = one_of(structure, "structure", (None, *BLOCKS))
        if self.start is not None:
            if not isinstance(self.start, Graph):
                raise ValueError(f"start must be a graph or a fitted identifier, but got {start!r}")
            self.start = self.start.detached().without_noise()
            self.structure = one_of(
                structure_of(self.start), "the structure of start", (structure,) if structure else BLOCKS
            )
        self.delay = None if delay is None else whole(delay, "delay", 0, MAX_DELAY)
        self._orders = {k: whole(v, "orders", 0, _MOST_GIVEN) for k, v in self._by_block(orders, "orders", "linear")}
        self._curves = {k: one_of(v, "curve", FAMILIES) for k, v in self._by_block(curve, "curve", "static")}
        if known is not None and (not isinstance(known, Mapping) or structure in ("parallel", "feedback")):
            raise ValueError("known maps a cascade's block names to blocks; for any other graph use OutputError")
        self.known: dict[str, Block] = dict(self._by_block(known, "known", ""))
        for name, block in self.known.items():
            if not isinstance(block, Filter if name.startswith("linear") else Curve):
                raise ValueError(f"the known block {name!r} must be an FIR, an IIR or a curve, but got {block!r}")
        filters = [name for name in BLOCKS.get(self.structure or "", ()) if name.startswith("linear")]
        if filters and all(name in self.known for name in filters):
            self.delay = sum(block.delay for block in self.known.values() if isinstance(block, Filter))

    def _by_block(self, value: Any, argument: str, stem: str) -> list[tuple[str, Any]]:
        """One value for all blocks of a kind (under the name ""), or one for each, in order or by name."""
        if not isinstance(value, Mapping | list | tuple):
            return [] if value is None else [("", value)]
        if self.structure is None:
            raise ValueError(f"{argument} refers to single blocks, so give the structure too")
        names = [name for name in BLOCKS[self.structure] if name.startswith(stem)]
        if not isinstance(value, Mapping):
            if len(value) != len(names):
                raise ValueError(f"{argument} needs one entry for each of {names}, but got {value!r}")
            return list(zip(names, value, strict=True))
        for name in value.keys() - set(names):
            raise UnknownName(f"{argument} names no such block of a {self.structure} model as", name, names)
        return list(value.items())

    def require(self, subject: str, structures: Collection[str], families: Collection[str]) -> None:
        """Refuse what a search for other than real records of one input and one output cannot respect."""
        one_of(self.structure, f"for {subject}, structure", (None, *structures))
        for family in self._curves.values():
            one_of(family, f"for {subject}, curve", families)
        if self.known or self.start is not None:
            raise ValueError(f"identify takes neither known= nor start= for {subject}; give that model to OutputError")

    @property
    def frozen(self) -> list[str]:
        """The blocks that the search holds. A known curve is searched for as any other, and put in at the end."""
        return ["input_offset", *(name for name, block in self.known.items() if isinstance(block, Filter))]

    def families(self, structure: str, path: str) -> Collection[str]:
        """The families that a curve may have. In a loop each costs seconds to compile, so two are tried."""
        given = self._curves.get(path.partition("_")[0]) or self._curves.get("")
        return (given,) if given else ("polynomial", "spline") if structure == "feedback" else FAMILIES

    def _order(self, structure: str, path: str) -> int | None:
        if structure == "feedback" and path != "linear2":
            return 0
        return self._orders.get(path.partition("_")[0], self._orders.get(""))

    def allows(self, structure: str, path: str, shape: Shape) -> bool:
        """Whether the filter at `path` may have this shape."""
        order, length = self._order(structure, path), shape.stop - shape.delay
        if shape.poles > _MOST_POLES if order is None else shape.poles != order:
            return False
        if structure == "feedback" and path != "linear1":
            return shape[:2] == (0, 1) if path == "linear2" else shape.delay >= 1 and length <= _LONGEST
        return length <= (order + 1 if order else _LONGEST) and (self.delay is None or shape.delay == 0)

    def imposed(self, start: Candidate, samples: int) -> Candidate:
        """The start, with the given delay, orders and filters, for a fit to this many samples."""
        changes = {}
        for path, block in start.graph.blocks.items():
            if isinstance(block, Filter) and (new := self._filter(start.structure, path, block, samples)) is not block:
                changes[path] = new
        return start.changed(changes) if changes else start

    def _filter(self, structure: str, path: str, block: Filter, samples: int) -> Filter:
        if self.delay is not None and (structure, path) != ("feedback", "linear3"):
            block = delayed(block, 0)
        if isinstance(known := self.known.get(path), Filter):
            whole_filter = filter_of(*(reduce(np.convolve, side) for side in zip(*known.factors(), strict=True)))
            shape = delayed(whole_filter, block.delay)
            sign = np.copysign(1, shape.impulse_response() @ block.impulse_response())
            return scaled(shape, sign * block.noise_gain() / shape.noise_gain())
        order, (delay, stop, poles) = self._order(structure, path), shape_of(block)
        if order is None or (poles == order and self.allows(structure, path, Shape(delay, stop, poles))):
            return block
        if order == 0:
            return truncated(block, int(np.clip(samples // 8, 2, _LONGEST // 2)), 1e-3)
        if poles > order:
            probe = white(2000, seed=0) + 0 * block.packed[0]
            fit = rational_fits(probe, filtered(*coefficients(delayed(block, 0)), probe), order, 1)[order]
            block = delayed(filter_of(fit.b, fit.a), delay)
        return reshaped(block, Shape(delay, min(shape_of(block).stop, delay + order + 1), order))


def structure_of(graph: Graph) -> str:
    """The structure whose block names the graph has."""
    names = {name for name in graph.entries if name.startswith(("linear", "static", "branch"))}
    order = [name for name in graph.entries if name in names]
    for structure, blocks in BLOCKS.items():
        if tuple(order) == blocks and blocks:
            return structure
    if names and all(name.startswith("branch") for name in names):
        return "parallel"
    raise ValueError(
        f"start must be a model from identify, or from wiener, hammerstein, lnl or nln, but its blocks are "
        f"{list(graph.entries)}; to fit any other graph, use OutputError"
    )
