"""The error of a `Realisation` on records, as a problem for the least-squares engine."""

import math

import numpy as np

from ....blocks.arrays import Array
from ...core.least_squares import NormalEquations
from . import recursion
from .model import Realisation
from .training_set import TrainingSet

_CHUNK = 1024
_LANES = 8
"""Rows of sensitivities are padded to whole vector registers."""

_NUDGE = 1e-12
"""It bounds the sensitivity of a repeated pole."""

_STIFFNESS, _STIFFENING = 0.003, 8
"""At first a pole on the unit circle adds about 5 % to the squared error. A stiffer penalty stalls the fit."""


class RealisationProblem:
    """Σ|W·(y − ŷ)|² + ridge·|θ|² + a penalty on poles beyond `radius`. Each output has a whitener W.

    The matrix is that of `origin` plus spread·θ, so `spread` says which entries are free and how far each may be
    expected to move. The rest of θ moves the starting states.
    """

    def __init__(self, origin: Realisation, spread: Array, data: TrainingSet) -> None:
        self.origin, self.data = origin, data
        self.whiteners, self.ridge, self.radius = np.ones((origin.outputs, 1, 1)), 0.0, 1.0
        self.stiffness = _STIFFNESS
        rows, columns = np.nonzero(spread)
        # An output's own row reaches no state, so its sensitivities are just the signals.
        is_own = (rows >= origin.y.start) & (rows < origin.y.stop)
        order = np.argsort(is_own, kind="stable")
        entries = rows[order], columns[order]
        self._numbers = np.append(origin.matrix, origin.starts)
        self._free = np.append(np.ravel_multi_index(entries, spread.shape), np.arange(spread.size, len(self._numbers)))
        self._shared = np.array([rows[~is_own], columns[~is_own]], np.uint32)
        self._of_poles = np.flatnonzero(np.maximum(*entries) < origin.states)
        self._in_A = entries[0][self._of_poles], entries[1][self._of_poles]
        self._spread = np.concatenate([spread[entries], np.ones(origin.starts.size)])
        self.size = len(self._spread)
        self._moving = -(-(self._shared.shape[1] + origin.states) // _LANES) * _LANES
        self._carried = np.zeros((2, -(-origin.states // recursion.GROUP) * recursion.GROUP, self._moving))
        np.fill_diagonal(self._carried[0, : origin.states, self._shared.shape[1] :], 1.0)
        self._places = self._places_of_columns(entries[0])
        self._own = np.append(entries[1], 0)[self._places[0, :, self._moving :]].copy()

    def _places_of_columns(self, rows: Array) -> Array:
        """By record and output, the unknown that each column of sensitivities belongs to, or −1 for padding."""
        origin, count = self.origin, self._shared.shape[1]
        own = [np.flatnonzero(rows == row) for row in range(origin.y.start, origin.y.stop)]
        places = np.full((len(origin.starts), origin.outputs, self._moving + max(map(len, own))), -1)
        places[..., :count] = np.arange(count)
        places[..., count : count + origin.states] = np.arange(len(rows), self.size).reshape(len(places), 1, -1)
        for output, indices in enumerate(own):
            places[:, output, self._moving : self._moving + len(indices)] = indices
        return places

    def model(self, values: Array) -> Realisation:
        """The model at these values."""
        origin, numbers = self.origin, self._numbers.copy()
        numbers[self._free] += values * self._spread
        matrix, starts = numbers[: origin.matrix.size], numbers[origin.matrix.size :]
        shaped = matrix.reshape(origin.matrix.shape), starts.reshape(origin.starts.shape)
        return Realisation(*shaped, origin.inputs, origin.outputs, origin.is_direct)

    def stable_model(self, values: Array) -> Realisation:
        """The model with no pole outside the unit circle. If there was one, the penalty is stiffer from now on."""
        model = self.model(values)
        stable = model.stabilised()
        self.stiffness *= 1 if stable is model else _STIFFENING
        return stable

    def unsound(self, values: Array) -> list[int]:
        """None: refusing the steps that break stability stalls the fit, so they are penalised instead."""
        return []

    @np.errstate(all="ignore")
    def cost(self, values: Array) -> float:
        """The weighted sum of squares, with the prior and the penalty."""
        if not math.isfinite(size := values @ values):
            return np.inf
        model, data = self.model(values), self.data
        excess = self._pole_costs(model.pole_sizes)[0] if len(self._of_poles) else np.zeros(0)
        energy = recursion.energy(model.matrix, model.curves, model.starts, data.u, data.y, data.edges, self.whiteners)
        return float(energy + self.ridge * size + excess @ excess)

    @np.errstate(all="ignore")
    def linearised(self, values: Array) -> NormalEquations:
        """The normal equations at these values."""
        model, total = self.model(values), NormalEquations(self.size)
        for record in range(len(self.data.spans)):
            self._add_record(total, model, record)
        if len(self._of_poles):
            self._add(total, self._pole_penalty(model.A), self._of_poles)
        total.gram.flat[:: self.size + 1] += self.ridge
        total.moment -= self.ridge * values
        total.energy += self.ridge * float(values @ values)
        return total

    def _add_record(self, total: NormalEquations, model: Realisation, record: int) -> None:
        data, places = self.data, self._places[record]
        span, width = data.spans[record], places.shape[1] + 1
        histories = np.empty((model.outputs, self.whiteners.shape[1], width))
        sweep = recursion.Sweep(
            model.starts[record].copy(), self._carried.copy(), histories, np.zeros(model.outputs, int)
        )
        rows = np.empty((model.outputs, min(span.stop - span.start, _CHUNK), width))
        for first in range(span.start, span.stop, _CHUNK):
            chunk = slice(first, min(first + _CHUNK, span.stop))
            u, y = data.u[chunk], data.y[chunk]
            recursion.white_rows(model.matrix, model.curves, self._shared, self._own, self.whiteners, u, y, sweep, rows)
            for output, measured in enumerate(data.measured[chunk].T):
                self._add(total, rows[output, : np.count_nonzero(measured)], places[output])

    def _add(self, total: NormalEquations, rows: Array, places: Array) -> None:
        """Add residuals, each a row of its derivatives by the entries at these places, and then its value."""
        total.energy += recursion.scatter(rows.T @ rows, places, self._spread, total.gram, total.moment)

    def _pole_costs(self, sizes: Array) -> tuple[Array, Array]:
        """Each pole's residual, which rises smoothly from 0 about the radius, and its slope by the pole's size."""
        rate = 4 / max(1 - self.radius, 1 / self.data.samples)
        height, excess = math.sqrt(self.stiffness * self.data.y.size), rate * (sizes - self.radius)
        residuals = np.logaddexp(0.0, excess)
        return height * residuals, height * rate * np.exp(excess - residuals)

    def _pole_penalty(self, A: Array) -> Array:
        """The rows of those residuals, by ∂λ/∂Aᵢⱼ = leftᵢ*·rightⱼ / (leftᴴ·right)."""
        from scipy.linalg.lapack import zgeev

        (poles, left, right, _), (i, j) = zgeev(A), self._in_A
        residuals, slopes = self._pole_costs(np.abs(poles))
        left = (left * np.sign(poles)).conj() * (slopes / ((left.conj() * right).sum(axis=0) + _NUDGE))
        return np.concatenate([(left[i] * right[j]).real, -residuals[np.newaxis]]).T
