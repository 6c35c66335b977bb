"""The running figures of recursive Gauss-Newton, by which it tells still inputs and incredible outputs."""

import numpy as np

from ....blocks.arrays import Array, Sample
from ..struct import Struct
from ..vectors import distance

_OUTLIER = 6.0
"""An error beyond this many median errors is weighted down."""

_GROSS, _PATIENCE = 6.0, 1000
"""An error this many times the output's size is a gap, until such errors outnumber the others by this many."""

_GAIN_ERROR = 0.5
"""That size counts this share of the prediction's own, since a curve is least known where its output is large."""

_GAIN = 0.02
"""The step of the running means and medians."""

_IDLE = 0.01
"""An input that moves by less than this share of what is usual has too little to teach."""


class Settings(Struct):
    """The figures of the recursion as a whole."""

    screens: bool
    forgetting: float
    extra_forgetting: float  # after a start; it fades over `stretch` samples
    stretch: int
    held: int  # the samples for which the parameters stay as they are
    since_checkpoint: int
    fallbacks: int  # since the last checkpoint
    is_lost: bool  # the estimate ran away, and has been held at its origin since


class Input(Struct):
    """An input's row among the wires, and the size of its recent moves."""

    row: int
    last: float
    activity: float
    usual_activity: float


class Output(Struct):
    """An output's row among the wires, its sizes, and its recent errors."""

    row: int
    spread: float
    centre: float
    peak: float  # the farthest that it has gone from the centre
    median_error: float  # over the spread
    gross_errors: int


def input_figures(rows: list[int], u: Array) -> Array:
    """An `Input` for each row of a warm-up."""
    signals = np.pad(u.real + u.imag, ((0, 0), (0, not u.size)))
    activity = np.abs(np.diff(signals)).sum(axis=1) / max(u.shape[1] - 1, 1)
    return Input.new(len(u), row=rows, last=signals[:, 0], activity=activity, usual_activity=activity)


def output_figures(rows: list[int], y: Array, spreads: Array, median_errors: Array) -> Array:
    """An `Output` for each row of a warm-up."""
    outputs = Output.new(len(y), row=rows, spread=spreads, peak=spreads, median_error=median_errors / spreads)
    for output, signal in zip(outputs, y, strict=True):
        if len(known := signal[~np.isnan(signal)]):
            output.centre = np.median(known.real)
            output.peak += np.median(np.abs(known.imag)) + abs(output.centre)
    return outputs


def is_excited(signal: Input, u: Sample) -> bool:
    """Whether the input has lately been moving enough to learn from."""
    move, signal.last = abs(u.real + u.imag - signal.last), u.real + u.imag
    signal.activity += _GAIN * (move - signal.activity)
    return bool(signal.activity > _IDLE * signal.usual_activity)


def is_credible(s: Settings, output: Output, y: Sample, prediction: Sample) -> bool:
    """Whether y is neither a gap nor a sensor's fault."""
    if y != y or not s.screens:
        return bool(y == y)
    usual = output.spread * (1 + _OUTLIER * output.median_error) + _GAIN_ERROR * distance(prediction, output.centre)
    gross = distance(y, prediction) > _GROSS * usual
    output.gross_errors = max(output.gross_errors + (1 if gross else -1), 0)
    if output.gross_errors > _PATIENCE:
        output.gross_errors = 2 * _PATIENCE if gross else output.gross_errors
        return True
    return not gross


def note_error(output: Output, error: Sample) -> None:
    """Move the running median towards an error, which is over the spread."""
    grows = (error * error.conjugate()).real > output.median_error**2
    output.median_error = max(output.median_error * (1 + _GAIN if grows else 1 / (1 + _GAIN)), 1e-9)


def huber_weight(output: Output, error: float, variance: float) -> float:
    """1, or less for an error beyond what the noise and a prediction of this relative variance explain."""
    limit = _OUTLIER * output.median_error * np.sqrt(1 + variance)
    return float(limit / max(abs(error), limit))
