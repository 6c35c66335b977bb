"""Rational filters between two signals, found without a start."""

from collections.abc import Iterator, Sequence
from math import comb
from typing import NamedTuple

import numpy as np

from ...blocks.arrays import Array, is_complex
from ...blocks.linear.history import poles_within
from ..core.delay import Lag, block_means, matched_lags, onset
from ..core.dependence import DWELL, dwell, inflation
from ..core.filters import Filter, filter_of, filtered
from ..core.influence import bridged
from ..core.least_squares import NormalEquations
from ..core.preparation import stable_denominator
from ..core.regressors import regression

_RADIUS = 0.999

_SAMPLES_PER_LAG = 4
"""How many samples of a coarse record span the plant's time constant."""

_LEAD_IN = 24
"""The samples of rest that are put before a record which starts so, since a regression needs a past."""

_BY_CHANCE, _MOST_BY_CHANCE = 6, 0.2
"""Of so many lags and delays, one may explain this many times log(N)/N of y by chance, for N independent samples. One
that explains the second share is worth a try on any record."""

_COARSE_SAMPLES = 2000

_JOINT_SAMPLES, _JOINT_RIDGE = 6000, 1e-4
"""The slow lags of different inputs are much alike, and only the ridge keeps them from cancelling each other."""

_STALLED = 0.99
"""The share of its error that a Steiglitz-McBride step must get under. Levenberg-Marquardt does the rest."""


class LinearFit(NamedTuple):
    """A filter's coefficients, and its mean squared output error."""

    b: Array
    a: Array
    error: float

    @property
    def size(self) -> int:
        """The number of coefficients that were fitted."""
        return int(np.count_nonzero(self.b)) + len(self.a) - 1

    @property
    def block(self) -> Filter:
        """The filter."""
        return filter_of(self.b, self.a)


def stable(a: Array) -> Array:
    """`a`, with its poles drawn inside the unit circle if they are not."""
    return a if poles_within(a[1:], _RADIUS) else stable_denominator(a, _RADIUS)


