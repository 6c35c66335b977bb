"""The pairs (φ[k], y[k]), with φ[k] = (u[k], …, u[k − length + 1]), and what the methods assume of them."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ...blocks.arrays import Array
from ..fitting.least_squares import NormalEquations

_CHUNK_ENTRIES = 2**18
_EXAMINED = 2**14


class LagVectors:
    """Records end to end, which stop at `ends`. `rows` are the samples whose output is measured, not NaN."""

    def __init__(self, u: Array, y: Array, length: int, ends: Array) -> None:
        self.u, self.y, self.length, self.ends = u, y, length, ends
        self.rows = np.flatnonzero(~np.isnan(y))

    @classmethod
    def of(cls, pairs: list[tuple[Array, Array]], length: int, delay: int = 0) -> "LagVectors":
        """The records without their delay. An output whose past is not in its record becomes a gap."""
        us = [u[: max(len(u) - delay, 0)] for u, _ in pairs]
        ys = [np.where(np.arange(len(y[delay:])) < length - 1, np.nan, y[delay:]) for _, y in pairs]
        return cls(np.concatenate(us), np.concatenate(ys), length, np.cumsum([len(u) for u in us]))

    def __len__(self) -> int:
        return len(self.rows)

    def with_output(self, y: Array) -> "LagVectors":
        """The same input with another output."""
        return LagVectors(self.u, y, self.length, self.ends)

    def without(self, rows: Array) -> "LagVectors":
        """The same, with gaps at these rows."""
        y = self.y.copy()
        y[rows] = np.nan
        return self.with_output(y)

    def head(self, count: int) -> "LagVectors":
        """The first rows."""
        stop = self.rows[:count][-1] + 1
        return LagVectors(self.u[:stop], self.y[:stop], self.length, np.minimum(self.ends, stop))

    @cached_property
    def inputs(self) -> Array:
        """The newest input of each row, in rising order."""
        return np.sort(self.u[self.rows])

    @cached_property
    def levels(self) -> int:
        """The number of values that the input takes."""
        return int(np.count_nonzero(np.diff(self.inputs))) + 1

    def chunks(self, rows: Array | None = None) -> Iterator[Array]:
        """The rows, a few at a time."""
        rows = self.rows if rows is None else rows
        yield from np.array_split(rows, len(rows) * self.length // _CHUNK_ENTRIES + 1)

    def at(self, rows: Array, signal: Array | None = None) -> Array:
        """φ for these samples, one in each column, of the input or of another signal."""
        return np.asarray((self.u if signal is None else signal)[rows - np.arange(self.length)[:, np.newaxis]])

    def equations(self, signal: Array | None = None, rows: Array | None = None) -> NormalEquations:
        """The regression of y on φ and, last, on 1."""
        equations = NormalEquations(self.length + 1)
        for chunk in self.chunks(rows):
            equations.add(np.vstack([self.at(chunk, signal), np.ones(len(chunk))]), self.y[chunk])
        return equations

    def dependence(self) -> str | None:
        """The evidence, if the input's samples plainly depend on each other."""
        rows = self.rows[:_EXAMINED]
        for name, power in (("it", 1), ("its square", 2)):
            lagged = self.at(rows, self.u**power)[:9]
            if len(lagged) > 1 and np.ptp(lagged, axis=1).min() > 1e-9:
                correlations = np.corrcoef(lagged)[0, 1:]
                lag = int(np.argmax(np.abs(correlations)))
                if abs(correlations[lag]) > max(0.15, 5 / np.sqrt(len(rows))):
                    return f"{name} has a correlation of {correlations[lag]:.2f} at lag {lag + 1}"
        return None

    def non_gaussianity(self) -> str | None:
        """The evidence, if the input is plainly not Gaussian."""
        z = (self.inputs - self.inputs.mean()) / self.inputs.std()
        skew, kurtosis, chance = np.mean(z**3), np.mean(z**4), 5 * np.sqrt(6 / len(z))
        plain = abs(skew) > max(0.4, chance) or abs(kurtosis - 3) > max(0.7, 2 * chance)
        return f"its skewness is {skew:.2f} and its kurtosis {kurtosis:.2f}, not 0 and 3" if plain else None
