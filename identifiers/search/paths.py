"""Starts for one path from an input to an output, from linear algebra alone. The start decides where the fit ends."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...blocks import Curve, Envelope
from ...blocks.arrays import Array, is_complex
from ..batch.envelopes import flat_envelope
from ..batch.linear_fits import LinearFit, fir_fits, rational_fits, simplest, slow_fits
from ..core.delay import Lag
from ..core.filters import Filter, delayed, filter_of, filtered, response, scaled
from ..core.influence import bridged
from ..core.regressors import hessian_direction, lags_from_rest, moved, regression
from ..curves.bases import fitted, spline_over
from ..curves.knots import FIRST_INTERVALS, thinned
from .allocation import features

_LONG = 48
_LONGEST_COMPLEX = 24
_GUESSES = 40

_STANDS_OUT = 0.15
"""The share of a rough filter's largest coefficient from which another counts."""

_NEARER = 0.9999
"""Of lags that are equally strong, as all of a tone's are, that nearest the proposed delay is taken."""

THROUGH = filter_of(np.ones(1), np.ones(1))


class Path:
    """One standardised output, and how to explain it from a signal x that takes `lag` to `lag + delays` samples."""

    def __init__(self, y: Array, lag: int, delays: int, at_rest: bool, random: np.random.Generator) -> None:
        self.y, self.lag, self.delays, self.at_rest, self._random = y, lag, delays, at_rest, random
        self.count = int(np.count_nonzero(~np.isnan(y)))

    def _rest(self, x: Array) -> Any:
        return x[..., :1] if self.at_rest else x.mean(axis=-1, keepdims=True)

    def response(self, block: Filter, x: Array) -> Array:
        """The filter's output."""
        return response(block, x, self._rest(x))

    def _late(self, x: Array) -> Array:
        return moved(x, self.lag, self._rest(x)[0])

    def _rational(self, x: Array, y: Array, most_order: int, tolerance: float = 0.0) -> LinearFit:
        fits = rational_fits(self._late(x), y, most_order, self.delays, self.at_rest)
        if is_complex(y):
            longest = int(np.clip(self.count // 10, 1, _LONGEST_COMPLEX))
            fits += fir_fits(self._late(x), y, longest, int(np.argmax(fits[0].b != 0)))
        fit = simplest(fits, self.count // (1 + is_complex(y)), tolerance)
        return fit._replace(b=np.pad(fit.b, (self.lag, 0)), a=fit.a.astype(y.dtype))

    def filter(self, x: Array, most_order: int = 4) -> Filter:
        """The simplest filter that takes x to y, of those that a few lags show."""
        return self._rational(x, self.y, most_order).block

    def around_peak(self, x: Array) -> Filter:
        """Three coefficients around the strongest lag. For a narrow band, many other lags would fit as well."""
        count = min(self.lag + 2 * self.delays, len(x) // 2)
        strengths = np.abs(lags_from_rest(x, count)[:, count:].conj() @ np.nan_to_num(self.y[count:]))
        first = max(int(np.argmax(strengths * _NEARER ** np.abs(np.arange(count) - self.lag))) - 1, 0)
        return delayed(filter_of(regression(self.y, (x, first, 3)).solve_with_ridge()[:-1], np.ones(1)), first)

    def slow_fits(self, x: Array, matched: Sequence[Lag] | None = None) -> list[LinearFit]:
        """Filters that a few lags would not show, the best matched lag first."""
        return list(slow_fits(x, self.y, self.at_rest, matched))

    def any_filter(self, x: Array, most_order: int = 4) -> Filter:
        """The simplest of both kinds."""
        fast = self._rational(x, self.y, most_order)
        fast = fast._replace(error=self.ending(fast.block, x)[2] / max(self.count, 1))
        return simplest([fast, *self.slow_fits(x)], self.count).block

    def lag_filter(self, x: Array) -> Filter:
        """The best matched lag or, if none shows, a filter of first order."""
        return next((fit.block for fit in slow_fits(x, self.y, self.at_rest)), None) or self.filter(x, 1)

    def curve(self, x: Array, y: Array, smoothing: float = 1e-6) -> tuple[Curve, float]:
        """The spline that takes x to y, and its cost."""
        return fitted(spline_over(thinned(x), int(np.clip(self.count // 40, 1, FIRST_INTERVALS))), x, y, smoothing)

    def straight(self, x: Array) -> Curve | Envelope:
        """A curve that passes x as it is, with room to bend."""
        return flat_envelope(x) if is_complex(x) else self.curve(x, x)[0]

    def unit(self, block: Filter, x: Array) -> tuple[Filter, Array]:
        """The filter scaled to an output of unit variance, and that output."""
        output = self.response(block, x)
        size = output.std() if np.ptp(output.real) else 1.0
        return scaled(block, 1 / size), output / size

    def ending(self, block: Filter, x: Array) -> tuple[Filter, Any, float]:
        """The filter scaled to take x to y, the offset that follows it, and the cost."""
        equations = regression(self.y, (self.response(block, x), 0, 1))
        gain, offset = solution = equations.solve_with_ridge()
        return scaled(block, gain or 1e-6), offset, equations.cost(solution)

    def shaped(self, x: Array) -> tuple[Array, float]:
        """f(x), where y is a filter's response to it, and the cost: the best rank-one part of an ARX model on
        several functions of x (Bai, 1998)."""
        rows, count = features(x), int(np.clip(self.count // 40, 1, self.delays + 4))
        vectors, sizes, _ = np.linalg.svd(rows @ rows.T / len(x))
        rows = (vectors / np.sqrt(sizes + 1e-9)).T @ rows
        terms = [(self._late(row), 0, count) for row in rows]
        equations = regression(self.y, *terms, (bridged(self.y), 1, min(count, 4)))
        blocks = equations.gram[: 4 * count, : 4 * count].reshape(4, count, 4, count)
        numerators = equations.solve_with_ridge(1e-4)[: 4 * count].reshape(4, count)
        weights = np.linalg.eigh(numerators @ np.einsum("iaib->ab", blocks) @ numerators.T)[1][:, -1]
        onto = np.zeros((len(equations.moment), len(equations.moment) - 3 * count))
        onto[: 4 * count, :count] = np.kron(weights[:, np.newaxis], np.eye(count))
        onto[4 * count :, count:] = np.eye(len(onto) - 4 * count)
        return weights @ rows, equations.cost(onto @ equations.projected(onto).solve_with_ridge())

    def curve_before(self, block: Filter, x: Array) -> Curve:
        """The curve of x whose response through the filter is nearest y."""
        rows = features(x)
        equations = regression(self.y, *((row, 0, 1) for row in self.response(block, rows)))
        return self.curve(x, equations.solve_with_ridge(1e-6)[:-1] @ rows)[0]

    def even_direction(self, x: Array) -> Filter:
        """The filter along which y bends most, which sees even curves."""
        count, late = int(np.clip(self.count // 25, 1, self.delays + 10)), self._late(x) - x.mean()
        slow = [filtered(np.r_[np.zeros(count), 1], np.poly([pole] * n), late) for pole in (0.7, 0.93) for n in (1, 2)]
        rows = np.vstack([lags_from_rest(late, count), *slow])
        return self._rational(x, hessian_direction(rows, self.y) @ rows, 3, 0.1).block

    def long_even_direction(self, x: Array) -> Filter:
        """The same over many lags, as an FIR filter from the first coefficient that stands out to the last."""
        rows = lags_from_rest(self._late(x) - x.mean(), int(np.clip(self.count // 60, 2, _LONG)))
        b = hessian_direction(rows, self.y)
        first, last = np.flatnonzero(np.abs(b) >= _STANDS_OUT * np.abs(b).max())[[0, -1]]
        return delayed(filter_of(b[first : last + 1], np.ones(1)), first + self.lag)

    def random_filter(self, delay: int = 0) -> Filter:
        """A filter of first or second order."""
        random = self._random

        def factor(radius: float) -> Array:
            pair = radius * np.exp(np.array([1j, -1j]) * np.pi * random.random() ** 1.5)
            return np.poly(pair if random.integers(2) else pair[:1].real).real

        b = factor(random.uniform(0.3, 1.5)) if random.integers(5) < 3 else np.array([1, 1e-3])
        return delayed(filter_of(b, factor(0.99 - 0.7 * random.random() ** 2)), delay)

    def guesses(self, x: Array, count: int) -> list[Filter]:
        """Of many random filters, those on whose output y depends most."""

        def cost(block: Filter) -> float:
            equations = regression(self.y, *((row, 0, 1) for row in features(self.response(block, x))))
            return equations.cost(equations.solve_with_ridge())

        delays = self.lag + self._random.integers(self.delays, size=_GUESSES)
        return sorted(map(self.random_filter, delays.tolist()), key=cost)[:count]
