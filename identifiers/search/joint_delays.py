"""Propose the delay from each of several inputs to one output."""

import numpy as np

from ...blocks.arrays import Array, rms
from ..batch.linear_fits import joint_shares, rational_fits, simplest
from ..core.criterion import SAMPLES_PER_UNKNOWN
from ..core.delay import MOST_REGRESSED, Lag, matched_lags, proposed_delays
from ..core.dependence import inflation
from ..core.filters import filtered, lagged
from ..core.influence import bridged
from ..core.least_squares import NormalEquations
from ..core.regressors import moved, regression
from ..core.whitening import Whitener

_ROUNDS, _MOST_MATCHED = 3, 2**15

_UNNOTICED = 12
"""A delay that is short by no more than this is made good by the fit."""

_BEYOND_CHANCE = 20
"""The samples times the share of the error that the best of all delays may remove by chance."""

_NOISE_ORDER, _DITHER, _SETTLING = 4, 0.1, 20
"""The whitener is mild, so that a step stays more than its first sample. So many first samples are left out."""


def delays_of_each(inputs: Array, y: Array, margin: int) -> list[int]:
    """By correlation, which sees through any curve, unless a matched lag plainly shows another.

    Models are given `margin` samples less than a proposal.
    """
    delays = _by_correlation(inputs, y, margin)
    if np.count_nonzero(~np.isnan(y[_SETTLING:_MOST_MATCHED])) < SAMPLES_PER_UNKNOWN * _BEYOND_CHANCE:
        return delays
    for i, (lag, u, rest) in enumerate(_by_matching(inputs[:, :_MOST_MATCHED], y[:_MOST_MATCHED])):
        is_later = 0 <= delays[i] < lag.delay - _UNNOTICED and _needs_its_delay(lag, u, rest)
        if is_later or (lag.delay < delays[i] - _UNNOTICED and (1 - lag.unexplained) * len(u) > 2 * _BEYOND_CHANCE):
            delays[i] = lag.delay
    return delays


def _by_correlation(inputs: Array, y: Array, margin: int) -> list[int]:
    """A strong input hides a weak one, so each is sought again without the others."""
    delays, shares = [0] * len(inputs), joint_shares(inputs, y)
    for _ in range(min(len(inputs), 3)):
        for i, u in enumerate(inputs):
            rest = y - shares.sum(axis=0) + shares[i]
            delays[i] = proposed_delays([(u, rest)])[-1]
            late = moved(u, max(delays[i] - margin, 0))
            share = np.zeros(len(u))
            for x in (late, np.abs(late) - np.abs(late).mean()):
                stop = max(delays[i], 0) + MOST_REGRESSED
                fit = simplest(rational_fits(x[:stop], (rest - share)[:stop], 2), min(len(u), stop))
                share += filtered(fit.b, fit.a, x)
            shares[i] = min(shares[i], share, key=lambda it: np.nanvar(rest - it))
    return delays


def _by_matching(inputs: Array, y: Array) -> list[tuple[Lag, Array, Array]]:
    """Match a lag to what the other inputs leave, in turn. Whitened, the steps of different inputs hardly overlap.

    Each comes with the two whitened signals.
    """
    inputs, dither = inputs - inputs[:, :1], _DITHER * np.random.default_rng(0).standard_normal(len(y))
    responses, shares, lags = np.zeros((len(inputs), 3, len(y))), np.zeros(inputs.shape), {}
    for _ in range(_ROUNDS):
        residual = y - shares.sum(axis=0) - np.nanmean(y - shares.sum(axis=0))
        noise = Whitener.estimated([residual + rms(residual) * dither], _NOISE_ORDER).table[-1]
        white = np.where(np.arange(len(y)) < _SETTLING, np.nan, filtered(noise, 1, bridged(y)) + 0 * y)
        for i, u in enumerate(inputs):
            rest = white - filtered(noise, 1, shares.sum(axis=0) - shares[i])
            lag = matched_lags(x := filtered(noise, 1, u), rest)[0]
            responses[i], lags[i] = _responses(u, lag), (lag, x, rest)
            terms = ((row, 0, 1) for row in np.concatenate(filtered(noise, 1, responses)))
            weights = regression(white, *terms).solve_with_ridge(1e-6)[:-1]
            shares = np.einsum("ij,ijk->ik", weights.reshape(len(inputs), -1), responses)
    return [*lags.values()]


def _needs_its_delay(lag: Lag, u: Array, y: Array) -> bool:
    """Whether it beats any blend of prompt lags, on each half of the samples.

    Under a smooth input those do as well, and are the safer start. One half may hold a step that lines up by chance.
    """
    scales = np.geomspace(1, 2 * (lag.delay + lag.time_scale), 4)
    prompt = np.vstack([_responses(u, lag._replace(delay=0, time_scale=it, shape=1)) for it in scales])
    late, early = (_left(np.vstack([rows, np.ones(len(u))]), y) for rows in (_responses(u, lag), prompt))
    halves = zip(np.array_split(late, 2), np.array_split(early, 2), strict=True)
    return all(rms(b) ** 2 > (1 + _BEYOND_CHANCE * inflation(late) / len(y)) * rms(a) ** 2 for a, b in halves)


def _left(rows: Array, y: Array) -> Array:
    """What a regression on the rows leaves of y."""
    equations = NormalEquations(len(rows))
    equations.add(rows, y)
    return np.asarray(y - equations.solve_with_ridge() @ rows)


def _responses(u: Array, lag: Lag) -> list[Array]:
    """The lag's response, a slower one and a faster one, since its time scale is only right to an octave."""
    x = moved(filtered([lag.denominator.sum()], lag.denominator, u), lag.delay)
    return [x, lagged(x, lag.time_scale), x - lagged(x, max(lag.time_scale / 4, 0.5))]
