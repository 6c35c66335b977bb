"""Run a function in the fastest way that gives what Python gives."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, cast

import numba
import numpy as np

from .accounting import Accounted
from .callbacks import calling_back, with_callbacks
from .functions import Function
from .recipe import Options, Recipe, entry
from .source import NotPlain


class Program:
    """A function of blocktap's, on arrays and numbers, which is compiled and cached on disk.

    `foreign` says that it calls a user's code. That is compiled only if all of it can be `Accounted` for, and is
    otherwise called as Python: from compiled code or, without `calls_back`, from Python. Should compiled code meet
    anything that Python might treat otherwise, the call is undone and run again in Python. `updates` gives the places
    of the arguments that the function both reads and writes; by default, any may be.
    """

    def __init__(
        self,
        function: Function,
        *,
        inline: bool = False,
        reorder: bool = False,
        updates: Sequence[int] | None = None,
        calls_back: bool = True,
    ) -> None:
        self._function, self._updates, self._calls_back = function, updates, calls_back
        self._recipe = Recipe(function, Options(inline, reorder))
        self.foreign = self._recipe.foreign
        self._around_python: dict[type, tuple[Function, list[Function]]] = {}

    @cached_property
    def compiled(self) -> Function:
        """The fastest form of the function."""
        return self._run_foreign if self.foreign else cast(Function, entry(self._recipe)[0])

    def compiled_for(self, *arguments: Any) -> Function:
        """`compiled`, for a caller that vouches for these very types. To check them takes half of a short call."""
        return self.compiled if self.foreign else cast(Function, entry(self._recipe)[0].compile(_signature(*arguments)))

    def interpreted(self, *arguments: Any) -> Any:
        """Run without compiling. As in compiled code, overflow gives infinity and no warning."""
        with np.errstate(all="ignore"):
            return self._function(*arguments)

    @property
    def is_pure(self) -> bool:
        """Whether a call is known to change nothing but its arguments."""
        return not self.foreign or self._whole is not None

    @cached_property
    def _whole(self) -> tuple[Accounted, Any, set[Any]] | None:
        """The accounted function, its compiled form, and the signatures for which that has failed to compile."""
        try:
            return _accounted(self._recipe)
        except NotPlain:
            return None

    def _run_foreign(self, *arguments: Any) -> Any:
        if (whole := self._whole) is None:
            return self._run_around_python(arguments)
        accounted, dispatcher, unsupported = whole
        if (values := accounted.values()) is None:
            vars(self).pop("_whole", None)
            _accounted.cache_clear()
            return self._run_foreign(*arguments)
        if unsupported and _signature(values, *arguments) in unsupported:
            return self._run_around_python(arguments)
        updated = arguments if self._updates is None else tuple(arguments[place] for place in self._updates)
        before = [(array, array.copy()) for array in _arrays(updated) if array.flags.writeable]
        try:
            return dispatcher(values, *arguments)
        except Exception:  # Numba has no single exception for code that it does not support
            if (signature := _signature(values, *arguments)) not in dispatcher.signatures:
                unsupported.add(signature)
        for array, saved in before:
            array[...] = saved
        return self._run_around_python(arguments) if signature in unsupported else self.interpreted(*arguments)

    def _run_around_python(self, arguments: tuple[Any, ...]) -> Any:
        if not self._calls_back:
            return self.interpreted(*arguments)
        kind = complex if any(array.dtype.kind == "c" for array in _arrays(arguments)) else float
        if kind not in self._around_python:
            function, called = with_callbacks(self._function, kind)
            self._around_python[kind] = entry(Recipe(function, self._recipe.options))[0], called
        return calling_back(*self._around_python[kind], *arguments)


@lru_cache(maxsize=64)
def _accounted(recipe: Recipe) -> tuple[Accounted, Any, set[Any]]:
    """Restating takes milliseconds, which a sweep would otherwise pay for each new graph."""
    accounted = Accounted(recipe.function)
    return accounted, *entry(Recipe(accounted.function, recipe.options._replace(checks_indices=True)))


def _signature(*arguments: Any) -> tuple[Any, ...]:
    return tuple(map(numba.typeof, arguments))


def _arrays(values: tuple[Any, ...]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, np.ndarray):
            yield value
        elif isinstance(value, tuple):
            yield from _arrays(value)
