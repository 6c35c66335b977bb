"""Other starts for a graph that is drawn for other units than the records', far too small, or at another level."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import product

import numpy as np

from ...blocks.arrays import LARGEST, Array, rms
from ...graphs import Graph
from ...graphs.derivatives.parameters import Parameter, with_values
from ..core.least_squares import minimise
from ..core.objective import Objective
from ..core.records import Record, Records
from ..core.units import Units

_GROWTH = 8
_SAMPLES, _RECORDS = 4096, 8

Fit = Callable[[Graph, list[Parameter], Records], tuple[Array, float]]
"""From a start and records, the parameters' fitted values and a cost."""


def nearer_starts(objective: Objective, bounds: tuple[Array, Array] | None = None) -> list[Array]:
    """Values to try beside the graph's own. There are none if its output is of y's size and y lies around 0."""
    bounds = bounds or (np.full(objective.size, -np.inf), np.full(objective.size, np.inf))
    values = np.clip(objective.start(), *bounds)
    return [found for approach in (_grown, _levelled) if (found := approach(objective, values, bounds)) is not None]


def in_data_units(graph: Graph, parameters: Sequence[Parameter], records: Records, fit: Fit) -> Array | None:
    """The parameters from a `fit` to standardised records, restated in the records' units.

    A start such as a unit filter and `Tanh()` is drawn for signals of about unit size. In millivolts or kelvins its
    curves are saturated, or straight, and nothing leads from there to the plant. A start may also suit the inputs
    and not the outputs, so both readings are tried. None if the signals are near unit size already, or if the free
    parameters cannot take up other units.
    """
    heads = [np.vstack([u[:, :_SAMPLES], y[:, :_SAMPLES]]) for u, y in records if y.size][:_RECORDS]
    sizes, means = _moments(np.concatenate(heads, axis=1))
    if _are_standard(sizes, means / sizes, inputs := len(graph.inputs)):
        return None
    units = Units(graph, parameters)
    for centred in product((not records.is_complex, False), repeat=2):
        centres = np.where(np.repeat(centred, (inputs, len(means) - inputs)), means, 0)
        gains = units.nearest(np.hypot(sizes, means - centres), 0 * means)[0]
        if np.allclose(units.nearest(gains, shifts := centres / gains)[1], shifts, 1e-6, 1e-6):
            break
    if _are_standard(gains, shifts, inputs):
        return None
    standard = [Record(*np.split((head - centres[:, np.newaxis]) / gains[:, np.newaxis], [inputs])) for head in heads]

    def fitted(start: Array) -> tuple[float, Array]:
        values, cost = fit(*_moved(graph, parameters, start), records.like(standard))
        return cost, Units(*_moved(graph, parameters, values)).values(gains, shifts)

    fits = []
    with suppress(ValueError):  # the graph overflows, or a block cannot hold numbers of these sizes
        fits.append(fitted(np.array([parameter.value for parameter in parameters])))
    with suppress(ValueError):
        run = graph.simulate(heads[0][:inputs].T) if inputs else graph.simulate(samples=heads[0].shape[1])
        own_sizes, own_means = _moments(np.array([run[name][heads[0].shape[1] // 2 :] for name in graph.outputs]))
        gains_of_own = np.append(gains[:inputs], gains[inputs:] * own_sizes / sizes[inputs:])
        fits.append(fitted(units.values(1 / gains_of_own, -np.append(centres[:inputs], own_means * centred[1]))))
    return min(fits, key=lambda fit: fit[0])[1] if fits else None


def _moved(graph: Graph, parameters: Sequence[Parameter], values: Array) -> tuple[Graph, list[Parameter]]:
    moved = [parameter._replace(value=value) for parameter, value in zip(parameters, values.tolist(), strict=True)]
    return with_values(graph, parameters, values), moved


def _moments(signals: Array) -> tuple[Array, Array]:
    """Each row's `spread`, and the real part of its mean."""
    known = np.maximum(np.count_nonzero(signals == signals, axis=1), 1)
    return np.array([spread(signal) for signal in signals]), np.nansum(signals.real, axis=1) / known


def _are_standard(gains: Array, shifts: Array, inputs: int) -> bool:
    """Whether signals are near unit size. The inputs must be nearer, since they decide where the curves work."""
    leeway = np.where(np.arange(len(gains)) < inputs, 1, 2)
    return bool((np.abs(np.log2(gains)) < leeway).all() and (np.abs(shifts) < leeway / 2).all())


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
