"""The error of a `Realisation` on records, as a problem for the least-squares engine."""

from dataclasses import replace

import numpy as np

from ....blocks.arrays import Array
from ...core.least_squares import NormalEquations
from ...core.whitening import Whitener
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
        self.whiteners, self.ridge, self.radius = [Whitener.white(1.0)] * origin.outputs, 0.0, 1.0
        self.stiffness = _STIFFNESS
        rows, columns = np.nonzero(spread)
        # An output's own row reaches no state, so its sensitivities are just the signals.
        is_own = (rows >= origin.y.start) & (rows < origin.y.stop)
        order = np.argsort(is_own, kind="stable")
        self._entries = rows[order], columns[order]
        self._shared = np.array([rows[~is_own], columns[~is_own]], np.uint32)
        self._own = [np.flatnonzero(rows[order] == row) for row in np.r_[origin.y]]
        self._of_poles = np.flatnonzero(np.maximum(*self._entries) < origin.states)
        self._spread = np.concatenate([spread[self._entries], np.ones(origin.starts.size)])
        self.size = len(self._spread)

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
        total.gram *= np.outer(self._spread, self._spread)
        total.moment *= self._spread
        total.gram.flat[:: self.size + 1] += self.ridge
        total.moment -= self.ridge * values
        total.energy += self.ridge * float(values @ values)
        if len(self._of_poles):
            total.add(*self._pole_penalty(model.A), gaps=False)
        return total

    def _add_record(self, total: NormalEquations, model: Realisation, record: int) -> None:
        span, n, count = self.data.spans[record], model.states, self._shared.shape[1]
        signals, predicted = model.run(self.data.u[span], model.starts[record])
        errors, measured = self.data.y[span] - predicted, self.data.measured[span].T.copy()
        moving = -(-(count + n) // _LANES) * _LANES
        carried = np.zeros((2, -(-n // recursion.GROUP) * recursion.GROUP, moving))
        carried[0, :n, count : count + n] = np.eye(n)
        width = moving + max(map(len, self._own)) + 1  # the last column takes the error, to be whitened alike
        jacobian = np.empty((model.outputs, min(len(signals), _CHUNK), width))
        grams = np.zeros((model.outputs, width, width))
        histories, known = [np.empty((it.order + 1, width)) for it in self.whiteners], [0] * model.outputs
        for first in range(0, len(signals), _CHUNK):
            chunk = slice(first, first + _CHUNK)
            recursion.differentiate(model.matrix, model.curves, signals[chunk], self._shared, carried, jacobian)
            carried[np.abs(carried) < 1e-100] = 0.0  # denormal numbers are slow
            for i, (own, whitener) in enumerate(zip(self._own, self.whiteners, strict=True)):
                rows = jacobian[i, : len(errors[chunk])]
                rows[:, moving : moving + len(own)] = signals[chunk, self._entries[1][own]]
                rows[:, moving + len(own) :] = errors[chunk, i, np.newaxis]
                known[i] = recursion.whiten(whitener.table, measured[i, chunk], rows, histories[i], known[i])
                rows = rows[: np.count_nonzero(measured[i, chunk])]
                grams[i] += rows.T @ rows
        first_state = len(self._entries[0]) + record * n
        for gram, own in zip(grams, self._own, strict=True):
            pieces = [(0, 0, count), (count, first_state, n), (moving, own[0] if len(own) else 0, len(own))]
            places = [(slice(a, a + length), slice(b, b + length)) for a, b, length in pieces]
            for source, target in places:
                total.moment[target] += gram[source, -1]
                for other_source, other_target in places:
                    total.gram[target, other_target] += gram[source, other_source]
            total.energy += gram[-1, -1]

    def _pole_costs(self, poles: Array) -> tuple[Array, Array]:
        """Each pole's residual, which rises smoothly from 0 about the radius, and its slope by the pole's size."""
        rate = 4 / max(1 - self.radius, 1 / self.data.samples)
        height, excess = np.sqrt(self.stiffness * self.data.y.size), rate * (np.abs(poles) - self.radius)
        residuals = np.logaddexp(0.0, excess)
        return height * residuals, height * rate * np.exp(excess - residuals)

    def _pole_penalty(self, A: Array) -> tuple[Array, Array]:
        """Rows and targets for those residuals, by ∂λ/∂Aᵢⱼ = leftᵢ·rightⱼ."""
        poles, right = np.linalg.eig(A)
        residuals, slopes = self._pole_costs(poles)
        i, j = (index[self._of_poles] for index in self._entries)
        rows = np.zeros((self.size, len(poles)))
        rows[self._of_poles] = (
            np.linalg.inv(right + _NUDGE * np.eye(len(A))).T[i] * right[j] * np.sign(poles).conj()
        ).real * slopes
        return rows * self._spread[:, np.newaxis], -residuals
