"""From continuous time to discrete time, and back."""

from itertools import count
from typing import Any

import numpy as np

from ..arrays import Array, is_complex
from .realisation import Matrices, balancing

METHODS = ("zoh", "foh", "bilinear", "euler", "backward_diff", "impulse")


def discretised(system: Matrices, sample_time: float, method: str) -> Matrices:
    """As `scipy.signal.cont2discrete`, with the same states, but accurate in any units and for any spread of poles."""
    from scipy import signal

    units = balancing(system.A)
    A, B, C, D = system.rescaled(units)
    states, inputs = B.shape
    if method not in ("zoh", "foh", "impulse"):
        by_difference: Any = signal.cont2discrete
        return Matrices(*by_difference((A, B, C, D), sample_time, method)[:4]).rescaled(1 / units)
    if method == "impulse" and D.any():
        raise ValueError("the method 'impulse' needs a system with more poles than zeros; use 'zoh'")
    # The input and its slope are states too, and then one exponential gives the responses to a step and to a ramp.
    rates = np.eye(states + 2 * inputs, k=inputs, dtype=np.result_type(A, B))
    rates[:states] = sample_time * np.hstack([A, B, 0 * B])
    growth, step, ramp = np.hsplit(_exponential_less_one(rates, states)[:states], [states, states + inputs])
    if method == "zoh":
        B = step
    elif method == "foh":
        B, D = step + growth @ ramp, D + C @ ramp
    else:
        B, D = sample_time * (B + growth @ B), sample_time * C @ B
    return Matrices(growth, B, C, D).shifted(1).rescaled(1 / units)


def _exponential_less_one(M: Array, states: int) -> Array:
    """E = e^M − I, by Taylor's series for M/2ⁿ and then n times E ← 2E + E².

    `scipy.linalg.expm` squares e^M itself, in which a slow pole beside a fast one is lost to rounding. It is also
    accurate only beside the largest entry, and the small ones carry the zeros.
    """
    halvings = max(int(np.frexp(np.abs(M[:states, :states]).sum(axis=0).max())[1]) + 1, 0)
    E = term = M = M * 0.5**halvings
    for order in count(2):
        term = term @ M / order
        if np.array_equal(E, E := E + term, equal_nan=True):
            break
    for _ in range(halvings):
        E = 2 * E + E @ E
    return E


def continuous(system: Matrices, sample_time: float, method: str) -> Matrices:
    """The system that `discretised` turns into this one, by "zoh" or "bilinear"."""
    from scipy.linalg import logm

    if not len(system.A):
        return system
    system = system.shifted(-1)
    system = system.rescaled(balancing(system.A)).shifted(1)
    if method == "bilinear":
        A, B, C, D = system
        mean = np.linalg.inv(system.shifted(1).A / 2)
        return Matrices(
            mean @ system.shifted(-1).A / sample_time, mean @ B / sample_time, C @ mean, D - C @ mean @ B / 2
        )
    A, B, C, D = system
    states, inputs = B.shape
    size = np.abs(B).max() or 1.0
    held = np.vstack([np.hstack([A, B / size]), np.eye(inputs, states + inputs, states)])
    A, B = np.hsplit(logm(held)[:states] / sample_time, [states])
    if is_complex(A) and not is_complex(held):
        # A pole on the negative axis has no real logarithm. The real part of the response has two for it, at ±jπ.
        if not any(pole.imag == 0 and pole.real < 0 for pole in np.linalg.eigvals(system.A)):
            return Matrices(A.real, size * B.real, C, D)
        A, B = np.block([[A.real, -A.imag], [A.imag, A.real]]), np.vstack([B.real, B.imag])
        C = np.hstack([C, 0 * C])
    return Matrices(A, size * B, C, D)
