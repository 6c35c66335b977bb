"""What the methods assume of an input. Each check gives the evidence, if the input plainly breaks its assumption."""

import numpy as np

from ...blocks.arrays import Array
from .lag_vectors import LagVectors

_EXAMINED, _MOST_LAGS = 2**14, 9
_SURELY, _CORRELATED, _SKEWED, _PEAKED = 5, 0.15, 0.4, 0.7
"""Evidence is plain from so many standard errors, and matters from this correlation, skewness or excess kurtosis."""

TWO_LEVELS = "the input has two levels, so the curve is known at two points only"

_FOR_A_CURVE = 10


def least_samples(unknowns: int) -> int:
    """The samples with a whole past that a method needs, for so many coefficients and a curve."""
    return unknowns + _FOR_A_CURVE


def dependence(lags: LagVectors) -> str | None:
    """That its samples are independent."""
    recent = lags.at(lags.rows[:_EXAMINED], count=min(lags.length, _MOST_LAGS))
    for name, lagged in (("it", recent), ("its square", recent**2)):
        if len(lagged) > 1 and np.ptp(lagged, axis=1).min() > 1e-9:
            correlations = np.corrcoef(lagged)[0, 1:]
            lag = int(np.argmax(np.abs(correlations)))
            if abs(correlations[lag]) > max(_CORRELATED, _SURELY / np.sqrt(lagged.shape[1])):
                return f"{name} has a correlation of {correlations[lag]:.2f} at lag {lag + 1}"
    return None


def non_gaussianity(u: Array) -> str | None:
    """That it is Gaussian."""
    z = (u - u.mean()) / (u.std() or 1)
    skew, kurtosis, chance = np.mean(z * z * z), np.mean((z * z) ** 2), _SURELY * np.sqrt(6 / len(z))
    plain = abs(skew) > max(_SKEWED, chance) or abs(kurtosis - 3) > max(_PEAKED, 2 * chance)
    return f"its skewness is {skew:.2f} and its kurtosis {kurtosis:.2f}, not 0 and 3" if plain else None
