"""What the structures of filters and curves in series share."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, cast

import numpy as np

from ....blocks import Affine, Block, Curve, Envelope, Offset
from ....blocks.arrays import Array
from ....graphs import Graph
from ...batch.candidate import Candidate
from ...core.dependence import TINGED
from ...core.filters import (
    Filter,
    coefficients,
    delayed,
    factors_of,
    filter_of,
    product,
    scaled,
    signed_gain,
    with_integrator_apart,
)
from ...core.normalisation import cascade, chain
from ...core.records import Records
from ...core.whitening import Whitener
from .. import known, matrix
from ..frame import Units
from ..impairments import baseband_in_units
from ..knowledge import Knowledge
from ..matrix import Layout, Parts
from ..search import LAST_EFFORT, Search, Structure

_MIRRORED = 0.3, 3.5
"""The radii between which a zero's mirror image in the unit circle gives so alike a gain that a fit may mistake it."""

_MOST_MIRRORED, _HIGH_PASS = 4, 0.1
"""More zeros are an FIR filter's, which a fit can move. A numerator that sums to this share blocks a level."""


class Cascade(Structure):
    """With several channels, each curve stands for one to a channel, and the filter for one to a pair."""

    def __init__(self, knowledge: Knowledge, records: Records) -> None:
        super().__init__(knowledge, records)
        names = [*self.blocks]
        self.has_input_curves, self.has_output_curves = (self.blocks[names[end]] is Curve for end in (0, -1))
        stems = names[0] if self.has_input_curves else "static", names[-1] if self.has_output_curves else "static"
        self.layout = Layout(*stems, records.inputs, records.outputs)
        has_more = records.is_scalar and (len(names) > 1 or knowledge.structure == self.name)
        self.efforts = range(LAST_EFFORT if has_more else 1)
        self.frozen = [*(() if records.is_complex else self.layout.centres), *self._known_filters]

    @cached_property
    def _known_filters(self) -> dict[str, Filter]:
        """Those whose shape the search holds. A curve must make up for their gain, so others are put in afterwards."""
        is_held = len(self.blocks) > 1 and not self.records.has_several_channels
        return {name: it for name, it in self.knowledge.known.items() if isinstance(it, Filter) and is_held}

    def starts(self, search: Search, effort: int) -> Iterator[Graph]:
        """Graphs to race."""
        raise NotImplementedError

    def explore(self, search: Search, effort: int) -> None:
        search.contend(self, self.starts(search, effort), roughly_sorted=not effort)
        if effort and (held := search.found.get(self)):
            search.contend(self, _variations(search, held))

    def parts(self, candidate: Candidate) -> Parts:
        """The blocks of any cascade with one filter in each path."""
        owner = cast(Cascade, candidate.rules)
        return owner.layout.parts(candidate.graph, owner.has_input_curves, owner.has_output_curves)._replace(centres={})

    def sees_input_curves(self, search: Search) -> bool:
        """Whether a curve at an input is asked for, or could show: any curve is straight between two levels."""
        return self.knowledge.structure is not None or not all(map(has_two_levels, search.bench.joined.u))

    def simplify(self, search: Search, best: Candidate) -> None:
        """Drop each filter whose loss costs less than its coefficients do."""
        for pair, name in self.layout.filters.items() if self.records.has_several_channels else ():
            parts = self.layout.parts(best.graph, self.has_input_curves, self.has_output_curves)
            if len(parts.filters) > 1 and name not in self.knowledge.known and pair in parts.filters:
                del parts.filters[pair]
                trial = search.bench.fit(best._replace(graph=self.layout.graph(parts)), 6, 0.3)
                best = min(best, trial, key=search.rank)
        search.offer(best)

    def reduce(self, search: Search, kind: type[Structure], graph: Graph, states: Any = None) -> None:
        """Let a simpler structure start from what the leader has found."""
        if self.knowledge.structure is None and not self.records.is_complex:
            start = search.start(search.structures[kind], graph)._replace(states=states or {})
            search.refine(search.bench.fit(start._replace(error=search.leader().error), 10, 0.3))

    def conformed(self, path: str, block: Filter, order: int | None = None) -> Filter:
        if not (given := self._known_filters.get(path)):
            return super().conformed(path, block, order)
        shape = with_integrator_apart(delayed(given, block.delay if self.knowledge.delay is None else 0))
        turn: Any = np.vdot(delayed(shape, 0).impulse_response(), delayed(block, 0).impulse_response()) or 1
        return scaled(shape, turn / abs(turn) * abs(signed_gain(block) / signed_gain(shape)))

    def with_known(self, model: Graph, units: Units) -> tuple[Graph, list[str]]:
        return known.with_known(model, self.knowledge.known, units.u)

    @classmethod
    def holds(cls, graph: Graph) -> bool:
        kinds = [*cls.blocks.values()]
        if (blocks := chain(graph)) is not None:
            return [Filter if isinstance(it, Filter) else Curve for it in _stages(blocks).values()] == kinds
        curves = [entry.sources[0] for entry in graph.entries.values() if isinstance(entry.block, Curve)]
        at_input = [tap in graph.inputs or isinstance(graph[tap], Offset) for tap in curves]
        has_channels = len(graph.inputs) + len(graph.outputs) > 2
        is_ours = has_channels and all(isinstance(it, Filter) or not it.states for it in graph.blocks.values())
        return is_ours and kinds == [Curve] * any(at_input) + [Filter] + [Curve] * (not all(at_input))

    def in_units(self, graph: Graph, units: Units) -> Graph:
        if self.records.has_several_channels:
            parts = self.layout.parts(graph, self.has_input_curves, self.has_output_curves)
            if not parts.filters:
                raise ValueError(f"start must have the inputs {self.records.inputs} and outputs {self.records.outputs}")
            return self.layout.graph(matrix.in_units(parts, units))
        return baseband_in_units(graph, units, self._chain) if self.records.is_complex else self._chain(graph, units)

    def _chain(self, graph: Graph, units: Units) -> Graph:
        blocks = chain(graph) or {}
        names = dict(zip(_stages(blocks), self.blocks, strict=True))
        return chain_in_units({names.get(name, f"_{name}"): it for name, it in blocks.items()}, units)


