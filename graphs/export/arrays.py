"""Arrays, tuples and records in C: their entries, slices and arithmetic."""

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ...blocks.compiling import OPERATORS, Function, NotPlain
from . import library
from .body import SIGNS, Body
from .unit import members_of
from .values import (
    COMPLEX,
    INT,
    PREFIX,
    PRODUCT,
    REAL,
    Record,
    Scalar,
    Span,
    Value,
    Vector,
    described,
    element_of,
    is_number,
    kind_of,
)

MOST_ENTRIES = 1024
"""The longest array that is written out entry by entry."""

_HIGHEST_PRODUCT = 8
"""A whole power up to this is a product, which is faster than `pow`."""


class Arrays(Body):
    """`checks_indices` gives an index that is not known Python's meaning below 0, and keeps it within its array."""

    checks_indices = False

    def call(self, function: Function, *given: Value) -> Value:
        """The result of a Python function, which is translated."""
        raise NotImplementedError

    def known(self, value: Any, hint: str = "table") -> Value:
        """The value for a Python object."""
        if isinstance(value, np.generic | np.ndarray) and not value.ndim and not value.dtype.names:
            return value.item()
        if isinstance(value, np.ndarray):
            return Span(self.unit.table(hint, value, self.single), element_of(value.dtype), value.shape, False)
        if isinstance(value, tuple | list):
            return tuple(self.known(item, hint) for item in value)
        kinds = [kind for kind in (bool, int, float, complex) if isinstance(value, kind)]
        return kinds[0](value) if kinds else value

    def length(self, value: Value) -> Value:
        """len(value)."""
        if not isinstance(value, Span | tuple):
            raise NotPlain(f"{described(value)} has no length")
        return value.shape[0] if isinstance(value, Span) else len(value)

    def entries(self, value: Value) -> list[Value]:
        """What a loop over the value would give."""
        length = self.length(value)
        if isinstance(length, Scalar) or length > MOST_ENTRIES:
            raise NotPlain("this needs a short array of a fixed length; write a loop over range()")
        return [self.item(value, i) for i in range(length)]

    def as_span(self, items: Value) -> Span:
        """A tuple of numbers as an array, which an index that is not known can reach into."""
        if isinstance(items, Span):
            return items
        if _is_known(items):
            return self.known(np.array(items))  # type: ignore[no-any-return]
        kind = max(map(kind_of, items))
        codes = ", ".join(map(self.code, items))
        return Span(f"(const {self.unit.type_of(kind, self.single)}[]){{{codes}}}", kind, (len(items),), False)

    def item(self, owner: Value, index: Value) -> Value:
        """owner[index]. An entry's code can be assigned to."""
        length = self.length(owner)
        if isinstance(index, tuple):
            if any(isinstance(inner, slice) for inner in index[:-1]):
                raise NotPlain("a column of an array is not exported")
            return reduce(self.item, index, owner)
        if isinstance(index, slice):
            return self._slice(owner, index)
        if kind_of(index) > INT:
            raise NotPlain("an index is not a whole number")
        if not isinstance(index, Scalar):
            if not isinstance(length, Scalar) and not -length <= index < length:
                raise NotPlain(f"the index {index} is outside an array of {length}")
            if isinstance(owner, tuple):
                return owner[index]
            index = self.infix(ast.Add, length, index) if index < 0 else index
        elif self.checks_indices:
            index = self.call(library.place, index, length)
        return self._row(self.as_span(owner), index)

    def _moved(self, span: Span, rows: Value) -> Value:
        size = reduce(partial(self.infix, ast.Mult), span.shape[1:], 1)
        return self.infix(ast.Add, span.offset, self.infix(ast.Mult, rows, size))

    def _row(self, span: Span, index: Value) -> Value:
        offset = self._moved(span, index)
        if len(span.shape) > 1:
            return replace(span, shape=span.shape[1:], offset=offset)
        code = f"{span.pointer}[{self.code(offset)}]"
        return Record(f"&{code}", span.element) if isinstance(span.element, np.dtype) else Scalar(code, span.element)

    def _slice(self, owner: Value, index: slice) -> Value:
        length, ends = self.length(owner), (index.start, index.stop)
        is_fixed = not any(isinstance(it, Scalar) for it in (length, *ends, index.step))
        if is_fixed and (isinstance(owner, tuple) or index.step not in (None, 1)):
            return (tuple if type(owner) is tuple else Vector)(self.entries(owner)[index])
        if index.step not in (None, 1):
            raise NotPlain("a slice with a step needs fixed ends")
        span = self.as_span(owner)
        if is_fixed:
            start, stop, _ = index.indices(length)
            return replace(span, shape=(max(stop - start, 0), *span.shape[1:]), offset=self._moved(span, start))
        start, stop = (self._end(end, default, length) for end, default in zip(ends, (0, length), strict=True))
        count = self.infix(ast.Sub, stop, start)
        count = self.call(library.larger, count, 0) if self.checks_indices else count
        return replace(span, shape=(count, *span.shape[1:]), offset=self._moved(span, start))

    def _end(self, end: Value, default: Value, length: Value) -> Value:
        if end is None:
            return default
        if self.checks_indices:
            return self.call(library.bound, end, length)
        return self.infix(ast.Add, length, end) if not isinstance(end, Scalar) and end < 0 else end

    def member(self, record: Record, name: str) -> Value:
        """record.name, whose code can be assigned to."""
        if name not in (members := members_of(record.dtype)):
            raise NotPlain(f"a record has no field {name}")
        code, element = record.member(members[name]), element_of(record.dtype[name])
        return Record(f"&{code}", element) if isinstance(element, np.dtype) else Scalar(code, element)

    def store(self, place: Value, value: Value) -> None:
        """Write a value to an entry, or to every entry of an array."""
        self.writes = True
        if not isinstance(place, Span):
            if kind_of(value) == COMPLEX > kind_of(place):
                raise BecameComplexInC("a complex number is stored in a real array")
            self.put(place.code, value)
            return
        places, values = self.entries(place), self.held(self.vector(value))
        for inner, item in zip(places, [values] * len(places) if is_number(values) else values, strict=True):
            self.store(inner, item)

    def vector(self, value: Value) -> Value:
        """An array or a tuple entry by entry. A number stays as it is."""
        return value if is_number(value) else Vector(map(self.vector, self.entries(value)))

    def each(self, function: Callable[..., Value], *given: Value) -> Value:
        """A function of numbers, applied entry by entry if there are arrays among them."""
        if all(map(is_number, given)):
            return function(*given)
        vectors = [self.simple(self.vector(value)) for value in given]
        depth = max(map(_depth, vectors))
        count = max(len(vector) for vector in vectors if _depth(vector) == depth)
        rows = [[it] * count if _depth(it) < depth else list(it) * (count if len(it) == 1 else 1) for it in vectors]
        return Vector(self.each(function, *row) for row in zip(*rows, strict=True))

    def binary(self, operation: type, a: Value, b: Value) -> Value:
        """Any of Python's binary operations and comparisons."""
        if operation is ast.MatMult:
            return self.product(a, b)
        if not any(isinstance(it, Scalar | Span | Vector) for it in (a, b)):
            if operation not in (ast.Add, ast.Mult, ast.Is, ast.IsNot) and not _is_known((a, b), others=True):
                raise NotPlain("tuples cannot be compared or subtracted")
            return OPERATORS[operation](a, b)
        if operation in (ast.Is, ast.IsNot) and (a is None or b is None):
            return operation is ast.IsNot
        if operation not in (*SIGNS, ast.Pow, ast.Mod, ast.FloorDiv):
            raise NotPlain(f"the operation {operation.__name__} is not exported")
        return self.each(partial(self._of_numbers, operation), a, b)

    def _of_numbers(self, operation: type, a: Value, b: Value) -> Value:
        if operation in SIGNS:
            return self.infix(operation, a, b)
        if _is_known((a, b)):
            return OPERATORS[operation](a, b)
        if operation is ast.Pow:
            if type(b) is int and 0 < abs(b) <= _HIGHEST_PRODUCT:
                return (
                    self.call(library.power, a, b) if b > 0 else self.infix(ast.Div, 1.0, self.binary(ast.Pow, a, -b))
                )
            return self.library("pow", a, b)
        a, b, is_whole = self.simple(a), self.simple(b), max(kind_of(a), kind_of(b)) <= INT
        cut = Scalar(f"{self.code(a, PRODUCT)} % {self.code(b, PREFIX)}", INT, PRODUCT)
        rest = self.call(library.remainder, a, b, cut if is_whole else self.library("fmod", a, b))
        if operation is ast.Mod:
            return rest
        quotient = f"{self.code(self.infix(ast.Sub, a, rest), PRODUCT)} / {self.code(b, PREFIX)}"
        return Scalar(quotient, INT, PRODUCT) if is_whole else self.library("rint", Scalar(quotient, REAL, PRODUCT))

    def product(self, a: Value, b: Value) -> Value:
        """a @ b."""
        if all(isinstance(it, Span) and len(it.shape) == 1 for it in (a, b)):
            return self.call(library.dot, a, b)
        a, b = self.vector(a), self.held(self.vector(b))
        if _depth(a) > 1:
            return Vector(self.product(row, b) for row in a)
        terms = [self.binary(ast.Mult, left, right) for left, right in zip(a, b, strict=True)]
        return reduce(partial(self.binary, ast.Add), terms)


class BecameComplexInC(NotPlain):
    """A stage that was taken for real has a complex signal."""


def _depth(value: Value) -> int:
    return 1 + (_depth(value[0]) if value else 0) if isinstance(value, tuple) else 0


def _is_known(value: Value, others: bool = False) -> bool:
    """Whether the value is made of known numbers alone or, with `others`, of any known things."""
    if isinstance(value, tuple):
        return all(_is_known(item, others) for item in value)
    return not isinstance(value, Scalar | Span | Record) and (others or is_number(value))
