"""A predistorter by direct learning: fitted through a model of the amplifier, to the output that is wanted."""

from typing import Any

import numpy as np

from ...blocks import Block, Gain, white
from ...blocks.arrays import Array, rms
from ...blocks.settings import real
from ...graphs import Graph, series
from ...graphs.graph import Predistorter
from ...graphs.wiring import chained
from ..analysis.free_run import model_of
from ..batch.terms import prepared
from ..core.carrier import carrier_of, strongest_lag
from ..core.lead import lead_of
from ..core.records import Record, Records, read_records
from ..core.regressors import moved
from . import branches
from .measures import around_peak, baseband

_LEAST_SAMPLES, _FITTED_SAMPLES, _SETTLING = 1000, 8192, 200

_DRIVE_WEIGHT = 3e-3
"""What it costs to change the drive, beside an error of that size at the output. Saturation could ask for any."""

_DITHER = 1e-3
"""White noise of this relative size is in the training signal, so that the result is tame outside its band."""

_UNRELATED = 0.5
"""The share of y's power that the strongest lag of u may leave. Beyond it, y is no amplified copy."""


def predistorter(amplifier: Any, signal: Any, *, gain: float | None = None) -> Predistorter:
    """The graph to put before an amplifier, so that the two are linear together.

        predistorter(model, u)      from a block, a graph or a fit, and a typical input
        predistorter(u, y)          from a capture, or from lists of them

    It is fitted by Levenberg-Marquardt to the error at the model's output (direct learning; Zhou and DeBrunner,
    2007). For a capture, a model of the predistorter's own flexible form is fitted first. The result is made for
    the power and the bandwidth of u; with several captures, for those of the first.

    Args:
        gain: The magnitude of the pair's gain. By default it is the largest that asks for no higher peak than the
            amplifier gave for u, and no more mean power.
    """
    wanted = None if gain is None else real(gain, "gain", above=0)
    if isinstance(amplifier, Block) or callable(amplifier):
        amplifier = series(amplifier=amplifier)
    if isinstance(amplifier, Graph) or hasattr(amplifier, "fit"):
        model, lead = model_of(amplifier), lead_of(amplifier)
        if len(model.inputs) != 1 or len(model.outputs) != 1:
            raise ValueError(f"predistorter needs an amplifier with one input and one output, but got {model!r}")
        _checked(u := baseband(signal, "the input signal"), u)
    else:
        records = _checked(amplifier, signal)
        (model, lead), u = _stand_in(records), records[0].u[0]
    return _learned(model, lead, u[around_peak(u, _FITTED_SAMPLES)], wanted)


def _checked(u: Any, y: Any) -> Records:
    records = read_records(u, y, "predistorter", accepts_complex=True)
    if not records.is_complex:
        raise ValueError("predistorter is for complex baseband signals, but u is real; a real cascade has inverse()")
    for record in records:
        records.like([record]).require_samples(_LEAST_SAMPLES, "predistorter")
        records.like([record]).require_variation()
    records.require_substance("predistorter")
    return records


def _passage(u: Array, y: Array) -> tuple[complex, int]:
    """The gain and the delay that best take u to y, which may have gaps."""
    lag = strongest_lag(u, y)
    x, y = np.where(np.isnan(y), 0, moved(u, lag)), np.nan_to_num(y)
    gain = complex(np.mean((x / (rms(x) or 1)).conj() * y) / (rms(x) or 1))
    if not rms(y - gain * x) < np.sqrt(_UNRELATED) * rms(y):
        raise ValueError("the amplifier's output is nothing like a delayed copy of its input, so it cannot be undone")
    return gain, lag


def _stand_in(records: Records) -> tuple[Graph, int]:
    """A model of captures, and the samples by which they lead it."""
    records = prepared(carrier_of(records).removed(records), 0, screens=True).records
    (gain, lag), size = _passage(*records.pairs()[0]), rms(records[0].u)
    pieces = []
    for u, y in records.pairs():
        span = around_peak(u, max(2 * _FITTED_SAMPLES // len(records), _LEAST_SAMPLES))
        late = moved(y, branches.DELAY - lag, np.nan) / (gain * size)
        pieces.append(Record(u[np.newaxis, span] / size + 0j, late[np.newaxis, span]))
    reach = max(np.abs(piece.u).max() for piece in pieces)
    model = branches.fitted(branches.transparent(reach), "", records.like(pieces), [1.0], _SETTLING)
    whole = series(before=Gain(1 / size), model=model, after=Gain(gain * size), sample_rate=records.sample_rate)
    return whole, branches.DELAY - lag


def _learned(model: Graph, lead: int, u: Array, wanted: float | None) -> Predistorter:
    y, size = model.simulate(u)[model.outputs[0]], rms(u)
    gain, lag = _passage(u, y)
    share = wanted / abs(gain) if wanted else min(np.abs(y).max() / np.abs(u).max() / abs(gain), 1.0)
    pair = Graph("u", ["y", "drive"], model.sample_rate)
    pair.add("drive", branches.transparent(np.abs(u).max() / size), "u").add("level", Gain(share * size), "drive")
    pair.add("amplifier", model, "level").add("y", Gain(1 / (share * gain * size)), "amplifier")
    x = u / size + white(len(u), _DITHER, dtype=complex, seed=0)
    targets = np.array([moved(x, branches.DELAY + lag), moved(x, branches.DELAY)])
    records = Records([Record(x[np.newaxis], targets)], pair.inputs, pair.outputs)
    pair = branches.fitted(pair, "drive/", records, [1.0, _DRIVE_WEIGHT], _SETTLING + max(lag, 0))
    blocks = {"before": Gain(1 / size), "branches": pair["drive"], "after": pair["level"]}
    result = chained(Predistorter, blocks, model.sample_rate)
    result.gain, result.delay = complex(share * gain), branches.DELAY + lag - lead
    return result
