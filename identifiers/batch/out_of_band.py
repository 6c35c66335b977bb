"""Limit the gain of the best model so far at the frequencies that the input leaves out.

The records say next to nothing there, so a fit buys a slightly smaller error with a huge gain, and the model fails
on any other input. Under a dither of variance c·error/G, where G is the power gain for it, a fit lowers
log(error) + c·log(G).
"""

import numpy as np

from ...blocks.arrays import rms
from ..core.criterion import EXACT
from ..core.dither import Dither
from .candidate import Candidate
from .workbench import Workbench

_MODEST = 2.0
"""A power gain, between standardised signals, that needs no limit."""

_WORTH = 0.03
"""c: the share of the mean squared error that it is worth to have a gain smaller by e."""

_PROBE = 1e-4
"""The variance with which the gain is measured."""

_NEAR, _ROUNDS = 2.0, 8
"""The factor by which a variance may be off, and how often it is set anew. Each time, the gain falls a long way."""


def with_dither(bench: Workbench, leader: Candidate) -> tuple[Workbench, Candidate]:
    """With the dither that suits the leader. It takes none if its gain is modest, or if the records insist on it."""
    if bench.dither is None or leader.rules.is_finished:
        return bench, leader
    other, fitted = bench, leader
    gain, felt = _gains(bench, bench.dither, leader)
    first = gain
    if not bench.dither.variance and (gain < _MODEST or leader.error < EXACT):
        return bench, leader
    for _ in range(_ROUNDS):
        assert other.dither is not None
        variance = _WORTH * min(fitted.error, 1.0) / max(gain, felt, 1.0)
        if not variance > 0 or variance / _NEAR < other.dither.variance < variance * _NEAR:
            break
        other = bench.but(dither=bench.dither._replace(variance=variance))
        fitted = other.fit(fitted, 8, 0.3)
        gain, felt = _gains(other, bench.dither, fitted)
    is_insisted_on = not bench.dither.variance and not gain < max(first / _NEAR, _MODEST)
    return (bench, leader) if is_insisted_on or not np.isfinite(fitted.error) else (other, fitted)


@np.errstate(all="ignore")
def _gains(bench: Workbench, dither: Dither, candidate: Candidate) -> tuple[float, float]:
    """The power that a dither adds to the candidate's outputs, over its own; and to its whitened errors."""
    probes = (bench.short.but(dither=Dither(dither.spectra, variance=variance)) for variance in (0.0, _PROBE))
    quiet, dithered = (probe.residuals(candidate) for probe in probes)
    changes = dithered - quiet
    return float(np.square(rms(changes)) / _PROBE), float(np.square(rms(candidate.whitened(changes))) / _PROBE)
