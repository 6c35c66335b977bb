"""Axes to plot on, and their titles and legends."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...blocks.settings import whole
from ...graphs.drawing.canvas import literally, pyplot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PANELS = 36
_MOST_IN_LEGEND = 12


def panels(count: int, axes: Any, *, stacked: bool = False, columns: int | None = None) -> "list[Axes]":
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


def name_panel(panel: "Axes", *, title: str | None = None, x: str | None = None, y: str | None = None) -> None:
    """Set a panel's texts, which may hold users' names."""
    for setter, text in ((panel.set_title, title), (panel.set_xlabel, x), (panel.set_ylabel, y)):
        if text is not None:
            literally(setter(""), text)


def legend(panel: "Axes", artists: Sequence[Any], *, outside: bool = False) -> None:
    """A legend of the artists' labels, unless they are too many to read."""
    if 0 < len(artists) <= _MOST_IN_LEGEND:
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if outside else {"loc": "best"}
        box = panel.legend(artists, ["label"] * len(artists), fontsize="small", **place)
        for text, artist in zip(box.get_texts(), artists, strict=True):
            literally(text, artist.get_label())


def time_label(sample_rate: float | None) -> str:
    """The label of a time axis."""
    return "time (s)" if sample_rate else "sample"
