"""Whether fresh data drives a model where its training data did."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...blocks.arrays import Array, is_complex

_TOLERATED = {0.01: 0.03, 0.1: 0.005, 0.15: 0.0}
"""The share of samples that may lie beyond each margin, which is a share of the range's width."""


class Range(NamedTuple):
    """A tap's extent in training and now (amplitudes, if complex), and the share of samples outside the first.

    Another draw of the same input usually sets a new extreme. So the range counts as `left` only if 3 % of the
    samples are outside it by 1 % of its width, 0.5 % of them by 10 %, or any by 15 %.
    """

    training: tuple[float, float]
    seen: tuple[float, float]
    outside: float
    left: bool


def extent(signal: Array) -> tuple[float, float]:
    """The least and the greatest value; of a complex signal, 0 and the greatest amplitude."""
    return (0.0, float(np.abs(signal).max())) if is_complex(signal) else (float(signal.min()), float(signal.max()))


def compared(training: tuple[float, float], signals: Sequence[Array]) -> Range:
    """A tap's signals against its extent in training."""
    (lower, upper), joined = training, np.concatenate(signals)
    x = np.abs(joined) if is_complex(joined) else joined
    excess = np.maximum(lower - x, x - upper) - 1e-12 * max(abs(lower), abs(upper))
    left = any(np.mean(excess > margin * (upper - lower)) > share for margin, share in _TOLERATED.items())
    return Range(training, extent(joined), float(np.mean(excess > 0)), left)


def range_finding(ranges: Mapping[str, Range]) -> str:
    """What the ranges say, in words."""
    if not ranges:
        return "The range seen in training is not known; give the training input as training= to compare."
    left = [
        f"{tap} went from {it.seen[0]:.4g} to {it.seen[1]:.4g}, against {it.training[0]:.4g} to {it.training[1]:.4g} "
        f"({100 * it.outside:.3g} % of its samples are outside)"
        for tap, it in ranges.items()
        if it.left
    ]
    if left:
        return f"The data left the range seen in training, so the model extrapolates: {'; '.join(left)}."
    most = max(it.outside for it in ranges.values())
    exception = f", but for {100 * most:.2g} % just outside" if most else ""
    return f"The data stayed in the range seen in training{exception}."
