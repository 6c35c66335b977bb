"""What the nonparametric identifiers of the four cascades share."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import ClassVar

import numpy as np

from ....blocks import FIR, IIR, Affine, Curve, GaussianNoise
from ....blocks.arrays import Array
from ....blocks.linear.history import MAX_DELAY
from ....blocks.settings import flag, real, whole
from ...core.identifier import Identifier, doubt
from ...core.normalisation import cascade, standardiser
from ...core.outliers import screened, wild_errors
from ...core.records import Records
from .assumptions import dependence
from .cells import Points
from .censoring import Window, censored_window
from .chains import Chain, ChainRun
from .condensing import Regression, smooth_curve
from .delay import best_fitting_lag, chance_influence, first_lag, influence
from .lag_vectors import LagVectors
from .refinement import refined
from .screening import by_record, cut_at_far_inputs, is_unsettled

MAX_LENGTH = 512

_LONGEST_SHIFTED, _SHIFTED_ROWS = 64, 4096


class NonparametricCascade(Identifier):
    """A method of Mzyk (2019). A subclass gives `_estimate`, which sees standardised signals, and `_doubts`.

    Args:
        regression: What estimates the curves: a `KernelRegression`, which is the default, a `SeriesRegression`
            or a `StaticCurve`. A nonparametric curve is then condensed to a spline with few knots. By default,
            refinement also tries a broken line, which follows jumps, kinks and sparse tails.
        delay: The lag of the first coefficient. By default 0, unless the response plainly begins later.
        refine: Whether to end by lowering the output error, in turns of Levenberg-Marquardt and of estimating
            the curves again. The paper's stages alone pass their errors on.

    Attributes:
        model_: The normalised cascade.
        coefficients_: Its filter's coefficients, if it has one FIR filter.
        delay_: The number of zeros before the first filter's coefficients.
        noise_: White noise of the residual's size.
        outliers_: For each record, the indices of the samples that were left out as outliers.
    """

    _input_curve: ClassVar[str | None] = None
    """The name of the curve that u itself feeds."""

    def __init__(self, regression: Regression | None, delay: int | None, refine: bool) -> None:
        if regression is not None and not isinstance(regression, Regression):
            raise ValueError(
                f"regression must be a KernelRegression, a SeriesRegression or a StaticCurve, but got {regression!r}"
            )
        self.regression, self.refine = regression, flag(refine, "refine")
        self.delay = None if delay is None else whole(delay, "delay", 0, MAX_DELAY)

    def _memory(self, samples: int) -> int:
        """The number of inputs that an output is taken to depend on."""
        raise NotImplementedError

    def _first_lag(self, u: Array, y: Array) -> int:
        return first_lag(u, y, self._memory(len(u)))

    def _estimate(self, lags: LagVectors) -> Chain:
        raise NotImplementedError

    def _doubts(self, lags: LagVectors, chain: Chain) -> Iterator[str]:
        """The method's assumptions that the record plainly breaks, each with a remedy."""
        raise NotImplementedError

    def _fit(self, records: Records) -> None:
        records.require_variation()
        lengths = [record.samples for record in records]
        records, origins = cut_at_far_inputs(records)
        u, y = (side[0] for side in records.joined())
        self._of_u, self._of_y = standardiser(u), standardiser(y)
        lags = self._aligned([(self._of_u(u), self._of_y(y)) for u, y in records.pairs()])
        run, wild = self._screened(lags)
        chain, lags, errors = run.chain, run.lags, run.errors
        self.outliers_ = by_record(wild, lags.ends, origins + self.delay_, lengths)
        after = Affine(1 / self._of_y.gain, self._of_y.inverse()(errors.mean()))
        self.model_ = cascade(u, self._of_u, after, **_delayed(chain, self.delay_))
        self.noise_ = GaussianNoise(errors.std() * after.gain)
        if "linear" in chain and isinstance(chain["linear"], FIR):
            self.coefficients_ = self.model_["linear"].coefficients
        for message in [*self._misfits(lags, chain, errors), *self._doubts(lags, chain)]:
            doubt(message)

    def _screened(self, lags: LagVectors) -> tuple[ChainRun, Array]:
        """The best chain's run without the rows that are wild or unsettled, and the wild ones."""

        def fitted(rows: LagVectors) -> ChainRun:
            return ChainRun(self._best_chain(rows), rows)

        def judged(run: ChainRun) -> Array:
            return wild_errors(lags.outputs - lags.of_rows(run.signals[-1]), lags.outputs)

        run = fitted(lags)
        if (unsettled := is_unsettled(run.chain, lags)).any() and np.ptp(lags.outputs[~unsettled]):
            run = fitted(lags := lags.without(lags.rows[unsettled]))
        none = np.zeros(len(lags), bool)
        run, wild = screened(run, lambda wild: fitted(lags.without(lags.rows[wild])), judged, lags.outputs, none)
        return run, lags.rows[wild]

    def _misfits(self, lags: LagVectors, chain: Chain, errors: Array) -> Iterator[str]:
        unknowns = sum(len(block.parameter_values()) for block in chain.values())
        left = errors.var() / lags.outputs.var()
        if 1 - left < min((3 * unknowns + 15) / len(lags), 0.7):
            yield "the model explains no more of y than chance would: y seems unrelated to u, or the record is short"
        elif left > 0.03:
            strength = influence(lags.u, lags.as_signal(errors - errors.mean()))
            lag = int(np.argmax(strength[: len(strength) // 2]))
            if strength[lag] > max(chance_influence(strength), 0.02 * len(strength)):
                remedy = "give a longer filter or the delay" if self.refine else "set refine=True"
                yield (
                    f"the model leaves {left:.0%} of y's variance, and that still depends on u at lag "
                    f"{lag + self.delay_}; {remedy}, or let identify(u, y) choose"
                )

    def _aligned(self, pairs: list[tuple[Array, Array]]) -> LagVectors:
        """The lag vectors, after the delay is settled."""
        u, y = max(pairs, key=lambda pair: np.count_nonzero(~np.isnan(pair[1])))
        memory = self._memory(len(u))
        least = 2 * memory + 10
        lag = self.delay if self.delay is not None else self._first_lag(u, y) if len(u) > least else 0
        lags = self._usable(pairs, memory, self.delay or 0)
        steps = memory if memory <= _LONGEST_SHIFTED else 0
        if self.delay is None and (lag or (steps and dependence(lags))):
            lag = best_fitting_lag(lag, partial(self._error, pairs, memory), min(len(lags), _SHIFTED_ROWS), steps)
            if lag < 0:
                raise ValueError(
                    f"y leads u by {-lag} samples, which no causal system does; shift y later by that many, "
                    "or check that u and y are not swapped"
                )
            lags = self._usable(pairs, memory, lag)
        self.delay_ = lag
        return lags

    def _usable(self, pairs: list[tuple[Array, Array]], memory: int, delay: int) -> LagVectors:
        lags, least = LagVectors.of(pairs, memory, delay), 2 * memory + 10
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
        """The variance that a fit from this lag leaves at the records' ends; infinite if none can be found."""
        pairs = [(u[: max(len(u) - lag, 0)], y[lag:]) if lag >= 0 else (u[-lag:], y[:lag]) for u, y in pairs]
        ends = slice(_SHIFTED_ROWS), slice(-_SHIFTED_ROWS, None)
        pairs = [(u[end], y[end]) for u, y in pairs for end in (ends if len(u) > 2 * _SHIFTED_ROWS else [slice(None)])]
        refining = copy.copy(self)
        refining.refine = True  # the stages' own errors would hide the lag's
        try:
            lags = self._usable(pairs, memory, 0)
            chain = refining._best_chain(lags)
        except ValueError:
            return np.inf
        errors = ChainRun(chain, lags).errors
        return float(errors[~wild_errors(errors, lags.outputs) & ~is_unsettled(chain, lags)].var())

    def _best_chain(self, lags: LagVectors) -> Chain:
        chain = self._estimate(lags)
        return refined(chain, lags, self._curve, self._formless(chain)) if self.refine else chain

    def _formless(self, chain: Chain) -> list[str]:
        """The names of the curves whose form the user has left open."""
        return [] if self.regression else [name for name, block in chain.items() if isinstance(block, Curve)]

    def _for_stages(self, lags: LagVectors) -> LagVectors:
        """The rows that the stages need: all of them, unless their result is only a start."""
        return lags.sample if self.refine else lags

    def _backfitted(self, chain: Chain, name: str, lags: LagVectors) -> Chain:
        """The chain with one curve estimated again."""
        points = next(points for it, points in ChainRun(chain, lags).partial_residuals() if it == name)
        return chain | {name: self._curve(name, points)}

    def _curve(self, name: str, points: Points) -> Curve:
        """The regression of these points, as the block of this name."""
        return smooth_curve(name, points, self.regression, name == self._input_curve)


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
    name, block = next((name, block) for name, block in chain.items() if not isinstance(block, Curve))
    if isinstance(block, IIR):
        return chain | {name: IIR(np.pad(block.b, (delay, 0)), block.a)}
    return chain | {name: FIR(np.pad(block.coefficients, (delay, 0)))}
