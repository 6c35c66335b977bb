"""The one outlier rule: a sample is false if it lies far from the model, and the input cannot predict that."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from ...blocks.arrays import Array, is_complex, rms
from .records import Record, Records
from .regressors import lags_from_rest

MEDIAN_TO_STD = 1.4826
"""A Gaussian's standard deviation over its median distance from the centre."""

_ENOUGH = 50_000
_ROUNDS = 3

_FAR, _ABOVE_NEIGHBOURS = 6.0, 4.5
"""In standard deviations of all errors, which Gaussian noise never reaches, and in medians of the errors nearby."""

_FAR_OUT = 2.5
"""In widths of a signal's central 90 %. That is eight deviations of a Gaussian one, which it never reaches."""

_SMALLEST = 0.01
"""The least outlier, over the output's standard deviation. A precise record's rounding is no fault."""

_NEIGHBOURS, _EXTREMES, _LONGEST_BURST = 11, 8, 500
ANSWER_LAGS = 16
"""The samples within which an output may answer what its input did."""

_LEAST_HOLDS, _HELD_SHARE = 20, 1 / 3
"""An output may be held if so many of its new values, and this share of them, are repeated."""

_BY_CHANCE = 5.0
"""In standard deviations, the most by which samples that the input does not cause seem to follow it."""

Model = TypeVar("Model")

_LEAST_JUDGED = 3 * _NEIGHBOURS
"""Among fewer samples, most are extremes."""

_GLITCH, _ANSWERED, _ABSURD = 20, 5, 1e6
"""In 95th percentiles of a signal's distance from its median: a false input, and an output that has answered one.
It is then false only if it is so many times as far out as that answer."""

_BULK, _BEYOND_BULK = 0.7, 30
"""The share of y that is taken to be sound, and the multiple of its reach that no smooth tail comes to."""


def some_of(values: Array) -> Array:
    """Enough of the values, from all over, to tell their quantiles."""
    return values if len(values) <= _ENOUGH else values[np.random.default_rng(0).integers(len(values), size=_ENOUGH)]


def median_distance(values: Array) -> float:
    """The median distance from the median or, if most values are equal, the mean one."""
    distances = np.abs(values - np.median(values)) if len(values) else np.zeros(1)
    return float(np.median(distances) or distances.mean())


def far_out(x: Array) -> Array:
    """Which samples of a real signal lie far outside its usual range."""
    known = x[~np.isnan(x)]
    low, high = np.quantile(some_of(known), [0.05, 0.95]) if len(known) else (0, 0)
    return np.asarray(np.abs(x - (low + high) / 2) > _FAR_OUT * (high - low or np.inf))


def spikes(y: Array) -> Array:
    """Which samples are lone and far outside the output's usual range. It is safe for any curve."""
    if is_complex(y):
        return np.asarray(spikes(y.real) | spikes(y.imag + 0 * y.real))
    far = far_out(y)
    return np.asarray(far & ~(np.roll(far, 1) & np.roll(far, -1)))


def stale(y: Array, inputs: Array) -> Array:
    """The repeats of an output that is held between its readings, as a slow analyser's or a filled log's is.

    A plant holds still too: as often as its input does, at its limits, or within a sensor's resolution, and such
    repeats are information. But it does not keep a beat.
    """
    repeats, readings = np.append(False, y[1:] == y[:-1]), np.flatnonzero(np.abs(np.diff(y)) > 0) + 1
    held = y[readings[:-1][np.diff(readings) > 1]]
    if len(held) < max(_LEAST_HOLDS, _HELD_SHARE * len(readings)):
        return np.zeros(len(y), bool)
    is_unexplained = len(held) > 2 * np.count_nonzero(np.diff(np.flatnonzero(np.diff(inputs).any(axis=0))) > 1)
    if (period := np.gcd.reduce(np.diff(readings))) > 1:
        return np.asarray(repeats & is_unexplained & ((np.arange(len(y)) - readings[0]) % period > 0))
    changes = np.abs(y[readings] - y[readings - 1])
    is_still = 2 * len(np.unique(held)) < len(held) or _ABOVE_NEIGHBOURS * changes.min() > np.median(changes)
    return np.asarray(repeats & (is_unexplained and not is_still))


