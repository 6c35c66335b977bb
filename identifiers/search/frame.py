"""Records as a search sees them: standardised, and with all but a few samples of the delay taken out."""

import numpy as np

from ...blocks import Affine
from ...blocks.arrays import Array
from ..core.normalisation import standardiser
from ..core.outliers import without_spikes
from ..core.records import Record, Records
from .delay import find_delay, pair_delays
from .knowledge import Knowledge
from .models import total_delay

LEAST_SAMPLES = 20
_MARGIN = 3


class Frame:
    """The maps between the user's records and the search's. `margin` samples of the delay are left in.

    Attributes:
        u: The user's inputs, with the records end to end.
        before, after: From each of the user's inputs to the search's, and from its outputs to the user's.
        shift: By how many samples the inputs were delayed.
        lags: Outputs by inputs, how much delay is known to remain.
        records: What the search is to fit.
        skip: How many first outputs of each record depend on unknown inputs.
    """

    def __init__(self, records: Records, knowledge: Knowledge, margin: int = _MARGIN) -> None:
        self.u, y = records.joined()
        self.before = [_input_map(row, records.is_complex) for row in self.u]
        self.after = [standardiser(row).inverse() for row in _without_spikes(y)]
        kind, inverses = complex if records.is_complex else float, [after.inverse() for after in self.after]
        standard = records.like([Record(_mapped(self.before, u, kind), _mapped(inverses, y, kind)) for u, y in records])
        if knowledge.delay is None:
            delays = _delays(standard, knowledge)
            starts = np.where(delays < 0, delays - _MARGIN, np.maximum(delays - margin, 0))
        else:
            starts = np.full((len(y), len(self.u)), knowledge.delay)
        self.shift = int(starts.min())
        self.lags = starts - self.shift
        self.records = standard.like([self._shifted(record) for record in standard])
        self.records.require_samples(LEAST_SAMPLES, f"identify, after a delay of {self.shift} samples,")
        self.skip = int(min(12, np.median([record.samples for record in self.records]) // 8) + self.lags.max())

    def _shifted(self, record: Record) -> Record:
        """The record with u later, cut to where both signals are known."""
        length = max(record.samples - abs(self.shift), 0)
        return Record(record.u[:, max(-self.shift, 0) :][:, :length], record.y[:, max(self.shift, 0) :][:, :length])

    def with_gaps_of(self, searched: Record, record: Record) -> Record:
        """A record of the user's, with a gap wherever the search has one."""
        gaps = np.zeros(record.y.shape, bool)
        gaps[:, max(self.shift, 0) :][:, : searched.samples] = np.isnan(searched.y)
        return Record(record.u, np.where(gaps, np.nan, record.y)) if gaps.any() else record

    def unexplained(self, samples: int) -> int:
        """How many first outputs a model that holds the whole delay cannot explain, since it starts with it empty."""
        return self.skip + max(self.shift, 0) + (min(100, samples // 20) if self.shift > _MARGIN else 0)


def leading_error(lead: int, u: str = "u", y: str = "y") -> ValueError:
    """The error for an output that comes before its input."""
    return ValueError(
        f"{y} leads {u} by {lead} sample{'s' * (lead > 1)}, which no causal model can do. Delay {y} by at least "
        f"that much, or see whether the two are swapped; if {u} was computed from {y}, give delay="
    )


def _input_map(u: Array, is_complex: bool) -> Affine:
    """A baseband input keeps its origin, from which amplitudes count, unless it stays far from it."""
    standard = standardiser(u)
    return Affine(standard.gain) if is_complex and abs(standard.shift) < 3 else standard


def _mapped(maps: list[Affine], rows: Array, kind: type) -> Array:
    return np.array([each(row) for each, row in zip(maps, rows, strict=True)], kind)


def _without_spikes(y: Array) -> Array:
    return np.array([without_spikes(row) for row in y])


def _delays(records: Records, knowledge: Knowledge) -> Array:
    """Outputs by inputs. With one of each it may be negative, which the fitted model then confirms or not."""
    if knowledge.start:
        return np.array([[total_delay(str(knowledge.structure), knowledge.start)]])
    if not records.has_several_channels:
        return np.array([[find_delay([(u[0], without_spikes(y[0])) for u, y in records])]])
    u, y = records.joined()
    delays = np.array([pair_delays(u, row) for row in _without_spikes(y)])
    for output, row in zip(records.outputs, delays, strict=True):
        if row.max() < 0:
            raise leading_error(-int(row.max()), records.inputs[row.argmax()], output)
    return delays.clip(0)
