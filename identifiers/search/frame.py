"""Records as a search sees them: standardised, and with all but a few samples of the delay taken out."""

from typing import NamedTuple

import numpy as np

from ...blocks import Affine
from ...blocks.arrays import Array
from ..core.delay import MOST_CORRELATED, Lag, matched_lags, proposed_delays
from ..core.normalisation import standardiser
from ..core.outliers import false_spikes, with_gaps
from ..core.records import Record, Records
from ..core.starting_state import starts_quietly
from .joint_delays import delays_of_each

LEAST_SAMPLES = 20

MARGIN, WIDE_MARGIN = 3, 32
"""The samples of a proposed delay that are left in. Before an even curve, the first coefficients of a long filter
hardly show, so the proposal may be much too long."""

_LOOK_AHEAD, _SAMPLES_PER_LEAD = 8, 16
"""The samples before the proposed delay that a complex model may use. A capture is aligned at the peak of its
response, and a causal model could imitate what comes before that only by amplifying what is out of band."""

_MEMORY = 12

TELLS = 0.5
"""A matched lag that leaves less than this share of y unexplained tells the plant's time scale."""

_SAMPLES_PER_MOVE = 8
"""An input that moves once in this many samples counts as one that moves all the time."""

_OFF_CENTRE = 3
"""In deviations. A baseband input whose mean is farther from 0 never comes near it."""


class Units(NamedTuple):
    """How to restate a model of other signals: y = after(model(before(u))), later by `delay` samples."""

    u: Array
    """The training inputs, with a row for each and the records end to end."""
    before: list[Affine]
    after: list[Affine]
    delay: int
    rest: Array | None = None
    """The inputs at which the records rest before they move, if they do."""

    def inverse(self) -> "Units":
        """The units that undo these."""
        before, after = ([each.inverse() for each in side] for side in (self.before, self.after))
        return Units(_mapped(self.before, self.u, self.u.dtype.type), before, after, -self.delay)

    def raised(self, levels: Array | float) -> "Units":
        """The units for a model whose outputs are to be higher by these levels, which are in its own."""
        pairs = zip(self.after, np.broadcast_to(levels, len(self.after)), strict=True)
        return self._replace(after=[Affine(it.gain, it.shift + it.gain * level) for it, level in pairs])

    @property
    def operating_point(self) -> Array:
        """The inputs at which the restated model is at rest."""
        return np.asarray(self.u.mean(axis=1) if self.rest is None else self.rest)


class Standardised:
    """The user's records in units of their spreads, and what they show of delays and time scales without a model."""

    def __init__(self, records: Records, screens: bool) -> None:
        u, y = records.joined()
        y = np.where([false_spikes(row, u) for row in y], np.nan, y) if screens else y
        before = [_input_map(row, records.is_complex) for row in u]
        self.units = Units(u, before, [standardiser(row).inverse() for row in y], 0)
        kind, after = complex if records.is_complex else float, [each.inverse() for each in self.units.after]
        self.records = records.like([Record(_mapped(before, u, kind), _mapped(after, y, kind)) for u, y in records])
        self._screened = with_gaps(self.records, np.isnan(y))
        moves = max(np.count_nonzero(np.diff(u, axis=1), axis=1).min(), 1)
        self.time_scale = records.samples / moves / _SAMPLES_PER_MOVE
        """The samples that the plant, or its input, takes to do something new."""
        self.earliest = np.inf
        """A delay that is surely not too long. A slow plant hides its onset from any correlation."""
        self.lags: dict[bool, list[Lag]] = {}
        """The lags that were matched, by whether that was from rest."""
        u, y = self._screened.longest
        for row in y if len(u) == 1 and not records.is_complex else ():
            self.lags = {(quiet := starts_quietly(u)): matched_lags(u[0] - u[0, 0] * quiet, row)}
            lag = self.lags[quiet][0]
            if lag.unexplained < TELLS:
                self.time_scale = max(self.time_scale, lag.time_scale)
                self.earliest = min(self.earliest, max(lag.delay - 2 * lag.time_scale, 0))

    def proposed_delays(self) -> list[Array]:
        """Outputs by inputs: delays that are not negative, and then others if an output seems to lead its inputs."""
        if self.records.has_several_channels:
            u, y = self._screened.joined()
            delays = np.array([delays_of_each(u[:, :MOST_CORRELATED], row[:MOST_CORRELATED], MARGIN) for row in y])
            return [delays.clip(0), delays] if (delays.max(axis=1) < 0).any() else [delays.clip(0)]
        return [np.array([[delay]]) for delay in proposed_delays(self._screened.pairs())]


class Frame:
    """Standardised records whose inputs are later by the least of some `delays`, which are outputs by inputs.

    Attributes:
        shift: By how many samples the inputs were delayed.
        lags: How much of each delay remains.
        records: What the search is to fit.
        memory: How many first outputs of each record depend on earlier inputs.
    """

    def __init__(self, standard: Standardised, delays: Array, shift: float = np.inf) -> None:
        self.standard, self.shift = standard, int(min(delays.min(), shift))
        self.lags = delays - self.shift
        self.records = standard.records.like([self._shifted(record) for record in standard.records])
        self.records.require_samples(LEAST_SAMPLES, f"identify, after a delay of {self.shift} samples,")
        typical = np.median(self.records.lengths)
        self.memory = int(min(_MEMORY, typical // 8) + min(self.lags.max(), typical // 2))

    def _shifted(self, record: Record) -> Record:
        """The record with u later, cut to where both signals are known."""
        length = max(record.samples - abs(self.shift), 0)
        return Record(record.u[:, max(-self.shift, 0) :][:, :length], record.y[:, max(self.shift, 0) :][:, :length])

    def matched_lags(self, at_rest: bool) -> list[Lag]:
        """Those that have been matched to the last output from such a start, with what remains of their delays."""
        return [lag._replace(delay=max(lag.delay - self.shift, 0)) for lag in self.standard.lags.get(at_rest, ())]

    def units(self, at_rest: bool = False, lead: int = 0) -> Units:
        """From the search's signals to the user's, for a model that is `lead` samples behind the user's output."""
        units = self.standard.units
        return units._replace(delay=self.shift + lead, rest=units.u[:, 0] if at_rest else None)

    def with_gaps_of(self, searched: Record, record: Record) -> Record:
        """A record of the user's, with a gap wherever the search has one."""
        gaps = np.zeros(record.y.shape, bool)
        gaps[:, max(self.shift, 0) :][:, : searched.samples] = np.isnan(searched.y)
        return Record(record.u, np.where(gaps, np.nan, record.y)) if gaps.any() else record

    def unexplained(self, samples: int) -> int:
        """How many first outputs a model that holds the whole delay cannot explain, since it starts with it empty."""
        return self.memory + max(self.shift, 0) + (min(100, samples // 20) if self.shift > MARGIN else 0)


def look_ahead(records: Records) -> int:
    """`_LOOK_AHEAD`, or less if a record is too short to spare as many samples."""
    return min(_LOOK_AHEAD, min(records.lengths) // _SAMPLES_PER_LEAD)


def _input_map(u: Array, is_complex: bool) -> Affine:
    """A baseband input keeps its origin, from which amplitudes count, unless it stays far from it."""
    standard = standardiser(u)
    return Affine(standard.gain) if is_complex and abs(standard.shift) < _OFF_CENTRE else standard


def _mapped(maps: list[Affine], rows: Array, kind: type) -> Array:
    return np.array([each(row) for each, row in zip(maps, rows, strict=True)], kind)
