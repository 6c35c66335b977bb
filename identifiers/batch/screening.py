"""Fit a graph again without its outliers, which only a fit can tell."""

from collections.abc import Callable

import numpy as np

from ...blocks.arrays import Array
from ..core.identifier import warn
from ..core.least_squares import Solution
from ..core.objective import Objective
from ..core.outliers import Model, false_spikes, outlier_indices, outliers, screened, some_of, split_indices, with_gaps
from ..core.records import Record, Records

Fit = tuple[Objective, Solution]

_FENCE = 5
"""How far beyond its usual range an input is false, in widths of that range."""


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


def screened_start(
    start: Callable[[Records], tuple[Model, Array]], records: Records, screens: bool
) -> tuple[Model, list[Array]]:
    """The same for a method that gives a model of one output, and its prediction with NaN where it has none."""
    u, y = records.joined()
    spiky = false_spikes(y[0], u) if screens else np.zeros(records.samples, bool)

    def restarted(left_out: Array) -> tuple[Model, Array]:
        return start(with_gaps(records, left_out[np.newaxis]) if left_out.any() else records)

    def judged(found: tuple[Model, Array]) -> Array:
        return np.asarray(outliers(y[0] - found[1], y[0], u) | (spiky & np.isnan(found[1])))

    found, left_out = screened(restarted(spiky), restarted, judged, y, spiky) if screens else (start(records), spiky)
    return found[0], split_indices(np.flatnonzero(left_out), records.lengths)


def without_far_inputs(records: Records) -> tuple[Records, Array]:
    """The records without inputs so far from the others that no curve could be estimated out to them.

    The median takes their place, and with the records comes a mask of where it does, end to end.
    """
    low, middle, high = np.quantile(some_of(records.joined().u[0]), [0.02, 0.5, 0.98])
    fence, kept = _FENCE * (high - low) or np.inf, []
    for number, (u, y) in enumerate(records):
        if (far := (u[0] < low - fence) | (u[0] > high + fence)).any():
            warn(
                f"u is {u[0, far.argmax()]:g} at sample {far.argmax()} of record {number}, far outside its usual range "
                f"of {low:.3g} to {high:.3g}; such samples ({far.sum()}) are left out"
            )
        kept.append(Record(np.where(far, middle, u), y))
    return records.like(kept), records.like(kept).joined().u[0] != records.joined().u[0]
