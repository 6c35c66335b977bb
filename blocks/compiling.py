"""Turn plain Python equations into machine code, and keep that code for later.

Equations are ordinary functions with no decorator. A `Program` compiles one together with every plain
function that it calls, and can also run it as it stands.
"""

import dis
import hashlib
import os
from collections.abc import Callable, Hashable
from functools import cached_property, lru_cache, partial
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


def out_of_line(function: F) -> F:
    """Mark an equation that is large and called from several places: a copy at each would be slow to compile."""
    function.large = True  # type: ignore[attr-defined]
    return function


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


class _Uncompilable(Exception):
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
        if isinstance(value, FunctionType) and (value.__module__ or "").startswith("blocktap."):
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
        raise _Uncompilable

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


class _Recipe:
    """A function and how to compile it; equal when the machine code would be."""

    def __init__(self, function: Function, inline: bool, reorder: bool) -> None:
        fingerprint = _Fingerprint(function)
        self.function, self.inline, self.reorder = cast(FunctionType, function), inline, reorder
        self.foreign, self.user_functions = fingerprint.foreign, fingerprint.user_functions
        self.key = (fingerprint.key, inline, reorder)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Recipe) and self.key == other.key

    def relinked(self) -> FunctionType:
        """A copy of the function that calls compiled versions of its plain callees."""

        def link(value: Any) -> Any:
            if not _is_plain(value) or value is function:
                return value
            return _callee(_Recipe(value, self.inline, self.reorder))

        function = self.function
        used = [name for name in _names(function.__code__) if name in function.__globals__]
        namespace = {"__name__": __name__} | {name: link(function.__globals__[name]) for name in used}
        closure = tuple(CellType(link(cell.cell_contents)) for cell in function.__closure__ or ())
        return FunctionType(function.__code__, namespace, function.__name__, function.__defaults__, closure)


class _LeftToCaller(Compiler):  # type: ignore[misc]
    """Numba optimises a function again within each of its callers, so a callee need not be optimised on its own."""

    def compile_extra(self, function: Function) -> Any:
        library = self.state.library = self.state.targetctx.codegen().create_library(function.__qualname__)
        library._optimize_final_module = lambda: None  # were Numba to rename this, compiling would only be slower
        return super().compile_extra(function)


@lru_cache(maxsize=4096)
def _callee(recipe: _Recipe) -> Any:
    # Inlining before LLVM sees the code is what lets short filter states live in registers.
    inlining = {"inline": "always"} if recipe.inline else {"forceinline": True}
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    options = {"boundscheck": recipe.foreign, **wrappers, **({} if hasattr(recipe.function, "large") else inlining)}
    return _jit(recipe.relinked(), cache=False, reorder=recipe.reorder, pipeline_class=_LeftToCaller, **options)


@lru_cache(maxsize=1024)
def _entry(recipe: _Recipe) -> tuple[Any, set[Hashable]]:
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
    except _Uncompilable:
        return functions


class Program:
    """A function of arrays and numbers, run compiled if it can be and as plain Python if not.

    Code that is all blocktap's is cached on disk. `foreign` says that it includes a user's code: that is
    compiled with index checks, and against the values that its globals have when the program is made.
    `inline` merges the callees early, for code of fixed sizes. `reorder` lets sums be reordered.
    """

    def __init__(self, function: Function, *, inline: bool = False, reorder: bool = False) -> None:
        self._function = function
        try:
            self._recipe: _Recipe | None = _Recipe(function, inline, reorder)
        except _Uncompilable:
            self._recipe = None
        self.foreign = self._recipe is None or self._recipe.foreign
        self._user_code = identity(*self._recipe.user_functions) if self._recipe else None

    def current(self) -> "Program":
        """This program or, if the globals of a user's code in it have changed, one with their present values."""
        recipe = self._recipe
        if recipe and recipe.user_functions and identity(*recipe.user_functions) != self._user_code:
            return Program(self._function, inline=recipe.inline, reorder=recipe.reorder)
        return self

    @cached_property
    def compiled(self) -> Function:
        """The fastest form of the function."""
        if self._recipe is None:
            return self.interpreted
        self._dispatcher, self._unsupported = _entry(self._recipe)
        return self._compiled_if_possible if self.foreign else cast(Function, self._dispatcher)

    def interpreted(self, *arguments: Any) -> Any:
        """Run without compiling. As in compiled code, overflow gives infinity and no warning."""
        with np.errstate(all="ignore"):
            return self._function(*arguments)

    def _compiled_if_possible(self, *arguments: Any) -> Any:
        if not (self._unsupported and self._signature(arguments) in self._unsupported):
            try:
                return self._dispatcher(*arguments)
            except Exception:  # Numba has no single exception for code that it does not support
                if (signature := self._signature(arguments)) in self._dispatcher.overloads:
                    raise  # it compiled, so this comes from the code itself
                self._unsupported.add(signature)
        return self.interpreted(*arguments)

    def _signature(self, arguments: tuple[Any, ...]) -> Hashable:
        return tuple(self._dispatcher.typeof_pyval(argument) for argument in arguments)
