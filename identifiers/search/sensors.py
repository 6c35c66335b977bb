"""Keep what sensors do to a step test from passing for a curve.

A curve that is flat at each level would take the noise off an input, and one with small bends would follow the
rounding of an output. Both fail at any other level.
"""

import numpy as np

from ...blocks.arrays import Array, rms
from ..batch.candidate import Candidate
from ..batch.workbench import Workbench
from ..core.dependence import surprise
from ..core.outliers import MEDIAN_TO_STD, median_distance
from ..core.records import Record, Records

_LEAST_LEVELS = 12
"""An output with fewer comes from a relay or a quantiser that is part of the plant, or counts rare events."""

_DITHERED = 2
"""With so many times the rounding's variance, noise has smoothed the sensor's steps away."""

_FAINT = 0.25
"""The most that the noise may be, over the input's own deviation."""

_LEAST_HOLD, _MOST_STEPS = 10, 1000
"""An input is no series of steps if it holds its levels for fewer samples on average, or has more of them."""

_COST = 3
"""A step must lower the squared error by so many times σ²·log N: its height and its time count as parameters."""


def leaves_rounding(bench: Workbench, linear: Candidate) -> bool:
    """Whether each output moves among levels that are q apart, and the model leaves little more than q²/12."""
    for y, residual in zip(bench.joined.y.real, bench.residuals(linear), strict=True):
        gaps = np.diff(np.unique(y[~np.isnan(y)]))
        is_rounded = len(gaps) >= _LEAST_LEVELS and gaps.min() > np.median(gaps) / 2
        if not (is_rounded and rms(residual) ** 2 < _DITHERED * gaps.min() ** 2 / 12):
            return False
    return True


def has_noisy_steps(bench: Workbench, linear: Candidate) -> bool:
    """Whether the linear model explains y better from the steps that the inputs seem to be than from the inputs."""
    if (steady := held(bench.records)) is bench.records:
        return False
    other = bench.on(steady)
    before, after = bench.residuals(linear), other.residuals(other.fit(linear, 2, 0.3))
    return bool(sum(map(surprise, before)) - sum(map(surprise, after)) > _COST * np.log(bench.count))


def held(records: Records) -> Records:
    """The records with each input that is steps and faint noise replaced by those steps; the same if none is."""
    if records.is_complex:
        return records
    steady = [Record(np.array([_steps(row) for row in u]), y) for u, y in records]
    is_same = all(np.array_equal(old.u, new.u) for old, new in zip(records, steady, strict=True))
    return records if is_same else records.like(steady)


def _steps(u: Array) -> Array:
    """The mean of u between its change points, which binary segmentation finds (Scott and Knott, 1974); or u."""
    changes = np.diff(u)
    noise = MEDIAN_TO_STD * median_distance(changes) / np.sqrt(2)
    if 2 * np.count_nonzero(changes) <= len(u) or not 0 < noise < _FAINT * u.std():
        return u
    steps, pending = np.empty(len(u)), [(0, len(u))]
    for _ in range(2 * min(len(u) // _LEAST_HOLD, _MOST_STEPS)):
        start, stop = pending.pop()
        steps[start:stop] = level = u[start:stop].mean()
        before = np.arange(1, stop - start)
        gains = np.cumsum(u[start : stop - 1] - level) ** 2 * (stop - start) / (before * before[::-1])
        if gains.max(initial=0) > _COST * noise**2 * np.log(len(u)):
            pending += [(start, cut := start + 1 + int(gains.argmax())), (cut, stop)]
        if not pending:
            return steps
    return u
