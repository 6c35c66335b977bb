"""The error of a `Realisation` on records, as a problem for the least-squares engine."""

from dataclasses import replace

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
"""It parts the eigenvectors of repeated poles."""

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
        self._entries = rows[order], columns[order]
        self._shared = np.array([rows[~is_own], columns[~is_own]], np.uint32)
        self._of_poles = np.flatnonzero(np.maximum(*self._entries) < origin.states)
        self._spread = np.concatenate([spread[self._entries], np.ones(origin.starts.size)])
        self.size = len(self._spread)
        self._moving = -(-(self._shared.shape[1] + origin.states) // _LANES) * _LANES
        self._places = self._places_of_columns()
        self._own = np.append(self._entries[1], 0)[self._places[0, :, self._moving :]].copy()

    def _places_of_columns(self) -> Array:
        """By record and output, the unknown that each column of sensitivities belongs to, or −1 for padding."""
        origin, count, rows = self.origin, self._shared.shape[1], self._entries[0]
        own = [np.flatnonzero(rows == row) for row in range(origin.y.start, origin.y.stop)]
        places = np.full((len(origin.starts), origin.outputs, self._moving + max(map(len, own))), -1)
        places[..., :count] = np.arange(count)
        places[..., count : count + origin.states] = np.arange(len(rows), self.size).reshape(len(places), 1, -1)
        for output, indices in enumerate(own):
            places[:, output, self._moving : self._moving + len(indices)] = indices
        return places

    def model(self, values: Array) -> Realisation:
        """The model at these values."""
        matrix, moves, count = self.origin.matrix.copy(), values * self._spread, len(self._entries[0])
        matrix[self._entries] += moves[:count]
        starts = self.origin.starts + moves[count:].reshape(self.origin.starts.shape)
        return replace(self.origin, matrix=matrix, starts=starts)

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
        model = self.model(values)
        if not np.isfinite(values).all():
            return np.inf
        excess = self._pole_costs(np.linalg.eigvals(model.A))[0] if len(self._of_poles) else np.zeros(0)
        white = self.data.whitened(self.data.errors(model), self.whiteners)
        return float(np.vdot(white, white) + self.ridge * (values @ values) + excess @ excess)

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
        data, places, n = self.data, self._places[record], model.states
        carried = np.zeros((2, -(-n // recursion.GROUP) * recursion.GROUP, self._moving))
        np.fill_diagonal(carried[0, :n, self._shared.shape[1] :], 1.0)
        span, width = data.spans[record], places.shape[1] + 1
        histories = np.empty((model.outputs, self.whiteners.shape[1], width))
        sweep = recursion.Sweep(model.starts[record].copy(), carried, histories, np.zeros(model.outputs, int))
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

    def _pole_costs(self, poles: Array) -> tuple[Array, Array]:
        """Each pole's residual, which rises smoothly from 0 about the radius, and its slope by the pole's size."""
        rate = 4 / max(1 - self.radius, 1 / self.data.samples)
        height, excess = np.sqrt(self.stiffness * self.data.y.size), rate * (np.abs(poles) - self.radius)
        residuals = np.logaddexp(0.0, excess)
        return height * residuals, height * rate * np.exp(excess - residuals)

    def _pole_penalty(self, A: Array) -> Array:
        """The rows of those residuals, by ∂λ/∂Aᵢⱼ = leftᵢ·rightⱼ."""
        poles, right = np.linalg.eig(A)
        residuals, slopes = self._pole_costs(poles)
        left, (i, j) = np.linalg.inv(right + _NUDGE * np.eye(len(A))).T, (it[self._of_poles] for it in self._entries)
        return np.vstack([(left[i] * right[j] * np.sign(poles).conj()).real * slopes, -residuals]).T
