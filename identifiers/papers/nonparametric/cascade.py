"""What the nonparametric identifiers of the four cascades share."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ....blocks import FIR, Affine, Curve, GaussianNoise
from ....blocks.arrays import Array
from ....blocks.linear.history import MAX_DELAY
from ....blocks.settings import flag, real, whole
from ....graphs import Graph
from ...batch.refinement import refined_cascade
from ...batch.screening import screened_start, without_far_inputs
from ...batch.static_curve import StaticCurve
from ...core.criterion import chance_share
from ...core.delay import decided_delay, peak_lag, proposed_delays
from ...core.filters import delayed, response
from ...core.identifier import Identifier, simulate, warn
from ...core.influence import influences
from ...core.normalisation import cascade, standardiser
from ...core.outliers import false_spikes, with_gaps
from ...core.records import Records
from ...curves.knots import condensed
from ..assumptions import dependence, least_samples
from ..lag_vectors import LagVectors
from .cells import points
from .censoring import Window, censored_window
from .kernel_regression import KernelRegression
from .smoother import Smoother

MAX_LENGTH = 512

Regression = Smoother | StaticCurve
Chain = dict[str, Any]
"""Curves and filters in series, by name. A constant at the output is always implied."""

_LONGEST_SHIFTED, _SHIFTED_ROWS = 64, 4096
"""Each delay that is tried runs the stages, so only a filter up to this long is shifted, and on so many rows."""

_TELLING_ERROR, _TELLING_SHARE, _BEYOND_CHANCE = 0.03, 0.04, 30
"""A residual is worth a warning from this share of y's variance, if one lag of u explains this share of it, and so
many times what chance would."""

CORRELATED = 2**16
"""The samples from which correlations are taken."""

_SURELY_RELATED = 0.7
"""The share of y that a model is believed for on the shortest record. Below it, each parameter counts twice, since
the delay and the curve's form were searched for."""


def through(chain: Chain, u: Array) -> Array:
    """The output of curves and filters in series."""
    for block in chain.values():
        u = block(u) if isinstance(block, Curve) else response(block, u)
    return u


def errors_of(chain: Chain, lags: LagVectors) -> Array:
    """y less the chain's output, at each row."""
    return lags.outputs - lags.of_rows(through(chain, lags.u))


