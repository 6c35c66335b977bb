"""A model's free run over measured records, and the stretches of it that the residual tests read."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...blocks.arrays import Array, rms
from ...graphs import Graph
from ...graphs.run import read_signals
from ..core.forecasts import forecast
from ..core.identifier import starts_of
from ..core.predictors import Predictor
from ..core.records import Record, Records, is_several, narrowed, read_records
from ..core.starting_state import estimated_state
from ..core.timestamps import first_outputs, on_grid

TESTED_SAMPLES, _STRETCHES, _LEAD = 16384, 4, 512
"""The tests read so many samples, in so many stretches, each after a lead-in in which the model settles."""

_SETTLING_SAMPLES, _NEGLIGIBLE = 4096, 0.03
"""A transient is followed for at most so many samples, until it is under this share of the usual error."""

_LOUDER, _CHANCE = 3, 16
"""A start is in motion if its errors have so many times the usual energy, and that of so many samples besides."""


class FreeRun(NamedTuple):
    """One record with the model's taps over it. `error` is y − ŷ, and NaN over the first `skipped` samples."""

    record: Record
    taps: dict[str, Array]
    error: Array
    skipped: int


def model_of(fit: Any) -> Graph:
    """A fitted identifier's model, or a graph without its noise and identifiers."""
    if isinstance(fit, Graph):
        return fit.without_noise().detached()
    if isinstance(fit, type) or not hasattr(fit, "fit"):
        raise ValueError(f"fit must be a fitted identifier or a graph, but got {fit!r}")
    model: Graph = fit.model_
    return model


def read_for(model: Graph, u: Any, y: Any, owner: str, initial: Any = None) -> tuple[Records, list[Any]]:
    """Records of the model's channels, and for each its `initial` as samples by outputs, or None."""
    records = read_records(u, y, owner, model.inputs, model.outputs, True, model.sample_rate)
    starts = starts_of(records, initial)
    for number, (given, start) in enumerate(zip(u if is_several(u) else [u], starts, strict=True)):
        if start is not None:
            start = narrowed(first_outputs(start, given, records.sample_rate))
            starts[number] = np.column_stack(read_signals(start, model.outputs, "initial output", gaps=True))
    return records, starts


def taps_over(model: Graph, u: Any, taps: Collection[str]) -> dict[str, Array]:
    """The model's taps for one input or a list of them, each from rest, end to end."""
    runs = [model.simulate(on_grid(it, model.sample_rate)[0], taps=taps) for it in (u if is_several(u) else [u])]
    return {tap: np.concatenate([run[tap] for run in runs]) for tap in taps}


def free_run(model: Graph, record: Record, initial: Any, taps: Sequence[str], noise: Any) -> FreeRun:
    """Run from the state that explains `initial` under `noise`, or from rest. Those or a transient are skipped."""
    state = None if initial is None else estimated_state(model, record.u.T, initial, noise)
    run = dict(model.simulate(record.u.T, taps=taps, state=state))
    predicted = np.array([run[name] for name in model.outputs])
    error = record.y - predicted
    skipped = _transient(model, record.u, predicted, error) if initial is None else len(initial)
    error[:, :skipped] = np.nan
    return FreeRun(record, run, error, skipped)


def forecast_run(model: Graph, predictors: Sequence[Predictor], record: Record, initial: Any, steps: int) -> FreeRun:
    """The forecasts in the place of a free run. Those of `initial`, and those with no output to go on, are skipped."""
    predicted = forecast(model, predictors, record, steps).T
    error, skipped = record.y - predicted, max(int(steps), 0 if initial is None else len(initial))
    if skipped >= record.samples:
        raise ValueError(f"a record of {record.samples} samples leaves none to score after steps or initial, {skipped}")
    error[:, :skipped] = np.nan
    taps = dict(zip((*model.inputs, *model.outputs), (*record.u, *predicted), strict=True))
    return FreeRun(record, taps, error, skipped)


def _transient(model: Graph, u: Array, predicted: Array, error: Array) -> int:
    """For how many samples the error shows that the record did not start at rest; at most half of them.

    A second run, which starts in motion, tells how fast the model forgets its state.
    """
    count = min(u.shape[1] // 2, _SETTLING_SAMPLES + longest_delay(model))
    if count < 2:
        return 0
    try:
        twice = model.simulate(np.tile(u[:, :count], 2).T)
    except ValueError:  # the jump between the two copies upset a loop that the record itself does not
        return 0
    skipped = 0
    for name, from_rest, residual in zip(model.outputs, predicted, error, strict=True):
        memory = np.maximum.accumulate(np.abs(twice[name][count:] - from_rest[:count])[::-1])[::-1]
        head, usual = np.nan_to_num(np.abs(residual[:count])), rms(residual[count : count + _SETTLING_SAMPLES])
        if not (memory[0] and head.any()):
            continue
        weights, peak = (memory / memory[0]) ** 2, head.max()
        if weights @ (head / peak) ** 2 > (_LOUDER * weights.sum() + _CHANCE) * (usual / peak) ** 2:
            left = memory / memory[0] * peak
            skipped = max(skipped, int(np.count_nonzero(left > max(_NEGLIGIBLE * usual, 1e-12 * peak))))
    return skipped


def longest_delay(model: Graph) -> int:
    """A bound on the samples for which an input lingers, recursions aside."""
    return sum(block.states for block in model.blocks.values())


def stretches(runs: Sequence[FreeRun], memory: int) -> list[FreeRun]:
    """The runs themselves, or `TESTED_SAMPLES` from all over them, each stretch with a skipped lead-in."""
    usable = [(run, np.flatnonzero(~np.isnan(run.error).all(axis=0))) for run in runs]
    total = sum(len(known) for _, known in usable)
    if total <= TESTED_SAMPLES:
        return [_cut(run, known[0], known[-1] + 1, memory) for run, known in usable if len(known)]
    length, found, before = TESTED_SAMPLES // _STRETCHES, [], 0
    firsts = np.linspace(0, total - length, _STRETCHES).astype(int)
    for run, known in usable:
        pieces = (known[max(first - before, 0) : max(first - before + length, 0)] for first in firsts)
        found += [_cut(run, piece[0], piece[-1] + 1, memory) for piece in pieces if len(piece)]
        before += len(known)
    return found


def _cut(run: FreeRun, first: int, stop: int, memory: int) -> FreeRun:
    lead = int(min(first, _LEAD + memory))
    span = slice(first - lead, stop)
    error = run.error[:, span].copy()
    error[:, :lead] = np.nan
    taps = {name: signal[span] for name, signal in run.taps.items()}
    return FreeRun(Record(run.record.u[:, span], run.record.y[:, span]), taps, error, lead)
