"""Spectra, and an amplifier's amplitude and phase against its drive."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...blocks.arrays import Array, is_complex, rms
from ...blocks.settings import real
from ..amplifiers.measures import baseband, spectrum
from ..analysis.free_run import model_of, read_for
from ..core.carrier import strongest_lag, without_carrier
from ..core.identifier import simulate
from ..core.lead import lead_of
from ..core.regressors import moved
from .panels import Axes, frequency_label, legend, name_panel, panels

_BINS, _POINTS = 1024, 4000

_FAINT = 0.05
"""Below this share of the largest amplitude, a sample's phase is mostly noise and memory, and is not drawn."""


def plot_spectrum(signals: Any, *, sample_rate: float | None = None, axes: Any = None) -> Axes:
    """Plot the power spectra of a signal, or of a run or other mapping of names to signals. Returns the axes.

    The levels are in dB from the first signal's peak. Negative frequencies are shown if any signal is complex.
    """
    named = signals if isinstance(signals, Mapping) else {"signal": signals}
    if not named:
        raise ValueError("there are no signals to plot")
    rate = getattr(signals, "sample_rate", None) if sample_rate is None else real(sample_rate, "sample_rate", above=0)
    checked = {
        str(name): baseband(signal, f"signals[{name!r}]" if named is signals else "signals")
        for name, signal in named.items()
    }
    (panel,) = panels(1, axes, stacked=True)
    _spectra(panel, checked, rate)
    return panel


def _spectra(panel: Axes, signals: Mapping[str, Array], rate: float | None) -> None:
    size, lines, peak = max(map(rms, signals.values())), [], 0.0
    for name, signal in signals.items():
        frequencies, power = spectrum(signal / size, _BINS)
        peak, shown = peak or power.max(), (frequencies >= 0) | any(map(is_complex, signals.values()))
        levels = 10 * np.log10(np.maximum(power / peak, 1e-20))
        lines += panel.plot(frequencies[shown] * (rate or 1.0), levels[shown], linewidth=0.9, label=name)
    panel.margins(x=0)
    legend(panel, lines if len(lines) > 1 else [])
    name_panel(panel, x=frequency_label(rate), y="power (dB)")


def plot_amplifier(fit: Any, u: Any, y: Any, *, axes: Any = None) -> list[Axes]:
    """Plot a capture beside a fit's or a graph's free run: AM/AM, AM/PM and the spectra. Returns the three axes.

    Each output is drawn against the input at the lag where the two are most alike, so memory shows as scatter.
    """
    model = model_of(fit)
    records, _ = read_for(model, u, y, "plot_amplifier")
    if len(records) > 1 or records.has_several_channels:
        raise ValueError("plot_amplifier takes one record of one input and one output")
    records.require_substance("plot_amplifier")
    ((u, y),) = without_carrier(fit, records).pairs()
    simulated = simulate(model, baseband(u, "u"), lead=lead_of(fit))
    outputs = {"measured": baseband(np.where(np.isnan(y), simulated, y), "y"), "simulated": simulated}
    drive, (amplitude, phase, power) = moved(u, strongest_lag(u, y)), panels(3, axes)
    drawn = np.flatnonzero(~np.isnan(y) & (np.abs(drive) >= _FAINT * np.abs(drive).max()))
    drawn = drawn[:: len(drawn) // _POINTS + 1]
    x, turn = drive[drawn], np.angle(np.vdot(drive[drawn], y[drawn]))
    for name, output in outputs.items():
        style: dict[str, Any] = {"marker": ".", "markersize": 2, "linestyle": "", "alpha": 0.5, "label": name}
        amplitude.plot(np.abs(x), np.abs(output[drawn]), **style)
        phase.plot(np.abs(x), np.degrees(turn + np.angle(output[drawn] * x.conj() * np.exp(-1j * turn))), **style)
    legend(amplitude, amplitude.lines[-2:])
    name_panel(amplitude, title="AM/AM", x="input amplitude", y="output amplitude")
    name_panel(phase, title="AM/PM", x="input amplitude", y="phase (degrees)")
    _spectra(power, outputs | {"error": outputs["measured"] - simulated}, model.sample_rate)
    return [amplitude, phase, power]
