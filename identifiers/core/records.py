"""The one check that every identifier's data goes through."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...blocks.arrays import Array, as_channels, is_complex, refuse_huge, refuse_tiny
from ...graphs.run import read_signals, tap_name
from .timestamps import grid_of

_CHUNK = 65536


class Record(NamedTuple):
    """One experiment, with a row for each input and for each output. NaN in `y` is a gap."""

    u: Array
    y: Array

    @property
    def samples(self) -> int:
        """The record's length."""
        return int(self.y.shape[1])

    def measured(self, start: int = 0) -> Array:
        """For each output, the number of samples from `start` on that are not gaps."""
        pieces = (self.y[:, first : first + _CHUNK] for first in range(start, self.samples, _CHUNK))
        return sum((np.count_nonzero(piece == piece, axis=1) for piece in pieces), np.zeros(len(self.y), int))


class Records:
    """Checked records of the same channels. Their arrays may be the user's, so they are not written to."""

    def __init__(
        self,
        records: Sequence[Record],
        inputs: Sequence[str] = ("u",),
        outputs: Sequence[str] = ("y",),
        sample_rate: float | None = None,
    ) -> None:
        self.sample_rate = sample_rate
        self._records, self.inputs, self.outputs = list(records), tuple(inputs), tuple(outputs)

    def __iter__(self) -> Iterator[Record]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> Record:
        return self._records[index]

    @property
    def samples(self) -> int:
        """The total length."""
        return sum(self.lengths)

    @property
    def lengths(self) -> list[int]:
        """Each record's length."""
        return [record.samples for record in self]

    @property
    def joins(self) -> Array:
        """With the records end to end, where each but the first begins."""
        return np.cumsum(self.lengths)[:-1]

    @property
    def longest(self) -> Record:
        """The longest record; of equals, the first."""
        return max(self, key=lambda record: record.samples)

    @property
    def is_complex(self) -> bool:
        """Whether any signal is complex."""
        return any(is_complex(side) for record in self for side in record)

    @property
    def has_several_channels(self) -> bool:
        """Whether there is more than one input or more than one output."""
        return len(self.inputs) > 1 or len(self.outputs) > 1

    @property
    def is_scalar(self) -> bool:
        """Whether they are real, with one input and one output."""
        return not (self.is_complex or self.has_several_channels)

    def pairs(self) -> list[tuple[Array, Array]]:
        """Each record's first input and first output."""
        return [(record.u[0], record.y[0]) for record in self]

    def joined(self) -> Record:
        """The records end to end, for statistics that ignore time."""
        return (
            self[0] if len(self) == 1 else Record(*(np.concatenate(side, axis=1) for side in zip(*self, strict=True)))
        )

    def points(self) -> tuple[Array, Array, Array]:
        """The first input and output wherever that is measured, and those samples' indices. The input must vary."""
        u, y = self.joined()
        known = np.flatnonzero(~np.isnan(y[0]))
        u, y = u[:1, known], y[:1, known]
        self.like([Record(u, y)]).require_variation()
        return u[0], y[0], known

    def like(self, records: Sequence[Record]) -> "Records":
        """Other records of the same channels."""
        return Records(records, self.inputs, self.outputs, self.sample_rate)

    def require_samples(self, least: int, purpose: str) -> None:
        """Refuse records in which an output has fewer than `least` samples that are not gaps."""
        for channel, name in enumerate(self.outputs):
            measured = sum(record.measured()[channel] for record in self)
            if measured < least:
                gaps = f" (and {self.samples - measured} gaps)" if measured < self.samples else ""
                raise ValueError(f"{purpose} needs at least {least} samples of {name}, but got {measured}{gaps}")

    def require_substance(self, owner: str) -> None:
        """Refuse records that are empty, or too small to compute with. One chunk of a stream may be either."""
        self.require_samples(1, owner)
        for side, (role, names) in enumerate([("input", self.inputs), ("output", self.outputs)]):
            for channel, name in enumerate(names):
                refuse_tiny([record[side][channel] for record in self], f"{role} {name!r}")

    def require_variation(self) -> None:
        """Refuse records whose inputs never move."""
        first = next((record.u[:, :1] for record in self if record.samples), None)
        if first is not None and all((record.u == first).all() for record in self):
            raise ValueError(
                f"the input {', '.join(self.inputs)} is constant, so nothing can be learned; excite the system"
            )


def is_several(signals: Any) -> bool:
    """Whether `signals` is a list of records: of arrays, pandas objects or mappings, not of numbers or lists."""
    return (
        isinstance(signals, list | tuple)
        and len(signals) > 0
        and all(getattr(item, "ndim", 0) > 0 or isinstance(item, Mapping) for item in signals)
    )


