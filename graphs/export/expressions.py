"""Translate the expressions of a Python function."""

import ast
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from inspect import getattr_static
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from ...blocks.compiling import NotPlain, attribute_of, is_fixed, parameters, value_of
from ...blocks.static import elementary
from .calls import Calls, built_in_name
from .values import BOOL, COMPLEX, INT, REAL, Record, Scalar, Span, Value, described, is_number

_METHODS = {"all", "any", "conj", "conjugate", "copy", "dot", "max", "mean", "min", "prod", "sum"}
_OF_ONE_ARGUMENT = {"numpy.max", "numpy.min", "numpy.round", "round"}
_TYPES = {BOOL: bool, INT: int, REAL: float, COMPLEX: complex}


class _DataType:
    """An array's `dtype`, of which only `type` is known."""

    def __init__(self, element: int) -> None:
        self.type = _TYPES[element]


class Expressions(Calls):
    """A method `_Name` translates the syntax of that name. `bindings` has the values of the function's `variables`."""

    function: Any
    variables: set[str]
    bindings: dict[str, Value]

    def call_by_name(self, function: FunctionType, given: dict[str, Value]) -> Value:
        """`call`, with the arguments by the names of their parameters."""
        raise NotImplementedError

    def value(self, node: ast.expr | None) -> Value:
        """The value of an expression. Any statements that it needs are written first."""
        if node is None:
            return None
        if not isinstance(node, ast.Slice) and is_fixed(node, self.variables):
            try:
                with np.errstate(all="ignore"):
                    found = value_of(node, self.function)
                is_read = isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
                if is_read or not isinstance(found, np.ndarray | range | Iterator):
                    return self.known(found, ast.unparse(node))
            except NotPlain:
                pass  # such as the call of a plain function
        if not hasattr(self, f"_{type(node).__name__}"):
            raise NotPlain(f"{type(node).__name__} is outside the plain subset")
        return getattr(self, f"_{type(node).__name__}")(node)

    def values(self, nodes: Sequence[ast.expr | None]) -> list[Value]:
        """The values from left to right, of which none is changed by working out a later one."""
        found: list[Value] = []
        for node in nodes:
            wrote, self.writes = self.writes, False
            value, lines = self.captured(partial(self.value, node.value if isinstance(node, ast.Starred) else node))
            if self.writes:
                found = [self.held(earlier) for earlier in found]
            self.lines += lines
            self.writes |= wrote
            found += self.entries(value) if isinstance(node, ast.Starred) else [value]
        return found

    def test(self, node: ast.expr) -> Value:
        """Whether the expression counts as true."""
        if isinstance(node, ast.BoolOp):
            return self._logic(isinstance(node.op, ast.And), node.values)
        value = self.value(node)
        if isinstance(value, Span | Record) or (isinstance(value, tuple) and type(value) is not tuple):
            raise NotPlain(f"{described(value)} is neither true nor false")
        return self.cast(value, BOOL) if isinstance(value, Scalar) else bool(value)

    def _logic(self, is_and: bool, nodes: list[ast.expr]) -> Value:
        first = self.test(nodes[0])
        if len(nodes) == 1:
            return first
        rest = partial(self._logic, is_and, nodes[1:])
        return self.chosen(first, rest, lambda: False) if is_and else self.chosen(first, lambda: True, rest)

    def _Name(self, node: ast.Name) -> Value:
        if node.id not in self.bindings:
            raise NotPlain(f"{node.id} may have no value here")
        return self.bindings[node.id]

    def _Tuple(self, node: ast.Tuple | ast.List) -> Value:
        return tuple(self.values(node.elts))

    _List = _Tuple

    def _Slice(self, node: ast.Slice) -> Value:
        return slice(*self.values([node.lower, node.upper, node.step]))

    def _Subscript(self, node: ast.Subscript) -> Value:
        owner, index = self.values([node.value, node.slice])
        return self.known(owner[index], str(index)) if type(owner) is dict else self.item(owner, index)

    def _Attribute(self, node: ast.Attribute) -> Value:
        owner, name = self.value(node.value), node.attr
        if isinstance(owner, Record):
            return self.member(owner, name)
        if not isinstance(owner, Scalar | Span | tuple):
            is_method = isinstance(getattr_static(type(owner), name, None), FunctionType)
            return getattr(owner, name) if is_method else self.known(attribute_of(owner, name), name)
        if name in ("real", "imag"):
            is_real = isinstance(owner, Span) and owner.element == REAL and name == "real"
            return owner if is_real else self.each(partial(self.part, name), owner)
        if isinstance(owner, Span) and name in ("shape", "size", "itemsize", "dtype"):
            size = reduce(partial(self.infix, ast.Mult), owner.shape)
            known = {"shape": owner.shape, "size": size, "itemsize": 16 if owner.element == COMPLEX else 8}
            return _DataType(owner.element) if name == "dtype" else known[name]
        raise NotPlain(f"the attribute {name} of {described(owner)} is not exported")

    def _UnaryOp(self, node: ast.UnaryOp) -> Value:
        if isinstance(node.op, ast.Not):
            return self.denied(self.test(node.operand))
        if isinstance(node.op, ast.Invert):
            raise NotPlain("~ is outside the plain subset")
        value = self.value(node.operand)
        return self.each(self.negated, value) if isinstance(node.op, ast.USub) else value

    def _BinOp(self, node: ast.BinOp) -> Value:
        return self.binary(type(node.op), *self.values([node.left, node.right]))

    def _Compare(self, node: ast.Compare) -> Value:
        def from_the(place: int, left: Value) -> Value:
            right, is_last = self.value(node.comparators[place]), place == len(node.ops) - 1
            right = right if is_last else self.simple(right)
            holds = self.binary(type(node.ops[place]), left, right)
            return holds if is_last else self.chosen(holds, partial(from_the, place + 1, right), lambda: False)

        if len(node.ops) == 1:
            return self.binary(type(node.ops[0]), *self.values([node.left, *node.comparators]))
        return from_the(0, self.value(node.left))

    def _BoolOp(self, node: ast.BoolOp) -> Value:
        is_and = isinstance(node.op, ast.And)

        def from_the(place: int) -> Value:
            value = self.value(node.values[place])
            if place == len(node.values) - 1:
                return value
            if not isinstance(value, Scalar):
                return from_the(place + 1) if bool(value) == is_and else value
            kept = not is_and if value.kind == BOOL else (value := self.simple(value))
            ways = (partial(from_the, place + 1), lambda: kept)
            return self.chosen(self.cast(value, BOOL), *(ways if is_and else ways[::-1]))

        return from_the(0)

    def _IfExp(self, node: ast.IfExp) -> Value:
        return self.chosen(self.test(node.test), partial(self.value, node.body), partial(self.value, node.orelse))

    def _ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> Value:
        (loop, *others), outer, items = node.generators, self.bindings, []
        if others or loop.ifs:
            raise NotPlain("a comprehension may have one for, and no if")
        for entry in self.entries(self.value(loop.iter)):
            self.bindings = outer | self._matched(loop.target, entry)
            items.append(self.held(self.value(node.elt), "entry"))
        self.bindings = outer
        return tuple(items)

    _GeneratorExp = _ListComp

    def _matched(self, target: Any, value: Value) -> dict[str, Value]:
        if isinstance(target, ast.Name):
            return {target.id: value}
        pairs = zip(target.elts, self.entries(value), strict=True)
        return {name: item for inner, entry in pairs for name, item in self._matched(inner, entry).items()}

    def _Call(self, node: ast.Call) -> Value:
        arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
        if isinstance(node.func, ast.Attribute) and node.func.attr in _METHODS and not node.keywords:
            owner = self.value(node.func.value)
            if is_number(owner) or isinstance(owner, Span | tuple):
                return self.built_in(f"numpy.{node.func.attr}", owner, *self._without_axis(node, arguments))
        callee, given = self.value(node.func), self.values(arguments)
        if (name := built_in_name(callee)) and (self.single or callee is not elementary.tanh):
            if node.keywords or len(given) > getattr(callee, "nin", 1 if name in _OF_ONE_ARGUMENT else len(given)):
                raise NotPlain(f"{name} is exported only without its optional arguments")
            return self.built_in(name, *given)
        named = dict(zip([keyword.arg for keyword in node.keywords][::-1], given[::-1], strict=False))
        return self._call_of(callee, given[: len(given) - len(named)], named)

    def _call_of(self, callee: Any, given: list[Value], named: dict[Any, Value]) -> Value:
        """A call of a plain function, or of a partial one or a method that has one inside."""
        if isinstance(callee, partial):
            bound = {name: self.known(value, name) for name, value in callee.keywords.items()}
            return self._call_of(callee.func, [*self.known(callee.args), *given], bound | named)
        if isinstance(callee, MethodType):
            return self._call_of(callee.__func__, [callee.__self__, *given], named)
        callee = getattr(callee, "py_func", callee)
        if not isinstance(callee, FunctionType) or str(callee.__module__).startswith(("numpy", "scipy")):
            raise NotPlain(f"{described(callee)} is no plain function")
        names = parameters(callee, len(given), named)
        return self.call_by_name(callee, dict(zip(names, [*given, *named.values()], strict=True)))

    def _without_axis(self, node: Any, arguments: list[ast.expr]) -> list[Value]:
        if len(arguments) != (node.func.attr == "dot"):
            raise NotPlain(f"{node.func.attr} is exported only without its optional arguments")
        return self.values(arguments)
