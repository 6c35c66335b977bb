"""The one least-squares engine: normal equations, and Levenberg-Marquardt on top of them."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from ...blocks.arrays import Array

RANK_TOLERANCE = 1e-13

_LEAST_DAMPING, _MOST_DAMPING, _MOST_RESTRAINT = 1e-14, 1e12, 1e30
"""Beyond these, rounding hides the damping, or the step."""

_TRUSTED, _BOLDER = 0.5, 1.2
"""A cost is cheaper than a linearisation. So after a step that gains this share of its promise, one with less
damping is tried, if that promises so many times as much."""

_FUTILE, _PATIENCE, _LEFT = 1e-3, 4, 3
"""A fit ends if a failed step's successor promises this share of the tolerance, after so many steps that gain less
than the tolerance, or after one if a full Gauss-Newton step promises only so many times that."""


class NormalEquations:
    """JᴴJ, Jᴴe and eᴴe for the problem min ‖e − J·x‖², summed chunk by chunk so that J is never held."""

    def __init__(self, size: int, dtype: type = float) -> None:
        self.gram: Array = np.zeros((size, size), dtype)
        self.moment: Array = np.zeros(size, dtype)
        self.energy = 0.0
        self.samples = 0

    def add(self, rows: Array, target: Array, gaps: bool = True) -> None:
        """Add samples, with a row of `rows` for each unknown. With `gaps`, those whose target is NaN are left out."""
        if gaps and (missing := np.isnan(target)).any():
            rows, target = rows.compress(~missing, axis=1), target[~missing]
        conjugate = rows.conj() if np.iscomplexobj(rows) else rows
        self.gram += conjugate @ rows.T
        self.moment += conjugate @ target
        self.energy += float(np.vdot(target, target).real)
        self.samples += len(target)

    def solve(self, penalty: Array | float = 0.0) -> Array:
        """The x that minimises ‖e − J·x‖² + xᴴ·penalty·x. Directions that nothing determines are left at 0."""
        solution: Array = pseudo_inverse(self.gram + penalty)[0] @ self.moment
        return solution

    def solve_with_ridge(self, ridge: float = 1e-10) -> Array:
        """Nearly the same, and quicker: each unknown is shrunk by this share of its regressor's energy."""
        return np.linalg.solve(_with_ridge(self.gram, ridge), self.moment)

    def projected(self, onto: Array) -> "NormalEquations":
        """The equations in z, where x = onto·z."""
        part = NormalEquations(0)
        part.gram, part.moment = onto.conj().T @ self.gram @ onto, onto.conj().T @ self.moment
        part.energy, part.samples = self.energy, self.samples
        return part

    def cost(self, x: Array) -> float:
        """‖e − J·x‖², down to the rounding of eᴴe."""
        cost = self.energy + np.vdot(x, self.gram @ x - 2 * self.moment).real
        return max(float(cost), 1e-15 * self.energy)

    def nested_costs(self, order: Array) -> Array:
        """The least cost with only the first 1, 2, … of the unknowns, taken in this order."""
        factor = np.linalg.cholesky(_with_ridge(self.gram[np.ix_(order, order)], 1e-9))
        explained = np.cumsum(np.abs(np.linalg.solve(factor, self.moment[order])) ** 2)
        return np.asarray(np.maximum(self.energy - explained, 1e-12 * self.energy))


def _with_ridge(gram: Array, ridge: float) -> Array:
    return np.asarray(gram + np.diag(ridge * gram.diagonal() + (gram.diagonal() == 0)))


def null_space(rows: Array, tolerance: float = 1e-9) -> Array:
    """An orthonormal basis, in columns, of the directions in which the rows are smaller than `tolerance`."""
    _, sizes, basis = np.linalg.svd(rows)
    return np.asarray(basis[np.count_nonzero(sizes > tolerance) :].T)


def pseudo_inverse(gram: Array) -> tuple[Array, int]:
    """The inverse of a Gram matrix over the directions that it determines, in any units, and their number."""
    scale = np.sqrt(np.abs(gram.diagonal()))
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(gram / scale / scale[:, np.newaxis])
    kept = values > RANK_TOLERANCE * values.max(initial=0.0)
    basis = vectors[:, kept] / scale[:, np.newaxis]
    return (basis / values[kept]) @ basis.conj().T, int(kept.sum())


class Problem(Protocol):
    """A sum of squared residuals e(x) = y − ŷ(x), with J = ∂ŷ/∂x."""

    def cost(self, values: Array) -> float:
        """eᵀe, which may be NaN or infinite."""

    def linearised(self, values: Array) -> NormalEquations:
        """JᵀJ, Jᵀe and eᵀe."""

    def unsound(self, values: Array) -> list[int]:
        """The unknowns whose values are not allowed, such as those of an unstable filter."""


