"""Confidence bands by the delta method: estimate ± t·√(gᵀ·cov·g), with g the estimate's gradient."""

from typing import Any, NamedTuple

import numpy as np

from ...blocks import Block, Envelope, Rapp, Saleh
from ...blocks.arrays import Array, as_numbers, as_signal, is_complex, refuse_huge
from ...blocks.settings import one_of, real
from ...graphs.derivatives.sensitivity import Sensitivities
from ...graphs.run import read_inputs
from ..core.identifier import simulate
from ..core.lead import continued
from ..core.timestamps import on_grid
from .gradients import Linear, response_gradients, static_gradients
from .probes import input_tap, is_curve, is_filter
from .training import Training

_PARTS = ("magnitude", "phase", "real", "imag")
_POINTS = 201

_BESIDE_POLE = 1e-12
"""In cycles per sample, how far from a pole on the unit circle, such as an integrator's, its response is taken."""


class Band(NamedTuple):
    """An estimate at the points `x`, and the limits between which the truth probably lies at each."""

    x: Array
    estimate: Array
    lower: Array
    upper: Array


def curve_band(training: Training, name: str, x: Any, level: float, part: str | None) -> Band:
    """See `GraphFit.curve_band`."""
    block, part = training.model[name], one_of(part, "part", (None, *_PARTS))
    if not is_curve(block):
        raise _wrong_kind(training, name, "a static block with one input", is_curve)
    seen = training.tap(input_tap(training.model, name))
    points = np.linspace(*seen.extent, _POINTS) if x is None else as_signal(np.atleast_1d(as_numbers(x, "x")), "x")
    refuse_huge(points, "x")
    columns, own = _own(training, name)
    added = training.probed.columns.get(name, [])

    def gradients(at: Array) -> tuple[Array, Array]:
        y, rows, _ = static_gradients(block, own, at)
        return y, np.vstack([rows, training.probed.curve_gradients(name, at)]) if added else rows

    y, rows = gradients(points.astype(np.result_type(points, seen.samples)))
    if not np.isfinite(y).all():
        raise ValueError(f"block {name!r} is not finite at x = {points[np.argmin(np.isfinite(y))]:g}")
    if part == "phase" and isinstance(block, Envelope | Saleh | Rapp):  # the turn, which has a limit at 0
        near = np.where(points == 0, 1e-9 * seen.extent[1], points).astype(complex)
        y, rows = (side / near for side in gradients(near))
    part = ("magnitude" if is_complex(y) else "real") if part is None else part
    return _band(training, points, y, columns + added, rows, level, part)


def response_band(training: Training, name: str, frequencies: Any, level: float, part: str) -> Band:
    """See `GraphFit.response_band`."""
    block, rate = training.model[name], training.model.sample_rate or 1.0
    if not isinstance(block, Linear):
        raise _wrong_kind(training, name, "a linear block", is_filter)
    if frequencies is None:
        two_sided = is_complex(block.packed) or is_complex(training.tap(input_tap(training.model, name)).samples)  # type: ignore[union-attr]
        frequencies = np.linspace(-rate / 2 if two_sided else 0, rate / 2, _POINTS)
    points = as_signal(np.atleast_1d(as_numbers(frequencies, "frequencies")), "frequencies")
    if is_complex(points):
        raise ValueError("frequencies must be real, but are complex")
    columns, own = _own(training, name)
    with np.errstate(all="ignore"):
        at_points = block.frequency_response(points / rate)
        is_finite = np.isfinite(at_points).all(axis=tuple(range(1, at_points.ndim)))
        response, rows = response_gradients(block, own, points / rate + np.where(is_finite, 0, _BESIDE_POLE))
    return _band(training, points, response, columns, rows, level, part)


def output_band(training: Training, u: Any, level: float, lead: int = 0) -> Band:
    """See `GraphFit.output_band`."""
    quantile, estimate = _quantile(training, level), simulate(training.model, u, lead=lead)
    u, given = on_grid(u, training.model.sample_rate)
    inputs, samples = read_inputs(u, training.model.inputs, None)
    for signal in inputs:
        refuse_huge(signal, "u")
    inputs = [continued(signal, lead) for signal in inputs]
    model = Sensitivities(training.probed.graph, training.probed.parameters, "rest", any(map(is_complex, inputs)))
    widths: Array = np.zeros((samples + lead, len(model.columns)), estimate.dtype)
    for chunks in model.chunks(training.probed.values(), inputs, samples + lead):
        for width, (start, signal, columns, rows) in zip(widths.T, chunks, strict=True):
            span = slice(start, start + len(signal))
            width.real[span] = quantile * training.covariance.deviations(columns, rows.real)
            if is_complex(width):
                width.imag[span] = quantile * training.covariance.deviations(columns, rows.imag)
    widths = widths[lead:][given].reshape(estimate.shape)
    return Band(np.arange(samples)[given], estimate, estimate - widths, estimate + widths)


def _own(training: Training, name: str) -> tuple[list[int], list[Any]]:
    columns = [i for i, parameter in enumerate(training.parameters) if parameter.path == name]
    return columns, [training.parameters[i] for i in columns]


def _wrong_kind(training: Training, name: str, wanted: str, suits: Any) -> ValueError:
    suitable = [path for path, block in training.model.blocks.items() if suits(block)]
    block: Block = training.model[name]
    return ValueError(f"this band is for {wanted}, but {name!r} is a {type(block).__name__}; there are: {suitable}")


def _quantile(training: Training, level: float) -> float:
    from scipy.special import stdtrit

    probability = (1 + real(level, "level", above=0, below=1)) / 2
    return float(stdtrit(training.covariance.freedom, probability))


def _band(training: Training, x: Array, value: Array, columns: list[int], rows: Array, level: float, part: str) -> Band:
    """The band of one real part of `value`, whose derivatives by the parameters `columns` are `rows`."""
    one_of(part, "part", _PARTS)
    size, angle = np.abs(value), np.angle(value)
    estimate = {"magnitude": size, "phase": np.unwrap(angle, axis=0), "real": value.real, "imag": value.imag}[part]
    turned = rows * np.exp(-1j * angle) if part in ("magnitude", "phase") else rows
    along = (turned.real if part in ("magnitude", "real") else turned.imag).reshape(len(rows), value.size)
    width = _quantile(training, level) * training.covariance.deviations(columns, along).reshape(value.shape)
    if part == "phase":  # the angle that the error subtends, or any angle if it reaches the origin
        width = np.where(width < size, np.arcsin(np.minimum(width, size) / np.where(size, size, 1)), np.pi)
    lower = np.maximum(estimate - width, 0) if part == "magnitude" else estimate - width
    return Band(x, estimate, lower, estimate + width)
