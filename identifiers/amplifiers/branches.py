"""One flexible baseband graph, which serves as a predistorter and as a stand-in for an amplifier, and its fit.

    x = linear1(u),    y = linear2(Σ branch(x) + Σ f(x)·H(|x|²))

A branch is an envelope curve between two short filters. The products are for a supply that sags and a transistor
that heats: the gain follows the power's recent past, which no cascade describes.
"""

from collections.abc import Sequence

import numpy as np

from ...blocks import FIR, IIR, Delay, Envelope, IQImbalance, Offset, Product, Spline, Sum
from ...blocks.arrays import Array
from ...graphs import Graph, lnl
from ...graphs.derivatives.parameters import Parameter, select
from ..core.least_squares import minimise
from ..core.objective import Objective, Penalty
from ..core.records import Records
from ..core.whitening import Whitener
from ..curves.bases import roughness

_OUTER, _INNER, _ECHO = 6, 2, 26
"""How far the outer filters and those of a branch look ahead, and how far the first looks back."""

DELAY = 2 * _OUTER + 2 * _INNER

_SLOPES = 0, 0.5, 0.5j
"""Each branch starts by seeing x plus so much of its derivative. A real share moves it in time, and an imaginary
one tilts its spectrum."""

_INTERVALS = 8, 3, 3
_POLES = 0.7, 0.97
"""Where the filters of the power start: one for the supply, and one for heat."""

_SPREAD = 0.3
"""The prior's deviation for a parameter; for a filter's coefficient, over the square of its distance from the peak.
A response that decays so is smooth in frequency, and goes on outside the signal's band as it does inside."""

_LEAST_ERROR = 1e-6
"""No amplifier is known better than this mean squared error, so the prior is never weighed against less."""

_ROUNDS, _ITERATIONS, _TOLERANCE = 3, 8, 0.01

_WIRING = "conjugate", "real_part", "late"


def _centred(before: int, after: int, slope: complex = 0) -> FIR:
    """The first coefficient is not quite 0, which would be structure."""
    b = np.zeros(before + 1 + after, complex)
    b[0], b[before - 1 : before + 2] = 1e-9, [slope, 1, -slope]
    return FIR(b)


def _envelope(gain: float, intervals: int, reach: float) -> Envelope:
    return Envelope(Spline(np.linspace(0, reach, intervals + 1), np.full(intervals + 3, gain + 0j)), reach)


def transparent(reach: float) -> Graph:
    """The graph, set to pass signals of unit power and amplitudes up to `reach` as they are, `DELAY` samples late."""
    graph, terms = Graph("u", {"y": "offset"}), []
    graph.add("image", IQImbalance(), "u").add("linear1", _centred(_OUTER, _ECHO), "image")
    for number, (slope, intervals) in enumerate(zip(_SLOPES, _INTERVALS, strict=True), 1):
        curve = _envelope(not slope, intervals, reach)
        terms.append(f"branch{number}")
        graph.add(terms[-1], lnl(_centred(_INNER, _INNER, slope), curve, _centred(_INNER, _INNER)), "linear1")
    graph.add("real_part", IQImbalance(1), "linear1").add("conjugate", Sum("+-"), "real_part", "linear1")
    graph.add("power", Product(), "linear1", "conjugate").add("late", Delay(2 * _INNER), "linear1")
    for number, pole in enumerate(_POLES, 1):
        memory, static = f"memory{number}", f"static{number}"
        graph.add(memory, IIR((1 - pole) * _centred(2 * _INNER, 1).coefficients, [1, -pole]), "power")
        terms.append(f"product{number}")
        graph.add(static, _envelope(0, 2, reach), "late").add(terms[-1], Product(), memory, static)
    graph.add("sum", Sum("+" * len(terms)), *terms).add("linear2", _centred(_OUTER, _OUTER), "sum")
    return graph.add("offset", Offset(0j), "linear2")


def fitted(graph: Graph, prefix: str, records: Records, weights: Sequence[float], skip: int) -> Graph:
    """A graph that holds a `transparent` one at `prefix`, with that fitted to the outputs under these weights."""
    own = [path for path in graph.blocks if path.startswith(prefix) and path.removeprefix(prefix) not in _WIRING]
    parameters = [p for p in select(graph) if p.path in own and not (p.name == "a" and p.imaginary)]
    objective = Objective(graph, parameters, records, [Whitener.white(1 / weight) for weight in weights])
    objective.skip, precision = skip, _precision(graph, parameters)
    values = start = objective.start()
    for _ in range(_ROUNDS):
        error = max(objective.output_errors(values)[0] ** 2, _LEAST_ERROR)
        objective.penalty = Penalty(error * precision, start)
        values = minimise(objective, values, _ITERATIONS, _TOLERANCE, damping=1e-4, scaled=True).values
    return objective.graph_at(values)


def _precision(graph: Graph, parameters: list[Parameter]) -> Array:
    """The inverse covariance of the prior: filters decay from their peaks, and curves bend little."""
    precision = np.eye(len(parameters))
    for i, p in enumerate(parameters):
        if isinstance(block := graph[p.path], FIR):
            precision[i, i] = (1 + abs(p.position[0] - np.argmax(np.abs(block.coefficients)))) ** 4
        elif isinstance(block, Envelope) and isinstance(block.curve, Spline):
            own = [j for j, other in enumerate(parameters) if (other.path, other.imaginary) == (p.path, p.imaginary)]
            precision[i, own] += roughness(block.curve)[p.position[0]] / _SPREAD**2
    return precision / _SPREAD**2
