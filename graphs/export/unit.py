"""What the functions of one C file share: tables, structures and each other."""

import textwrap
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ...blocks.arrays import Array
from .text import Names, indented, real_literal, words
from .values import BOOL, COMPLEX, INT, Value, element_of

OWN_NAME = "@"
"""Stands for a definition's name until it has one."""


class Translated(NamedTuple):
    """A C function. It takes the `used` identifiers of its `parameters`, and gives a tuple's entries by pointers."""

    name: str
    parameters: Value
    used: frozenset[str]
    result: Value
    writes: bool


class Unit:
    """The definitions of a C file, whose names all start with the model's."""

    def __init__(self, name: str) -> None:
        self.name, self.names = name, Names(f"{name}_")
        self.functions: dict[Hashable, Translated | None] = {}
        self.structures: dict[str, str] = {}
        """The name of each structure's definition, which belongs in the header."""
        self._definitions: dict[str, str] = {}

    def define(self, hint: str, text: str) -> str:
        """The name of this definition, which is made only once."""
        if text not in self._definitions:
            self._definitions[text] = self.names.new(hint)
        return self._definitions[text]

    def needed_by(self, code: str) -> list[str]:
        """The definitions that the code needs, each after those that it needs itself."""
        needed, found = set(words(code)), []
        for text, name in reversed(self._definitions.items()):
            if name in needed:
                needed.update(words(text))
                found.append(text.replace(OWN_NAME, name))
        return found[::-1]

    def type_of(self, element: Any, single: bool) -> str:
        """The C type of an array's elements."""
        if isinstance(element, np.dtype):
            return self._structure(element, single)
        real = "float" if single else "double"
        return {BOOL: "int", INT: "long long", COMPLEX: f"{real} complex"}.get(element, real)

    def _structure(self, dtype: np.dtype[Any], single: bool) -> str:
        members = [f"{self.type_of(element_of(dtype[f]), single)} {name};" for f, name in members_of(dtype).items()]
        text = "\n".join(["typedef struct {", *indented(members), f"}} {OWN_NAME};"])
        if text not in self.structures:
            self.structures[text] = self.names.new("figures")
        return self.structures[text]

    def table(self, hint: str, values: Array, single: bool) -> str:
        """The name of a constant array."""
        if not values.size:
            return "0"
        entries = (literal(value, single).replace(" ", "\0") for value in values.ravel().tolist())
        start = f"static const {self.type_of(element_of(values.dtype), single)} {OWN_NAME}[{values.size}] = {{"
        lines = textwrap.wrap(", ".join(entries), 112, break_on_hyphens=False, break_long_words=False)
        is_short = len(lines) == 1 and len(lines[0]) < 60
        text = f"{start}{lines[0]}}};" if is_short else "\n".join([start, *indented(lines), "};"])
        return self.define(hint, text.replace("\0", " "))


def members_of(dtype: np.dtype[Any]) -> dict[str, str]:
    """The identifier of each field of a structured dtype."""
    names = Names()
    return {name: names.new(name) for name in dtype.names or ()}


def literal(value: complex, single: bool) -> str:
    """A known number in C."""
    if isinstance(value, complex):
        sign = "-" if value.imag < 0 else "+"
        return f"{real_literal(value.real, single)} {sign} {real_literal(abs(value.imag), single)} * I"
    return real_literal(value, single) if isinstance(value, float) else str(int(value))
