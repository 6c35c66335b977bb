"""Outputs that integrate are fitted by their increments. A fit to the level would learn the record's path by heart."""

import numpy as np

from ....blocks.arrays import Array
from .linear import restarted
from .model import LARGEST_RADIUS, Realisation
from .problem import RealisationProblem
from .training_set import TrainingSet

_ANCHORING = 20
"""The first samples, which give the level from which an integrator starts."""


class Increments:
    """`data` is the records with y[k] − y[k−1], standardised, in place of each output that `integrates`."""

    def __init__(self, records: TrainingSet, integrates: Array) -> None:
        self._records, self._outputs = records, np.flatnonzero(integrates)
        self.any = bool(integrates.any())
        y = [np.where(integrates, np.diff(y, axis=0, prepend=np.nan), y) for _, y in records.records()]
        joined = np.ma.masked_invalid(np.concatenate(y))
        self._mean, self._scale = joined.mean(axis=0).filled(0) * integrates, joined.std(axis=0).filled(0)
        self._scale[~integrates | (self._scale == 0)] = 1.0
        self.data = TrainingSet([u for u, _ in records.records()], [(one - self._mean) / self._scale for one in y])

    def of_errors(self, errors: Array) -> Array:
        """Errors in the records' outputs, with a row a sample, as errors in those of `data`."""
        errors = errors.copy()
        errors[:, self._outputs] = np.diff(errors[:, self._outputs], axis=0, prepend=np.nan)
        return np.asarray(errors / self._scale)

    def summed(self, model: Realisation) -> Realisation:
        """A model of `data` as one of the records, with an integrator for each increment.

        The least error in an increment's mean would grow for ever, so that mean is fitted again, to the level.
        The run starts where the records do, as that of `predict` will.
        """
        if not self.any:
            return model
        first, records = model.states, self._records
        model = restarted(model, self.data).enlarged(states=len(self._outputs))
        spread = np.zeros_like(model.matrix)
        for state, output in enumerate(self._outputs, first):
            row = model.matrix[model.y][output]
            row *= self._scale[output]
            row[model.one] += self._mean[output]
            row[state] = LARGEST_RADIUS
            model.matrix[state], spread[state, model.one] = row, 1.0
        problem = RealisationProblem(restarted(model, records, _ANCHORING), spread, records)
        means = np.eye(problem.size, len(self._outputs))
        return problem.model(means @ problem.linearised(np.zeros(problem.size)).projected(means).solve())
