"""How identifiers learn: learning curves and parameter histories."""

from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

import numpy as np

from ...blocks.arrays import Array, as_signal, is_complex
from ...blocks.settings import UnknownName, names, whole
from ...graphs import Graph, Study
from ...graphs.derivatives.parameters import select
from ..online.history import ParameterHistory
from .panels import Axes, clock, legend, name_panel, panels, time_label, trace

MAX_LINES = 256


def plot_learning_curves(
    curves: Any, name: str | None = None, *, window: int = 1, sample_rate: float | None = None, axes: Any = None
) -> Axes:
    """Plot squared errors against the sample, in dB, averaged over the last `window` samples. Returns the axes.

    `curves` is one array of squared errors, a mapping of labels to such arrays, or a study. Of a study, the result
    `name` (by default, every result that is a sequence) is averaged over the seeds, with a line for each setting.
    A `sample_rate` puts the axis in seconds.
    """
    window, time = whole(window, "window"), clock(sample_rate)
    if isinstance(curves, Study):
        curves = _averaged(curves, name)
    labelled = curves if isinstance(curves, Mapping) else {"": curves}
    whole(len(labelled), "the number of learning curves", 1, MAX_LINES)
    levels = {
        str(label): _decibels(curve, f"curves[{label!r}]" if label != "" else "curves", window)
        for label, curve in labelled.items()
    }
    (panel,) = panels(1, axes, stacked=True)
    lines = [trace(panel, level, time, label=label) for label, level in levels.items()]
    legend(panel, lines if any(levels) else [], outside=True)
    name_panel(panel, x=time_label(sample_rate), y="mean squared error (dB)")
    return panel


def _averaged(study: Study, name: str | None) -> dict[str, Array]:
    means = {result: study.mean(result) for result in (study.names if name is None else [name])}
    means = {result: mean for result, mean in means.items() if np.ndim(mean) == len(study.grid) + 1}
    if not means:
        raise ValueError(f"a learning curve needs a result with one number for each sample, but got {study!r}")
    cells = [
        [f"{key}={label}" for key, label in zip(study.grid, cell, strict=True)]
        for cell in product(*study.grid.values())
    ]
    return {
        ", ".join([str(result)] * (len(means) > 1) + cell): curve
        for result, mean in means.items()
        for cell, curve in zip(cells, mean.reshape(len(cells), -1), strict=True)
    }


def _decibels(curve: Any, name: str, window: int) -> Array:
    """10·log₁₀ of the trailing mean; NaN where that is 0 or there are only gaps."""
    squares = as_signal(curve, name, gaps=True)
    if is_complex(squares) or (squares < 0).any():
        raise ValueError(f"{name} has negative or complex values: give squared errors, abs(error) ** 2")
    with np.errstate(divide="ignore", invalid="ignore"):
        if window > 1:
            squares = _trailing_sums(np.nan_to_num(squares), window) / _trailing_sums(1.0 * (squares >= 0), window)
        return np.where(squares > 0, 10 * np.log10(squares), np.nan)


def _trailing_sums(values: Array, window: int) -> Array:
    """Each window is the end of one block and the start of the next, so nothing is subtracted."""
    window = min(window, max(len(values), 1))
    blocks = np.pad(values, (0, -len(values) % window)).reshape(-1, window)
    sums = blocks.cumsum(axis=1)
    sums[1:, :-1] += blocks[:-1, :0:-1].cumsum(axis=1)[:, ::-1]
    return sums.ravel()[: len(values)]


def plot_history(
    history: Any,
    parameters: str | Iterable[str] | None = None,
    *,
    truth: Any = None,
    sample_rate: float | None = None,
    axes: Any = None,
) -> Axes:
    """Plot an online identifier's parameters against the sample. Returns the axes.

    `history` is an identifier on which `record_history` was called before it learned, or its `history_`.
    `parameters` names blocks, parameters or entries. `truth` adds dashed lines: one value for each line, or a
    graph whose parameters have the same names. Imaginary parts are dotted. A `sample_rate` puts
    the axis in seconds.
    """
    seconds = clock(sample_rate)
    if hasattr(history, "record_history"):
        history = history.history_
    if not isinstance(history, ParameterHistory):
        raise ValueError(f"history must be an online identifier or its history_, but got {history!r}")
    if not len(history.samples):
        raise ValueError("the history is empty: record it with a shorter stride")
    columns = _columns(history, parameters)
    targets = _true_values(truth, [history.names[column] for column in columns])
    (panel,) = panels(1, axes, stacked=True)
    lines, time = [], seconds(history.samples).__getitem__
    for column, target in zip(columns, targets, strict=True):
        values = np.ascontiguousarray(history.values[:, column])
        lines.append(line := trace(panel, values.real, time, label=history.names[column]))
        if is_complex(values):
            trace(panel, values.imag, time, color=line.get_color(), linestyle=":")
        for part in () if np.isnan(target) else (target.real, target.imag)[: 1 + is_complex(values)]:
            panel.axhline(part, color=line.get_color(), linestyle="--", linewidth=0.7)
    legend(panel, lines, outside=True)
    name_panel(panel, x=time_label(sample_rate), y="parameter")
    return panel


def _columns(history: ParameterHistory, parameters: str | Iterable[str] | None) -> list[int]:
    numbers = ParameterHistory(history.samples[:1], np.arange(len(history.names))[np.newaxis], history.names)
    chosen = [numbers.values] if parameters is None else [numbers[name] for name in names(parameters, "parameters")]
    columns = list(dict.fromkeys(int(column) for group in chosen for column in group.flat))
    whole(len(columns), "the number of parameters in one plot (name some)", 1, MAX_LINES)
    return columns


def _true_values(truth: Any, wanted: list[str]) -> Array:
    """NaN where there is none."""
    if truth is None:
        return np.full(len(wanted), np.nan)
    if isinstance(truth, Graph):
        known = {str(parameter): parameter.value for parameter in select(truth.without_noise())}
        if not known.keys() & set(wanted):
            raise UnknownName("truth has no parameter", wanted[0], known)
        return np.array([known.get(name, np.nan) + 1j * known.get(f"{name}.imag", 0) for name in wanted])
    values = as_signal(np.atleast_1d(truth), "truth", gaps=True)
    if len(values) != len(wanted):
        raise ValueError(f"truth has {len(values)} values, but {len(wanted)} parameters are plotted")
    return values
