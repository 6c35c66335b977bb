"""How one block's curve or frequency response changes with its free parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...blocks import FIR, IIR, Gain, Process, StateSpace
from ...blocks.arrays import Array, is_complex
from ...blocks.linear.response import Rational, unit_circle
from ...blocks.memoryless import Memoryless
from ...graphs.derivatives.parameters import Parameter

Linear = Rational | StateSpace | Process


def _directions(parameters: Sequence[Parameter], rows: Array) -> Array:
    if not any(parameter.imaginary for parameter in parameters):
        return rows
    return np.asarray((rows.T * [1j if parameter.imaginary else 1 for parameter in parameters]).T)


def static_gradients(block: Memoryless, parameters: Sequence[Parameter], *inputs: Array) -> tuple[Array, Array, Array]:
    """y; ∂y/∂p, a row for each parameter; and ∂y/∂x, a row for each input and then, if complex, its conjugate."""
    y = block(*inputs)
    signals = tuple(np.array(x, np.result_type(y, *inputs)) for x in inputs)
    dp, dx = block.run_partials(block.packed, signals, len(block.parameter_values()))
    rows = _directions(parameters, dp[[parameter.place for parameter in parameters]])
    return y, rows if is_complex(y) else rows.real, dx


def response_gradients(block: Linear, parameters: Sequence[Parameter], cycles: Array) -> tuple[Array, Array]:
    """H, and ∂H/∂p with a row for each parameter, at frequencies in cycles per sample."""
    z = unit_circle(cycles, 1.0)
    response = block.frequency_response(cycles)
    if isinstance(block, StateSpace):
        rows = _of_state_space(block, parameters, z)
    elif isinstance(block, IIR):
        rows = _of_sections(block, parameters, z)
    elif isinstance(block, FIR | Gain):
        rows = [z ** -sum(parameter.position) for parameter in parameters]
    else:
        rows = [_by_difference(block, parameter, cycles) for parameter in parameters]
    return response, _directions(parameters, np.reshape(rows, (len(parameters), *response.shape)))


def _of_sections(block: IIR, parameters: Sequence[Parameter], z: Array) -> list[Array]:
    numerators, denominators = (
        np.array([np.polyval(row[::-1], 1 / z) for row in np.atleast_2d(side)]) for side in (block.b, block.a)
    )
    sections = numerators / denominators
    others = np.array([np.delete(sections, i, axis=0).prod(axis=0) for i in range(len(sections))])
    slopes = {"b": others / denominators, "a": -others * sections / denominators}
    return [slopes[p.name][sum(p.position[:-1])] * z ** -p.position[-1] for p in parameters]


def _of_state_space(block: StateSpace, parameters: Sequence[Parameter], z: Array) -> list[Array]:
    resolvent = np.linalg.inv(z[:, np.newaxis, np.newaxis] * np.eye(len(block.A)) - block.A)
    to_output, from_input = block.C @ resolvent, resolvent @ block.B
    outputs, inputs = (np.broadcast_to(np.eye(ports), (len(z), ports, ports)) for ports in block.D.shape)
    sides = {"A": (to_output, from_input), "B": (to_output, inputs), "C": (outputs, from_input), "D": (outputs, inputs)}
    return [
        sides[p.name][0][:, :, p.position[0], np.newaxis] * sides[p.name][1][:, np.newaxis, p.position[1]]
        for p in parameters
    ]


def _by_difference(block: Any, parameter: Parameter, cycles: Array) -> Array:
    value = block.named_parameters()[parameter.name]
    nudge = np.zeros(value.shape)
    nudge[parameter.position] = step = 6e-6 * (abs(value[parameter.position]) or 1e-3)
    above, below = (block.with_parameters({parameter.name: value + move}) for move in (nudge, -nudge))
    return np.asarray((above.frequency_response(cycles) - below.frequency_response(cycles)) / (2 * step))
