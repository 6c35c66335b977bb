"""The covariance of least-squares estimates under the noise that `noise.py` describes.

cov = H⁻¹·M·H⁻¹, where H = JᵀJ is the curvature of the cost and M = cov(Jᵀe) is the scatter of its gradient
(Ljung, System Identification, 1999, chapter 9). A penalty counts as prior knowledge, and adds to both.
"""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import norm

from ...blocks.arrays import Array, is_complex, rms
from ..core.least_squares import RANK_TOLERANCE, null_space, pseudo_inverse
from ..core.levels import spread_by_level
from ..core.objective import Objective
from ..core.whitening import Whitener
from .noise import SlowNoise, fast_colour

_LEAK = 1e-4
"""A quantity is undetermined if more than this share of its gradient lies where the cost is flat."""

_WEAK, _MAGNIFIED_TOLERANCE = 1e-9, 1e-10
"""Shares of the greatest curvature: from which rounding shows, and below which a magnified direction is flat."""

_RINGING = 256
"""The samples for which the noise's filter is followed past a record's end."""

_CORRELATED = 2
"""The standard errors from which two outputs' noises count as correlated."""

_FLAT = 0.1 * RANK_TOLERANCE
"""A curvature that rounding alone gives."""


class Information(NamedTuple):
    """H, M and Jᵀe; the number of real residuals; and the sum of their squares."""

    curvature: Array
    scatter: Array
    moment: Array
    residuals: int
    energy: float

    def about(self, chosen: Array) -> "Information":
        """For some of the unknowns, with the others held."""
        square = np.ix_(chosen, chosen)
        return self._replace(curvature=self.curvature[square], scatter=self.scatter[square], moment=self.moment[chosen])

    def is_ill_conditioned(self) -> bool:
        """Whether some directions are far weaker than the strongest, and yet not flat."""
        scale = np.sqrt(self.curvature.diagonal()) + 1e-150
        values = np.linalg.eigvalsh(np.nan_to_num(self.curvature / scale / scale[:, np.newaxis]))
        return bool(((values > _FLAT) & (values < _WEAK)).any())


class _Noise:
    """One output's noise, from stretches of its weighted residual above its prediction, out of so many `samples`."""

    def __init__(self, stretches: Sequence[Array], whitener: Whitener, samples: int, unknowns: int) -> None:
        residuals = [whitener.whitened(error) for error, _ in stretches]
        self.colour, self.variance = fast_colour(residuals, samples), rms(np.concatenate(residuals)) ** 2
        self.white = np.concatenate([*map(self.colour.whitened, residuals)])
        self.spread = spread_by_level(self.white, np.concatenate([predicted for _, predicted in stretches]))
        self.slow = SlowNoise(samples, unknowns, self.white.dtype)

    def coloured(self, rows: Array, pasts: dict[Any, Any], key: tuple[int, int]) -> Array:
        """G·rows, going on from `pasts[key]`."""
        from scipy.signal import lfilter

        if not (self.colour.order and len(rows)):
            return np.asarray(rows / self.colour.table[-1, 0])
        past = pasts.get(key, np.zeros((len(rows), self.colour.order)))
        coloured, pasts[key] = lfilter([1.0], self.colour.table[-1], rows, zi=past)
        return np.asarray(coloured)


def information(
    objective: Objective, values: Array, stretches: Sequence[Sequence[Array]], fitted: Array, basis: Array | None
) -> Information:
    """H and M at the minimum over the unknowns that were `fitted`; for moves along `basis`, if that is given.

    Each output's weighted residual is modelled from its `stretches` as e = s·G·w + G·d, and the outputs' w may be
    correlated. Then M is Σ E[wₐ·w̄ᵦ]·⟨Gᵦ·sₐ·Jₐ, Gₐ·sᵦ·Jᵦ⟩ over pairs of outputs, and what d adds. Complex noise is
    taken to be circular.
    """
    moves = np.eye(objective.size) if basis is None else basis
    size, samples = moves.shape[1], objective.records.samples
    noises = [_Noise(*output, samples, size) for output in zip(stretches, objective.whiteners, strict=True)]
    couplings, parts = _couplings([noise.white for noise in noises]), 1 + is_complex(noises[0].white)
    (curvature, half), moment = np.zeros((2, size, size)), np.zeros(size)

    def add_scatter(rows: list[Array], places: list[Array], pasts: dict[Any, Any]) -> None:
        for (a, b), coupling in couplings.items():
            left = noises[b].coloured(rows[a], pasts, (a, b))
            right = left if a == b else coupling * noises[a].coloured(rows[b], pasts, (b, a))
            half[np.ix_(places[a], places[b])] += _inner(left, right) / (1 + (a == b))

    for reached, chunks in objective.weighted(values):
        places, pasts = reached if basis is None else [np.arange(size)] * len(noises), dict[Any, Any]()
        for outputs in chunks:
            scaled = []
            for i, ((rows, error, predicted), noise) in enumerate(zip(outputs, noises, strict=True)):
                rows = rows if basis is None else basis[reached[i]].T @ rows
                curvature[np.ix_(places[i], places[i])] += _inner(rows, rows)
                moment[places[i]] += _inner(rows, error)
                white, pasts[i] = noise.colour.apply(error[np.newaxis], error == 0, pasts.get(i))
                noise.slow.add(white[0], rows, places[i])
                scaled.append(rows * noise.spread(predicted) if noise.spread else rows)
            add_scatter(scaled, places, pasts)
        add_scatter([np.zeros((len(place), _RINGING)) for place in places], places, pasts)
    scatter, count = (half + half.T) / parts, parts * objective.counted()
    counts = sum(record.measured(objective.skip) for record in objective.records)
    energy = float(np.dot(counts, [noise.variance for noise in noises]))
    if objective.penalty:
        matrix, centre = objective.penalty
        pull = moves[: len(centre)].T @ matrix
        curvature += pull @ moves[: len(centre)]
        scatter += pull @ moves[: len(centre)] * energy / count
        moment -= pull @ (values[: len(centre)] - centre)
    inverse = pseudo_inverse(np.nan_to_num(curvature) * (np.outer(fitted, fitted) if basis is None else 1))[0]
    for factor in (noise.slow.factor(noise.colour, inverse) for noise in noises):
        scatter += _inner(factor, factor) / parts
    return Information(curvature, scatter, moment, count, energy)


