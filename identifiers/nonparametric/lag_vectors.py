"""The pairs (φ[k], y[k]), with φ[k] = (u[k], …, u[k − length + 1]), and what the methods assume of them."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ...blocks.arrays import Array
from ..fitting.least_squares import NormalEquations

SAMPLED = 2**15

_STRETCHES = 16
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
        joined = np.concatenate([y[delay:] for _, y in pairs])
        ends = np.cumsum([len(u) for u in us])
        for start, end in zip(np.append(0, ends), ends, strict=False):
            joined[start:end][: length - 1] = np.nan
        return cls(np.concatenate(us), joined, length, ends)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def row_index(self) -> Array | slice:
        """The rows; as a slice if they have no gap, so that taking them copies nothing."""
        rows = self.rows
        return slice(rows[0], rows[-1] + 1) if len(rows) and rows[-1] - rows[0] < len(rows) else rows

    def of_rows(self, signal: Array) -> Array:
        """A signal at each row."""
        return np.asarray(signal[self.row_index])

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

    def core(self) -> "LagVectors":
        """If the input has long tails, the rows whose inputs are all clear of them, provided those are many."""
        low, lower, upper, high = self.quantiles([0.04, 0.25, 0.75, 0.96])
        if np.ptp(self.inputs) <= 8 * (upper - lower):
            return self
        in_tail = np.convolve((self.u < low) | (self.u > high), np.ones(self.length))[self.rows] > 0
        return self.without(self.rows[in_tail]) if in_tail.mean() < 0.6 else self

    @property
    def is_long(self) -> bool:
        """Whether searches are worth making on a `sample`."""
        return len(self) > 2 * max(SAMPLED, 200 * self.length)

    def sample(self) -> "LagVectors":
        """Of a long record, stretches that are spread evenly from its start to its end."""
        if not self.is_long:
            return self
        size = max(SAMPLED, 200 * self.length) // _STRETCHES
        firsts = np.linspace(0, len(self) - size, _STRETCHES).astype(int)
        stretches = [slice(self.rows[i] - self.length + 1, self.rows[i + size - 1] + 1) for i in firsts]
        return LagVectors.of([(self.u[it], self.y[it]) for it in stretches], self.length)

    @cached_property
    def outputs(self) -> Array:
        """y at each row."""
        return self.of_rows(self.y)

    @cached_property
    def inputs(self) -> Array:
        """The newest input of each row, in rising order."""
        return np.sort(self.of_rows(self.u))

    def quantiles(self, shares: ArrayLike) -> Array:
        """The inputs nearest these quantiles."""
        return np.asarray(self.inputs[np.rint(np.multiply(shares, len(self) - 1)).astype(int)])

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

    def equations(self, signal: Array | None = None, rows: Array | None = None, centre: float = 0.0) -> NormalEquations:
        """The regression of y on φ − centre and, last, on 1."""
        equations = NormalEquations(self.length + 1)
        for chunk in self.chunks(rows):
            equations.add(np.vstack([self.at(chunk, signal) - centre, np.ones(len(chunk))]), self.y[chunk])
        return equations

    def dependence(self) -> str | None:
        """The evidence, if the input's samples plainly depend on each other."""
        rows = self.rows[:_EXAMINED]
        for name, power in (("it", 1), ("its square", 2)):
            lagged = self.u[rows - np.arange(min(self.length, 9))[:, np.newaxis]] ** power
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