def stuck(y: Array, inputs: Array) -> Array:
    """What is `stale`, and where a noisy output stands exactly still and leaps there or back with no cause: a dead or
    frozen sensor.

    A sensor's limit is reached without a leap. A plant goes on moving after one, or answers a move of its input.
    """
    from scipy.ndimage import maximum_filter1d

    changes, found = np.abs(np.diff(y)), stale(y, inputs)
    runs = np.flatnonzero(np.diff(changes == 0, prepend=False, append=False)).reshape(-1, 2)
    is_long, moves = np.diff(runs)[:, 0] >= _NEIGHBOURS, changes[changes > 0]
    if not len(runs) or 2 * len(moves) < len(y) or _NEIGHBOURS * np.count_nonzero(~is_long) > len(moves):
        return found  # an output that is rounded, or free of noise, repeats itself all the time
    changes = np.pad(np.nan_to_num(changes), (1, 2))
    around = np.maximum(np.roll(changes, 1), np.roll(changes, -1))
    leaps = changes > np.maximum(_FAR * MEDIAN_TO_STD * np.median(moves), _ABOVE_NEIGHBOURS * around)
    is_between_leaps = leaps[runs[:, 0]] & leaps[runs[:, 1] + 1]
    for steps in np.abs(np.diff(inputs, prepend=inputs[:, :1])):
        lately = maximum_filter1d(steps, ANSWER_LAGS, origin=ANSWER_LAGS // 2 - 1)
        leaps[: len(y)] &= lately <= _BY_CHANCE * rms(steps)
    for first, last in runs[is_long | is_between_leaps]:
        found[first : last + 1] = leaps[first] or leaps[last + 1]
    return found


def false_spikes(y: Array, inputs: Array) -> Array:
    """The `spikes` that the inputs do not explain, and what is `stuck`: all that can be told without a model."""
    found = spikes(y)
    if found.any() and _follow(found, inputs):
        sizes = np.abs(y - np.nanmedian(y.real))
        found &= sizes > _ABOVE_NEIGHBOURS * np.median(sizes[found])
    return found | stuck(y, inputs)


def outliers(residual: Array, y: Array, inputs: Array, inner: Iterable[Array] = ()) -> Array:
    """Where the residual is far larger than is usual overall, nearby in time, and at similar outputs.

    A model's own errors gather in time or at some outputs, most of all the extreme ones, and at the extremes of the
    `inner` signals that enter its curves. Outliers do not, but for gross ones, which may come in bursts. Suspects
    that follow the `inputs`, as peaks, loud passages and counts do, are signal unless the model could never reach them.
    """
    from scipy.ndimage import median_filter

    known, found = np.flatnonzero(~np.isnan(residual)), np.zeros(len(residual), bool)
    if len(known) < _LEAST_JUDGED:
        return found
    error, predicted = residual[known], (y - residual)[known].real
    size = np.abs(error - np.median(some_of(error.real)))
    usual, spread = np.median(some_of(size)), predicted.std()
    suspect = size > max(_FAR * MEDIAN_TO_STD * usual, _SMALLEST * spread)
    if not suspect.any():
        return found
    ties = 1e-6 * np.ptp(predicted) * np.random.default_rng(0).random(len(known))
    order = np.argsort(predicted + ties)  # on a flat stretch of a curve, rounding would put the outliers together
    stretches = np.array_split(size, len(size) // _LONGEST_BURST // 4 + 1) if size.max() > spread else [size]
    usual_there = np.repeat([np.median(it) for it in stretches], [*map(len, stretches)])  # noise may come and go
    gross = (size > max(spread, _ABOVE_NEIGHBOURS**2 * usual)) & (size > _ABOVE_NEIGHBOURS * usual_there)
    suspect &= gross | (size > _ABOVE_NEIGHBOURS * median_filter(size, _NEIGHBOURS, mode="mirror"))
    suspect[order] &= size[order] > _ABOVE_NEIGHBOURS * median_filter(size[order], _NEIGHBOURS, mode="mirror")
    for x in (predicted, *(np.abs(x[known]) if is_complex(x) else x[known] for x in inner)):
        ranked = order if x is predicted else np.argsort(x)
        extreme = np.concatenate([ranked[:_EXTREMES], ranked[-_EXTREMES:]])
        suspect[extreme] &= gross[extreme]
    found[known[suspect]] = True
    if suspect.any() and _follow(found, np.vstack([inputs, np.nan_to_num(y - residual)])):
        typical = np.median(np.append(size[suspect], np.zeros(_EXTREMES)))  # a few cannot vouch for each other
        found[known] &= size > max(2 * np.ptp(predicted), _ABOVE_NEIGHBOURS * typical)
    return found | stuck(y, inputs)


def _follow(events: Array, signals: Array) -> bool:
    """Whether the events begin after some signal's high values, large values or large moves, beyond chance."""
    onsets = np.flatnonzero(events & ~np.append(False, events[:-1]))
    for signal in signals:
        for feature in (signal.real, np.abs(signal - signal.mean()), np.abs(np.diff(signal, prepend=signal[0]))):
            before = lags_from_rest(feature - feature.mean(), ANSWER_LAGS)[:, onsets]
            if np.abs(before.sum(axis=1)).max() > _BY_CHANCE * np.sqrt(len(onsets)) * feature.std() > 0:
                return True
    return False


def without_spikes(y: Array) -> Array:
    """y with gaps in place of its `spikes`."""
    return np.where(spikes(y), np.nan, y)


def glitchy_lead(u: Array, y: Array) -> int:
    """The number of samples up to the last false one of u: far out, one of a few, and with no answer in y."""

    def excesses(signal: Array) -> Array:
        distance = np.abs(signal - np.median(signal.real) - 1j * np.median(signal.imag))
        return np.asarray(distance / (np.quantile(distance, 0.95) or np.inf))

    answer = excesses(y[~np.isnan(y)]).max()
    far = np.flatnonzero(excesses(u) > (_GLITCH if answer < _ANSWERED else _ABSURD * answer))
    return int(far[-1]) + 1 if len(far) else 0


def bulk_of(y: Array) -> Array:
    """y with gaps in place of the samples that lie far from its median, of which there may be 30 %.

    A dead zone's sound outputs can go too, so this only starts a fit that then judges every sample again.
    """
    known = y[~np.isnan(y)]
    if len(known) < _NEIGHBOURS - 1:
        return y
    distance = np.abs(y - np.median(known))
    bulk = np.nanquantile(distance, _BULK)
    return np.where(distance > _BEYOND_BULK * bulk, np.nan, y) if bulk else y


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
    pieces = np.split(left_out, records.joins, axis=1)
    return records.like([Record(u, np.where(piece, np.nan, y)) for (u, y), piece in zip(records, pieces, strict=True)])


def outlier_indices(measured: Records, kept: Records) -> list[Array]:
    """For each record, the samples at which an output has become a gap."""
    pairs = zip(measured, kept, strict=True)
    return [np.flatnonzero((np.isnan(after.y) & ~np.isnan(before.y)).any(axis=0)) for before, after in pairs]


def split_indices(indices: Array, lengths: list[int]) -> list[Array]:
    """Indices into records of these lengths end to end, as `outliers_` gives them: in order, for each record."""
    indices, starts = np.sort(indices), np.cumsum([0, *lengths[:-1]])
    pieces = np.split(indices, np.searchsorted(indices, starts[1:]))
    return [piece - start for piece, start in zip(pieces, starts, strict=True)]
