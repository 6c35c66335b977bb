"""What Python and NumPy have and C lacks, in the plain subset, so that it is translated like any other function."""

import math
from typing import Any

import numpy as np


def larger(a: Any, b: Any) -> Any:
    return b if b > a else a


def smaller(a: Any, b: Any) -> Any:
    return b if b < a else a


def clip(x: Any, lower: Any, upper: Any) -> Any:
    return min(max(x, lower), upper)


def sign(x: Any) -> Any:
    return 1.0 if x > 0 else -1.0 if x < 0 else x


def heaviside(x: Any, at_zero: Any) -> Any:
    return 1.0 if x > 0 else 0.0 if x < 0 else at_zero


def sinc(x: Any) -> Any:
    return np.sin(np.pi * x) / (np.pi * x) if x != 0 else 1.0


def square(x: Any) -> Any:
    return x * x


def reciprocal(x: Any) -> Any:
    return 1 / x


def radians(x: Any) -> Any:
    return x * (math.pi / 180)


def degrees(x: Any) -> Any:
    return x * (180 / math.pi)


def angle(x: Any) -> Any:
    return math.atan2(x.imag, x.real)


def logaddexp(a: Any, b: Any) -> Any:
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))


def decay(x: Any) -> Any:
    return math.exp(-x)


def power(x: Any, exponent: int) -> Any:
    y = x
    for _ in range(exponent - 1):
        y = y * x
    return y


def remainder(a: Any, b: Any, truncated: Any) -> Any:
    """Python's a % b, from C's, whose sign is that of a."""
    return truncated + b if truncated != 0 and (truncated < 0) != (b < 0) else truncated


def interp(x: Any, knots: Any, values: Any) -> Any:
    first, last = 0, len(knots) - 1
    if x <= knots[first] or x >= knots[last]:
        return values[last] if x >= knots[last] else values[first]
    while last - first > 1:
        middle = (first + last) >> 1
        if x < knots[middle]:
            last = middle
        else:
            first = middle
    return values[first] + (values[last] - values[first]) / (knots[last] - knots[first]) * (x - knots[first])


def polyval(coefficients: Any, x: Any) -> Any:
    y = 0.0
    for i in range(len(coefficients)):
        y = y * x + coefficients[i]
    return y


def total(a: Any) -> Any:
    y = 0
    for i in range(len(a)):
        y += a[i]
    return y


def dot(a: Any, b: Any) -> Any:
    y = 0
    for i in range(len(a)):
        y += a[i] * b[i]
    return y


def bound(i: int, length: int) -> Any:
    """The end of a slice."""
    return min(max(i + length if i < 0 else i, 0), length)


def place(i: int, length: int) -> Any:
    """An index, which stays within the array where Python would raise."""
    return min(bound(i, length), length - 1)
