"""Turn a linear model into the start of a network: add states and curves that do not yet change its output."""

import numpy as np

from .coordinates import MOST_COUPLED, modal, whitened
from .model import Realisation
from .training_set import TrainingSet

_GAINS = 0.2, 0.5
"""The range of a new curve's deviation of z. Curves that start nearly straight bend only as far as the data ask."""

_BIAS = 0.7
"""The deviation of a new curve's mean z."""

_SHARP_GAIN = 10.0
"""That of a curve that starts as a switch, as friction is. A fit takes long to sharpen a gentle one."""

_SLOWEST_LAG, _LAG_RANGE = 0.995, 12
"""A new state is up to this many times as fast as the model's slowest mode, or as this pole."""


def with_lags(linear: Realisation, count: int, random: np.random.Generator) -> Realisation:
    """The model with more states, which are lags of the input."""
    model = linear.enlarged(states=count)
    for i in range(linear.states, model.states):
        model.matrix[i, model.u] = random.normal(size=model.inputs)
        model.matrix[i, i] = min(linear.radius, _SLOWEST_LAG) ** (_LAG_RANGE ** random.random())
    return modal(model) if linear.states <= MOST_COUPLED else model


def with_curves(
    model: Realisation, count: int, data: TrainingSet, random: np.random.Generator, feedback: bool, switch: bool = False
) -> Realisation:
    """The model, `whitened`, with more curves of random blends of its signals. One may be a `switch` on a state.

    Under `feedback` the input follows the states, so a curve of it cannot be told from one of them, and none reads it.
    """
    model = whitened(model, data).enlarged(curves=count)
    blends = random.normal(size=(count, model.one)) * np.sqrt(random.exponential(size=(count, model.one)))
    if model.states > MOST_COUPLED:  # of many modes, those that the outputs show are the likeliest to bend
        blends[: count // 2] *= np.r_[np.linalg.norm(model.C, axis=0), np.full(model.inputs, 0.1)]
    if not model.is_direct:
        blends[:: 1 if feedback else 2, model.u] = 0.0
    blends *= random.uniform(*_GAINS) / np.linalg.norm(blends, axis=1, keepdims=True).clip(1e-12)
    rows = np.c_[blends, _BIAS * random.normal(size=count)]
    if switch:
        rows[0] = _SHARP_GAIN * np.eye(model.one + 1)[random.integers(model.states)]
    return model.with_part(slice(len(model.matrix) - count, None), slice(model.one + 1), rows)
