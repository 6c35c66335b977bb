"""Broad tests of whether a residual still holds a response to the input: a missing mode, or nonlinear dynamics.

A noise model takes up most of a smooth error, so that tests on a few lags pass it for coloured noise.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from ...blocks.arrays import Array
from .dependence import deviate, explained
from .filters import lagged
from .least_squares import pseudo_inverse
from .whitening import Whitener

_SAMPLES_PER_TEST = 8

_REACHES = 32, 128
"""The lags over which a missing mode may ring."""

_FAST, _MIDDLING, _SLOW = 2, 10, 50
"""Time constants, in samples."""

_SHARP = 5
"""A switch is thrown by a fifth of its signal's deviation."""

_RANDOM_CURVES, _RANDOM_GAIN = 12, 2
"""So many curves of blends of the signals stand for what a network could add. Their inputs have this deviation."""


def neglected(residual: Array, inputs: Array, predicted: Array, slopes: Array, noise_order: int) -> float:
    """The strongest evidence, in standard deviations, that a real residual depends on the inputs' past.

    These are score tests: of each signal only that part counts which the model's own `slopes`, its derivatives by its
    parameters, cannot imitate. The fit has taken the rest out of the residual.
    """
    noise = Whitener.of_slow_noise(residual, noise_order)
    white = noise.whitened(residual - np.nanmean(residual))
    if np.count_nonzero(~(gaps := np.isnan(white))) < _SAMPLES_PER_TEST * _REACHES[0]:
        return 0.0
    own = noise.apply(np.vstack([np.nan_to_num(slopes), np.ones(len(white))]), gaps)[0][:, ~gaps]
    inverse, rank = pseudo_inverse(own @ own.T)

    def beyond(rows: Array) -> Array:
        return np.asarray((kept := rows[..., ~gaps]) - kept @ own.T @ inverse @ own)

    predicted, left = np.nan_to_num(predicted), beyond(white)
    effects = chain([_random_curves(inputs, predicted)], *(_effects(u, predicted) for u in inputs))
    families = chain([_forces(predicted)], (noise.apply(_through_lags(rows), gaps)[0] for rows in effects))
    return max(*(explained(beyond(rows), left, rank) for rows in families), *(_echoes(white, u) for u in inputs))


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
    changes with the level; and a gain that adapts."""
    levels = _standardised(np.array([np.roll(u, 1), predicted]))
    lead = levels[0] - np.sign(levels[0] @ levels[1]) * levels[1]
    rates = _standardised(np.vstack([levels - lagged(levels, _FAST), levels - lagged(levels, _MIDDLING), lead]))
    factors = levels, rates[:2], _standardised(lagged(levels, _SLOW))
    yield from (np.abs(rates), np.tanh(_SHARP * rates))
    yield from (np.concatenate(levels[:, np.newaxis] * it) for it in factors)


def _random_curves(inputs: Array, predicted: Array) -> Array:
    """Of the signals' levels and rates, as in the test of Lee, White and Granger (1993)."""
    levels, random = _standardised(np.vstack([predicted, np.roll(inputs, 1, axis=1)])), np.random.default_rng(0)
    signals = _standardised(np.vstack([levels, *(levels - lagged(levels, it) for it in (_FAST, _MIDDLING))]))
    shape = _RANDOM_CURVES, len(signals)
    blends = _standardised(random.normal(size=shape) * random.exponential(size=shape) @ signals)
    return np.asarray(np.tanh(_RANDOM_GAIN * (blends + random.uniform(-1, 1, (_RANDOM_CURVES, 1)))))


def _through_lags(rows: Array) -> Array:
    """As the signals would pass through a plant."""
    return np.vstack([lagged(_standardised(rows), it) for it in (_FAST, _MIDDLING)])


def _standardised(rows: Array) -> Array:
    return np.asarray((rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True).clip(1e-12))