class NonparametricCascade(Identifier):
    """A method of Mzyk. A subclass gives `_stages`, which sees standardised signals, and `_warnings`.

    Args:
        regression: What estimates the curves: a `KernelRegression`, which is the default, a `SeriesRegression`
            or a `StaticCurve`, whose form refinement keeps. A nonparametric curve is condensed to a spline.
        delay: The lag of the first coefficient. By default 0, unless the response plainly begins later.
        refine: Whether to go on from the paper's stages, which pass their errors on, to lower the output error and
            choose each curve's form as `identify` does.
        outliers: Whether to leave out the samples that are false.

    Attributes:
        model_: The normalised cascade.
        coefficients_: Its filter's coefficients, if it has one FIR filter.
        delay_: The number of zeros before the first filter's coefficients.
        noise_: White noise of the residual's size.
        outliers_: For each record, the indices of the samples that were left out as outliers.
    """

    def __init__(self, regression: Regression | None, delay: int | None, refine: bool, outliers: bool) -> None:
        if regression is not None and not isinstance(regression, Regression):
            raise ValueError(
                f"regression must be a KernelRegression, a SeriesRegression or a StaticCurve, but got {regression!r}"
            )
        self.regression, self.refine, self.outliers = regression, flag(refine, "refine"), flag(outliers, "outliers")
        self.delay = None if delay is None else whole(delay, "delay", 0, MAX_DELAY)

    def _memory(self, samples: int) -> int:
        """The number of inputs that an output is taken to depend on."""
        raise NotImplementedError

    def _stages(self, lags: LagVectors) -> list[Chain]:
        """The paper's estimate and then, if it is to be refined, any other starts."""
        raise NotImplementedError

    def _warnings(self, lags: LagVectors, taps: dict[str, Array], errors: Array) -> Iterator[str]:
        """The method's assumptions that the record plainly breaks, given the model's signals at the rows."""
        raise NotImplementedError

    def _kept_forms(self) -> list[str]:
        """The curves whose form the user has chosen."""
        return ["static", "static1"] if isinstance(self.regression, StaticCurve) else []

    def _fit(self, records: Records) -> None:
        records.require_variation()
        memory = self._memory(max(record.samples for record in records))
        records, far = without_far_inputs(records) if self.outliers else (records, np.zeros(records.samples, bool))
        self.delay_ = self._found_delay(records, memory) if self.delay is None else self.delay
        if far.any():
            answers = np.pad(np.convolve(far, np.ones(memory)), (self.delay_, 0))[: len(far)]
            records = with_gaps(records, answers[np.newaxis] > 0)
        starts, self.outliers_ = screened_start(partial(self._started, memory), records, self.outliers)
        self.model_ = starts[0]
        if self.refine:
            self.model_, self.outliers_ = refined_cascade(starts, records, self.outliers, self._kept_forms())
        self._conclude(records, memory)

    def _started(self, memory: int, records: Records) -> tuple[list[Graph], Array]:
        """The starts in the data's units, and the first one's prediction."""
        (u,), lags = records.joined().u, self._usable(self._standardised(records), memory, self.delay_)
        starts = []
        for chain in self._stages(lags):
            after = Affine(1 / self._of_y.gain, self._of_y.inverse()(errors_of(chain, lags.sample).mean()))
            starts.append(cascade(u, self._of_u, after, **_delayed(chain, self.delay_)))
        unknown = self.delay_ + memory - 1  # these outputs depend on inputs from before the record
        runs = [np.where(np.arange(len(u)) < unknown, np.nan, simulate(starts[0], u)) for u, _ in records.pairs()]
        return starts, np.concatenate(runs)

    def _standardised(self, records: Records) -> list[tuple[Array, Array]]:
        self._of_u, self._of_y = (standardiser(side[0]) for side in records.joined())
        return [(self._of_u(u), self._of_y(y)) for u, y in records.pairs()]

    def _conclude(self, records: Records, memory: int) -> None:
        pairs = [(self._of_u(u), self._of_y(y)) for u, y in records.pairs()]
        for (_, y), left_out in zip(pairs, self.outliers_, strict=True):
            y[left_out] = np.nan
        runs = [self.model_.simulate(u, taps=self.model_.taps) for u, _ in records.pairs()]
        lags = LagVectors.of(pairs, memory, self.delay_)
        taps = {tap: lags.of_rows(np.concatenate([run[tap][self.delay_ :] for run in runs])) for tap in runs[0]}
        errors = lags.outputs - self._of_y(taps["y"])
        self.noise_ = GaussianNoise(errors.std() / self._of_y.gain)
        if isinstance(self.model_.blocks.get("linear"), FIR):
            self.coefficients_ = self.model_["linear"].coefficients
        for message in [*self._misfits(lags, errors), *self._warnings(lags, taps, errors)]:
            warn(message)

    def _misfits(self, lags: LagVectors, errors: Array) -> Iterator[str]:
        unknowns = sum(len(block.parameter_values()) for block in self.model_.blocks.values())
        left = errors.var() / lags.outputs.var() if lags.outputs.var() else 1.0
        if 1 - left < min(chance_share(2 * unknowns, len(lags)), _SURELY_RELATED):
            yield "the model explains no more of y than chance would: y seems unrelated to u, or the record is short"
        elif left > _TELLING_ERROR:
            u, error = lags.u[:CORRELATED], lags.as_signal(errors - errors.mean())[:CORRELATED]
            strength = influences(u, error, np.arange(len(u))).max(axis=0)
            if strength.max() > max(_BEYOND_CHANCE + 2 * np.log(len(u)), _TELLING_SHARE * len(u)):
                remedy = "give a longer filter or the delay" if self.refine else "set refine=True"
                yield (
                    f"the model leaves {left:.0%} of y's variance, and that still depends on u at lag "
                    f"{strength.argmax() + self.delay_}; {remedy}, or let identify(u, y) choose"
                )

    def _found_delay(self, records: Records, memory: int) -> int:
        u, y = records.joined()
        pairs = self._standardised(with_gaps(records, false_spikes(y[0], u)[np.newaxis]) if self.outliers else records)
        lags = self._usable(pairs, memory, 0)
        lag, steps = self._proposed_delay(pairs), memory * (memory <= _LONGEST_SHIFTED)
        if lag or (steps and dependence(lags)):
            lag = decided_delay(
                [lag, peak_lag(pairs) or 0], partial(self._error, pairs, memory), min(len(lags), _SHIFTED_ROWS), steps
            )
        if lag < 0:
            raise ValueError(
                f"y leads u by {-lag} samples, which no causal system does; shift y later by that many, "
                "or check that u and y are not swapped"
            )
        return lag

    def _proposed_delay(self, pairs: list[tuple[Array, Array]]) -> int:
        return proposed_delays(pairs)[-1]

    def _usable(self, pairs: list[tuple[Array, Array]], memory: int, delay: int) -> LagVectors:
        lags, least = LagVectors.of(pairs, memory, delay), least_samples(2 * memory)
        if len(lags) < least:
            raise ValueError(
                f"{self!r} needs {least} samples with a complete past, but got {len(lags)}; give a longer record "
                "or a shorter filter"
            )
        if lags.levels == 1 or not np.ptp(lags.outputs):
            constant = "u" if lags.levels == 1 else "y"
            raise ValueError(f"{constant} is constant wherever y is measured, so nothing can be learned")
        return lags

    def _error(self, pairs: list[tuple[Array, Array]], memory: int, lag: int) -> float:
        """The mean error that the stages leave from this lag, at the records' ends; infinite if they fail."""
        pairs = [(u[: max(len(u) - lag, 0)], y[lag:]) if lag >= 0 else (u[-lag:], y[:lag]) for u, y in pairs]
        ends = slice(_SHIFTED_ROWS), slice(-_SHIFTED_ROWS, None)
        pairs = [(u[end], y[end]) for u, y in pairs for end in (ends if len(u) > 2 * _SHIFTED_ROWS else [slice(None)])]
        try:
            lags = self._usable(pairs, memory, 0)
            return min(float(errors_of(chain, lags).var()) for chain in copy.copy(self)._stages(lags))
        except ValueError:
            return np.inf

    def _for_stages(self, lags: LagVectors) -> LagVectors:
        """The rows that the stages need: all of them, unless their result is only a start."""
        return lags.sample if self.refine else lags

    def _backfitted(self, x: Array, curve: Curve, linear: FIR, lags: LagVectors) -> Curve:
        """The curve from x to the filter γ, estimated again from f(x) + Σ γ[j]·e[k+j]/Σ γ[j]², with e the error.

        For independent x, that regression is the best curve for the filter.
        """
        w, gamma = curve(x), linear.coefficients
        errors = lags.outputs - lags.of_rows(response(linear, w))
        carried_back = response(linear, lags.as_signal(errors - errors.mean())[::-1])[::-1]
        return self._curve(lags.of_rows(x), lags.of_rows(w + carried_back / (gamma @ gamma or 1.0)))

    def _curve(self, x: Array, y: Array) -> Curve:
        """The regression of y on x."""
        if not np.ptp(x):
            raise ValueError("a curve's input comes out constant: y does not depend on u as this method needs")
        fit = copy.copy(self.regression or KernelRegression())
        if isinstance(fit, StaticCurve):
            return fit.fit(x, y).curve_
        fit.outliers = False  # the cascade's own residual tells them
        fit.fit_cells(points(x, y))
        return condensed(fit.curve_, x, fit.noise_.std**2)


