"""Compile blocktap's own code around a user's that Numba cannot compile, which it then calls as Python."""

from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from numba import float64
from numba.core import cgutils
from numba.extending import intrinsic, overload

from .arrays import Sample
from .compiling import Function, generated, is_own, rewired
from .primitives import as_sample

_CALLED: ContextVar[list[Function]] = ContextVar("called")
"""The compiled code knows a user's functions by their places in this list, so it serves any others too."""

_NUMPY_TYPES = {float: np.float64, complex: np.complex128}


def _as_numpy(value: Any) -> Any:
    """Samples reach a user's code as NumPy's numbers, which overflow and divide by zero as compiled ones do."""
    if type(value) is tuple:
        return tuple(map(_as_numpy, value))
    return _NUMPY_TYPES[type(value)](value) if type(value) in _NUMPY_TYPES else value


def _call(place: int, zero: Sample, given: tuple[Any, ...]) -> Sample:
    return as_sample(_CALLED.get()[place](*_as_numpy(given)), _as_numpy(zero))


_call.overloaded = True  # type: ignore[attr-defined]


def _call_for_a_real(place: int, zero: float, given: tuple[float]) -> Sample:
    """`_call` for the commonest case, in half the time."""
    result = _CALLED.get()[place](np.float64(given[0]))
    return result if isinstance(result, float) else as_sample(result, np.float64())


add_symbol("blocktap_call", id(_call))
add_symbol("blocktap_call_for_a_real", id(_call_for_a_real))


def _python_call(_: Any, place: Any, zero: Any, given: Any) -> Any:
    """`_call` from compiled code. Numba's `objmode` would take a microsecond longer."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        lock, environment = python.gil_ensure(), context.get_env_manager(builder)
        context.nrt.incref(builder, given, values[2])  # boxing takes a reference over
        boxed = [python.from_native_value(*each, environment) for each in zip(signature.args, values, strict=True)]
        name = "blocktap_call_for_a_real" if (zero, *given) == (float64, float64) else "blocktap_call"
        result = python.call_function_objargs(python.get_c_object(name), boxed)
        for argument in boxed:
            python.decref(argument)
        with builder.if_then(cgutils.is_null(builder, result), likely=False):
            python.gil_release(lock)
            context.call_conv.return_exc(builder)
        sample = python.to_native_value(zero, result).value
        python.decref(result)
        python.gil_release(lock)
        return sample

    return zero(place, zero, given), build


_from_compiled_code = intrinsic(_python_call)
overload(_call, strict=False)(
    lambda place, zero, given: lambda place, zero, given: _from_compiled_code(place, zero, given)
)


def with_callbacks(function: Function, zero: Sample) -> tuple[Function, list[Function]]:
    """A copy of the function that is all blocktap's, and the user's functions that it calls back.

    Their results are taken as numbers of the type of `zero`.
    """
    called: list[Function] = []

    @cache
    def copy(own: Any) -> Function:
        return rewired(own, link)

    def link(value: Any) -> Any:
        if not callable(value) or hasattr(value, "overloaded") or is_own(getattr(value, "py_func", None)):
            return value
        if is_own(value):
            return copy(value)
        called.append(value)
        source = f"def run(*given): return call_back({len(called) - 1}, {zero}, given)"
        return generated(source, call_back=_call)

    return copy(function), called


def calling_back(run: Function, called: list[Function], *arguments: Any) -> Any:
    """run(*arguments), for a function from `with_callbacks`."""
    token = _CALLED.set(called)
    try:
        with np.errstate(all="ignore"):
            return run(*arguments)
    finally:
        _CALLED.reset(token)
