"""The gross outliers of a graph's fit."""

from collections.abc import Callable

import numpy as np

from ...blocks.arrays import Array
from ..core.least_squares import Solution
from ..core.objective import Objective
from ..core.outliers import screened, split_indices, wild_errors, with_gaps
from ..core.records import Records

Fit = tuple[Objective, Solution]


def without_outliers(fit: Callable[[Records], Fit], records: Records) -> tuple[Fit, list[Array]]:
    """The fit with gaps in place of the outliers, and for each record the samples at which an output has one."""
    first, lengths = fit(records), [record.samples for record in records]
    if not any(_outliers(*chunk).any() for chunk in first[0].residual_chunks(first[1].values)):
        return first, [np.empty(0, int) for _ in records]  # with no array as long as the records
    y = records.joined().y

    def judged(fitted: Fit) -> Array:
        residuals = np.concatenate(fitted[0].residuals(fitted[1].values, records), axis=1)
        return np.concatenate([_outliers(*rows) for rows in zip(residuals, y, strict=True)])

    def refitted(left_out: Array) -> Fit:
        return fit(with_gaps(records, left_out.reshape(y.shape)))

    best, wild = screened(first, refitted, judged, y, np.zeros(y.size, bool))
    return best, split_indices(np.flatnonzero(wild.reshape(y.shape).any(axis=0)), lengths)


def _outliers(errors: Array, y: Array) -> Array:
    """The wild errors, but for those that the graph may cause: in runs of three, or within its own swing."""
    is_known, wild = ~np.isnan(errors), np.zeros(len(y), bool)
    for part in (np.real, np.imag)[: 1 + np.iscomplexobj(errors)] if is_known.any() else ():
        wild[is_known] |= wild_errors(part(errors[is_known]), part(y[is_known]))
    if not wild.any():
        return wild
    predicted, middles = y - errors, wild & np.roll(wild, 1) & np.roll(wild, -1)
    in_run = middles | np.roll(middles, 1) | np.roll(middles, -1)
    return np.asarray(wild & ~in_run & (np.abs(errors) > np.abs(predicted - np.nanmean(predicted))))
