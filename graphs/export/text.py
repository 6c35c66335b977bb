"""The only ways by which names and numbers reach C source."""

import math
import re
from collections.abc import Iterable

import numpy as np

_RESERVED = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl complex concept const consteval
constexpr constinit continue decltype default delete do double else enum errno explicit export extern false far float
for friend goto i386 if imaginary inline int linux long math_errhandling mutable namespace near new noexcept not not_eq
nullptr operator or or_eq private protected public register requires restrict return short signed sizeof static stderr
stdin stdout struct switch template this throw true try typedef typeid typename typeof union unix unsigned using
virtual void volatile wchar_t while xor xor_eq isfinite isinf isnan carg cimag conj creal char8_t char16_t char32_t
co_await co_return co_yield const_cast dynamic_cast reinterpret_cast static_assert static_cast thread_local
"""
REAL_FUNCTIONS = frozenset(
    "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs floor fmax fmin "  # noqa: SIM905
    "fmod hypot lgamma log log10 log1p log2 pow rint sin sinh sqrt tan tanh tgamma trunc".split()
)
COMPLEX_FUNCTIONS = frozenset(
    "abs acos acosh asin asinh atan atanh cos cosh exp log pow sin sinh sqrt tan tanh".split()  # noqa: SIM905
)
_TAKEN = {
    name + suffix
    for name in (*_RESERVED.split(), *REAL_FUNCTIONS, *(f"c{name}" for name in COMPLEX_FUNCTIONS))
    for suffix in ("", "f")
}
_LONGEST_NAME, _LONGEST_COMMENT = 48, 100


class Names:
    """Distinct identifiers for one scope. They are in lower case, which keeps them from being macros."""

    def __init__(self, prefix: str = "", avoided_prefix: str = "_") -> None:
        self._prefix, self._avoided = prefix, avoided_prefix
        self._used: set[str] = set()
        self._numbers: dict[str, int] = {}

    def new(self, text: str) -> str:
        """An identifier that recalls the text."""
        stem = "_".join(re.findall("[a-z0-9]+", text.lower()))[:_LONGEST_NAME]
        if not self._prefix and (not stem[:1].isalpha() or stem.startswith(self._avoided)):
            stem = ("w" if self._avoided.startswith("v") else "v") + stem
        name = stem = self._prefix + stem
        while name in self._used or name in _TAKEN:
            self._numbers[stem] = self._numbers.get(stem, 1) + 1
            name = f"{stem}{'_' * stem[-1].isdigit()}{self._numbers[stem]}"
        self._used.add(name)
        return name


def harmless(text: str) -> str:
    """Text that cannot end a comment, open one, continue its line or form a trigraph."""
    safe = re.sub(r"[^ A-Za-z0-9_.,:;/()\[\]<>=+'-]", "_", text)
    return safe if len(safe) <= _LONGEST_COMMENT else safe[: _LONGEST_COMMENT - 3] + "..."


def real_literal(value: float, single: bool) -> str:
    """The number, to its last bit. In single precision, one beyond the range becomes the nearest within it."""
    if not math.isfinite(value):
        return "NAN" if math.isnan(value) else "-" * (value < 0) + "INFINITY"
    if not single:
        return repr(float(value))
    limits = np.finfo(np.float32)
    size = min(max(abs(value), float(limits.tiny)), float(limits.max)) if value else 0.0
    return f"{np.float32(math.copysign(size, value))!s}f"


def indented(lines: Iterable[str]) -> list[str]:
    """The lines, one level deeper."""
    return ["    " + line if line else line for line in lines]


def words(code: str) -> list[str]:
    """The identifiers in C code, less its comments and the members of structures."""
    return re.findall(r"(?<![\w.])(?<!->)[A-Za-z_]\w*", re.sub(r"/\*.*?\*/", "", code))
