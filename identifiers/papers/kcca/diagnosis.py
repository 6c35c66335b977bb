"""What can be wrong with a record or a result. Each check gives a list of its warnings."""

import numpy as np

from ....blocks import Curve
from ....blocks.arrays import Array, rms
from ...batch.linear_regression import too_few_frequencies
from ...core.least_squares import NormalEquations
from ...core.regressors import lags
from ..assumptions import TWO_LEVELS, non_gaussianity
from .canonical import Pairs
from .features import argument
from .models import filtered

_LEAST_CORRELATION, _CHANCE, _ENOUGH = 0.25, 3.5, 0.7
"""A match needs this correlation, and so many standard errors; but on the shortest records no more than the last."""

_CLOSE, _ROUGH, _USELESS = 0.95, 0.3, 0.98
"""A lead matters below this correlation or above this error, and from the last a model explains nothing."""

_NO_INVERSE = "KCCA needs a Wiener curve that has an inverse; identify(u, y, 'wiener') does not"

_ECHO = 50
"""A squared correlation of seven standard errors, which the best of all lags does not reach by chance."""

_BIASED, _LUCK, _SLIGHT = 0.5, 4, 0.03
"""A step of the filter must remove this share of what it leaves, beyond so many times its due by chance, and an
error of this share of y's deviation."""


def weak_evidence(structure: str, held_out: float, errors: Array, lag: int) -> list[str]:
    """Warn of a record in which y leads, a weak match, or a model whose standardised `errors` are as large as y."""
    if lag < 0 and (held_out < _CLOSE or rms(errors) > _ROUGH):
        lead = f"{-lag} sample{'s' * (lag < -1)}"
        return [f"y leads u by {lead}, which no causal model can follow; shift y, or swap u and y"]
    if held_out >= max(_LEAST_CORRELATION, min(_CHANCE / np.sqrt(max(len(errors), 1)), _ENOUGH)):
        message = "the model explains next to none of y, which may be unrelated to u; try identify(u, y)"
        return [message] if rms(errors) > _USELESS else []
    found = f"on held-out samples the two estimates of the inner signal have a correlation of only {held_out:.2f}"
    if structure == "wiener":
        return [f"{found}: the curve has no inverse, or y is mostly unrelated to u. {_NO_INVERSE}"]
    return [f"{found}: y is mostly unrelated to u, or the system has another structure; try identify(u, y)"]


def is_echoed(u: Array, y: Array, lag: int) -> bool:
    """Whether y is correlated with u at this lag, far beyond chance."""
    known = np.flatnonzero(~np.isnan(y[lag:]))
    cause, effect = (side - side.sum() / max(len(known), 1) for side in (u[known], y[lag + known]))
    return bool((cause @ effect) ** 2 * len(known) > _ECHO * (cause @ cause) * (effect @ effect))


def turns_back(curve: Curve, r: Array) -> list[str]:
    """Warn of a Wiener curve that is far from monotonic over its input r, even if it is not even."""
    y = curve(np.sort(r[:: len(r) // 512 + 1]))
    distance = min(rms(np.maximum.accumulate(v) - np.minimum.accumulate(v[::-1])[::-1]) for v in (y, -y))
    if distance > y.std() / 2:
        return [f"the fitted curve turns back on itself, so it has no inverse. {_NO_INVERSE}"]
    return []


def biased_filter(u: Array, delay: int, length: int, slopes: Array, errors: Array) -> list[str]:
    """Warn of a Wiener filter that u has biased, from the curve's slopes and the standardised errors of late."""
    evidence, is_known = non_gaussianity(u), ~np.isnan(errors)
    if not evidence or len(u) < len(errors) + delay + length:
        return []
    rows = lags(u, delay, length, len(u) - len(errors), len(u))[:, is_known] * slopes[is_known]
    equations = NormalEquations(length)
    equations.add(rows, errors[is_known])
    left, chance = equations.cost(equations.solve()), _BIASED + _LUCK * length / equations.samples
    if equations.energy - left < max(chance * left, _SLIGHT**2 * equations.samples):
        return []
    return [
        f"the filter is biased, since the curve is nearly flat and u is not Gaussian ({evidence}); "
        "with refine=True and its default kernel settings, AdaptiveKCCA lowers the output error itself"
    ]


def poor_excitation(structure: str, excited: int, length: int, z: Array) -> list[str]:
    """Warn of an input with too few frequencies for a Wiener filter, or too few levels for a Hammerstein curve."""
    if structure == "wiener":
        return [too_few_frequencies(length)] if excited < length else []
    z = argument(z)
    return [TWO_LEVELS] if ((z == z.min()) | (z == z.max())).all() else []


def has_scattered_gaps(pairs: Pairs, length: int) -> bool:
    """Whether most measured outputs have a gap among the `length` samples before them."""
    measured = sum(np.count_nonzero(~np.isnan(y)) for _, y in pairs)
    return bool(2 * sum(np.count_nonzero(~np.isnan(filtered(np.ones(length), y))) for _, y in pairs) < measured)
