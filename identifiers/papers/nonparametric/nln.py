"""A filter between two curves, from a continuous experiment and a binary one."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from ....blocks import FIR, Affine, Curve, Polynomial
from ....blocks.arrays import Array, refuse_huge, refuse_tiny
from ....blocks.settings import interval, sample_count, whole
from ....graphs import Graph
from ...core.criterion import Criterion, chance_share
from ...core.filters import response
from ...core.influence import influences
from ...core.normalisation import standardiser
from ...curves.bases import fitted, polynomial_over, spline_over
from ...curves.knots import thinned
from ..assumptions import dependence, least_samples
from ..lag_vectors import LagVectors
from .cascade import MAX_LENGTH, CensoringCascade, Chain, Regression, errors_of, through, unit_filter
from .compensator import noise_compensator
from .kernel_regression import KernelRegression

_SHORTEST_BINARY, _FEWEST_SWITCHES = 32, 8
_HIGHEST_DEGREE, _STIFF_INTERVALS, _SUPPLE_INTERVALS = 5, 5, 13

_RESOLVED = 0.04
"""Inputs of η that are nearer than this share of their range are one pattern's, blurred by the error in γ."""

_ROUGHER, _TELLING, _RISE = 3, 0.02, 0.7
"""Worth a warning: errors so many times those on the binary record, and this share of y's spread; and an η whose
rise is under this share of its travel."""

_NARROW = 0.2
"""If the binary record spans less of y than this, η may mislead beyond it, so a straight η gives another start."""


def _binary_ending(u: Array) -> int:
    """How many of the last samples take just two values; 0 if that could be chance."""
    others = u[::-1] != u[-1:]
    if not others.any():
        return 0
    third = others & (u[::-1] != u[::-1][np.argmax(others)])
    count = int(np.argmax(third)) if third.any() else len(u)
    return count if count >= _SHORTEST_BINARY and np.count_nonzero(np.diff(u[-count:])) >= _FEWEST_SWITCHES else 0


def experiments(lags: LagVectors) -> tuple[LagVectors, LagVectors]:
    """The rows of the continuous experiment, and those of the binary one, which is a record or the end of one."""
    is_binary = np.zeros(len(lags.u), bool)
    is_wholly_binary = is_binary.copy()
    for start, end in zip(np.append(0, lags.ends[:-1]), lags.ends, strict=True):
        first = end - _binary_ending(lags.u[start:end])
        is_binary[first:end] = is_wholly_binary[first + lags.length - 1 : end] = True
    continuous, binary = (lags.with_output(np.where(it, lags.y, np.nan)) for it in (~is_binary, is_wholly_binary))
    for name, part in (("continuous", continuous), ("binary", binary)):
        if len(part) < least_samples(2 * lags.length):
            raise ValueError(
                f"NonparametricNLN needs a continuous record and a binary one, but found {len(part)} {name} samples; "
                "call fit([u, u_binary], [y, y_binary]) or conduct(graph), or use identify(u, y, 'nln') on one record"
            )
    if binary.levels != 2:
        raise ValueError(f"the binary records must share two levels, but have {binary.levels}")
    return continuous, binary


def _is_monotonic(curve: Curve, x: Array) -> bool:
    slopes = curve.slope(np.linspace(x.min() - np.ptp(x) / 4, x.max() + np.ptp(x) / 4, 200))
    return bool(slopes.min() > 0 or slopes.max() < 0)


def _inner_signal(curve: Curve, x: Array, noise: Array, y: Array) -> Array:
    """Stage 3: an unbiased estimate of the signal that the curve, known over `x`, turned into y."""
    grid = np.linspace(x.min() - 20 * np.ptp(x), x.max() + 20 * np.ptp(x), 20_000)
    grid = grid if curve(grid[0]) < curve(grid[-1]) else grid[::-1]
    values = np.maximum.accumulate(curve(grid))
    low, high = np.nanquantile(y, [0.001, 0.999])
    trim = min(np.quantile(np.abs(noise), 0.9), (high - low) / 4)
    compensator = noise_compensator(lambda s: np.interp(s, values, grid), noise, (low + trim, high - trim))
    return np.where(np.isnan(y), np.nan, compensator(np.nan_to_num(y)))


