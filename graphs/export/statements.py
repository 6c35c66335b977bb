"""Translate a Python function into a C function, for the kinds and sizes of one call's arguments.

Whole numbers that are known, such as lengths, are worked out here: tests on them vanish, and short loops are unrolled.
A variable that changes under a test or in a loop is a C variable, of the widest form that it is given. Where that
shows only later in the function, its translation starts again.
"""

import ast
from collections.abc import Sequence
from functools import partial
from itertools import count
from pathlib import Path
from types import FunctionType
from typing import Any, cast

from ...blocks.compiling import (
    Function,
    NotPlain,
    assigned,
    defaults,
    definition,
    is_fixed,
    is_own,
    parameters,
    value_of,
)
from .calls import built_in_name
from .expressions import Expressions
from .text import harmless, indented, words
from .unit import OWN_NAME, Translated
from .values import INT, Scalar, Span, Value, described, form_of, joined, key_of, kind_of, named, paired

_MOST_UNROLLED = 12
"""A simple loop of up to so many turns is written out, which lets a compiler keep its arrays in registers."""

_NO_RESULT = object()


class _Again(Exception):
    """A variable or the result needs a wider form."""


class Caller(Expressions):
    """A C function that calls translated ones. Their names start with `hint`."""

    hint = ""

    def call(self, function: Function, *given: Value) -> Value:
        plain = cast(FunctionType, getattr(function, "py_func", function))
        if not isinstance(plain, FunctionType):
            raise NotPlain(f"{described(plain)} is no plain function")
        return self.call_by_name(plain, dict(zip(parameters(plain, len(given)), given, strict=True)))

    def call_by_name(self, function: FunctionType, given: dict[str, Value]) -> Value:
        given = given | {name: self.known(it, name) for name, it in defaults(function).items() if name not in given}
        forms = {name: form_of(value, keeps_floats=False) for name, value in given.items()}
        name, own, used, result, writes = _translated(self, function, forms)
        arguments = [self.code(piece) for target, piece in paired(own, tuple(given.values())) if target in used]
        self.writes |= writes
        if isinstance(result, Scalar):
            call = Scalar(f"{name}({', '.join(arguments)})", result.kind)
            return self.result_of(call) if writes else call
        result = self.variable(result, "result")
        pointers = [f"&{target}" for target, _ in paired(result, result)]
        if writes or pointers:
            self.lines.append(f"{name}({', '.join(arguments + pointers)});")
        return result


def _translated(caller: Caller, function: FunctionType, forms: dict[str, Value]) -> Translated:
    unit, key = caller.unit, (function, tuple(forms), key_of(tuple(forms.values())), caller.single, caller.integer)
    if key not in unit.functions:
        if unit.functions.get(function, True) is None:
            raise NotPlain(f"{function.__name__} calls itself")
        unit.functions[function], wide = None, dict[Any, Value]()
        try:
            while key not in unit.functions:
                try:
                    unit.functions[key] = _Translation(caller, function, wide).translated(forms)
                except _Again:
                    continue
        finally:
            del unit.functions[function]
    return cast(Translated, unit.functions[key])


