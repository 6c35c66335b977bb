"""Restate a user's code so that, compiled, it can only mean what it means in Python.

Numba is never given a user's function. It gets a copy that is built from a closed set of statements, checked
operations and pure library functions. All that the function reads from outside itself, Python works out before each
call and passes in as data, so nothing is frozen, and other values need no other machine code.
"""

import ast
import cmath
import copy
import math
from types import FunctionType
from typing import Any, cast

import numpy as np
from numba.extending import is_jitted

from . import checked
from .functions import Function, generated, is_own, is_step, surroundings
from .recipe import Fingerprint
from .source import NUMBERS, OPERATORS, PURE_FUNCTIONS, NotPlain, assigned, definition, is_fixed, parameters, value_of

_PREFIX = "_blocktap_"
_VALUES = _PREFIX + "values"
_MODULES = {"numpy": np, "math": math, "cmath": cmath}
_KEPT = (
    *(ast.Return, ast.Assign, ast.If, ast.For, ast.While, ast.Break, ast.Continue, ast.Pass, ast.Expr),
    *(ast.Name, ast.Subscript, ast.Slice, ast.Tuple, ast.List, ast.ListComp, ast.comprehension, ast.IfExp),
    *(ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.UAdd, ast.Not, ast.Load, ast.Store),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)
"""The syntax that Numba and Python read alike."""

_ATTRIBUTES = {"T", "imag", "ndim", "real", "shape", "size"}
_METHODS = {"conj", "conjugate", "copy", "dot", "max", "mean", "min", "sum"}
_TO_INTEGER = {"int", "round", "math.ceil", "math.floor", "math.trunc"}
_OF_INTEGERS = {"math.comb", "math.factorial", "math.lcm", "math.perm", "math.prod"}
"""Their results may be of any size."""

_UNCHECKED = {"abs", "bool", "complex", "enumerate", "float", "len", "max", "min", "range", "zip"}
_DTYPES = tuple(map(np.dtype, (bool, np.int64, float, complex)))


def _data(value: Any) -> Any:
    """`value` as an argument of compiled code. Numba widens narrower types at other places than NumPy does."""
    if type(value) in (float, complex, bool) or (type(value) is int and abs(value) < checked.LARGEST_INTEGER):
        return value
    if type(value) in (tuple, list):
        return tuple(map(_data, value))
    if isinstance(value, np.generic) and value.dtype in _DTYPES:
        return value.item()
    if type(value) is np.ndarray and value.dtype in _DTYPES:
        view = value.view()
        view.flags.writeable = False
        return view
    raise NotPlain(f"a {type(value).__name__} is not taken as data")


class Accounted:
    """`function(values(), *arguments)` does what one of blocktap's functions, and the user's code in it, does."""

    def __init__(self, function: Function) -> None:
        self.data: list[tuple[ast.expr, FunctionType, type]] = []
        self.callees: list[tuple[ast.expr, FunctionType, Any]] = []
        self._restated: dict[tuple[Any, ...], Function | None] = {}
        self._codes: list[tuple[FunctionType, Any]] = []
        try:
            self.function = self.restated(cast(FunctionType, function))
        except Exception as error:  # such as an unknown name, which Python will report if it gets there
            raise NotPlain(error) from error

    def values(self) -> tuple[Any, ...] | None:
        """The data that the code now reads, or None if it has come to call other functions or read other types."""
        try:
            with np.errstate(all="ignore"):
                found = [_data(value_of(node, function)) for node, function, _ in self.data]
            is_current = (
                all(type(value) is kind for value, (_, _, kind) in zip(found, self.data, strict=True))
                and all(value_of(node, function) is callee for node, function, callee in self.callees)
                and all(function.__code__ is code for function, code in self._codes)
            )
        except Exception:
            return None
        return tuple(found) if is_current else None

    def restated(self, function: FunctionType, filled: tuple[str, ...] | None = None, finite: bool = True) -> Function:
        """The function with the data as its first parameter. A user's has only the parameters `filled` after it."""
        key = (function, filled, finite := finite and not hasattr(function, "takes_nan"))
        if key not in self._restated:
            self._restated[key] = None
            self._codes.append((function, function.__code__))
            restating = _Own(self, function) if filled is None else _Users(self, function, filled)
            restating.finite = finite
            self._restated[key] = restating.result()
        if (found := self._restated[key]) is None:
            raise NotPlain("it calls itself")
        return found