class NonparametricNLN(CensoringCascade):
    """y = η(γ ∗ μ(u)) + z with a monotonic η, in the four stages of Mzyk (2019), equations 35 to 47.

    It is fitted to two records, `fit([u, u_binary], [y, y_binary])`: a continuous one, and one that
    switches at random between two levels at which μ differs. One record with the second after the first also serves.

    The stages need independent samples in the first, but refinement does not.

    1. The slope of the censored continuous record is γ. Unlike (38), it has an intercept.
    2. In the binary record μ is a mere scale, so the input of η is known. A polynomial through the outputs is η,
       and what it leaves is the noise.
    3. `noise_compensator` undoes η in the mean. The printed (45) is biased, and this is its correction.
    4. What remains is a Hammerstein system, and regression gives μ.

    G. Mzyk, "Nonparametric System Identification Matlab Toolbox", Proceedings of the 16th International Conference on
    Informatics in Control, Automation and Robotics (ICINCO), 2019, pages 691-698, doi:10.5220/0007922306910698.

    Args:
        length: The number of the filter's coefficients.
        degree: The degree of η. By default it is chosen for stage 2, and refinement lets η take any shape.
        operating_point, kept: As in `CensoringCascade`.
        regression, delay, refine, outliers: As in `NonparametricCascade`, which gives the attributes too.
    """

    def __init__(
        self,
        length: int,
        degree: int | None = None,
        operating_point: float | None = None,
        kept: int | None = None,
        regression: Regression | None = None,
        delay: int | None = None,
        refine: bool = True,
        outliers: bool = True,
    ) -> None:
        super().__init__(regression, delay, refine, outliers)
        self.length = whole(length, "length", 1, MAX_LENGTH)
        self.degree = None if degree is None else whole(degree, "degree", 1, 9)
        self._set_censoring(operating_point, kept)

    def conduct(
        self, graph: Graph, samples: int = 20_000, limits: tuple[float, float] = (-1, 1), seed: int | None = None
    ) -> Self:
        """Run both experiments on a graph, and fit them.

        The first input is uniform within `limits`. The second is a fifth as long, and switches between the
        levels that gave the lowest and the highest output, so that it spans the whole of η.
        """
        if not isinstance(graph, Graph) or (len(graph.inputs), len(graph.outputs)) != (1, 1):
            raise ValueError(f"conduct takes a graph with one input and one output, but got {graph!r}")
        ends, samples = interval(limits, "limits"), sample_count(samples, "samples", 50 * self.length + 200)
        if ends[0] == ends[1]:
            raise ValueError(f"the two limits must differ, but got {limits!r}")
        refuse_huge(ends, "limits")
        refuse_tiny([ends], "limits")
        random = np.random.default_rng(None if seed is None else whole(seed, "seed", 0))

        def response(u: Array) -> Array:
            return graph.detached().simulate(u, seed=int(random.integers(2**32)))[graph.outputs[0]]

        u = random.uniform(ends[0], ends[1], samples)
        y = response(u)
        lag = int(influences(standardiser(u)(u), standardiser(y)(y), np.arange(samples // 2)).max(axis=0).argmax())
        levels = np.linspace(ends[0], ends[1], 41)
        effect = KernelRegression().fit(u[: samples - lag], y[lag:]).predict(levels)
        binary = random.choice(levels[[effect.argmin(), effect.argmax()]], samples // 5)
        return self.fit([u, binary], [y, response(binary)])

    def _memory(self, samples: int) -> int:
        return self.length

    def _stages(self, lags: LagVectors) -> list[Chain]:
        continuous, binary = experiments(lags)
        censored = self._window(continuous).slope
        lags, continuous, binary = map(self._for_stages, (lags, continuous, binary))
        linear, static2, x, noise = self._from_binary(binary, censored)
        inner = continuous.with_output(_inner_signal(static2, x, noise, continuous.y))

        def completed(chain: Chain) -> Chain:
            if self.degree or not self.refine:
                return chain | {"static2": static2.transformed(Affine(1, errors_of(chain, inner).mean()))}
            # Refinement starts with one stiff curve: two supple ones would absorb each other's errors.
            intervals = _SUPPLE_INTERVALS if isinstance(chain["static1"], Polynomial) else _STIFF_INTERVALS
            x = lags.of_rows(through(chain, lags.u))
            return chain | {"static2": fitted(spline_over(x, intervals), x, lags.outputs, 1e-3)[0]}

        parts = [self._hammerstein_part(linear, inner)]
        if self.refine and not self.degree and np.ptp(static2(x)) < _NARROW * np.ptp(continuous.outputs):
            parts.append(self._hammerstein_part(linear, continuous))
        if self.refine and not self.regression:  # η can make up for a supple μ, and so hide that it is a polynomial
            u = thinned(continuous.inputs)
            parts.append(parts[-1] | {"static1": fitted(polynomial_over(u, 3), u, parts[-1]["static1"](u))[0]})
        return [completed(part) for part in parts]

    def _from_binary(self, binary: LagVectors, censored: Array) -> tuple[FIR, Curve, Array, Array]:
        """Stage 2: γ, η, the input of η and the noise, given the direction that censoring has found."""
        switch = (binary.u == binary.inputs[-1]) - 0.5
        plane = binary.equations(switch)
        slope, y = plane.solve(), binary.outputs
        if plane.cost(slope) >= len(y) * y.var() * (1 - min(chance_share(self.length, len(y)), 1 / 2)):
            raise ValueError(
                "y does not follow the binary input beyond its noise; choose two levels at which the input curve "
                "differs more, or use identify(u, y, 'nln')"
            )
        # With a monotonic η the binary record shows γ too, even where μ has no slope for censoring to find.
        directions = [censored, *([slope[:-1]] if self.refine else [])]
        filters = [unit_filter(direction) for direction in directions if direction.any()] or [unit_filter(slope[:-1])]
        fits = [(*self._output_curve(binary.of_rows(response(it, switch)), y), it) for it in filters]
        _, static2, linear = min(fits, key=lambda fit: fit[0])
        x = binary.of_rows(response(linear, switch))
        return linear, static2, x, y - static2(x)

    def _hammerstein_part(self, linear: FIR, inner: LagVectors) -> Chain:
        """Stage 4: μ and γ, from u to the inner signal."""
        static: Curve = Polynomial(np.zeros(1))
        for _ in range(2):
            static = self._backfitted(inner.u, static, linear, inner)
        return {"static1": static, "linear": linear}

    def _output_curve(self, x: Array, y: Array) -> tuple[float, Curve]:
        """The Bayesian criterion of the best monotonic polynomial, and that curve.

        Least squares on the samples is that on the means of the input's patterns, (41) and (44), by their counts.
        """
        ordered = np.unique(x)
        distinct = max(1 + int(np.count_nonzero(np.diff(ordered) > _RESOLVED * np.ptp(x))), len(ordered) // 4)
        if self.degree and self.degree >= distinct:
            raise ValueError(
                f"degree is {self.degree}, but the binary input gives the output curve only {distinct} distinct "
                "inputs; lower it, or leave it out"
            )
        degrees = [self.degree] if self.degree else range(1, max(min(distinct - 1, _HIGHEST_DEGREE), 1) + 1)
        fits = [(degree, *fitted(polynomial_over(x, degree), x, y)) for degree in degrees]
        sound = [fit for fit in fits if _is_monotonic(fit[1], x)] or fits[:1]
        scored = [(Criterion(len(x)).score(cost / len(x), degree), curve) for degree, curve, cost in sound]
        return min(scored, key=lambda it: it[0])

    def _kept_forms(self) -> list[str]:
        return super()._kept_forms() + ["static2"] * bool(self.degree)

    def _warnings(self, lags: LagVectors, taps: dict[str, Array], errors: Array) -> Iterator[str]:
        remedy, (continuous, binary) = "identify(u, y, 'nln') does not need that", experiments(lags)
        if not self.refine and (evidence := dependence(continuous)):
            yield f"the continuous input must have independent samples, but {evidence}; refine=True does not need that"
        if self._shortfall and not self.refine:
            yield f"{self._shortfall}; with refine=True the filter is also read from the binary record"
        rough, fine = (lags.as_signal(errors)[part.rows].std() for part in (continuous, binary))
        if self.refine and rough > max(_ROUGHER * fine, _TELLING):
            yield (
                f"the model errs {rough / (fine or 1e-16):.3g} times as much on the continuous record as on the binary "
                "one; unless the noise differs so, choose binary levels that span more of the output curve, or use "
                "identify(u, y, 'nln')"
            )
        steps = np.diff(self.model_["static2"](np.quantile(taps["linear"], np.linspace(0.01, 0.99, 50))))
        if abs(steps.sum()) < _RISE * np.abs(steps).sum():
            yield f"the output curve must be monotonic, but it turns back; {remedy}"
