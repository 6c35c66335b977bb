"""A Hammerstein system's filter, fitted forwards from the inner signal."""

import numpy as np

from ...blocks import FIR
from ...blocks.arrays import Array
from ..fitting.least_squares import NormalEquations
from ..regression.linear import arx_equations
from .canonical import Pairs
from .models import delayed

_MAX_CHANNEL = 512
_STRETCH = 2**15


def channel(pairs: Pairs, length: int, delay: int) -> tuple[FIR, float]:
    """The filter and the constant that best give y from r, for pairs (r, y), given the inverse's length and delay.

    Its first and last lags are chosen by the Bayesian criterion, so it may be much longer than its inverse.
    """
    first = max(delay - 2 * length, 0)
    longest = max(pairs, key=lambda pair: len(pair[0]))
    start = max(len(longest[0]) - first - _STRETCH, 0) // 2
    middle = slice(start, start + first + _STRETCH)
    searched = [(longest[0][middle], longest[1][middle])] if start else pairs
    measured = sum(int(np.count_nonzero(~np.isnan(y[first:]))) for _, y in searched)
    most = max(min(max(_MAX_CHANNEL, 3 * length), measured // 4, (len(longest[0]) - first) // 2), 1)
    size = min(delay - first + length, most)
    while True:
        equations = arx_equations(searched, 0, size, first)
        stop = _worthwhile(equations, np.arange(size))
        if stop <= 0.75 * size or size == most:
            break
        size = min(2 * size, most)
    count = _worthwhile(equations, np.arange(stop)[::-1])
    solution = arx_equations(pairs, 0, count, first + stop - count).solve()
    return delayed(solution[:-1], first + stop - count), solution[-1]


def _worthwhile(equations: NormalEquations, order: Array) -> int:
    """How many of the unknowns, taken in this order after the constant, the Bayesian criterion keeps."""
    costs, samples = equations.nested_costs(np.append(-1, order))[1:], max(equations.samples, 2)
    return int(np.argmin(samples * np.log(costs + 1e-300) + np.log(samples) * np.arange(len(costs)))) + 1
