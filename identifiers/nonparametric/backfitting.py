"""Improve a cascade: estimate a curve again given the other blocks, or move all parameters together."""

from typing import Any

import numpy as np

from ...blocks import Curve, Offset
from ...blocks.arrays import Array
from ...graphs import series
from ...graphs.parameters import select
from ..fitting.least_squares import minimise
from ..fitting.objective import Objective
from ..fitting.whitening import Whitener
from ..normalisation import signed_gain
from ..records import Record, Records
from .lag_vectors import LagVectors

Chain = dict[str, Any]
"""Curves and filters in series, by name. A constant at the output is always implied."""

_FIRST_ROWS, _LAST_ITERATIONS = 2**16, 3


def through(block: Any, x: Array) -> Array:
    """A curve's or a filter's output."""
    from scipy.signal import lfilter

    if isinstance(block, Curve):
        return np.asarray(block(x))
    for b, a in block.factors():
        x = lfilter(b, a, x)
    return x


def signals(chain: Chain, u: Array) -> list[Array]:
    """The input, then each block's output."""
    found = [u]
    for block in chain.values():
        found.append(through(block, found[-1]))
    return found


def residuals(chain: Chain, lags: LagVectors) -> Array:
    """y less the chain's output, at each row."""
    return np.asarray((lags.y - signals(chain, lags.u)[-1])[lags.rows])


def partial_residuals(chain: Chain, name: str, lags: LagVectors) -> tuple[Array, Array]:
    """Points (x, w) whose regression improves the named curve: its input, and its output plus the error it causes.

    The error is carried back through the later blocks. Before a filter γ, w = f(x) + Σ γ[j]·e[k+j]/Σ γ[j]², and
    for independent x the regression of w is the best curve for that filter.
    """
    taps, place = signals(chain, lags.u), list(chain).index(name)
    error = lags.y - taps[-1]
    error, curvature = np.nan_to_num(error - error[lags.rows].mean()), 1.0
    for block, x in list(zip(chain.values(), taps, strict=False))[:place:-1]:
        if isinstance(block, Curve):
            slope = block.slope(x)
            error, curvature = error * slope, curvature * np.mean(slope**2)
        else:
            error, curvature = through(block, error[::-1])[::-1], curvature * abs(signed_gain(block)) ** 2
    return taps[place][lags.rows], (taps[place + 1] + error / (curvature or 1.0))[lags.rows]


def polished(chain: Chain, lags: LagVectors, iterations: int = 60) -> tuple[Chain, float]:
    """The chain after Levenberg-Marquardt on its output error, and its Bayesian criterion.

    On a long record, most of the way is covered on its first rows.
    """
    if len(lags) > 2 * _FIRST_ROWS:
        nearer = polished(chain, lags.head(_FIRST_ROWS), iterations)[0]
        before, after = (residuals(it, lags).var() for it in (chain, nearer))
        if after < 1.01 * before:
            chain, iterations = nearer if after < before else chain, _LAST_ITERATIONS
    graph = series(**chain, offset=Offset(residuals(chain, lags).mean()))
    parameters, count = select(graph, None, ()), len(lags)
    records = Records([Record(lags.u[np.newaxis], lags.y[np.newaxis])])
    objective = Objective(graph, parameters, records, [Whitener.white(1.0)], "rest")
    solution = minimise(objective, objective.start(), iterations, min(0.05 / count, 1e-4), floor=1e-20 * count)
    graph = objective.graph_at(solution.values)
    criterion = count * np.log(solution.cost / count + 1e-14) + len(parameters) * np.log(count)
    return {name: graph[name] for name in chain}, float(criterion)
