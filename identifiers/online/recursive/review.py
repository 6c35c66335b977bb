"""Tell when a tracker has lost its plant, and whether a fresh batch fit does better."""

import numpy as np

from ....blocks.arrays import Array, rms
from ....graphs import Graph
from ...core.identifier import simulated_rows
from ..excitation import CLEARLY_BETTER
from ..watch import Stretch

_WORSE = 1.5
"""An error that has grown by this factor has over twice the variance: more than chance or tracking adds."""

_CLIPPED = 10.0
"""In median errors. A few outliers then count little, and a curve that is wrong in its tails still counts."""

_PRECISE = 1e-3
"""An error under this share of y's spread needs no help, however it has grown."""


def error_levels(y: Array, predictions: Array) -> Array:
    """Each output's clipped root-mean-square error over the later half of the samples; NaN if that is all gaps."""
    levels, later = np.full(len(y), np.nan), np.s_[:, y.shape[1] // 2 :]
    for number, (measured, predicted) in enumerate(zip(y[later], predictions[later], strict=True)):
        if count := np.count_nonzero(known := measured == measured):
            errors, measured = np.sort(np.abs(measured - predicted)[known]), measured[known]
            clipped = np.minimum(errors, _CLIPPED * errors[count // 2])
            levels[number] = max(rms(clipped), _PRECISE * rms(measured - measured.sum() / count), 1e-300)
    return levels


def is_rise(levels: Array) -> bool:
    """Whether the last row of `error_levels` stands out of their median. Their least would fall for ever by chance."""
    known = np.count_nonzero(levels == levels, axis=0)
    medians = np.sort(levels, axis=0)[(known - 1) // 2, np.arange(len(known))]
    return bool((levels[-1] > _WORSE * medians).any())


def fits_better(new: Graph, old: Graph, stretch: Stretch, is_lost: bool) -> bool:
    """Whether the new model's error is clearly the smaller.

    Both start at rest, which is unfair to a slow model, so the new one must also match a recursion that is not lost.
    """
    levels, running = _levels_of(new, stretch), error_levels(stretch.y, stretch.predictions)
    is_finite = np.isfinite(levels).all()
    is_better = is_finite and np.prod(levels / _levels_of(old, stretch)) ** 2 < CLEARLY_BETTER
    return bool(is_better and (is_lost or (levels < _WORSE * running).all()))


def _levels_of(graph: Graph, stretch: Stretch) -> Array:
    try:
        return error_levels(stretch.y, simulated_rows(graph, stretch.u))
    except ValueError:  # it overflows
        return np.full(len(stretch.y), np.inf)
