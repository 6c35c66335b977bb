"""The one criterion by which models compete: the Bayesian information criterion, per sample (Schwarz, 1978)."""

from math import log
from typing import NamedTuple

import numpy as np

from ...blocks.arrays import Array

EXACT = 1e-13
"""A mean squared error, over the output's variance, below which models are equally good."""

_LEAST_COST, _LEAST_COMPLEX_COST = 1e-3, 3e-3
"""However long the records, a real parameter must lower the mean squared error by this share. No model of a
measured system is exact, so without a floor it would grow with the record."""

_FEWEST_INDEPENDENT = 8.0
"""The least that records count for. With fewer, no parameter could pay for itself."""

_DRIFT_GAIN, _LUCK, _MOST_CHANCE = 0.04, 3, 0.25
"""Following a drift or a controller improves a free run at will, but a prediction loss by little. To that a parameter
adds one over the number of samples on average, and seldom three. Priors keep the sum under 0.25, or half of that
rate if the parameters are nearly as many as the samples."""

_LASTING_COST, LASTING_DECAYS = 0.15, 5
"""A mode that decays fewer times than this in the records is seen only once, however many samples they have. With its
starting state it can fit any drift, so it must lower the squared error by about this share."""

SAMPLES_PER_UNKNOWN = 4
"""With fewer, a regression is too near an interpolation for its residual to tell anything."""

_RARELY = 1e-4


class Criterion(NamedTuple):
    """score = log(mean squared error) + size·log(n)/n, where n is the number of independent samples."""

    samples: int
    inflation: float = 1.0
    """How many samples of the residual are worth one independent sample."""
    is_complex: bool = False

    @property
    def independent(self) -> float:
        """n."""
        return max(self.samples / self.inflation, _FEWEST_INDEPENDENT)

    @property
    def parameter_cost(self) -> float:
        """What a real parameter adds to the score."""
        cost = log(self.independent) / self.independent
        return max(cost / 2, _LEAST_COMPLEX_COST) if self.is_complex else max(cost, _LEAST_COST)

    def score(self, error: float, size: float) -> float:
        """Lower is better. Parameters cost more as their number nears that of the samples (Hurvich and Tsai, 1989)."""
        spare = min(max(1 - 1.5 * size / self.independent, 0.4), max(1 - 1.5 * size / self.samples, 1e-6))
        return log(max(error, EXACT)) + self.parameter_cost * size / spare


def chance_gain(size: float, samples: int) -> float:
    """How far so many more parameters may lower a prediction loss, as log(error), and be no better on fresh data."""
    return min(_DRIFT_GAIN + _LUCK * max(size, 0) / samples, max(_MOST_CHANCE, _LUCK / 2 * size / samples))


def chance_share(unknowns: int, samples: int) -> float:
    """The share of white noise that a regression on so many unknowns explains only once in ten thousand times."""
    from scipy.special import chdtri

    return float(chdtri(unknowns, _RARELY) / samples)


def lasting_cost(poles: Array, samples: int) -> float:
    """What the modes cost that could be drift. A resonance could only be a tone, and only if it does not decay."""
    fading = samples * np.minimum(np.abs(1 - poles) / LASTING_DECAYS, 1 - np.abs(poles))
    return float(_LASTING_COST * np.exp(1 - fading.clip(1)).sum())


def drift_cost(power: float) -> float:
    """What a drift costs whose mean square is this share of the output's variance: nothing up to a half.

    One that carries the output is seen only once too. Were it free, it would take the place of every integrator whose
    input keeps to one side, such as a battery's charge.
    """
    return _LASTING_COST * min(max(2 * power - 1, 0.0), 1.0)
