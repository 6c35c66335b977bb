"""Regressions on the past samples of signals, and the direction among regressors in which a target bends."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...blocks.arrays import Array
from .least_squares import NormalEquations

_CHUNK_ENTRIES = 2**18
_FAINT = 1e-4
"""Directions with less than this share of the regressors' mean power are not amplified in full."""

Lagged = tuple[Array, int, int]
"""A signal, the first of its lags, and their number."""


def lags(signal: Array, first: int, count: int, start: int, stop: int) -> Array:
    """A view whose rows are signal[k − first], signal[k − first − 1], …, for k from `start` to `stop` − 1."""
    if not first + count - 1 <= start <= stop <= len(signal) + first:
        raise IndexError(f"samples {start} to {stop} of {len(signal)} do not all have {count} lags from {first}")
    (step,) = signal.strides
    return as_strided(signal[start - first :], (count, stop - start), (-step, step), writeable=False)


def lags_from_rest(signal: Array, count: int) -> Array:
    """A view whose rows are the signal 0 to `count` − 1 samples later, with zeros before it."""
    return lags(np.concatenate([np.zeros(count, signal.dtype), signal]), 0, count, count, count + len(signal))


def moved(x: Array, lag: int, fill: float = 0.0) -> Array:
    """The signal later by `lag` samples, or earlier, and as long as it was."""
    edge = np.full(abs(lag), fill)
    return np.concatenate([edge, x])[: len(x)] if lag >= 0 else np.concatenate([x, edge])[-lag:]


def with_whole_past(y: Array, count: int) -> Array:
    """y with a gap wherever one of the `count` samples before is a gap, as the target of a regression on those."""
    gaps = np.isnan(y)
    return np.where(np.convolve(gaps, np.ones(count + 1))[: len(y)], np.nan, y) if count and gaps.any() else y


def regression(target: Array, *terms: Lagged, into: NormalEquations | None = None) -> NormalEquations:
    """The normal equations for `target` on the terms and, last, on 1, over the samples whose past is in the record.

    The target may have gaps. The equations of a further record are added `into` those of the earlier ones.
    """
    size = sum(count for _, _, count in terms) + 1
    equations = into or NormalEquations(size, np.result_type(float, target, *(term[0] for term in terms)).type)
    chunk = max(_CHUNK_ENTRIES // size, 4 * size)
    for start in range(max(first + count - 1 for _, first, count in terms), len(target), chunk):
        stop = min(start + chunk, len(target))
        rows = [lags(signal, first, count, start, stop) for signal, first, count in terms]
        equations.add(np.concatenate([*rows, np.ones((1, stop - start))]), target[start:stop])
    return equations


def off_a_line(signal: Array) -> float:
    """The root mean square of a signal with gaps, once a level and a ramp are taken out."""
    equations = regression(signal, (np.linspace(-1, 1, len(signal)), 0, 1))
    return float(np.sqrt(equations.cost(equations.solve()) / max(equations.samples, 1)))


def principal_direction(curvature: Array, gram: Array) -> Array:
    """The weights w that maximise |wᵀ·curvature·w| subject to wᵀ·gram·w = 1."""
    sizes, vectors = np.linalg.eigh(gram)
    whitener = vectors / np.sqrt(sizes + _FAINT * sizes.mean() + 1e-30)
    values, directions = np.linalg.eigh(whitener.T @ curvature @ whitener)
    return np.asarray(whitener @ directions[:, np.argmax(np.abs(values))])


def hessian_direction(rows: Array, y: Array) -> Array:
    """The weights of centred rows along which y, less its linear part, bends most (Li, 1992). y may have gaps.

    It finds the filter before an even curve, which a linear regression cannot see.
    """
    bend = np.nan_to_num(y - np.nanmean(y))
    equations = NormalEquations(len(rows))
    equations.add(rows, bend, gaps=False)
    bend -= equations.solve_with_ridge(_FAINT) @ rows
    return principal_direction(rows * bend @ rows.T, equations.gram / len(y))
