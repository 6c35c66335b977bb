"""Turn plain Python equations into machine code, and keep that code for later.

Equations are ordinary functions with no decorator. Each is compiled together with every plain function that it calls.
"""

import dis
import hashlib
import os
from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from inspect import CO_VARARGS
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.compiler import Compiler

from .waiting import waited_for

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)

LONG_RUN = 32_768
"""From this many samples on, a run is tuned: its code is compiled for its own sizes."""

# Sums may be reordered and fused, so that they vectorise. Unlike full `fastmath`, NaN still tests as NaN.
_REORDER = {"reassoc", "contract"}


def _jit(function: Function, *, cache: bool, reorder: bool, **options: Any) -> Any:
    options.update(error_model="numpy", nogil=True, fastmath=_REORDER if reorder else False)
    try:
        dispatcher = numba.njit(function, cache=cache, **options)
    except RuntimeError:  # no folder to cache in is writable
        dispatcher = numba.njit(function, **options)
    if dispatcher is not function:  # which it is with NUMBA_DISABLE_JIT
        dispatcher.compile = partial(waited_for, dispatcher.compile)
    return dispatcher


def kernel(function: F) -> F:
    """Compile on first use and cache on disk. Its callees are kernels of the same file, or the cache goes stale."""
    return cast(F, _jit(function, cache=True, reorder=False))


def summing_kernel(function: F) -> F:
    """A `kernel` whose sums may be reordered for speed."""
    return cast(F, _jit(function, cache=True, reorder=True))


@lru_cache(maxsize=1024)
def _parsed(source: str) -> CodeType:
    """Numba caches only code that names a real file. Its lines lie past the end, or `inspect` would parse this text."""
    return compile("\n" * 10_000 + source, __file__, "exec")


def generated(source: str, /, **names: Any) -> Function:
    """The function `run` that `source` defines, with `names` as its globals."""
    namespace = {"__name__": __name__, **names}
    exec(_parsed(source), namespace)
    function: Function = namespace["run"]
    function.__doc__ = source
    return function


def is_own(value: object) -> bool:
    """Whether `value` is one of blocktap's Python functions."""
    return isinstance(value, FunctionType) and (value.__module__ or "").startswith("blocktap.")


def _is_plain(value: object) -> bool:
    """Whether `value` is a Python function that Numba does not already know."""
    return isinstance(value, FunctionType) and not (
        hasattr(value, "overloaded") or (value.__module__ or "").startswith(("numpy", "numba", "scipy"))
    )


@lru_cache(maxsize=4096)
def _names(code: CodeType, operations: tuple[str, ...] = ("LOAD_GLOBAL",)) -> tuple[str, ...]:
    """The names that these operations read, in the code and in the functions nested in it."""
    own = (step.argval for step in dis.get_instructions(code) if step.opname in operations)
    nested = (name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner, operations))
    return tuple(dict.fromkeys([*own, *nested]))


def rewired(function: FunctionType, link: Callable[[Any], Any]) -> FunctionType:
    """A copy of the function that has link(value) for each value of its globals and closure."""
    used = [name for name in _names(function.__code__) if name in function.__globals__]
    namespace = {"__name__": __name__} | {name: link(function.__globals__[name]) for name in used}
    closure = tuple(CellType(link(cell.cell_contents)) for cell in function.__closure__ or ())
    copy = FunctionType(function.__code__, namespace, function.__name__, function.__defaults__, closure)
    copy.__doc__ = function.__doc__
    return copy


class Uncompilable(Exception):
    """A function refers to something that Numba cannot freeze."""


