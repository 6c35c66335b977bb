"""A curve before a long filter: the echo of a loudspeaker that distorts."""

from typing import Any, NamedTuple

import numpy as np

from ....blocks import FIR, Block, PiecewiseLinear
from ....blocks.arrays import Array, Sample
from ....blocks.compiling import Program, borrowed, copy_into
from ...core.filters import signed_gain
from ..channels import mixed
from ..learner import State
from ..vectors import dot
from .equations import (
    ARRAYS,
    ERROR,
    FFT_TABLE,
    INPUTS,
    MIXING,
    ORDER,
    POWERS,
    PRECISION,
    SPECTRA,
    Settings,
    W,
    X,
    begin_block,
    clear,
    completes_block,
    correct,
    multiply_add,
    predicted,
    restored,
    slot,
    weigh_error,
)
from .fft import rfft
from .kalman import PartitionedKalman

_KNOTS = np.r_[-np.inf, np.sinh(0.2 * np.arange(-15, 16)), np.inf]
"""In standard deviations: a fifth apart near 0, a fifth of their size apart far out, and up to 10."""

_FIRST_SLOPE, _BEND = 0.05, 0.1
"""The prior variance of the slopes at 0, and of their change at each knot. So an unvisited piece goes on straight."""

_INFORMATION, _FORGETTING = 0.2, 0.004
"""The share of a block's information that counts, since neighbouring bins and blocks repeat each other, and the share
of all that is forgotten in a block."""


class Curves(NamedTuple):
    """The arrays that follow the filter's. Each has an entry for each input."""

    knots: Array
    slopes: Array
    raw: Array
    """The curve's input over the last block and this one, and working space."""
    ramps: Array
    """For each piece, a ring like X: the spectra of the input's part within that piece."""
    information: Array
    """The inverse of the slopes' covariance."""
    prior: Array
    """That at the start. It and the rest are shared."""
    regressors: Array
    factor: Array


_KNOTS_OF, _SLOPES, _RAW, _RAMPS, _INFORMATION_OF, _PRIOR, _REGRESSORS, _FACTOR = range(ARRAYS, ARRAYS + 8)


def _ramp(low: float, high: float, v: float) -> float:
    """How much of the way from 0 to v lies between two knots."""
    return min(max(v, low), high) - min(max(0.0, low), high)


def _curve(knots: Array, slopes: Array, v: float) -> float:
    total = 0.0
    for j in range(len(slopes)):
        total += slopes[j] * _ramp(knots[j], knots[j + 1], v)
    return total


def _transform_ramps(s: Settings, state: State, c: int) -> None:
    """Find this block's spectrum of each ramp. Those that the input did not reach are 0."""
    knots, raw, work = borrowed(state[_KNOTS_OF])[c], borrowed(state[_RAW])[c, 0], borrowed(state[_RAW])[c, 1]
    for j in range(len(knots) - 1):
        spectrum = borrowed(state[_RAMPS])[c, j, slot(s, 0)]
        for i in range(len(raw)):
            work[i] = _ramp(knots[j], knots[j + 1], raw[i])
        if dot(work, work):
            rfft(state[ORDER], state[FFT_TABLE], work, spectrum)
        else:
            clear(spectrum)


def _mix_ramps(s: Settings, state: State, c: int, partitions: int) -> None:
    """X = Σ slope·ramp for the first partitions, as if the present curve had always held."""
    slopes = borrowed(state[_SLOPES])[c]
    for p in range(partitions):
        x = borrowed(state[X])[c, slot(s, p)]
        clear(x)
        for j in range(len(slopes)):
            ramp, slope = borrowed(state[_RAMPS])[c, j, slot(s, p)], slopes[j]
            for part in range(2):
                for k in range(x.shape[1]):
                    x[part, k] += slope * ramp[part, k]


def _solve(A: Array, factor: Array) -> None:
    """Replace the factor's last row b by A⁻¹·b, by Cholesky's method on A's lower triangle."""
    b = factor[-1]
    for i in range(len(A)):
        for j in range(i + 1):
            rest = A[i, j] - dot(factor[i, :j], factor[j])
            factor[i, j] = rest / factor[j, j] if j < i else np.sqrt(max(rest, 1e-12 * A[i, i]))
        b[i] = (b[i] - dot(factor[i, :i], b)) / factor[i, i]
    for i in range(len(A) - 1, -1, -1):
        b[i] /= factor[i, i]
        for j in range(i):
            b[j] -= factor[i, j] * b[i]


def _correct_curve(s: Settings, state: State, c: int) -> None:
    """A Kalman step in information form. A slope's regressor is its ramp through the present filter."""
    Z, A, factor = borrowed(state[_REGRESSORS]), borrowed(state[_INFORMATION_OF])[c], borrowed(state[_FACTOR])
    E, precision, weighted = borrowed(state[SPECTRA])[ERROR], borrowed(state[POWERS])[PRECISION], Z[-1]
    share = _INFORMATION * s.measured / (2 * s.position)  # the errors fill at most half of the transform
    for i in range(len(A)):
        clear(Z[i])
        for p in range(s.partitions):
            multiply_add(Z[i], borrowed(state[W])[c, p], borrowed(state[_RAMPS])[c, i, slot(s, p)])
        for part in range(2):
            for k in range(len(precision)):
                weighted[part, k] = Z[i, part, k] * precision[k]
        factor[-1, i] = _INFORMATION * (dot(weighted[0], E[0]) + dot(weighted[1], E[1]))
        for j in range(i + 1):
            gained = share * (dot(weighted[0], Z[j, 0]) + dot(weighted[1], Z[j, 1]))
            A[i, j] += gained + _FORGETTING * (state[_PRIOR][i, j] - A[i, j])
    _solve(A, factor)
    for i in range(len(A)):
        state[_SLOPES][c, i] += factor[-1, i]


