"""Other starts for a graph whose output is nowhere near y: far too small, or at another level."""

import copy

import numpy as np

from ...blocks.arrays import LARGEST, Array, rms
from ..records import Record, Records
from .least_squares import minimise
from .objective import Objective

_GROWTH, _SAMPLES = 8, 4096


def nearer_starts(objective: Objective, bounds: tuple[Array, Array] | None = None) -> list[Array]:
    """Values to try beside the graph's own. There are none if its output is of y's size and y lies around 0."""
    bounds = bounds or (np.full(objective.size, -np.inf), np.full(objective.size, np.inf))
    values = np.clip(objective.start(), *bounds)
    return [found for approach in (_grown, _levelled) if (found := approach(objective, values, bounds)) is not None]


def _grown(objective: Objective, values: Array, bounds: tuple[Array, Array]) -> Array | None:
    """Fits to y scaled down to the size of the start's output, and then less and less.

    One leap to the size of y would be shared among all the gains, and would drive any curve into saturation.
    """
    records, stage = objective.records, copy.copy(objective)
    stage.records = records.like([Record(u[:, :_SAMPLES], 0 * y[:, :_SAMPLES]) for u, y in records])
    with np.errstate(all="ignore"):
        outputs = np.concatenate(stage.residuals(values), axis=1) / spreads(records)[:, np.newaxis]
        share = max(rms(y - y[np.argmin(np.isnan(y))]) for y in outputs)
    if not LARGEST**-2 < share < 1 / _GROWTH:
        return None
    while share < 1 / _GROWTH:
        share *= _GROWTH
        stage.records = records.like([record._replace(y=record.y * share) for record in records])
        values = minimise(stage, values, 4, bounds=bounds).values
    return values


def _levelled(objective: Objective, values: Array, bounds: tuple[Array, Array]) -> Array | None:
    """The fit of each output's last free offset alone. Otherwise slow poles would chase a distant level."""
    records = objective.records
    offsets = [i for i, parameter in enumerate(objective.parameters) if parameter.name == "offset"]
    means = np.abs(np.nan_to_num(records[0].y[:, :_SAMPLES]).sum(axis=1)) / np.clip(records[0].samples, 1, _SAMPLES)
    if not offsets or (means < 2 * spreads(records)).all():
        return None
    free = np.isin(np.arange(len(values)), offsets[-len(means) * (1 + records.is_complex) :])
    lower, upper = (np.where(free, side, values) for side in bounds)
    return minimise(objective, values, 4, 1e-12, (lower, upper), damping=1e-9).values


def spreads(records: Records) -> Array:
    """Each output's standard deviation, from up to a few thousand samples of each record; never 0."""
    outputs = np.concatenate([record.y[:, :: record.samples // _SAMPLES | 1] for record in records], axis=1)
    return np.array([spread(y) for y in outputs])


def spread(y: Array) -> float:
    """The standard deviation of a signal with gaps; if that is 0, its size; failing that, 1."""
    known = y[~np.isnan(y)]
    return (rms(known - known.mean()) or rms(known) or 1.0) if len(known) else 1.0
