"""Estimate the state in which a record starts from its first outputs."""

from typing import Any

import numpy as np

from ...blocks.arrays import LARGEST, Array, rms
from ...graphs import Graph
from ...graphs.run import read_inputs, read_signals
from .least_squares import minimise
from .objective import Objective, Penalty
from .records import Record, Records, narrowed
from .whitening import Whitener

_SIZING_SAMPLES = 4096


def estimated_state(model: Graph, u: Any, initial: Any) -> dict[str, Array]:
    """The starting state that minimises Σ|y − ŷ|²/σ² + Σ|state − rest|²/size².

    Each state's size is that of its signal, so states that `initial` says little about stay near rest.
    The noise level σ is taken from the fit, pass by pass.
    """
    inputs, samples = read_inputs(u, model.inputs, None)
    y = np.array(read_signals(narrowed(initial), model.outputs, "initial output", gaps=True))
    count = y.shape[1]
    if count > samples:
        raise ValueError(f"initial has {count} samples, but u has only {samples}; give the first few outputs")
    if np.isnan(y).all():
        return {}
    records = Records([Record(np.array([signal[:count] for signal in inputs]), y)], model.inputs, model.outputs)
    objective = Objective(model, [], records, [], "all", reach=count)
    values = rest = objective.start()
    if not len(rest):
        return {}
    sizes = objective.model.state_sizes([signal[: max(count, _SIZING_SAMPLES)] for signal in inputs])
    errors = [rms(error) for error in objective.residuals(rest)[0]]
    sizes[sizes < LARGEST**-2] = 0.0  # their squares would underflow
    sizes[sizes == 0] = sizes.max() or max(errors) or 1.0
    objective.penalty = Penalty(np.diag(sizes**-2), rest)
    levels = np.array([0.03 * error or 1.0 for error in errors])
    spare = max(1 - len(rest) / objective.counted(), 0.1)
    for _ in range(3):
        objective.whiteners = [Whitener.white(level) for level in levels]
        values = minimise(objective, values, iterations=30, tolerance=1e-6, damping=1e-6).values
        levels = np.maximum([rms(error) / np.sqrt(spare) for error in objective.residuals(values)[0]], 1e-4 * levels)
    return objective.starting_states(values)[0]
