"""Check the arguments of constructors and functions, with messages that say what arrived."""

import difflib
import math
import os
import sys
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any, TypeVar, cast

import numpy as np

from .arrays import Array, as_numbers

T = TypeVar("T")

MAX_SAMPLES = 4 * 10**9
"""The length of the longest signal that is made in one piece, which takes 32 GB."""

FAR = 1e300
"""What stands in a block's `p` for an absent limit. Unlike infinity, it can be subtracted from itself."""


class UnknownName(KeyError, ValueError):
    """There is no block, tap or parameter of this name."""

    def __init__(self, problem: str, name: object, known: Iterable[str] = ()) -> None:
        super().__init__(problem, name, list(known))

    def __str__(self) -> str:
        problem, name, known = self.args
        if close := difflib.get_close_matches(str(name), known, n=1):
            return f"{problem} {name!r}; did you mean {close[0]!r}?"
        listed = ", ".join(map(repr, known[:20])) + (", …" if len(known) > 20 else "")
        return f"{problem} {name!r}; there are: {listed or 'none'}"


def names(value: Any, name: str) -> tuple[str, ...]:
    """One name or several as a tuple; None is no name."""
    if value is None or (type(value) is tuple and not value):
        return ()
    given = tuple(value) if isinstance(value, Iterable) else (value,)
    if not all(isinstance(item, str) for item in given):
        raise ValueError(f"{name} must be a name or a list of names, but got {value!r}")
    return (value,) if isinstance(value, str) else given


def _unwrapped(value: Any) -> Any:
    """A NumPy scalar, or an array of no dimensions, as Python's own number. A time would lose its unit: it is text."""
    if not isinstance(value, np.generic | np.ndarray) or value.ndim:
        return value
    return str(value) if value.dtype.kind in "mM" else value.item()


def flag(value: Any, name: str) -> bool:
    """`value` as a bool. Text such as "no" would otherwise count as true."""
    if not (isinstance(value := _unwrapped(value), int) and value in (0, 1)):
        raise ValueError(f"{name} must be True or False, but got {value!r}")
    return bool(value)


def sample_count(value: Any, name: str = "samples", at_least: int = 0) -> int:
    """`value` as the length of a signal."""
    return whole(value, name, at_least, MAX_SAMPLES)


def whole(value: Any, name: str, at_least: int = 1, at_most: int | None = None) -> int:
    """`value` as an int within the limits."""
    value = _unwrapped(value)
    integral = isinstance(value, int | Integral) or (isinstance(value, float) and value.is_integer())
    if not integral or isinstance(value, bool) or value < at_least:
        raise ValueError(f"{name} must be a whole number of at least {at_least}, but got {value!r}")
    if at_most is not None and value > at_most:
        raise ValueError(f"{name} is limited to {at_most:,}, but got {value!r}")
    return int(value)


def real(
    value: Any,
    name: str,
    *,
    above: float = -math.inf,
    at_least: float = -math.inf,
    at_most: float = math.inf,
    below: float = math.inf,
) -> float:
    """`value` as a finite float within the limits."""
    value = _unwrapped(value)
    is_finite = isinstance(value, Real) and abs(cast(float, value)) <= sys.float_info.max
    if is_finite and above < float(value) < below and at_least <= float(value) <= at_most:
        return float(value)
    limits = {"above": above, "at least": at_least, "at most": at_most, "below": below}
    wanted = " and".join(f" {words} {limit:g}" for words, limit in limits.items() if math.isfinite(limit))
    raise ValueError(f"{name} must be a finite real number{wanted}, but got {value!r}")


def is_same_rate(first: float, second: float) -> bool:
    """Whether two sample rates agree to five digits, as one does with the inverse of a sample time that was typed."""
    return math.isclose(first, second, rel_tol=1e-5)


def one_of(value: T, name: str, options: Collection[T]) -> T:
    """`value`, if it is among the options."""
    if not any(isinstance(value, type(option)) and value == option for option in options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, but got {value!r}")
    return value


def file_name(path: Any, name: str) -> str:
    """`path` as text."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise ValueError(f"{name} must be a path, but got {path!r}")
    return os.fsdecode(path)


def increasing(values: Any, name: str) -> Array:
    """`values` as knots."""
    knots = constants(values, name, 1, real_only=True)
    if len(knots) < 2 or not (knots[1:] > knots[:-1]).all():
        raise ValueError(f"{name} must be two or more increasing numbers, but got {knots}")
    return knots


def interval(values: Any, name: str) -> Array:
    """`values` as a pair (lower, upper)."""
    ends = constants(values, name, 1, real_only=True)
    if len(ends) != 2 or ends[0] > ends[1]:
        raise ValueError(f"{name} must be (lower, upper), but got {values!r}")
    return ends


def constants(values: Any, name: str, *dimensions: int, real_only: bool = False) -> Array:
    """A finite, non-empty, read-only copy of `values` with one of the given numbers of dimensions."""
    array = np.array(as_numbers(values, name), order="C")
    if dimensions == (1,) and array.size == max(array.shape, default=1):
        array = array.reshape(-1)  # a lone number, a row or a column
    if dimensions and array.ndim not in dimensions:
        wanted = " or ".join(("one number", "a sequence of numbers", "a matrix")[count] for count in dimensions)
        raise ValueError(f"{name} must be {wanted}, but has shape {array.shape}")
    if array.size == 0:
        raise ValueError(f"{name} is empty")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but entry {np.argmin(np.isfinite(array))} is not")
    if real_only and np.iscomplexobj(array):
        raise ValueError(f"{name} must be real, but is complex")
    array.flags.writeable = False
    return array
