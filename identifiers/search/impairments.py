"""What a radio adds around any baseband model: carrier leakage, and I/Q imbalance at either end."""

from collections.abc import Callable
from typing import NamedTuple

from ...blocks import Affine, Block, IQImbalance, Offset
from ...graphs import Graph
from ..batch.candidate import Candidate, curves_of
from ..batch.workbench import Workbench
from ..core.criterion import EXACT
from .frame import Units


class Ends(NamedTuple):
    """The blocks before a model, and the one before its last offset. Each may be absent."""

    input_offset: Offset | None = None
    input_image: IQImbalance | None = None
    output_image: IQImbalance | None = None


def opened(graph: Graph) -> tuple[Graph, Ends]:
    """A model without its impairments, and those."""
    entries = graph.entries
    ends = {name: entries.pop(name) for name in Ends._fields if name in entries}

    def source_of(tap: str) -> str:
        return source_of(ends[tap].sources[0]) if tap in ends else tap

    core = Graph(graph.inputs, graph.output_taps)
    for name, (block, sources) in entries.items():
        core.add(name, block, *map(source_of, sources))
    return core, Ends(*(graph[name] if name in ends else None for name in Ends._fields))


def closed(core: Graph, ends: Ends) -> Graph:
    """The model that `opened` takes apart."""
    graph, (first,), (last,) = Graph(core.inputs, core.output_taps), core.inputs, core.output_taps.values()
    ahead = first
    for name, block in zip(Ends._fields, ends[:2], strict=False):
        if block:
            graph, ahead = graph.add(name, block, ahead), name
    for name, (inner, sources) in core.entries.items():
        sources = tuple(ahead if source == first else source for source in sources)
        if name == last and ends.output_image:
            graph, sources = graph.add("output_image", ends.output_image, *sources), ("output_image",)
        graph.add(name, inner, *sources)
    return graph


def with_impairments_of(other: Graph, graph: Graph) -> Graph:
    """A start, with the images that another model has found."""
    images = {name: other[name] for name in Ends._fields[1:] if name in other and name not in graph}
    if not images:
        return graph
    core, ends = opened(graph)
    return closed(core, ends._replace(**images))


def with_impairments(bench: Workbench, best: Candidate) -> Candidate:
    """The candidate with each of the impairments that pays for itself, the most rewarding first."""
    while bench.records.is_complex and best.error > EXACT and not best.rules.is_finished:
        core, ends = opened(best.graph)
        extras: dict[str, Block] = {"input_image": IQImbalance(), "output_image": IQImbalance()}
        extras |= {"input_offset": Offset(0j)} if curves_of(core) else {}
        graphs = [closed(core, ends._replace(**{name: it})) for name, it in extras.items() if not getattr(ends, name)]  # type: ignore[arg-type]
        trials = [bench.fit(best._replace(graph=it), 2, 0.3) for it in (best.graph, *graphs)]
        if (better := bench.best(*trials)) is trials[0]:  # as many steps for it, so that an extra gains nothing by them
            return bench.best(best, better)
        best = bench.fit(better, 10, 0.3)
    return best


def baseband_in_units(graph: Graph, units: Units, in_units: Callable[[Graph, Units], Graph]) -> Graph:
    """A model with impairments for other signals, given how to restate one without. Offsets must stay outside it."""
    (core, ends), (before,), (after,) = opened(graph), units.before, units.after
    centre = -(before.shift + (ends.input_offset.offset if ends.input_offset else 0)) / before.gain
    (last,) = core.output_taps.values()
    level = Offset(after(core[last].offset) + 0j if isinstance(core[last], Offset) else after.shift + 0j)
    plain = Units(units.u[:, :100_000] - centre + 0j, [Affine(before.gain)], [Affine(after.gain)], units.delay)
    core = opened(in_units(core, plain))[0]
    (last,) = core.output_taps.values()
    return closed(core.with_blocks({last: level}), ends._replace(input_offset=Offset(-centre) if centre else None))
