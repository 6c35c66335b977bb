"""What is noted of every sample that an online identifier takes: its size, and a place among the latest ones."""

from typing import NamedTuple

import numpy as np

from ...blocks.arrays import Array, Sample
from .struct import Struct
from .vectors import distance

_DIVERGED = 1e9
"""A prediction this many times the largest output so far means divergence."""

_JUMP, _FIRST_SAMPLES = 1e3, 16
"""An input this many times the largest so far is a jump, unless it is among the first few."""

_AFTERMATH = 1000
"""For so many samples after a jump, a divergence is put down to it."""


class Watch(Struct):
    """The figures that go with the ring, whose rows are the latest inputs, outputs and predictions."""

    seen: int
    next_review: int
    largest_y: float
    largest_u: float
    jump_sample: int
    jump_size: float
    jump_from: float
    memory: int  # once the input has been constant for longer than this, samples teach nothing and are not kept
    constant_for: int
    kept: int
    newest_row: int


class Stretch(NamedTuple):
    """The latest samples, with a row for each channel."""

    u: Array
    y: Array
    predictions: Array
    transient: int
    """How many of the first outputs answer inputs from before the stretch."""


def observe(watch: Watch, ring: Array, x: Sample, predictions: Sample) -> bool:
    """Take note of the sample x = (inputs, outputs) and return True, unless the predictions have diverged."""
    inputs, moved = len(x) - len(predictions), False
    for c in range(inputs):
        size, largest = distance(x[c], 0.0), watch.largest_u
        moved |= x[c] != ring[watch.newest_row, c]
        if size > largest:
            watch.largest_u = size
            if size > _JUMP * largest > 0 and watch.seen >= _FIRST_SAMPLES:
                watch.jump_sample, watch.jump_size, watch.jump_from = watch.seen, size, largest
                watch.largest_u = 2 * largest  # so that a second glitch is one too
    for c in range(len(predictions)):
        if distance(x[inputs + c], 0.0) > watch.largest_y:
            watch.largest_y = distance(x[inputs + c], 0.0)
    for c in range(len(predictions)):
        size = distance(predictions[c], 0.0)
        if not (size <= _DIVERGED * watch.largest_y or (watch.largest_y == 0 and size < np.inf)):
            return False
    watch.seen += 1
    watch.constant_for = 0 if moved else watch.constant_for + 1
    if watch.constant_for <= watch.memory:
        row = watch.newest_row + 1 if watch.newest_row + 1 < len(ring) else 0
        watch.newest_row, watch.kept = row, watch.kept + 1
        for c in range(len(x)):
            ring[np.uint64(row), c] = x[c]
        for c in range(len(predictions)):
            ring[np.uint64(row), len(x) + c] = predictions[c]
    return True


def empty_ring(watch: Watch, ring: Array) -> None:
    """Forget the latest samples."""
    watch.kept, watch.constant_for, watch.newest_row, ring[-1] = 0, 0, len(ring) - 1, 0


def latest(watch: Watch, ring: Array, inputs: int) -> Stretch:
    """The ring's samples, in order."""
    rows = np.concatenate(
        [ring[watch.newest_row + 1 : watch.kept].T, ring[: min(watch.newest_row + 1, watch.kept)].T], 1
    )
    ports, rows = (ring.shape[1] + inputs) // 2, np.ascontiguousarray(rows)
    transient = watch.memory if watch.kept > len(ring) > watch.memory else 0
    return Stretch(rows[:inputs], rows[inputs:ports], rows[ports:], int(transient))


def recent_jump(watch: Watch) -> str | None:
    """The cause of a divergence at the next sample, and its remedy, if the input is to blame."""
    if not watch.jump_size or watch.seen - watch.jump_sample > _AFTERMATH:
        return None
    return (
        f"u jumps to a size of {watch.jump_size:.3g} at sample {watch.jump_sample}, from about {watch.jump_from:.3g}. "
        "If that sample is false, replace it and make y NaN for as long as it acts; if the input has grown so much, "
        "reset the identifier"
    )
