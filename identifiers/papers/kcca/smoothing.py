"""Kernel ridge regression of one signal on another, with the width and the ridge that the data favours."""

import numpy as np

from ....blocks.arrays import Array, is_complex
from ....blocks.compiling import kernel
from .features import Expansion, Features, Kernel, argument

_WIDTHS = (2.0, 1.0, 0.5, 0.25, 0.125)
_BINS_PER_DEVIATION, _MOST_WIDTHS = 50, 100


@kernel
def likeliest_ridge(eigenvalues: Array, moments: Array, energy: float, samples: int) -> tuple[float, float]:
    """The ridge c of greatest marginal likelihood (MacKay, 1992), and −2·log of that likelihood but for a constant.

    `eigenvalues` are those of FᵀF, `moments` is Fᵀy along its eigenvectors, and `energy` is yᵀy.
    """
    best, lowest = 1.0, np.inf
    for half_decades in range(-14, 7):
        ridge, cost, complexity = 10.0 ** (half_decades / 2), energy, 0.0
        for i in range(len(eigenvalues)):
            spread = max(eigenvalues[i], 0.0) + ridge
            cost -= moments[i] ** 2 / spread
            complexity += np.log(spread / ridge)
        score = samples * np.log(max(cost, 1e-12 * energy, 1e-300)) + complexity
        if score < lowest:
            best, lowest = ridge, score
    return best, lowest


def kernel_ridge(x: Array, y: Array) -> Expansion:
    """The Gaussian expansion of y on x, both of moderate size, over the samples where neither is NaN.

    Neighbouring points are pooled first, so that trying a width costs the same for any number of samples. For
    complex signals the expansion is of the gain y/x on |x|, with the weights |x|².
    """
    known = ~np.isnan(x + y)
    x, y, level = x[known], y[known], 0.0 if is_complex(y) else y[known].mean()
    y, deviation, carrier, x = y - level, x.std() or 1.0, x if is_complex(x) else np.ones(len(x)), argument(x)
    bins, powers = ((x - x.min()) * (_BINS_PER_DEVIATION / deviation)).astype(int), np.abs(carrier) ** 2
    counts, products = np.bincount(bins, powers), carrier.conj() * y
    sums = np.bincount(bins, products.real) + (1j * np.bincount(bins, products.imag) if is_complex(y) else 0)
    filled = counts > 0
    sites, sums, counts = np.bincount(bins, powers * x)[filled] / counts[filled], sums[filled], counts[filled]
    fits: list[tuple[float, Features, Array]] = []
    for width in _WIDTHS:
        features = Features(Kernel(width * deviation), sites, 1e-8)
        rows = features(sites)
        eigenvalues, vectors = np.linalg.eigh((rows * counts) @ rows.T)
        moments = rows @ sums @ vectors
        ridge, score = likeliest_ridge(eigenvalues, np.abs(moments), float(np.vdot(y, y).real), len(y))
        if fits and (score > fits[-1][0] or np.ptp(x) > _MOST_WIDTHS * width * deviation):
            break
        fits.append((score, features, vectors @ (moments / (eigenvalues + ridge))))
    _, features, weights = fits[-1]
    features.limits = (x.min(), x.max())
    return features.curve(weights, level)
