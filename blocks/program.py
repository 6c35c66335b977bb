"""Run a function in the fastest way that its code allows."""

from collections.abc import Hashable
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from .callbacks import calling_back, with_callbacks
from .compiling import Function, Recipe, Uncompilable, entry, identity

_WORTH_COMPILING = 8192
"""For arrays of fewer numbers, code that Numba cannot compile whole is not compiled in part."""


class Program:
    """A function of arrays and numbers, compiled but for any code of a user's that Numba cannot compile.

    Code that is all blocktap's is cached on disk. `foreign` says that it includes a user's code: that is
    compiled with index checks, and against the values that its globals have when the program is made.
    `inline` merges the callees early, for code of fixed sizes. `reorder` lets sums be reordered.
    """

    def __init__(self, function: Function, *, inline: bool = False, reorder: bool = False) -> None:
        self._function, self._options = function, {"inline": inline, "reorder": reorder}
        try:
            self._recipe: Recipe | None = Recipe(function, inline, reorder)
        except Uncompilable:
            self._recipe = None
        self.foreign = self._recipe is None or self._recipe.foreign
        self._user_code = identity(*self._recipe.user_functions) if self._recipe else None
        self._partly_compiled: dict[type, Function] = {}

    def current(self) -> "Program":
        """This program or, if the globals of a user's code in it have changed, one with their present values."""
        recipe = self._recipe
        if recipe and recipe.user_functions and identity(*recipe.user_functions) != self._user_code:
            return Program(self._function, **self._options)
        return self

    @cached_property
    def compiled(self) -> Function:
        """The fastest form of the function."""
        if self._recipe is None:
            return self._compiled_in_part
        self._dispatcher, self._unsupported = entry(self._recipe)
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
        return self._compiled_in_part(*arguments)

    def _compiled_in_part(self, *arguments: Any) -> Any:
        arrays = [a for argument in arguments for a in (argument if type(argument) is tuple else [argument])]
        arrays = [array for array in arrays if isinstance(array, np.ndarray)]
        kind = complex if any(map(np.iscomplexobj, arrays)) else float
        if kind not in self._partly_compiled:
            if sum(array.size for array in arrays) < _WORTH_COMPILING:
                return self.interpreted(*arguments)
            function, called = with_callbacks(self._function, kind())
            self._partly_compiled[kind] = partial(calling_back, Program(function, **self._options).compiled, called)
        return self._partly_compiled[kind](*arguments)

    def _signature(self, arguments: tuple[Any, ...]) -> Hashable:
        return tuple(self._dispatcher.typeof_pyval(argument) for argument in arguments)
