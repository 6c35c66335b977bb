"""Lines of any length, drawn from no more points than a screen can show."""

from bisect import bisect_left
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ...blocks.arrays import Array
from ...blocks.settings import real

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

STRETCHES = 2000

Clock = Callable[[Any], Any]
"""From a sample's index to its place on the horizontal axis."""


def clock(sample_rate: float | None, start: int = 0) -> Clock:
    """Seconds if there is a sample rate, and samples if not."""
    rate = 1 if sample_rate is None else real(sample_rate, "sample_rate", at_least=1e-100)
    return lambda index: (start + index) / rate


def extremes(signal: Array) -> tuple[Array, Array, Array]:
    """Where each of up to `STRETCHES` stretches starts, and its least and greatest value. NaN is passed over."""
    starts = np.unique(np.linspace(0, len(signal), STRETCHES, endpoint=False).astype(int))
    return starts, np.fmin.reduceat(signal, starts), np.fmax.reduceat(signal, starts)


def _outline(signal: Array, first: int, stop: int) -> tuple[Array, Array]:
    """Points whose line covers the same pixels as that of signal[first:stop]."""
    if stop - first <= 2 * STRETCHES:
        return np.arange(first, stop), signal[first:stop]
    starts, least, greatest = extremes(signal[first:stop])
    pairs = np.column_stack([least, greatest])
    pairs[1::2] = pairs[1::2, ::-1]  # down where the last stretch went up, which halves the ink
    return np.append(first + starts.repeat(2), stop - 1), np.append(pairs, signal[stop - 1])


def trace(panel: "Axes", signal: Array, time: Clock, **style: Any) -> "Line2D":
    """Plot a real signal. A long one is drawn by its extremes, which are found again when the view changes."""
    indices, values = _outline(signal, 0, len(signal))
    (line,) = panel.plot(time(indices), values, linewidth=0.9, **style)

    def zoom(panel: "Axes") -> None:
        first, last = (bisect_left(range(len(signal)), limit, key=time) for limit in sorted(panel.get_xlim()))
        indices, values = _outline(signal, max(first - 1, 0), min(last + 1, len(signal)))
        line.set_data(time(indices), values)

    if len(indices) < len(signal):
        panel.callbacks.connect("xlim_changed", zoom)
    panel.margins(x=0)
    return line
