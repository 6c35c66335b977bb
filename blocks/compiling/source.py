"""A function's syntax tree, and the values of the expressions in it that do not depend on its arguments."""

import ast
import builtins
import cmath
import dis
import inspect
import linecache
import math
import operator
from bisect import bisect_left
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from .bytecode import decompiled
from .functions import Function, is_generated

OPERATORS: dict[type, Function] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda a, b: a in b,
    ast.NotIn: lambda a, b: a not in b,
}

_NUMPY_FUNCTIONS = (
    "all angle any argmax argmin array asarray clip complex128 concatenate copy cross cumsum diff dot empty empty_like "
    "eye float64 imag interp linalg.det linalg.inv linalg.norm linalg.solve max mean min ones outer prod real roll "
    "round searchsorted sinc sum where zeros zeros_like"
)
_BUILT_IN = (abs, bool, complex, enumerate, float, int, len, max, min, pow, range, round, sum, zip)

PURE_FUNCTIONS: dict[int, str] = {
    **{id(f): f.__name__ for f in _BUILT_IN},
    **{id(f): f"{m.__name__}.{name}" for m in (math, cmath) for name, f in vars(m).items() if inspect.isbuiltin(f)},
    **{id(f): f"numpy.{f.__name__}" for f in vars(np).values() if isinstance(f, np.ufunc)},
    **{id(operator.attrgetter(name)(np)): f"numpy.{name}" for name in _NUMPY_FUNCTIONS.split()},
}
"""The full names, by `id`, of the library functions whose results depend on their arguments alone."""

NUMBERS = (bool, int, float, complex, np.bool_, np.number)
_FIELDS = (MemberDescriptorType, type(dis.Positions.lineno), staticmethod)
_LAYOUT = {"CACHE", "EXTENDED_ARG", "NOP", "NOT_TAKEN", "PRECALL", "PUSH_NULL", "RESUME"}


class NotPlain(Exception):
    """A function is outside the plain subset of Python. The message says what in it is."""


def definition(function: FunctionType) -> ast.FunctionDef:
    """The syntax tree of the code that the function runs, with a lambda as a `def`. It is shared: do not change it."""
    if is_generated(function):
        return _generated_definition(str(function.__doc__))
    linecache.lazycache(function.__code__.co_filename, function.__globals__)
    if (found := _definition(function.__code__, function.__code__.co_filename)) is None:
        raise NotPlain("its source cannot be found, and without that it cannot have a while, a try or a comprehension")
    return found


@lru_cache(maxsize=1024)
def _generated_definition(source: str) -> ast.FunctionDef:
    return next(node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef))


@lru_cache(maxsize=1024)
def _definition(code: CodeType, file: str) -> ast.FunctionDef | None:
    """A file may have been edited since it ran, and a line may hold several lambdas, so the code must match."""
    linecache.checkcache(file)
    for node in _functions("".join(linecache.getlines(file))).get(code.co_firstlineno, ()):
        with suppress(SyntaxError):
            if _operations(_code_of(node, code.co_freevars)) == _operations(code):
                return node if isinstance(node, ast.FunctionDef) else _as_definition(node)
    return decompiled(code)


@lru_cache(maxsize=64)
def _functions(text: str) -> dict[int, list[ast.FunctionDef | ast.Lambda]]:
    """The functions in a file, by their first lines."""
    found: dict[int, list[ast.FunctionDef | ast.Lambda]] = {}
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.FunctionDef | ast.Lambda):
                found.setdefault([*getattr(node, "decorator_list", ()), node][0].lineno, []).append(node)
    return found


def _as_definition(node: ast.Lambda) -> ast.FunctionDef:
    made: Any = ast.parse("def function(): pass").body[0]
    made.args, made.body = node.args, [ast.copy_location(ast.Return(node.body), node.body)]
    return ast.copy_location(made, node)  # type: ignore[no-any-return]


def _code_of(node: ast.FunctionDef | ast.Lambda, closure: tuple[str, ...]) -> CodeType:
    module: Any = ast.parse(f"def outer({', '.join(closure)}): pass")
    outer = module.body[0]
    outer.body = [ast.copy_location(ast.Expr(node), node)] if isinstance(node, ast.Lambda) else [node]
    if isinstance(node, ast.FunctionDef) and node.name not in closure:
        outer.body.insert(0, ast.copy_location(ast.Global([node.name]), node))
    code = compile(module, "", "exec", dont_inherit=True)
    for _ in range(2):
        code = [inner for inner in code.co_consts if isinstance(inner, CodeType)][-1]
    return code


