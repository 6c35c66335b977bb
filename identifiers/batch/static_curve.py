"""Static curves by least squares."""

from collections.abc import Callable, Iterator

import numpy as np

from ...blocks import Curve, GaussianNoise, Polynomial
from ...blocks.arrays import Array
from ...blocks.settings import one_of, whole
from ...graphs import series
from ..core.identifier import Identifier
from ..core.normalisation import standardiser
from ..core.records import Records
from ..curves.bases import LinearCurve, fitted, piecewise_over, polynomial_over, roughness, spline_over

_FORMS: dict[str, tuple[Callable[[Array, int], LinearCurve], tuple[int, ...]]] = {
    "polynomial": (polynomial_over, (1, 2, 3, 4, 5, 7, 9)),
    "spline": (spline_over, (2, 4, 6, 9, 13, 20, 30, 45, 70)),
    "piecewise": (piecewise_over, (1, 2, 4, 6, 9, 13, 20, 30, 45, 70)),
}

_OFF_CENTRE = 4
"""In deviations of u. Farther from 0, a polynomial's powers of u itself would cancel."""

_PATIENCE = 3
"""Sizes that may gain nothing before a larger one does, as even degrees do on an odd curve."""


class StaticCurve(Identifier):
    """Least squares on y[k] = f(u[k]) + e[k], with the family and size of f chosen by the Bayesian criterion.

    Args:
        curve: The family, "polynomial", "spline" or "piecewise" (linear). By default, either of the first two.
        size: The polynomial's degree, or the number of intervals between knots.

    Attributes:
        model_: The block "static" alone. It continues in a straight line outside the data.
        curve_: That block.
        noise_: White noise of the residual's size.
    """

    def __init__(self, curve: str | None = None, size: int | None = None) -> None:
        self.curve = one_of(curve, "curve", (None, *_FORMS))
        self.size = None if size is None else whole(size, "size", 1, 20 if curve == "polynomial" else 1000)
        if size is not None and curve is None:
            raise ValueError("size needs a curve: 'polynomial', 'spline' or 'piecewise'")

    def _fit(self, records: Records) -> None:
        records.require_samples(2, "StaticCurve")
        u, y, _ = records.points()
        of_u, of_y = standardiser(u), standardiser(y)
        _, cost, curve = min(self._candidates(of_u(u), of_y(y)), key=lambda candidate: candidate[0])
        far = abs(of_u.shift) > _OFF_CENTRE and isinstance(curve, Polynomial)
        self.curve_ = Curve.transformed(curve, of_u, of_y.inverse()) if far else curve.transformed(of_u, of_y.inverse())
        self.model_ = series(static=self.curve_)
        self.noise_ = GaussianNoise(np.sqrt(cost / len(y)) / of_y.gain)

    def _candidates(self, x: Array, y: Array) -> Iterator[tuple[float, float, LinearCurve]]:
        """Each family's curves by growing size, with their scores and costs, while growing may still help."""
        for family in [self.curve] if self.curve else ["polynomial", "spline"]:
            form, sizes = _FORMS[family]
            scores: list[float] = []
            for size in [self.size] if self.size else sizes:
                curve, cost = fitted(form(x, size), x, y)
                count = len(roughness(curve))
                if scores and count > len(x) / 2:
                    break
                scores.append(len(x) * np.log(cost + 1e-13 * len(x)) + count * np.log(len(x)))
                yield scores[-1], cost, curve
                if np.argmin(scores) < len(scores) - _PATIENCE and min(scores) < scores[0]:
                    break
