"""Lower a cascade's output error, in turns of Levenberg-Marquardt and of estimating its curves again."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from ...blocks import Curve, Offset, PiecewiseLinear
from ...graphs import series
from ...graphs.parameters import select
from ..fitting.least_squares import minimise
from ..fitting.objective import Objective
from ..fitting.whitening import Whitener
from ..records import Record, Records
from .broken_line import BrokenLine, are_bunched, broken_line
from .cells import squared_errors
from .chains import Chain, Run
from .condensing import Points
from .continuation import continued
from .lag_vectors import SAMPLED, LagVectors

Regress = Callable[[str, Points], Curve]
"""Estimates the curve of this name from points."""

_ROUNDS = 6
_CAP = 5
"""In standard deviations of the bulk of the errors."""


class Scored(NamedTuple):
    """A chain and the Bayesian criterion of its output error."""

    criterion: float
    chain: Chain


def _criterion(cost: float, samples: int, *blocks: Any) -> float:
    free = [values for it in blocks for name, values in it.named_parameters().items() if name not in it.held]
    return float(samples * np.log(cost / samples + 1e-14) + sum(map(np.size, free)) * np.log(samples))


def _is_broken(chain: Chain) -> bool:
    return any(isinstance(block, BrokenLine) for block in chain.values())


def polished(chain: Chain, lags: LagVectors, iterations: int = 60) -> Scored:
    """The chain after Levenberg-Marquardt on its output error.

    On a long record it must already fit a sample. A smooth chain then needs one full step, unless that gains
    more than the sample's noise explains.
    """
    graph = series(**chain, offset=Offset(Run(chain, lags.sample()).errors.mean()))
    parameters, count = select(graph, None, ()), len(lags)
    records = Records([Record(lags.u[np.newaxis], lags.y[np.newaxis])])
    objective = Objective(graph, parameters, records, [Whitener.white(1.0)], "rest")
    tolerance, damping = min(0.05 / count, 1e-4), 1e-3
    if _is_broken(chain):
        tolerance = 1 / count
    elif lags.is_long:
        tolerance, damping = 5 * len(parameters) / SAMPLED, 1e-4
    solution = minimise(objective, objective.start(), iterations, tolerance, damping=damping, floor=1e-20 * count)
    graph = objective.graph_at(solution.values)
    chain = {name: graph[name] for name in chain}
    return Scored(_criterion(solution.cost, count, *chain.values()), chain)


def _trials(run: Run, regress: Regress, formless: Collection[str]) -> list[Chain]:
    """The chain with every curve estimated anew; and with one changed to broken or to smooth, if that may pay."""
    renewed, changed, samples = dict(run.chain), [], len(run.lags)
    for name, x, w in run.partial_residuals():
        is_broken = isinstance(run.chain[name], BrokenLine)
        knots = run.chain[name].knots if is_broken else np.empty(0)
        points = Points(x, w, knots)
        renewed[name] = smooth = regress(name, points)
        if name in formless and not isinstance(smooth, PiecewiseLinear):
            line = broken_line(points.cells, knots)
            renewed[name], other = (line, smooth) if is_broken else (smooth, line)
            errors, others = (squared_errors(points.cells, it) for it in (renewed[name], other))
            is_better = _criterion(others.sum(), samples, other) < _criterion(errors.sum(), samples, renewed[name])
            if is_better or (not (is_broken or run.lags.is_long) and are_bunched(points.cells, errors)):
                changed.append(run.chain | {name: other})
    return [renewed, *changed]


def _gains_widely(chain: Chain, run: Run) -> bool:
    """Whether the chain also beats that of the run when no error counts for much. Free knots can chase outliers."""
    old, new = (np.abs(errors - np.median(errors)) for errors in (run.errors, Run(chain, run.lags).errors))
    costs = [np.sum(np.minimum(sizes, _CAP * np.quantile(old, 0.68)) ** 2) for sizes in (old, new)]
    return _criterion(costs[1], len(new), *chain.values()) < _criterion(costs[0], len(old), *run.chain.values())


def _in_rounds(chain: Chain, lags: LagVectors, regress: Regress, formless: Collection[str]) -> Chain:
    for _ in range(_ROUNDS):
        run = Run(chain, lags)
        before = _criterion(run.errors.var() * len(lags), len(lags), *chain.values())
        trials = [polished(trial, lags) for trial in _trials(run, regress, formless)]
        sound = [it for it in trials if _is_broken(chain) or not _is_broken(it.chain) or _gains_widely(it.chain, run)]
        after, best = min(sound, key=lambda it: it.criterion)
        if after < before:
            chain = best
        if before - after < 0.05 * len(lags):
            break
    return chain


def refined(chain: Chain, lags: LagVectors, regress: Regress, formless: Collection[str]) -> Chain:
    """The best chain that the turns reach. The `formless` curves may become broken lines."""
    sample = lags.sample()
    chain = _in_rounds(polished(chain, sample).chain, sample, regress, formless)
    if lags.is_long:
        better = _in_rounds(chain, lags, regress, formless)
        chain = polished(chain, lags).chain if better is chain else better
    run = Run(chain, sample)
    return chain | {name: continued(chain[name], run.input_of(name)) for name in formless}