def _parsed(source: str) -> Any:
    return ast.parse(source).body[0]


class _Restating(ast.NodeTransformer):
    finite = True  # whether a result that is not finite is left to Python

    def __init__(self, accounted: Accounted, function: FunctionType) -> None:
        self._accounted, self._function = accounted, function
        self._tree = copy.deepcopy(definition(function))
        self._names: dict[str, Any] = {_PREFIX + name: module for name, module in _MODULES.items()}

    def _generated(self, signature: str, body: list[ast.stmt]) -> Function:
        made = _parsed(f"def run({_VALUES}, {signature}): pass")
        made.body = body
        return generated(ast.unparse(ast.fix_missing_locations(made)), **self._names)

    def _bound(self, value: Any) -> ast.Name:
        self._names[name := f"{_PREFIX}{len(self._names)}"] = value
        return ast.Name(name)

    def _call(self, function: Function, *arguments: ast.expr) -> ast.Call:
        return ast.Call(self._bound(function), list(arguments), [])

    def _call_of(self, callee: Any, node: ast.Call) -> ast.expr:
        """A call whose arguments have been restated, of anything that is or may reach a user's code."""
        given = [*node.args, *(keyword.value for keyword in node.keywords)]
        if any(isinstance(argument, ast.Starred) for argument in given):
            raise NotPlain("it unpacks arguments")
        if is_step(callee) and Fingerprint(callee).foreign:
            return ast.Call(
                self._bound(self._accounted.restated(callee)), [ast.Name(_VALUES), *node.args], node.keywords
            )
        if is_own(callee) or is_jitted(callee):  # a function that the user has compiled is that in Python too
            return ast.Call(self._bound(callee), node.args, node.keywords)
        if id(callee) in PURE_FUNCTIONS and not node.keywords:
            return self._library_call(PURE_FUNCTIONS[id(callee)], given)
        if not isinstance(callee, FunctionType):
            raise NotPlain(f"it calls {callee!r}")
        filled = parameters(callee, len(node.args), [keyword.arg for keyword in node.keywords])
        return self._call(self._accounted.restated(callee, tuple(filled), self.finite), ast.Name(_VALUES), *given)

    def _library_call(self, name: str, given: list[ast.expr]) -> ast.expr:
        if name in _OF_INTEGERS or (name in (*_TO_INTEGER, "numpy.round") and len(given) != 1):
            raise NotPlain(f"it calls {name}")
        if name in ("pow", "numpy.power"):
            return self._call(checked.operation("pow", False, self.finite), *given)
        if name == "numpy.clip":
            return self._call(checked.clip, *given)
        if name in _TO_INTEGER:
            given = [self._call(checked.bounded, *given)]
        call = ast.Call(_parsed(_PREFIX * ("." in name) + name).value, given, [])
        return call if name in _UNCHECKED or not self.finite else self._call(checked.finite, call)