class CensoringCascade(NonparametricCascade):
    """A method that can read a filter from the rows whose inputs all lie near an operating point.

    Args:
        operating_point: That level of u. By default, the one of five quantiles where the slope stands out most.
        kept: The number of nearest rows to keep; by default N^(6/(n + 6)), for n lags.

    Attributes:
        operating_point_, kept_, radius_: Those used, and how far from the point the kept inputs reach.
    """

    def _set_censoring(self, operating_point: float | None, kept: int | None) -> None:
        self.operating_point = None if operating_point is None else real(operating_point, "operating_point")
        self.kept = None if kept is None else whole(kept, "kept")

    def _window(self, lags: LagVectors) -> Window:
        level = None if self.operating_point is None else self._of_u(self.operating_point)
        if level is not None and not lags.inputs[0] <= level <= lags.inputs[-1]:
            low, high = self._of_u.inverse()(lags.inputs[[0, -1]])
            raise ValueError(f"operating_point is {self.operating_point:g}, outside u's range, {low:g} to {high:g}")
        window = censored_window(lags, level, self.kept)
        self.operating_point_, self.kept_ = float(self._of_u.inverse()(window.level)), len(window.rows)
        self.radius_, self._shortfall = window.radius / self._of_u.gain, window.shortfall(lags)
        return window


def unit_filter(direction: Array) -> FIR:
    """The filter of norm 1 along `direction`. It has no exact zeros in front, which a fit would take for a delay."""
    return FIR(np.where(direction == 0, 1e-12, direction) / (np.linalg.norm(direction) or 1e-12))


def _delayed(chain: Chain, delay: int) -> Chain:
    """The chain with its first filter so many samples later."""
    name, block = next((name, block) for name, block in chain.items() if not isinstance(block, Curve))
    return chain | {name: delayed(block, block.delay + delay)}