def _stages(blocks: Mapping[str, Block]) -> dict[str, Block]:
    return {name: block for name, block in blocks.items() if isinstance(block, Filter | Curve | Envelope)}


def chain_in_units(blocks: Mapping[str, Block], units: Units) -> Graph:
    """Blocks in series for other signals, normalised, and with all their delay in the first filter."""
    filters = {name: block for name, block in blocks.items() if isinstance(block, Filter)}
    delay = sum(block.delay for block in filters.values()) + units.delay
    moved = {name: delayed(block, 0 if i else delay) for i, (name, block) in enumerate(filters.items())}
    return cascade(units.u[0], units.before[0], units.after[0], units.operating_point[0].item(), **{**blocks, **moved})


def has_two_levels(u: Array) -> bool:
    """Whether a real signal takes only two values."""
    return not np.iscomplexobj(u) and bool(((u == u.min()) | (u == u.max())).all())


def line_through(x: Array, y: Array) -> Affine:
    """The straight line that is nearest the points."""
    slope = np.cov(x, y, bias=True)[0, 1] / (x.var() or 1) or 1e-6
    return Affine(slope, y.mean() - slope * x.mean())


def _variations(search: Search, candidate: Candidate) -> Iterator[Graph]:
    """Neighbours that no small step reaches: a zero mirrored in the unit circle, or one more mode.

    The residual's strongest mode may be one that the model lacks. It enters with a zero that nearly cancels it.
    """
    noise = Whitener.estimated([search.bench.residuals(candidate)[0]], 4).table[-1]
    strongest = sorted(factors_of(noise), key=lambda factor: -_radius(factor))[:1]
    modes = [*strongest, np.array([1, -0.95])] if search.bench.coloured or search.bench.inflation > TINGED else []
    for path, block in candidate.filters.items():
        b, a = coefficients(block)
        zeros = factors_of(b)
        for i, zero in enumerate(zeros if len(zeros) <= _MOST_MIRRORED else ()):
            if _MIRRORED[0] < _radius(zero) < _MIRRORED[1]:
                mirrored = b[block.delay] * product([*zeros[:i], zero[::-1], *zeros[i + 1 :]])
                blocks_level = abs(b.sum()) < _HIGH_PASS * np.abs(b).sum()  # so the static gain does not tell the sign
                mirrored *= np.sign(mirrored[0] * b[block.delay]) if blocks_level else 1
                yield candidate.graph.with_blocks({path: delayed(filter_of(mirrored, a, block), block.delay)})
        for mode in modes:
            nearly = mode * 0.998 ** np.arange(len(mode))
            yield candidate.graph.with_blocks({path: filter_of(np.convolve(b, nearly), np.convolve(a, mode), block)})


def _radius(factor: Array) -> float:
    return float(abs(factor[-1]) ** (1 / (len(factor) - 1)))
