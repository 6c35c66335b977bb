"""Blocks from SciPy and python-control systems."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..block import Block
from ..settings import is_same_rate, one_of, real
from .arithmetic import Gain
from .iir import IIR
from .realisation import Matrices, balancing, cascade, companion, delayed, eigenvalues, relative_degree, static
from .sampling import METHODS, discretised
from .state_space import StateSpace

_POLYNOMIAL_ERROR = 1e-9
"""The relative error in a response that rounding a polynomial's coefficients may cause."""

_HORIZON = 1e6
"""The samples over which that error is counted, for a pole that does not decay sooner."""


def is_system(value: object) -> bool:
    """Whether `value` looks like a system of SciPy or python-control."""
    return hasattr(value, "dt") and (hasattr(type(value), "poles") or hasattr(value, "isctime"))


def from_system(system: Any, sample_rate: float | None = None, method: str = "zoh") -> Block:
    """The block for a linear system of SciPy or python-control, whose polynomials are in powers of z or s.

    A continuous-time system is discretised at `sample_rate`, by a `method` of `scipy.signal.cont2discrete`. The result
    is an `IIR` where polynomials keep nine digits of the response. For slower or more crowded poles, several ports
    or a system given in state space, it is a `StateSpace`. A graph at another sample rate refuses it.
    """
    if not is_system(system):
        raise ValueError(f"system must be a linear system of SciPy or python-control, but got {system!r}")
    if not any(hasattr(system, form) for form in ("A", "den", "gain")):
        raise ValueError(
            f"a {type(system).__name__} has no linear equations to run. Fit a transfer function to frequency response "
            "data; linearise a nonlinear system, or write its equations as an ODE or a Block"
        )
    one_of(method, "method", METHODS)
    rate = None if sample_rate is None else real(sample_rate, "sample_rate", above=0)
    if system.dt is True:
        return _discrete(system).clocked(rate)
    if system.dt:
        if rate is not None and not is_same_rate(1 / system.dt, rate):
            raise ValueError(f"the system is sampled at {1 / system.dt:.10g}, but the sample rate is {rate:.10g}")
        return _discrete(system).bound_to(rate or 1 / system.dt)
    matrices = _matrices(system)
    if not matrices.A.size:
        return as_block(matrices)
    if system.dt is None and hasattr(system, "isctime"):
        raise ValueError(
            "the system has dt=None, which python-control reads as either continuous or discrete time. Give it dt=0 "
            "for continuous time, or dt=True or its sample time for discrete time"
        )
    if rate is None:
        raise ValueError("the system is in continuous time: give a sample_rate at which to discretise it")
    if not hasattr(system, "A"):  # the states are ours to choose
        matrices = matrices.rescaled(balancing(matrices.A))
    with np.errstate(all="ignore"):
        matrices = discretised(matrices, 1 / rate, method)
    if not all(np.isfinite(matrix).all() for matrix in matrices):
        raise ValueError(f"the system overflows within one sample at the sample_rate {rate:g}; sample it faster")
    return (as_block(matrices) if hasattr(system, "A") else simplest(matrices)).bound_to(rate)


def as_block(system: Matrices) -> Gain | StateSpace:
    """The block for these matrices, which may have no state."""
    return Gain(system.D.item()) if system.D.size == 1 and not system.A.size else StateSpace(*system.padded())


def simplest(system: Matrices, delay: int = 0) -> IIR | StateSpace:
    """The system behind a delay, as an `IIR` if that loses nothing, since it is faster and easier to read."""
    poles = eigenvalues(system.A)
    if system.D.size > 1 or not _suit_a_polynomial(poles):
        return StateSpace(*(delayed(system, delay) if delay else system))
    a = np.atleast_1d(np.poly(poles))
    return IIR(np.pad(np.convolve(a, as_block(system).impulse_response(len(a)))[: len(a)], (delay, 0)), a)


@np.errstate(all="ignore")
def _suit_a_polynomial(poles: Array) -> bool:
    """Rounding changes A(z) by ε·Σ|a|, which matters most where A(z) is least: on the unit circle, beside a pole."""
    beside = (1 + 1 / _HORIZON) * np.exp(1j * np.angle(poles))
    least = np.abs(beside[:, np.newaxis] - poles).prod(axis=1).min(initial=1.0)
    return bool(np.finfo(float).eps * np.abs(np.poly(poles)).sum() <= _POLYNOMIAL_ERROR * least)


def _discrete(system: Any) -> Block:
    if hasattr(system, "gain"):
        zeros, poles = system.zeros, system.poles
        sections = IIR.from_zpk(zeros, poles, system.gain, relative_degree(zeros, poles))
        if all(_suit_a_polynomial(np.roots(a)) for _, a in sections.factors()):
            return sections
        return StateSpace(*cascade(zeros - 1, poles - 1, system.gain).shifted(1))
    if hasattr(system, "A") or len(entries := _entries(system)) * len(entries[0]) > 1:
        return as_block(_matrices(system))
    b, a = entries[0][0]
    return IIR(np.pad(b, (relative_degree(b, a), 0)), a)


def _entries(system: Any) -> list[list[tuple[Array, Array]]]:
    """Numerator and denominator for each output and input of a transfer function."""
    if isinstance(system.den, np.ndarray) and system.den.dtype != object:  # SciPy: one input, one denominator
        return [[(numerator, system.den)] for numerator in np.atleast_2d(system.num)]
    return [list(zip(*row, strict=True)) for row in zip(system.num, system.den, strict=True)]


def _matrices(system: Any) -> Matrices:
    from scipy.linalg import block_diag

    if hasattr(system, "A"):
        return Matrices(*(1.0 * getattr(system, name) for name in "ABCD"))
    if hasattr(system, "gain"):
        return cascade(system.zeros, system.poles, system.gain)
    entries = _entries(system)
    pieces = [companion(*entry) if entry[0].any() else static(0.0) for row in entries for entry in row]
    side_by_side = Matrices(*(block_diag(*matrices) for matrices in zip(*pieces, strict=True)))
    fan_out = np.tile(np.eye(len(entries[0])), (len(entries), 1))
    add_up = np.repeat(np.eye(len(entries)), len(entries[0]), axis=1)
    return static(fan_out).then(side_by_side).then(static(add_up))
