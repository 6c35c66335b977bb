"""A state-space model or a network in words, since its matrices cannot be read."""

import textwrap
from collections.abc import Iterable, Iterator

import numpy as np

from ...blocks import StateSpace
from ...blocks.arrays import Array
from ...graphs import Graph
from ..analysis.sweeps import networks_of, poles_at_rest, swept

_LEVELS, _MOST_PAIRS, _WIDTH = 5, 9, 100

_INTEGRATES = 1e-6
"""A pole this near to 1 is shown as an integrator."""


def described(model: Graph, u: Array) -> list[str]:
    """Lines on its size, its poles and what it does. `u` has a row for each training input."""
    rate = model.sample_rate
    if networks := networks_of(model):
        lines = [f"The median of {len(networks)} networks:"] * (len(networks) > 1)
        for path, block in networks.items():
            size = f"{_counted(len(block.A), 'state')} and {_counted(block.curves, 'curve')}"
            lines.append(f"{path}: {size}; at rest, {_poles(poles_at_rest(block), rate)}")
        pairs = len(model.inputs) * len(model.outputs)
        tables = [*_levels(model, u)] if pairs <= _MOST_PAIRS else []
    else:
        ((path, linear),) = [(path, it) for path, it in model.blocks.items() if isinstance(it, StateSpace)]
        lines = [f"{path}: {_counted(len(linear.A), 'state')}; {_poles(linear.poles(), rate)}"]
        tables = [*_gains(model, linear)]
    wrapped = [part for line in lines for part in textwrap.wrap(line, _WIDTH, subsequent_indent="  ")]
    return ["  " + line.replace("\xa0", " ") for line in wrapped + tables]


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _poles(poles: Array, rate: float | None) -> str:
    """Slowest first. With a sample rate, each has its time constant, or its frequency and damping."""
    texts = []
    for pole in sorted(poles[poles.imag >= 0], key=lambda pole: -abs(pole)):
        text = f"{pole.real:.4g}" + f" ± {pole.imag:.4g}j" * bool(pole.imag)
        if abs(pole - 1) < _INTEGRATES:
            text += " (an integrator)"
        elif rate and pole.imag:
            s = np.log(pole) * rate
            text += f" ({abs(s) / 2 / np.pi:.4g} Hz, damping {-s.real / abs(s):.2g})"
        elif rate and 0 < pole.real < 1:
            text += f" ({-1 / np.log(pole.real) / rate:.3g} s)"
        texts.append(text.replace(" ", "\xa0"))
    return f"pole{'s' * (len(poles) > 1)} {', '.join(texts)}"


def _row(label: str, values: Iterable[float], width: int) -> str:
    return f"{label:<{width}}" + "".join(f"{value:>12.4g}" if np.isfinite(value) else f"{'-':>12}" for value in values)


def _gains(model: Graph, linear: StateSpace) -> Iterator[str]:
    if np.abs(linear.poles() - 1).min() > _INTEGRATES and linear.inputs <= _MOST_PAIRS:
        gains = np.reshape(linear.frequency_response(0.0), linear.D.shape).real
        labels = [f"steady gain to {name}" for name in model.outputs]
        width = max(map(len, labels))
        yield f"{'from':<{width}}" + "".join(f" {name:>11}" for name in model.inputs)
        yield from (_row(label, row, width) for label, row in zip(labels, gains, strict=True))


def _levels(model: Graph, u: Array) -> Iterator[str]:
    """For each input, a table of the steady outputs and of the response to a small step, by level."""
    rate, unit = (model.sample_rate, "s") if model.sample_rate else (1.0, "samples")
    for source, name in enumerate(model.inputs):
        sweep = swept(model, source, (u[source].min(), u[source].max()), _LEVELS)
        rows = [(f"With {name} held at", sweep.levels)]
        for j, output in enumerate(model.outputs):
            sizes, unsettled = np.abs(sweep.steps[..., j]), 0 * sweep.steady[:, j]
            halfway = np.argmax(sizes >= sizes.max(axis=1, keepdims=True) / 2, axis=1) / rate
            rows += [(f"  {output} settles at", sweep.steady[:, j]), ("    gain", sweep.steps[:, -1, j] + unsettled)]
            rows.append((f"    half rise, {unit}", halfway + unsettled))
        yield from (_row(label, values, max(len(label) for label, _ in rows)) for label, values in rows)