class _Translation(Caller):
    """One try. `wide` has the forms of the variables that change, and of the result, and outlasts it."""

    def __init__(self, caller: Caller, function: FunctionType, wide: dict[Any, Value]) -> None:
        super().__init__(caller.unit, caller.single, caller.integer)
        self.function, self.hint, self.checks_indices = function, caller.hint, not is_own(function)
        self.bindings, self._wide = {}, wide
        self._own: dict[tuple[str, Any], Value] = {}  # the C variables for each name and form
        self._stretches, self._stretch = count(1), 0  # of statements that run one after another
        self._assigned_in: dict[str, int] = {}
        self._counters: dict[tuple[str, int], str] = {}
        self._loops = 0

    def translated(self, forms: dict[str, Value]) -> Translated:
        """The function, for arguments of these forms."""
        declared: dict[str, str] = {}

        def declare(text: str, piece: Value, star: str = "") -> str:
            name = self.names.new(text)
            declared[name] = self.declaration(star + name, piece)
            return star + name

        try:
            tree = definition(self.function)
        except NotPlain as error:
            raise self._located(error, self.function.__code__.co_firstlineno) from None
        self.variables = assigned(tree) | set(forms)
        own = tuple(named(form, name, declare) for name, form in forms.items())
        for (name, form), value in zip(forms.items(), own, strict=True):
            self._own[name, key_of(form)] = value
            self._bind(name, value)
        result = self._wide.get(_NO_RESULT)
        self._out = None if isinstance(result, Scalar) else named(result, "out", partial(declare, star="*"))
        if not self._block(tree.body[ast.get_docstring(tree) is not None :]):
            self._block([ast.copy_location(ast.Return(), tree.body[-1])])
        lines = self.finished()
        lines = lines[:-1] if lines[-1:] == ["return;"] else lines
        used = frozenset(word for line in lines for word in words(line))
        head = self.declaration(OWN_NAME, result) if isinstance(result, Scalar) else f"void {OWN_NAME}"
        signature = ", ".join(text for name, text in declared.items() if name in used) or "void"
        text = "\n".join([f"static inline {head}({signature})", "{", *indented(lines), "}"])
        return Translated(self.unit.define(self._title(), text), own, used, result, self.writes)

    def _title(self) -> str:
        """The function's name. That of a step, such as `output`, does not say enough alone."""
        name = self.function.__name__
        is_step = name.strip("_") in ("output", "advance", "run", "<lambda>", "value", "step")
        return harmless(f"{self.hint} {name.replace('<lambda>', 'function')}" if is_step else name)

    def _located(self, error: Exception, line: int) -> NotPlain:
        """The error, with the line of the innermost function of a user's that it arose in."""
        if is_own(self.function) or hasattr(error, "is_located"):
            return error if isinstance(error, NotPlain) else NotPlain(f"{error!r}")
        code, problem = self.function.__code__, str(error) if isinstance(error, NotPlain) else repr(error)
        kind = type(error) if isinstance(error, NotPlain) else NotPlain
        located = kind(f"{problem}, in {code.co_name}, line {line} of {Path(code.co_filename).name}")
        located.is_located = True  # type: ignore[attr-defined]
        return located

    def _block(self, statements: Sequence[ast.stmt]) -> bool:
        """Translate statements, and say whether they always leave by a jump."""
        for statement in statements:
            try:
                if not hasattr(self, f"_{type(statement).__name__}"):
                    raise NotPlain(f"{type(statement).__name__} is outside the plain subset")
                if getattr(self, f"_{type(statement).__name__}")(statement):
                    return True
            except (NotPlain, ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
                raise self._located(error, statement.lineno) from error
        return False

    def _nested(self, statements: Sequence[ast.stmt]) -> tuple[bool, list[str]]:
        """`_block`, for statements that may run any number of times."""
        self._stretch = next(self._stretches)
        outcome = self.captured(partial(self._block, statements))
        self._stretch = next(self._stretches)
        return outcome

    def _widen(self, key: Any, *values: Value) -> None:
        form = form_of(values[0])
        for other in (*map(form_of, values[1:]), self._wide.get(key, form)):
            form = joined(form, other)
        if key not in self._wide or key_of(form) != key_of(self._wide[key]):
            self._wide[key] = form
            raise _Again

    def _bind(self, name: str, value: Value) -> None:
        if name in self._wide:
            self._widen(name, value)
        elif name in self.bindings and self._assigned_in.get(name) != self._stretch:
            self._widen(name, value, self.bindings[name])
        form = self._wide.get(name, form_of(value))
        if (name, key_of(form)) not in self._own:
            self._own[name, key_of(form)] = self.variable(form, name)
        variable = self._own[name, key_of(form)]
        is_entangled = name in self.bindings and len(list(paired(variable, value))) > 1
        self.copy(variable, self.held(value) if is_entangled else value)
        self.bindings[name], self._assigned_in[name] = variable, self._stretch

    def _assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self._bind(target.id, value)
        elif isinstance(target, ast.Tuple | ast.List):
            entries = self.entries(value)
            for i in range(1, len(entries)):
                if any(self._changes(earlier, entries[i]) for earlier in target.elts[:i]):
                    entries[i] = self.held(entries[i])
            for inner, entry in zip(target.elts, entries, strict=True):
                self._assign(inner, entry)
        else:
            self.store(self._place(target), value)

    def _changes(self, target: ast.expr, value: Value) -> bool:
        """Whether assigning to the target could change what the value's code gives."""
        codes = " ".join(self.code(piece) for _, piece in paired(form_of(value), value))
        if not isinstance(target, ast.Name):
            return any(sign in codes for sign in ("[", "(", "->")) or isinstance(target, ast.Tuple | ast.List)
        own = [variable for (name, _), variable in self._own.items() if name == target.id]
        return any(name in words(codes) for name, _ in paired(tuple(own), tuple(own)))

    def _place(self, target: Any) -> Value:
        owner = self.value(getattr(target, "value", None))
        if not (getattr(owner, "is_writable", hasattr(owner, "dtype")) and not is_fixed(target.value, self.variables)):
            raise NotPlain("only the state, and arrays made in the function, can be changed")
        place = self.value(target)
        if isinstance(place, tuple):
            raise NotPlain("a slice with a step cannot be assigned to")
        return place

    def _Assign(self, node: ast.Assign) -> None:
        value = self.value(node.value)
        value = self.held(value) if len(node.targets) > 1 else value
        for target in node.targets:
            self._assign(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self._assign(node.target, self.value(node.value))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        before, change = self.values([node.target, node.value])
        after = self.binary(type(node.op), before, change)
        if isinstance(before, Span) and isinstance(node.target, ast.Name):
            if not before.is_writable:
                raise NotPlain("only the state, and arrays made in the function, can be changed")
            self.store(before, after)
        else:
            self._assign(node.target, after)

    def _Expr(self, node: ast.Expr) -> None:
        self.value(node.value)

    def _Pass(self, node: ast.Pass) -> None:
        pass

    def _Assert(self, node: ast.Assert) -> None:
        if self.test(node.test) is not True:
            raise NotPlain("C cannot raise an exception")

    def _Break(self, node: ast.Break | ast.Continue) -> bool:
        self.lines.append(f"{type(node).__name__.lower()};")
        return True

    _Continue = _Break

    def _Return(self, node: ast.Return) -> bool:
        value = self.value(node.value)
        value = self._by_value(value)
        self._widen(_NO_RESULT, value)
        if isinstance(self._wide[_NO_RESULT], Scalar):
            self.lines.append(f"return {self.code(value)};")
        else:
            self.copy(self._out, value)
            self.lines.append("return;")
        return True

    def _by_value(self, value: Value) -> Value:
        """An array on the stack does not outlive its function, so a result's arrays are given entry by entry."""
        if isinstance(value, tuple):
            return type(value)(map(self._by_value, value))
        return self.vector(value) if isinstance(value, Span) else value

    def _If(self, node: ast.If) -> bool:
        test = self.test(node.test)
        if not isinstance(test, Scalar):
            return self._block(node.body if test else node.orelse)
        (leaves, then), (also_leaves, otherwise) = self._nested(node.body), self._nested(node.orelse)
        self.branch(test, then, otherwise)
        return leaves and also_leaves

    def _loop(self, head: str, node: ast.For | ast.While, first: Sequence[str] = ()) -> None:
        if node.orelse:
            raise NotPlain("the else of a loop is outside the plain subset")
        self._loops += 1
        self.lines += [f"{head} {{", *indented([*first, *self._nested(node.body)[1]]), "}"]
        self._loops -= 1

    def _While(self, node: ast.While) -> bool:
        test, lines = self.captured(partial(self.test, node.test))
        if lines:
            self._loop("for (;;)", node, [*lines, f"if ({self.code(self.denied(test))}) break;"])
        elif test is not False:
            self._loop(f"while ({self.code(test)})", node)
        return test is True and not _contains(node.body, ast.Break)

    def _For(self, node: ast.For) -> bool:
        call, target = node.iter, node.target
        if not (isinstance(call, ast.Call) and self._callee(call) == "range" and isinstance(target, ast.Name)):
            return self._unrolled(node, self.entries(self.value(call)))
        ends = self.values(call.args)
        if max(map(kind_of, ends)) > INT:
            raise NotPlain("range needs whole numbers")
        start, stop, step = [*[0] * (len(ends) == 1), *ends, 1][:3]
        if not any(isinstance(end, Scalar) for end in ends):
            turns = range(start, stop, step)
            is_simple = len(turns) <= 1 or (len(turns) <= _MOST_UNROLLED and not self._is_heavy(node))
            if not turns or (is_simple and not _contains(node.body, ast.Break, ast.Continue)):
                return self._unrolled(node, turns)
        if isinstance(step, Scalar) or target.id in {name for it in node.body for name in assigned(it)}:
            raise NotPlain("a loop's step must be fixed, and its variable left alone")
        if (key := (target.id, self._loops)) not in self._counters:
            self._counters[key] = self.names.new(target.id.strip("_") or "turn")
        counter = self.bindings[target.id] = Scalar(self._counters[key], INT)
        test = self.infix(ast.Lt if step > 0 else ast.Gt, counter, self.held(stop, "stop"))
        move = {1: "++", -1: "--"}.get(step, f" += {step}")
        first = f"{self.declaration(counter.code, counter)} = {self.code(start)}"
        self._loop(f"for ({first}; {self.code(test)}; {counter.code}{move})", node)
        self.bindings.pop(target.id, None)
        return False

    def _unrolled(self, node: ast.For, entries: Sequence[Value]) -> bool:
        if entries and _contains(node.body, ast.Break, ast.Continue):
            raise NotPlain("break and continue are exported only in loops over range()")
        for entry in entries:
            for name, value in self._matched(node.target, entry).items():
                self.bindings[name], self._assigned_in[name] = self.held(value, name), self._stretch
            if self._block(node.body):
                return True
        for name in assigned(node.target):
            self.bindings.pop(name, None)
        return self._block(node.orelse)

    def _callee(self, call: ast.Call) -> str | None:
        """The name of the built-in function that is called, if it is one."""
        try:
            return built_in_name(value_of(call.func, self.function)) if is_fixed(call.func, self.variables) else ""
        except NotPlain:
            return None

    def _is_heavy(self, loop: ast.For) -> bool:
        """Whether the loop holds another, or calls a function that would be translated anew for each turn."""
        calls = [node for it in loop.body for node in ast.walk(it) if isinstance(node, ast.Call)]
        return _contains(loop.body, ast.For, ast.While) or any(self._callee(call) is None for call in calls)


def _contains(statements: Sequence[ast.stmt], *kinds: type) -> bool:
    return any(isinstance(node, kinds) for statement in statements for node in ast.walk(statement))
