"""Lower a cascade's output error, in rounds of Levenberg-Marquardt and of estimating its curves again."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from ....blocks import IIR, Curve, Offset, Polynomial, Spline
from ....graphs import series
from ....graphs.derivatives.parameters import select
from ...core.least_squares import minimise
from ...core.objective import Objective
from ...core.records import Record, Records
from ...core.whitening import Whitener
from ...curves.bases import polynomial_over
from .broken_line import BrokenLine, broken_line, errs_in_places
from .cells import COUNT, Points, X, Y, squared_errors
from .chains import Chain, ChainRun
from .lag_vectors import SAMPLED, LagVectors
from .taming import tamed

Regress = Callable[[str, Points], Curve]
"""Estimates the curve of this name from points."""

_ROUNDS = 8
_FEW_KNOTS = 6
"""A spline that fits with so few has no more parameters than a broken line would."""
_DEGREES = 1, 2, 3
_NEARLY = 0.02
"""The share of a curve's variance that a polynomial may miss, and still be tried in its place."""
_CAP = 5
"""In standard deviations of the bulk of the errors."""


class Scored(NamedTuple):
    """A chain and the Bayesian criterion of its output error."""

    criterion: float
    chain: Chain


def _criterion(cost: float, samples: int, *blocks: Any) -> float:
    free = [values for it in blocks for name, values in it.named_parameters().items() if name not in it.held]
    size = sum(map(np.size, free)) - sum(isinstance(it, Polynomial) for it in blocks) / 2  # a cubic is a spline too
    return float(samples * np.log(cost / samples + 1e-14) + size * np.log(samples))


def _scored(run: ChainRun) -> float:
    return _criterion(run.errors.var() * len(run.lags), len(run.lags), *run.chain.values())


def _misfit(curve: Curve, points: Points) -> float:
    return _criterion(squared_errors(points.cells, curve).sum(), len(points.x), curve)


def _polynomial(points: Points) -> Curve:
    """The best of low degree. Unlike the other forms, it goes on bending for a while beyond the points."""
    count, x, y = points.cells[:, [COUNT, X, Y]].T
    fits = (np.polynomial.polynomial.polyfit(x, y, degree, w=np.sqrt(count), full=True)[0] for degree in _DEGREES)
    curves = (polynomial_over(x, len(it) - 1).replace(coefficients=it) for it in fits)
    return min(curves, key=lambda curve: _misfit(curve, points))


def _is_broken(chain: Chain) -> bool:
    return any(isinstance(block, BrokenLine) for block in chain.values())


def _is_recursive(chain: Chain) -> bool:
    return any(isinstance(block, IIR) for block in chain.values())


def polished(chain: Chain, lags: LagVectors, iterations: int = 60) -> Scored:
    """The chain after Levenberg-Marquardt on its output error.

    On a long record it must already fit a sample. Smooth curves and FIR filters then need one full step, unless
    that gains more than the sample's noise explains.
    """
    graph = series(**chain, offset=Offset(ChainRun(chain, lags.sample).errors.mean()))
    parameters, count = select(graph, None, ()), len(lags)
    records = Records([Record(lags.u[np.newaxis], lags.y[np.newaxis])])
    objective = Objective(graph, parameters, records, [Whitener.white(1.0)], "rest")
    tolerance, damping = min(0.05 / count, 1e-4), 1e-3
    if _is_broken(chain):
        tolerance = 1 / count
    elif lags.is_long and not _is_recursive(chain):
        tolerance, damping = 5 * len(parameters) / SAMPLED, 1e-4
    solution = minimise(objective, objective.start(), iterations, tolerance, damping=damping, floor=1e-20 * count)
    graph = objective.graph_at(solution.values)
    chain = {name: graph[name] for name in chain}
    return Scored(_criterion(solution.cost, count, *chain.values()), chain)


def best_polished(chains: list[Chain], lags: LagVectors, iterations: int = 60) -> Chain:
    """The best of these chains, once each is polished."""
    return min((polished(chain, lags, iterations) for chain in chains), key=lambda it: it.criterion).chain


def _renewed(curve: Curve, name: str, points: Points, regress: Regress) -> Curve:
    """A curve whose form is open, estimated anew in the form that it has."""
    if isinstance(curve, BrokenLine):
        return broken_line(points.cells, points.knots)
    return _polynomial(points) if isinstance(curve, Polynomial) else regress(name, points)


