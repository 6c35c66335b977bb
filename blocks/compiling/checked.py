"""Arithmetic for a user's compiled code, which stops wherever Python's might give another result.

Python's integers have no limit, and its functions raise where machine arithmetic gives NaN or infinity. An operation
that has no compiled form for its types, such as the sum of two truth values, keeps the whole function in Python.
"""

import operator
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from .functions import Function, generated

LARGEST_INTEGER = 2**62


class Doubt(Exception):
    """Only Python can say what the code means here."""


def _primitive(name: str, arguments: str, choose: Function) -> Function:
    """A function that exists only in compiled code, where `choose` gives its body for the argument types."""
    function = generated(f"def run({arguments}): raise NotImplementedError")
    function.__qualname__, function.overloaded = name, True  # type: ignore[attr-defined]
    function.__code__ = function.__code__.replace(co_filename=__file__)  # so that an edit here renews the cache
    overload(function, strict=False, jit_options={"forceinline": True})(choose)
    return function


def _choose_finite(x: Any) -> Function:
    def checked(x: Any) -> Any:
        if not np.isfinite(x):
            raise Doubt
        return x

    return checked if isinstance(x, types.Float | types.Complex) else lambda x: x


def _choose_bounded(x: Any) -> Function:
    def checked(x: Any) -> Any:
        if not abs(x) < LARGEST_INTEGER:
            raise Doubt
        return x

    return checked


def _choose_clip(x: Any, lower: Any, upper: Any) -> Function:
    if isinstance(x, types.Array):
        return lambda x, lower, upper: np.clip(x, lower, upper)
    return lambda x, lower, upper: np.minimum(np.maximum(x, lower), upper)


finite = _primitive("finite", "x", _choose_finite)
bounded = _primitive("bounded", "x", _choose_bounded)
negative = _primitive("negative", "x", lambda x: None if isinstance(x, types.Boolean) else lambda x: -x)
clip = _primitive("clip", "x, lower, upper", _choose_clip)


@cache
def operation(name: str, in_place: bool = False, is_finite: bool = True) -> Function:
    """The checked form of the function of this name in `operator`."""
    plain, applied = getattr(operator, name), getattr(operator, "i" * in_place + name)
    needs_natural = name in ("pow", "lshift", "rshift")

    def on_integers(a: Any, b: Any) -> Any:
        if needs_natural and not 0 <= b < 64:
            raise Doubt
        bounded(estimate(float(a), float(b)))
        return applied(a, b)

    def on_others(a: Any, b: Any) -> Any:
        return finite(applied(a, b))

    estimate = {"lshift": _shifted, "rshift": operator.sub}.get(name, plain)

    def choose(a: Any, b: Any) -> Function | None:
        if isinstance(a, types.Boolean) and isinstance(b, types.Boolean):  # NumPy's add up to True, and Python's to 2
            return (lambda a, b: a & b) if name == "mul" else None
        if all(isinstance(side, types.Integer | types.Boolean) for side in (a, b)):
            return on_integers
        return (lambda a, b: applied(a, b)) if name in ("add", "sub", "mul") or not is_finite else on_others

    return _primitive("i" * in_place + name + "_or_nan" * (not is_finite), "a, b", choose)


_shifted = _primitive("shifted", "a, b", lambda a, b: lambda a, b: a * 2.0**b)
