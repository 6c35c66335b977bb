"""What a Python expression stands for while it is translated.

A value that is known by then is itself: a number, a function, a module. A tuple is a tuple of values, whose entries
become separate variables. The rest are the classes here, which hold C code. A value's `form` has no code in it.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...blocks.compiling import NotPlain

Value = Any
BOOL, INT, REAL, COMPLEX = range(4)
CHOICE, LOGIC, BITS, COMPARISON, SUM, PRODUCT, PREFIX, ATOM = range(8)
"""How tightly an expression binds."""


@dataclass(frozen=True)
class Scalar:
    """A number of some `kind`. If it is the result of a binary operation, `operation` is (left, sign, right)."""

    code: str
    kind: int
    binding: int = ATOM
    operation: tuple[str, str, str] | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Span:
    """An array that lies row after row from `offset` entries past a pointer. Its elements are of a kind or a dtype."""

    pointer: str
    element: Any
    shape: tuple[Any, ...]
    is_writable: bool = True
    offset: Any = 0


@dataclass(frozen=True)
class Record:
    """An element of a structured array, which `pointer` points to."""

    pointer: str
    dtype: np.dtype[Any]

    def member(self, name: str) -> str:
        """The code for a member."""
        return f"{self.pointer[1:]}.{name}" if self.pointer.startswith("&") else f"{self.pointer}->{name}"


class Vector(tuple[Any, ...]):
    """A short array, entry by entry. Unlike a tuple it takes part in arithmetic."""


def is_number(value: Value) -> bool:
    """Whether the value is one number, known or not."""
    return isinstance(value, Scalar | int | float | complex)


def kind_of(value: Value) -> int:
    """BOOL, INT, REAL or COMPLEX."""
    if not is_number(value):
        raise NotPlain(f"a number is needed in place of {described(value)}")
    return value.kind if isinstance(value, Scalar) else [bool, int, float, complex].index(type(value))


def element_of(dtype: np.dtype[Any]) -> Any:
    """What a `Span` of this dtype holds."""
    if dtype.kind not in "biufc" and not dtype.names:
        raise NotPlain(f"an array of {dtype} is not exported")
    return dtype if dtype.names else {"b": BOOL, "f": REAL, "c": COMPLEX}.get(dtype.kind, INT)


def described(value: Value) -> str:
    """The value, for a message."""
    named = {Span: "an array", Vector: "an array", tuple: "a tuple", Record: "a record", Scalar: "a number"}
    return named.get(type(value)) or getattr(value, "__name__", None) or repr(value)[:40]


def form_of(value: Value, *, keeps_floats: bool = True) -> Value:
    """What a variable must be like to hold the value. Known numbers stay in it, but floats only with `keeps_floats`."""
    match value:
        case Scalar():
            return Scalar("", value.kind)
        case Span():
            return replace(value, pointer="", shape=tuple(map(form_of, value.shape)), offset=0)
        case Record():
            return replace(value, pointer="")
        case tuple():
            return type(value)(form_of(item, keeps_floats=keeps_floats) for item in value)
    return Scalar("", kind_of(value)) if isinstance(value, float | complex) and not keeps_floats else value


def key_of(form: Value) -> Hashable:
    """What tells forms apart. In Python 1 equals 1.0 and True, and unlike objects may print alike."""
    if isinstance(form, tuple):
        return (type(form), *map(key_of, form))
    return repr(form) if is_number(form) or isinstance(form, Span | Record | str) else id(form)


def joined(a: Value, b: Value) -> Value:
    """The narrowest form that covers two forms."""
    if key_of(a) == key_of(b):
        return a
    if is_number(a) and is_number(b):
        return Scalar("", max(kind_of(a), kind_of(b)))
    if isinstance(a, tuple) and type(a) is type(b) and len(a) == len(b):
        return type(a)(map(joined, a, b))
    if isinstance(a, Span) and isinstance(b, Span) and (a.element, len(a.shape)) == (b.element, len(b.shape)):
        return replace(a, shape=joined(a.shape, b.shape), is_writable=a.is_writable and b.is_writable)
    raise NotPlain(f"one variable or result is both {described(a)} and {described(b)}")


def named(form: Value, name: str, declare: Callable[[str, Value], str]) -> Value:
    """The form as a value, with the identifier declare(name, piece) for each piece that is not known."""
    match form:
        case Scalar():
            return Scalar(declare(name, form), form.kind)
        case Span():
            pointer = declare(name, form)
            return replace(form, pointer=pointer, shape=tuple(named(n, f"{name}_length", declare) for n in form.shape))
        case Record():
            return replace(form, pointer=declare(name, form))
        case tuple():
            return type(form)(named(item, f"{name}{i}", declare) for i, item in enumerate(form))
    return form


def paired(variable: Value, value: Value) -> Iterator[tuple[str, Value]]:
    """Each identifier of a `named` form, and the piece of the value that goes into it."""
    if isinstance(variable, Scalar):
        yield variable.code, value
    elif isinstance(variable, Span | Record):
        yield variable.pointer, value
        if isinstance(variable, Span):
            yield from paired(variable.shape, value.shape)
    elif isinstance(variable, tuple):
        for inner, item in zip(variable, value, strict=True):
            yield from paired(inner, item)