def _end_block(settings: Array, state: State) -> None:
    s, channels = borrowed(settings)[0], len(state[X])
    for c in range(channels):
        _transform_ramps(s, state, c)
        _mix_ramps(s, state, c, 1)
    if s.measured:
        weigh_error(s, state)
        for c in range(channels):
            _correct_curve(s, state, c)
        correct(s, state)
    for c in range(channels):
        _mix_ramps(s, state, c, s.partitions)
        raw, inputs = borrowed(state[_RAW])[c, 0], borrowed(state[INPUTS])[c]
        for i in range(s.position, len(raw)):
            inputs[i] = _curve(borrowed(state[_KNOTS_OF])[c], borrowed(state[_SLOPES])[c], raw[i])
        copy_into(raw[: s.position], raw[s.position :])
    begin_block(s, state)


_learn_from_block = Program(_end_block, reorder=True).compiled


class AdaptiveHammerstein(PartitionedKalman):
    """A curve before a `PartitionedKalman` filter, for the echo of a loudspeaker that clips or saturates.

    The curve is a broken line of 32 pieces, f(u) = Σ slope[j]·ramp[j](u), which starts straight. After each block
    the filter learns from f(u), and the slopes take a Kalman step of their own, whose regressors are the ramps through
    the present filter. Both weigh each frequency alike, so neither learns from double talk. The work grows no faster
    than the length. Each of several inputs has its own curve. The arguments are those of `PartitionedKalman`.
    """

    _decorrelates, _inherits = False, True

    def _start(self, u: Array, y: Array) -> tuple[Array, State]:
        settings, state = super()._start(u, y)
        (inputs, partitions, _, bins), pieces = state[X].shape, len(_KNOTS) - 1
        middle = pieces // 2
        changes = np.diff(np.eye(pieces), axis=0)
        prior = changes.T @ changes / _BEND
        prior[middle - 1 : middle + 1, middle - 1 : middle + 1] += 0.25 / _FIRST_SLOPE
        curves = Curves(
            knots=np.tile(_KNOTS, (inputs, 1)),
            slopes=np.ones((inputs, pieces)),
            raw=np.zeros((inputs, 2, 2 * self._block)),
            ramps=np.zeros((inputs, pieces, partitions, 2, bins)),
            information=np.tile(prior, (inputs, 1, 1)),
            prior=prior,
            regressors=np.zeros((pieces + 1, 2, bins)),
            factor=np.zeros((pieces + 1, pieces)),
        )
        return settings, (*state, *curves)

    def _inherit(self, earlier: Any) -> None:
        """Keep the earlier filter and its units, and move only the knots, to where the input now is."""
        curves, old = Curves(*self._state[ARRAYS:]), Curves(*earlier._state[ARRAYS:])
        curves.knots[:] *= (np.diag(earlier._filter.mixing) / np.diag(self._filter.mixing))[:, np.newaxis]
        for c, knots in enumerate(curves.knots):
            points = _finite(knots)
            curves.slopes[c] = np.diff([_curve(old.knots[c], old.slopes[c], v) for v in points]) / np.diff(points)
        self._settings, self._state = earlier._settings.copy(), (*map(np.copy, earlier._filter), *curves)
        self._forget_signals()

    def _forget_signals(self) -> None:
        super()._forget_signals()
        self._state[_RAW][:], self._state[_RAMPS][:] = 0, 0

    @staticmethod
    def output(settings: Array, state: State, x: Sample) -> Sample:
        s, channels, total = borrowed(settings)[0], len(x) - 1, 0.0
        for c in range(channels):
            raw = borrowed(state[_RAW])[c, 0]
            raw[len(raw) // 2 + s.position] = v = mixed(borrowed(state[MIXING]), x, channels, c)
            total += predicted(s, state, c, _curve(borrowed(state[_KNOTS_OF])[c], borrowed(state[_SLOPES])[c], v))
        return restored(s, state, total)

    @staticmethod
    def advance(settings: Array, state: State, x: Sample, prediction: Sample) -> None:
        if completes_block(borrowed(settings)[0], state, x[-1], prediction):
            _learn_from_block(settings, state)

    def _paths(self, coefficients: Array) -> list[dict[str, Block]]:
        """In the usual normalisation, in which the curves carry the gain."""
        curves, paths = Curves(*self._state[ARRAYS:]), []
        for c, (row, gain) in enumerate(zip(coefficients, np.diag(self._filter.mixing), strict=True)):
            points, size = _finite(curves.knots[c]), np.real(signed_gain(FIR(row)))
            values = np.append(0, np.cumsum(curves.slopes[c] * np.diff(points)))
            curve = PiecewiseLinear(points / gain, (values - values[len(values) // 2]) * size / gain)
            paths.append({"static": curve, "linear": FIR(row / size)})
        return paths


def _finite(knots: Array) -> Array:
    """The knots, with a point on each outer piece in place of infinity."""
    return np.asarray(np.r_[2 * knots[1], knots[1:-1], 2 * knots[-2]])
