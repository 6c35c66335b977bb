"""Make a graph ready to be fitted, in batch or recursively."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...blocks import IIR
from ...blocks.arrays import Array
from ...blocks.settings import whole
from ...graphs import Graph
from ...graphs.derivatives.parameters import Parameter, select, with_values
from .identifier import Identifier
from .objective import MAX_UNKNOWNS


def fittable(start: Any) -> Graph:
    """A graph or an identifier's model, without noise and identifiers, checked as far as can be without data."""
    graph = start.model_ if isinstance(start, Identifier) else start
    if not isinstance(graph, Graph):
        raise ValueError(f"graph must be a Graph or a fitted identifier, but got {start!r}; wrap a block in series()")
    graph = graph.detached().without_noise()
    if graph.plan().netlist.switches:
        raise ValueError("a graph with switches cannot be fitted; fit each stretch with a graph of its own")
    return graph


def free_parameters(graph: Graph, free: Iterable[str] | None, frozen: Iterable[str]) -> list[Parameter]:
    """The parameters to fit, of which there must be some."""
    parameters = select(graph, free, frozen)
    if not parameters:
        raise ValueError(f"nothing is left to fit with free={free!r} and frozen={frozen!r}")
    whole(len(parameters), "the number of free parameters", 1, MAX_UNKNOWNS)
    return parameters


def stable_denominator(a: Array, radius: float = 0.9999) -> Array:
    """`a` with its poles outside the unit circle mirrored inside, and none beyond `radius`."""
    poles = np.roots(a)
    if not (np.abs(poles) > radius).any():
        return a
    size = np.maximum(np.abs(poles), 1e-300)
    inside = np.poly(poles / size * np.minimum(np.minimum(size, 1 / size), radius))
    return np.asarray(inside if np.iscomplexobj(a) else inside.real)


def stabilised(graph: Graph, parameters: list[Parameter]) -> Graph:
    """Mirror unstable poles that are free. A filter inside feedback may be unstable by design, and is left."""
    looped = graph.plan().looped
    values = np.array([parameter.value for parameter in parameters])
    for path, block in graph.blocks.items():
        if isinstance(block, IIR) and path not in looped and np.abs(block.poles()).max(initial=0) > 1 + 1e-6:
            a = np.reshape([stable_denominator(row) for row in np.atleast_2d(block.a)], block.a.shape)
            for i, parameter in enumerate(parameters):
                if (parameter.path, parameter.name) == (path, "a"):
                    values[i] = (a.imag if parameter.imaginary else a.real)[parameter.position]
    return with_values(graph, parameters, values)