def _channel_names(signals: Any, role: str, stem: str, beside_several: bool = False) -> tuple[str, ...]:
    """A mapping's keys, a DataFrame's columns, or u1, u2, … A lone column keeps its name only `beside_several`."""
    if isinstance(signals, Mapping) and signals:
        return tuple(map(str, signals))
    labels = list(getattr(signals, "columns", [getattr(signals, "name", None)]))
    if len(labels) + beside_several > 1 and all(label and isinstance(label, str) for label in labels):
        if len(set(map(tap_name, labels))) < len(labels):
            raise ValueError(f"the {role}'s columns must have different names, but are {labels}")
        return tuple(map(tap_name, labels))
    count = len(as_channels(signals, f"{role} {stem!r}", gaps=role == "output"))
    return (stem,) if count == 1 else tuple(f"{stem}{number}" for number in range(1, count + 1))


def _found_channels(u: Any, y: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
    inputs, outputs = _channel_names(u, "input", "u"), _channel_names(y, "output", "y")
    if len(inputs) == 1 < len(outputs):
        inputs = _channel_names(u, "input", "u", beside_several=True)
    elif len(outputs) == 1 < len(inputs):
        outputs = _channel_names(y, "output", "y", beside_several=True)
    if shared := set(inputs) & set(outputs):
        raise ValueError(f"{shared.pop()!r} is the name of both an input and an output; rename one of them")
    return inputs, outputs


def _rows(signals: Any, names: Sequence[str], role: str) -> Array:
    rows = read_signals(signals, names, role, gaps=role == "output")
    for name, row in zip(names, rows, strict=True):
        refuse_huge(row, f"{role} {name!r}")
    return rows[0][np.newaxis] if len(rows) == 1 else np.array(rows)


def _are_real(signals: Sequence[Array]) -> bool:
    """Whether the signals have no imaginary part between them, whatever their type."""
    parts = [signal.imag for signal in signals if is_complex(signal)]
    return not any((np.abs(part[..., :stop]) > 0).any() for stop in (64, None) for part in parts)  # a gap may be NaN


def narrowed(signal: Any) -> Any:
    """An array of complex numbers as real ones, if it has no imaginary part; anything else as it is."""
    is_typed_complex = getattr(getattr(signal, "dtype", None), "kind", "") == "c"
    return np.real(signal) if is_typed_complex and _are_real([np.atleast_1d(np.asarray(signal))]) else signal


def read_records(
    u: Any,
    y: Any,
    owner: str,
    inputs: Sequence[str] | None = ("u",),
    outputs: Sequence[str] | None = ("y",),
    accepts_complex: bool = False,
    sample_rate: float | None = None,
) -> Records:
    """One record or a list of them, with the named channels; None accepts whatever channels the data has.

    Complex numbers count as real if every imaginary part is 0. Time indexes are aligned, and give the sample rate.
    """
    us, ys = (list(side) if is_several(side) else [side] for side in (u, y))
    if len(us) != len(ys):
        raise ValueError(
            f"u holds {len(us)} records and y holds {len(ys)}. A list of arrays is several records; "
            "give several channels as one array of samples by channels"
        )
    if inputs is None or outputs is None:
        inputs, outputs = _found_channels(us[0], ys[0])
    records = []
    for number, (given_u, given_y) in enumerate(zip(us, ys, strict=True)):
        try:
            if grid := grid_of(given_u, given_y, sample_rate):
                sample_rate = grid.sample_rate
            if grid and grid.samples:
                given_u, given_y = grid.sampled(given_u, holds=True), grid.sampled(given_y, holds=False)
            measured = _rows(given_y, outputs, "output")
            record = Record(_rows(given_u, inputs, "input") if inputs else measured[:0], measured)
            if record.u.shape[1] != record.samples:
                raise ValueError(
                    f"u has {record.u.shape[1]} samples and y has {record.samples}; their lengths must be equal"
                )
        except ValueError as error:
            raise (ValueError(f"in record {number}, {error}") if len(us) > 1 else error) from None
        records.append(record)
    checked = Records(records, inputs, outputs, sample_rate)
    if checked.is_complex and _are_real([side for record in records for side in record]):
        return checked.like([Record(u.real.copy(), y.real.copy()) for u, y in records])
    if checked.is_complex and not accepts_complex:
        raise real_only(owner)
    return checked


def real_only(owner: str) -> ValueError:
    """The error for complex data given to an identifier that cannot use it."""
    return ValueError(f"{owner} is for real signals, but the data is complex; use identify, OutputError or RLS")
