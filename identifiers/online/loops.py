"""The compiled loops that run an online identifier's equations and watch for divergence."""

from functools import lru_cache

import numpy as np

from ...blocks.arrays import Array, Sample
from ...blocks.compiling import Function, Program, generated

_DIVERGED = 1e9
"""A prediction this many times the largest output so far means divergence."""


def _is_sane(watch: Array, y: Sample, prediction: Sample) -> bool:
    """`watch` holds the number of samples seen and the largest output."""
    size, predicted = abs(y.real) + abs(y.imag), abs(prediction.real) + abs(prediction.imag)
    if size > watch[1]:
        watch[1] = size
    return bool(predicted <= _DIVERGED * watch[1] or (watch[1] == 0 and predicted < np.inf))


LEARN_CHUNK = """
def run(settings, state, watch, u, y, predictions):
    for k in range(len(u)):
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
    prediction = output(settings, state, (u, y))
    if not is_sane(watch, y, prediction):
        return np.nan
    advance(settings, state, (u, y), prediction)
    watch[0] += 1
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
    return Program(generated(source, np=np, is_sane=_is_sane, output=output, advance=advance), reorder=True).compiled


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
