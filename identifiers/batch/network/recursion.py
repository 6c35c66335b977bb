"""The compiled recursions of a `Realisation` and of its sensitivities. `model.py` explains the matrix."""

import numpy as np

from ....blocks.arrays import Array
from ....blocks.compiling import summing_kernel

GROUP = 4
"""Sensitivities are combined this many rows at a time, so that each is loaded and stored less often."""


@summing_kernel
def run(matrix: Array, curves: int, state: Array, u: Array, signals: Array, y: Array) -> None:
    """Fill `signals` with [x, u, 1, w] and `y` with the outputs, a row a sample, and move `state` on."""
    n, m, p = len(state), u.shape[1], y.shape[1]
    first_w = n + m + 1
    for k in range(len(u)):
        for i in range(n):
            signals[k, i] = state[i]
        for i in range(m):
            signals[k, n + i] = u[k, i]
        signals[k, n + m] = 1.0
        for i in range(curves):
            z = 0.0
            for j in range(first_w):
                z += matrix[n + p + i, j] * signals[k, j]
            signals[k, first_w + i] = z / np.sqrt(1.0 + z * z)
        for i in range(n + p):
            total = 0.0
            for j in range(first_w + curves):
                total += matrix[i, j] * signals[k, j]
            if i < n:
                state[i] = total
            else:
                y[k, i - n] = total


@summing_kernel
def differentiate(matrix: Array, curves: int, signals: Array, entries: Array, carried: Array, jacobian: Array) -> None:
    """Forward sensitivities along the `signals` of a run: jacobian[i, k, q] = ∂yᵢ[k]/∂θ_q.

    θ holds the matrix's `entries` (a row of rows and a row of columns), then the starting state. carried[0] is
    ∂x/∂θ, padded to whole groups of rows, and moves on; carried[1] is working space.
    """
    p, size, count = len(jacobian), carried.shape[2], entries.shape[1]
    n, first_w = len(matrix) - p - curves, matrix.shape[1] - curves
    reach = np.zeros((n + p, size))  # how the row that holds θ_q enters x[k+1] and y
    for q in range(count):
        if entries[0, q] < n + p:
            reach[entries[0, q], q] = 1.0
        else:
            for i in range(n + p):
                reach[i, q] = matrix[i, first_w + entries[0, q] - n - p]
    slopes, direct, local = np.ones(len(matrix)), np.zeros(size), np.zeros(carried.shape[1])
    for k in range(len(signals)):
        now, then = carried[k % 2], carried[1 - k % 2]
        for c in range(curves):
            square = max(1.0 - signals[k, first_w + c] ** 2, 0.0)
            slopes[n + p + c] = square * np.sqrt(square)
        for q in range(count):
            direct[q] = slopes[entries[0, q]] * signals[k, entries[1, q]]
        for i in range(n + p):
            for j in range(n):  # this row of the model, linearised at this sample
                total = matrix[i, j]
                for c in range(curves):
                    total += matrix[i, first_w + c] * slopes[n + p + c] * matrix[n + p + c, j]
                local[j] = total
            new = then[i] if i < n else jacobian[i - n, k]
            for q in range(size):
                new[q] = reach[i, q] * direct[q]
            for j in range(0, n, GROUP):
                s0, s1, s2, s3 = local[j], local[j + 1], local[j + 2], local[j + 3]
                if s0 != 0.0 or s1 != 0.0 or s2 != 0.0 or s3 != 0.0:
                    for q in range(size):
                        new[q] += s0 * now[j, q] + s1 * now[j + 1, q] + s2 * now[j + 2, q] + s3 * now[j + 3, q]
    if len(signals) % 2:
        for i in range(n):
            for q in range(size):
                carried[0, i, q] = carried[1, i, q]


@summing_kernel
def whiten(table: Array, measured: Array, rows: Array, history: Array, known: int) -> int:
    """`Whitener.apply` in place, for a row a sample, with the measured ones moved to the front.

    `history` is a ring of the last rows, and the result says how many are `known` for the next chunk.
    """
    (length, size), kept = history.shape, 0
    for k in range(len(rows)):
        if measured[k]:
            past, newest = min(known, length - 1), known % length
            for q in range(size):
                history[newest, q] = rows[k, q]
            for q in range(size):
                rows[kept, q] = table[past, 0] * history[newest, q]
            for lag in range(1, past + 1):
                weight, earlier = table[past, lag], (known - lag) % length
                for q in range(size):
                    rows[kept, q] += weight * history[earlier, q]
        kept, known = (kept + 1, known + 1) if measured[k] else (kept, 0)
    return known
