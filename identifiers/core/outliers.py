"""Tell outliers: before there is a model, and from a model's errors."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ...blocks.arrays import Array, is_complex
from .records import Record, Records

MEDIAN_TO_STD = 1.4826
"""A Gaussian's standard deviation over its median distance from the centre."""

_ENOUGH = 50_000
_ROUNDS = 3

Model = TypeVar("Model")


def some_of(values: Array) -> Array:
    """Enough of the values, from all over, to tell their quantiles."""
    return values if len(values) <= _ENOUGH else values[np.random.default_rng(0).integers(len(values), size=_ENOUGH)]


def median_distance(values: Array) -> float:
    """The median distance from the median or, if most values are equal, the mean one."""
    distances = np.abs(values - np.median(values)) if len(values) else np.zeros(1)
    return float(np.median(distances) or distances.mean())


def spikes(y: Array) -> Array:
    """Which samples are lone and far outside the output's usual range. It is safe for any curve."""
    if is_complex(y):
        return np.asarray(spikes(y.real) | spikes(y.imag + 0 * y.real))
    known = y[~np.isnan(y)]
    low, high = np.quantile(some_of(known), [0.05, 0.95]) if len(known) else (0, 0)
    far = np.abs(y - (low + high) / 2) > 2.5 * (high - low or np.inf)
    return np.asarray(far & ~(np.roll(far, 1) & np.roll(far, -1)))


def without_spikes(y: Array) -> Array:
    """y with gaps in place of its `spikes`."""
    return np.where(spikes(y), np.nan, y)


def glitchy_lead(u: Array, y: Array) -> int:
    """The number of samples up to the last false one of u: far out, one of a few, and with no answer in y."""

    def excesses(signal: Array) -> Array:
        distance = np.abs(signal - np.median(signal.real) - 1j * np.median(signal.imag))
        return np.asarray(distance / (np.quantile(distance, 0.95) or np.inf))

    answer = excesses(y[~np.isnan(y)]).max()
    far = np.flatnonzero(excesses(u) > (20 if answer < 5 else 1e6 * answer))
    return int(far[-1]) + 1 if len(far) else 0


def bulk_of(y: Array) -> Array:
    """y with gaps in place of the samples that lie far from its median, of which there may be 30 %.

    A dead zone's sound outputs can go too, so this only starts a fit that then judges every sample again.
    """
    known = y[~np.isnan(y)]
    if len(known) < 10:
        return y
    distance = np.abs(y - np.median(known))
    bulk = np.nanquantile(distance, 0.7)
    return np.where(distance > 30 * bulk, np.nan, y) if bulk else y


def wild_errors(errors: Array, y: Array) -> Array:
    """Which errors are far beyond both the others and the spread of the model's own output. There are no gaps."""
    spread = np.std(y - errors)
    if np.ptp(errors) <= spread:  # then none can be, and there is no need to sort them
        return np.zeros(len(y), bool)
    size = np.abs(errors - np.median(errors))
    median, most = np.quantile(size, [0.5, 0.8])
    return np.asarray(size > max(10 * median, 3 * most, 1.5 * spread))


def screened(
    model: Model, fit: Callable[[Array], Model], judge: Callable[[Model], Array], y: Array, left_out: Array
) -> tuple[Model, Array]:
    """The model without the outliers, which only a model can tell, and which samples of y those are.

    `y` may have a row for each output, and the masks then hold those rows end to end.
    `fit` gives the model without some samples, as `model` is without those `left_out`. `judge` finds a model's
    outliers. They spoil the first model, which then misjudges some samples, so this takes a few rounds.
    """
    for number in range(_ROUNDS):
        wild = judge(model)
        if number == 0 and wild.any() and not left_out.any():  # that model may have bent to some spikes
            wild |= np.concatenate([spikes(row) for row in np.atleast_2d(y)])
        if np.array_equal(wild, left_out) or not np.ptp(y.ravel()[~wild & ~np.isnan(y.ravel())]):
            break  # in the second case, rare events are all of y
        model, left_out = fit(wild), wild
    return model, left_out


def with_gaps(records: Records, left_out: Array) -> Records:
    """The records with gaps at these samples, which have a row for each output and the records end to end."""
    pieces = np.split(left_out, np.cumsum([record.samples for record in records])[:-1], axis=1)
    return records.like([Record(u, np.where(piece, np.nan, y)) for (u, y), piece in zip(records, pieces, strict=True)])


def split_indices(indices: Array, lengths: list[int]) -> list[Array]:
    """Indices into records of these lengths end to end, as `outliers_` gives them: in order, for each record."""
    indices, starts = np.sort(indices), np.cumsum([0, *lengths[:-1]])
    pieces = np.split(indices, np.searchsorted(indices, starts[1:]))
    return [piece - start for piece, start in zip(pieces, starts, strict=True)]