class _Own(_Restating):
    """One of blocktap's functions, which hands the data on to the user's code that it reaches."""

    def result(self) -> Function:
        around = surroundings(self._function)
        self._foreign = {name: value for name, value in around.items() if Fingerprint(value).foreign}
        self._names |= {name: value for name, value in around.items() if name not in self._foreign}
        arguments = self._tree.args
        arguments.defaults = [ast.Constant(value) for value in self._function.__defaults__ or ()]
        for argument in ast.walk(arguments):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        return self._generated(ast.unparse(arguments), [self.visit(statement) for statement in self._tree.body])

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not (isinstance(node.func, ast.Name) and node.func.id in self._foreign):
            return self.generic_visit(node)
        callee, node.func = self._foreign[node.func.id], ast.Constant(None)
        self.generic_visit(node)
        return self._call_of(callee, node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self._foreign:
            raise NotPlain(f"{node.id} is not simply called")
        return node


class _Users(_Restating):
    """A user's function."""

    def __init__(self, accounted: Accounted, function: FunctionType, filled: tuple[str, ...]) -> None:
        super().__init__(accounted, function)
        self._filled, self._variables = filled, assigned(self._tree) | set(filled)
        self._floats: list[ast.expr] = []

    def result(self) -> Function:
        if any(name.startswith(_PREFIX) for name in self._variables):
            raise NotPlain("it uses a reserved name")
        every = [node.arg for node in ast.walk(self._tree.args) if isinstance(node, ast.arg)]
        changed_defaults = [name for name in every if name in self._variables and name not in self._filled]
        body: list[ast.stmt] = [ast.Assign([ast.Name(name)], self._read(ast.Name(name))) for name in changed_defaults]
        body += map(self.visit, self._tree.body[ast.get_docstring(self._tree) is not None :])
        return self._generated(", ".join(self._filled), body or [ast.Pass()])

    def visit(self, node: ast.AST) -> Any:
        if not (isinstance(node, ast.expr) and is_fixed(node, self._variables)):
            return super().visit(node)
        if isinstance(getattr(node, "ctx", None), ast.Store):
            raise NotPlain("it changes something outside itself")
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Constant) and self._has_value(node, object):
            return self._read(node)
        # An array that is computed here is a new one for each call, which the code may write to.
        return self._read(node) if self._has_value(node, NUMBERS) else super().visit(node)

    def _has_value(self, node: ast.expr, kinds: Any) -> bool:
        try:
            with np.errstate(all="ignore"):
                return isinstance(value_of(node, self._function), kinds)
        except NotPlain:
            return False

    def _read(self, node: ast.expr) -> ast.expr:
        with np.errstate(all="ignore"):
            value = value_of(node, self._function)
        if not any(isinstance(inner, ast.Name) for inner in ast.walk(node)):
            read: ast.expr = ast.Constant(value if value is None else _data(value))
        else:
            read = _parsed(f"{_VALUES}[{len(self._accounted.data)}]").value
            self._accounted.data.append((node, self._function, type(_data(value))))
        self._floats += [read] * isinstance(value, float | complex)
        return read

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, _KEPT):
            raise NotPlain(f"it uses {type(node).__name__}")
        return super().generic_visit(node)

    def _operation(self, operation: ast.operator, left: ast.expr, right: ast.expr, in_place: bool) -> ast.expr:
        name = OPERATORS[type(operation)].__name__
        is_float = left in self._floats or right in self._floats
        if name in ("and_", "or_", "xor", "matmul") and in_place:
            raise NotPlain("it changes bits or a matrix in place")
        if name in ("and_", "or_", "xor", "matmul") or (is_float and not in_place and name in ("add", "sub", "mul")):
            result: ast.expr = ast.BinOp(left, operation, right)
        else:
            result = self._call(checked.operation(name, in_place, self.finite), left, right)
        self._floats += [result] * (is_float or name == "truediv")
        return result

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return self._operation(node.op, self.visit(node.left), self.visit(node.right), in_place=False)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        target = self.visit(node.target)
        return ast.Assign([target], self._operation(node.op, target, self.visit(node.value), in_place=True))

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        return self.visit(ast.Assign([node.target], node.value) if node.value else ast.Pass())

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.USub):
            return self._call(checked.negative, self.visit(node.operand))
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if node.attr not in _ATTRIBUTES or isinstance(node.ctx, ast.Store):
            raise NotPlain(f"it uses the attribute {node.attr}")
        return ast.Attribute(self.visit(node.value), node.attr)

    def visit_Raise(self, node: ast.AST) -> ast.stmt:
        return ast.Raise(self._bound(checked.Doubt))

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        return ast.If(ast.UnaryOp(ast.Not(), self.visit(node.test)), [self.visit_Raise(node)], [])

    def visit_Call(self, node: ast.Call) -> ast.expr:
        callee = value_of(node.func, self._function) if is_fixed(node.func, self._variables) else None
        node.args = [self.visit(argument) for argument in node.args]
        for keyword in node.keywords:
            keyword.value = self.visit(keyword.value)
        if isinstance(node.func, ast.Attribute) and isinstance(getattr(callee, "__self__", 0), (*NUMBERS, np.ndarray)):
            is_method = callee is None or hasattr(callee, "__self__")
            if is_method and node.func.attr in _METHODS and not node.keywords:
                return ast.Call(ast.Attribute(self.visit(node.func.value), node.func.attr), node.args, [])
        self._accounted.callees.append((node.func, self._function, callee))
        return self._call_of(callee, node)
