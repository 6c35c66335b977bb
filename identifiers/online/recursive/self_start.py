"""Start a recursion from nothing but a structure's name, by a search on its first samples."""

import copy
from collections.abc import Iterable

import numpy as np

from ....blocks import FIR, Block, Curve, DeadZone, Envelope, Offset, PiecewiseLinear, Saturation, Spline
from ....blocks.arrays import Array, is_complex
from ....blocks.settings import UnknownName
from ....graphs import Graph
from ...core.filters import Filter
from ...core.identifier import warn, withheld_warnings
from ...core.normalisation import cascade, chain
from ...core.records import Records
from ...curves.bases import knots_over
from ...curves.knots import spline_like
from ...search import StructureSearch
from ...search.structures import STRUCTURES

_LEAST_SAMPLES = 40

_INTERVALS, _SPARE_COEFFICIENTS = 10, 2
"""The room that a tracker gets: a spline's intervals, or twice as many straight pieces, and more of each FIR filter."""

_SLIVER, _CROWDED = 0.01, 0.3
"""Knots all but coincide within this share of their range, and one is too near a kink within this share of a piece."""


class SelfStart:
    """A search that is still to be run, and what a recursion should make of its result."""

    def __init__(self, search: StructureSearch, tracks: bool, outliers: bool) -> None:
        self._search, self._tracks = copy.copy(search).set_params(outliers=outliers and search.outliers), tracks
        self.structure, self._known = search.structure, tuple(search.known or ())

    def check(self, selectors: Iterable[str]) -> None:
        """Refuse the name of a block that the structure will not have."""
        if blocks := next((kind.blocks for kind in STRUCTURES if kind.name == self._search.structure), None):
            for selector in selectors:
                if selector.partition(".")[0] not in (*blocks, "input_offset", "output_offset"):
                    raise UnknownName(f"a {self._search.structure} model has no block", selector, blocks)

    def found(self, records: Records) -> Graph | None:
        """The model of the records, or None if they show no system."""
        u, y = records.joined()
        known = y[~np.isnan(y)]
        if len(known) < _LEAST_SAMPLES or (known == known[0]).all() or (u == u[:, :1]).all():
            return None
        search = copy.copy(self._search)
        with withheld_warnings() as messages:
            search.fit(
                [dict(zip(records.inputs, record.u, strict=True)) for record in records],
                [dict(zip(records.outputs, record.y, strict=True)) for record in records],
            )
        if not search.candidates_:
            return None
        for message in messages:
            warn(message)
        pieces = {path: it for path, it in search.model_.blocks.items() if isinstance(it, PiecewiseLinear)}
        graph = search.model_.with_blocks({p: _without_slivers(it) for p, it in pieces.items() if p not in self._known})
        return self._loosened(graph, u.T) if self._tracks else graph

    def _loosened(self, graph: Graph, u: Array) -> Graph:
        """The same system, with room to become another: flexible curves and longer FIR filters."""
        sources = {name: entry.sources[0] for name, entry in graph.entries.items() if name not in self._known}
        signals, changed = graph.simulate(u, taps=list(set(sources.values()))), dict[str, Block | Graph]()
        for name, source in sources.items():
            block, x = graph[name], signals[source]
            if isinstance(block, Graph):
                changed[name] = self._loosened(block, x)
            elif isinstance(block, FIR):
                changed[name] = FIR(np.pad(block.coefficients, (0, _SPARE_COEFFICIENTS)))
            elif isinstance(block, Curve) and self._search.curve is None and not is_complex(x) and np.ptp(x) > 0:
                changed[name] = _flexible(block, x)
        return graph.with_blocks(changed)

    def free(self, graph: Graph) -> list[str]:
        """All that the search estimated, but for the input's mean and knots, which would run into each other."""
        first = [name for name, (_, sources) in graph.entries.items() if set(sources) <= set(graph.inputs)]
        fixed = (*self._known, *(name for name in first if isinstance(graph[name], Offset)))
        blocks = {path: block for path, block in graph.blocks.items() if path not in fixed}
        return [f"{path}.{name}" for path in blocks for name in blocks[path].named_parameters() if name != "knots"]

    def normalised(self, graph: Graph, u: Array) -> Graph:
        """A cascade in the usual normalisation for the input `u`, from which a recursion wanders."""
        blocks = chain(graph) or {}
        plain = all(isinstance(block, Filter | Curve | Envelope | Offset) for block in blocks.values())
        if self._known or not blocks or not plain:
            return graph
        return cascade(u, **blocks)


def mean_model(records: Records) -> Graph:
    """All that can be said of outputs that do not depend on the inputs."""
    numbers = range(1, len(records.outputs) + 1) if len(records.outputs) > 1 else [""]
    graph = Graph(records.inputs, {name: f"output_offset{n}" for name, n in zip(records.outputs, numbers, strict=True)})
    graph.add("linear", FIR([0]), records.inputs[0])
    for number, y in zip(numbers, records.joined().y, strict=True):
        graph.add(f"output_offset{number}", Offset(np.nansum(y) / max(np.sum(y == y), 1)), "linear")
    return graph


def _without_slivers(curve: PiecewiseLinear) -> Curve:
    """Drop knots that all but coincide: the least change of value between them would be a cliff."""
    knots = curve.knots[np.append(True, np.diff(curve.knots) > _SLIVER * np.ptp(curve.knots))]
    return PiecewiseLinear(knots, curve(knots))


def _flexible(curve: Curve, x: Array) -> Curve:
    """A spline like the curve or, if that has kinks, straight pieces that keep them."""
    if isinstance(curve, Saturation | DeadZone | PiecewiseLinear):
        kinks = curve.knots[1:-1] if isinstance(curve, PiecewiseLinear) else np.array([curve.lower, curve.upper])
        grid = knots_over(x, 2 * _INTERVALS)
        apart = np.abs(grid[:, np.newaxis] - kinks).min(axis=1, initial=np.inf) > _CROWDED * np.diff(grid).min()
        knots = np.union1d(kinks, grid[apart])
        return PiecewiseLinear(knots, curve(knots))
    return curve if isinstance(curve, Spline) and len(curve.knots) > _INTERVALS else spline_like(curve, x, _INTERVALS)
