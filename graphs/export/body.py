"""The statements and variables of one C function, and the code for arithmetic in it."""

import ast
from collections.abc import Callable
from typing import TypeVar

from ...blocks.compiling import OPERATORS, NotPlain
from .text import COMPLEX_FUNCTIONS, Names, indented
from .tidying import with_declarations, without_dead_stores
from .unit import Unit, literal
from .values import (
    ATOM,
    BITS,
    BOOL,
    CHOICE,
    COMPARISON,
    COMPLEX,
    INT,
    LOGIC,
    PREFIX,
    PRODUCT,
    REAL,
    SUM,
    Record,
    Scalar,
    Span,
    Value,
    form_of,
    joined,
    kind_of,
    named,
    paired,
)

T = TypeVar("T")

SIGNS: dict[type, tuple[str, int]] = {
    ast.Add: ("+", SUM),
    ast.Sub: ("-", SUM),
    ast.Mult: ("*", PRODUCT),
    ast.Div: ("/", PRODUCT),
    ast.BitAnd: ("&", BITS),
    ast.BitOr: ("|", BITS),
    ast.BitXor: ("^", BITS),
    ast.LShift: ("<<", BITS),
    ast.RShift: (">>", BITS),
    ast.Eq: ("==", COMPARISON),
    ast.NotEq: ("!=", COMPARISON),
    ast.Lt: ("<", COMPARISON),
    ast.LtE: ("<=", COMPARISON),
    ast.Gt: (">", COMPARISON),
    ast.GtE: (">=", COMPARISON),
}


