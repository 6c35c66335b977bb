"""The structures that are not cascades: a loop with a curve in it, and branches in parallel."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from ...blocks import FIR, IIR, Block, IQImbalance, Offset, Sum
from ...blocks.arrays import Array
from ...graphs import Graph, series
from ..core.influence import bridged
from ..core.regressors import regression
from ..curves.bases import polynomial_over
from .linear import stable
from .orders import coefficients
from .starts import Starts
from .workbench import Candidate


def _framed(last: str, ahead: Mapping[str, Block]) -> tuple[Graph, str]:
    """A graph with some first blocks in series, whose output will be the tap `last`, and the tap where they end."""
    graph, source = Graph("u", {"y": last}), "u"
    for name, block in ahead.items():
        graph, source = graph.add(name, block, source), name
    return graph, source


def loop(blocks: Mapping[str, Block]) -> Graph:
    """x = linear2(linear1(u) + linear3(static(x))), which is (B·u + C·f(x))/A, and y = x + output_offset."""
    graph, source = _framed("output_offset", {name: blocks[name] for name in blocks.keys() & {"input_offset"}})
    graph.add("linear1", blocks["linear1"], source).add("sum", Sum("++"), "linear1", "linear3")
    graph.add("linear2", blocks["linear2"], "sum").add("static", blocks["static"], "linear2")
    return graph.add("linear3", blocks["linear3"], "static").add("output_offset", blocks["output_offset"], "linear2")


def branches(paths: list[Graph], behind: Mapping[str, Block], ahead: Mapping[str, Block] | None = None) -> Graph:
    """y = behind(branch1(x) + branch2(x) + …), with x = ahead(u). Those two are blocks in series."""
    graph, source = _framed([*behind][-1], ahead or {})
    names = [f"branch{number}" for number in range(1, len(paths) + 1)]
    for name, path in zip(names, paths, strict=True):
        graph.add(name, path, source)
    graph.add("sum", Sum("+" * len(paths)), *names)
    for source, name in pairwise(["sum", *behind]):
        graph.add(name, behind[name], source)
    return graph


def split(graph: Graph) -> tuple[list[Graph], float]:
    """The filters and curves of a cascade, or of each of several branches, and the output's offset."""
    offset = graph["output_offset"].offset if "output_offset" in graph else 0.0
    if "branch1" in graph:
        return [graph[name] for name in graph.entries if name.startswith("branch")], offset
    kept: dict[str, Any] = {name: it for name, it in graph.blocks.items() if not isinstance(it, Offset | IQImbalance)}
    return [series(**kept)], offset


def loop_starts(starts: Starts, linear: Candidate) -> Iterator[tuple[float, Candidate]]:
    """The linear model with a faint curve, and regressions on powers of the measured output."""
    u, y, whole = starts.u, starts.y, bridged(starts.y)
    b, a = coefficients(linear.graph["linear"])
    delay, curve = linear.graph["linear"].delay, polynomial_over(whole, 3)

    def start(b: Array, a: Array, c: Array, powers: Array) -> tuple[float, Candidate]:
        blocks = {"linear1": FIR(b), "linear2": IIR([1], a), "static": curve.replace(coefficients=powers)}
        return 0.0, Candidate("feedback", loop(blocks | {"linear3": FIR(c), "output_offset": Offset(0)}))

    yield start(b, a if len(a) > 1 else np.array([1, 0]), np.r_[0, b[delay:][:3]], np.array([0, 0, 1e-4, -1e-4]))
    for poles in (1, 2, 3, 4) if len(y) > 100 else ():
        length, first = poles + 3, max(delay - 1, 0)
        terms = (u, first, length), (whole, 1, poles), (whole**2, 1, poles), (whole**3, 1, poles)
        drive, past, squares, cubes, level = np.split(
            regression(y, *terms).solve_with_ridge(), length + poles * np.arange(4)
        )
        shape, size, path = (factor[..., 0] for factor in _leading_triplet(np.array([squares, 2 * cubes])))
        powers = np.array([0, 0, size * shape[0], size * shape[1] / 2])
        powers[0] = level[0] / path.sum() if abs(path.sum()) > 0.1 else 0
        yield start(np.r_[np.zeros(first), drive], stable(np.r_[1, -past]), np.r_[0, path], powers)


def _leading_triplet(matrix: Array) -> tuple[Array, Array, Array]:
    left, sizes, right = np.linalg.svd(matrix, full_matrices=False)
    return left, sizes, right.T


def with_branch(base: Candidate, addition: Candidate) -> Candidate:
    """The candidate with one more cascade beside what it has."""
    (paths, offset), (added, added_offset) = split(base.graph), split(addition.graph)
    return Candidate("parallel", branches(paths + added, {"output_offset": Offset(offset + added_offset)}))
