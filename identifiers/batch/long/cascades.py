"""Fit y = g(Σ FIR(f(u))), with one of the curves or neither, by turns: the filters, and then the curve."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ....blocks import Curve
from ....blocks.arrays import Array
from ...core.criterion import EXACT
from ...core.least_squares import NormalEquations
from ...core.levels import spread_by_level
from ...curves.bases import LinearCurve, basis, fitted, roughness, spline_over, with_weights
from ...curves.knots import thinned
from ..terms import TELLING
from ..workbench import Workbench
from .lagged import Lagged
from .priors import Evidence, Separate, Shared, block_of, power

_ROUNDS, _STALLED, _DIVERGING = 30, 1e-3, 2.0
"""A fit ends after so many rounds, or when one changes so little, or multiplies the error by so much."""

_MOST_INTERVALS, _SMOOTHING = 32, 1e-2

_NOISE_LIKE, _NEGLIGIBLE = 4, 0.01
"""The delay ends where the coefficients' mean square is so many times that of their errors. The tail that is cut holds
this share of all their errors' energy."""

_LEAST_SPARE = 0.02
"""The least share of the samples that is taken to be left for the noise, however many unknowns there are."""

_RANKS, _MOST_WEIGHTS = (1, 2, 3, 4, 6, 8), 1000
"""How many shapes the filters may share, and the most of those times the channels."""

_EXPLAINS = TELLING / 4
"""The fall in the score from which filters are more than fitted noise."""


class LongFit(NamedTuple):
    """A model of standardised records. Its filters take their inputs less `rest`, and `level` is added last."""

    prior: Separate | Shared
    rest: Array
    first: LinearCurve | None = None
    last: LinearCurve | None = None
    level: float = 0.0
    error: float = np.inf

    @property
    def curve_size(self) -> int:
        """The parameters that a curve adds to a gain and an offset."""
        return sum(len(curve.parameter_values()) - 2 for curve in (self.first, self.last) if curve)


