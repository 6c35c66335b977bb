"""Read a function's syntax back from its bytecode, for one that was typed at a prompt and so has no source.

Each branch is followed to the end of the function, or of its loop, so no places where branches join need be found.
That covers expressions, assignments, `if` and `for`, and anything else gives up.
"""

import ast
import dis
from itertools import count
from types import CodeType
from typing import Any

_MOST_STEPS = 5000
"""Each `if` doubles the steps that follow it."""

_IDLE = {"CACHE", "COPY_FREE_VARS", "EXTENDED_ARG", "GET_ITER", "NOP", "NOT_TAKEN", "PRECALL", "PUSH_NULL", "RESUME"}
_IDLE |= {"END_FOR", "POP_ITER", "TO_BOOL"}
_PAIRS = {"LOAD_FAST_LOAD_FAST", "STORE_FAST_LOAD_FAST", "STORE_FAST_STORE_FAST", "LOAD_FAST_BORROW_LOAD_FAST_BORROW"}
_ITERATOR = ast.Constant(None)


class _Unread(Exception):
    """The bytecode does something that is not read here."""


def decompiled(code: CodeType) -> ast.FunctionDef | None:
    """A function that does what the code does, with its parameters but not their defaults."""
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    tree: Any = ast.parse(f"def function({', '.join(names)}): pass").body[0]
    if code.co_exceptiontable:
        return None
    try:
        tree.body = _Reader(code).path(0, [], ())
    except (_Unread, RecursionError):
        return None
    return _unshared(ast.fix_missing_locations(tree))  # type: ignore[no-any-return]


def _unshared(node: Any) -> Any:
    """A copy in which no node stands in two places, as one on the stack may."""
    if isinstance(node, list):
        return list(map(_unshared, node))
    if not isinstance(node, ast.AST):
        return node
    return ast.copy_location(type(node)(**{name: _unshared(it) for name, it in ast.iter_fields(node)}), node)


