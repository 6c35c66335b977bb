"""The functions of Python, NumPy and blocktap that have no plain source to translate."""

import ast
import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from ...blocks.compiling import PURE_FUNCTIONS, NotPlain, as_sample, borrowed, keep_branch, port, registers, times
from ...blocks.static import elementary
from . import library
from .arrays import MOST_ENTRIES, Arrays, BecameComplexInC
from .text import REAL_FUNCTIONS
from .values import BOOL, COMPARISON, COMPLEX, INT, REAL, Scalar, Span, Value, Vector, is_number, kind_of

_OTHERS = (np.polyval, np.int64, np.intp, np.uint64, np.uintp, reversed, tuple, list, any, all)
_PRIMITIVES = (as_sample, borrowed, keep_branch, port, registers, times)
_NAMES = {
    **{id(f): f"numpy.{f.__name__}" for f in _OTHERS},
    **{id(f): f.__name__ for f in _PRIMITIVES},
    **{id(f): f"numpy.{f.__name__}" for f in (elementary.tanh, elementary.log, elementary.exp, elementary.decay)},
    **PURE_FUNCTIONS,
}
"""The C library's functions stand in for the elementary ones, which rest on the bits and range of a double."""

_SYNONYMS = {
    "absolute": "abs",
    "asarray": "array",
    "conjugate": "conj",
    "copy": "array",
    "deg2rad": "radians",
    "empty": "zeros",
    "empty_like": "zeros_like",
    "gamma": "tgamma",
    "list": "tuple",
    "maximum": "larger",
    "minimum": "smaller",
    "phase": "angle",
    "rad2deg": "degrees",
    "round": "rint",
}
_CASTS = {"bool": BOOL, "int": INT, "int64": INT, "uint64": INT, "float": REAL, "float64": REAL, "complex128": COMPLEX}
_OPERATIONS: dict[str, type] = {
    "add": ast.Add,
    "subtract": ast.Sub,
    "multiply": ast.Mult,
    "times": ast.Mult,
    "divide": ast.Div,
    "floor_divide": ast.FloorDiv,
    "remainder": ast.Mod,
    "pow": ast.Pow,
    "power": ast.Pow,
    "dot": ast.MatMult,
    "matmul": ast.MatMult,
}
_WRITTEN_OUT = "angle clip decay degrees heaviside larger logaddexp radians reciprocal sign sinc smaller square"


def built_in_name(function: Any) -> str | None:
    """The name by which `Calls.built_in` knows a function."""
    return _NAMES.get(id(function))


