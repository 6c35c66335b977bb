"""Vector operations for per-sample equations, as loops that allocate nothing."""

import numpy as np

from ...blocks.arrays import Array, Sample


def distance(x: Sample, centre: Sample) -> Sample:
    """|x − centre|, or for complex numbers up to √2 times that, which needs no square root."""
    return abs((x - centre).real) + abs((x - centre).imag)


def dot(a: Array, b: Array) -> Sample:
    """Σ a[i]·b[i], with no conjugate."""
    total = a.dtype.type(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


def energy(a: Array) -> Sample:
    """Σ |a[i]|²."""
    total = 0.0
    for i in range(len(a)):
        total += (a[i] * a[i].conjugate()).real
    return total


def add_conjugate(target: Array, factor: Sample, source: Array) -> None:
    """target += factor·conj(source)."""
    for i in range(len(target)):
        target[i] += factor * source[i].conjugate()


def make_room(history: Array, count: int) -> None:
    """Move a history's samples back by `count` places, which it has."""
    older = history[count:]
    for i in range(len(older)):
        j = np.uint64(len(older) - 1 - i)  # unsigned, so that no test for a negative index blocks vectorising
        older[j] = history[j]


def shift(history: Array, newest: Sample) -> None:
    """Put a sample at the front of a history, which is not empty."""
    make_room(history, 1)
    history[0] = newest