def _syntax(source: str, **parts: ast.expr) -> Any:
    """The statement, with these expressions in place of the names that stand for them."""

    class Filling(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return parts.get(node.id, node)

    return Filling().visit(ast.parse(source).body[0])


def _stored(name: str) -> ast.Name:
    return ast.Name(name, ast.Store())


class _Reader:
    """Runs the instructions on a stack of expressions, and notes the statements."""

    def __init__(self, code: CodeType) -> None:
        self._steps, self._variables = list(dis.get_instructions(code)), set(code.co_varnames)
        self._places = {step.offset: place for place, step in enumerate(self._steps)}
        self._numbers, self._taken, self._line = count(1), count(), code.co_firstlineno
        self._keywords: tuple[str, ...] = ()
        self._constants = code.co_consts

    def path(self, place: int, stack: list[Any], loops: tuple[int, ...]) -> list[ast.stmt]:
        """The statements from an instruction to a return, or to the head of the innermost of the `loops`."""
        statements: list[ast.stmt] = []
        while place not in loops[-1:]:
            step = self._steps[place]
            name, self._line = step.opname, (step.positions and step.positions.lineno) or self._line
            if place in loops or next(self._taken) > _MOST_STEPS:
                raise _Unread
            if name in ("RETURN_VALUE", "RETURN_CONST"):
                value = stack.pop() if name == "RETURN_VALUE" else ast.Constant(step.argval)
                return [*statements, self._placed(ast.Return(value))]
            if name == "FOR_ITER" or "JUMP" in name:
                rest = self._jump(step, place, stack, loops, statements)
                return [*statements, *rest]
            self._run(step, stack, statements)
            place += 1
        return statements or [self._placed(ast.Pass())]

    def _jump(self, step: dis.Instruction, place: int, stack: list[Any], loops: tuple[int, ...], done: Any) -> Any:
        """The statements from a jump on. It may add to those that are `done`."""
        name, target = step.opname, self._places[step.argval]
        while self._steps[target].opname == "EXTENDED_ARG":
            target += 1
        if target <= place and target not in loops:
            raise _Unread
        if name in ("JUMP_FORWARD", "JUMP_BACKWARD"):
            return self.path(target, stack, loops)
        subject = self._kept(stack.pop(), stack, done) if "OR_POP" in name else stack.pop()
        self._settle(stack, done)
        made = self._placed(ast.Pass())
        if name == "FOR_ITER":
            item = self._new_name()
            body = self.path(place + 1, [*stack, _ITERATOR, ast.Name(item, ast.Load())], (*loops, place))
            is_popped = [it.opname for it in self._steps[target : target + 2]] == ["END_FOR", "POP_TOP"]
            rest = self.path(target + 2 * is_popped, stack, loops)
            return [ast.copy_location(ast.For(_stored(item), subject, body, []), made), *rest]
        if not name.endswith(("TRUE", "FALSE", "NONE", "OR_POP")):
            raise _Unread
        test = _syntax("x is None", x=subject).value if name.endswith("NONE") else subject
        ways = [self.path(target, stack + [subject] * ("OR_POP" in name), loops), self.path(place + 1, [*stack], loops)]
        return [ast.copy_location(ast.If(test, *(ways[::-1] if "FALSE" in name or "NOT" in name else ways)), made)]

    def _placed(self, statement: ast.stmt) -> ast.stmt:
        statement.lineno = statement.end_lineno = self._line
        statement.col_offset = statement.end_col_offset = 0
        return statement

    def _new_name(self) -> str:
        self._variables.add(name := f"_value{next(self._numbers)}")
        return name

    def _settle(self, stack: list[Any], statements: list[ast.stmt]) -> None:
        """Work out what waits on the stack, before a statement changes what it reads."""
        for i, node in enumerate(stack):
            reads = [it for it in ast.walk(node) if isinstance(it, ast.Call) or getattr(it, "id", 0) in self._variables]
            if reads and not getattr(node, "id", "").startswith("_value"):
                if isinstance(node, ast.Slice):
                    raise _Unread
                statements.append(self._placed(ast.Assign([_stored(name := self._new_name())], node)))
                stack[i] = ast.Name(name, ast.Load())

    def _write(self, statement: ast.stmt, stack: list[Any], statements: list[ast.stmt]) -> None:
        self._settle(stack, statements)
        statements.append(self._placed(statement))

    def _kept(self, node: ast.expr, stack: list[Any], statements: list[ast.stmt]) -> ast.Name:
        self._write(ast.Assign([_stored(name := self._new_name())], node), stack, statements)
        return ast.Name(name, ast.Load())

    def _run(self, step: dis.Instruction, stack: list[Any], statements: list[ast.stmt]) -> None:
        name, value, sign = step.opname, step.argval, step.argrepr.removeprefix("bool(").removesuffix(")")

        def popped(number: int) -> list[Any]:
            return [stack.pop() for _ in range(number)][::-1]

        def push(source: str, *names: str) -> None:
            stack.append(_syntax(source, **dict(zip(names, popped(len(names)), strict=True))).value)

        if name in _PAIRS:
            for half, variable in zip((name, name.partition("FAST_")[2].removeprefix("BORROW_")), value, strict=True):
                self._run(step._replace(opname=f"{half.split('_')[0]}_FAST", argval=variable), stack, statements)
        elif name in ("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_BORROW", "LOAD_GLOBAL", "LOAD_DEREF"):
            stack.append(ast.Name(value, ast.Load()))
        elif name in ("LOAD_CONST", "LOAD_SMALL_INT") and not isinstance(value, CodeType):
            stack.append(ast.Constant(value))
        elif name in ("LOAD_ATTR", "LOAD_METHOD"):
            push(f"a.{value}", "a")
        elif name == "BINARY_SUBSCR" or (name, sign) == ("BINARY_OP", "[]"):
            push("a[b]", "a", "b")
        elif name == "BINARY_OP" and sign.endswith("="):
            change, variable = stack.pop(), self._kept(stack.pop(), stack, statements)
            self._write(_syntax(f"a {sign} b", a=_stored(variable.id), b=change), stack, statements)
            stack.append(variable)
        elif name in ("BINARY_OP", "COMPARE_OP"):
            push(f"a {sign} b", "a", "b")
        elif name in ("UNARY_NEGATIVE", "UNARY_NOT"):
            push("-a" if name == "UNARY_NEGATIVE" else "not a", "a")
        elif name == "BINARY_SLICE":
            push("a[b:c]", "a", "b", "c")
        elif name == "BUILD_SLICE":
            stack.append(ast.Slice(*popped(value)))
        elif name in ("BUILD_TUPLE", "BUILD_LIST"):
            stack.append((ast.Tuple if name == "BUILD_TUPLE" else ast.List)(popped(value), ast.Load()))
        elif name == "LIST_EXTEND" and isinstance(getattr(stack[-1], "value", None), tuple):
            first, more = popped(2)
            stack.append(ast.List([*first.elts, *map(ast.Constant, more.value)], ast.Load()))
        elif name == "KW_NAMES":
            self._keywords = self._constants[step.arg or 0]
        elif name in ("CALL", "CALL_KW"):
            keywords, self._keywords = stack.pop().value if name == "CALL_KW" else self._keywords, ()
            named = list(map(ast.keyword, keywords, popped(len(keywords))))
            function, *given = popped(value - len(keywords) + 1)
            stack.append(ast.Call(function, given, named))
        elif name == "COPY":
            if any(isinstance(node, ast.Call) for node in ast.walk(stack[-value])):
                self._settle(stack, statements)
            stack.append(stack[-value])
        elif name == "SWAP":
            if any(isinstance(node, ast.Call) for entry in stack[-value:] for node in ast.walk(entry)):
                self._settle(stack, statements)
            stack[-1], stack[-value] = stack[-value], stack[-1]
        elif name == "POP_TOP":
            if isinstance(node := stack.pop(), ast.Call):
                self._write(ast.Expr(node), stack, statements)
        elif name == "STORE_FAST":
            self._write(ast.Assign([_stored(value)], stack.pop()), stack, statements)
        elif name in ("STORE_SUBSCR", "STORE_SLICE"):
            index = ast.Slice(*popped(2)) if name == "STORE_SLICE" else stack.pop()
            self._write(ast.Assign([ast.Subscript(stack.pop(), index, ast.Store())], stack.pop()), stack, statements)
        elif name == "UNPACK_SEQUENCE":
            names = [self._new_name() for _ in range(value)]
            self._write(ast.Assign([ast.Tuple([*map(_stored, names)], ast.Store())], stack.pop()), stack, statements)
            stack += [ast.Name(each, ast.Load()) for each in reversed(names)]
        elif name not in _IDLE:
            raise _Unread
