"""The compiled loops that run an online identifier's equations and watch for divergence."""

from functools import lru_cache

import numpy as np

from ...blocks.arrays import Array, Sample
from ...blocks.compiling import Function, Program, generated

_DIVERGED = 1e9
"""A prediction this many times the largest output so far means divergence."""


_JUMP, _FIRST_SAMPLES = 1e3, 16
"""An input this many times the largest so far is a jump, unless it is among the first few."""

_AFTERMATH = 1000

# The watch: the samples seen, the largest y and u, and the last jump of u: where, to what size, and from what.
SEEN, _LARGEST_Y, _LARGEST_U, _JUMP_SAMPLE, _JUMP_SIZE, _JUMP_FROM = range(6)


def blank_watch() -> Array:
    """The watch before any sample."""
    return np.zeros(_JUMP_FROM + 1)


def _note_input(watch: Array, k: int, u: Sample) -> None:
    size, largest = abs(u.real) + abs(u.imag), watch[_LARGEST_U]
    if size > largest:
        watch[_LARGEST_U] = size
        if size > _JUMP * largest > 0 and watch[SEEN] + k >= _FIRST_SAMPLES:
            watch[_JUMP_SAMPLE], watch[_JUMP_SIZE], watch[_JUMP_FROM] = watch[SEEN] + k, size, largest
            watch[_LARGEST_U] = 2 * largest  # so that a second glitch is one too


def recent_jump(watch: Array, sample: int) -> str | None:
    """The cause of a divergence at this sample, and its remedy, if the input is to blame."""
    at, size, before = watch[_JUMP_SAMPLE:]
    if not size or sample - at > _AFTERMATH:
        return None
    return (
        f"u jumps to a size of {size:.3g} at sample {at:.0f}, from about {before:.3g}. If that sample is false, "
        "replace it and make y NaN for as long as it acts; if the input has grown so much, reset the identifier"
    )


def _is_sane(watch: Array, y: Sample, prediction: Sample) -> bool:
    size, predicted = abs(y.real) + abs(y.imag), abs(prediction.real) + abs(prediction.imag)
    if size > watch[_LARGEST_Y]:
        watch[_LARGEST_Y] = size
    return bool(predicted <= _DIVERGED * watch[_LARGEST_Y] or (watch[_LARGEST_Y] == 0 and predicted < np.inf))


LEARN_CHUNK = """
def run(settings, state, watch, u, y, predictions):
    for k in range(len(u)):
        note_input(watch, k, u[k])
        predictions[k] = prediction = output(settings, state, (u[k], y[k]))
        if not is_sane(watch, y[k], prediction):
            return k
        advance(settings, state, (u[k], y[k]), prediction)
    return -1
"""

LEARN_SAMPLE = """
def run(settings, state, watch, u, y):
    if not np.isfinite(u) or np.isinf(y):
        return np.nan
    note_input(watch, 0, u)
    prediction = output(settings, state, (u, y))
    if not is_sane(watch, y, prediction):
        return np.nan
    advance(settings, state, (u, y), prediction)
    watch[SEEN] += 1
    return prediction
"""

WATCH = """
def run(watch, y, predictions):
    for k in range(len(y)):
        if not is_sane(watch, y[k], predictions[k]):
            return k
    return -1
"""


@lru_cache(maxsize=256)
def compiled(source: str, output: Function | None = None, advance: Function | None = None) -> Function:
    """One of the loops above, around an identifier's equations."""
    names = {"np": np, "SEEN": SEEN, "note_input": _note_input, "is_sane": _is_sane}
    return Program(generated(source, **names, output=output, advance=advance), reorder=True).compiled


def predict_nothing(settings: Array, state: tuple[Array, ...], x: Sample) -> Sample:
    """The prediction during a warm-up."""
    return 0 * x[0]


def buffer_sample(settings: Array, state: tuple[Array, ...], x: Sample, prediction: Sample) -> None:
    """Keep the sample, unless the input has yet to move: from 0 or, if `settings[0]`, from its first value."""
    u, y, count = state
    if settings[0] and count[0] == 1 and x[0] == u[0]:
        count[0] = 0
    if settings[0] or count[0] or x[0] != 0:
        u[count[0]], y[count[0]] = x
        count[0] += 1
