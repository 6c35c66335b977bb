"""The compiled recursions of a `Realisation` and of its sensitivities. `model.py` explains the matrix.

Threads run side by side only inside a kernel, so each of these does as much of a fit's step as it can.
"""

from typing import NamedTuple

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
    for i in range(n):
        for q in range(size):
            last = carried[len(signals) % 2, i, q]
            carried[0, i, q] = 0.0 if abs(last) < 1e-100 else last  # denormal numbers are slow


@summing_kernel
def whiten(table: Array, y: Array, rows: Array, history: Array, known: int) -> int:
    """`Whitener.apply` in place, for a row a sample, with those at which y is measured moved to the front.

    `history` is a ring of the last rows, and the result says how many are `known` for the next chunk.
    """
    (length, size), kept = history.shape, 0
    for k in range(len(y)):
        is_measured = not np.isnan(y[k])
        if is_measured:
            past, newest = min(known, length - 1), known % length
            for q in range(size):
                history[newest, q] = rows[k, q]
            for q in range(size):
                rows[kept, q] = table[past, 0] * history[newest, q]
            for lag in range(1, past + 1):
                weight, earlier = table[past, lag], (known - lag) % length
                for q in range(size):
                    rows[kept, q] += weight * history[earlier, q]
        kept, known = (kept + 1, known + 1) if is_measured else (kept, 0)
    return known


@summing_kernel
def errors(matrix: Array, curves: int, states: Array, u: Array, y: Array, edges: Array) -> Array:
    """y − ŷ, and 0 in the gaps, for records that lie between the `edges` and start in these `states`."""
    signals, misses, states = np.empty((len(u), matrix.shape[1])), np.empty(y.shape), states.copy()
    for record in range(len(states)):
        first, stop = edges[record], edges[record + 1]
        run(matrix, curves, states[record], u[first:stop], signals[first:stop], misses[first:stop])
    for k in range(len(y)):
        for i in range(y.shape[1]):
            misses[k, i] = 0.0 if np.isnan(y[k, i]) else y[k, i] - misses[k, i]
    return misses


@summing_kernel
def whitened(tables: Array, misses: Array, y: Array, edges: Array) -> Array:
    """Those errors, each through its output's table."""
    white, history = np.zeros(y.shape), np.empty((tables.shape[1], 1))
    for record in range(len(edges) - 1):
        first, stop = edges[record], edges[record + 1]
        for i in range(y.shape[1]):
            rows, kept = misses[first:stop, i : i + 1].copy(), 0
            whiten(tables[i], y[first:stop, i], rows, history, 0)
            for k in range(first, stop):
                if not np.isnan(y[k, i]):
                    white[k, i], kept = rows[kept, 0], kept + 1
    return white


@summing_kernel
def energy(matrix: Array, curves: int, states: Array, u: Array, y: Array, edges: Array, tables: Array) -> float:
    """The sum of their squares."""
    total = 0.0
    for error in whitened(tables, errors(matrix, curves, states, u, y, edges), y, edges).flat:
        total += error * error
    return total


class Sweep(NamedTuple):
    """What goes on from one chunk of a record to the next."""

    state: Array
    carried: Array
    """As for `differentiate`."""
    histories: Array
    known: Array
    """For each output, as for `whiten`."""


@summing_kernel
def white_rows(
    matrix: Array, curves: int, entries: Array, own: Array, tables: Array, u: Array, y: Array, sweep: Sweep, rows: Array
) -> None:
    """For each output of a chunk, the whitened rows [∂ŷ/∂θ, the signals in its `own` columns, y − ŷ]."""
    signals, predicted = np.empty((len(u), matrix.shape[1])), np.empty(y.shape)
    run(matrix, curves, sweep.state, u, signals, predicted)
    differentiate(matrix, curves, signals, entries, sweep.carried, rows)
    for i in range(y.shape[1]):
        for k in range(len(u)):
            for q in range(own.shape[1]):
                rows[i, k, sweep.carried.shape[2] + q] = signals[k, own[i, q]]
            rows[i, k, -1] = y[k, i] - predicted[k, i]
        sweep.known[i] = whiten(tables[i], y[:, i], rows[i], sweep.histories[i], sweep.known[i])


@summing_kernel
def scatter(products: Array, places: Array, spread: Array, gram: Array, moment: Array) -> float:
    """Add such rows' products to the normal equations, and return the error's energy. A place of −1 is padding."""
    for a, i in enumerate(places):
        if i >= 0:
            moment[i] += spread[i] * products[a, -1]
            for b, j in enumerate(places):
                if j >= 0:
                    gram[i, j] += spread[i] * spread[j] * products[a, b]
    return float(products[-1, -1])
