"""Blocks from SciPy and python-control systems."""

from functools import reduce
from operator import mul
from typing import Any

import numpy as np

from ..arrays import Array
from ..block import Block
from ..settings import one_of, real
from .arithmetic import Gain
from .iir import IIR
from .state_space import StateSpace

_POLYNOMIAL_ORDER = 4
"""A discretised system of higher order stays in state-space form, since its polynomials would lose its poles."""


def is_system(value: object) -> bool:
    """Whether `value` looks like a linear system of SciPy or python-control."""
    return hasattr(value, "dt") and hasattr(value, "poles")


def from_system(system: Any, sample_rate: float | None = None, method: str = "zoh") -> Block:
    """The block for a linear system of SciPy or python-control, whose polynomials are in powers of z or s.

    A continuous-time system is discretised at `sample_rate` by `scipy.signal.cont2discrete`, with its
    `method`. The result is an `IIR` or a `StateSpace`.
    """
    from scipy import signal

    if not is_system(system):
        raise ValueError(f"system must be a linear system of SciPy or python-control, but got {system!r}")
    one_of(method, "method", ("zoh", "foh", "bilinear", "euler", "backward_diff", "impulse"))
    rate = None if sample_rate is None else real(sample_rate, "sample_rate", above=0)
    if system.dt:
        if rate is not None and system.dt is not True and not np.isclose(system.dt * rate, 1):
            raise ValueError(f"the system is sampled at {1 / system.dt:g}, but the sample rate is {rate:g}")
        return _discrete(system)
    matrices = _matrices(system)
    if not matrices[0].size:
        return _state_space(*matrices)
    if rate is None:
        raise ValueError("the system is in continuous time: give a sample_rate at which to discretise it")
    discretise: Any = signal.cont2discrete
    with np.errstate(all="ignore"):
        A, B, C, D = discretise(matrices, 1 / rate, method)[:4]
    if not np.isfinite(A).all():
        raise ValueError(f"the system overflows within one sample at the sample_rate {rate:g}; sample it faster")
    if hasattr(system, "A") or D.size > 1 or len(A) > _POLYNOMIAL_ORDER:
        return StateSpace(A, B, C, D)
    a = np.poly(A)
    return IIR(np.convolve(a, StateSpace(A, B, C, D).impulse_response(len(a)))[: len(a)], a)


def _discrete(system: Any) -> Block:
    if hasattr(system, "gain"):
        delay = _relative_degree(system.zeros, system.poles)
        return IIR.from_zpk(system.zeros, system.poles, system.gain, delay)
    if hasattr(system, "A") or len(entries := _entries(system)) * len(entries[0]) > 1:
        return _state_space(*_matrices(system))
    b, a = entries[0][0]
    return IIR(np.pad(b, (_relative_degree(b, a), 0)), a)


def _relative_degree(numerator: Array, denominator: Array) -> int:
    if len(numerator) > len(denominator):
        raise ValueError("the system has more zeros than poles, so it is not causal; add poles or a delay")
    return len(denominator) - len(numerator)


def _entries(system: Any) -> list[list[tuple[Array, Array]]]:
    """Numerator and denominator for each output and input of a transfer function."""
    if isinstance(system.den, np.ndarray) and system.den.dtype != object:  # SciPy: one input, one denominator
        return [[(numerator, system.den)] for numerator in np.atleast_2d(system.num)]
    return [list(zip(*row, strict=True)) for row in zip(system.num, system.den, strict=True)]


def _companion(b: Array, a: Array) -> tuple[Array, ...]:
    """`scipy.signal.tf2ss`, which would drop small coefficients, given a numerator of unit size."""
    from scipy.signal import tf2ss

    b = np.trim_zeros(b, "f") if b.any() else b[:1]
    _relative_degree(b, a)
    if len(a) == 1 or not b.any():
        return np.zeros((0, 0)), np.zeros((0, 1)), np.zeros((1, 0)), np.array([b / a[0]])
    A, B, C, D = tf2ss(b / b[0], a / a[0])
    return A, B, C * b[0] / a[0], D * b[0] / a[0]


def _matrices(system: Any) -> tuple[Array, ...]:
    from scipy import linalg, signal

    if hasattr(system, "A"):
        return system.A, system.B, system.C, system.D
    if hasattr(system, "gain") and len(system.poles):
        _relative_degree(system.zeros, system.poles)
        sections = signal.zpk2sos(system.zeros, system.poles, 1.0, analog=True)
        whole = reduce(mul, (signal.StateSpace(*_companion(row[:3], np.trim_zeros(row[3:], "f"))) for row in sections))
        return whole.A, whole.B, whole.C * system.gain, whole.D * system.gain
    entries = _entries(system.to_tf() if hasattr(system, "gain") else system)
    pieces = [_companion(*entry) for row in entries for entry in row]
    A, B, C, D = (linalg.block_diag(*matrices) for matrices in zip(*pieces, strict=True))
    fan_out = np.tile(np.eye(len(entries[0])), (len(entries), 1))
    add_up = np.repeat(np.eye(len(entries)), len(entries[0]), axis=1)
    return A, B @ fan_out, add_up @ C, add_up @ D @ fan_out


def _state_space(*matrices: Array) -> Block:
    A, B, C, D = matrices
    if A.size:
        return StateSpace(A, B, C, D)
    return (
        Gain(D.item()) if D.size == 1 else StateSpace(np.zeros(1), np.zeros((1, D.shape[1])), np.zeros((len(D), 1)), D)
    )
