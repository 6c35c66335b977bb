"""Match a filter's output X·h to a curve's output F·w, under each of the papers' constraints."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ....blocks.arrays import Array, is_complex
from ...core.identifier import warn
from ...core.least_squares import NormalEquations
from ...core.regressors import lags, with_whole_past
from .smoothing import likeliest_ridge

Pairs = list[tuple[Array, Array]]

_CHUNK, _STRETCHES_PER_FOLD = 1024, 3
_ITERATIONS, _SETTLED = 10_000, 1e-10

_FIRST_RIDGE = 1e-2
"""Large enough to keep any kernel from matching noise, which is all that a first h needs."""


class Scatter(NamedTuple):
    """XᴴX, XᴴF and FᴴF of the columns, and the means that were taken out of them if they are real."""

    xx: Array
    xf: Array
    ff: Array
    x_mean: Array
    f_mean: Array
    samples: int

    @classmethod
    def of(cls, parts: Iterable[NormalEquations], length: int) -> "Scatter":
        """The total of parts that `summed` gave, in which X has `length` columns."""
        parts = list(parts)
        sums, samples = np.sum([it.moment for it in parts], axis=0), sum(it.samples for it in parts)
        mean = 0 * sums if is_complex(sums) else sums / max(samples, 1)
        gram = sum((it.gram for it in parts), -np.outer(sums, mean))
        x, f = slice(length), slice(length, None)
        return cls(gram[x, x], gram[x, f], gram[f, f], mean[x], mean[f], samples)

    def window(self, columns: slice) -> "Scatter":
        """With only some columns of X."""
        return self._replace(xx=self.xx[columns, columns], xf=self.xf[columns], x_mean=self.x_mean[columns])

    def projected(self, basis: Array) -> "Scatter":
        """With F·basis for F."""
        return self._replace(xf=self.xf @ basis, ff=basis.conj().T @ self.ff @ basis, f_mean=self.f_mean @ basis)

    def products(self, h: Array, w: Array) -> Array:
        """‖X·h‖², Re (X·h)ᴴ(F·w) and ‖F·w‖²."""
        return np.array([np.vdot(h, self.xx @ h), np.vdot(h, self.xf @ w), np.vdot(w, self.ff @ w)]).real

    @property
    def fx(self) -> Array:
        """FᴴX."""
        return self.xf.conj().T

    def regression(self, right: Array, ridge: float) -> Array:
        """(FᴴF + c·I)⁻¹·right."""
        ridge = max(ridge, 1e-14 * (self.ff.trace().real + self.samples), 1e-300)
        return np.linalg.solve(self.ff + ridge * np.eye(len(self.ff)), right)

    def whitener(self) -> Array:
        """W such that X·W is orthonormal, over the directions that the signal excites."""
        values, vectors = np.linalg.eigh(self.xx)
        kept = values > 1e-11 * max(values[-1], self.samples)
        return np.asarray(vectors[:, kept] / np.sqrt(values[kept]))


def _spans(pairs: Pairs, first: int, length: int) -> list[tuple[Array, Array, int, int]]:
    """Each record, with the start and the stop of the rows whose lags are all in it."""
    start = max(first + length - 1, 0)
    return [(x, z, start, max(len(z) + min(first, 0), start)) for x, z in pairs]


def summed(
    pairs: Pairs, first: int, length: int, features: Callable[[Array], Array], folds: int = 1, about: int | None = None
) -> list[NormalEquations]:
    """The products of [X, F] for pairs (x, z), shared in stretches among `folds` sums. Rows with a gap are left out.

    X holds `length` lags of x from `first` on, and Fᵀ is `features(z)`. If there are many more than `about` samples,
    evenly spread stretches of them are used.
    """
    spans = _spans(pairs, first, length)
    total = max(sum(stop - start for *_, start, stop in spans), 1)
    step = _CHUNK if folds == 1 else int(np.clip(total // (_STRETCHES_PER_FOLD * folds), 1, _CHUNK))
    chunks = [(x, z, k, min(k + step, stop)) for x, z, start, stop in spans for k in range(start, stop, step)]
    sums = [NormalEquations(length + len(features(np.zeros(1))), pairs[0][0].dtype.type) for _ in range(folds)]
    for number, (x, z, start, stop) in enumerate(chunks[:: max(total // (about or total), 1)]):
        both = np.concatenate([lags(x, first, length, start, stop), features(z[start:stop])])
        sums[number % folds].add(both, 1 + 0 * both.sum(axis=0))  # regressing 1 on the columns sums them
    return sums


def matchable(pairs: Pairs, first: int, length: int) -> Array:
    """The samples of z whose rows `summed` keeps. A curve is known only over their range."""
    spans = _spans(pairs, first, length)
    z = np.concatenate([z[i:j] + 0 * with_whole_past(x, length - 1)[i - first : j - first] for x, z, i, j in spans])
    return np.asarray(z[~np.isnan(z)])


def correlation(products: Array) -> float:
    """The correlation of two signals, given their `Scatter.products`."""
    return float(products[1] / np.sqrt(products[0] * products[2])) if min(products[0], products[2]) > 0 else 0.0


def equal_power(scatter: Scatter, h: Array, w: Array) -> tuple[Array, Array]:
    """h and w, scaled so that both outputs have unit variance."""
    of_x, _, of_f = scatter.products(h, w) / max(scatter.samples, 1)
    return h / np.sqrt(of_x if of_x > 0 else 1), w / np.sqrt(of_f if of_f > 0 else 1)


def canonical_pair(scatter: Scatter, ridge: float) -> tuple[Array, Array]:
    """The h and w that maximise hᴴXᴴFw / √(hᴴXᴴXh · wᴴ(FᴴF + c·I)w), by eliminating w."""
    whitener, to_w = scatter.whitener(), scatter.regression(scatter.fx, ridge)
    h = np.zeros(len(whitener))
    if whitener.size:
        h = whitener @ np.linalg.eigh(whitener.conj().T @ scatter.xf @ to_w @ whitener)[1][:, -1]
    return equal_power(scatter, h, to_w @ h)


def coupled_least_squares(scatter: Scatter, ridge: float) -> tuple[Array, Array, int]:
    """Regress r = (X·h + F·w)/2 on X and on F in turn, until h and w settle. Also gives the number of rounds."""
    whitener = scatter.whitener()
    h_from_w = whitener @ whitener.conj().T @ scatter.xf
    w_from_h, w_from_w = scatter.regression(scatter.fx, ridge), scatter.regression(scatter.ff, ridge)
    h, w = whitener @ np.random.default_rng(0).standard_normal(whitener.shape[1]), np.zeros(len(scatter.ff))
    for rounds in range(1, _ITERATIONS + 1):
        previous, h, w = h, (h + h_from_w @ w) / 2, (w_from_h @ h + w_from_w @ w) / 2
        beta = np.linalg.norm(h)
        h, w = h / beta, w / beta
        if rounds > 2 and np.linalg.norm(h - previous) < _SETTLED:
            break
    else:
        warn(f"the coupled regressions had not settled after {_ITERATIONS} rounds; use solver='direct'")
    return *equal_power(scatter, h, w), rounds


def fixed_coefficient(scatter: Scatter, ridge: float, index: int) -> tuple[Array, Array]:
    """The h and w that minimise ‖X·h − F·w‖² + c·‖w‖² with h[index] = 1."""
    to_w = scatter.regression(scatter.fx, ridge)
    cost, free = scatter.xx - scatter.xf @ to_w, np.arange(len(scatter.xx)) != index
    h = np.ones(len(free), cost.dtype)
    h[free] = -np.linalg.lstsq(cost[np.ix_(free, free)], cost[free, index])[0]
    return h, to_w @ h


def fixed_norm(scatter: Scatter) -> tuple[Array, Array]:
    """The h and w that minimise ‖X·h − F·w‖² with ‖h‖² + ‖w‖² = 1."""
    least = np.linalg.eigh(np.block([[scatter.xx, -scatter.xf], [-scatter.fx, scatter.ff]]))[1][:, 0]
    return least[: len(scatter.xx)], least[len(scatter.xx) :]


def suitable_ridge(scatter: Scatter) -> float:
    """The likeliest ridge for the regression of X·h on F, with h from a first solution."""
    h, _ = canonical_pair(scatter, _FIRST_RIDGE)
    eigenvalues, vectors = np.linalg.eigh(scatter.ff)
    moments, energy = np.abs(h.conj() @ scatter.xf @ vectors), np.vdot(h, scatter.xx @ h).real
    return likeliest_ridge(eigenvalues, moments, float(energy), scatter.samples)[0]


def held_out_correlation(folds: list[NormalEquations], length: int, ridge: float) -> float:
    """The correlation of X·h and F·w over all samples, with each fold's h and w solved from the other folds."""
    products = np.zeros(3)
    for fold in folds:
        h, w = canonical_pair(Scatter.of((other for other in folds if other is not fold), length), ridge)
        products += Scatter.of([fold], length).products(h, w)
    return correlation(products)
