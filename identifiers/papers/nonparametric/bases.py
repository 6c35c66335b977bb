"""Orthonormal bases. Each gives ψᵢ(t), with a row for each i of a column and a column for each t.

The Hermite functions are orthonormal on the real line, the Laguerre functions on t ≥ 0, the others on [0, 1].
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ....blocks import Affine
from ....blocks.arrays import Array, as_signal
from ....blocks.compiling import kernel
from ....blocks.settings import one_of, whole

MAX_TERMS = 512


def trigonometric(i: Array, t: Array) -> Array:
    """1, then √2·sin(2πmt) and √2·cos(2πmt) for m = 1, 2, …"""
    return np.asarray(np.sqrt(1 + (i > 0)) * np.cos(2 * np.pi * ((i + 1) // 2 * t - i % 2 / 4)))


def cosine(i: Array, t: Array) -> Array:
    """1, then √2·cos(πit)."""
    return np.asarray(np.sqrt(1 + (i > 0)) * np.cos(np.pi * i * t))


def legendre(i: Array, t: Array) -> Array:
    """√(2i + 1)·Pᵢ(2t − 1)."""
    return np.asarray(np.sqrt(2 * i + 1) * np.polynomial.legendre.legvander(2 * t - 1, len(i) - 1).T)


def hermite(i: Array, t: Array) -> Array:
    """Hᵢ(t)·exp(−t²/2)/√(2ⁱ·i!·√π)."""
    first = np.pi**-0.25 * np.exp(-(t**2) / 2)
    return _recurring(first, len(i), lambda n, now, before: (2**0.5 * t * now - n**0.5 * before) / (n + 1) ** 0.5)


def laguerre(i: Array, t: Array) -> Array:
    """Lᵢ(t)·exp(−t/2)."""
    return _recurring(np.exp(-t / 2), len(i), lambda n, now, before: ((2 * n + 1 - t) * now - n * before) / (n + 1))


def haar(i: Array, t: Array) -> Array:
    """1, then √n·H(n·t − l) for n = 1, 2, 4, … and l < n, where H is 1 on [0, ½) and −1 on [½, 1)."""
    n = 2 ** np.floor(np.log2(i.clip(1)))
    half = np.minimum(np.floor(2 * n * t), 2 * n - 1) - 2 * (i - n)
    return np.where(i > 0, np.sqrt(n) * (half == 0) - np.sqrt(n) * (half == 1), 1)


def _recurring(first: Array, count: int, following: Callable[[int, Array, Array], Array]) -> Array:
    """A three-term recurrence on the functions themselves, since their polynomials would overflow."""
    psi = [0 * first, first]
    for n in range(count - 1):
        psi.append(following(n, psi[-1], psi[-2]))
    return np.array(psi[1:])


BASES = {basis.__name__: basis for basis in (trigonometric, cosine, legendre, hermite, laguerre, haar)}
_DOMAINS = {"hermite": (-1e3, 1e3), "laguerre": (0.0, 1e4)}
"""Beyond these, the functions of unbounded domains underflow."""


def orthonormal_basis(basis: str, t: Any, terms: int) -> Array:
    """The first `terms` functions of a basis, one in each row. Outside its domain they are 0.

    "trigonometric", "cosine", "legendre" and "haar" are on [0, 1], "laguerre" on t ≥ 0, "hermite" everywhere.
    """
    low, high = _DOMAINS.get(one_of(basis, "basis", BASES), (0.0, 1.0))
    t = as_signal(t, "t")
    if np.iscomplexobj(t):
        raise ValueError("t must be real, but is complex")
    i = np.arange(whole(terms, "terms", 1, MAX_TERMS))[:, np.newaxis]
    return np.where((low <= t) & (t <= high), BASES[basis](i, t.clip(low, high)), 0.0)


def onto_domain(basis: str, low: float, high: float, mean: float, std: float) -> Affine:
    """The map from data with this range, mean and standard deviation to the basis's variable t."""
    if basis == "hermite":
        return Affine(std, mean).inverse()
    margin = 1e-9 * (high - low)  # so that rounding leaves the ends inside
    return Affine(std / 4 if basis == "laguerre" else high - low + 2 * margin, low - margin).inverse()


@kernel
def orthonormalise(grams: Array, weights: Array) -> None:
    """Gram-Schmidt: for each Gram matrix G, fill a zero W so that it is lower triangular and W·G·Wᵀ = I.

    The first rows of W then fit the first functions alone, so one pass serves every cut-off. A function that
    the earlier ones already span gets a row of zeros.
    """
    for k in range(len(grams)):
        G, W = grams[k], weights[k]
        for i in range(len(G)):
            W[i, i], remainder = 1.0, G[i, i]
            for j in range(i):
                overlap = 0.0
                for m in range(j + 1):
                    overlap += W[j, m] * G[m, i]
                remainder -= overlap * overlap
                for m in range(j + 1):
                    W[i, m] -= overlap * W[j, m]
            scale = 1 / np.sqrt(remainder) if remainder > 1e-7 * G[i, i] + 1e-14 * G[0, 0] else 0.0
            for m in range(i + 1):
                W[i, m] *= scale
