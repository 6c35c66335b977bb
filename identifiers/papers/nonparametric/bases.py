"""Orthonormal bases. Each is a plain function that compiles, and that writes ψ₀(t), ψ₁(t), … into `psi`.

The Hermite functions are orthonormal on the real line, the Laguerre functions on t ≥ 0, the others on [0, 1].
"""

from functools import cache
from typing import Any

import numpy as np

from ....blocks import Affine
from ....blocks.arrays import Array, as_signal
from ....blocks.compiling import Function, Program, generated, kernel
from ....blocks.settings import one_of, whole

MAX_TERMS = 512


def trigonometric(t: float, psi: Array) -> None:
    """1, then √2·sin(2πmt) and √2·cos(2πmt) for m = 1, 2, …"""
    psi[0] = 1.0
    for i in range(1, len(psi)):
        angle = 2 * np.pi * ((i + 1) // 2) * t
        psi[i] = np.sqrt(2.0) * (np.sin(angle) if i % 2 else np.cos(angle))


def cosine(t: float, psi: Array) -> None:
    """1, then √2·cos(πit)."""
    psi[0] = 1.0
    for i in range(1, len(psi)):
        psi[i] = np.sqrt(2.0) * np.cos(np.pi * i * t)


def legendre(t: float, psi: Array) -> None:
    """√(2i + 1)·Pᵢ(2t − 1)."""
    before, now = 0.0, 1.0
    for i in range(len(psi)):
        psi[i] = np.sqrt(2.0 * i + 1) * now
        before, now = now, ((2 * i + 1) * (2 * t - 1) * now - i * before) / (i + 1)


def hermite(t: float, psi: Array) -> None:
    """Hᵢ(t)·exp(−t²/2)/√(2ⁱ·i!·√π)."""
    before, now = 0.0, np.pi**-0.25 * np.exp(-0.5 * t * t)
    for i in range(len(psi)):
        psi[i] = now
        before, now = now, np.sqrt(2 / (i + 1)) * t * now - np.sqrt(i / (i + 1)) * before


def laguerre(t: float, psi: Array) -> None:
    """Lᵢ(t)·exp(−t/2)."""
    before, now = 0.0, np.exp(-0.5 * t)
    for i in range(len(psi)):
        psi[i] = now
        before, now = now, ((2 * i + 1 - t) * now - i * before) / (i + 1)


def haar(t: float, psi: Array) -> None:
    """1, then √n·H(n·t − l) for n = 1, 2, 4, … and l < n, where H is 1 on [0, ½) and −1 on [½, 1)."""
    psi[0], n = 1.0, 1
    for i in range(1, len(psi)):
        n *= 1 + (i == 2 * n)
        half = min(np.floor(2 * n * t), 2 * n - 1.0) - 2 * (i - n)
        psi[i] = np.sqrt(n) * (1.0 if half == 0 else -1.0 if half == 1 else 0.0)


BASES = {basis.__name__: basis for basis in (trigonometric, cosine, legendre, hermite, laguerre, haar)}
_DOMAINS = {"hermite": (-np.inf, np.inf), "laguerre": (0.0, np.inf)}

_TABULATE = """
def run(t, low, high, table):
    for k in range(len(t)):
        if low <= t[k] <= high:
            basis(t[k], table[k])
"""


@cache
def _tabulator(basis: str) -> Function:
    return Program(generated(_TABULATE, basis=BASES[basis])).compiled


def orthonormal_basis(basis: str, t: Any, terms: int) -> Array:
    """The first `terms` functions of a basis, one in each row. Outside its domain they are 0.

    "trigonometric", "cosine", "legendre" and "haar" are on [0, 1], "laguerre" on t ≥ 0, "hermite" everywhere.
    """
    low, high = _DOMAINS.get(one_of(basis, "basis", BASES), (0.0, 1.0))
    t = as_signal(t, "t")
    if np.iscomplexobj(t):
        raise ValueError("t must be real, but is complex")
    table = np.zeros((len(t), whole(terms, "terms", 1, MAX_TERMS)))
    _tabulator(basis)(t, low, high, table)
    return table.T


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
