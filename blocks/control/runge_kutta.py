"""Single steps for dx/dt = f(x), each with an estimate of its error: explicit ones, and one for stiff equations.

`rates(p, x, u, out)` writes f. Matrices and the stages `k` lie row after row in flat arrays. A step finds f(x) in the
first row of `k`, and leaves f(new) in the last.
"""

import math

import numpy as np

from ..arrays import Array, Sample
from ..compiling import Function, generated, registers

STAGES = 13
_IMPLICIT_STAGES = 6


def _triangle(*rows: list[float]) -> Array:
    return np.array([row + [0.0] * (_IMPLICIT_STAGES - len(row)) for row in rows])


# Hairer and Wanner's Rosenbrock pair of orders 4 and 3, RODAS, which is L-stable.
_GAMMA = 0.25
_FIFTH = [1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895]
_IMPLICIT = _triangle(
    [],
    [1.544],
    [0.9466785280815826, 0.2557011698983284],
    [3.314825187068521, 2.896124015972201, 0.9986419139977817],
    _FIFTH,
    [*_FIFTH, 1],
)
_COUPLING = _triangle(
    [],
    [-5.6688],
    [-2.430093356833875, -0.2063599157091915],
    [-0.1073529058151375, -9.594562251023355, -20.47028614809616],
    [7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616],
    [8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054],
)


def _weighted(weights: Array, count: int, k: Array, n: int, i: int) -> float:
    """Entry i of the weighted sum of the first rows of k."""
    total = 0.0
    for j in range(count):
        total += weights[j] * k[j * n + i]
    return total


def _factorise(matrix: Array, pivots: Array) -> None:
    """Gaussian elimination with partial pivoting, in place."""
    n = len(pivots)
    for j in range(n):
        best = j
        for i in range(j + 1, n):
            if abs(matrix[i * n + j]) > abs(matrix[best * n + j]):
                best = i
        pivots[j] = best
        for c in range(j, n):
            matrix[j * n + c], matrix[best * n + c] = matrix[best * n + c], matrix[j * n + c]
        for i in range(j + 1, n):
            matrix[i * n + j] /= matrix[j * n + j]
            for c in range(j + 1, n):
                matrix[i * n + c] -= matrix[i * n + j] * matrix[j * n + c]


def _solve(matrix: Array, pivots: Array, b: Array) -> None:
    """b ← matrix⁻¹·b, after `_factorise`."""
    n = len(pivots)
    for j in range(n):
        best = int(pivots[j])
        b[j], b[best] = b[best], b[j]
        for i in range(j + 1, n):
            b[i] -= matrix[i * n + j] * b[j]
    for j in range(n - 1, -1, -1):
        b[j] /= matrix[j * n + j]
        for i in range(j):
            b[i] -= matrix[i * n + j] * b[j]


def fifth_order(rates: Function, n: int) -> Function:
    """Dormand and Prince's pair of orders 5 and 4. It takes most steps, so it is written out stage by stage."""
    from scipy.integrate import RK45

    def total(weights: Array) -> str:
        return " + ".join(f"h * {weight!r} * k[{j * n} + i]" for j, weight in enumerate(weights.tolist()) if weight)

    lines = ["def run(p, x, u, h, k, new, error):"]
    for stage, weights in enumerate([*RK45.A[1:], RK45.B], 1):
        lines.append(f"for i in range({n}): new[i] = x[i] + {total(weights)}")
        lines.append(f"rates(p, new, u, k[{stage * n}:])")
    lines.append(f"for i in range({n}): error[i], k[{(STAGES - 1) * n} + i] = {total(RK45.E)}, k[{stage * n} + i]")
    return generated("\n    ".join(lines), rates=rates)


def eighth_order(rates: Function, n: int) -> Function:
    """Their method of order 8. Its error is extrapolated from those of orders 5 and 3, as in Hairer's DOP853."""
    from scipy.integrate import DOP853

    tableau, errors = np.vstack([DOP853.A, DOP853.B]), np.vstack([DOP853.E5, DOP853.E3])

    def step(p: Array, x: Array, u: Sample, h: float, k: Array, new: Array, error: Array) -> None:
        for stage in range(1, STAGES):
            for i in range(n):
                new[i] = x[i] + h * _weighted(tableau[stage], stage, k, n, i)
            rates(p, new, u, k[stage * n :])
        for i in range(n):
            fifth, third = _weighted(errors[0], STAGES, k, n, i), _weighted(errors[1], STAGES, k, n, i)
            error[i] = h * fifth / math.sqrt(1 + 0.01 * (third / fifth) ** 2) if fifth else 0.0

    return step


def rosenbrock(rates: Function, n: int) -> Function:
    """The step for stiff equations, which takes J = ∂f/∂x.

    (I/(γh) − J)·kᵢ = f(x + Σ aᵢⱼ·kⱼ) + Σ cᵢⱼ·kⱼ/h
    """
    entries, last = n * n, STAGES - 1

    def step(p: Array, x: Array, u: Sample, h: float, k: Array, new: Array, error: Array, jacobian: Array) -> None:
        matrix, pivots, increments = registers(x, entries), registers(x, n), k[n:]
        for i in range(entries):
            matrix[i] = (1 / (_GAMMA * h) if i % (n + 1) == 0 else 0.0) - jacobian[i]
        _factorise(matrix, pivots)
        for stage in range(_IMPLICIT_STAGES):
            for i in range(n):
                new[i] = x[i] + _weighted(_IMPLICIT[stage], stage, increments, n, i)
            rates(p, new, u, error)
            for i in range(n):
                error[i] += _weighted(_COUPLING[stage], stage, increments, n, i) / h
            _solve(matrix, pivots, error)
            for i in range(n):
                increments[stage * n + i] = error[i]
        for i in range(n):
            new[i] += error[i]
        rates(p, new, u, k[last * n :])

    return step
