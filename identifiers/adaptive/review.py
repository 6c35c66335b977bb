"""Tell when a model that a search chose has been outgrown, so that no change of its parameters will do."""

from typing import NamedTuple

import numpy as np

from ...blocks.arrays import Array
from ...graphs import Graph
from ..identifier import simulate

_GROWTH = 1.5
_WORSE = 3.0


class Review(NamedTuple):
    """What has been seen since the last search, a stretch of samples at a time."""

    centre: complex
    spread: float
    """The mean and the standard deviation of the input that was searched."""
    first_error: float
    last_error: float
    """The median error then, and in the last stretch."""
    is_in_doubt: bool = False

    @classmethod
    def first(cls, u: Array, error: float, is_in_doubt: bool = False) -> "Review":
        """The review of a stretch that is searched."""
        return cls(u.mean(), float(u.std()), error, error, is_in_doubt)

    def next(self, u: Array, error: float, tracks: bool) -> "Review":
        """Doubt arises if the input has outgrown its range, or if a tracker's error has risen and is not falling."""
        spread = float(u.std())
        has_grown = spread > _GROWTH * self.spread and abs(u.mean() - self.centre) < 2 * spread
        is_stuck = min(error, self.last_error) > _WORSE * self.first_error and error > 0.5 * self.last_error
        if has_grown or (tracks and is_stuck and spread > self.spread / _GROWTH):
            return self.first(u, max(error, self.first_error), True)
        return self._replace(last_error=error, is_in_doubt=False)


def fits_better(new: Graph, old: Graph, u: Array, y: Array) -> bool:
    """Whether the new model's error is clearly the smaller, once both have settled and without outliers."""
    errors = np.abs([y - simulate(graph, u) for graph in (new, old)])[:, len(u) // 5 :]
    errors = errors[:, ~np.isnan(errors[0])]
    if not errors.size:
        return False
    new_cost, old_cost = np.sum(np.minimum(errors, 10 * np.median(errors[0])) ** 2, axis=1)
    return bool(new_cost < 0.8 * old_cost)
