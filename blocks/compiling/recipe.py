"""Compile a function with its callees, keyed by everything that Numba freezes into the machine code."""

import hashlib
import os
from collections.abc import Hashable
from functools import lru_cache
from inspect import CO_VARARGS
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, cast

import numpy as np

from .functions import Function, is_own, is_step, names_read, rewired, surroundings
from .kernels import jit


class Fingerprint:
    """A `key` for blocktap's code in a function, and whether it calls any that is `foreign`: a user's."""

    def __init__(self, function: Function) -> None:
        self.foreign = False
        self._seen: dict[int, int] = {}
        self.key = self._of(function)

    def _of(self, value: Any, attributes: tuple[str, ...] = ()) -> Hashable:
        if is_own(kernel_source := getattr(value, "py_func", None)):
            value = kernel_source
        if is_own(value):
            return self._of_function(value) if isinstance(value, FunctionType) else repr(value)
        if value is None or isinstance(value, int | float | complex | str | np.generic):
            return repr(value)
        if isinstance(value, np.ndarray):
            return (value.dtype.str, value.shape, value.tobytes())
        if isinstance(value, tuple):
            return tuple(map(self._of, value))
        if isinstance(value, ModuleType):
            members = (vars(value).get(name) for name in attributes)
            return (value.__name__, *(self._of(m) for m in members if isinstance(m, int | float | np.ndarray)))
        self.foreign = True
        if isinstance(value, FunctionType):  # the places that it reads from, whatever they hold
            places = (value.__globals__, value.__defaults__, value.__kwdefaults__, *(value.__closure__ or ()))
            return (value.__code__, *map(id, places))
        return id(value)

    def _of_function(self, function: FunctionType) -> Hashable:
        if id(function) in self._seen:
            return self._seen[id(function)]
        self._seen[id(function)] = len(self._seen)
        code = (function.__qualname__, function.__doc__, _stamp(function.__code__.co_filename))
        if not is_step(function):
            return code
        attributes = names_read(function.__code__, ("LOAD_ATTR", "LOAD_METHOD"))
        values = [*surroundings(function).values(), function.__defaults__]
        return (code, *(self._of(value, attributes) for value in values))


@lru_cache
def _stamp(path: str) -> tuple[str, int, int]:
    status = os.stat(path)
    return os.path.basename(path), status.st_mtime_ns, status.st_size


def identity(function: Function) -> Hashable:
    """A key that another function shares, while both exist, only if the two always compute the same."""
    return Fingerprint(function).key


class Options(NamedTuple):
    """`inline` merges the callees early, for code of fixed sizes. `reorder` lets sums be reordered."""

    inline: bool = False
    reorder: bool = False
    checks_indices: bool = False


class Recipe:
    """A function and how to compile it; equal when the machine code would be."""

    def __init__(self, function: Function, options: Options) -> None:
        fingerprint = Fingerprint(function)
        self.function, self.options = cast(FunctionType, function), options
        self.foreign, self.key = fingerprint.foreign, (fingerprint.key, *options)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Recipe) and self.key == other.key

    def relinked(self) -> FunctionType:
        """A copy of the function that calls compiled versions of its plain callees."""

        def link(value: Any) -> Any:
            return _callee(Recipe(value, self.options)) if is_step(value) and value is not self.function else value

        return rewired(self.function, link)

    def jit(self, function: Function, cache: bool, **more: Any) -> Any:
        """The function, with this recipe's options."""
        _, reorder, checks_indices = self.options
        return jit(function, cache=cache, reorder=reorder, boundscheck=checks_indices, **more)


@lru_cache(maxsize=4096)
def _callee(recipe: Recipe) -> Any:
    # Inlining before LLVM sees the code is what lets short filter states live in registers. Numba cannot, with *args.
    is_early = recipe.options.inline and not recipe.function.__code__.co_flags & CO_VARARGS
    inlining = {"inline": "always"} if is_early else {"forceinline": True}
    return recipe.jit(recipe.relinked(), cache=False, no_cpython_wrapper=True, **inlining)


@lru_cache(maxsize=1024)
def entry(recipe: Recipe) -> tuple[Any, set[Hashable]]:
    """The compiled function, and the signatures for which it has failed to compile."""
    function = recipe.relinked()
    function.__qualname__ = "run_" + hashlib.sha256(repr(recipe.key).encode()).hexdigest()[:32]
    return recipe.jit(function, cache=not recipe.foreign and not function.__closure__), set()
