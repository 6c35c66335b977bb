"""Run a result as `predict` would, beside y's mean and a plain ARX model."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...blocks.arrays import Array, rms
from ...graphs import Graph
from ..core.filters import filtered
from ..core.identifier import simulated_rows
from ..core.influence import bridged
from ..core.records import Records
from ..core.regressors import off_a_line, regression
from ..core.starting_state import INITIAL_SAMPLES

_ARX_ORDERS, _SAMPLES_PER_COEFFICIENT, _COMPARED_SAMPLES = (1, 2, 4, 8), 10, 20_000

_CLEARLY = 1.1
"""A model loses to an ARX model, which has more parameters, if its RMS error is this many times as large."""

_ROUNDING = 1e-4
"""An RMS error, over the output's deviation, that is of no account."""


class TrainingFit(NamedTuple):
    """How `predict(u, initial=y[:initial])` fits the training records, outliers included."""

    fit: Any
    """100·(1 − ‖y − ŷ‖/‖y − mean y‖). With several outputs, this and `rmse` are arrays."""
    rmse: Any
    initial: int
    """0 for records that start at rest."""
    skipped: int
    """The first samples that do not count, which are none unless a delay brings inputs from before the record."""


def free_runs(
    model: Graph, records: Records, at_rest: bool, delay: int, noise: Any, lead: int = 0, memory: int = 0
) -> tuple[TrainingFit, list[Array]]:
    """The fit, and each record's y − ŷ with a row for each output. A long filter's `memory` is skipped."""
    initial = 0 if at_rest or memory else min(INITIAL_SAMPLES, min(records.lengths) // 4)
    skipped = delay + initial if initial and 2 * delay >= initial else memory * (not at_rest)
    errors = []
    for u, y in records:
        try:
            predicted = simulated_rows(model, u, y[:, :initial].T if initial else None, noise, lead)
        except ValueError:  # it overflows
            predicted = np.full(y.shape, np.inf)
        errors.append(np.where(np.arange(y.shape[1]) < skipped, np.nan, y - predicted))
    rows = zip(np.concatenate(errors, axis=1), records.joined().y, strict=True)
    with np.errstate(all="ignore"):
        rmse, spread = np.array([(rms(error), _spread(y[~np.isnan(error)])) for error, y in rows]).T
        fit = 100 * (1 - np.where(rmse > 0, rmse / spread, 0))
    fit, rmse = (side if len(side) > 1 else side.item() for side in (fit, rmse))
    return TrainingFit(fit, rmse, initial, skipped), errors


def _spread(y: Array) -> float:
    return rms(y - y.mean()) if len(y) else 0.0


def shortcomings(kept: Records, errors: list[Array], delay: int) -> Iterator[tuple[str, float]]:
    """For each output that its mean or an ARX model fits better, on the samples that were kept: a sentence, and how
    many times the rival's error the model's is, apart from a level and a ramp."""
    number = int(np.argmax(kept.lengths))
    inputs, outputs = (side[:, :_COMPARED_SAMPLES] for side in kept[number])
    inputs = (inputs - inputs.mean(axis=1, keepdims=True)) / (inputs.std(axis=1, keepdims=True) + 1e-300)
    for name, y, error in zip(kept.outputs, outputs, errors[number][:, :_COMPARED_SAMPLES], strict=True):
        if np.isnan(error := error + 0 * y).all() or not (size := _spread(y[~np.isnan(error)])):
            continue
        y, error = (y - np.nanmean(y)) / size, error / size
        rivals = {"its mean": (y - np.nanmean(y + 0 * error)) / _CLEARLY} | _arx_errors(inputs, y, delay)
        rival = max(
            rivals, key=lambda rival: rms(error + 0 * rivals[rival]) / (rms(rivals[rival] + 0 * error) + _ROUNDING)
        )
        own, theirs = error + 0 * rivals[rival], rms(rivals[rival] + 0 * error)
        if rms(own) > _CLEARLY * (theirs + _ROUNDING):
            sentence = f"the free run misses the training {name} by {rms(own) * size:.3g} RMS, and {rival} does better"
            loses_to_mean = rms(own) > _CLEARLY**2 * rms(rivals["its mean"] + 0 * own)
            yield sentence, np.inf if loses_to_mean else off_a_line(own) / (theirs + _ROUNDING)


@np.errstate(all="ignore")
def _arx_errors(inputs: Array, y: Array, delay: int) -> dict[str, Array]:
    """The free-run errors of least-squares ARX models of a few orders, each from the level of the first outputs.

    From the outputs themselves, one could ring on with a hum that the input has no part in.
    """
    from scipy.signal import lfilter, lfiltic

    found, whole, late = {}, bridged(y), max(delay - 1, 0)
    for order in _ARX_ORDERS:
        first = late + order + 1
        if np.count_nonzero(y[first:] == y[first:]) < _SAMPLES_PER_COEFFICIENT * (order + 1) * (len(inputs) + 1):
            break
        solution = regression(y, *((u, late, order + 1) for u in inputs), (whole, 1, order)).solve()
        numerators, a = solution[: -order - 1].reshape(len(inputs), -1), np.r_[1, -solution[-order - 1 : -1]]
        drive = sum(filtered(b, 1, np.roll(u, late)) for b, u in zip(numerators, inputs, strict=True)) + solution[-1]
        level = whole[first - order : first].mean()
        run = lfilter([1.0], a, drive[first:], zi=lfiltic([1.0 + 0 * a[0]], a, np.full(order, level)))[0]
        if np.isfinite(np.abs(run).max() ** 2):
            found[f"an ARX model of order {order}"] = np.r_[np.full(first, np.nan), y[first:] - run]
    return found
