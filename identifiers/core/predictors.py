"""Linear predictors of a plant's next outputs, from its past ones, its inputs and a model's free run.

The signals are stacked as z = (y, ŷ, u, 1), where ŷ is the free run.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from ...blocks.arrays import Array
from ...graphs import Graph
from .records import Record, Records
from .regressors import lags, with_whole_past

_ORDERS = (1, 2, 4, 8, 16, 32, 64)
_ALWAYS, _WORTHWHILE, _MOST_COLUMNS = 8, 0.97, 800
"""Past this order, orders double only while a variance falls to this share, and up to this many regressors."""

_SAMPLES, _RECORDS = 65_536, 256
"""As much of the training data as a fit keeps, until its first forecast needs it."""

_ROWS_PER_WEIGHT = 3
_CHUNK = 4096
_COLLINEAR = 1e-11

_ASTRAY = 1e3
"""A free run that misses by this many times the outputs' spread has diverged, and is of no use."""


class Predictor(NamedTuple):
    """y[k] ≈ Σ z[k − lag]·weights[lag], with this `variance` for each output. If fitted, its errors are white."""

    weights: Array
    variance: Array
    is_fitted: bool


def excerpt(records: Records, outliers: Sequence[Array] = ()) -> list[Record]:
    """Copies of the records' first samples, with gaps for the outliers."""
    heads, room = {}, _SAMPLES
    numbers = sorted(range(min(len(records), _RECORDS)), key=lambda number: records[number].samples)
    for done, number in enumerate(numbers):
        heads[number] = Record(*(side[:, : room // (len(numbers) - done)].copy() for side in records[number]))
        room -= heads[number].samples
    for number, indices in zip(range(len(heads)), outliers, strict=False):
        heads[number].y[:, indices[indices < heads[number].samples]] = np.nan
    return [heads[number] for number in range(len(heads))]


def predictors_for(
    model: Graph, records: Sequence[Record] = (), states: Sequence[Mapping[str, Array]] = ()
) -> list[Predictor]:
    """The free run, that plus its last error, and the last output; and then what least squares finds in the records.

    For each order those are the model with an autoregressive model of its noise, ARX without the model, and the
    regression that holds both. If the model diverges, only those that do without it are given.
    """
    outputs, size = len(model.outputs), 2 * len(model.outputs) + len(model.inputs) + 1
    starts = states if len(states) >= len(records) else [{}] * len(records)
    runs = [_free_run(model, *pair) for pair in zip(records, starts, strict=False)]
    has_model = all(run is not None for run in runs)
    stacks = [
        np.vstack([y, np.zeros_like(y) if run is None else run, u, np.ones(y.shape[1])])
        for (u, y), run in zip(records, runs, strict=True)
    ]
    y, free = np.eye(size, outputs), np.eye(size, outputs, -outputs)
    plain = [np.array([free]), np.array([free, y - free])] * has_model + [np.array([0 * y, y])]
    found = [Predictor(weights, _variance(weights, stacks), False) for weights in plain]
    previous: list[Predictor] = []
    for order in _ORDERS:
        if not stacks or (order > 1 and size * order > _MOST_COLUMNS):
            break
        fitted = list(_fitted(stacks, outputs, order, has_model))
        gains = [(new.variance < _WORTHWHILE * old.variance).any() for new, old in zip(fitted, previous, strict=False)]
        if order > _ALWAYS and len(fitted) == len(previous) and not any(gains):
            break
        found, previous = found + fitted, fitted
    return found


def uses_model(predictors: Sequence[Predictor]) -> bool:
    """Whether any of the predictors reads the free run."""
    return any(np.split(weights, np.array([1, 2]) * weights.shape[2], axis=1)[1].any() for weights, _, _ in predictors)


def _free_run(model: Graph, record: Record, state: Mapping[str, Array]) -> Array | None:
    try:
        run = model.simulate(record.u.T if len(record.u) else None, samples=record.samples, state=state)
    except ValueError:  # it overflows
        return None
    outputs, sizes = np.array([run[name] for name in model.outputs]), np.abs(np.nan_to_num(record.y))
    return None if sizes.any() and np.abs(outputs).max() > _ASTRAY * sizes.max() else outputs


def _rows(stack: Array, outputs: int, order: int) -> Iterator[Array]:
    """Rows of z[k], z[k − 1], … z[k − order], wherever they hold no gap."""
    is_whole = ~np.isnan(with_whole_past(stack[:outputs].real.sum(axis=0), order))
    for start in range(order, stack.shape[1], _CHUNK):
        stop = min(start + _CHUNK, stack.shape[1])
        lagged = np.array([lags(signal, 0, order + 1, start, stop) for signal in stack])
        yield lagged.T.reshape(stop - start, -1)[is_whole[start:stop]]


def _variance(weights: Array, stacks: Sequence[Array]) -> Array:
    """The mean squared error of these weights, or 0 where the records cannot tell."""
    order, outputs = len(weights) - 1, weights.shape[2]
    rows = (each for stack in stacks for each in _rows(stack, outputs, order))
    errors = np.vstack([np.empty((0, outputs)), *(it[:, :outputs] - it @ weights.reshape(-1, outputs) for it in rows)])
    return np.asarray(np.sum(np.abs(errors) ** 2, axis=0) / max(len(errors), 1))


def _fitted(stacks: Sequence[Array], outputs: int, order: int, has_model: bool) -> Iterator[Predictor]:
    """The three regressions of one order. They use a QR factor, since a smooth signal's lags are all but collinear."""
    size, count = len(stacks[0]), 0
    factor: Array = np.empty((0, size * (order + 1)))
    for rows in (rows for stack in stacks for rows in _rows(stack, outputs, order) if len(rows)):
        factor, count = linalg.qr(np.vstack([factor, rows]), mode="r")[0][: factor.shape[1]], count + len(rows)
    unit = np.eye(factor.shape[1]).reshape(order + 1, size, -1)
    y, free, inputs = unit[:, :outputs], unit[:, outputs : 2 * outputs], unit[:, 2 * outputs : -1]
    arx = [*y[1:], *inputs, unit[0, -1:]]
    regressions = [(free[0], [*(y - free)[1:]]), (free[0], [*arx, *free])] * has_model + [(0 * free[0], arx)]
    for fixed, terms in regressions:
        regressors = np.vstack(terms).T
        if count >= _ROWS_PER_WEIGHT * (unknowns := regressors.shape[1]):
            regressors = regressors / _norms(factor @ regressors)
            solution = linalg.lstsq(factor @ regressors, factor @ (y[0] - fixed).T, _COLLINEAR)[0]
            weights = fixed.T + regressors @ solution
            energy = np.sum(np.abs(factor @ (y[0].T - weights)) ** 2, axis=0)
            final_prediction_error = energy / count * (count + unknowns) / (count - unknowns)
            yield Predictor(weights.reshape(order + 1, size, outputs), final_prediction_error, True)


def _norms(columns: Array) -> Array:
    norms = np.linalg.norm(columns, axis=0)
    return np.where(norms > 0, norms, 1.0)


def restored(model: Graph, saved: Any) -> list[Predictor]:
    """Predictors from a file's lists, checked against the model."""
    outputs = len(model.outputs)
    found = [Predictor(np.array(weights), np.array(variance, float), bool(flag)) for weights, variance, flag in saved]
    for weights, variance, _ in found:
        is_shaped = weights.shape[1:] == (2 * outputs + len(model.inputs) + 1, outputs) and variance.shape == (outputs,)
        if not (is_shaped and 0 < len(weights) <= 1 + _ORDERS[-1] and np.isfinite(weights).all()):
            raise ValueError("its fit is damaged: the forecasts' weights do not suit the model")
    if not 0 < len(found) <= 3 * (1 + len(_ORDERS)):
        raise ValueError(f"its fit is damaged: it has {len(found)} predictors")
    return found
