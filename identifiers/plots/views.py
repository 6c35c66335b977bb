"""Where to evaluate a block for its panel, and in which units to show it."""

from typing import Any

import numpy as np

from ...blocks import Block, Rapp, Saturation
from ...blocks.arrays import Array, is_complex
from ...graphs.derived.curve_inversion import ENVELOPES, own_span
from ..analysis.probes import is_curve, is_filter
from ..analysis.ranges import extent
from .panels import frequency_label

_POINTS = 801
_LOWEST, _CROWDED = 1e-9, 0.02
"""In cycles per sample: a pole below the first is an integrator, and an even axis cannot show one below the second."""


def is_shown(block: Any) -> bool:
    """Whether a block can have a panel."""
    return is_filter(block) or is_curve(block)


class View:
    """A response or a curve at the points `x`. `seen` holds values of the block's input, if any are known.

    `part` is "real" for a real curve. A complex curve is shown against its input's amplitude.
    """

    def __init__(self, block: Block, seen: Array | None, sample_rate: float | None, part: str) -> None:
        self.seen, self.is_response, self._rate = seen, is_filter(block), sample_rate or 1.0
        envelope = isinstance(block, ENVELOPES)
        on_complex = is_complex(block.packed) or (envelope if seen is None else is_complex(seen))
        self.part = part if self.is_response or on_complex else "real"
        if self.is_response:
            self.x = _frequencies(block, on_complex) * self._rate
            self.x_label = frequency_label(sample_rate)
        else:
            lower, upper = _own_range(block) if seen is None else extent(seen)
            lower, upper = (lower, upper) if lower < upper else (lower - 1, upper + 1)
            amplitudes = on_complex and (envelope or lower == 0)
            self.x = np.linspace(upper / _POINTS if amplitudes else lower, upper, _POINTS)  # 0 has no phase
            self.x_label = "input amplitude" if amplitudes else "input"
        magnitude = "gain (dB)" if self.is_response else "output amplitude"
        self.y_label = {"real": "output", "magnitude": magnitude, "phase": "phase (degrees)"}[self.part]

    def values(self, block: Any) -> Array:
        """What this or a like block shows, with a column for each pair of ports."""
        with np.errstate(all="ignore"):
            values = block.frequency_response(self.x, self._rate) if self.is_response else block(self.x)
        if self.part == "phase":
            return self.in_units(np.unwrap(np.angle(np.nan_to_num(values)), axis=0))
        return self.in_units(np.abs(values) if self.part == "magnitude" else values.real)

    def in_units(self, values: Array) -> Array:
        """Phases in degrees, and a response's magnitudes in dB."""
        values = values.reshape(len(self.x), -1)
        if self.part == "phase":
            return np.asarray(np.degrees(values))
        return 20 * np.log10(np.maximum(values, 1e-300)) if self.is_response else values


def _frequencies(block: Any, two_sided: bool) -> Array:
    """Evenly spaced, or by ratios if a pole, or nearly all of the response, lies at the lowest frequencies."""
    by_ratio = np.geomspace(_LOWEST, 0.5, _POINTS)
    with np.errstate(all="ignore"):
        power = (np.abs(block.frequency_response(by_ratio)) ** 2).reshape(_POINTS, -1).sum(axis=1)
        corners = np.abs(np.log(block.poles().astype(complex))) / (2 * np.pi)
    energy, integrates = np.cumsum(power * by_ratio), corners < _LOWEST
    edge = _CROWDED if integrates.any() else by_ratio[min(np.searchsorted(energy, 0.8 * energy[-1]), _POINTS - 1)]
    edge = min(edge, corners[~integrates].min(initial=0.5))
    if two_sided or edge > _CROWDED or not energy[-1]:
        return np.linspace(-0.5 if two_sided else 0, 0.5, _POINTS)
    return np.geomspace(edge / 100, 0.5, _POINTS)


def _own_range(block: Any) -> tuple[float, float]:
    """Where a curve takes its shape, with room to see it saturate."""
    centres = getattr(block, "centres", None)
    lower, upper = own_span(block) or ((-1.0, 1.0) if centres is None else extent(centres))
    room = (upper - lower) / 2 if isinstance(block, Saturation | Rapp) else 0.0
    return lower - room, upper + room
