"""Trace a candidate's curve as straight pieces, for the jumps that a spline rounds and the tails that it misses.

The curve is traced on many knots, those that the records do not support are dropped, the rest are moved freely, and
each steep piece is narrowed to the gap between two samples.
"""

import numpy as np

from ...blocks import PiecewiseLinear
from ...blocks.arrays import Array
from ..curves.bases import has_long_tails
from ..curves.jumps import BESIDE, best_gap, rounds_a_jump, steep_pieces
from ..curves.knots import fine_knots, supported
from .candidate import Candidate
from .workbench import Workbench

_ROUNDS = 4
"""Narrowing a jump moves the filters, which moves the samples beside it."""


def traced(bench: Workbench, smooth: Candidate, path: str, x: Array) -> Candidate | None:
    """The candidate with straight pieces in place of its curve, whose input is x; None if a spline will do."""
    knots, is_sparse = fine_knots(x, bench.count), has_long_tails(x)
    if len(knots[1:-1]) <= 2 or not (is_sparse or rounds_a_jump(smooth.graph[path], knots[1:-1])):
        return None
    best = _pruned(bench, smooth.changed({path: PiecewiseLinear(knots, smooth.graph[path](knots))}), path)
    if not (is_sparse or len(steep_pieces(best.graph[path]))):
        return None
    best = bench.fit(best, 10, 0.2)
    for _ in range(_ROUNDS):
        trial, samples = best, np.unique(bench.inputs(best)[path])
        for first, last in steep_pieces(best.graph[path])[::-1]:
            trial = bench.best(trial, _narrowed(bench, trial, path, first, last, samples))
        trial = bench.fit(_pruned(bench, trial, path), 10, 0.2)
        if bench.score(trial) > bench.score(best) - bench.criterion.parameter_cost:
            return bench.best(best, trial)
        best = trial
    return best


def _pruned(bench: Workbench, candidate: Candidate, path: str) -> Candidate:
    """The candidate with the best values at its knots, less each knot whose bend is worth less than it costs."""
    curve, others = candidate.graph[path], [other for other in candidate.graph.blocks if other != path]
    objective, values = bench.objective(candidate, [*others, f"{path}.knots"])
    equations = objective.linearised(values).projected(np.eye(len(values), len(curve.knots)))
    if not np.isfinite(equations.gram.sum() + equations.energy) or not equations.gram.any():
        return candidate
    equations.energy += curve.values @ (2 * equations.moment + equations.gram @ curve.values)
    equations.moment += equations.gram @ curve.values  # now they are for the values, and not for a step from them
    return candidate.changed(
        {path: PiecewiseLinear(*supported(equations, curve.knots, 2 * bench.criterion.parameter_cost))}
    )


def _narrowed(bench: Workbench, candidate: Candidate, path: str, first: int, last: int, x: Array) -> Candidate:
    """The candidate with a jump in place of the pieces between these knots. Its curve's input takes the values x."""
    curve = candidate.graph[path]
    knots, values = (np.delete(side, np.arange(first + 1, last)) for side in (curve.knots, curve.values))
    low, high = np.searchsorted(x, knots[first : first + 2])
    near = x[max(low - BESIDE, 0) : high + BESIDE]
    if len(near := near[(near > knots[first - 1]) & (near < knots[first + 2])]) < 2:
        return candidate
    candidate = candidate.changed({path: PiecewiseLinear(knots, values)})
    objective, unknowns = bench.objective(candidate)
    own = [i for i, it in enumerate(objective.parameters) if (it.path, it.name) == (path, "knots")]

    def cost(gap: Array) -> float:
        unknowns[own[first - 1 : first + 1]] = gap
        return objective.cost(unknowns)

    return bench.concluded(candidate, objective, unknowns, cost(best_gap(near, cost)))
