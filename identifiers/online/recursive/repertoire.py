"""All the code that a searched model can need, so that it is compiled once, and before a stream needs it."""

from functools import cache

import numpy as np

from .... import blocks
from ....graphs import Graph, series
from ...core.records import Record, Records
from ...search.knowledge import Knowledge
from ...search.structures import STRUCTURES

_ORDERS = (1, 2, 4, 6, 10, 16)
"""A recursive filter's code is compiled for each of these."""


@cache
def repertoire(structure: str | None, inputs: int, outputs: int, is_complex: bool) -> list[Graph]:
    """Graphs with every kind of block, and of loop, that a search for this structure of such signals can give."""
    u, y = (np.zeros((count, 0), complex if is_complex else float) for count in (inputs, outputs))
    records = Records([Record(u, y)], [f"u{i}" for i in range(inputs)], [f"y{j}" for j in range(outputs)])
    kinds = (kind(Knowledge(), records) for kind in STRUCTURES if structure in (None, kind.name))
    return [_cascade(inputs, is_complex), *(graph for kind in kinds if kind.suits() for graph in kind.examples())]


def _cascade(inputs: int, is_complex: bool) -> Graph:
    """What the cascades are made of, which any search may try."""
    one = 1 + 0j if is_complex else 1.0
    curves = [blocks.Polynomial([0, one]), blocks.Spline([0, 1], one * np.arange(4))]
    path = series(
        blocks.Offset(0),
        blocks.Gain(1),
        blocks.Delay(1),
        *(blocks.IIR([one, 0], one * np.poly(np.full(order, 0.1))) for order in _ORDERS),
        *([blocks.Envelope(it, 1.0) for it in curves] if is_complex else curves),
        *([blocks.Offset(0j), blocks.IQImbalance(), blocks.FIR([1])] if is_complex else _real_curves()),
    )
    graph, last = Graph("u", {"y": "last"}).add("path", path, "u").add("level", blocks.Constant(0.0)), "path"
    for count in range(2, inputs + 1):
        graph, last = graph.add(f"sum{count}", blocks.Sum("+" * count), last, *["u"] * (count - 1)), f"sum{count}"
    return graph.add("last", blocks.Sum("++"), last, "level")


def _real_curves() -> list[blocks.Block]:
    return [
        blocks.Polynomial([0, 1], np.array([-1, 1])),
        blocks.PiecewiseLinear([0, 1], [0, 1]),
        blocks.Tanh(),
        blocks.Saturation(-1, 1),
        blocks.DeadZone(-0.1, 0.1),
        blocks.Exponential(),
    ]
