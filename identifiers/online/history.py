"""Snapshots of an online identifier's parameters, taken as it learns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...blocks.arrays import Array
from ...blocks.compiling import Function, generated
from ...blocks.settings import UnknownName
from .struct import Struct

_TAPE_ENTRIES = 2**17


@dataclass(frozen=True, eq=False)
class ParameterHistory:
    """`values[i, j]` is parameter `names[j]` once `samples[i]` samples had been learned; NaN if it did not exist.

    `history["linear.coefficients[0]"]` is one column, and `history["linear.coefficients"]` or `history["linear"]`
    all of that parameter's or block's.
    """

    samples: Array
    values: Array
    names: tuple[str, ...]

    def __getitem__(self, name: str) -> Array:
        if name in self.names:
            return self.values[:, self.names.index(name)]
        columns = [j for j, known in enumerate(self.names) if known.startswith((f"{name}.", f"{name}[", f"{name}/"))]
        if not columns:
            raise UnknownName("the history has no parameter", name, self.names)
        return self.values[:, columns]

    @classmethod
    def joined(cls, pieces: Sequence["ParameterHistory"]) -> "ParameterHistory":
        """Histories one after another, over all their parameters."""
        layouts = dict.fromkeys(piece.names for piece in pieces)
        column = {name: j for j, name in enumerate(dict.fromkeys(name for names in layouts for name in names))}
        columns = {names: np.array([column[name] for name in names], int) for names in layouts}
        samples = np.concatenate([np.empty(0, int), *(piece.samples for piece in pieces)])
        dtype = np.result_type(float, *{piece.values.dtype for piece in pieces})
        values, row = np.full((len(samples), len(column)), np.nan, dtype), 0
        for piece in pieces:
            values[row : row + len(piece.samples), columns[piece.names]] = piece.values
            row += len(piece.samples)
        return cls(samples, values, tuple(column))


class _Clock(Struct):
    seen: int
    interval: int
    used: int


class Tape(NamedTuple):
    """Room for compiled code to copy snapshots into."""

    rows: Array
    clock: Array

    @classmethod
    def blank(cls, parameters: Array, seen: int, stride: int) -> "Tape":
        """A tape for snapshots of `parameters`."""
        rows = np.empty((max(_TAPE_ENTRIES // len(parameters), 1), len(parameters)), parameters.dtype)
        return cls(rows, _Clock.new(seen=seen, interval=stride))

    @property
    def used(self) -> int:
        """The number of rows that hold a snapshot."""
        return int(self.clock["used"][0])


_OUTPUT = """
def run(settings, state, x):
    return output(settings, state[:-2], x)
"""

_ADVANCE = """
def run(settings, state, x, prediction):
    advance(settings, state[:-2], x, prediction)
    rows, clock = state[-2], state[-1][0]
    clock.seen += 1
    if clock.seen % clock.interval == 0:
        for j in range(rows.shape[1]):
            rows[clock.used, j] = state[0][j]
        clock.used += 1
"""


@lru_cache(maxsize=256)
def taping(output: Function, advance: Function) -> tuple[Function, Function]:
    """The equations for a state that ends with a `Tape`, onto which they copy the state's first array."""
    return generated(_OUTPUT, output=output), generated(_ADVANCE, advance=advance)
