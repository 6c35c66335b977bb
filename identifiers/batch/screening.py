"""Fit a graph again without its outliers, which only a fit can tell."""

from collections.abc import Callable

import numpy as np

from ...blocks.arrays import Array
from ..core.least_squares import Solution
from ..core.objective import Objective
from ..core.outliers import outlier_indices, outliers, screened, with_gaps
from ..core.records import Records

Fit = tuple[Objective, Solution]


def without_outliers(fit: Callable[[Records], Fit], records: Records, screens: bool) -> tuple[Fit, list[Array]]:
    """The fit with gaps in place of the outliers, and for each record the samples at which an output has one."""
    first = fit(records)
    if not screens or not any(outliers(*chunk).any() for chunk in first[0].residual_chunks(first[1].values)):
        return first, [np.empty(0, int) for _ in records]  # with no array as long as the records
    u, y = records.joined()

    def judged(fitted: Fit) -> Array:
        residuals = np.concatenate(fitted[0].residuals(fitted[1].values, records), axis=1)
        return np.concatenate([outliers(*rows, u) for rows in zip(residuals, y, strict=True)])

    def refitted(left_out: Array) -> Fit:
        return fit(with_gaps(records, left_out.reshape(y.shape)))

    best = screened(first, refitted, judged, y, np.zeros(y.size, bool))[0]
    return best, outlier_indices(records, best[0].records)
