"""A curve between two filters, by censoring and by splitting the combined response."""

from collections.abc import Iterator
from itertools import combinations, product
from math import comb
from typing import Any

import numpy as np

from ....blocks import FIR
from ....blocks.arrays import Array
from ....blocks.settings import one_of, whole
from ...core.criterion import chance_share
from ...core.filters import response
from ...core.least_squares import NormalEquations
from ...curves.bases import basis, polynomial_over, with_weights
from ..lag_vectors import LagVectors
from .cascade import CensoringCascade, Chain, Regression, unit_filter
from .cells import joined_up
from .censoring import censored_mean

MAX_SPLITS, _MOST_ROOTS = 500, 32
_SCORED, _DEGREE, _FINALISTS = 4000, 7, 3
"""Each split is scored on so many rows with a polynomial of this degree, and so many go on to be refined."""


def splits(combined: Array, first: int) -> Iterator[tuple[FIR, FIR]]:
    """Each pair of real filters, one of length `first`, whose convolution is along `combined`: (32) and (33).

    Conjugate roots stay together. Noise can merge two close real roots into such a pair, so each pair is also
    tried as a double root at its real part.
    """
    roots = np.roots(unit_filter(combined).coefficients)
    singles, pairs = list(roots[roots.imag == 0].real), list(roots[roots.imag > 0])
    options = [(pairs[:i] + pairs[i + 1 :], [pair.real]) for i, pair in enumerate(pairs)]
    for paired, parted in [(pairs, []), *options]:
        wanted = first - 1 - len(parted)
        for doubles in range(wanted // 2 + 1):
            for lone, whole_pairs in product(_parts(singles, wanted - 2 * doubles), _parts(paired, doubles)):
                sides = ([*parted, *a, *b, *np.conj(b)] for a, b in zip(lone, whole_pairs, strict=True))
                one, two = (unit_filter(np.atleast_1d(np.poly(side)).real) for side in sides)
                yield one, two


def _parts(roots: list[Any], count: int) -> Iterator[tuple[Array, Array]]:
    """Each way to take so many of the roots, and leave the rest."""
    for taken in map(list, combinations(range(len(roots)), count)):
        yield np.array(roots)[taken], np.delete(roots, taken)


def _with_curve(first: FIR, second: FIR, lags: LagVectors) -> tuple[float, Chain]:
    """The output error (34) with the best polynomial between these filters, and that chain."""
    x = response(first, lags.u)
    form = polynomial_over(x[lags.rows], _DEGREE)
    rows = np.array([np.ones(len(x)), *(response(second, power) for power in basis(form, x)[1:])])
    equations = NormalEquations(len(rows))
    equations.add(rows, lags.y)
    weights = equations.solve()
    static = with_weights(form, np.append(0, weights[1:]))
    return equations.cost(weights), {"linear1": first, "static": static, "linear2": second}


class NonparametricLNL(CensoringCascade):
    """y = γ ∗ μ(λ ∗ u) + z, in the three steps of Mzyk (2019), equations 26 to 34.

    1. The mean output where the input has stayed near x is the steady-state curve, Σγ·μ(Σλ·x).
    2. Where it has stayed near the operating point, the system is the filter λ ∗ γ. The printed correlation
       censors the wrong samples and is biased; this one censors the lags of the output's own sample.
    3. That filter's roots are shared between λ and γ in every way, and the least output error wins. The curve is fitted
       anew for each, as a polynomial, since that of step 1 is flat if either filter blocks a constant.

    G. Mzyk, "Nonparametric System Identification Matlab Toolbox", Proceedings of the 16th International Conference on
    Informatics in Control, Automation and Robotics (ICINCO), 2019, pages 691-698, doi:10.5220/0007922306910698.

    Args:
        lengths: The numbers of coefficients of λ and of γ, which may allow up to 500 such splits.
        method: Step 2 by the local "slope", or by the corrected "correlation", which is noisier.
        operating_point, kept: As in `CensoringCascade`.
        regression, delay, refine, outliers: As in `NonparametricCascade`, which gives the attributes too.

    Attributes:
        steady_state_: The curve of step 1, from u to y.
        combined_: The filter of step 2, with norm 1.
    """

    def __init__(
        self,
        lengths: tuple[int, int] = (2, 2),
        method: str = "slope",
        operating_point: float | None = None,
        kept: int | None = None,
        regression: Regression | None = None,
        delay: int | None = None,
        refine: bool = True,
        outliers: bool = True,
    ) -> None:
        super().__init__(regression, delay, refine, outliers)
        if not isinstance(lengths, tuple | list | np.ndarray) or np.shape(lengths) != (2,):
            raise ValueError(f"lengths must be the two filters' lengths, such as (2, 2), but got {lengths!r}")
        first, second = self.lengths = whole(lengths[0], "lengths[0]"), whole(lengths[1], "lengths[1]")
        if first + second - 2 > _MOST_ROOTS or comb(first + second - 2, first - 1) > MAX_SPLITS:
            raise ValueError(
                f"lengths {self.lengths} give over {_MOST_ROOTS} roots or {MAX_SPLITS} ways to split them; for filters "
                "so long, use identify(u, y, 'lnl')"
            )
        self.method = one_of(method, "method", ("slope", "correlation"))
        self._set_censoring(operating_point, kept)

    def _memory(self, samples: int) -> int:
        return sum(self.lengths) - 1

    def _stages(self, lags: LagVectors) -> list[Chain]:
        levels = lags.quantiles(np.linspace(0.05, 0.95, 19))
        means = np.array([censored_mean(lags, level) for level in levels])
        self.steady_state_ = joined_up(self._of_u.inverse()(levels), self._of_y.inverse()(means))
        window = self._window(lags)
        self.combined_ = unit_filter(window.slope if self.method == "slope" else window.correlation(lags)).coefficients
        lags = self._for_stages(lags)
        # Where censoring is starved of rows, the best linear approximation is the better start for refinement.
        responses = [self.combined_, lags.equations().solve()[:-1]] if self.refine else [self.combined_]
        some = lags.head(_SCORED).without_tails()
        scored = [_with_curve(*pair, some) for combined in responses for pair in splits(combined, self.lengths[0])]
        best = [chain for _, chain in sorted(scored, key=lambda it: it[0])[: _FINALISTS if self.refine else 1]]
        for chain in best if self.refine or self.regression else ():
            x = response(chain["linear1"], lags.u)
            chain["static"] = self._backfitted(x, chain["static"], chain["linear2"], lags)
        return best

    def _warnings(self, lags: LagVectors, taps: dict[str, Array], errors: Array) -> Iterator[str]:
        if self._shortfall:
            yield f"{self._shortfall}; identify(u, y, 'lnl') does not censor"
        linear = lags.equations()
        excess = linear.cost(linear.solve()) / len(lags) / (errors.var() + 1e-12)
        if min(self.lengths) > 1 and excess < 1 + chance_share(_DEGREE, len(lags)):
            yield (
                "one filter fits as well: either the system is linear, so that only the product of the two is known, "
                "or the lengths do not suit it; use LeastSquaresFIR or identify(u, y)"
            )
