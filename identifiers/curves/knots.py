"""Straight lines between knots, and which of the knots the data supports."""

import numpy as np

from ...blocks.arrays import Array
from ..core.least_squares import NormalEquations


def located(knots: Array, x: Array) -> tuple[Array, Array, Array]:
    """The interval that holds each x, how far along it x is, and its width."""
    interval = np.searchsorted(knots[1:-1], x, side="right")
    width = np.diff(knots)[interval]
    return interval, (x - knots[interval]) / width, width


def hats(knots: Array, x: Array) -> Array:
    """The matrix that turns values at the knots into values at x."""
    (interval, along, _), matrix, each = located(knots, x), np.zeros((len(x), len(knots))), np.arange(len(x))
    matrix[each, interval], matrix[each, interval + 1] = 1 - along, along
    return matrix


def supported(equations: NormalEquations, knots: Array, share: float, least: float = 0.0) -> tuple[Array, Array]:
    """Backward elimination, given the equations for the values at the knots: the knots that stay, and their values.

    Each bend must save this `share` of the cost with all the knots, and at `least` so much.
    """
    price = None
    while True:
        steps = np.diff(np.eye(len(knots)), axis=0)
        bends = np.diff(steps / np.diff(knots)[:, np.newaxis], axis=0)
        bridging = 1e-6 * steps.T @ steps + 1e-14 * np.eye(len(knots))  # for intervals without points
        inverse = np.linalg.inv(equations.gram + bridging)
        values = inverse @ equations.moment
        price = max(share * equations.cost(values), least) if price is None else price
        worth = (bends @ values) ** 2 / np.einsum("ij,ij->i", bends @ inverse, bends)
        kept = ~np.pad((worth < price) & _is_least_nearby(worth), 1)
        if kept.all():
            return knots, values
        equations, knots = equations.projected(hats(knots[kept], knots)), knots[kept]


def _is_least_nearby(worth: Array) -> Array:
    """Dropping a knot makes its neighbours worth more, so only the least within two places may go at once."""
    padded = np.pad(worth, 2, constant_values=np.inf)
    before, after = np.minimum(padded[:-4], padded[1:-3]), np.minimum(padded[3:-1], padded[4:])
    return np.asarray((worth < before) & (worth <= after))
