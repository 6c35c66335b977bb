"""The covariance of least-squares estimates under the noise that a `NoiseModel` describes.

cov = H⁻¹·M·H⁻¹, where H = JᵀJ is the curvature of the cost and M = cov(Jᵀe) is the scatter of its gradient
(Ljung, System Identification, 1999, chapter 9). A penalty counts as prior knowledge, and adds to both.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from ...blocks.arrays import Array, is_complex
from ..core.least_squares import RANK_TOLERANCE, null_space
from ..core.objective import Objective, Weighted
from ..core.whitening import Whitener
from .noise import NoiseModel, SlowNoise

_LEAK = 1e-4
"""A quantity is undetermined if more than this share of its gradient lies where the cost is flat."""

_MAGNIFIED_TOLERANCE = 1e-10
_RINGING = 256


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
        return bool(((values > 0.1 * RANK_TOLERANCE) & (values < 1e-9)).any())


def information(
    objective: Objective, values: Array, noises: Sequence[NoiseModel], basis: Array | None = None
) -> Information:
    """H and M at the minimum, given each output's weighted noise; for moves along `basis`, if that is given.

    Each weighted residual is modelled as e = s·G·w + G·d, and the outputs' w may be correlated. Then M is
    Σ E[wₐ·w̄ᵦ]·⟨Gᵦ·sₐ·Jₐ, Gₐ·sᵦ·Jᵦ⟩ over pairs of outputs, and what d adds. Complex noise is taken to be circular.
    """
    colours, couplings = [noise.colour for noise in noises], _couplings([noise.white for noise in noises])
    dtype = noises[0].white.dtype
    halves = 1 + is_complex(noises[0].white)
    moves = np.eye(objective.size) if basis is None else basis
    curvature, scatter = np.zeros((2, moves.shape[1], moves.shape[1]))
    moment = np.zeros(moves.shape[1])
    slow = [SlowNoise(objective.records.samples, len(moment), dtype) for _ in noises]
    for places, chunks in objective.weighted(values):
        if basis is not None:
            places, chunks = [np.arange(len(moment))] * len(places), _along(basis, places, chunks)
        pasts: dict[tuple[int, int], Array] = {}
        error_pasts: list[Any] = [None] * len(noises)
        for outputs, is_silence in _rung_out(chunks, dtype):
            rows = [it.rows for it in outputs]
            grams = [_inner(own, own) for own in rows]
            for i, (place, noise) in enumerate(zip(places, noises, strict=True) if not is_silence else ()):
                _, error, predicted = outputs[i]
                curvature[np.ix_(place, place)] += grams[i]
                moment[place] += _inner(rows[i], error[np.newaxis])[:, 0]
                white, error_pasts[i] = noise.colour.apply(error[np.newaxis], error == 0, error_pasts[i])
                slow[i].add(white[0], rows[i], place)
                if noise.spread:
                    rows[i] = rows[i] * noise.spread(predicted)
                    grams[i] = _inner(rows[i], rows[i])
            for (a, b), coupling in couplings.items():
                if a == b and not colours[a].order:
                    term = grams[a] / colours[a].weight ** 2 / 2
                else:
                    left = _coloured(colours[b], rows[a], pasts, (a, b))
                    right = left if a == b else coupling * _coloured(colours[a], rows[b], pasts, (b, a))
                    term = _inner(left, right) / (1 + (a == b))
                scatter[np.ix_(places[a], places[b])] += term / halves
    scatter = scatter + scatter.T
    for factor in map(SlowNoise.factor, slow, colours):
        scatter += _inner(factor, factor) / halves
    counts = sum(record.measured(objective.skip) for record in objective.records)
    energy = float(np.dot(counts, [noise.variance for noise in noises]))
    count = halves * objective.counted()
    if objective.penalty:
        size = len(objective.penalty.centre)
        pull = moves[:size].T @ objective.penalty.matrix
        curvature += pull @ moves[:size]
        scatter += pull @ moves[:size] * energy / count
        moment -= pull @ (values[:size] - objective.penalty.centre)
    return Information(curvature, scatter, moment, count, energy)


def _along(basis: Array, places: list[Array], chunks: Iterator[list[Weighted]]) -> Iterator[list[Weighted]]:
    for outputs in chunks:
        yield [it._replace(rows=basis[place].T @ it.rows) for it, place in zip(outputs, places, strict=True)]


def _couplings(white: Sequence[Array]) -> dict[tuple[int, int], Any]:
    """E[wₐ·w̄ᵦ] for a ≤ b, where it is clearly not 0."""
    found = {}
    for a, b in combinations_with_replacement(range(len(white)), 2):
        products = white[a] * white[b].conj()
        products = products[~np.isnan(products)]
        if a == b or abs(products.sum()) > 2 * np.sqrt(len(products)):
            found[a, b] = 1.0 if a == b else products.mean()
    return found


def _rung_out(chunks: Iterator[list[Weighted]], dtype: Any) -> Iterator[tuple[list[Weighted], bool]]:
    """A record's chunks, and then silence in which the noise's filter rings out."""
    outputs: list[Weighted] = []
    for outputs in chunks:
        yield outputs, False
    if outputs:
        silence = np.zeros(_RINGING, dtype)
        yield [Weighted(np.zeros((len(it.rows), _RINGING), dtype), silence, silence) for it in outputs], True


def _coloured(colour: Whitener, rows: Array, pasts: dict[tuple[int, int], Array], key: tuple[int, int]) -> Array:
    from scipy.signal import lfilter

    if not (colour.order and len(rows)):
        return np.asarray(rows / colour.table[-1, 0])
    past = pasts.get(key, np.zeros((len(rows), colour.order)))
    coloured, pasts[key] = lfilter([1.0], colour.table[-1], rows, zi=past)
    return np.asarray(coloured)


def _inner(left: Array, right: Array) -> Array:
    """Re⟨left[i], right[j]⟩."""
    if is_complex(left) or is_complex(right):
        left, right = (np.ascontiguousarray(side, complex).view(float) for side in (left, right))
    return np.asarray(left @ right.T)


class Covariance:
    """The covariance of the parameters, with the starting states integrated out.

    Each row of `held` is the gradient of a quantity that a convention fixes. A row of `spare` is held as well
    if the cost is flat along it. Forming H squares the condition of J, so the weak directions of a filter of high
    order drown in its rounding. `along` gives the information again for a basis in which they are magnified.
    """

    def __init__(
        self, information: Information, held: Array, spare: Array, along: Callable[[Array], Information] | None = None
    ) -> None:
        curvature, scatter, _, count, energy = information
        parameters = held.shape[1]
        scale = np.sqrt(curvature.diagonal())
        scale[scale == 0] = scale[scale > 0].min() if scale.any() else 1.0
        curvature, scatter = (matrix / scale / scale[:, np.newaxis] for matrix in (curvature, scatter))
        held, spare = (_unit_rows(np.pad(c, ((0, 0), (0, len(scale) - parameters))) / scale) for c in (held, spare))
        values, firm, flat = _directions(curvature, held)
        for row in spare:
            if np.linalg.norm(row @ flat) > _LEAK:
                held = np.vstack([held, row])
                values, firm, flat = _directions(curvature, held)
        whitened = firm / np.sqrt(values)
        self.inverse: Array = (whitened / scale[:, np.newaxis]) @ (whitened / scale[:, np.newaxis]).T
        """H⁻¹, over the moves that are allowed and determined."""
        scatter = whitened.T @ scatter @ whitened
        if along and flat.size and len(values):
            basis = np.hstack([whitened, flat / np.sqrt(RANK_TOLERANCE * values.max())])
            magnified = along(basis / scale[:, np.newaxis])
            values, firm, flat = _directions(magnified.curvature, np.empty((0, basis.shape[1])), _MAGNIFIED_TOLERANCE)
            firm = firm / np.sqrt(values)
            whitened, scatter, flat = basis @ firm, firm.T @ magnified.scatter @ firm, np.linalg.qr(basis @ flat)[0]
        variances, axes = np.linalg.eigh(scatter)
        self.freedom = max(count - len(values), 1)
        """The residuals' degrees of freedom."""
        # The fit absorbed Σ variances of the noise's energy, which the residuals therefore lack.
        absorbed = variances.sum() / energy * count / self.freedom if energy else 0.0
        spread = np.sqrt(np.maximum(variances, 0) * (1 + absorbed))
        self._scale = scale[:parameters]
        self.factor: Array = (whitened @ axes * spread / scale[:, np.newaxis])[:parameters]
        """F, with F·Fᵀ the covariance along the directions that the records determine."""
        self._flat = flat[:parameters] if count > len(values) else np.eye(parameters)

    def widened(self, errors: Array) -> "Covariance":
        """With errors·errorsᵀ added. Rows beyond the parameters' are those of further parameters."""
        twin, more = copy.copy(self), (0, len(errors) - len(self._scale))
        twin._scale = np.pad(self._scale, more, constant_values=np.inf)
        twin._flat = np.pad(self._flat, (more, (0, 0)))
        twin.factor = np.hstack([np.pad(self.factor, (more, (0, 0))), errors])
        return twin

    def deviations(self, columns: Any, gradients: Array) -> Array:
        """The standard deviations of quantities whose derivatives by parameter `columns[i]` are `gradients[i]`."""
        scaled = gradients.T / self._scale[columns]
        leaks = _row_norms(scaled @ self._flat[columns]) > _LEAK * _row_norms(scaled)
        return np.where(leaks, np.inf, _row_norms(gradients.T @ self.factor[columns]))

    def standard_errors(self) -> Array:
        """The standard deviation of each parameter."""
        return np.where(_row_norms(self._flat) > _LEAK, np.inf, _row_norms(self.factor))


def _row_norms(matrix: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", matrix, matrix)))


def _unit_rows(matrix: Array) -> Array:
    norms = _row_norms(matrix)
    return np.asarray(matrix[norms > 0] / norms[norms > 0, np.newaxis])


def _directions(curvature: Array, held: Array, tolerance: float = RANK_TOLERANCE) -> tuple[Array, Array, Array]:
    """Among the moves that change nothing held: the curvatures, their directions, and the directions without any."""
    allowed = null_space(held)
    values, vectors = np.linalg.eigh(allowed.T @ curvature @ allowed)
    firm = values > tolerance * values.max(initial=0.0)
    return values[firm], allowed @ vectors[:, firm], allowed @ vectors[:, ~firm]
