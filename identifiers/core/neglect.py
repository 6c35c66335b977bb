"""Broad tests of whether a residual still holds a response to the input: a missing mode, or nonlinear dynamics.

A noise model takes up most of a smooth error, so that tests on a few lags pass it for coloured noise.
"""

from collections.abc import Iterator

import numpy as np

from ...blocks.arrays import Array
from .dependence import deviate, explained
from .filters import lagged
from .whitening import Whitener

_MOST_TESTED, _SAMPLES_PER_TEST = 8000, 8

_REACHES = 32, 128
"""The lags over which a missing mode may ring."""

_FAST, _MIDDLING, _SLOW = 2, 10, 50
"""Time constants, in samples."""

_SHARP = 5
"""A switch is thrown by a fifth of its signal's deviation."""


def neglected(residual: Array, inputs: Array, predicted: Array, noise_order: int) -> float:
    """The strongest evidence, in standard deviations, that a real residual depends on the inputs' past."""
    residual, inputs, predicted = residual[:_MOST_TESTED], inputs[:, :_MOST_TESTED], predicted[:_MOST_TESTED]
    noise = Whitener.estimated([residual], noise_order).or_wandering(residual)
    white = noise.whitened(residual - np.nanmean(residual))
    if np.count_nonzero(~(gaps := np.isnan(white))) < _SAMPLES_PER_TEST * _REACHES[0]:
        return 0.0
    predicted = np.nan_to_num(predicted)
    families = [_forces(predicted), *(noise.apply(rows, gaps)[0] for u in inputs for rows in _effects(u, predicted))]
    return max(*(explained(rows, white) for rows in families), *(_echoes(white, u) for u in inputs))


def _echoes(white: Array, u: Array) -> float:
    """N·Σρ² of the cross-correlations with the whitened input (Box and Jenkins, 1970, section 11.3)."""
    innovations, known = Whitener.estimated([u - u.mean()]).whitened(u - u.mean()), np.nan_to_num(white)
    reaches = [it for it in _REACHES if _SAMPLES_PER_TEST * it <= len(u)]
    lags = range(1, reaches[-1] + 1)
    scores = np.array([known[lag:] @ innovations[:-lag] for lag in lags]) ** 2
    variances = np.array([known[lag:] ** 2 @ innovations[:-lag] ** 2 for lag in lags])
    sums = np.cumsum(scores / np.where(variances > 0, variances, np.inf))
    return max(deviate(sums[reach - 1], reach) for reach in reaches)


def _forces(predicted: Array) -> Array:
    """Of nonlinear springs and dampers. They need no filter: whitening the residual undoes the plant's resonance."""
    x, v = _standardised(np.array([predicted, predicted - np.roll(predicted, 1)]))
    forces = np.array([x, v, x * np.abs(x), v * np.abs(v), x * x * v])
    return np.vstack([np.roll(forces, lag, axis=1) for lag in (0, _FAST, 2 * _FAST)])


def _effects(u: Array, predicted: Array) -> Iterator[Array]:
    """Families of signals, for: a speed that differs up and down; friction and backlash; a gain, or a speed, that
    changes with the level; and a gain that adapts. Each passes through lags, as it would through a plant."""
    levels = _standardised(np.array([np.roll(u, 1), predicted]))
    lead = levels[0] - np.sign(levels[0] @ levels[1]) * levels[1]
    rates = _standardised(np.vstack([levels - lagged(levels, _FAST), levels - lagged(levels, _MIDDLING), lead]))
    factors = levels, rates[:2], _standardised(lagged(levels, _SLOW))
    for family in (
        np.abs(rates),
        np.tanh(_SHARP * rates),
        *(np.concatenate(levels[:, np.newaxis] * it) for it in factors),
    ):
        yield np.vstack([lagged(_standardised(family), it) for it in (_FAST, _MIDDLING)])


def _standardised(rows: Array) -> Array:
    return np.asarray((rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True).clip(1e-12))
