"""A true system's blocks in the units of a model's, so that the two can share a panel."""

from typing import Any

import numpy as np

from ...blocks import Affine, Block, Curve, Envelope, Gain, Offset
from ...blocks.arrays import Array, is_complex
from ...graphs import Graph
from ..core.filters import Filter, scaled, signed_gain
from ..core.normalisation import chain, normalise


def aligned(model: Graph, truth: Graph, u: Array, points: dict[str, Array]) -> dict[str, Block] | None:
    """The truth's blocks by the model's paths, or None unless both are cascades of the same kinds of block.

    Both are normalised for the input `u`. The maps that take the normalised model back to the model, which are
    identities for most identifiers, are then applied to the normalised truth. `points` span each curve's input.
    """
    try:
        normal, true = (_curves_and_filters(normalise(graph, u)) for graph in (model, truth))
    except ValueError:  # a loop, a branch or a kind of block that has no normal form
        return None
    if [*map(_kind, normal)] != [*map(_kind, true)]:
        return None
    paths, pairs = model.blocks, zip(normal, true, strict=True)
    found: dict[str, Block] = {}
    back = Affine(1.0, 0.0 if is_complex(u) else np.mean(u))  # from the normalised model's signal to the model's
    for block in (chain(model) or {}).values():
        path = next(path for path, known in paths.items() if known is block and path not in found)
        if isinstance(block, Gain | Offset):
            back = Affine(back.gain * (block.gain if isinstance(block, Gain) else 1), block(back.shift))
        elif isinstance(block, Filter):
            own, other = next(pairs)
            gain = signed_gain(block) / signed_gain(own)
            found[path] = scaled(other, gain)
            back = Affine(back.gain * gain, back.shift and back.shift * np.real_if_close(block.frequency_response(0)))
        elif isinstance(block, Curve | Envelope):
            own, other = next(pairs)
            origin, shape = block(back.shift), own(back.inverse()(points[path]))
            gain = np.linalg.lstsq(shape[:, np.newaxis], block(points[path]) - origin)[0][0] or 1.0
            found[path] = other.transformed(back.inverse(), Affine(gain, origin))
            back = Affine(gain, origin)
    return found


def _kind(block: Block) -> tuple[bool, bool]:
    return isinstance(block, Filter), isinstance(block, Envelope)


def _curves_and_filters(graph: Graph) -> list[Any]:
    return [block for block in graph.blocks.values() if isinstance(block, Curve | Envelope | Filter)]
