"""A model's blocks, one to a panel."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...blocks import Block, Delay, Envelope, Gain, Offset, Sum
from ...blocks.arrays import Array, refuse_huge
from ...blocks.settings import names, one_of, real
from ...graphs import Graph
from ..analysis.bands import Band
from ..analysis.free_run import model_of, taps_over
from ..analysis.probes import input_tap, is_filter
from ..analysis.sweeps import networks_of, operating_point
from ..batch.graph_fit import GraphFit
from .networks import plot_network
from .panels import Axes, legend, name_panel, panels
from .truth import aligned
from .views import View, is_shown

_MOST_SAMPLES, _BINS, _DENSITY_HEIGHT = 200_000, 40, 0.3
_DECIBELS_SHOWN, _DECIBELS_TO_NULL = 100, 200
"""A response is shown this far below its peak. From the second depth it is an exact null, which is left out."""


def plot_model(
    fit: Any,
    u: Any = None,
    *,
    truth: Graph | None = None,
    blocks: str | Iterable[str] | None = None,
    part: str = "magnitude",
    level: float = 0.95,
    axes: Any = None,
) -> list[Axes]:
    """Plot each curve over the density of its input, and each filter's frequency response. Returns the axes.

    A network is shown by its poles, its static characteristic and its step responses at three levels.

    Args:
        fit: A fitted identifier, whose bands are shaded if it has them, or a graph.
        u: The input from which the densities come. A fit that has bands remembers its own.
        truth: A graph to compare with, dashed. If it and the model are cascades of the same kinds of block, it is
            shown under the model's normalisation. Otherwise its blocks of the same names are shown as they are.
        blocks: The blocks to show. The default is all curves and filters.
        part: The "magnitude" or the "phase" of responses and of complex curves (AM/AM or AM/PM).
        level: The probability of the bands.
        axes: One for each block.
    """
    model = model_of(fit)
    part, level = one_of(part, "part", ("magnitude", "phase")), real(level, "level", above=0, below=1)
    if blocks is None and networks_of(model):
        if truth is not None:
            raise ValueError("a network has no blocks to compare with truth; compare their outputs with plot_output")
        return plot_network(model, _signals_seen(fit, model, u), axes)
    chosen = _chosen(model, blocks)
    seen = _signals_seen(fit, model, u)
    views = {
        path: View(block, seen.get(input_tap(model, path)), model.sample_rate, part)
        for path, block in model.blocks.items()
        if is_shown(block)
    }
    true_blocks, true_label = ({}, "") if truth is None else _true_blocks(model, truth, seen, views)
    bands = {}
    for path in chosen if isinstance(fit, GraphFit) else ():
        view = views[path]
        bands[path] = (fit.response_band if view.is_response else fit.curve_band)(path, view.x, level, view.part)
    made = panels(len(chosen), axes)
    for panel, path in zip(made, chosen, strict=True):
        view, block = views[path], model[path]
        drawn: list[Any] = panel.plot(view.x, view.values(block))
        for line, (i, j) in zip(drawn, np.ndindex(block.outputs, block.inputs), strict=True):
            line.set_label("model" if len(drawn) == 1 else f"input {j} to output {i}")
        if path in true_blocks:
            drawn += panel.plot(view.x, view.values(true_blocks[path]), "k--", lw=1, label=true_label)[:1]
        _fix_view(panel, view)
        if band := bands.get(path):
            drawn.append(_shade(panel, view, band, f"{100 * level:g} % band"))
        if view.seen is not None and not view.is_response:
            drawn.append(_density(panel, view.x, view.seen))
        name_panel(panel, title=f"{path}: {type(block).__name__}", x=view.x_label, y=view.y_label)
        legend(panel, drawn if len(drawn) > 1 else [])
    return made


def _chosen(model: Graph, blocks: str | Iterable[str] | None) -> list[str]:
    shown = [path for path, block in model.blocks.items() if is_shown(block)]
    shaped = [path for path in shown if not isinstance(model[path], Gain | Offset | Delay | Sum)]
    chosen = (shaped or shown) if blocks is None else list(names(blocks, "blocks"))
    if wrong := [path for path in chosen if not is_shown(model[path])]:
        raise ValueError(f"block {wrong[0]!r} is neither a curve nor a filter; there are: {shown}")
    if not chosen:
        raise ValueError(f"there is no curve or filter to plot in {model!r}")
    return chosen


def _signals_seen(fit: Any, model: Graph, u: Any) -> dict[str, Array]:
    """Values that each tap takes; nothing if there is no data."""
    if u is None:
        return {tap: fit.training_signal(tap) for tap in model.taps} if isinstance(fit, GraphFit) else {}
    taps = {*model.inputs, *(input_tap(model, path) for path, block in model.blocks.items() if is_shown(block))}
    signals = taps_over(model, u, taps)
    if not all(map(len, signals.values())):
        raise ValueError("u is empty")
    for name in model.inputs:
        refuse_huge(signals[name], "u")
    samples = max(map(len, signals.values()), default=0)
    kept = np.sort(np.random.default_rng(0).integers(samples, size=_MOST_SAMPLES)) if samples > _MOST_SAMPLES else ...
    return {tap: signal[kept] for tap, signal in signals.items()}


def _true_blocks(
    model: Graph, truth: Any, seen: dict[str, Array], views: dict[str, View]
) -> tuple[dict[str, Block], str]:
    if not isinstance(truth, Graph):
        raise ValueError(f"truth must be a graph, but got {truth!r}")
    curves = {path: view.x for path, view in views.items() if not view.is_response}
    if len(model.inputs) == 1:
        reach = next((np.ptp(x) / 2 for path, x in curves.items() if not isinstance(model[path], Offset)), 1.0)
        typical = operating_point(model) + reach * np.linspace(-1, 1, 101)  # any input gives both one normalisation
        is_baseband = any(isinstance(block, Envelope) for block in model.blocks.values())
        u = seen[model.inputs[0]] if seen else typical + 0j if is_baseband else typical
        if found := aligned(model, truth, u, curves):
            return found, "truth"
    named = {
        path: block
        for path, block in truth.blocks.items()
        if path in views and is_shown(block) and is_filter(block) == views[path].is_response
    }
    if not named:
        raise ValueError(f"truth has neither the model's structure nor any of its blocks' names, {list(views)}")
    return named, "truth, as given"


def _fix_view(panel: Axes, view: View) -> None:
    """Frame the lines, before a band that may be infinite is added, and leave out the depths of notches."""
    if view.is_response and view.x[0] > 0:
        panel.set_xscale("log")
    panel.set_xlim(view.x[0], view.x[-1])
    panel.margins(y=0.12)
    values = np.concatenate([np.asarray(line.get_ydata(), float) for line in panel.lines])
    values = values[np.isfinite(values)]
    if view.is_response and view.part == "magnitude" and len(values):
        least = max(values[values > values.max() - _DECIBELS_TO_NULL].min(), values.max() - _DECIBELS_SHOWN)
        panel.set_ylim(least - 3, values.max() + 3)
    panel.set_ylim(panel.get_ylim())


def _shade(panel: Axes, view: View, band: Band, label: str) -> Any:
    lower, upper = (np.clip(view.in_units(limit), *panel.get_ylim()) for limit in (band.lower, band.upper))
    pairs = zip(lower.T, upper.T, panel.lines, strict=False)
    shades = [
        panel.fill_between(view.x, a, b, color=it.get_color(), alpha=0.25, lw=0, label=label) for a, b, it in pairs
    ]
    return shades[0]


def _density(panel: Axes, x: Array, seen: Array) -> Any:
    """A histogram along the bottom of the panel."""
    counts, edges = np.histogram(np.abs(seen) if np.iscomplexobj(seen) else seen, _BINS, (x[0], x[-1]))
    heights, along_bottom = _DENSITY_HEIGHT * counts / max(counts.max(), 1), panel.get_xaxis_transform()
    return panel.stairs(
        heights, edges, fill=True, color="0.85", zorder=0, transform=along_bottom, label="input density"
    )