def _operations(code: CodeType) -> list[Any]:
    """What the code does, less the details that depend on the rest of its file."""
    steps = [step for step in dis.get_instructions(code) if step.opname not in _LAYOUT]
    offsets = [step.offset for step in steps]

    def operand(step: dis.Instruction) -> Any:
        if step.opcode in dis.hasjrel:
            return bisect_left(offsets, step.argval)
        return _operations(step.argval) if isinstance(step.argval, CodeType) else repr(step.argval)

    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return [arguments, *((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), operand(step)) for step in steps)]


def parameters(function: FunctionType, positional: int, keywords: Collection[str | None] = ()) -> list[str]:
    """The parameters that a call with these arguments fills, in the call's order. The others take their defaults."""
    code = function.__code__
    if code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
        raise NotPlain("it takes *args or **kwargs")
    every = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    filled = [*every[: min(positional, code.co_argcount)], *map(str, keywords)]
    if len(set(filled) & set(every)) != positional + len(keywords) or set(every) - {*filled, *defaults(function)}:
        raise NotPlain("it is called with other arguments than it takes")
    return filled


def defaults(function: FunctionType) -> dict[str, Any]:
    """The parameters' default values, by name."""
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    return dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False)) | (
        function.__kwdefaults__ or {}
    )


def assigned(tree: ast.AST) -> set[str]:
    """The names that are given a value anywhere in the tree."""
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def is_fixed(node: ast.AST, variables: Collection[str]) -> bool:
    """Whether the expression reads none of the variables."""
    return not any(isinstance(inner, ast.Name) and inner.id in variables for inner in ast.walk(node))


def value_of(node: ast.expr | None, function: FunctionType) -> Any:
    """The present value of a fixed expression in the function. Finding it runs none of a user's code."""
    match node:
        case None | ast.Constant():
            return node and node.value
        case ast.Name(name):
            return _named(name, function)
        case ast.Attribute(owner, name):
            return attribute_of(value_of(owner, function), name)
        case ast.Subscript(owner, index):
            container = value_of(owner, function)
            if type(container) in (dict, list, np.ndarray) or isinstance(container, tuple):
                return container[_inert(value_of(index, function))]
        case ast.Slice(lower, upper, step):
            return slice(*(_inert(value_of(end, function)) for end in (lower, upper, step)))
        case ast.Tuple(items) | ast.List(items):
            return (tuple if isinstance(node, ast.Tuple) else list)(value_of(item, function) for item in items)
        case ast.UnaryOp(operation, operand):
            return OPERATORS[type(operation)](_inert(value_of(operand, function)))
        case ast.BinOp(left, operation, right) | ast.Compare(left, [operation], [right]):
            return OPERATORS[type(operation)](_inert(value_of(left, function)), _inert(value_of(right, function)))
        case ast.Call(callee, given, []) if id(called := value_of(callee, function)) in PURE_FUNCTIONS:
            if len(given) <= getattr(called, "nin", len(given)):  # any more would be written to
                return called(*(_inert(value_of(argument, function)) for argument in given))
    raise NotPlain(f"{ast.unparse(node)} is no plain value")


def _named(name: str, function: FunctionType) -> Any:
    code = function.__code__
    if name in code.co_freevars:
        return (function.__closure__ or ())[code.co_freevars.index(name)].cell_contents
    if name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
        return defaults(function)[name]
    return function.__globals__[name] if name in function.__globals__ else vars(builtins)[name]


def attribute_of(owner: Any, name: str) -> Any:
    """owner.name, if it is stored and not computed."""
    if type(owner) is ModuleType and name in vars(owner):
        return vars(owner)[name]
    stored = inspect.getattr_static(owner, name, None)
    if isinstance(stored, _FIELDS) or type(owner) is np.ndarray or isinstance(owner, NUMBERS):
        return getattr(owner, name)
    if inspect.getattr_static(owner, name, ...) is ... or (hasattr(stored, "__get__") and not _holds(owner, name)):
        raise NotPlain(f"the attribute {name} is computed")
    return stored


def _holds(owner: Any, name: str) -> bool:
    """Whether the attribute is the object's own, so that a function there is not bound."""
    return not isinstance(inspect.getattr_static(owner, name), property) and name in getattr(owner, "__dict__", ())


def _inert(value: Any) -> Any:
    """`value`, if an operation on it runs none of a user's code."""
    if isinstance(value, tuple | list):
        for item in value:
            _inert(item)
    elif not (value is None or isinstance(value, (*NUMBERS, str, slice)) or type(value) is np.ndarray):
        raise NotPlain(f"a {type(value).__name__} is no plain value")
    return value
