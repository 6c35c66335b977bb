"""Turn a candidate, found on standardised signals, into a normalised model in the user's units."""

from collections.abc import Mapping

import numpy as np

from ...blocks import FIR, Affine, Block, Offset
from ...blocks.arrays import Array
from ...graphs import Graph, series
from ..core.normalisation import Filter, cascade, chain, scaled, signed_gain
from .networks import branches, loop, split
from .orders import delayed
from .workbench import Candidate

_SETTLING = 5000


def level_model(level: complex) -> Graph:
    """The model of an output that does not depend on the input."""
    return series(linear=FIR([0]), output_offset=Offset(level))


def total_delay(structure: str, graph: Graph) -> int:
    """The least number of samples that the input takes to reach the output."""
    if structure == "feedback":
        return int(graph["linear1"].delay)
    paths = split(graph)[0]
    return min(sum(block.delay for block in path.blocks.values() if isinstance(block, Filter)) for path in paths)


def with_delay(blocks: Mapping[str, Block], extra: int) -> dict[str, Block]:
    """A cascade's blocks with all its delay, and `extra` samples more, in the first filter."""
    filters = {name: block for name, block in blocks.items() if isinstance(block, Filter)}
    delay = sum(block.delay for block in filters.values()) + extra
    return {**blocks, **{name: delayed(block, 0 if i else delay) for i, (name, block) in enumerate(filters.items())}}


def in_units(candidate: Candidate, u: Array, before: Affine, after: Affine, delay: int) -> Graph:
    """The normalised graph of y = after(candidate(before(u))), later by `delay` samples, which may be negative."""
    graph = candidate.graph
    if candidate.structure not in ("feedback", "parallel"):
        return cascade(u, before, after, **with_delay(chain(graph) or {}, delay))
    if "input_offset" in graph:
        before = Affine(before.gain, before.shift + graph["input_offset"].offset)
    if candidate.structure == "feedback":
        return _loop_in_units(graph, u, before, after, delay)
    paths, offset = split(graph)
    parts = [cascade(u, before, Affine(after.gain), **with_delay(path.blocks, delay)) for path in paths]
    level = after(offset) + sum(part["output_offset"].offset for part in parts)
    ahead = {"input_offset": parts[0]["input_offset"]}
    return branches([split(part)[0][0] for part in parts], {"output_offset": Offset(level)}, ahead)


def _loop_in_units(graph: Graph, u: Array, before: Affine, after: Affine, delay: int) -> Graph:
    """The loop's signal is y less its steady state, and the curve carries the gain of the way back."""
    centre = float(np.mean(u))
    bare = loop({name: block for name, block in graph.blocks.items() if name != "input_offset"})
    steady = bare.simulate(np.full(_SETTLING, before(centre)), taps="linear2")["linear2"][-_SETTLING // 5 :].mean()
    gain, curve = signed_gain(graph["linear3"]), graph["static"]
    drive = scaled(graph["linear1"], before.gain * after.gain * graph["linear2"].b[0])
    back = gain * after.gain * graph["linear2"].b[0]
    blocks = {
        "input_offset": Offset(-centre),
        "linear1": delayed(drive, drive.delay + delay),
        "linear2": graph["linear2"].replace(b=[1]),
        "static": curve.transformed(Affine(1 / after.gain, steady), Affine(back, -back * curve(steady))),
        "linear3": scaled(graph["linear3"], 1 / gain),
        "output_offset": Offset(after(steady + graph["output_offset"].offset)),
    }
    return loop(blocks)
