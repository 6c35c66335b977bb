"""Deal a linear model's poles and zeros to the two filters of an L-N-L cascade (Sjöberg and Schoukens, 2012)."""

from functools import reduce
from itertools import combinations

import numpy as np

from ...blocks.arrays import Array
from ..core.least_squares import NormalEquations
from ..core.normalisation import Filter
from .linear import filtered
from .orders import coefficients, delayed, filter_of

_SAMPLES = 1500
_MOST_DEALS = 150


def factors_of(polynomial: Array) -> list[Array]:
    """Its monic factors: of first order, or of first and second order if that keeps them real."""
    roots = np.roots(np.trim_zeros(polynomial))
    if np.iscomplexobj(polynomial):
        return [np.array([1, -root]) for root in roots]
    factors = [np.poly([root, root.conj()] if root.imag else [root]).real for root in roots if root.imag >= 0]
    return [np.asarray(factor) for factor in factors]


def product(factors: list[Array]) -> Array:
    """The factors multiplied out."""
    return reduce(np.convolve, factors, np.ones(1))


def features(x: Array) -> Array:
    """A few functions of a signal, centred, that between them resemble most curves, or most envelope curves."""
    if np.iscomplexobj(x):
        x = x / (x.std() or 1)
        return np.array([x, x * np.abs(x), x * np.abs(x) ** 2, x / (1 + np.abs(x) ** 2)])
    x = (x - x.mean()) / (x.std() or 1)
    rows = np.array([x, np.abs(x), x * x, x / (1 + x * x)])
    return np.asarray(rows - rows.mean(axis=1, keepdims=True))


def deals(u: Array, y: Array, filters: list[Filter], count: int) -> list[tuple[Filter, Filter]]:
    """The best few ways to split the product of the filters in two.

    A deal is scored by the linear regression of y on the second filter's response to functions of the first's
    output. From three starts, one or two factors change sides for as long as that helps.
    """
    delay = sum(block.delay for block in filters)
    cards = [(side, factor) for block in filters for side in (0, 1) for factor in factors_of(coefficients(block)[side])]
    u, y = np.concatenate([np.zeros(delay), u])[: min(len(u), _SAMPLES)], y[:_SAMPLES].copy()
    y[: len(y) // 15] = np.nan  # the filters start at rest, and the record may not
    costs: dict[frozenset[int], float] = {}

    def hands(front: frozenset[int]) -> list[tuple[Array, Array]]:
        held = [[card for i, card in enumerate(cards) if (i in front) == first] for first in (True, False)]
        return [(product([f for s, f in hand if not s]), product([f for s, f in hand if s])) for hand in held]

    def cost(front: frozenset[int]) -> float:
        if front not in costs and len(costs) < _MOST_DEALS:
            first, second = hands(front)
            equations = NormalEquations(5, y.dtype.type)
            equations.add(np.vstack([filtered(*second, features(filtered(*first, u))), np.ones(len(u))]), y)
            costs[front] = equations.cost(equations.solve_with_ridge())
        return costs.get(front, np.inf)

    every = range(len(cards))
    for front in (frozenset(i for i in every if cards[i][0]), frozenset(every), frozenset[int]()):
        for moved in (1, 2, 1):
            while True:
                better = min([front, *(front ^ set(cards) for cards in combinations(every, moved))], key=cost)
                if better is front:
                    break
                front = better
    best = [hands(front) for front in sorted(costs, key=costs.__getitem__)[:count]]
    return [(delayed(filter_of(*first), delay), filter_of(*second)) for first, second in best]