def rational_fits(x: Array, y: Array, most_order: int, delays: int = 8, at_rest: bool = False) -> list[LinearFit]:
    """A filter from x to y of each order from 0 up, whose delay is under `delays`. y may have gaps.

    An ARX model of high order gives the delay and an impulse response. The SVD of its Hankel matrix gives poles
    of each order (Kung, 1978), and Steiglitz-McBride steps from there move them toward the least output error.
    """
    measured = int(np.count_nonzero(~np.isnan(y)))
    if at_rest:
        x, y = np.pad(x - x[0], (_LEAD_IN, 0)), np.pad(y - bridged(y)[0], (_LEAD_IN, 0), constant_values=np.nan)
    else:
        x, y = x - x.mean(), y - np.nanmean(y)
    poles = int(np.clip(measured // 25, 1, 6 + 2 * most_order))
    length, whole = min(poles + delays, max(measured // 5, 2)), bridged(y)
    equations = regression(y, (x, 0, length), (whole, 1, poles))
    delay = onset(equations, np.arange(min(delays, length))[:, np.newaxis])
    solution = equations.solve_with_ridge(1e-7)
    response = filtered(solution[:length], stable(np.r_[1, -solution[length:-1]]), np.eye(1, 120)[0])
    vectors = np.linalg.svd(response[delay + 1 + np.add.outer(np.arange(70), np.arange(20))], full_matrices=False)[0]
    fits = []
    for order in range(min(most_order, measured // 8) + 1):
        shift = np.linalg.lstsq(vectors[:-1, :order], vectors[1:, :order])[0]
        a = np.asarray(np.poly(shift) if order else [1], vectors.dtype)
        fits.append(_iterated(x, y, whole, stable(a), delay))
    return fits


def slow_fits(x: Array, y: Array, at_rest: bool, matched: Sequence[Lag] | None = None) -> Iterator[LinearFit]:
    """Filters for what a few lags of x cannot show: matched lags, and `rational_fits` at the rate of the best one.

    The coarse filters' poles are taken to the record's own rate by p ↦ p^(1/step). The lags may be `matched` already.
    """
    x = x - (x[0] if at_rest else x.mean())
    chance = min(_BY_CHANCE * np.log(len(y)) * inflation(y - np.nanmean(y)) / len(y), _MOST_BY_CHANCE)
    lags = [] if is_complex(x) else [lag for lag in matched or matched_lags(x, y) if lag.unexplained < 1 - chance]
    for lag in lags:
        yield _numerator(x, y, lag.denominator, lag.delay, 1)
    step = int(min(lags[0].time_scale // _SAMPLES_PER_LAG, len(x) // 100)) if lags else 0
    for first in {0, 4 * step * max(lags[0].delay // (4 * step) - 1, 0)} if step > 1 else ():
        slow_x, slow_y = (block_means(it[: _COARSE_SAMPLES * step], step) for it in (x[: len(x) - first], y[first:]))
        for fit in rational_fits(slow_x, slow_y, 3, at_rest=at_rest)[2:]:
            poles = np.roots(fit.a).astype(complex)
            poles = np.where((poles.imag == 0) & (poles.real < 0), 0, poles) ** (1 / step)
            delay = first + step * max(int(np.argmax(fit.b != 0)) - 1, 0)
            yield from (_numerator(x, y, np.poly(poles).real, delay, length) for length in (1, len(poles)))


def _numerator(x: Array, y: Array, a: Array, delay: int, length: int) -> LinearFit:
    """The best filter with this denominator. Its numerator is sought in powers of 1 − z⁻¹, since lags are alike."""
    inner = np.pad(filtered([a.sum()], a, x), (delay + length, 0))[: len(x) + length]
    equations = NormalEquations(length + 1)
    equations.add(np.array([*(np.diff(inner, n)[length - n :] for n in range(length)), np.ones(len(x))]), y)
    weights = equations.solve()
    b = weights[:-1] @ [[comb(n, k) * (-1) ** k for k in range(length)] for n in range(length)] * a.sum()
    b[0] = b[0] or 1e-9 * a.sum()
    return LinearFit(np.r_[np.zeros(delay), b], a, equations.cost(weights) / max(equations.samples, 1))


def octave_poles(samples: int) -> Array:
    """The poles of time constants 1, 2, 4, …, up to a quarter of so many samples."""
    return np.asarray(np.exp(-(2.0 ** -np.arange(max(np.log2(samples / 4), 1)))))


def joint_shares(inputs: Array, y: Array) -> Array:
    """Each input's part of y, by one regression on single and double lags of every octave of all the inputs.

    Fitted alone, an input that steps would claim the answer to another's step, as a late one to its own. Fast inputs
    cannot, and these lags would only blur their answers, so their shares are 0.
    """
    if dwell(inputs) <= DWELL:
        return np.zeros(inputs.shape)
    poles, stride = octave_poles(len(y)), len(y) // _JOINT_SAMPLES | 1

    def bank(u: Array) -> Iterator[Array]:
        for pole in poles:
            yield (once := filtered([1 - pole], [1, -pole], u - u[0]))
            yield filtered([1 - pole], [1, -pole], once)

    rows = np.array([row[::stride] for u in inputs for row in bank(u)])
    equations = NormalEquations(len(rows))
    equations.add(rows - rows.mean(axis=1, keepdims=True), y[::stride] - np.nanmean(y))
    weights = equations.solve_with_ridge(_JOINT_RIDGE).reshape(len(inputs), -1)
    return np.array([sum(map(np.multiply, own, bank(u))) for own, u in zip(weights, inputs, strict=True)])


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
        settled = best is not None and fit.error > _STALLED * best.error
        best = fit if best is None or fit.error < best.error else best
        if step == 3 or len(a) == 1 or settled:
            break
        solution = regression(outer + gaps, (inner, delay, length), (outer, 1, len(a) - 1)).solve_with_ridge()
        a = stable(np.r_[1, -solution[length:-1]])
    assert best is not None
    return best


def simplest(fits: list[LinearFit], samples: int, tolerance: float = 0.0) -> LinearFit:
    """The fit that the Bayesian criterion prefers, counting errors below `tolerance` as equal."""
    cost = 2 * np.log(max(samples, 3)) / max(samples, 3)  # twice the usual, as a start can grow more easily than shrink
    return min(fits, key=lambda fit: np.log(fit.error + tolerance + 1e-14) + cost * fit.size)
