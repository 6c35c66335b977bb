"""Put signals that carry pandas time indexes on one even grid."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ...blocks.arrays import Array, as_numbers
from ...graphs.run import tap_name

_JITTER = 0.3
"""By what share of the sample time a logger's clock may miss."""

_MOST_SPARSE, _LEAST_LIMIT = 1000, 10**6
"""A grid may have this many samples for each row that was given, or else this many in all."""

_ONE_STEP = 1.5
"""In sample times. A longer step skips a row."""


class Grid(NamedTuple):
    """Evenly spaced instants, in nanoseconds."""

    start: int
    period: float
    samples: int

    @property
    def sample_rate(self) -> float:
        """In hertz."""
        return 1e9 / self.period

    def places(self, times: Array) -> Array:
        """The nearest sample to each instant. It may lie outside the grid."""
        return np.asarray(np.rint((times - self.start) / self.period).astype(int))

    def sampled(self, signals: Any, holds: bool) -> Any:
        """The signals at each instant. Where a row is missing, an input `holds` its value and an output has a gap."""
        if isinstance(signals, Mapping):
            return {name: self.sampled(signal, holds) for name, signal in signals.items()}
        if signals.ndim > 1:
            columns = (self.sampled(signals.iloc[:, i], holds) for i in range(signals.shape[1]))
            return type(signals)(np.column_stack([*columns]), columns=signals.columns)
        times = times_of(signals)
        assert times is not None
        order = np.argsort(times)
        places, values = self.places(times[order]), as_numbers(signals, tap_name(signals.name or "a signal"))[order]
        latest = np.maximum(np.searchsorted(places, np.arange(self.samples), "right") - 1, 0)
        kept = values[latest] if holds else np.where(places[latest] == np.arange(self.samples), values[latest], np.nan)
        return type(signals)(kept, name=signals.name)


def times_of(signal: Any) -> Array | None:
    """Each row's instant in nanoseconds, if the signal has a time index."""
    index: Any = getattr(signal, "index", None)
    index = index.to_timestamp() if hasattr(index, "to_timestamp") else index
    if getattr(getattr(index, "dtype", None), "kind", "") not in ("M", "m"):
        return None
    if index.hasnans or index.has_duplicates:
        fault = "lacks an instant" if index.hasnans else f"repeats {index[index.duplicated()][0]}"
        raise ValueError(f"a time index {fault}; drop or average those rows")
    return np.asarray(index.as_unit("ns").asi8)


def _clocks(signals: Any) -> list[Array | None]:
    each = signals.values() if isinstance(signals, Mapping) else [signals]
    return [None if (times := times_of(signal)) is None else np.sort(times) for signal in each]


def grid_of(u: Any, y: Any = None, sample_rate: float | None = None) -> Grid | None:
    """The grid over which the inputs are known, if they and any outputs have time indexes."""
    inputs, outputs = _clocks(u), [] if y is None else _clocks(y)
    timed = [times for times in (*inputs, *outputs) if times is not None]
    if not timed or min(map(len, timed)) < 2:
        return None
    period = _period(timed, sample_rate)
    if len(timed) < len(inputs) + len(outputs):
        if any(np.ptp(np.diff(times)) > 2 * _JITTER * period for times in timed) or not _ascend(u, y):
            raise ValueError(
                "only some signals have a time index, and it is uneven or out of order; give all of them one"
            )
        return Grid(0, period, 0)
    start, ends = max(times[0] for times in timed[: len(inputs)]), [max(times[-1] for times in timed)]
    ends += [times[-1] for times in timed[: len(inputs)] if np.diff(times).max() < _ONE_STEP * period]  # full logs
    samples = round((min(ends) - start) / period) + 1
    measured = timed[len(inputs) :]
    if samples < 2 or any(times[-1] < start or times[0] > min(ends) for times in measured):
        raise ValueError("the time indexes of the signals do not overlap")
    if samples > max(_MOST_SPARSE * max(map(len, timed)), _LEAST_LIMIT):
        raise ValueError(
            f"the time index has breaks that would take {samples:,} samples; give each stretch as a record"
        )
    return Grid(int(start), period, samples)


def on_grid(u: Any, sample_rate: float | None) -> tuple[Any, Array | slice]:
    """An input in the order of its time index, if it has one, with missing rows held; and where its own rows are."""
    grid = grid_of(u, sample_rate=sample_rate)
    if not (grid and grid.samples):
        return u, slice(None)
    times = None if isinstance(u, Mapping) else times_of(u)
    return grid.sampled(u, holds=True), slice(None) if times is None else grid.places(times)


def first_outputs(initial: Any, u: Any, sample_rate: float | None) -> Any:
    """`initial` on the grid of the input, if both have time indexes."""
    if (times := times_of(initial)) is None or not len(times):
        return initial
    if not ((grid := grid_of(u, sample_rate=sample_rate)) and grid.samples):
        return initial
    return grid._replace(samples=max(grid.places(times).max() + 1, 0)).sampled(initial, holds=False)


def _ascend(*sides: Any) -> bool:
    each = [signal for side in sides for signal in (side.values() if isinstance(side, Mapping) else [side])]
    return all(signal.index.is_monotonic_increasing for signal in each if times_of(signal) is not None)


def _period(clocks: list[Array], sample_rate: float | None) -> float:
    """The sample time, of which every step of the clocks must be a multiple."""
    steps = np.concatenate([np.diff(times) for times in clocks]).astype(float)
    if sample_rate is None:
        period = np.median(steps[steps < _ONE_STEP * np.quantile(steps, 0.02)])
        period = steps.sum() / np.rint(steps / period).sum() if np.ptp(steps % period) else period
    else:
        period = 1e9 / sample_rate
        if len(steps) > 1 and np.ptp(steps) < _JITTER * period < abs(steps.mean() - period):
            raise ValueError(
                f"the signals are sampled every {steps.mean() / 1e9:g} s, and not every {period / 1e9:g} s"
            )
    multiples = steps / period
    if (np.abs(multiples - np.maximum(np.rint(multiples), 1)) > _JITTER).any():
        raise ValueError(
            f"the time index is unevenly spaced: its steps of {steps.min() / 1e9:.6g} to {steps.max() / 1e9:.6g} s "
            f"are not multiples of {period / 1e9:.6g} s. Resample it, holding u and leaving NaN in y"
        )
    return float(period)
