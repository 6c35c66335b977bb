"""Single steps for dx/dt = f(x), each with an estimate of its error: an explicit one, and one for stiff equations.

`rates(p, x, u, out)` writes f. Matrices and the stages `k` lie row after row in flat arrays, and the first row of `k`
holds f(x) on entry.
"""

import numpy as np

from ..arrays import Array, Sample
from ..compiling import Function, registers

STAGES = 7


def _triangle(*rows: list[float]) -> Array:
    return np.array([row + [0.0] * (STAGES - len(row)) for row in rows])


# Dormand and Prince's pair of orders 5 and 4.
_EXPLICIT = _triangle(
    [],
    [1 / 5],
    [3 / 40, 9 / 40],
    [44 / 45, -56 / 15, 32 / 9],
    [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
    [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
    [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
)
_EXPLICIT_ERROR = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])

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


def dormand_prince(rates: Function, n: int) -> Function:
    """The explicit step. It leaves f(new) in the last row of k."""

    def step(p: Array, x: Array, u: Sample, h: float, k: Array, new: Array, error: Array) -> None:
        for stage in range(1, STAGES):
            for i in range(n):
                new[i] = x[i] + h * _weighted(_EXPLICIT[stage], stage, k, n, i)
            rates(p, new, u, k[stage * n :])
        for i in range(n):
            error[i] = h * _weighted(_EXPLICIT_ERROR, STAGES, k, n, i)

    return step


def rosenbrock(rates: Function, n: int) -> Function:
    """The step for stiff equations, which takes J = ∂f/∂x. It too leaves f(new) in the last row of k.

    (I/(γh) − J)·kᵢ = f(x + Σ aᵢⱼ·kⱼ) + Σ cᵢⱼ·kⱼ/h
    """
    entries, last = n * n, STAGES - 1

    def step(p: Array, x: Array, u: Sample, h: float, k: Array, new: Array, error: Array, jacobian: Array) -> None:
        matrix, pivots, increments = registers(x, entries), registers(x, n), k[n:]
        for i in range(entries):
            matrix[i] = (1 / (_GAMMA * h) if i % (n + 1) == 0 else 0.0) - jacobian[i]
        _factorise(matrix, pivots)
        for stage in range(last):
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
