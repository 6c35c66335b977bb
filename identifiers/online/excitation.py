"""Tell whether the latest input is like the one that an identifier started on, and how well it is predicted."""

from typing import NamedTuple

import numpy as np

from ...blocks.arrays import Array
from ...blocks.compiling import Program, summing_kernel
from .struct import Struct

GROWTH = 1.5**2
"""An input with this many times the energy of the start's has outgrown it. Chance seldom gives so much."""

RICHER = 10.0
"""With this many times the energy in its changes, an input has a band that the start lacked."""

FAINT = 0.1
"""With this share of the start's energy, steps that were sized for the start are ten times too small."""

CLEARLY_BETTER = 0.8
"""The ratio of two sums of squared errors at which one estimate replaces another."""

FAILING = 0.5
"""An estimate that leaves more than this share of y's power has little to lose."""

_WORSE, _SIGNIFICANT, _LEAST_JUDGED = 1.05, 3.0, 32
"""Errors are worse than none if their squares are so many times larger, by so many standard errors, on so many."""

MOVE, _FADING = 0.1, 1 - 1 / 1024
"""The least change of an input that counts as a move, in its standard deviations, and how that fades in a sample."""


@summing_kernel
def input_powers(rows: Array, inputs: int, centred: bool) -> Array:
    """Of each of the first columns: the mean square, or if `centred` the variance, and that of its changes."""
    powers = np.zeros((2, inputs))
    for c in range(inputs if len(rows) else 0):
        origin = rows[0, c] * centred
        total, squares, changes = 0 * origin, 0.0, 0.0
        for k in range(len(rows)):
            value, change = rows[k, c] - origin, rows[k, c] - rows[max(k - 1, 0), c]
            total, squares = total + value, squares + value.real**2 + value.imag**2
            changes += change.real**2 + change.imag**2
        powers[0, c], powers[1, c] = max(squares - centred * abs(total) ** 2 / len(rows), 0.0), changes
    return powers / max(len(rows), 1)


class Excitation(NamedTuple):
    """What the reviews have found. An energy has the rows of `input_powers`, and a column for each input."""

    at_start: Array
    """The energy in a warm-up's length of the samples that the defaults were last chosen or confirmed on."""
    total: Array
    kept: int = 0
    """The samples that `total` covers, of those that have been in the ring."""
    has_worked: bool = False
    """Whether the estimate has ever explained most of the output."""
    next_retrial: int = 0


class Rest(Struct):
    """How long an input has stayed within `tolerance` of one value. That fades if the input becomes fainter."""

    largest_tolerance: float
    tolerance: float
    anchor: float
    samples: int


def new_rest(u: Array) -> Array:
    """A `Rest` for a signal like u."""
    tolerance = MOVE * u.std() if len(u) else 0.0
    return Rest.new(largest_tolerance=tolerance, tolerance=tolerance)


def is_acting(rest: Rest, u: float, memory: int) -> bool:
    """Take note of u, and say whether it has moved within `memory` samples: otherwise a filter acts as a level."""
    move = abs(u - rest.anchor)
    rest.anchor, rest.samples = (u, 0) if move > rest.tolerance else (rest.anchor, rest.samples + 1)
    rest.tolerance = min(max(_FADING * rest.tolerance, MOVE * move, 1e-300), rest.largest_tolerance)
    return rest.samples < memory


def _mark_acting(rest: Array, u: Array, memory: int, marks: Array) -> None:
    for k in range(len(u)):
        marks[k] = is_acting(rest[0], u[k], memory)


def acting(u: Array, memory: int) -> Array:
    """`is_acting`, for each sample of a warm-up, with several inputs in rows. Unless it is sparse, all count."""
    if u.ndim > 1:
        return np.asarray(np.any([acting(row, memory) for row in u], axis=0))
    u = u.real + u.imag
    marks = np.empty(len(u), bool)
    _marked(new_rest(u), u, memory, marks)
    return marks if 0 < 2 * marks.sum() < len(u) else np.ones(len(u), bool)


_marked = Program(_mark_acting).compiled


def unexplained(y: Array, predictions: Array, centred: bool) -> float:
    """The share of y's power, or if `centred` of its variance, that the errors hold, averaged over the outputs."""
    shares = []
    for measured, predicted in zip(y, predictions, strict=True):
        known = ~np.isnan(measured)
        errors, none = (measured - predicted)[known], measured[known]
        none = none - centred * none.sum() / max(len(none), 1)
        shares.append(np.vdot(errors, errors).real / power if (power := np.vdot(none, none).real) else 1.0)
    return float(sum(shares) / len(shares))


def is_worse_than_nothing(y: Array, predictions: Array, centred: bool) -> bool:
    """Whether one output's errors clearly exceed those of 0 or, if `centred`, of both its mean and its median."""
    known = ~np.isnan(y)
    y, errors = y[known], np.abs(y - predictions)[known]
    if len(y) < _LEAST_JUDGED or not _clearly_exceed(errors, np.abs(y - centred * y.mean())):
        return False
    return not centred or _clearly_exceed(errors, np.abs(y - np.median(y)))


def _clearly_exceed(errors: Array, others: Array) -> bool:
    """The errors are capped at the others' peak, or a single false sample of u would decide."""
    if not (peak := others.max()):
        return False
    squares = (others / peak) ** 2
    excess = (np.minimum(errors, peak) / peak) ** 2 - squares
    mean = excess.mean()
    return bool(mean > (_WORSE - 1) * squares.mean() and mean > _SIGNIFICANT * excess.std() / np.sqrt(len(excess)))