def _other_forms(present: Curve, name: str, points: Points, regress: Regress, is_long: bool) -> Iterator[Curve]:
    """The broken line, the smooth curve and the polynomial, wherever one may beat the present curve."""
    others = []
    if isinstance(present, BrokenLine | Polynomial):
        others.append(regress(name, points))
    if isinstance(present, BrokenLine | Spline):
        others.append(_polynomial(points))
    if isinstance(present, Spline) and not is_long and errs_in_places(present, points.cells):
        yield broken_line(points.cells, points.knots)
    elif isinstance(present, Spline) and len(present.knots) > _FEW_KNOTS:
        others.append(broken_line(points.cells, points.knots))
    yield from (other for other in others if _misfit(other, points) < _misfit(present, points))


def _gains_widely(chain: Chain, run: ChainRun) -> bool:
    """Whether the chain beats the run's by more than chasing a few outliers, as free knots can.

    Either it cures most of many large errors, or it also wins when no error counts for much.
    """
    old, new = (np.abs(errors - np.median(errors)) for errors in (run.errors, ChainRun(chain, run.lags).errors))
    cap = _CAP * np.quantile(old, 0.68)
    if np.count_nonzero((old > cap) & (new < old / 2)) > 8 + np.count_nonzero(old > cap) / 2:
        return True
    before, after = (np.sum(np.minimum(sizes, cap) ** 2) for sizes in (old, new))
    return _criterion(after, len(new), *chain.values()) < _criterion(before, len(old), *run.chain.values())


def _next_round(run: ChainRun, enough: float, regress: Regress, formless: Collection[str]) -> Scored:
    """The chain with its curves estimated anew. Unless that brings the criterion below `enough`, other forms vie."""
    points = dict(run.partial_residuals())
    renewed = run.chain | {
        name: _renewed(run.chain[name], name, some, regress) if name in formless else regress(name, some)
        for name, some in points.items()
    }
    best = polished(renewed, run.lags)
    for name in formless if best.criterion > enough else ():
        for other in _other_forms(renewed[name], name, points[name], regress, run.lags.is_long):
            trial = polished(run.chain | {name: other}, run.lags)
            is_sound = _is_broken(run.chain) or not _is_broken(trial.chain) or _gains_widely(trial.chain, run)
            best = trial if is_sound and trial.criterion < best.criterion else best
    return best


def in_rounds(chain: Chain, lags: LagVectors, regress: Regress, formless: Collection[str]) -> Chain:
    """The chain, which is already polished, after as many rounds as gain much."""
    for _ in range(_ROUNDS):
        run = ChainRun(chain, lags)
        before = _scored(run)
        enough = before - 0.05 * len(lags)
        after, trial = _next_round(run, enough, regress, formless)
        chain = trial if after < before else chain
        if after > enough:
            break
    return chain


def _with_polynomial(chain: Chain, lags: LagVectors, regress: Regress, formless: Collection[str]) -> Chain:
    """The chain, or a better one whose first curve is a polynomial. A later curve can hide that it is one."""
    (name, *later), run = formless, ChainRun(chain, lags)
    points = Points(x := run.input_of(name), chain[name](x))
    trial = chain | {name: _polynomial(points)}
    if np.var(trial[name](x) - points.y) > _NEARLY * points.y.var():
        return chain

    def pinned(which: str, some: Points) -> Curve:
        return _polynomial(some) if which == name else regress(which, some)

    trial = in_rounds(polished(trial, lags).chain, lags, pinned, later)
    return trial if _scored(ChainRun(trial, lags)) < _scored(run) else chain


def refined(chain: Chain, lags: LagVectors, regress: Regress, formless: Collection[str]) -> Chain:
    """The best chain that the rounds reach, tamed. The `formless` curves may become broken lines or polynomials."""
    sample = lags.head(SAMPLED) if lags.is_long and _is_recursive(chain) else lags.sample  # stretches start unsettled
    chain = in_rounds(polished(chain, sample).chain, sample, regress, formless)
    if len(formless) > 1 and isinstance(next(iter(chain.values())), Spline | BrokenLine):
        chain = _with_polynomial(chain, sample, regress, formless)
    if not lags.is_long:
        return chain | _tamed_curves(chain, lags, formless)
    better = in_rounds(chain, lags, regress, formless)
    chain = polished(chain, lags).chain if better is chain else better
    is_tame = all(curve is chain[name] for name, curve in _tamed_curves(chain, sample, formless).items())
    return chain if is_tame else chain | _tamed_curves(chain, lags, formless)


def _tamed_curves(chain: Chain, lags: LagVectors, names: Collection[str]) -> Chain:
    run = ChainRun(chain, lags)
    return {name: tamed(chain[name], run.input_of(name)) for name in names}
