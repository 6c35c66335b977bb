"""What a reader can use of a network, whose matrices say nothing: its poles, and what it does at a few levels."""

from typing import NamedTuple

import numpy as np

from ...blocks import Delay, Network, Offset
from ...blocks.arrays import Array
from ...graphs import Graph

_SETTLING, _SAMPLES = 6, (30, 30_000)
"""A level is held for this many of the slowest time constant, within these numbers of samples."""

_STEP = 0.05
"""The height of a step, as a share of the input's range."""

_STILL = 0.02
"""An output has settled if the last quarter of a run moves it by less than this share of its range over all levels."""


class Sweep(NamedTuple):
    """One input held at several levels, each reached from rest, with the others at the operating point."""

    levels: Array
    steady: Array
    """Levels by outputs; NaN where the output does not settle."""
    steps: Array
    """Levels by samples by outputs: what a small step from there adds, over its height."""


def networks_of(model: Graph) -> dict[str, Network]:
    """A model's `Network` blocks, by path."""
    return {path: block for path, block in model.blocks.items() if isinstance(block, Network)}


def poles_at_rest(block: Network) -> Array:
    """Those of the block's linearisation where its state and its input are 0."""
    slopes = (1 + block.offsets[len(block.offsets) - block.curves :] ** 2) ** -1.5
    return np.linalg.eigvals(block.A + block.E * slopes @ block.F)


def operating_point(model: Graph) -> Array:
    """The inputs that the model's first blocks subtract; 0 where they do not."""
    offsets = {sources[0]: block.offset for block, sources in model.entries.values() if isinstance(block, Offset)}
    return np.array([0.0 - offsets.get(name, 0.0) for name in model.inputs])


def own_range(model: Graph, source: int) -> tuple[float, float]:
    """For want of data: the range of an input that moves the first network's states by about their size, 1."""
    block, centre = next(iter(networks_of(model).values())), operating_point(model)[source]
    points = np.exp(1j * np.r_[1e-3, np.angle(np.linalg.eigvals(block.A)) + 1e-3])[:, np.newaxis, np.newaxis]
    gains = np.abs(np.linalg.solve(points * np.eye(len(block.A)) - block.A, block.B))
    reach = 2 / (gains[..., min(source, block.inputs - 1)].max() or 2.0)
    return centre - reach, centre + reach


def swept(model: Graph, source: int, extent: tuple[float, float], count: int) -> Sweep:
    """The model at this many levels across the extent of one input. Hysteresis shows only the branch from rest."""
    radius = max(np.abs(np.linalg.eigvals(it.A)).max() for it in networks_of(model).values())
    samples = int(np.clip(_SETTLING / max(1 - radius, 1e-9), *_SAMPLES))
    samples += max((block.samples for block in model.blocks.values() if isinstance(block, Delay)), default=0)
    levels, runs, steps = np.linspace(*extent, count), [], []
    for level in levels:
        u = np.tile(operating_point(model), (samples, 1))
        u[:, source] = level
        height = _STEP * (np.ptp(extent) or 1.0) * (1 if level <= np.mean(extent) else -1)
        held = model.simulate(u)
        after = [model.simulate(u + move * np.eye(u.shape[1])[source], state=held.state) for move in (height, 0.0)]
        runs.append([held[name][-samples // 4 :] for name in model.outputs])
        steps.append(np.column_stack([(after[0][name] - after[1][name]) / height for name in model.outputs]))
    ends: Array = np.array(runs)
    has_settled = (np.ptp(ends, axis=2) <= _STILL * np.ptp(ends, axis=(0, 2))) & (radius**samples < _STILL**0.5)
    return Sweep(levels, np.where(has_settled, ends[..., -1], np.nan), np.array(steps))
