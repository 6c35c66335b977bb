"""Allocate a linear model's poles and zeros to the two filters of an L-N-L cascade (Sjöberg and Schoukens, 2012)."""

from itertools import combinations

import numpy as np

from ...blocks.arrays import Array
from ..core.filters import Filter, coefficients, delayed, factors_of, filter_of, filtered, product
from ..core.least_squares import NormalEquations

_SAMPLES = 1500
_MOST_TRIED = 150


def features(x: Array) -> Array:
    """A few functions of a signal, centred, that between them resemble most curves, or most envelope curves."""
    if np.iscomplexobj(x):
        x = x / (x.std() or 1)
        return np.array([x, x * np.abs(x), x * np.abs(x) ** 2, x / (1 + np.abs(x) ** 2)])
    x = (x - x.mean()) / (x.std() or 1)
    rows = np.array([x, np.abs(x), x * x, x / (1 + x * x)])
    return np.asarray(rows - rows.mean(axis=1, keepdims=True))


def allocations(u: Array, y: Array, filters: list[Filter], count: int) -> list[tuple[Filter, Filter]]:
    """The best few ways to split the product of the filters in two.

    Each is scored by the linear regression of y on the second filter's response to functions of the first's
    output. From three starts, one or two factors change sides for as long as that helps.
    """
    delay = sum(block.delay for block in filters)
    factors = [
        (is_pole, it) for block in filters for is_pole in (0, 1) for it in factors_of(coefficients(block)[is_pole])
    ]
    u, y = np.concatenate([np.zeros(delay), u])[: min(len(u), _SAMPLES)], y[:_SAMPLES].copy()
    y[: len(y) // 15] = np.nan  # the filters start at rest, and the record may not
    costs: dict[frozenset[int], float] = {}

    def filters_of(front: frozenset[int]) -> list[tuple[Array, Array]]:
        sides = [[factor for i, factor in enumerate(factors) if (i in front) == first] for first in (True, False)]
        return [(product([f for s, f in side if not s]), product([f for s, f in side if s])) for side in sides]

    def cost(front: frozenset[int]) -> float:
        if front not in costs and len(costs) < _MOST_TRIED:
            first, second = filters_of(front)
            equations = NormalEquations(5, y.dtype.type)
            equations.add(np.vstack([filtered(*second, features(filtered(*first, u))), np.ones(len(u))]), y)
            costs[front] = equations.cost(equations.solve_with_ridge())
        return costs.get(front, np.inf)

    every = range(len(factors))
    for front in (frozenset(i for i in every if factors[i][0]), frozenset(every), frozenset[int]()):
        for moved in (1, 2, 1):
            while True:
                better = min([front, *(front ^ set(some) for some in combinations(every, moved))], key=cost)
                if better is front:
                    break
                front = better
    best = [filters_of(front) for front in sorted(costs, key=costs.__getitem__)[:count]]
    return [(delayed(filter_of(*first), delay), filter_of(*second)) for first, second in best]
