"""Rational filters between two signals, found without a start."""

from typing import NamedTuple

import numpy as np

from ...blocks.arrays import Array
from ...blocks.linear.history import poles_within
from ..core.influence import bridged
from ..core.least_squares import NormalEquations
from ..core.preparation import stable_denominator
from ..core.regressors import regression

_RADIUS = 0.999


class LinearFit(NamedTuple):
    """A filter's coefficients, and its mean squared output error."""

    b: Array
    a: Array
    error: float

    @property
    def size(self) -> int:
        """The number of coefficients that were fitted."""
        return int(np.count_nonzero(self.b)) + len(self.a) - 1


def filtered(b: Array, a: Array, signals: Array) -> Array:
    """`scipy.signal.lfilter` along the last axis."""
    from scipy.signal import lfilter

    return np.asarray(lfilter(b, a, signals))


def stable(a: Array) -> Array:
    """`a`, with its poles drawn inside the unit circle if they are not."""
    return a if poles_within(a[1:], _RADIUS) else stable_denominator(a, _RADIUS)


def costs_without_first(equations: NormalEquations, groups: Array) -> Array:
    """The least cost when the first 0, 1, 2, … rows of `groups`, each a set of regressors, are left out."""
    rest = np.setdiff1d(np.arange(len(equations.moment)), groups)
    order = np.concatenate([rest, groups[::-1].ravel()])
    return equations.nested_costs(order)[:: -groups.shape[1]][: len(groups) + 1]


def onset(equations: NormalEquations, groups: Array) -> int:
    """How many leading lags can be left out without a loss that chance would not explain.

    The most telling lag always stays: on a short record, the saving on the idle lags behind it would outweigh it.
    """
    losses, samples = np.log(costs_without_first(equations, groups) + 1e-300), max(equations.samples, 2)
    losses, price = losses[: np.argmax(np.diff(losses)) + 1], (6 + 2 * groups.shape[1]) / samples
    return int(np.argmin(losses - price * np.arange(len(losses))))


def rational_fits(x: Array, y: Array, most_order: int, reach: int = 8) -> list[LinearFit]:
    """A filter from x to y of each order from 0 up, whose delay is under `reach`. y may have gaps.

    An ARX model of high order gives the delay and an impulse response. The SVD of its Hankel matrix gives poles
    of each order (Kung, 1978), and Steiglitz-McBride steps from there move them toward the least output error.
    """
    x, measured = x - x.mean(), int(np.count_nonzero(~np.isnan(y)))
    y = y - np.nanmean(y)
    poles = int(np.clip(measured // 25, 1, 6 + 2 * most_order))
    length, whole = min(poles + reach, max(measured // 5, 2)), bridged(y)
    equations = regression(y, (x, 0, length), (whole, 1, poles))
    delay = onset(equations, np.arange(min(reach, length))[:, np.newaxis])
    solution = equations.solve_with_ridge(1e-7)
    response = filtered(solution[:length], stable(np.r_[1, -solution[length:-1]]), np.eye(1, 120)[0])
    vectors = np.linalg.svd(response[delay + 1 + np.add.outer(np.arange(70), np.arange(20))], full_matrices=False)[0]
    fits = []
    for order in range(min(most_order, measured // 8) + 1):
        shift = np.linalg.lstsq(vectors[:-1, :order], vectors[1:, :order])[0]
        a = np.asarray(np.poly(shift) if order else [1], vectors.dtype)
        fits.append(_iterated(x, y, whole, stable(a), delay))
    return fits


def fir_fits(x: Array, y: Array, longest: int, delay: int) -> list[LinearFit]:
    """An FIR filter from x to y of each length up to `longest`, from one regression."""
    whole, fits = regression(y, (x, delay, longest)), []
    for length in range(1, longest + 1):
        part = whole.projected(np.eye(longest + 1)[:, [*range(length), -1]])
        b = part.solve_with_ridge(1e-9)
        fits.append(LinearFit(np.r_[np.zeros(delay), b[:-1]], np.ones(1), part.cost(b) / max(whole.samples, 1)))
    return fits


def _iterated(x: Array, y: Array, whole: Array, a: Array, delay: int) -> LinearFit:
    """The best of a few Steiglitz-McBride steps from the denominator `a`."""
    length, best, gaps = len(a) + 1, None, 0 * y
    for step in range(4 if len(a) > 1 else 1):
        inner, outer = filtered(np.ones(1), a, np.array([x, whole]))
        equations = regression(y, (inner, delay, length))
        b = equations.solve_with_ridge()
        fit = LinearFit(np.r_[np.zeros(delay), b[:-1]], a, equations.cost(b) / max(equations.samples, 1))
        settled = best is not None and fit.error > 0.99 * best.error
        best = fit if best is None or fit.error < best.error else best
        if step == 3 or len(a) == 1 or settled:
            break
        solution = regression(outer + gaps, (inner, delay, length), (outer, 1, len(a) - 1)).solve_with_ridge()
        a = stable(np.r_[1, -solution[length:-1]])
    assert best is not None
    return best


def simplest(fits: list[LinearFit], samples: int, tolerance: float = 0.0) -> LinearFit:
    """The fit that the Bayesian criterion prefers, counting errors below `tolerance` as equal."""
    price = 2 * np.log(max(samples, 3)) / max(samples, 3)
    return min(fits, key=lambda fit: np.log(fit.error + tolerance + 1e-14) + price * fit.size)