class Calls(Arrays):
    """A method `_of_name` translates the function of that name."""

    def built_in(self, full_name: str, *given: Value) -> Value:
        """The result of a function that has a `built_in_name`."""
        module, _, name = full_name.rpartition(".")
        name = _SYNONYMS.get(name, name).replace("arc", "a")
        if module == "cmath":
            given = tuple(self.cast(value, COMPLEX) for value in given)
        if full_name in ("round", "math.floor", "math.ceil", "math.trunc") and len(given) == 1:
            return self.cast(self.library(name, *given), INT)
        if name in _OPERATIONS and full_name != "math.remainder":
            return self.binary(_OPERATIONS[name], *map(self._operand, given))
        if hasattr(self, f"_of_{name}"):
            return getattr(self, f"_of_{name}")(*given)
        if name == "log" and len(given) == 2 and module != "numpy":
            return self.infix(ast.Div, *(self.library("log", value) for value in given))
        return self.each(self._of_a_number(name, full_name), *given)

    def _operand(self, value: Value) -> Value:
        return self.vector(value) if isinstance(value, tuple) else value

    def _of_a_number(self, name: str, full_name: str) -> Callable[..., Value]:
        if name in _CASTS:
            return partial(self.cast, kind=_CASTS[name])
        if name in ("real", "imag", "conj"):
            return partial(self.part, name)
        if name in ("isfinite", "isinf", "isnan"):
            return partial(self._classified, name)
        if name in REAL_FUNCTIONS:
            return partial(self.library, name)
        if name in _WRITTEN_OUT.split():
            return partial(self.call, getattr(library, name))
        raise NotPlain(f"{full_name} is not exported")

    def _classified(self, name: str, x: Value) -> Value:
        if kind_of(x) < COMPLEX:
            return Scalar(f"{name}({self.code(self.cast(x, REAL))}) != 0", BOOL, COMPARISON)
        parts = (self._classified(name, self.part(part, self.simple(x))) for part in ("real", "imag"))
        return self.infix(ast.BitAnd if name == "isfinite" else ast.BitOr, *parts)

    def _of_abs(self, x: Value) -> Value:
        if not is_number(x):
            return self.each(self._of_abs, x)
        if kind_of(x) == COMPLEX:
            return Scalar(self.library("abs", x).code, REAL)
        return self.library("fabs", x) if kind_of(x) == REAL else self.call(library.larger, x, self.negated(x))

    def _of_negative(self, x: Value) -> Value:
        return self.each(self.negated, x)

    def _of_complex(self, real: Value, imaginary: Value = 0) -> Value:
        return self.cast(self.infix(ast.Add, real, imaginary and self.infix(ast.Mult, imaginary, _UNIT)), COMPLEX)

    def _of_where(self, test: Value, a: Value, b: Value) -> Value:
        return self.each(lambda t, x, y: self.chosen(self.cast(t, BOOL), lambda: x, lambda: y), test, a, b)

    def _numbers(self, given: tuple[Value, ...]) -> list[Value]:
        """The arguments, or the entries of a lone one."""
        if len(given) > 1 or is_number(given[0]):
            return list(given)
        return [number for entry in self.entries(given[0]) for number in self._numbers((entry,))]

    def _of_max(self, *given: Value) -> Value:
        return reduce(partial(self._picked, max, library.larger), self._numbers(given))

    def _of_min(self, *given: Value) -> Value:
        return reduce(partial(self._picked, min, library.smaller), self._numbers(given))

    def _picked(self, known: Callable[..., Value], unknown: Callable[..., Value], a: Value, b: Value) -> Value:
        return self.call(unknown, a, b) if isinstance(a, Scalar) or isinstance(b, Scalar) else known(a, b)

    def _of_sum(self, items: Value) -> Value:
        if isinstance(items, Span) and len(items.shape) == 1:
            return self.call(library.total, items)
        return reduce(partial(self.infix, ast.Add), self._flat(items), 0)

    def _flat(self, items: Value) -> list[Value]:
        if not is_number(items) and not all(map(is_number, self.entries(items))):
            raise NotPlain("only the entries of a single row are summed or multiplied")
        return self._numbers((items,))

    def _of_prod(self, items: Value) -> Value:
        return reduce(partial(self.infix, ast.Mult), self._flat(items), 1)

    def _of_mean(self, items: Value) -> Value:
        return self.infix(ast.Div, self._of_sum(items), self.length(items))

    def _of_any(self, items: Value) -> Value:
        return reduce(partial(self.infix, ast.BitOr), (self.cast(x, BOOL) for x in self._flat(items)), False)

    def _of_all(self, items: Value) -> Value:
        return reduce(partial(self.infix, ast.BitAnd), (self.cast(x, BOOL) for x in self._flat(items)), True)

    def _of_interp(self, x: Value, knots: Value, values: Value) -> Value:
        return self.each(lambda at: self.call(library.interp, at, self.as_span(knots), self.as_span(values)), x)

    def _of_polyval(self, coefficients: Value, x: Value) -> Value:
        return self.each(partial(self.call, library.polyval, coefficients), x)

    def _of_len(self, value: Value) -> Value:
        return self.length(value)

    def _of_range(self, *ends: Value) -> Value:
        if any(isinstance(end, Scalar) for end in ends) or len(range(*ends)) > MOST_ENTRIES:
            raise NotPlain("outside a for loop, a range must be short and fixed")
        return tuple(range(*ends))

    def _of_tuple(self, items: Value) -> Value:
        return tuple(self.entries(items))

    def _of_reversed(self, items: Value) -> Value:
        return tuple(self.entries(items)[::-1])

    def _of_enumerate(self, items: Value, start: int = 0) -> Value:
        return tuple(enumerate(self.entries(items), start))

    def _of_zip(self, *sequences: Value) -> Value:
        return tuple(zip(*map(self.entries, sequences), strict=False))

    def _filled(self, element: int, shape: Value, value: Value) -> Span:
        shape = shape if isinstance(shape, tuple) else (shape,)
        if any(isinstance(length, Scalar) for length in shape):
            raise NotPlain("a new array needs a fixed size")
        array = self.scratch(element, shape, math.prod(shape))
        if value is not None:
            self.store(array, value)
        return array

    def _of_registers(self, like: Span | Vector, size: Value) -> Value:
        return self._filled(self.as_span(like).element, size, None)

    def _of_zeros(self, shape: Value) -> Value:
        return self._filled(REAL, shape, 0.0)

    def _of_ones(self, shape: Value) -> Value:
        return self._filled(REAL, shape, 1.0)

    def _of_zeros_like(self, like: Value) -> Value:
        return 0.0 if is_number(like) else self._filled(max(map(kind_of, self._flat(like))), self.length(like), 0)

    def _of_array(self, items: Value) -> Value:
        if is_number(items):
            return items
        vector = self.vector(items)
        shape = (len(vector), len(vector[0])) if isinstance(vector[0], Vector) else len(vector)
        return self._filled(max(map(kind_of, self._numbers((vector,)))), shape, vector)

    def _of_borrowed(self, array: Value) -> Value:
        return array

    def _of_keep_branch(self) -> None:
        pass

    def _of_port(self, x: Value, i: Value) -> Value:
        return self.item(x, i) if isinstance(x, tuple) else x

    def _of_as_sample(self, value: Value, zero: Value) -> Value:
        return self.sample(value, kind_of(zero))

    def sample(self, value: Value, kind: int) -> Value:
        """An equation's result as one number, which a signal of this kind can carry."""
        numbers = self._numbers((value,)) if isinstance(value, Span | Vector) else [value]
        if len(numbers) != 1:
            raise NotPlain(f"the result is {len(numbers)} numbers, and not one")
        if kind_of(numbers[0]) > kind:
            raise BecameComplexInC("a real signal gets a complex number")
        return numbers[0]


_UNIT = Scalar("I", COMPLEX)