class _Fingerprint:
    """Everything that Numba would freeze into a function's machine code.

    Numba reads globals and closures once. Keying the code by their values keeps a changed global from
    giving yesterday's answer.
    """

    def __init__(self, *functions: Function) -> None:
        self.foreign = False
        self.user_functions: list[Function] = []
        self._seen: dict[int, int] = {}
        self.key = self._of(functions, ())

    def _of(self, value: Any, attributes: tuple[str, ...]) -> Hashable:
        value = getattr(value, "py_func", value)
        if is_own(value):
            return self._of_function(value, (value.__qualname__, value.__doc__, _stamp(value.__code__.co_filename)))
        if _is_plain(value):
            self.foreign = True
            self.user_functions.append(value)
            return self._of_function(value, value.__code__)
        if value is None or isinstance(value, int | float | complex | str | np.generic):
            return repr(value)
        if isinstance(value, np.ndarray):
            return (value.dtype.str, value.shape, value.tobytes())
        if isinstance(value, tuple):
            return tuple(self._of(item, ()) for item in value)
        if isinstance(value, ModuleType):
            members = (vars(value).get(name) for name in attributes)
            return (
                value.__name__,
                *(self._of(m, ()) for m in members if isinstance(m, int | float | np.ndarray)),
            )
        if isinstance(value, np.ufunc | BuiltinFunctionType | FunctionType | type | type(np.clip)):
            self.foreign = True
            return cast(Hashable, value)
        raise Uncompilable

    def _of_function(self, function: FunctionType, code: Hashable) -> Hashable:
        if id(function) in self._seen:
            return self._seen[id(function)]
        self._seen[id(function)] = len(self._seen)
        if hasattr(function, "overloaded"):
            return code
        attributes = _names(function.__code__, ("LOAD_ATTR", "LOAD_METHOD"))
        values = [function.__globals__[name] for name in _names(function.__code__) if name in function.__globals__]
        values += [cell.cell_contents for cell in function.__closure__ or ()]
        return (code, *(self._of(value, attributes) for value in [*values, function.__defaults__]))


@lru_cache
def _stamp(path: str) -> tuple[str, int, int]:
    status = os.stat(path)
    return os.path.basename(path), status.st_mtime_ns, status.st_size


class Recipe:
    """A function and how to compile it; equal when the machine code would be."""

    def __init__(self, function: Function, inline: bool, reorder: bool) -> None:
        fingerprint = _Fingerprint(function)
        self.function, self.inline, self.reorder = cast(FunctionType, function), inline, reorder
        self.foreign, self.user_functions = fingerprint.foreign, fingerprint.user_functions
        self.key = (fingerprint.key, inline, reorder)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Recipe) and self.key == other.key

    def relinked(self) -> FunctionType:
        """A copy of the function that calls compiled versions of its plain callees."""

        def link(value: Any) -> Any:
            if not _is_plain(value) or value is self.function:
                return value
            return _callee(Recipe(value, self.inline, self.reorder))

        return rewired(self.function, link)


class _LeftToCaller(Compiler):  # type: ignore[misc]
    """Numba optimises a function again within each of its callers, so a callee need not be optimised on its own."""

    def compile_extra(self, function: Function) -> Any:
        library = self.state.library = self.state.targetctx.codegen().create_library(function.__qualname__)
        library._optimize_final_module = lambda: None  # were Numba to rename this, compiling would only be slower
        return super().compile_extra(function)


@lru_cache(maxsize=4096)
def _callee(recipe: Recipe) -> Any:
    # Inlining before LLVM sees the code is what lets short filter states live in registers. Numba cannot, with *args.
    is_early = recipe.inline and not recipe.function.__code__.co_flags & CO_VARARGS
    inlining = {"inline": "always"} if is_early else {"forceinline": True}
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    options = {"boundscheck": recipe.foreign, **wrappers, **inlining}
    return _jit(recipe.relinked(), cache=False, reorder=recipe.reorder, pipeline_class=_LeftToCaller, **options)


@lru_cache(maxsize=1024)
def entry(recipe: Recipe) -> tuple[Any, set[Hashable]]:
    """The compiled function, and the signatures for which it has failed to compile."""
    function = recipe.relinked()
    function.__qualname__ = "run_" + hashlib.sha256(repr(recipe.key).encode()).hexdigest()[:32]
    cache = not recipe.foreign and not function.__closure__
    options = {"boundscheck": recipe.foreign, "no_cfunc_wrapper": True}
    return _jit(function, cache=cache, reorder=recipe.reorder, **options), set()


def identity(*functions: Function) -> Hashable:
    """A key that other functions share if they would compile to the same code."""
    try:
        return _Fingerprint(*functions).key
    except Uncompilable:
        return functions
