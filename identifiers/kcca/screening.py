"""Fit without the outliers, which only a fit can tell."""

from collections.abc import Callable

import numpy as np

from ...blocks.arrays import Array
from ..outliers import spikes, split_indices, wild_errors
from .canonical import Pairs
from .forward import Forward

_ROUNDS = 3


def screened(
    fit: Callable[[Pairs], tuple[Forward, list[str]]], given: Pairs, suspects: list[Array] | None = None
) -> tuple[Forward, list[str], list[Array]]:
    """The fit with gaps in place of the outliers, its doubts, and each record's outliers. `suspects` start as gaps."""
    outliers = suspects or [np.empty(0, int) for _ in given]
    model, doubts = fit(_without(given, outliers))
    for number in range(_ROUNDS):  # outliers spoil the first model, which then misjudges some samples
        wild = _outliers(model, given)
        if all(map(np.array_equal, wild, outliers)):
            break
        if number == 0 and not suspects:  # that model may have bent to some spikes
            wild = [np.union1d(found, np.flatnonzero(spikes(y))) for found, (_, y) in zip(wild, given, strict=True)]
        outliers = wild
        model, doubts = fit(_without(given, outliers))
    return model, doubts, outliers


def _without(given: Pairs, outliers: list[Array]) -> Pairs:
    return [
        (u, np.where(np.bincount(indices, minlength=len(y)), np.nan, y) if len(indices) else y)
        for (u, y), indices in zip(given, outliers, strict=True)
    ]


def _outliers(model: Forward, given: Pairs) -> list[Array]:
    """For each record, the indices of the wild errors that also exceed half the prediction's swing from its mean.

    A curve can misjudge its extremes by so much. In a record's transient it can be wrong by its whole range.
    """
    y, predicted = model.match.of_y(np.concatenate([y for _, y in given])), np.concatenate(model.outputs)
    errors, is_known, lengths = y - predicted, ~np.isnan(y), [len(y) for _, y in given]
    wild = wild_errors(errors[is_known], y[is_known])
    if not wild.any():
        return split_indices(np.empty(0, int), lengths)
    misjudged, wild = np.abs(predicted - predicted.mean()) / 2, np.flatnonzero(is_known)[wild]
    for start, length in zip(np.cumsum([0, *lengths]), lengths, strict=False):
        misjudged[start : start + min(model.transient, length)] = np.ptp(predicted)
    return split_indices(wild[np.abs(errors[wild]) > misjudged[wild]], lengths)
