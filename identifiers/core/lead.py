"""Line up a causal model with an output that leads it: y[k] is the model's output at sample k + lead."""

from typing import Any

import numpy as np

from ...blocks.arrays import Array
from ...graphs import Graph
from ...graphs.run import read_signals
from .records import Record, Records, narrowed
from .regressors import regression

_PAST, _ORDER = 1024, 32
"""The input beyond a record's end is predicted from this many samples, by an autoregression of up to this order."""


def lead_of(fit: Any) -> int:
    """A fit's `lead_`; 0 for one that has none, and for a graph."""
    return int(vars(fit).get("lead_", 0))


def continued(u: Array, samples: int) -> Array:
    """A signal with its next samples predicted. Zeros would be a jump, and a band-limited signal has none."""
    past = u[-_PAST:]
    order, size = min(_ORDER, len(past) // 8), np.abs(past).max(initial=0)
    if not (order and size and samples):
        return np.pad(u, (0, samples))
    scaled = past / size
    *weights, level = regression(scaled, (scaled, 1, order)).solve_with_ridge()
    for _ in range(samples):
        predicted = np.dot(weights, scaled[: -order - 1 : -1]) + level
        scaled = np.append(scaled, predicted / max(abs(predicted), 1))
    return np.concatenate([u, size * scaled[-samples:]])


def later(y: Array, samples: int) -> Array:
    """Signals, along the last axis, after this many gaps."""
    return np.concatenate([np.full((*y.shape[:-1], samples), np.nan), y], axis=-1)


def causal(records: Records, lead: int) -> Records:
    """The records as the model sees them, each longer by `lead`."""
    if not lead:
        return records
    return records.like([Record(np.array([continued(row, lead) for row in u]), later(y, lead)) for u, y in records])


def causal_start(model: Graph, initial: Any, lead: int) -> Any:
    """The same for the argument `initial`."""
    if initial is None or not lead:
        return initial
    return later(np.array(read_signals(narrowed(initial), model.outputs, "initial output", gaps=True)), lead).T
