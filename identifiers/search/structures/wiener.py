"""A filter, and then a curve."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from ....blocks import Curve, Exponential
from ....blocks.arrays import Array
from ....graphs import Graph
from ...batch.candidate import Candidate
from ...core.filters import Filter, scaled
from ...core.least_squares import NormalEquations
from ...core.levels import rarity
from ..matrix import Parts
from ..paths import Path
from ..search import POOR, Search
from .cascade import Cascade, line_through
from .linear import Linear, backfitted

Filters = Mapping[tuple[int, int], Filter]

_SMOOTHING = 1e-2

_COUNTS = 1.1
"""An output of this `rarity` may be counts, of which a spline would fit the few large ones."""


class Wiener(Cascade):
    """Starts: the linear model, the even direction and a rate; then random filters and, if all is poor, a long one."""

    name, title = "wiener", "Wiener"
    blocks: ClassVar = {"linear": Filter, "static": Curve}

    def starts(self, search: Search, effort: int) -> Iterator[Graph]:
        path, inputs = search.path(), search.signals.u
        if effort:
            options: list[Filters] = [{(0, 0): guess} for guess in path.guesses(inputs[0], 4)]
            if effort == 1 and search.leader().error > POOR:
                options.append({(0, 0): path.long_even_direction(inputs[0])})
        else:
            linear = search.best(Linear)
            options = [self.parts(linear).filters] if linear else []
            if self.records.is_complex and linear:
                last = path.straight(path.response(options[0][0, 0], inputs[0]))
                yield self.layout.graph(self.parts(linear)._replace(last={0: last}))
                return
            if linear and search.records.is_scalar and rarity(search.signals.y) > _COUNTS:
                yield self.layout.graph(_as_rate(search, options[0]))
            options.append(even_directions(search, list(inputs)))
            if not search.records.is_scalar:  # a strong curve suggests false modes
                options.append(backfitted(search, partial(Path.filter, most_order=1)).filters)
        yield from map(self.layout.graph, with_output_curves(search, {}, options))

    def simplify(self, search: Search, best: Candidate) -> None:
        super().simplify(search, best)
        if self.knowledge.structure is None and not self.records.is_complex:
            self.reduce(
                search, Linear, self.layout.graph(without_output_curves(search, self.parts(search.found[self])))
            )


def _inner(search: Search, first: Mapping[int, Any], filters: Filters, output: int) -> Array:
    """What one output's filters add up to."""
    path, inputs = search.path(), search.signals.u
    row = ((block, first[i](inputs[i]) if first else inputs[i]) for (j, i), block in filters.items() if j == output)
    return np.asarray(sum(path.response(block, x) for block, x in row) + 0 * inputs[0])


def _as_rate(search: Search, filters: Filters) -> Parts:
    """An exponential above y's floor. For a Gaussian x of unit size, its rate is E[x·y]/E[y] (Stein's lemma)."""
    x, (y,) = _inner(search, {}, filters, 0), search.signals.y
    size, floor = x.std() or 1.0, np.nanmin(y)
    x, mean = x / size, np.nanmean(y - floor) or 1.0
    rate = np.clip(np.nanmean((x - x.mean()) * (y - floor)) / mean, -2, 2) / max(np.abs(x).max() / 10, 1)
    curve = Exponential(mean / np.exp(rate * x).mean(), rate, floor)
    return Parts({}, {(0, 0): scaled(filters[0, 0], 1 / size)}, {0: curve}, {})


def with_output_curves(search: Search, first: dict[int, Any], options: Sequence[Filters]) -> list[Parts]:
    """Models behind the `first` curves: with each output's best filters and its curve, with its second best, …"""
    starts = [Parts(first, {}, {}, {}) for _ in options]
    for j, y in enumerate(search.signals.y):
        fits = []
        for filters in options:
            size = (inner := _inner(search, first, filters, j)).std() or 1.0
            fits.append((*search.path(j).curve(inner / size, y, _SMOOTHING), filters, size))
        for parts, (curve, _, filters, size) in zip(starts, sorted(fits, key=lambda fit: fit[1]), strict=True):
            parts.last[j] = curve
            parts.filters.update({pair: scaled(block, 1 / size) for pair, block in filters.items() if pair[0] == j})
    return starts


def without_output_curves(search: Search, parts: Parts) -> Parts:
    """The model with straight lines for its output curves."""
    inner = {j: _inner(search, parts.first, parts.filters, j) for j in parts.last}
    lines = {j: line_through(x, parts.last[j](x)) for j, x in inner.items()}
    filters = {(j, i): scaled(block, lines[j].gain) for (j, i), block in parts.filters.items()}
    return Parts(parts.first, filters, {}, parts.levels | {j: line.shift for j, line in lines.items()})


def even_directions(search: Search, signals: list[Array]) -> Filters:
    """Each signal's even direction, weighted by the leading eigenvector of each output's quadratic form in them all."""
    filters = {}
    for j, y in enumerate(search.signals.y):
        paths = [search.path(j, i) for i in range(len(signals))]
        row = [path.unit(path.even_direction(x), x) for path, x in zip(paths, signals, strict=True)]
        inner = np.array([output - output.mean() for _, output in row])
        products = (inner[:, np.newaxis] * inner).reshape(-1, len(y))
        equations = NormalEquations(len(products) + len(inner) + 1)
        equations.add(np.vstack([products, inner, np.ones(len(y))]), y)
        values, vectors = np.linalg.eigh(equations.solve()[: len(products)].reshape(len(inner), -1))
        for i, weight in enumerate(vectors[:, np.argmax(np.abs(values))]):
            filters[j, i] = scaled(row[i][0], weight or 1e-6)
    return filters
