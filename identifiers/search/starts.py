"""Starting points for the cascades, from linear algebra alone. The start decides where the fit ends."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ...blocks import Curve, Offset
from ...blocks.arrays import Array
from ...graphs import series
from ..core.influence import bridged
from ..core.normalisation import Filter, scaled
from ..core.regressors import hessian_direction, lags_from_rest, regression
from ..curves.bases import fitted, spline_over
from .dealing import deals, features
from .families import FIRST_INTERVALS, thinned
from .linear import filtered, rational_fits, simplest
from .orders import coefficients, delayed, filter_of
from .workbench import Candidate

SAMPLES, _LONG = 4000, 48

POOR = 1e-2
"""A mean squared error, over the output's variance, that a model which lacks much would have."""

_THROUGH = filter_of(np.ones(1), np.ones(1))


def response(block: Filter, x: Array) -> Array:
    """The filter's output from rest."""
    return filtered(*coefficients(block), x)


def _cascade(structure: str, cost: float, **blocks: Any) -> tuple[float, Candidate]:
    return cost, Candidate(structure, series(**blocks))


class Starts:
    """Starts for one standardised record, whose delay is under `reach`. Each comes with a rough cost."""

    def __init__(self, u: Array, y: Array, reach: int, seed: int = 0) -> None:
        self.u, self.y, self.reach = u[:SAMPLES], y[:SAMPLES], reach
        self._known = ~np.isnan(self.y)
        self._count = int(self._known.sum())
        self._intervals = int(np.clip(self._count // 40, 1, FIRST_INTERVALS))
        self._random = np.random.default_rng(seed)

    def filter(self, x: Array, y: Array, most_order: int = 4, tolerance: float = 0.0) -> Filter:
        """The simplest filter that takes x to y."""
        fit = simplest(rational_fits(x, y, most_order, self.reach), self._count, tolerance)
        return filter_of(fit.b, fit.a)

    @cached_property
    def _linear(self) -> Filter:
        return self.filter(self.u, self.y, 8)

    def curve(self, x: Array, y: Array, smoothing: float = 1e-2) -> tuple[Curve, float]:
        """The spline that takes x to y, and its cost."""
        return fitted(spline_over(thinned(x), self._intervals), x, y, smoothing)

    def _unit(self, block: Filter, x: Array) -> tuple[Filter, Array]:
        """The filter scaled to an output of unit variance, and that output."""
        output = response(block, x)
        size = output.std() or 1.0
        return scaled(block, 1 / size), output / size

    def _ending(self, block: Filter, x: Array) -> tuple[Filter, Offset, float]:
        """The filter scaled to take x to y, the offset that follows it, and the cost."""
        output = response(block, x)
        equations = regression(self.y, (output, 0, 1))
        gain, offset = solution = equations.solve_with_ridge()
        return scaled(block, gain or 1e-6), Offset(offset), equations.cost(solution)

    def _input_curve(self, x: Array) -> tuple[Array, float]:
        """f(x), where y is a filter's response to it, and the cost: the best rank-one part of an ARX model on
        several functions of x (Bai, 1998)."""
        rows, count = features(x), int(np.clip(self._count // 40, 1, self.reach + 4))
        vectors, sizes, _ = np.linalg.svd(rows @ rows.T / len(x))
        rows = (vectors / np.sqrt(sizes + 1e-9)).T @ rows
        equations = regression(self.y, *((row, 0, count) for row in rows), (bridged(self.y), 1, min(count, 4)))
        blocks = equations.gram[: 4 * count, : 4 * count].reshape(4, count, 4, count)
        numerators = equations.solve_with_ridge(1e-4)[: 4 * count].reshape(4, count)
        weights = np.linalg.eigh(numerators @ np.einsum("iaib->ab", blocks) @ numerators.T)[1][:, -1]
        onto = np.zeros((len(equations.moment), len(equations.moment) - 3 * count))
        onto[: 4 * count, :count] = np.kron(weights[:, np.newaxis], np.eye(count))
        onto[4 * count :, count:] = np.eye(len(onto) - 4 * count)
        return weights @ rows, equations.cost(onto @ equations.projected(onto).solve_with_ridge())

    def behind(self, x: Array) -> tuple[Curve, Filter, Offset, float]:
        """A curve, a filter and an offset that take x to y, and the cost."""
        shaped = self._input_curve(x)[0]
        curve = self.curve(x, shaped, 1e-6)[0]
        return curve, *self._ending(self.filter(shaped, self.y), curve(x))

    def even_direction(self, x: Array) -> Filter:
        """The filter along which y bends most, which sees even curves."""
        count = int(np.clip(self._count // 25, 1, self.reach + 10))
        x = x - x.mean()
        slow = [filtered(np.r_[np.zeros(count), 1], np.poly([pole] * n), x) for pole in (0.7, 0.93) for n in (1, 2)]
        rows = np.vstack([lags_from_rest(x, count), *slow])
        return self.filter(x, hessian_direction(rows, self.y) @ rows, 3, 0.1)

    def _long_even_direction(self) -> Filter:
        """The same over many lags, as an FIR filter from the first coefficient that stands out to the last."""
        b = hessian_direction(lags_from_rest(self.u - self.u.mean(), int(np.clip(self._count // 60, 2, _LONG))), self.y)
        first, last = np.flatnonzero(np.abs(b) >= 0.15 * np.abs(b).max())[[0, -1]]
        return delayed(filter_of(b[first : last + 1], np.ones(1)), first)

    def _before_curve(self, block: Filter, x: Array) -> tuple[Filter, Curve, float]:
        block, inner = self._unit(block, x)
        return block, *self.curve(inner, self.y)

    def _random_filter(self, delay: int) -> Filter:
        def factor(radius: float) -> Array:
            pair = radius * np.exp(np.array([1j, -1j]) * np.pi * self._random.random() ** 1.5)
            return np.poly(pair if self._random.random() < 0.5 else pair[:1].real).real

        b = factor(self._random.uniform(0.3, 1.5)) if self._random.random() < 0.6 else np.array([1, 1e-3])
        return delayed(filter_of(b, factor(1 - 0.7 * self._random.random() ** 2 - 0.01)), delay)

    def linear(self, effort: int, found: Mapping[str, Candidate]) -> Iterator[tuple[float, Candidate]]:
        """The linear model."""
        block, offset, cost = self._ending(self._linear, self.u)
        yield _cascade("linear", cost, linear=block, output_offset=offset)

    @cached_property
    def hammerstein_fit(self) -> tuple[Curve, Filter, Offset, float]:
        """`behind` for the record's own input."""
        return self.behind(self.u)

    def hammerstein(self, effort: int, found: Mapping[str, Candidate]) -> Iterator[tuple[float, Candidate]]:
        """The rank-one start; with more effort, the filter for each of several curves."""
        starts = [] if effort else [self.hammerstein_fit]
        curves = [self.curve(self.u, row, 1e-6)[0] for row in features(self.u)[:2]] if effort else []
        curves += [found["nln"].graph["static1"]] if "nln" in found else []
        starts += [(c, *self._ending(self.filter(c(self.u), self.y, 6), c(self.u))) for c in curves]
        for curve, block, offset, cost in starts:
            yield _cascade("hammerstein", cost, static=curve, linear=block, output_offset=offset)

    @cached_property
    def _wiener_filters(self) -> list[Filter]:
        return [self._linear, self.even_direction(self.u)]

    def _guesses(self, x: Array, count: int) -> list[Filter]:
        """Of many random filters, those on whose output y depends most."""

        def cost(block: Filter) -> float:
            equations = regression(self.y, *((row, 0, 1) for row in features(response(block, x))))
            return equations.cost(equations.solve_with_ridge())

        return sorted((self._random_filter(int(self._random.integers(self.reach))) for _ in range(40)), key=cost)[
            :count
        ]

    def wiener(self, effort: int, found: Mapping[str, Candidate]) -> Iterator[tuple[float, Candidate]]:
        """The linear model and the even direction; with effort, random filters and, if all is poor, a long one."""
        filters = self._guesses(self.u, 4) if effort else list(self._wiener_filters)
        if effort == 1 and all(candidate.error > POOR for candidate in found.values()):
            filters.append(self._long_even_direction())
        for other, name in (("lnl", "linear1"), ("nln", "linear")):
            filters += [_with_whole_delay(found[other], name)] if other in found else []
        for guess in filters:
            block, curve, cost = self._before_curve(guess, self.u)
            yield _cascade("wiener", cost, linear=block, static=curve)

    def _dealt(self, filters: list[Filter], count: int) -> Iterator[tuple[float, Candidate]]:
        for front, back in deals(self.u, self.y, filters, count):
            front, x = self._unit(front, self.u)
            back, rows = scaled(back, 1 / back.noise_gain()), features(x)
            equations = regression(self.y, *((row, 0, 1) for row in response(back, rows)))
            curve = self.curve(x, equations.solve_with_ridge(1e-6)[:-1] @ rows, 1e-6)[0]
            back, offset, cost = self._ending(back, curve(x))
            yield _cascade("lnl", cost, linear1=front, static=curve, linear2=back, output_offset=offset)

    def lnl(self, effort: int, found: Mapping[str, Candidate]) -> Iterator[tuple[float, Candidate]]:
        """Deals of the linear model, and the best second half for each of several first filters."""
        if not effort:
            yield from self._dealt([self._linear], 3)
            fronts = [found["wiener"].graph["linear"]] if "wiener" in found else self._wiener_filters
            fronts = [*fronts, _THROUGH]
        else:
            if "lnl" in found:
                yield from self._dealt([found["lnl"].graph["linear1"], found["lnl"].graph["linear2"]], 3)
            guesses = [self._random_filter(0) for _ in range(24)]
            fronts = sorted(guesses, key=lambda guess: self._input_curve(response(guess, self.u))[1])[:4]
        for guess in fronts:
            front, x = self._unit(delayed(guess, 0), self.u)
            curve, back, offset, cost = self.hammerstein_fit if guess is _THROUGH else self.behind(x)
            front, back = delayed(front, back.delay), delayed(back, 0)
            yield _cascade("lnl", cost, linear1=front, static=curve, linear2=back, output_offset=offset)

    def nln(self, effort: int, found: Mapping[str, Candidate]) -> Iterator[tuple[float, Candidate]]:
        """The best Wiener model behind each of several first curves."""
        rows = features(self.u)
        if effort:
            shapes = [self._random.standard_normal(len(rows)) @ rows for _ in range(3)]
            shapes += [found["nln"].graph["static1"](self.u)] if "nln" in found else []
        else:
            first = found["hammerstein"].graph["static"] if "hammerstein" in found else self.hammerstein_fit[0]
            shapes = [first(self.u), self.u, rows[1]]
        for shape in shapes:
            curve = self.curve(self.u, (shape - shape.mean()) / (shape.std() or 1), 1e-6)[0]
            x = curve(self.u)
            filters = self._wiener_filters if shape is self.u else [self.filter(x, self.y), self.even_direction(x)]
            for guess in [*filters, *self._guesses(x, 1)] if effort > 1 else filters:
                block, last, cost = self._before_curve(guess, x)
                yield _cascade("nln", cost, static1=curve, linear=block, static2=last)


def _with_whole_delay(candidate: Candidate, name: str) -> Filter:
    blocks = candidate.graph.blocks.values()
    return delayed(candidate.graph[name], sum(block.delay for block in blocks if isinstance(block, Filter)))
