"""Step responses."""

from contextlib import suppress
from typing import Any

import numpy as np

from ...blocks import Block
from ...blocks.arrays import Array, is_complex
from ...blocks.settings import constants, real, whole
from ...graphs import Graph
from ..analysis.free_run import longest_delay, model_of
from ..analysis.sweeps import operating_point
from .panels import Axes, clock, legend, name_panel, panels, time_label, trace

_LEAST_SAMPLES, _MOST_SAMPLES = 20, 2 * 10**7
_DECAYS, _GROWTHS = 6, 3
"""The time constants that are shown of the slowest stable pole, or of the fastest unstable one."""

_SETTLED = 0.01
_DOUBLINGS = 6
"""How often the view is doubled for a response that limits slow down, until its last quarter is `_SETTLED`."""


def plot_step(
    fit: Any,
    size: float = 1.0,
    *,
    at: Any = None,
    duration: float | None = None,
    truth: Graph | None = None,
    axes: Any = None,
) -> list[Axes]:
    """Plot the response to a step at time 0, with a panel for each output and input. Returns the axes.

    Args:
        fit: A fitted identifier, a graph or a block. Noise is left out, and complex outputs show their amplitudes.
        size: The height of the step.
        at: The inputs before the step, under which the model is in its steady state. The default is the operating
            point of a fitted model, and 0 for any other.
        duration: In seconds if there is a sample rate, and otherwise in samples. By default, until it has settled.
        truth: A graph to compare with, dashed.
        axes: One for each panel, output by output.
    """
    model, size = _as_graph(fit), real(size, "size")
    if not (model.inputs and model.outputs):
        raise ValueError(f"a step response needs inputs and outputs, but fit is {model!r}")
    levels = operating_point(model) if at is None else constants(at, "at", 1)
    if len(levels) != len(model.inputs):
        raise ValueError(f"at must give one value for each of the inputs {list(model.inputs)}, but got {at!r}")
    if truth is not None and (not isinstance(truth, Graph) or _ports(truth) != _ports(model)):
        raise ValueError(f"truth must be a graph with as many inputs and outputs as the model, but got {truth!r}")
    rate = model.sample_rate or 1.0
    if duration is None:
        responses = _until_settled(model, levels, size)
    else:
        samples = np.ceil(real(duration, "duration", above=0) * rate)
        responses = _responses(model, levels, size, whole(samples, "duration in samples", 1, _MOST_SAMPLES) + 1)
    lines: dict[str, tuple[Array, float, dict[str, Any]]] = {"model": (responses, rate, {})}
    if truth is not None:
        true_rate = truth.sample_rate or rate
        samples = min(round((responses.shape[-1] - 1) * true_rate / rate) + 1, _MOST_SAMPLES)
        true = _responses(model_of(truth).clocked(true_rate), levels, size, samples)
        lines["truth"] = (true, true_rate, {"color": "k", "linestyle": "--"})
    made = panels(responses[..., 0].size, axes, columns=len(model.inputs))
    for panel, (i, j) in zip(made, np.ndindex(responses.shape[:2]), strict=True):
        drawn = [trace(panel, y[i, j], clock(its), label=name, **style) for name, (y, its, style) in lines.items()]
        title = f"{model.inputs[j]} from {levels[j]:.4g} to {levels[j] + size:.4g}"
        name_panel(panel, title=title, x=time_label(model.sample_rate), y=model.outputs[i])
        legend(panel, drawn if len(drawn) > 1 else [])
    return made


def _ports(graph: Graph) -> tuple[int, int]:
    return len(graph.inputs), len(graph.outputs)


def _as_graph(fit: Any) -> Graph:
    if not isinstance(fit, Block):
        return model_of(fit)
    inputs = [f"u{i}" for i in range(fit.inputs)] if fit.inputs != 1 else ["u"]
    outputs = [f"y/{i}" for i in range(fit.outputs)] if fit.outputs != 1 else ["y"]
    return model_of(Graph(inputs, outputs, fit.clock_rate).add("y", fit, *inputs))


def _responses(model: Graph, levels: Array, size: float, samples: int) -> Array:
    """Outputs by inputs by samples."""
    state = model.steady_state(levels).state
    steps = [dict(zip(model.inputs, levels + step, strict=True)) for step in size * np.eye(len(levels))]
    runs = [model.simulate({name: np.full(samples, it) for name, it in step.items()}, state=state) for step in steps]
    responses = np.array([[run[output] for run in runs] for output in model.outputs])
    return np.abs(responses) if is_complex(responses) else responses


def _until_settled(model: Graph, levels: Array, size: float) -> Array:
    """Over the time that the linear model needs, and longer if the response does."""
    rates = np.empty(0)
    with suppress(ValueError):  # there is no linear model: too many states, or no slope
        rates = -np.log(np.maximum(np.abs(model.linearise(levels).poles()), 1e-3))
    lasting = np.abs(rates) < 1 / _MOST_SAMPLES
    memory, rates = longest_delay(model), rates[~lasting]
    is_unstable = (rates < 0).any()
    span = (_GROWTHS if is_unstable else _DECAYS) / np.abs(rates.min(initial=np.inf))
    samples = max(1.2 * memory + span, _LEAST_SAMPLES)
    for doublings in range(1 if is_unstable or lasting.any() else _DOUBLINGS):
        responses = _responses(model, levels, size, int(min(samples * 2**doublings, _MOST_SAMPLES)))
        last_quarter = responses[..., -responses.shape[-1] // 4 :]
        if (np.ptp(last_quarter, axis=-1) <= _SETTLED * np.ptp(responses, axis=-1)).all():
            break
    return responses
