"""The residual tests of a validation."""

from typing import Any

import numpy as np

from ...blocks.arrays import Array, is_complex
from ..analysis.score_tests import OutputTests, stated
from ..analysis.validation import Validation, validate
from .panels import Axes, clock, legend, name_panel, panels

_LAGS = 40
_BINS = 20

_STRICTER = 0.01
"""A distant peak widens the plot only at this share of the rate of false alarms."""


def plot_residuals(fit: Any, u: Any = None, y: Any = None, initial: Any = None, *, axes: Any = None) -> list[Axes]:
    """Plot the tests of `validate`, in a row of three panels for each output. Returns the axes.

    The panels show the residual's autocorrelation, its correlation with each input once both are whitened, and
    its mean against the prediction. The titles give the tests' p-values, and grey marks what chance gives at
    each point. Complex signals show magnitudes.

    `fit` is the result of `validate`, or else the arguments are the first four of `validate`.
    """
    if isinstance(fit, Validation) != (u is None and y is None and initial is None):
        raise ValueError("plot_residuals takes either the result of validate alone, or a fit with u and y")
    result = fit if isinstance(fit, Validation) else validate(fit, u, y, initial)
    made = panels(3 * len(result.outputs), axes, columns=3)
    for row, (name, tests) in enumerate(result.outputs.items()):
        own, cross, curve = made[3 * row : 3 * row + 3]
        limit = _limit(result.false_alarm, tests.residual.parts)
        _autocorrelation(own, tests, limit, result.sample_rate)
        _cross_correlation(cross, tests, limit, result)
        _mean_by_prediction(curve, tests, limit)
        of = f" of {name}" * (len(result.outputs) > 1)
        name_panel(own, title=f"whiteness{of}: {stated(tests.whiteness)}")
        name_panel(cross, title=f"linear dependence: {stated(min(tests.linear_parts()))}")
        name_panel(curve, title=f"nonlinear dependence: {stated(tests.nonlinearity.p_value)}")
    return made


def _limit(false_alarm: float, parts: int) -> float:
    """The magnitude that a real or a complex standard normal number exceeds with this probability."""
    from scipy.special import chdtri

    return float(np.sqrt(chdtri(parts, false_alarm) / parts))


def _against_chance(panel: Axes, x: Array, values: Array, limit: Array | float, **style: Any) -> Any:
    upper = np.broadcast_to(limit, x.shape)
    if not panel.collections:
        panel.fill_between(x, 0 if is_complex(values) else -upper, upper, color="0.85", lw=0, zorder=0)
    return panel.plot(x, np.abs(values) if is_complex(values) else values, ".-", lw=0.7, **style)[0]


def _lag_label(sample_rate: float | None) -> str:
    return "lag (s)" if sample_rate else "lag (samples)"


def _autocorrelation(panel: Axes, tests: OutputTests, limit: float, sample_rate: float | None) -> None:
    lags = max(min(_LAGS, tests.residual.count // 4), 2)
    correlations, variances = tests.residual.autocorrelation(lags)
    _against_chance(panel, clock(sample_rate)(np.arange(1, lags + 1)), correlations, limit * np.sqrt(variances))
    name_panel(panel, x=_lag_label(sample_rate), y="autocorrelation")


def _cross_correlation(panel: Axes, tests: OutputTests, limit: float, result: Validation) -> None:
    """Over the first lags, or on past the strongest correlation if that stands out of them all."""
    residual, unit = tests.residual, tests.residual.count**-0.5
    scores = residual.cross_correlations(residual.white)
    strongest = np.abs(scores).max(axis=0)
    stands_out = strongest.max() > _limit(_STRICTER * result.false_alarm / np.size(scores), residual.parts)
    lags = np.arange(min(_LAGS + int(strongest.argmax()) * stands_out, residual.lags))
    lines = [
        _against_chance(panel, clock(result.sample_rate)(lags), unit * score[lags], unit * limit, label=name)
        for name, score in zip(result.inputs, scores, strict=True)
    ]
    legend(panel, lines if len(lines) > 1 else [])
    name_panel(panel, x=_lag_label(result.sample_rate), y="correlation with the input")


def _mean_by_prediction(panel: Axes, tests: OutputTests, limit: float) -> None:
    """A complex residual is turned to the prediction's phase, so that AM/AM and AM/PM errors do not average out."""
    error, predicted = tests.residual.unit * np.concatenate(tests.residual.centred), tests.residual.predicted
    if is_complex(predicted):
        error, predicted = error * np.exp(-1j * np.angle(predicted)), np.abs(predicted)
    known = np.flatnonzero(~np.isnan(error))
    bins = np.array_split(known[np.argsort(predicted[known], kind="stable")], min(_BINS, len(known) // 5))
    x, means = (np.array([signal[chosen].mean() for chosen in bins]) for signal in (predicted, error))
    _against_chance(panel, x, means, limit * error[known].std() / np.sqrt(len(bins[0])))
    name_panel(
        panel, x="predicted amplitude" if is_complex(tests.residual.predicted) else "prediction", y="mean residual"
    )
