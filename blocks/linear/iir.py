"""Recursive filters."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from ..arrays import Array, as_numbers
from ..block import Block, Part
from ..settings import constants, whole
from .history import FIR, MAX_DELAY, AllPole
from .response import Rational

_SLOW = 1e-3
"""Two real roots this near to 1 would lose six digits or more in one section, so each gets a section of its own."""


class IIR(Block, Rational):
    """a[0]·y[k] = Σ b[i]·x[k−i] − Σ a[i]·y[k−i], as `scipy.signal.lfilter(b, a, x)`.

    Both are stored divided by a[0]. Matrices `b` and `a` give sections in series, one in each row, which
    are never multiplied out. The state is the past inputs and outputs of each section, newest first.
    """

    b: Array
    a: Array

    def __post_init__(self) -> None:
        b, a = constants(self.b, "IIR's b", 0, 1, 2), constants(self.a, "IIR's a", 0, 1, 2)
        if all(side.size == max(side.shape, default=1) for side in (b, a)):  # rows, columns or lone numbers
            b, a = constants(b, "IIR's b", 1), constants(a, "IIR's a", 1)
        if b.shape[:-1] != a.shape[:-1]:
            raise ValueError(f"IIR's b and a need one row for each section, but have shapes {b.shape} and {a.shape}")
        if not a[..., 0].all():
            raise ValueError("IIR's a[0] is 0, so the output is undefined; coefficients are in powers of z⁻¹")
        with np.errstate(over="ignore", invalid="ignore"):
            self._set(b=constants(b / a[..., :1], "IIR's b / a[0]"), a=constants(a / a[..., :1], "IIR's a / a[0]"))

    @classmethod
    def from_sections(cls, sections: Any) -> Self:
        """From second-order sections in SciPy's layout: rows of b₀ b₁ b₂ a₀ a₁ a₂."""
        rows = np.atleast_2d(constants(sections, "sections", 1, 2))
        if rows.shape[1] != 6:
            raise ValueError(f"sections must have six columns, b₀ b₁ b₂ a₀ a₁ a₂, but have shape {rows.shape}")
        return cls(rows[:, :3], rows[:, 3:])

    @classmethod
    def from_zpk(cls, zeros: Any, poles: Any, gain: complex, delay: int = 0) -> Self:
        """H = gain·z^−delay·Π(1 − zeros[i]·z⁻¹)/Π(1 − poles[i]·z⁻¹), kept as sections."""
        from scipy.signal import zpk2sos

        given = {"zeros": zeros, "poles": poles}
        roots = [constants(np.append(as_numbers(r, name), 0), name, 1)[:-1] for name, r in given.items()]
        factor = constants(gain, "gain", 0).item()
        slow = [(r.imag == 0) & (np.abs(r - 1) < _SLOW) for r in roots]
        alone = [is_slow & (is_slow.sum() > 1) for is_slow in slow]
        try:
            sections: Array = zpk2sos(roots[0][~alone[0]], roots[1][~alone[1]], 1.0)
            singles = _first_order(*(np.sort(r[chosen].real) for r, chosen in zip(roots, alone, strict=True)))
            b, a = (
                np.vstack(pair)
                for pair in zip(np.hsplit(sections, 2), np.pad(singles, ((0, 0), (0, 0), (0, 1))), strict=True)
            )
        except ValueError:  # roots without their conjugates: complex sections
            b, a = _first_order(*roots)
        delay = whole(delay, "delay", 0, MAX_DELAY)
        b = np.pad(b, ((0, 0), (0, delay))).astype(np.result_type(b, factor))
        b[0] = factor * np.roll(b[0], delay)
        return cls(b[:, : max(np.flatnonzero(b.any(axis=0)), default=0) + 1], a)

    def factors(self) -> list[tuple[Array, Array]]:
        return list(zip(np.atleast_2d(self.b), np.atleast_2d(self.a), strict=True))

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        blocks = [block for b, a in self.factors() for block in (FIR(b), AllPole(a[1:]))]
        return tuple(Part(block, (source,)) for source, block in enumerate(blocks))

    @property
    def delay(self) -> int:
        """The number of leading zeros of the impulse response."""
        return sum(part.block.delay for part in self.parts if isinstance(part.block, FIR))

    @property
    def feedthrough(self) -> bool:
        return self.delay == 0

    def layout(self) -> dict[str, Array]:
        b, a = np.full(np.atleast_2d(self.b).shape, -1), np.full(np.atleast_2d(self.a).shape, -1)
        start = 0
        for row, part in zip((row for pair in zip(b, a, strict=True) for row in pair), self.parts, strict=True):
            count = len(part.block.packed)
            row[len(row) - count :] = np.arange(start, start + count)
            start += count
        return {"b": b.reshape(self.b.shape), "a": a.reshape(self.a.shape)}


def _first_order(zeros: Array, poles: Array) -> Array:
    """b and a of sections with one zero and one pole each."""
    count = max(len(zeros), len(poles))
    return np.array([np.column_stack([np.ones(count), -np.pad(r, (0, count - len(r)))]) for r in (zeros, poles)])
