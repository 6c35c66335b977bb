"""Signals against time: runs, and measured against simulated outputs."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ...blocks.arrays import Array, as_signal, is_complex, rms
from ...blocks.settings import UnknownName, names
from ..analysis.free_run import model_of, read_for
from ..core.carrier import without_carrier
from ..core.identifier import simulate
from ..core.lead import lead_of
from .panels import Axes, clock, extremes, legend, name_panel, panels, time_label, trace


def plot_run(run: Mapping[str, Any], taps: str | Iterable[str] | None = None, *, axes: Any = None) -> list[Axes]:
    """Plot a run's taps, by default all that it recorded, one above another. Returns the axes, one for each.

    `run` may be any mapping of names to signals. A complex signal shows its real and imaginary parts.
    """
    if not isinstance(run, Mapping):
        raise ValueError(f"run must be a run, or a mapping such as {{'y': y}}, but got a {type(run).__name__}")
    chosen = tuple(run) if taps is None else names(taps, "taps")
    if not chosen:
        raise ValueError("there are no taps to plot: the run or taps is empty")
    if unknown := [tap for tap in chosen if tap not in run]:
        raise UnknownName("the run has not recorded the tap", unknown[0], map(str, run))
    signals = [as_signal(run[tap], f"tap {tap!r}", gaps=True) for tap in chosen]
    rate = getattr(run, "sample_rate", None)
    time, made = clock(rate, getattr(run, "start", 0)), panels(len(chosen), axes, stacked=True)
    for panel, tap, signal in zip(made, chosen, signals, strict=True):
        if is_complex(signal):
            parts = {"real": signal.real, "imaginary": signal.imag}
            legend(panel, [trace(panel, part, time, label=name) for name, part in parts.items()], outside=True)
        else:
            trace(panel, signal, time)
        name_panel(panel, y=str(tap))
    name_panel(made[-1], x=time_label(rate))
    return made


def plot_output(
    fit: Any, u: Any, y: Any, initial: Any = None, *, level: float | None = None, axes: Any = None
) -> list[Axes]:
    """Plot the measured output, the model's free-running output and their difference. Returns the axes.

    `fit` is a fitted identifier or a graph, and `initial` is as for `predict`; the error in the title leaves
    those samples out. There is a panel for each output of each record, and complex signals show their
    amplitudes. `level` shades the fit's `output_band`, which is that of a run from rest.
    """
    model = model_of(fit)
    records, starts = read_for(model, u, y, "plot_output", initial)
    records.require_samples(1, "plot_output")
    records = without_carrier(fit, records)
    if level is not None and (initial is not None or records.is_complex or not hasattr(fit, "output_band")):
        raise ValueError("level needs a fit that has output_band, real signals and a start from rest (no initial)")
    terms = getattr(fit, "_slow_noise", 0.0), lead_of(fit)
    runs = [simulate(model, record.u.T, start, *terms) for record, start in zip(records, starts, strict=True)]
    bands = [None if level is None else fit.output_band(record.u.T, level) for record in records]
    made, time = panels(len(records) * len(model.outputs), axes, stacked=True), clock(model.sample_rate)
    for index, panel in enumerate(made):
        number, channel = divmod(index, len(model.outputs))
        measured, simulated = records[number].y[channel], _column(runs[number], channel)
        error = measured - simulated
        signals = {"measured": (measured, "0.6"), "simulated": (simulated, "C0"), "error": (error, "C3")}
        drawn: list[Any] = [
            trace(panel, np.abs(signal) if is_complex(error) else signal, time, label=name, color=colour)
            for name, (signal, colour) in signals.items()
        ]
        if level is not None and (band := bands[number]):
            (at, lower, _), upper = extremes(_column(band.lower, channel)), extremes(_column(band.upper, channel))[2]
            drawn.append(panel.fill_between(time(at), lower, upper, alpha=0.25, label=f"{100 * level:g} % band"))
        scored = error if (start := starts[number]) is None else error[len(start) :]
        record, output = f"record {number}: " * (len(records) > 1), model.outputs[channel]
        name_panel(
            panel, title=f"{record}RMS error {rms(scored):.3g}", y=f"|{output}|" if is_complex(error) else output
        )
        legend(panel, drawn if index == 0 else [], outside=True)
    name_panel(made[-1], x=time_label(model.sample_rate))
    return made


def _column(outputs: Array, channel: int) -> Array:
    return outputs if outputs.ndim == 1 else outputs[:, channel]
