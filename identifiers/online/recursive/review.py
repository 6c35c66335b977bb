"""Tell when a recursion has outgrown its start, so that a fresh batch fit may do better."""

from typing import NamedTuple

import numpy as np

from ....blocks.arrays import Array, Sample
from ....graphs import Graph
from ...core.identifier import simulate

_GROWTH = 1.5
_WORSE = 1.7


def blank_ring(samples: int, dtype: type = float) -> Array:
    """Rows for the latest u and y. The last column counts the samples that have been kept."""
    return np.zeros((2, samples + 1), dtype)


def keep(ring: Array, x: Sample) -> None:
    """Put a sample (u, y) in place of the oldest."""
    oldest = int(ring[0, -1].real) % (ring.shape[1] - 1)
    ring[0, oldest], ring[1, oldest] = x
    ring[0, -1] += 1


def latest(ring: Array) -> Array | None:
    """The rows in order of time; None until they are full."""
    kept = int(ring[0, -1].real)
    return np.roll(ring[:, :-1], -kept, axis=1) if kept >= ring.shape[1] - 1 else None


class Review(NamedTuple):
    """What has been seen since the last batch fit, a stretch of samples at a time."""

    centre: complex
    spread: float
    """The mean and the standard deviation of the input that was fitted."""
    least_error: float
    last_error: float
    """The least median error that has lasted, and that of the last stretch."""
    is_in_doubt: bool = False

    @classmethod
    def first(cls, u: Array, error: float, is_in_doubt: bool = False) -> "Review":
        """The review of a stretch that is fitted."""
        return cls(u.mean(), float(u.std()), error, error, is_in_doubt)

    def next(self, u: Array, error: float, tracks: bool) -> "Review":
        """Doubt arises if the input has outgrown its range, or if a tracker's error has risen and is not falling."""
        spread = float(u.std())
        has_grown = spread > _GROWTH * self.spread and abs(u.mean() - self.centre) < 2 * spread
        is_stuck = min(error, self.last_error) > _WORSE * self.least_error and error > 0.5 * self.last_error
        if has_grown or (tracks and is_stuck and spread > self.spread / _GROWTH):
            return self.first(u, max(error, self.least_error), True)
        least = min(self.least_error, max(error, self.last_error))
        return self._replace(least_error=least, last_error=error, is_in_doubt=False)


def _errors(graph: Graph, u: Array, y: Array) -> Array:
    try:
        return np.asarray(np.abs(y - simulate(graph, u)))
    except ValueError:  # it overflows
        return np.where(np.isnan(y), np.nan, np.inf)


def fits_better(new: Graph, old: Graph, u: Array, y: Array, running_error: float) -> bool:
    """Whether the new model's error is clearly the smaller, without outliers.

    Both start at rest, which is unfair to a slow model, so the new one must also match the recursion's median error.
    """
    errors = np.array([_errors(graph, u, y) for graph in (new, old)])[:, len(u) // 5 :]
    errors = errors[:, ~np.isnan(errors[0])]
    if not errors.size or not np.median(errors[0]) < 1.3 * running_error:
        return False
    new_cost, old_cost = np.sum(np.minimum(errors, 10 * np.median(errors[0])) ** 2, axis=1)
    return bool(new_cost < 0.8 * old_cost)
