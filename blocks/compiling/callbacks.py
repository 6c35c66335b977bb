"""Compile blocktap's own code around a user's, which it then calls as Python."""

from contextvars import ContextVar
from functools import cache
from typing import Any

import numba
import numpy as np

from .functions import F, Function, generated, is_own, is_step, rewired
from .kernels import jit
from .primitives import as_sample

_CALLED: ContextVar[list[Function]] = ContextVar("called")
"""The compiled code knows a user's functions by their places in this list, so it serves any others too."""

_NUMPY_TYPES = {float: np.float64, complex: np.complex128}


def called_back_whole(function: F) -> F:
    """Mark a function of blocktap's that runs as Python wherever the user's code that it calls does.

    Only one number comes back from Python, so this is how a user's longer result reaches an array.
    """
    function.is_called_back_whole = True  # type: ignore[attr-defined]
    return function


def taking_nan(function: F) -> F:
    """Mark a function of blocktap's for which a user's code may give NaN or infinity, even where `math` would raise.

    A solver's trial steps stray outside a function's domain, and are then shortened.
    """
    function.takes_nan = True  # type: ignore[attr-defined]
    return function


def _as_numpy(value: Any) -> Any:
    """Samples reach a user's code as NumPy's numbers, as they do in a run that is not compiled."""
    if type(value) is tuple:
        return tuple(map(_as_numpy, value))
    return _NUMPY_TYPES[type(value)](value) if type(value) in _NUMPY_TYPES else value


def _call(place: int, zero: Any, given: tuple[Any, ...]) -> Any:
    """Most functions take one real number and give one, which needs none of the slower conversions."""
    function, is_plain = _CALLED.get()[place], len(given) == 1 and type(given[0]) is float
    result = function(np.float64(given[0])) if is_plain else function(*_as_numpy(given))
    return result if isinstance(result, type(zero)) else as_sample(result, _as_numpy(zero))


def _real_result(place: int, given: tuple[Any, ...]) -> Any:
    with numba.objmode(result="float64"):
        result = _call(place, 0.0, given)
    return result  # noqa: RET504


def _complex_result(place: int, given: tuple[Any, ...]) -> Any:
    with numba.objmode(result="complex128"):
        result = _call(place, 0j, given)
    return result  # noqa: RET504


_DOORS: dict[type, Function] = {
    kind: jit(door, cache=False, reorder=False, nogil=False)
    for kind, door in ((float, _real_result), (complex, _complex_result))
}


def with_callbacks(function: Function, kind: type) -> tuple[Function, list[Function]]:
    """A copy of the function that is all blocktap's, and the user's functions that it calls back.

    Their results are taken as numbers of this kind, `float` or `complex`.
    """
    called: list[Function] = []

    @cache
    def copy(own: Any) -> Function:
        return rewired(own, link)

    def link(value: Any) -> Any:
        if not hasattr(value, "is_called_back_whole"):
            if is_step(value):
                return copy(value)
            if not callable(value) or is_own(getattr(value, "py_func", value)):
                return value
        called.append(value)
        return generated(f"def run(*given): return door({len(called) - 1}, given)", door=_DOORS[kind])

    return copy(function), called


def calling_back(run: Function, called: list[Function], *arguments: Any) -> Any:
    """run(*arguments), for a function from `with_callbacks`."""
    token = _CALLED.set(called)
    try:
        with np.errstate(all="ignore"):
            return run(*arguments)
    finally:
        _CALLED.reset(token)
