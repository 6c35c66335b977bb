"""Fit without the outliers, which only a fit can tell."""

from collections.abc import Callable

import numpy as np

from ....blocks.arrays import Array
from ...core.outliers import screened, split_indices, wild_errors
from .canonical import Pairs
from .forward import Forward


def without_outliers(
    fit: Callable[[Pairs], tuple[Forward, list[str]]], given: Pairs, suspects: list[Array] | None = None
) -> tuple[Forward, list[str], list[Array]]:
    """The fit with gaps in place of the outliers, its doubts, and each record's outliers. `suspects` start as gaps."""
    y, lengths = np.concatenate([y for _, y in given]), [len(y) for _, y in given]
    starts, suspected = np.cumsum([0, *lengths[:-1]]), np.zeros(len(y), bool)
    for start, indices in zip(starts, suspects or (), strict=False):
        suspected[start + indices] = True

    def fitted(left_out: Array) -> tuple[Forward, list[str]]:
        outputs = np.split(np.where(left_out, np.nan, y), starts[1:])
        return fit([(u, output) for (u, _), output in zip(given, outputs, strict=True)])

    (model, doubts), wild = screened(fitted(suspected), fitted, lambda it: _outliers(it[0], y), y, suspected)
    return model, doubts, split_indices(np.flatnonzero(wild), lengths)


def _outliers(model: Forward, y: Array) -> Array:
    """With the records end to end, the wild errors that also exceed half the prediction's swing from its mean.

    A curve can misjudge its extremes by so much. In a record's transient it can be wrong by its whole range.
    """
    y, predicted = model.match.of_y(y), np.concatenate(model.outputs)
    errors, is_known, wild = y - predicted, ~np.isnan(y), np.zeros(len(y), bool)
    wild[is_known] = wild_errors(errors[is_known], y[is_known])
    if not wild.any():
        return wild
    is_early = np.concatenate([np.arange(len(output)) < model.transient for output in model.outputs])
    misjudged = np.where(is_early, np.ptp(predicted), np.abs(predicted - predicted.mean()) / 2)
    return np.asarray(wild & (np.abs(errors) > misjudged))
