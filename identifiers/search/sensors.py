"""Keep what sensors do to a step test from passing for a curve.

A curve that is flat at each level would take the noise off an input, and one with small bends would follow the
rounding of an output. One that falls back far out would hide an input's glitch. All fail at any other level.
"""

from collections.abc import Callable

import numpy as np

from ...blocks.arrays import Array, rms
from ...graphs import Graph
from ..batch.candidate import Candidate
from ..batch.workbench import Workbench
from ..core.dependence import deviance
from ..core.identifier import simulated_rows
from ..core.influence import held_across
from ..core.outliers import ANSWER_LAGS, MEDIAN_TO_STD, far_out, median_distance
from ..core.records import Record, Records
from ..core.whitening import Whitener

_LEAST_LEVELS = 12
"""An output with fewer comes from a relay or a quantiser that is part of the plant, or counts rare events."""

_DITHERED = 2
"""With so many times the rounding's variance, noise has smoothed the sensor's steps away."""

_FAINT = 0.25
"""The most that the noise may be, over the input's own deviation."""

_LEAST_HOLD, _MOST_STEPS = 10, 1000
"""An input is no series of steps if it holds its levels for fewer samples on average, or has more of them."""

_TRACE = 5
"""White noise's power over n samples exceeds its mean by this share over √n a few times in a thousand."""

_COST = 3
"""A step must lower the squared error by so many times σ²·log N: its height and its time count as parameters."""


def leaves_rounding(bench: Workbench, linear: Candidate) -> bool:
    """Whether the model leaves little more of each output than its sensor's steps do."""
    pairs = zip(bench.joined.y.real, bench.residuals(linear), strict=True)
    return all(rms(residual) ** 2 < _DITHERED * _lost_variance(y[~np.isnan(y)]) for y, residual in pairs)


def _lost_variance(y: Array) -> float:
    """q²/12 if y moves among levels that are q apart, and q²/3 if it is held until it has moved by q, as in a log."""
    gaps, changes = np.diff(np.unique(y)), np.abs(np.diff(y))
    if len(gaps) < _LEAST_LEVELS:
        return 0.0
    if gaps.min() > np.median(gaps) / 2:
        return float(gaps.min() ** 2 / 12)
    moves = changes[changes > 0]
    return float(moves.min() ** 2 / 3) if 2 * len(moves) < len(y) and moves.min() > np.median(moves) / 2 else 0.0


def without_glitches(records: Records) -> Records:
    """The records with their inputs held across the samples that lie far out; the same if none does."""
    if records.is_complex or not (far := np.array([*map(far_out, records.joined().u)])).any():
        return records
    inputs = np.split(np.array([*map(held_across, records.joined().u, far)]), records.joins, axis=1)
    return records.like([Record(u, record.y) for u, record in zip(inputs, records, strict=True)])


def has_glitches(records: Records, mended: Records, linear: Callable[[Records], tuple[Graph, int]]) -> bool:
    """Whether a `linear` model, given with its delay, fits better without those samples and shows no trace of them.

    A plant that answers them up to a limit leaves a trace, and so does one that no such model describes.
    """
    (model, delay), differs = linear(mended), (records.joined().u != mended.joined().u).any(axis=0)
    after, errors = np.convolve(differs, np.ones(delay + ANSWER_LAGS))[: len(differs)] > 0, _errors(model, mended)
    for white in (Whitener.estimated([row]).whitened(row) for row in errors):
        if not rms(white[after]) ** 2 < rms(white[~after]) ** 2 * (1 + _TRACE / np.sqrt(after.sum())):
            return False
    rival = _errors(linear(records)[0], records)
    return bool(sum(map(deviance, rival)) - sum(map(deviance, errors)) > _COST * np.log(records.samples))


def _errors(model: Graph, records: Records) -> Array:
    return np.concatenate([y - simulated_rows(model, u) for u, y in records], axis=1)


def has_noisy_steps(bench: Workbench, linear: Candidate) -> bool:
    """Whether the linear model explains y better from the steps that the inputs seem to be than from the inputs."""
    if (steady := held(bench.records)) is bench.records:
        return False
    other = bench.on(steady)
    before, after = bench.residuals(linear), other.residuals(other.fit(linear, 2, 0.3))
    return bool(sum(map(deviance, before)) - sum(map(deviance, after)) > _COST * np.log(bench.count))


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
