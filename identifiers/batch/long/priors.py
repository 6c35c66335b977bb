"""Filters under priors whose strength comes from the data.

A filter is cut into blocks, and each block into cosines. Each of these cells of time and frequency has a variance,
shared with its neighbours, which maximises the evidence (MacKay, 1992). So the filter decays as fast, and is as smooth,
as the records show, and high frequencies may die away sooner than low ones, as they do in a room.
"""

from typing import Any, NamedTuple

import numpy as np

from ....blocks.arrays import Array
from ...core.least_squares import NormalEquations
from .lagged import Toeplitz

_LEAST_BLOCK, _MOST_BLOCK, _BLOCKS = 8, 128, 64

_NEIGHBOURS = 3, 9
"""The blocks and the frequencies over which a variance is shared."""

_MANY = 12
"""From this many channels on, the same cell of the others tells more than a filter's own neighbouring cells do."""

_DORMANT = 0.01
"""The least variance, over that of the noise in its cell. From there it can grow again once the noise has fallen."""

_OUT_OF_BAND = 0.01
"""A ridge, over the noise's energy, for frequencies that the input leaves out. It falls as the filter's gain grows."""

_ITERATIONS, _TOLERANCE = 60, 0.03


def block_of(length: int) -> int:
    """The size of the blocks. A filter's length must be a multiple of it."""
    return int(np.clip(2 ** (length // _BLOCKS).bit_length(), _LEAST_BLOCK, _MOST_BLOCK))


def cells(rows: Array, block: int) -> Array:
    """Rows by blocks by frequencies. The transform is orthogonal."""
    from scipy.fft import dct

    return np.asarray(dct(rows[:, : rows.shape[1] // block * block].reshape(len(rows), -1, block), norm="ortho"))


def power(rows: Array, block: int) -> Array:
    """Each row's power density at the cells' frequencies, shaped to go with them."""
    return np.asarray(np.mean(cells(rows, block) ** 2, axis=1, keepdims=True) + 1e-30)


def _filters(cosines: Array) -> Array:
    from scipy.fft import idct

    return np.asarray(idct(cosines, norm="ortho").reshape(len(cosines), -1))


def _variances(squares: Array, determined: Array) -> Array:
    """Σ coefficient² over Σ how far each is determined, among neighbours. Many filters share one profile instead."""
    from scipy.ndimage import uniform_filter

    if len(squares) < _MANY:
        total, shares = (np.abs(uniform_filter(it, (1, *_NEIGHBOURS))) for it in (squares, determined))
        return np.asarray(total / (shares + 1e-30))
    sizes = squares.sum(axis=(1, 2), keepdims=True) / determined.sum(axis=(1, 2), keepdims=True) + 1e-30
    return np.asarray(sizes * (squares / sizes).sum(axis=0) / determined.sum(axis=0))


class Evidence(NamedTuple):
    """What the records say, at the present filters h: G ≈ XᵀX, Xᵀ·(y − X·h), and the noise's `power`."""

    gram: Toeplitz
    gradient: Array
    noise: Array
    inputs: Array
    """The diagonal of G among the cells."""
    samples: int


class Separate(NamedTuple):
    """Filters, each with variances of its own.

    `occam` is what they cost, as N times the rise in log(error) that would be as bad; `freedom` is their effective
    number of parameters.
    """

    filters: Array
    variances: Any = 1.0
    occam: float = 0.0
    freedom: float = 0.0

    def improved(self, evidence: Evidence) -> "Separate":
        """The most probable filters under the present variances, and the variances that those suggest."""
        from scipy.sparse.linalg import LinearOperator, cg

        gram, gradient, noise, inputs, samples = evidence
        block = noise.shape[-1]
        old = cells(self.filters, block)
        ridge = _OUT_OF_BAND * samples * noise.mean() / max(np.sum(old**2), 1.0)
        penalty = noise / self.variances + ridge + 0 * old
        scale = 1 / np.sqrt(inputs + penalty)

        def times(z: Array) -> Array:
            step = scale * z.reshape(old.shape)
            return np.asarray(scale * (cells(gram.times(_filters(step)), block) + penalty * step)).ravel()

        operator = LinearOperator((old.size, old.size), times, dtype=float)
        right = scale * (cells(gradient, block) - penalty * old)
        new = old + scale * cg(operator, right.ravel(), rtol=_TOLERANCE, maxiter=_ITERATIONS)[0].reshape(old.shape)
        determined = inputs / (inputs + penalty)
        variances = np.maximum(_variances(new**2, determined), np.minimum(_DORMANT * noise / inputs, _DORMANT))
        costs = np.log1p(inputs / penalty) + determined * (1 + 1 / np.prod(_NEIGHBOURS))
        return Separate(_filters(new), variances, float(np.sum(costs * noise / noise.mean())), float(determined.sum()))


class Shared(NamedTuple):
    """Filters that are all mixtures of a few shapes: `weights`, channels by shapes, times `shapes`."""

    weights: Array
    shapes: Separate
    occam: float = 0.0

    @classmethod
    def nearest(cls, filters: Array, rank: int) -> "Shared":
        """From the singular vectors of any filters."""
        left, sizes, right = np.linalg.svd(filters, full_matrices=False)
        return cls(left[:, :rank], Separate(sizes[:rank, np.newaxis] * right[:rank]))

    @property
    def filters(self) -> Array:
        """Channels by lags."""
        return np.asarray(self.weights @ self.shapes.filters)

    @property
    def freedom(self) -> float:
        """The effective number of parameters."""
        channels, rank = self.weights.shape
        return float((channels - rank) * rank + self.shapes.freedom)

    def improved(self, evidence: Evidence) -> "Shared":
        """One round of alternating least squares. The weights have a Gaussian prior of the spread that they have."""
        gram, gradient, noise, inputs, samples = evidence
        equations, (channels, rank) = NormalEquations(0), self.weights.shape
        equations.gram, ridge = gram.of_shapes(self.shapes.filters), channels * noise.mean()
        equations.moment = (gradient @ self.shapes.filters.T - ridge * self.weights).ravel()
        step = equations.solve(ridge * np.eye(channels * rank)).reshape(channels, rank)
        gradient = gradient - gram.times(step @ self.shapes.filters)
        sizes = np.linalg.norm(self.weights + step, axis=0) + 1e-30
        weights = (self.weights + step) / sizes
        mixed = gram.of_mixtures(weights)
        powers = np.einsum("fii->i", mixed.spectrum).real / np.einsum("fii->", gram.spectrum).real
        shapes = self.shapes._replace(filters=sizes[:, np.newaxis] * self.shapes.filters)
        inputs = powers[:, np.newaxis, np.newaxis] * inputs.sum(axis=0)
        shapes = shapes.improved(Evidence(mixed, weights.T @ gradient, noise, inputs, samples))
        strengths = np.maximum(np.linalg.eigvalsh(equations.gram), 0) / ridge
        return Shared(weights, shapes, shapes.occam + float(np.sum(np.log1p(strengths) + strengths / (1 + strengths))))
