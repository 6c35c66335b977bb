"""Follow a dead time from one whole number of samples to another.

A plan holds the whole samples of a `Process`'s dead time as a fixed delay. A fit on that plan is exact while the dead
time stays within a sample of where it began. Beyond that it only points the way, so it is planned again where it ended.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ...blocks import Process
from ...blocks.arrays import Array
from ...graphs import Graph
from ...graphs.derivatives.parameters import Parameter
from ..core.least_squares import Solution, minimise
from ..core.objective import Objective

Fit = tuple[Objective, Solution]
Minimiser = Callable[[Objective, Array], Solution]

_MOST_PLANS = 100
_PROGRESS = 1e-6
"""A plan that lowers the cost by less than this share is the last."""


def _delays(graph: Graph) -> list[int]:
    return [block.states for block in graph.blocks.values() if isinstance(block, Process)]


def _is_dead_time(objective: Objective, parameter: Parameter) -> bool:
    return parameter.name == "dead_time" and isinstance(objective.graph[parameter.path], Process)


def is_stale(objective: Objective, values: Array) -> bool:
    """Whether these values need other delays than the objective's, or hold a dead time that is cut off at 0."""
    if not (planned := _delays(objective.graph)):
        return False
    below_zero = any(
        _is_dead_time(objective, it) and value < 0 for it, value in zip(objective.parameters, values, strict=False)
    )
    return below_zero or _delays(objective.graph_at(values)) != planned


def _planned_again(old: Objective, values: Array) -> Objective:
    graph = old.graph_at(values)
    moved = [
        it._replace(value=max(value, 0.0) if _is_dead_time(old, it) else value)
        for it, value in zip(old.parameters, values.tolist(), strict=False)
    ]
    objective = Objective(graph, moved, old.records, old.whiteners, "recursive" if old.model.states else "rest")
    longest = min(old.records.lengths) // 2
    objective.skip = min(objective.model.memory(), longest) if old.model.states else old.skip
    return objective


def with_dead_times_followed(objective: Objective, solution: Solution, minimised: Minimiser) -> Fit:
    """The fit, continued until no leap of a dead time helps and its objective runs the very graph that it has found."""
    objective, solution = _followed(objective, solution, minimised)
    for _ in range(_MOST_PLANS):
        leaps = [(leap.cost(leap.start()), leap) for leap in _leaps(objective, solution.values)]
        cost, best = min(leaps, key=lambda pair: np.nan_to_num(pair[0], nan=np.inf), default=(np.inf, objective))
        if not cost < solution.cost:
            break
        best, found = _followed(best, minimised(best, best.start()), minimised)
        if not found.cost < (1 - _PROGRESS) * solution.cost:
            break
        objective, solution = best, found._replace(iterations=solution.iterations + found.iterations)
    return objective, solution


def leaps_from(samples: float, longest: int) -> Array:
    """A dead time moved by ±⅛, ±¼, ±½, … samples, up to the longest leap. A fast input leaves a dip in each sample."""
    return np.unique((samples + np.outer([-1, 1], 2.0 ** np.arange(-3, longest.bit_length()))).clip(0))


def _leaps(objective: Objective, values: Array) -> Iterator[Objective]:
    longest = min(objective.records.lengths) // 2
    for index, parameter in enumerate(objective.parameters):
        if _is_dead_time(objective, parameter) and not objective.model.states:
            period = objective.graph[parameter.path].seconds_per_sample
            for samples in leaps_from(values[index] / period, longest):
                yield _planned_again(objective, np.where(np.arange(len(values)) == index, samples * period, values))


def _followed(objective: Objective, solution: Solution, minimised: Minimiser) -> Fit:
    plans, is_falling = 0, True
    while is_stale(objective, solution.values):
        objective, before = _planned_again(objective, solution.values), solution
        start = objective.start()
        if is_falling and (plans := plans + 1) < _MOST_PLANS:
            solution = minimised(objective, start)
            is_falling = plans == 1 or solution.cost < (1 - _PROGRESS) * before.cost
        else:  # only the starting states are left to fit
            room = np.where(np.arange(len(start)) < len(objective.parameters), 0, np.inf)
            solution = minimise(objective, start, 10, _PROGRESS, (start - room, start + room))
            solution = solution._replace(converged=before.converged and not is_falling, reason=before.reason)
        solution = solution._replace(iterations=before.iterations + solution.iterations)
    return objective, solution