class LongProblem:
    """A workbench's records of one output, end to end, with `length` samples of rest between them."""

    def __init__(self, bench: Workbench, length: int) -> None:
        self.bench, self.length, self.block = bench, length, block_of(length)
        self._starts = bench.records.joins.repeat(length)
        self.u, self.y = bench.joined.u, np.insert(bench.joined.y[0], self._starts, np.nan)
        self.known = ~np.isnan(self.y)
        self.rest = self._rest_of(self.u)
        self.lagged = self._lagged(self.u)

    def _rest_of(self, x: Array) -> Array:
        return np.asarray(x[:, 0] if self.bench.at_rest else x.mean(axis=1))

    def _lagged(self, x: Array) -> Lagged:
        return Lagged(np.insert(x - self._rest_of(x)[:, np.newaxis], self._starts, 0, axis=1), self.length)

    def score(self, fit: LongFit) -> float:
        """As the criterion's, with the filters at the cost that their prior gives them."""
        return self.bench.criterion.score(fit.error, fit.curve_size) + fit.prior.occam / self.bench.count

    def _converged(self, fit: LongFit, step: Callable[[LongFit], LongFit]) -> LongFit:
        """The score tells when to stop, but not which round was best: its prior is always one round behind."""
        fit = step(fit)
        for _ in range(_ROUNDS):
            before, fit = fit, step(fit)
            if not fit.error < _DIVERGING * before.error:
                return before
            moved = max(
                abs(self.score(fit) - self.score(before)), abs(np.log((fit.error + EXACT) / (before.error + EXACT)))
            )
            if moved < _STALLED or fit.error < EXACT:
                break
        return fit

    def _improved(self, prior: Separate | Shared, lagged: Lagged, residual: Array, inputs: Array) -> Separate | Shared:
        """`residual` is at the filters' output, and 0 where y is not known."""
        count = self.bench.count
        spare = max(count - prior.freedom, _LEAST_SPARE * count)
        noise = power(residual[np.newaxis], self.block) * len(residual) / spare + EXACT
        gradient = lagged.moments(residual[np.newaxis])[:, :, 0].T
        return prior.improved(Evidence(lagged.gram, gradient, noise, inputs, count))

    def _diagonal(self, lagged: Lagged) -> Array:
        return np.asarray(power(lagged.signals, self.block) * lagged.signals.shape[1])

    def _residual(self, predicted: Array) -> tuple[Array, float]:
        """y less the prediction and the level that fits best, and that level."""
        level = float(np.mean((self.y - predicted)[self.known]))
        return np.where(self.known, self.y - predicted - level, 0), level

    def _levelled(self, fit: LongFit, predicted: Array) -> LongFit:
        residual, level = self._residual(predicted)
        return fit._replace(level=level, error=float(residual @ residual) / self.bench.count)

    def linear(self) -> LongFit:
        """The filters alone."""
        lagged, inputs = self.lagged, self._diagonal(self.lagged)

        def step(fit: LongFit) -> LongFit:
            prior = self._improved(fit.prior, lagged, self._residual(lagged.outputs(fit.prior.filters))[0], inputs)
            return self._levelled(fit._replace(prior=prior), lagged.outputs(prior.filters))

        start = LongFit(Separate(np.zeros((len(self.u), self.length)), 1 / (len(self.u) * self.length)), self.rest)
        return self._sharing(self._converged(start, step), step, step(start).prior.filters)

    def _sharing(self, best: LongFit, step: Callable[[LongFit], LongFit], rough: Array) -> LongFit:
        """The fit, or one whose filters share a few shapes if that scores better."""
        trials: list[LongFit] = []
        for rank in (rank for rank in _RANKS if 2 * rank <= min(rough.shape) and rank * len(rough) <= _MOST_WEIGHTS):
            trials.append(step(step(best._replace(prior=Shared.nearest(rough, rank)))))
            if min(trials, key=self.score) is not trials[-1]:
                break
        if not trials or self.score(shared := min(trials, key=self.score)) > self.score(best) + TELLING:
            return best
        return min(best, self._converged(shared, step), key=self.score)

    def wiener(self, linear: LongFit) -> LongFit:
        """A curve after the filters. Each step is one of Fisher's scoring, with noise that may follow the level."""
        lagged, inputs, known = self.lagged, self._diagonal(self.lagged), self.known

        def curved(fit: LongFit) -> LongFit:
            x = lagged.outputs(fit.prior.filters)[known]
            curve, error = self._best_curve(fit.last, x, lambda form: fitted(form, x, self.y[known], _SMOOTHING))
            return fit._replace(last=curve, level=0.0, error=error)

        def step(fit: LongFit) -> LongFit:
            assert fit.last is not None
            x = lagged.outputs(fit.prior.filters)[known]
            predicted, slope, residual = fit.last(x), fit.last.slope(x), np.zeros(len(known))
            spread = spread_by_level(self.y[known] - predicted, predicted)
            weighted = slope / spread(predicted) ** 2 if spread else slope
            residual[known] = weighted * (self.y[known] - predicted) / (np.mean(weighted * slope) + 1e-30)
            return curved(fit._replace(prior=self._improved(fit.prior, lagged, residual, inputs)))

        best = self._converged(curved(linear), step)
        if len(self.u) == 1:
            return best
        rough = step(
            best._replace(prior=Separate(best.prior.filters, np.mean(best.prior.filters**2)))
        ).prior  # with less noise, more shapes may show
        if isinstance(best.prior, Shared):
            best = min(best, self._converged(curved(best._replace(prior=rough)), step), key=self.score)
        return self._sharing(best, step, rough.filters)

    def hammerstein(self, linear: LongFit) -> LongFit:
        """A curve before the filter of one input."""
        (u,) = self.u

        def step(fit: LongFit) -> LongFit:
            def through(form: LinearCurve) -> tuple[LinearCurve, float]:
                rows = [self._lagged(row[np.newaxis]).outputs(fit.prior.filters) for row in basis(form, u)]
                equations = NormalEquations(len(rows) + 1)
                equations.add(np.vstack([*rows, np.ones(len(self.y))]), self.y)
                weights = equations.solve(np.pad(_SMOOTHING * roughness(form), (0, 1)))
                return with_weights(form, weights[:-1]), equations.cost(weights)

            curve = self._best_curve(fit.first, u, through)[0]
            x = curve(u)[np.newaxis]
            lagged = self._lagged(x)
            residual = self._residual(lagged.outputs(fit.prior.filters))[0]
            prior = self._improved(fit.prior, lagged, residual, self._diagonal(lagged))
            return self._levelled(LongFit(prior, self._rest_of(x), curve), lagged.outputs(prior.filters))

        return self._converged(linear, step)

    def _best_curve(
        self, present: Curve | None, x: Array, fit: Callable[[LinearCurve], tuple[LinearCurve, float]]
    ) -> tuple[LinearCurve, float]:
        """A spline with as many pieces as the present one, or twice as many if that pays; and its mean error."""
        pieces, count = len(present.parameter_values()) - 3 if present else 2, self.bench.count
        fits = [fit(spline_over(thinned(x), n)) for n in (pieces, 2 * pieces) if n <= _MOST_INTERVALS]
        curve, cost = min(fits, key=lambda it: self.bench.criterion.score(it[1] / count, len(it[0].parameter_values())))
        return curve, cost / count

    def _energies(self, fit: LongFit) -> tuple[Array, float]:
        """What each lag adds to the output's variance, roughly, and what the errors of all the coefficients do."""
        energies = np.sum(fit.prior.filters**2, axis=0)
        return energies / (min(energies.sum(), 1.0) or 1.0), fit.error * fit.prior.freedom / self.bench.count

    def is_cut_short(self, fit: LongFit) -> bool:
        """Whether the filters explain something, and their last eighth stands above their errors."""
        energies, variance = self._energies(fit)
        return self.score(fit) < -_EXPLAINS and bool(
            energies[-self.length // 8 :].mean() > max(variance, EXACT) / self.length
        )

    def trimmed(self, fit: LongFit) -> Array:
        """The filters with zeros for the first coefficients that are only noise, and without a tail of no account."""
        filters, (energies, variance) = fit.prior.filters.copy(), self._energies(fit)
        first = np.argmax(
            np.cumsum(np.r_[0, _NOISE_LIKE * (variance + np.sqrt(EXACT) * _NEGLIGIBLE) / self.length - energies[:-1]])
        )
        stop = np.count_nonzero(np.cumsum(energies[::-1]) > _NEGLIGIBLE * variance)
        filters[:, :first] = 0
        return filters[:, : max(stop, first + 1)]