def _couplings(white: Sequence[Array]) -> dict[tuple[int, int], Any]:
    """E[wₐ·w̄ᵦ] for a ≤ b, where it is clearly not 0."""
    found = {}
    for a, b in combinations_with_replacement(range(len(white)), 2):
        products = white[a] * white[b].conj()
        products = products[~np.isnan(products)]
        if a == b or abs(products.sum()) > _CORRELATED * np.sqrt(len(products)):
            found[a, b] = 1.0 if a == b else products.mean()
    return found


def _inner(left: Array, right: Array) -> Array:
    """Re⟨left[i], right[j]⟩."""
    if is_complex(left) or is_complex(right):
        left, right = (np.ascontiguousarray(side, complex).view(float) for side in (left, right))
    return np.asarray(left @ right.T)


class Covariance(NamedTuple):
    """The covariance of the parameters, with the starting states integrated out."""

    factor: Array
    """F, with F·Fᵀ the covariance along the directions that the records determine."""
    flat: Array
    """The other directions, for parameters that are multiplied by `scale`."""
    scale: Array
    freedom: float
    """The residuals' degrees of freedom."""

    def widened(self, errors: Array) -> "Covariance":
        """With errors·errorsᵀ added. Rows beyond the parameters' are those of further parameters."""
        more = 0, len(errors) - len(self.scale)
        factor, flat = np.pad(self.factor, (more, (0, 0))), np.pad(self.flat, (more, (0, 0)))
        return Covariance(np.hstack([factor, errors]), flat, np.pad(self.scale, more, constant_values=np.inf), self[3])

    def deviations(self, columns: Any, gradients: Array) -> Array:
        """The standard deviations of quantities whose derivatives by parameter `columns[i]` are `gradients[i]`."""
        scaled = gradients.T / self.scale[columns]
        leaks = norm(scaled @ self.flat[columns], axis=1) > _LEAK * norm(scaled, axis=1)
        return np.where(leaks, np.inf, norm(gradients.T @ self.factor[columns], axis=1))

    def standard_errors(self) -> Array:
        """The standard deviation of each parameter."""
        return np.where(norm(self.flat, axis=1) > _LEAK, np.inf, norm(self.factor, axis=1))


def sandwich(
    information: Information, held: Array, spare: Array, along: Callable[[Array], Information] | None = None
) -> tuple[Covariance, Array]:
    """The covariance, and H⁻¹ over the moves that are allowed and determined.

    Each row of `held` is the gradient of a quantity that a convention fixes. A row of `spare` is held as well
    if the cost is flat along it. Forming H squares the condition of J, so the weak directions of a filter of high
    order drown in its rounding. `along` gives the information again for a basis in which they are magnified.
    """
    curvature, scatter, _, count, energy = information
    parameters, scale = held.shape[1], np.sqrt(curvature.diagonal())
    scale[scale == 0] = scale[scale > 0].min() if scale.any() else 1.0
    column = scale[:, np.newaxis]
    curvature, scatter = curvature / scale / column, scatter / scale / column
    held, spare = (np.pad(it[it.any(axis=1)], ((0, 0), (0, len(scale) - parameters))) / scale for it in (held, spare))
    values, firm, flat = _directions(curvature, held)
    for row in spare:
        if norm(row @ flat) > _LEAK * norm(row):
            values, firm, flat = _directions(curvature, held := np.vstack([held, row]))
    inverse, scatter = (firm / column) @ (firm / column).T, firm.T @ scatter @ firm
    if along and flat.size and len(values):
        basis = np.hstack([firm, flat / np.sqrt(RANK_TOLERANCE * values.max())])
        magnified = along(basis / column)
        values, firm, flat = _directions(magnified.curvature, np.empty((0, basis.shape[1])), _MAGNIFIED_TOLERANCE)
        firm, scatter, flat = basis @ firm, firm.T @ magnified.scatter @ firm, np.linalg.qr(basis @ flat)[0]
    (variances, axes), freedom = np.linalg.eigh(scatter), max(count - len(values), 1)
    # The fit absorbed Σ variances of the noise's energy, which the residuals therefore lack.
    absorbed = variances.sum() / energy * count / freedom if energy else 0.0
    factor = firm @ axes * np.sqrt(np.maximum(variances, 0) * (1 + absorbed)) / column
    flat = flat[:parameters] if count > len(values) else np.eye(parameters)
    return Covariance(factor[:parameters], flat, scale[:parameters], freedom), inverse


def _directions(curvature: Array, held: Array, tolerance: float = RANK_TOLERANCE) -> tuple[Array, Array, Array]:
    """Among the moves that change nothing held: the curvatures, moves of unit curvature, and those without any."""
    allowed = null_space(held / norm(held, axis=1, keepdims=True))
    values, vectors = np.linalg.eigh(allowed.T @ curvature @ allowed)
    firm = values > tolerance * values.max(initial=0.0)
    return values[firm], allowed @ vectors[:, firm] / np.sqrt(values[firm]), allowed @ vectors[:, ~firm]
