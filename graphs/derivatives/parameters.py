"""A graph's parameters as a flat list of real numbers, chosen by name."""

import re
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ...blocks.arrays import Array, is_complex
from ...blocks.settings import UnknownName
from ..graph import Graph


class Parameter(NamedTuple):
    """One real number of a block: an entry of one of its parameters, or that entry's imaginary part."""

    path: str
    name: str
    position: tuple[int, ...]
    imaginary: bool
    place: int  # among the parameter values of the block's parts
    value: float

    def __str__(self) -> str:
        position = f"[{', '.join(map(str, self.position))}]" if self.position else ""
        return f"{self.path}.{self.name}{position}{'.imag' * self.imaginary}"


def of_block(graph: Graph, path: str, names: Iterable[str]) -> list[Parameter]:
    """The entries of some of a block's parameters, less those that are structure."""
    block, found = graph[path], []
    values, layout = block.named_parameters(), block.layout()
    for name in names:
        places, sides = layout[name], (False, True)[: 1 + is_complex(values[name])]
        positions = product(*map(range, places.shape))
        entries = zip(positions, places.ravel().tolist(), values[name].ravel().tolist(), strict=True)
        found += [
            Parameter(path, name, position, imaginary, place, float(entry.imag if imaginary else entry.real))
            for position, place, entry in entries
            if place >= 0
            for imaginary in sides
        ]
    return found


def _usual(graph: Graph, prefix: str) -> list[Parameter]:
    """The parameters of all blocks under a path, less those that are held unless named."""
    return [
        parameter
        for path, block in graph.blocks.items()
        if f"{path}/".startswith(prefix)
        for parameter in of_block(graph, path, (n for n in block.named_parameters() if n not in block.held))
    ]


def matching(graph: Graph, selector: str) -> list[Parameter]:
    """The parameters that "block", "block.name" or "block.name[i]" stands for."""
    if selector in graph:
        return _usual(graph, selector + "/")
    parts = re.fullmatch(r"(.*?)(?:\[([-\d, ]+)\])?", selector, re.DOTALL)
    known = {f"{path}.{name}": (path, name) for path, it in graph.blocks.items() for name in it.named_parameters()}
    if not parts or parts[1] not in known:
        raise UnknownName("there is no block or parameter", selector, [*graph.blocks, *known])
    path, name = known[parts[1]]
    found = of_block(graph, path, [name])
    if parts[2] is None:
        return found
    places = graph[path].layout()[name]
    try:
        chosen = places[tuple(int(index) for index in parts[2].split(","))]
    except (IndexError, ValueError):
        raise ValueError(f"{selector!r} is outside that parameter, whose shape is {places.shape}") from None
    return [parameter for parameter in found if parameter.place in np.ravel(chosen)]


def select(graph: Graph, free: Iterable[str] | None = None, frozen: Iterable[str] = ()) -> list[Parameter]:
    """The parameters that `free` names (None: those of every block), less those that `frozen` names."""
    chosen = _usual(graph, "") if free is None else [p for selector in free for p in matching(graph, selector)]
    frozen = list(frozen)
    fixed = {parameter for selector in frozen for parameter in matching(graph, selector)}
    return [p for p in dict.fromkeys(chosen) if p not in fixed and p.path not in frozen]


def with_values(graph: Graph, parameters: Sequence[Parameter], values: Array) -> Graph:
    """A copy of the graph in which the parameters have these values."""
    changed: dict[str, dict[str, Array]] = {}
    for parameter, value in zip(parameters, values, strict=True):
        fields = changed.setdefault(parameter.path, {})
        if parameter.name not in fields:
            fields[parameter.name] = graph[parameter.path].named_parameters()[parameter.name].copy()
        entries = fields[parameter.name]
        (entries.imag if parameter.imaginary else entries.real)[parameter.position] = value
    return graph.with_blocks({path: graph[path].with_parameters(fields) for path, fields in changed.items()})
