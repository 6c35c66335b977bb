"""A curve, and then a filter."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np

from ....blocks import Curve
from ....blocks.arrays import Array
from ....graphs import Graph
from ...batch.candidate import Candidate
from ...core.criterion import EXACT
from ...core.filters import Filter, Integrating, scaled, static_gain
from ..allocation import features
from ..matrix import Parts
from ..paths import Path
from ..search import Search
from .cascade import Cascade, line_through
from .linear import Linear, backfitted


class Hammerstein(Cascade):
    """Starts: the linear model with curves put in, and a rank-one regression; then the filters for a few set curves."""

    name, title = "hammerstein", "Hammerstein"
    blocks: ClassVar = {"static": Curve, "linear": Filter}

    def starts(self, search: Search, effort: int) -> Iterator[Graph]:
        if not self.sees_input_curves(search):
            return
        path, (u, *_) = search.path(), search.signals.u
        if effort:
            longer = partial(Path.filter, most_order=6)
            starts = [backfitted(search, longer, {0: path.curve(u, row)[0]}) for row in features(u)[:2]]
        else:
            starts = [] if self.records.is_complex else [backfitted(search, first=rank_one_curve)]
            if linear := search.best(Linear):
                starts.append(with_input_curves(search, self.parts(linear)))
        yield from map(self.layout.graph, starts)

    def simplify(self, search: Search, best: Candidate) -> None:
        super().simplify(search, best)
        if self.knowledge.structure is None and not self.records.is_complex:
            parts, levels = without_input_curves(search, self.parts(search.found[self]))
            parts.levels.update({j: parts.levels[j] + level for j, level in levels.items()})
            self.reduce(search, Linear, self.layout.graph(parts))


def rank_one_curve(paths: list[Path], u: Array) -> Any:
    """The curve of u, from the output that it explains best."""
    shapes = [path.shaped(u) for path in paths]
    best = np.argmin([cost / (np.nanvar(path.y) + EXACT) for path, (_, cost) in zip(paths, shapes, strict=True)])
    return paths[best].curve(u, shapes[best][0])[0]


def with_input_curves(search: Search, parts: Parts) -> Parts:
    """The model with straight curves at its inputs; in a linear one of one path, with the best curve there."""
    path, inputs = search.path(), search.signals.u
    if not search.records.is_scalar or parts.last:
        return parts._replace(first={i: path.straight(u) for i, u in enumerate(inputs)})
    curve = path.curve_before(parts.filters[0, 0], inputs[0])
    block, level, _ = path.ending(parts.filters[0, 0], curve(inputs[0]))
    return Parts({0: curve}, {(0, 0): block}, {}, {0: level})


def without_input_curves(search: Search, parts: Parts) -> tuple[Parts, dict[int, float]]:
    """The model with straight lines for its input curves, and what their offsets add behind each output's filters."""
    lines = {i: line_through(u, parts.first[i](u)) for i, u in enumerate(search.signals.u) if i in parts.first}
    filters, levels = {}, {j: 0.0 for j, _ in parts.filters}
    for (j, i), block in parts.filters.items():
        filters[j, i] = scaled(block, lines[i].gain)
        levels[j] += 0 if isinstance(block, Integrating) else lines[i].shift * static_gain(block)
    return parts._replace(first={}, filters=filters), levels
