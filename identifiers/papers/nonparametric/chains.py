"""Curves and filters in series: their signals, and the errors that each curve causes."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ....blocks import Curve
from ....blocks.arrays import Array
from ...core.filters import signed_gain
from .broken_line import BrokenLine
from .cells import Points
from .lag_vectors import LagVectors

Chain = dict[str, Any]
"""Curves and filters in series, by name. A constant at the output is always implied."""

_STEP = 1e-7


def through(block: Any, x: Array) -> Array:
    """A curve's or a filter's output."""
    from scipy.signal import lfilter

    if isinstance(block, Curve):
        return block.run(block.packed, (np.ascontiguousarray(x),))
    for b, a in block.factors():
        x = lfilter(b, a, x) if len(a) > 1 else np.convolve(x, b / a[0])[: len(x)]
    return x


class ChainRun:
    """A chain's `signals` on some records: the input, then each block's output."""

    def __init__(self, chain: Chain, lags: LagVectors) -> None:
        self.chain, self.lags, self.signals = chain, lags, [lags.u]
        for block in chain.values():
            self.signals.append(through(block, self.signals[-1]))

    @cached_property
    def errors(self) -> Array:
        """y less the chain's output, at each row."""
        return self.lags.outputs - self.lags.of_rows(self.signals[-1])

    def input_of(self, name: str) -> Array:
        """What this block takes, at each row."""
        return self.lags.of_rows(self.signals[list(self.chain).index(name)])

    def partial_residuals(self) -> Iterator[tuple[str, Points]]:
        """For each curve from the last, points (x, w) whose regression improves it: w is its output plus its error.

        The error is carried back through the later blocks. Before a filter γ, w = f(x) + Σ γ[j]·e[k+j]/Σ γ[j]², and
        for independent x the regression of w is the best curve for that filter.
        """
        lags, curvature = self.lags, 1.0
        error = lags.as_signal(self.errors - self.errors.mean())
        first = next(name for name, block in self.chain.items() if isinstance(block, Curve))
        for (name, block), x, w in list(zip(self.chain.items(), self.signals, self.signals[1:], strict=False))[::-1]:
            if isinstance(block, Curve):
                knots = block.knots if isinstance(block, BrokenLine) else None
                yield name, Points(lags.of_rows(x), lags.of_rows(w + error / (curvature or 1.0)), knots)
                if name == first:
                    return
                slope = (through(block, x + _STEP) - w) / _STEP  # `Curve.slope` would form every derivative
                error, curvature = error * slope, curvature * (slope @ slope) / len(slope)
            else:
                error, curvature = through(block, error[::-1])[::-1], curvature * abs(signed_gain(block)) ** 2
