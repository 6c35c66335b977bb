"""A network's poles, its static characteristic and its responses at a few levels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...blocks.arrays import Array
from ...graphs import Graph
from ..analysis.sweeps import networks_of, own_range, poles_at_rest, swept
from .panels import MAX_PANELS, Axes, legend, name_panel, panels, time_label

_LEVELS, _SHOWN_LEVELS = 21, (2, 10, 18)

_ARRIVED = 0.02
"""Responses are drawn until they stay within this share of their largest value from their last."""


def plot_network(model: Graph, seen: Mapping[str, Array], axes: Any) -> list[Axes]:
    """A panel of poles, then two for each pair of an input and an output, for as many pairs as fit."""
    pairs = [*np.ndindex(len(model.inputs), len(model.outputs))][: (MAX_PANELS - 1) // 2]
    made = panels(1 + 2 * len(pairs), axes)
    _plot_poles(made[0], model)
    sweeps = {}
    for (i, j), static, dynamic in zip(pairs, made[1::2], made[2::2], strict=True):
        u, y = model.inputs[i], model.outputs[j]
        if i not in sweeps:
            sweeps[i] = swept(model, i, (seen[u].min(), seen[u].max()) if u in seen else own_range(model, i), _LEVELS)
        levels, steady, steps = sweeps[i]
        static.plot(levels, steady[:, j], ".-")
        name_panel(static, title="static characteristic", x=u, y=f"{y}, where it settles")
        shown = steps[_SHOWN_LEVELS, :, j]
        moving = np.flatnonzero((np.abs(shown - shown[:, -1:]) > _ARRIVED * np.abs(shown).max()).any(axis=0))
        shown = shown[:, : int(1.5 * moving.max(initial=0)) + 10]
        lines = dynamic.plot(np.arange(shown.shape[1]) / (model.sample_rate or 1.0), shown.T)
        for line, level in zip(lines, levels[list(_SHOWN_LEVELS)], strict=True):
            line.set_label(f"{u} = {level:.3g}")
        name_panel(dynamic, title=f"a small step in {u}", x=time_label(model.sample_rate), y=f"{y}, over the step")
        legend(dynamic, lines)
    return made


def _plot_poles(panel: Axes, model: Graph) -> None:
    circle, lines = np.exp(2j * np.pi * np.linspace(0, 1, 201)), []
    panel.plot(circle.real, circle.imag, color="0.7", lw=1)
    for path, block in networks_of(model).items():
        poles, label = poles_at_rest(block), f"{path}: {len(block.A)} states, {block.curves} curves"
        lines += panel.plot(poles.real, poles.imag, "x", label=label)
    panel.set_aspect("equal", "datalim")
    name_panel(panel, title="poles at rest", x="real part", y="imaginary part")
    legend(panel, lines)
