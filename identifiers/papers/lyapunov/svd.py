"""A Wiener model from its expansion into products of past inputs."""

from collections import Counter
from itertools import combinations_with_replacement
from math import comb, factorial, prod

import numpy as np

from ....blocks import FIR, GaussianNoise
from ....blocks.arrays import rms
from ....blocks.settings import whole
from ...batch.linear_regression import require_rows
from ...core.identifier import Identifier
from ...core.least_squares import NormalEquations
from ...core.normalisation import cascade, standardiser
from ...core.records import Records
from ...curves.bases import fitted, polynomial_over
from ..lag_vectors import LagVectors

MAX_PRODUCTS = 2000
_CHUNK = 4096

Product = tuple[int, ...]
"""The lags that are multiplied together, in ascending order."""


def _orderings(product: Product) -> int:
    """The multinomial coefficient: how many times the product appears in (bᵀφ)^degree."""
    return factorial(len(product)) // prod(map(factorial, Counter(product).values()))


class SVDWiener(Identifier):
    """An FIR filter and a polynomial by one regression and one SVD, after Lacy and Bernstein (2003).

    With φ the recent inputs, Σ c[d]·(bᵀφ)^d is linear in the products φ^α, whose weights are multiples of c[d]·b^α.
    Arranged with a row for each lag they form a matrix of rank one, and b is its leading singular vector. The
    polynomial is then a regression on bᵀφ. It needs no start, but there are (length + degree choose degree)
    products, and more than 2000 are refused.

    It stacks the weights of all degrees, and is built from the outline in X. Jing, N. Angarita-Jaimes, D. Simpson,
    R. Allen and P. Newland, "A Learning Approach to Identification of Nonlinear Physiological Systems Using Wiener
    Models", BIOSIGNALS, 472–476, 2011, doi:10.5220/0003163704720476.

    Attributes:
        model_: The blocks "linear" and "static" between two offsets.
        coefficients_: Its filter.
        noise_: White noise of the residual's size.
    """

    def __init__(self, length: int, degree: int = 3) -> None:
        self.length, self.degree = whole(length, "length", 1, MAX_PRODUCTS), whole(degree, "degree", 1, 15)
        if (count := comb(self.length + self.degree, self.degree)) > MAX_PRODUCTS:
            raise ValueError(
                f"length {length} and degree {degree} give {count:,} products of inputs, and SVDWiener is limited "
                f"to {MAX_PRODUCTS:,}; lower either, or use LyapunovWiener or identify(u, y, 'wiener')"
            )

    def _fit(self, records: Records) -> None:
        records.require_variation()
        inputs, outputs = (side[0] for side in records.joined())
        of_u, of_y = standardiser(inputs), standardiser(outputs)
        lags = LagVectors.of([(of_u(u), of_y(y)) for u, y in records.pairs()], self.length)
        weights = self._expansion(lags)
        shorter = [product for product in weights if len(product) < self.degree]
        matrix = [
            [np.sqrt(_orderings(product)) * weights[tuple(sorted((*product, lag)))] for product in shorter]
            for lag in range(self.length)
        ]
        b = np.linalg.svd(matrix, full_matrices=False)[0][:, 0]
        x = lags.of_rows(np.convolve(lags.u, b))
        size = rms(x) or 1.0
        curve, cost = fitted(polynomial_over(x / size, self.degree), x / size, lags.outputs)
        self.model_ = cascade(inputs, of_u, of_y.inverse(), linear=FIR(b / size), static=curve)
        self.coefficients_ = self.model_["linear"].coefficients
        self.noise_ = GaussianNoise(np.sqrt(cost / len(x)) / of_y.gain)

    def _expansion(self, lags: LagVectors) -> dict[Product, float]:
        """Each product's weight in a regression for y, divided by its multinomial coefficient."""
        degrees = range(self.degree + 1)
        products = [product for d in degrees for product in combinations_with_replacement(range(self.length), d)]
        row_of, equations = {product: row for row, product in enumerate(products)}, NormalEquations(len(products))
        for some in np.array_split(lags.rows, len(lags) // _CHUNK + 1):
            past, rows = lags.at(some), np.ones((len(products), len(some)))
            for row, product in enumerate(products[1:], 1):
                np.multiply(rows[row_of[product[:-1]]], past[product[-1]], out=rows[row])
            equations.add(rows, lags.y[some])
        require_rows(equations, self, "a lower length or degree")
        return {product: w / _orderings(product) for product, w in zip(products, equations.solve(), strict=True)}
