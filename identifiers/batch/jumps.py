"""Curves with jumps, such as relays and quantisers, or with long tails, as straight pieces.

A spline can only round a jump, and its knots are too few for the sparse samples of a tail. So the curve is traced on
many knots, those that the records do not support are dropped, the rest are moved freely, and each steep piece is
narrowed to the gap between two samples.
"""

import numpy as np

from ...blocks import PiecewiseLinear
from ...blocks.arrays import Array
from ..curves.bases import has_long_tails
from ..curves.jumps import rounds_a_jump, steep_pieces
from ..curves.knots import fine_knots, supported
from .workbench import Candidate, Workbench

_MOST_KNOTS, _SAMPLES_PER_KNOT, _ROUNDS = 160, 12, 4

_TRIED_GAPS = 16


def traced(bench: Workbench, smooth: Candidate, path: str, x: Array) -> Candidate | None:
    """The candidate with straight pieces in place of its curve, whose input is x; None if a spline will do."""
    knots, is_sparse = fine_knots(x, min(_MOST_KNOTS, bench.count // _SAMPLES_PER_KNOT)), has_long_tails(x)
    if len(knots) < 5 or not (is_sparse or rounds_a_jump(smooth.graph[path], knots[1:-1])):
        return None
    best = _pruned(bench, smooth.changed({path: PiecewiseLinear(knots, smooth.graph[path](knots))}), path)
    if not (is_sparse or steep_pieces(best.graph[path])):
        return None
    best = bench.fit(best, 10, 0.2)
    for _ in range(_ROUNDS):
        trial = bench.fit(_pruned(bench, _sharpened(bench, best, path), path), 10, 0.2)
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


def _sharpened(bench: Workbench, candidate: Candidate, path: str) -> Candidate:
    """The candidate with each jump narrowed to the best gap between two samples, wherever that lowers the error."""
    x = np.unique(bench.inputs(candidate)[path])
    for first, last in reversed(steep_pieces(candidate.graph[path])):
        curve = candidate.graph[path]
        knots, values = (np.delete(side, np.arange(first + 1, last)) for side in (curve.knots, curve.values))
        low, high = np.searchsorted(x, knots[first : first + 2])
        near = x[max(low - 3, 0) : high + 3]
        near = near[(near > knots[first - 1]) & (near < knots[first + 2])]
        if len(near) < 2:
            continue
        shorter = candidate.changed({path: PiecewiseLinear(knots, values)})
        objective, start = bench.objective(shorter)
        own = [i for i, it in enumerate(objective.parameters) if (it.path, it.name) == (path, "knots")]
        while True:
            gaps = np.unique(np.linspace(0, len(near) - 2, _TRIED_GAPS).astype(int))
            trials = np.tile(start, (len(gaps), 1))
            trials[:, own[first - 1 : first + 1]] = near[gaps[:, np.newaxis] + [0, 1]]
            costs = [objective.cost(trial) for trial in trials]
            best = int(np.argmin(costs))
            if len(gaps) == len(near) - 1:
                break
            near = near[gaps[max(best - 1, 0)] : gaps[min(best + 1, len(gaps) - 1)] + 2]
        candidate = bench.best(candidate, bench.concluded(shorter, objective, trials[best], costs[best]))
    return candidate