class Solution(NamedTuple):
    """Where `minimise` stopped, and why. `equations` are from the last point that it linearised."""

    values: Array
    cost: float
    equations: NormalEquations
    iterations: int
    converged: bool
    reason: str
    damping: float


def minimise(
    problem: Problem,
    start: Array,
    iterations: int = 200,
    tolerance: float = 1e-8,
    bounds: tuple[Array, Array] | None = None,
    damping: float = 1e-3,
    floor: float = 0.0,
    scaled: bool = False,
) -> Solution:
    """Levenberg-Marquardt: x ← x + (JᵀJ + λ·diag JᵀJ)⁻¹·Jᵀe, with λ adapted as by Nielsen (1999).

    It stops when steps lower the cost by less than `tolerance` of it, or the cost is below `floor`. An unknown
    that presses on one of its `bounds` is left out of the step. A step to unsound values adds damping to the
    unknowns at fault alone, so that the others still converge. If the unknowns are `scaled` alike already, all
    are damped alike, so that those with little effect do not take long steps.
    """
    values = start if bounds is None else np.clip(start, *bounds)
    scale, restraint = np.zeros(len(values)), np.zeros(len(values))
    idle = 0

    def stop(converged: bool, reason: str) -> Solution:
        if restraint.max(initial=0) > 1:
            reason += ", held at the edge of stability or of a block's valid range"
        return Solution(values, cost, equations, iteration, converged, reason, damping)

    def moved(step: Array) -> Array:
        return np.asarray(values + step * weight if bounds is None else np.clip(values + step * weight, *bounds))

    iteration = 0
    while iteration < iterations:
        iteration += 1
        equations = problem.linearised(values)
        cost = equations.energy
        powers = equations.gram.diagonal()
        if not math.isfinite(cost + float(powers.max(initial=0.0)) * len(powers)):
            return stop(False, "the output or its derivatives are not finite")
        scale, movable = np.maximum(0.7 * scale, np.sqrt(powers)), powers > 0
        if scaled:
            scale[:] = np.sort(scale)[len(scale) // 2] or scale.max()
        if bounds is not None:
            movable &= np.where(equations.moment > 0, values < bounds[1], values > bounds[0])
        if cost <= floor or not movable.any():
            return stop(True, "the fit is exact" if cost <= floor else "no free parameter can improve the fit")
        weight = np.divide(1, scale, out=np.zeros(len(scale)), where=movable)
        gram, moment = equations.gram * weight * weight[:, np.newaxis], equations.moment * weight
        growth = 2.0
        while True:
            step = _damped(gram, moment, damping + restraint)
            trial = moved(step)
            promised = float(step @ (2 * moment - gram @ step))
            if (promised <= _FUTILE * tolerance * cost and growth > 2) or damping + restraint.min() > _MOST_DAMPING:
                return stop(True, "no step lowers the cost")
            if unsound := problem.unsound(trial):
                restraint[unsound] = 4 * restraint[unsound] + max(damping, 1e-8)
                if restraint.max() > _MOST_RESTRAINT:
                    return stop(True, "no step lowers the cost")
            elif (gain := cost - problem.cost(trial)) > 0:
                break
            else:
                damping, growth = max(damping * growth, 1e-12), 2 * growth
        while growth == 2 and gain > _TRUSTED * promised and damping > RANK_TOLERANCE:
            step = _damped(gram, moment, damping / 16 + restraint)
            bolder, hoped = moved(step), float(step @ (2 * moment - gram @ step))
            if hoped < _BOLDER * promised or problem.unsound(bolder):
                break
            if not (more := cost - problem.cost(bolder)) > gain:
                break
            trial, gain, promised, damping = bolder, more, hoped, damping / 16
        values, cost = trial, cost - gain
        damping = max(damping * max(0.1, 1 - (2 * min(gain / max(promised, 1e-300), 1) - 1) ** 3), _LEAST_DAMPING)
        idle = idle + 1 if gain <= tolerance * cost else 0
        if idle >= _PATIENCE or (idle and _damped(gram, moment, 1e-9 + restraint) @ moment <= _LEFT * tolerance * cost):
            return stop(True, f"the cost fell by less than {tolerance:g} of itself")
        restraint /= 4
    return stop(False, f"it reached the limit of {iterations} iterations")


def _damped(gram: Array, moment: Array, damping: Array) -> Array:
    """(gram + diag damping)⁻¹·moment. Of NumPy's and SciPy's solvers, only this one lets other threads run."""
    from scipy.linalg.lapack import dpotrs

    damped = gram.copy()
    damped.flat[:: len(gram) + 1] += damping
    try:
        return np.asarray(dpotrs(np.linalg.cholesky(damped).T, moment)[0])
    except np.linalg.LinAlgError:  # singular, with damping below the rounding
        return _damped(gram, moment, 10 * damping + 1e-14)
