"""Undo an output curve in the mean, although noise has been added after it."""

from collections.abc import Callable
from math import comb
from typing import Any

import numpy as np

from ....blocks import Affine, Curve, Polynomial
from ....blocks.arrays import Array, refuse_huge, refuse_tiny
from ....blocks.settings import constants
from ...core.least_squares import NormalEquations

_DEGREE, _OUTPUTS, _QUANTILES = 9, 101, 400
_VARIANCE_WEIGHT = 1e-3


def noise_compensator(inverse: Callable[[Array], Any], noise: Any, outputs: tuple[float, float] | None = None) -> Curve:
    """The curve ς for which the mean of ς(s + z) over the noise z is `inverse`(s).

    For y = η(x) + z and `inverse` = η⁻¹, ς(y) is then an unbiased estimate of x. This is a deconvolution.
    Equation (45) of Mzyk (2019) convolves instead, which doubles the bias: for its Example 1 the compensator is
    y³ − y, and not y³ + y.

    G. Mzyk, "Nonparametric System Identification Matlab Toolbox", Proceedings of the 16th International Conference on
    Informatics in Control, Automation and Robotics (ICINCO), 2019, pages 691-698, doi:10.5220/0007922306910698.

    Args:
        inverse: Any function of arrays. Without `outputs` it must be a `Polynomial`, and the result is exact.
        noise: Samples of z.
        outputs: The range (lowest, highest) of the noise-free s. ς is then the polynomial of degree 9 with the
            least squared bias plus 10⁻³ of its variance, and `inverse` is evaluated only in that range.
    """
    z = constants(noise, "noise", 1, real_only=True)
    refuse_huge(z, "noise")
    if outputs is None:
        if not isinstance(inverse, Polynomial) or inverse.limits is not None:
            raise ValueError("give outputs, the range of the noise-free output, unless inverse is a plain Polynomial")
        c = inverse.coefficients.copy()
        for i in reversed(range(len(c))):
            c[i] -= sum(comb(j, i) * np.mean(z ** (j - i)) * c[j] for j in range(i + 1, len(c)))
        return Polynomial(c)
    ends = constants(outputs, "outputs", 1, real_only=True)
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError(f"outputs must be (lowest, highest), but got {outputs!r}")
    if not callable(inverse):
        raise ValueError(f"inverse must be a function or a static block, but got {inverse!r}")
    refuse_huge(ends, "outputs")
    refuse_tiny([ends], "outputs")
    s = np.linspace(ends[0], ends[1], _OUTPUTS)
    x = constants(inverse(s), "inverse over the range of outputs", 1, real_only=True)
    noisy = s[:, np.newaxis] + np.quantile(z, (np.arange(_QUANTILES) + 0.5) / _QUANTILES)
    onto = Affine(np.ptp(noisy) / 2, noisy.min() + np.ptp(noisy) / 2).inverse()
    powers = onto(noisy)[..., np.newaxis] ** np.arange(_DEGREE + 1)
    means = powers.mean(axis=1)
    scatter = (powers - means[:, np.newaxis]).reshape(-1, _DEGREE + 1)
    equations = NormalEquations(_DEGREE + 1)
    equations.add(means.T, x)
    weights = equations.solve(_VARIANCE_WEIGHT * scatter.T @ scatter / _QUANTILES)
    return Curve.transformed(Polynomial(weights, np.array([-1.0, 1.0])), onto)  # powers of y itself could cancel
