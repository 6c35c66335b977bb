"""Tell when a tracker has lost its plant, and whether a fresh batch fit does better."""

from typing import NamedTuple

import numpy as np

from ....blocks.arrays import Array
from ....graphs import Graph
from ...core.identifier import simulate
from ..excitation import CLEARLY_BETTER

_WORSE = 1.7
"""A median error that has grown by this factor is three times the variance: more than chance or tracking adds."""

_FALLING = 0.5
"""An error under this share of the last review's is still falling, so the recursion needs no help."""

_MATCHES = 1.3
"""How many times the recursion's median error a new model may have, since its run starts at rest."""


class Errors(NamedTuple):
    """Each output's least median error that has lasted since the last batch fit, and that of the last stretch."""

    least: Array
    last: Array

    def are_stuck(self, errors: Array) -> bool:
        """Whether with the present ones, an error has risen and is not falling."""
        return bool(((np.minimum(errors, self.last) > _WORSE * self.least) & (errors > _FALLING * self.last)).any())

    def then(self, errors: Array) -> "Errors":
        """The figures after another stretch."""
        return Errors(np.minimum(self.least, np.maximum(errors, self.last)), errors)


def _errors(graph: Graph, u: Array, y: Array) -> Array:
    try:
        return np.asarray(np.abs(y - simulate(graph, u.T).T))
    except ValueError:  # it overflows
        return np.where(np.isnan(y), np.nan, np.inf)


def fits_better(new: Graph, old: Graph, u: Array, y: Array, running_errors: Array) -> bool:
    """Whether the new model's error is clearly the smaller, without outliers.

    Both start at rest, which is unfair to a slow model, so the new one must also match the recursion's median error.
    """
    ratios, later = [], np.s_[:, u.shape[1] // 5 :]
    for running, *both in zip(running_errors, _errors(new, u, y)[later], _errors(old, u, y)[later], strict=True):
        errors = np.array(both)[:, ~np.isnan(both[0])]
        if not errors.size or not np.median(errors[0]) < _MATCHES * running:
            return False
        new_cost, old_cost = np.sum(np.minimum(errors, 10 * np.median(errors[0])) ** 2, axis=1)
        ratios.append(new_cost / old_cost if old_cost else 1.0)
    return bool(np.prod(ratios) < CLEARLY_BETTER)
