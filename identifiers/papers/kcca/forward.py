"""Fit forwards, from the inner signal, the block that a match has found as an inverse."""

from typing import NamedTuple

import numpy as np

from ....blocks import FIR, Curve, Envelope
from ....blocks.arrays import Array, is_complex
from ...batch.linear_regression import arx_equations
from ...core.dependence import EVIDENT, dependence
from ...core.least_squares import NormalEquations
from ..lag_vectors import excerpt_of
from .canonical import Pairs
from .models import Match, delayed, filtered
from .smoothing import kernel_ridge

_MAX_CHANNEL, _SEARCHED, _ROOMY = 512, 2**15, 0.75
"""A channel's lags are chosen on so many samples. More are tried until it needs only this share of them."""

_BINS_PER_DEVIATION, _LEAST_NOISE, _LONE_BIN = 16, 1e-8, 30
"""A curve's errors are averaged in bins. The last is what one bin with a far sample may add to their χ²."""


class Forward(NamedTuple):
    """A match completed by the block `rest` and a `level`, and its signals on standardised records.

    The `errors` are NaN where y has a gap, or where its past is not in the record.
    """

    match: Match
    rest: Curve | Envelope | FIR
    level: float
    inner: list[Array]
    outputs: list[Array]
    errors: list[Array]

    @classmethod
    def fitted(cls, match: Match, pairs: Pairs) -> "Forward":
        """By regression of y on the inner signal."""
        rest: Curve | Envelope | FIR
        if match.structure == "wiener":
            inner, start = [match.filtered_input(u) for u, _ in pairs], match.delay + len(match.h) - 1
            r, y = (np.concatenate([it[start:] for it in side]) for side in (inner, [y for _, y in pairs]))
            rest, level = kernel_ridge(r, y), 0.0
            outputs = [rest(r) for r in inner]
        else:
            inner, resting = [match.g(u) for u, _ in pairs], match.g(0.0)
            rest, level = _channel([(r, y) for r, (_, y) in zip(inner, pairs, strict=True)], len(match.h), match.delay)
            b, start = rest.coefficients, len(rest.coefficients) - 1
            outputs = [filtered(b, r - resting) + (level + resting * b.sum()) for r in inner]
        errors = [y - output for (_, y), output in zip(pairs, outputs, strict=True)]
        for error in errors:
            error[:start] = np.nan
        return cls(match, rest, level, inner, outputs, errors)

    @property
    def delay(self) -> int:
        """The lag at which the filter from u to y begins."""
        return int(np.argmax(self.rest.coefficients != 0)) if isinstance(self.rest, FIR) else self.match.delay

    @property
    def transient(self) -> int:
        """That filter's length, with its delay."""
        return len(self.rest.coefficients) if isinstance(self.rest, FIR) else self.match.delay + len(self.match.h)

    def is_improvable(self, pairs: Pairs) -> bool:
        """Whether the errors still depend on the input, or the curve's input has a gap that its kernel cannot span."""
        (u, y), error, inner = max(zip(pairs, self.errors, self.inner, strict=True), key=lambda it: len(it[1]))
        error, u, y = error[self.delay :], u[: len(u) - self.delay], y[self.delay :]
        if isinstance(self.rest, FIR):
            x, blamed = u, filtered(self.rest.coefficients[self.delay :], np.nan_to_num(error[::-1]))[::-1]
        else:
            x, blamed = inner[self.delay :][~np.isnan(error)], error[~np.isnan(error)]
        return is_complex(x) or _curve_misfits(x, blamed) or dependence(error, u, y - error) > EVIDENT


def _curve_misfits(x: Array, error: Array) -> bool:
    """Whether x, whose deviation is about 1, has a gap that wide, or the error's mean varies along it."""
    bins = ((x - x.min()) * _BINS_PER_DEVIATION).astype(int)
    counts, sums = np.bincount(bins), np.bincount(bins, error)
    filled = np.flatnonzero(counts)
    excess = np.sum(sums[filled] ** 2 / counts[filled]) / max(error.var(), _LEAST_NOISE) - len(filled)
    return bool(
        np.diff(filled).max(initial=0) > _BINS_PER_DEVIATION or excess > EVIDENT * np.sqrt(2 * len(filled)) + _LONE_BIN
    )


def _channel(pairs: Pairs, length: int, delay: int) -> tuple[FIR, float]:
    """The filter and the constant that best give y from r, for pairs (r, y), given the inverse's length and delay.

    Its first and last lags are chosen by the Bayesian criterion, so it may be much longer than its inverse.
    """
    first = max(delay - 2 * length, 0)
    searched = excerpt_of(pairs, _SEARCHED + 3 * first, first)
    measured = sum(int(np.count_nonzero(~np.isnan(y[first:]))) for _, y in searched)
    most = max(min(max(_MAX_CHANNEL, 3 * length), measured // 4, (max(len(r) for r, _ in searched) - first) // 2), 1)
    size = min(delay - first + length, most)
    while True:
        equations = arx_equations(searched, 0, size, first)
        stop = _worthwhile(equations, np.arange(size))
        if stop <= _ROOMY * size or size == most:
            break
        size = min(2 * size, most)
    count = _worthwhile(equations, np.arange(stop)[::-1])
    solution = arx_equations(pairs, 0, count, first + stop - count).solve()
    return delayed(solution[:-1], first + stop - count), solution[-1]


def _worthwhile(equations: NormalEquations, order: Array) -> int:
    """How many of the unknowns, taken in this order after the constant, the Bayesian criterion keeps."""
    costs, samples = equations.nested_costs(np.append(-1, order))[1:], max(equations.samples, 2)
    return int(np.argmin(samples * np.log(costs + 1e-300) + np.log(samples) * np.arange(len(costs)))) + 1