class Body:
    """A function that is being written, in `single` precision or double. `integer` is its type for whole numbers."""

    def __init__(self, unit: Unit, single: bool, integer: str = "int") -> None:
        self.unit, self.single, self.integer = unit, single, integer
        self.names = Names(avoided_prefix=f"{unit.name}_")
        self.lines: list[str] = []
        self.writes = False
        """Whether the function may change an array."""
        self._declarations: dict[str, str] = {}
        self._arrays: set[str] = set()
        self._effects: set[str] = set()

    def declaration(self, name: str, piece: Value) -> str:
        """The declaration of an identifier for a number, or for a pointer to an array or record."""
        if isinstance(piece, Span):
            return f"{'const ' * (not piece.is_writable)}{self.unit.type_of(piece.element, self.single)} *{name}"
        if isinstance(piece, Record):
            return f"{self.unit.type_of(piece.dtype, self.single)} *{name}"
        return f"{self.integer if piece.kind == INT else self.unit.type_of(piece.kind, self.single)} {name}"

    def variable(self, form: Value, hint: str) -> Value:
        """New variables for a value of this form."""

        def declare(text: str, piece: Value) -> str:
            name = self.names.new(text)
            self._declarations[name] = f"{self.declaration(name, piece)} = 0;"
            return name

        return named(form, hint, declare)

    def scratch(self, element: int, shape: tuple[int, ...], size: int) -> Span:
        """A new array on the stack."""
        name = self.names.new("scratch")
        self._declarations[name] = f"{self.unit.type_of(element, self.single)} {name}[{max(size, 1)}] = {{0}};"
        self._arrays.add(name)
        return Span(name, element, shape)

    def code(self, value: Value, binding: int = CHOICE) -> str:
        """The code for a number or a pointer, in brackets unless it binds this tightly."""
        if isinstance(value, Record):
            return value.pointer
        if isinstance(value, Span):
            return value.pointer if value.offset == 0 else f"{value.pointer} + {self.code(value.offset, PRODUCT)}"
        if not isinstance(value, Scalar):
            if kind_of(value) == INT and abs(value) >= 2**63:
                raise NotPlain("an integer is too large for C")
            text = literal(value, self.single)
            value = Scalar(text, REAL, SUM if " " in text else PREFIX if text.startswith("-") else ATOM)
        return str(value.code if value.binding >= binding else f"({value.code})")

    def put(self, target: str, value: Value) -> None:
        """target = value."""
        left, sign, right = getattr(value, "operation", None) or ("", "", "")
        if left == target and sign in "+-*/":
            self.lines.append(f"{target} {sign}= {right};")
        elif (code := self.code(value)) != target:
            self.lines.append(f"{target} = {code};")

    def copy(self, variable: Value, value: Value) -> None:
        """Put a value into variables of its form, or of a wider one."""
        for target, piece in paired(variable, value):
            self.put(target, piece)

    def held(self, value: Value, hint: str = "value") -> Value:
        """The value as it is now, in variables of its own."""
        variable = self.variable(form_of(value), hint)
        self.copy(variable, value)
        return variable

    def simple(self, value: Value) -> Value:
        """A number, in a form that can be repeated at no cost."""
        is_computed = isinstance(value, Scalar) and (value.binding < ATOM or value.code.endswith(")"))
        return self.held(value) if is_computed else value

    def result_of(self, call: Scalar) -> Value:
        """The result of a call that changes something, which is made here and now."""
        variable = self.held(call, "result")
        self._effects.add(self.lines[-1])
        return variable

    def captured(self, action: Callable[[], T]) -> tuple[T, list[str]]:
        """What the action returns, and the lines that it writes, which are set aside."""
        outer, self.lines = self.lines, []
        try:
            return action(), self.lines
        finally:
            self.lines = outer

    def branch(self, test: Value, then: list[str], otherwise: list[str]) -> None:
        """Write an `if`."""
        self.lines += [f"if ({self.code(test)}) {{", *indented(then)]
        self.lines += ["} else {", *indented(otherwise), "}"] if otherwise else ["}"]

    def finished(self) -> list[str]:
        """The declarations and statements, less what is not needed, of which a compiler would warn."""
        lines = without_dead_stores(self.lines, self._declarations, self._arrays, self._effects)
        return with_declarations(lines, self._declarations)

    def infix(self, operation: type, a: Value, b: Value) -> Value:
        """An operation that C has a sign for."""
        (sign, binding), kind = SIGNS[operation], max(kind_of(a), kind_of(b))
        if not isinstance(a, Scalar) and not isinstance(b, Scalar):
            return OPERATORS[operation](a, b)
        if (binding == BITS and kind > INT) or (kind == COMPLEX and binding == COMPARISON and sign not in ("==", "!=")):
            raise NotPlain(f"{sign} is not defined for such numbers")
        if kind == BOOL and sign in "+-":
            raise NotPlain("NumPy and Python differ on sums of truth values; convert them with float()")
        if (sign == "/" and kind < REAL) or (sign == "<<" and not isinstance(a, Scalar)):
            a, kind = (self.cast(a, REAL), REAL) if sign == "/" else (Scalar(f"{a}LL", INT), INT)
        for neutral, other, is_second in ((b, a, True), (a, b, False)):
            is_idle = (sign == "*" and neutral == 1) or (neutral == 0 and (sign == "+" or (sign == "-" and is_second)))
            if is_idle and kind_of(other) == kind > BOOL:
                return other
        if sign in "+-" and isinstance(b, int | float) and b < 0:
            return self.infix(ast.Sub if sign == "+" else ast.Add, a, -b)
        if sign == "+" and isinstance(b, Scalar) and b.binding == PREFIX and b.code.startswith("-"):
            return self.infix(ast.Sub, a, Scalar(b.code[1:], b.kind))
        if sign == "*" and a == -1 and kind_of(b) == kind:
            return self.negated(b)
        least = {COMPARISON: SUM, BITS: PREFIX}.get(binding, binding)
        left, right = self.code(a, least), self.code(b, max(least, binding + 1))
        kind = BOOL if binding == COMPARISON else kind
        return Scalar(f"{left} {sign} {right}", kind, binding, (left, sign, self.code(b)))

    def negated(self, value: Value) -> Value:
        """−value."""
        kind = max(kind_of(value), INT)
        return Scalar(f"-{self.code(value, ATOM)}", kind, PREFIX) if isinstance(value, Scalar) else -value

    def cast(self, value: Value, kind: int) -> Value:
        """The number as one of another kind. A real one is cut towards 0."""
        if kind == kind_of(value):
            return value
        if kind == BOOL:
            return self.infix(ast.NotEq, value, 0)
        if kind_of(value) == COMPLEX:
            raise NotPlain("a complex number is used as a real one")
        if not isinstance(value, Scalar):
            return (bool, int, float, complex)[kind](value)
        name = self.integer if kind == INT else self.unit.type_of(kind, self.single)
        return Scalar(f"({name}){self.code(value, PREFIX)}", kind, PREFIX)

    def denied(self, test: Value) -> Value:
        """`not`, for a truth value."""
        return Scalar(f"!{self.code(test, ATOM)}", BOOL, LOGIC) if isinstance(test, Scalar) else not test

    def chosen(self, test: Value, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
        """then() if test else otherwise(), of which only the one is worked out."""
        if not isinstance(test, Scalar):
            return then() if test else otherwise()
        (a, first), (b, second) = self.captured(then), self.captured(otherwise)
        form = joined(form_of(a), form_of(b))
        if isinstance(form, Scalar) and not first and not second:
            if form.kind == BOOL and (a is True or b is False):
                sign, other = ("||", b) if a is True else ("&&", a)
                return Scalar(f"{self.code(test, BITS)} {sign} {self.code(other, BITS)}", BOOL, LOGIC)
            return Scalar(f"{self.code(test, BITS)} ? {self.code(a, LOGIC)} : {self.code(b)}", form.kind, CHOICE)
        variable = self.variable(form, "choice")
        first += self.captured(lambda: self.copy(variable, a))[1]
        second += self.captured(lambda: self.copy(variable, b))[1]
        self.branch(test, first, second)
        return variable

    def library(self, name: str, *given: Value) -> Value:
        """A call of a function of math.h, or of its like in complex.h."""
        kind = max(REAL, *map(kind_of, given))
        if kind == COMPLEX and name not in COMPLEX_FUNCTIONS:
            raise NotPlain(f"C has no {name} of a complex number")
        arguments = (self.code(x if kind_of(x) >= REAL else self.cast(x, REAL)) for x in given)
        return Scalar(f"{'c' * (kind == COMPLEX)}{name}{'f' * self.single}({', '.join(arguments)})", kind)

    def part(self, name: str, value: Value) -> Value:
        """The "real" or "imag" part of a number, or its "conj"."""
        kind = kind_of(value)
        if not isinstance(value, Scalar):
            return value.conjugate() if name == "conj" else getattr(value, name)
        if kind < COMPLEX:
            return 0.0 if name == "imag" else value
        code = f"{'c' * (name != 'conj')}{name}{'f' * self.single}({value.code})"
        return Scalar(code, COMPLEX if name == "conj" else REAL)
