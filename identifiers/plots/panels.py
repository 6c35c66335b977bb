"""Axes to plot on, their titles and legends, and lines of any length."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...blocks.arrays import Array
from ...blocks.settings import real, whole
from ...graphs.drawing.canvas import literally, pyplot

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
else:
    Axes = Any  # Matplotlib is optional

MAX_PANELS, _MOST_IN_LEGEND = 36, 12
_STRETCHES = 2000
"""A long line is drawn from so many stretches, which is about as many as a screen has pixels."""

Clock = Callable[[Any], Any]
"""From a sample's index to its place on the horizontal axis."""


def panels(count: int, axes: Any, *, stacked: bool = False, columns: int | None = None) -> list[Axes]:
    """The given axes, checked, or those of a new figure: side by side, or `stacked` over one time axis."""
    plt = pyplot()
    if axes is not None:
        given = list(np.ravel(np.array(axes, dtype=object)))
        if len(given) != count or not all(isinstance(panel, plt.Axes) for panel in given):
            raise ValueError(f"this plot has {count} panels, so axes must be as many Matplotlib axes, but got {axes!r}")
        return given
    whole(count, "the number of panels", 1, MAX_PANELS)
    columns = 1 if stacked else columns or min(count, 3 if count != 4 else 2)
    rows = -(-count // columns)
    size = (8, 1.4 + 1.7 * rows) if stacked else (1.2 + 3.6 * columns, 0.2 + 3.1 * rows)
    _, made = plt.subplots(rows, columns, figsize=size, sharex=stacked, squeeze=False, layout="constrained")
    for spare in made.flat[count:]:
        spare.remove()
    for panel in made.flat[:count]:
        panel.grid(alpha=0.25)
    return list(made.flat[:count])


def name_panel(panel: Axes, *, title: str | None = None, x: str | None = None, y: str | None = None) -> None:
    """Set a panel's texts, which may hold users' names."""
    for setter, text in ((panel.set_title, title), (panel.set_xlabel, x), (panel.set_ylabel, y)):
        if text is not None:
            literally(setter(""), text)


def legend(panel: Axes, artists: Sequence[Any], *, outside: bool = False) -> None:
    """A legend of the artists' labels, unless they are too many to read."""
    if 0 < len(artists) <= _MOST_IN_LEGEND:
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if outside else {"loc": "best"}
        box = panel.legend(artists, ["label"] * len(artists), fontsize="small", **place)
        for text, artist in zip(box.get_texts(), artists, strict=True):
            literally(text, artist.get_label())


def time_label(sample_rate: float | None) -> str:
    """The label of a time axis."""
    return "time (s)" if sample_rate else "sample"


def frequency_label(sample_rate: float | None) -> str:
    """The label of a frequency axis."""
    return "frequency (Hz)" if sample_rate else "frequency (cycles per sample)"


def clock(sample_rate: float | None, start: int = 0) -> Clock:
    """Seconds if there is a sample rate, and samples if not."""
    rate = 1 if sample_rate is None else real(sample_rate, "sample_rate", at_least=1e-100)
    return lambda index: (start + index) / rate


def extremes(signal: Array) -> tuple[Array, Array, Array]:
    """Where each of up to `_STRETCHES` stretches starts, and its least and greatest value. NaN is passed over."""
    starts = np.unique(np.linspace(0, len(signal), _STRETCHES, endpoint=False).astype(int))
    return starts, np.fmin.reduceat(signal, starts), np.fmax.reduceat(signal, starts)


def _outline(signal: Array, first: int, stop: int) -> tuple[Array, Array]:
    """Points whose line covers the same pixels as that of signal[first:stop]."""
    if stop - first <= 2 * _STRETCHES:
        return np.arange(first, stop), signal[first:stop]
    starts, least, greatest = extremes(signal[first:stop])
    pairs = np.column_stack([least, greatest])
    pairs[1::2] = pairs[1::2, ::-1]  # down where the last stretch went up, which halves the ink
    return np.append(first + starts.repeat(2), stop - 1), np.append(pairs, signal[stop - 1])


def trace(panel: Axes, signal: Array, time: Clock, **style: Any) -> Any:
    """Plot a real signal. A long one is drawn by its extremes, which are found again when the view changes."""
    indices, values = _outline(signal, 0, len(signal))
    (line,) = panel.plot(time(indices), values, linewidth=0.9, **style)

    def zoom(panel: Axes) -> None:
        first, last = (bisect_left(range(len(signal)), limit, key=time) for limit in sorted(panel.get_xlim()))
        indices, values = _outline(signal, max(first - 1, 0), min(last + 1, len(signal)))
        line.set_data(time(indices), values)

    if len(indices) < len(signal):
        panel.callbacks.connect("xlim_changed", zoom)
    panel.margins(x=0)
    return line
