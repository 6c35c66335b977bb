"""Choose a model's states so that its parameters have known sizes."""

import numpy as np

from ....blocks.arrays import Array
from .model import Realisation
from .training_set import TrainingSet

MOST_COUPLED = 8
"""Up to this many states, every entry of A is free. More are held as modes, two states to a block."""

_LEAST_POWER = 1e-10
"""Of a direction among the states, relative to the strongest, below which it is not magnified further."""


def couplings(states: int) -> Array:
    """Which entries of A may differ from 0."""
    block = np.arange(states) // (2 if states > MOST_COUPLED else states)
    return np.asarray(block[:, np.newaxis] == block)


def modal(model: Realisation) -> Realisation:
    """The same model with A confined to its `couplings`: complex pairs first, then the real poles in order."""
    if model.states <= MOST_COUPLED:
        return model
    poles, vectors = np.linalg.eig(model.A)
    pairs, real = vectors[:, poles.imag > 0], np.flatnonzero(poles.imag == 0)
    basis = np.hstack(
        [
            np.stack([pairs.real, pairs.imag], axis=2).reshape(len(poles), -1),
            vectors[:, real[poles[real].argsort()]].real,
        ]
    )
    moved = model.in_coordinates(basis + 1e-12 * np.eye(len(basis)))
    return moved.with_part(moved.x, moved.x, moved.A * couplings(moved.states))


def whitened(model: Realisation, data: TrainingSet) -> Realisation:
    """The same model with states of mean 0 and variance 1 on the data.

    Within each block of A, both the states and their increments are uncorrelated, which parts slow from fast.
    """
    states = data.states(model)
    origin, steps = states.mean(axis=0), _increments(states, data)
    covariance, motion = (states - origin).T @ (states - origin) / len(states), steps.T @ steps
    basis = np.zeros_like(covariance)
    for inside in np.unique(couplings(model.states), axis=0):
        block = np.ix_(inside, inside)
        power, axes = np.linalg.eigh(covariance[block])
        sizes = np.sqrt(np.maximum(power, _LEAST_POWER * power.max())) if power.max() > 0 else np.ones(len(power))
        basis[block] = axes * sizes @ np.linalg.eigh((axes / sizes).T @ motion[block] @ (axes / sizes))[1]
    return model.in_coordinates(basis, origin)


def _increments(states: Array, data: TrainingSet) -> Array:
    return np.concatenate([np.diff(states[span], axis=0) for span in data.spans])


def spreads(model: Realisation, data: TrainingSet) -> Array:
    """How far each entry of a `whitened` model's matrix may be expected to move; 0 for those that are structure.

    A state's row sets its increment, so it may move by as much as the state does in a sample. A sharp curve may
    change by as much as its gain.
    """
    speeds = np.sqrt(np.mean(_increments(data.states(model), data) ** 2, axis=0))
    spread = np.ones_like(model.matrix)
    spread[model.x] = speeds.clip(1 / data.samples, 1)[:, np.newaxis]
    spread[model.x, model.x] *= couplings(model.states)
    spread[model.z] = np.linalg.norm(model.matrix[model.z, : model.one], axis=1, keepdims=True).clip(1)
    spread[model.z, model.w] = 0.0
    if not model.is_direct:  # a curve reads the input, or reaches the output, but not both
        reads = np.count_nonzero(model.matrix[model.z, model.u], axis=1) > 0
        spread[model.y, model.u], spread[model.y, model.w] = 0.0, ~reads
        spread[model.z, model.u] *= reads[:, np.newaxis]
    return spread
