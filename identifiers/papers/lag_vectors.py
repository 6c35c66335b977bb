"""The pairs (φ[k], y[k]), with φ[k] = (u[k], …, u[k − length + 1])."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ...blocks.arrays import Array
from ..batch.refinement import excerpt
from ..core.least_squares import NormalEquations
from ..core.records import Record, Records
from ..core.regressors import regression

_SAMPLED, _ROWS_PER_LAG, _CHUNK_ENTRIES = 2**15, 200, 2**18

_LONG_TAILS, _MOST_IN_TAILS = 8, 0.6
"""Tails are long beyond this many interquartile ranges. They are kept if they reach into this share of the rows."""


def excerpt_of(pairs: list[tuple[Array, Array]], samples: int, skip: int) -> list[tuple[Array, Array]]:
    """The `excerpt` of records that are given as pairs."""
    return excerpt(Records([Record(x[np.newaxis], y[np.newaxis]) for x, y in pairs]), samples, skip).pairs()


class LagVectors:
    """Records end to end, which stop at `ends`. `rows` are the samples whose output is measured, not NaN."""

    def __init__(self, u: Array, y: Array, length: int, ends: Array) -> None:
        self.u, self.y, self.length, self.ends = u, y, length, ends
        self.rows = rows = np.flatnonzero(~np.isnan(y))
        has_no_gap = len(rows) and rows[-1] - rows[0] < len(rows)
        self._taken = slice(rows[0], rows[-1] + 1) if has_no_gap else rows  # a slice copies nothing

    @classmethod
    def of(cls, pairs: list[tuple[Array, Array]], length: int, delay: int = 0) -> "LagVectors":
        """The records without their delay. An output whose past is not in its record becomes a gap."""
        us = [u[: max(len(u) - delay, 0)] for u, _ in pairs]
        joined, ends = np.concatenate([y[delay:] for _, y in pairs]), np.cumsum([len(u) for u in us])
        for piece in np.split(joined, ends[:-1]):
            piece[: length - 1] = np.nan
        return cls(np.concatenate(us), joined, length, ends)

    def __len__(self) -> int:
        return len(self.rows)

    def of_rows(self, signal: Array) -> Array:
        """A signal at each row."""
        return np.asarray(signal[self._taken])

    def as_signal(self, values: Array) -> Array:
        """The signal that has these values at the rows, and is 0 elsewhere."""
        signal = np.zeros(len(self.u))
        signal[self._taken] = values
        return signal

    @cached_property
    def outputs(self) -> Array:
        """y at each row."""
        return self.of_rows(self.y)

    @cached_property
    def inputs(self) -> Array:
        """The newest input of each row, in rising order."""
        return np.sort(self.of_rows(self.u))

    @cached_property
    def levels(self) -> int:
        """The number of values that the input takes."""
        return int(np.count_nonzero(np.diff(self.inputs))) + 1

    def quantiles(self, shares: ArrayLike) -> Array:
        """The inputs nearest these quantiles."""
        return np.asarray(self.inputs[np.rint(np.multiply(shares, len(self) - 1)).astype(int)])

    def chunks(self, rows: Array | None = None) -> Iterator[Array]:
        """The rows, a few at a time."""
        rows = self.rows if rows is None else rows
        yield from np.array_split(rows, len(rows) * self.length // _CHUNK_ENTRIES + 1)

    def at(self, rows: Array, count: int | None = None) -> Array:
        """φ, or its first entries, for these samples: one in each column."""
        return np.asarray(self.u[rows - np.arange(count or self.length)[:, np.newaxis]])

    def equations(self, signal: Array | None = None) -> NormalEquations:
        """The regression of y on φ, or on the same lags of another signal, and last on 1."""
        return regression(self.y, (self.u if signal is None else signal, 0, self.length))

    def correlation(self, signal: Array) -> Array:
        """Σ signal[k − j]·(y[k] − mean y) at each lag j."""
        centred = self.as_signal(self.outputs - self.outputs.mean())
        return np.correlate(signal, centred[self.length - 1 :])[::-1]

    def with_output(self, y: Array) -> "LagVectors":
        """The same input with another output."""
        return LagVectors(self.u, y, self.length, self.ends)

    def head(self, count: int) -> "LagVectors":
        """The first rows."""
        stop = self.rows[:count][-1] + 1
        return LagVectors(self.u[:stop], self.y[:stop], self.length, np.minimum(self.ends, stop))

    def without_tails(self) -> "LagVectors":
        """If the input has long tails, the rows whose inputs are all clear of them, provided those are many."""
        low, lower, upper, high = self.quantiles([0.04, 0.25, 0.75, 0.96])
        if np.ptp(self.inputs) <= _LONG_TAILS * (upper - lower):
            return self
        in_tail = np.convolve((self.u < low) | (self.u > high), np.ones(self.length))[: len(self.u)] > 0
        return self.with_output(np.where(in_tail, np.nan, self.y)) if in_tail.mean() < _MOST_IN_TAILS else self

    @cached_property
    def sample(self) -> "LagVectors":
        """A short record whole, and of a long one the stretches that the refinement would explore."""
        pieces = excerpt_of([(self.u, self.y)], max(_SAMPLED, _ROWS_PER_LAG * self.length), self.length)
        is_short = len(pieces[0][0]) == len(self.u) or len(self) <= 2 * _SAMPLED
        return self if is_short else LagVectors.of(pieces, self.length)
