"""Python functions as things to make, tell apart and copy."""

import dis
from collections.abc import Callable
from functools import lru_cache
from types import CellType, CodeType, FunctionType
from typing import Any, TypeVar

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)


@lru_cache(maxsize=1024)
def _parsed(source: str) -> CodeType:
    """Numba caches only code that names a real file. Its lines lie past the end, or `inspect` would parse this text."""
    return compile("\n" * 10_000 + source, __file__, "exec")


def generated(source: str, /, **names: Any) -> Function:
    """The function `run` that `source` defines, with `names` as its globals and the source as its docstring."""
    namespace = {"__name__": __name__, **names}
    exec(_parsed(source), namespace)
    function: Function = namespace["run"]
    function.__doc__ = source
    return function


def is_generated(function: FunctionType) -> bool:
    """Whether `generated` made the function."""
    return function.__code__.co_filename == __file__


def is_own(value: object) -> bool:
    """Whether `value` is one of blocktap's Python functions or classes."""
    if isinstance(value, FunctionType):  # its `__module__` may be that of a function which it wraps
        return str(value.__globals__.get("__name__")).startswith("blocktap.")
    return isinstance(value, type) and value.__module__.startswith("blocktap.")


def is_step(value: object) -> bool:
    """Whether `value` is one of blocktap's functions that is compiled from its Python code, as no primitive is."""
    return isinstance(value, FunctionType) and is_own(value) and not hasattr(value, "overloaded")


@lru_cache(maxsize=4096)
def names_read(code: CodeType, operations: tuple[str, ...] = ("LOAD_GLOBAL",)) -> tuple[str, ...]:
    """The names that these operations read, in the code and in the functions nested in it."""
    own = (step.argval for step in dis.get_instructions(code) if step.opname in operations)
    inner = (name for it in code.co_consts if isinstance(it, CodeType) for name in names_read(it, operations))
    return tuple(dict.fromkeys([*own, *inner]))


def surroundings(function: FunctionType) -> dict[str, Any]:
    """The globals that the function reads, and its closure, by name."""
    code, known = function.__code__, function.__globals__
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    found = {name: known[name] for name in names_read(code) if name in known}
    return found | {name: cell.cell_contents for name, cell in cells}


def rewired(function: FunctionType, link: Callable[[Any], Any]) -> FunctionType:
    """A copy of the function that has link(value) for each value of its globals and closure."""
    linked = {name: link(value) for name, value in surroundings(function).items()}
    closure = tuple(CellType(linked.pop(name)) for name in function.__code__.co_freevars)
    namespace = {"__name__": __name__} | linked
    copy = FunctionType(function.__code__, namespace, function.__name__, function.__defaults__, closure)
    copy.__doc__ = function.__doc__
    return copy
