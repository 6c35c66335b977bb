"""All the code that a searched model can need, so that it is compiled once, and before a stream needs it."""

from functools import cache

import numpy as np

from .... import blocks
from ....graphs import Graph, series

_ORDERS = (1, 2, 4, 6, 10, 16)
"""A recursive filter's code is compiled for each of these."""


@cache
def repertoire() -> Graph:
    """A graph with every kind of block that a search of real signals puts in a cascade."""
    path = series(
        blocks.Offset(0),
        blocks.Gain(1),
        blocks.Delay(1),
        *(blocks.IIR([1, 0], np.poly(np.full(order, 0.1))) for order in _ORDERS),
        blocks.Polynomial([0, 1]),
        blocks.Polynomial([0, 1], np.array([-1, 1])),
        blocks.PiecewiseLinear([0, 1], [0, 1]),
        blocks.Spline([0, 1], [0, 1, 2, 3]),
        blocks.Tanh(),
        blocks.Saturation(-1, 1),
        blocks.DeadZone(-0.1, 0.1),
        blocks.Exponential(),
    )
    return Graph("u", "y").add("path", path, "u").add("y", blocks.Sum("++"), "path", "u")
