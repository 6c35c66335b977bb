"""Check the arguments of constructors and functions, with messages that say what arrived."""

import difflib
import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from .arrays import Array, as_numbers

T = TypeVar("T")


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
    given = () if value is None else tuple(value) if isinstance(value, Iterable) else (value,)
    if not all(isinstance(item, str) for item in given):
        raise ValueError(f"{name} must be a name or a list of names, but got {value!r}")
    return (value,) if isinstance(value, str) else given


def whole(value: Any, name: str, at_least: int = 1, at_most: int | None = None) -> int:
    """`value` as an int within the limits."""
    integral = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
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
    if isinstance(value, Real) and above < float(value) < below and at_least <= float(value) <= at_most:
        return float(value)
    limits = {"above": above, "at least": at_least, "at most": at_most, "below": below}
    wanted = " and".join(f" {words} {limit:g}" for words, limit in limits.items() if math.isfinite(limit))
    raise ValueError(f"{name} must be a finite real number{wanted}, but got {value!r}")


def one_of(value: T, name: str, options: Collection[T]) -> T:
    """`value`, if it is among the options."""
    if not any(isinstance(value, type(option)) and value == option for option in options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, but got {value!r}")
    return value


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
