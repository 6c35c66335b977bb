"""First guesses at a linear model's poles and output directions, A and C, by linear algebra alone.

Both kinds find the matrix that takes the past of u and y to the outputs that follow if the input stops. Its leading
singular vectors span the observability matrix [C; CA; CA²; …], whose shift gives A.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ....blocks.arrays import Array
from ...core.influence import bridged, held_across
from ...core.least_squares import NormalEquations, pseudo_inverse
from .training_set import TrainingSet

_LAGS = (2, 5, 14, 48, 160)
_MOST_REGRESSORS = 320
_SAMPLES_PER_REGRESSOR = 4
_CHUNK = 2048

_LEADING = 4
"""So few states hold the strongest modes, and none of those that noise makes up."""

_INPUT_FLOOR = 1e-6
"""This share of an input's power is added as if it were white, so that noise is not put down to empty bands."""

_FORESEEN = 0.9
"""An input is smooth if the samples that follow explain this share of one before them."""

_SAMPLES_PER_SWING = 4
"""A slow record is also searched at the rate at which its output takes about this many samples to change."""

_LEAST_SWINGS, _RINGS = 16, 1 / 3
"""The changes that a record at a lower rate must hold, and the share of its size that a ringing mode keeps."""


class Directions(NamedTuple):
    """An observability matrix with its columns in order of importance, found at one sample in `stride`."""

    columns: Array
    outputs: int
    stride: int

    @property
    def most_states(self) -> int:
        return min(self.columns.shape[1], len(self.columns) - self.outputs)

    def dynamics(self, states: int) -> tuple[Array, Array]:
        """A and C of this order, at the record's own rate. Unstable poles are mirrored in the unit circle."""
        A = self._shift(states)
        poles, vectors = np.linalg.eig(A)
        if self.stride > 1 or np.abs(poles).max() > 1:
            poles = np.where(poles.imag == 0, np.abs(poles), poles) ** (1 / self.stride) if self.stride > 1 else poles
            A = (vectors * (poles / np.maximum(np.abs(poles), 1) ** 2) @ np.linalg.pinv(vectors)).real
        return A, self.columns[: self.outputs, :states]

    def rings(self, lags: int) -> bool:
        """Whether a leading mode turns by a radian in so many lags, and keeps a third of its size."""
        poles = np.linalg.eigvals(self._shift(min(_LEADING, self.most_states)))
        return bool(((lags * np.angle(poles) > 1) & (np.abs(poles) > _RINGS ** (1 / lags))).any())

    def _shift(self, states: int) -> Array:
        observability = self.columns[:, :states]
        return np.asarray(np.linalg.lstsq(observability[: -self.outputs], observability[self.outputs :])[0])


def directions(data: TrainingSet) -> Iterator[Directions]:
    """From the subspace method and from ARX models, with short and long pasts, at the full rate and a lower one.

    The longest pasts are dear, and only part resonances that lie close. So they wait for a model that rings.
    """
    channels = data.inputs + data.outputs
    for stride in sorted({1, _stride(data)}):
        records = [_averaged(np.hstack([u, _filled(y)]), stride) for u, y in data.records()]
        room = min(sum(map(len, records)) // _SAMPLES_PER_REGRESSOR, _MOST_REGRESSORS) // channels
        longest = max(min(room, max(map(len, records)) // 4), 1)
        for lags in sorted({min(lags, longest) for lags in _LAGS}):
            found = [Directions(it, data.outputs, stride) for it in _observabilities(records, lags, data)]
            yield from found
            if lags >= _LAGS[-2 if stride == 1 else -3] and not any(it.rings(lags) for it in found):
                break


def _observabilities(records: list[Array], lags: int, data: TrainingSet) -> Iterator[Array]:
    future = max(lags, 2)
    gram = _window_gram(records, lags + future)
    is_input = np.arange(len(gram)) % (data.inputs + data.outputs) < data.inputs
    gram[np.diag_indices_from(gram)] *= 1 + _INPUT_FLOOR * is_input
    responses = _subspace(gram, lags, future, data), _autoregressive(gram, lags, data)
    for past, free_response in product(_pasts(gram, lags, data), responses):
        if np.isfinite(free_response).all():
            power, columns = _principal(free_response, past)
            yield columns[:, power > 1e-8 * power[0]]


def acts_at_once(data: TrainingSet) -> bool:
    """Whether u[k] helps an ARX model to predict y[k], by the Bayesian criterion.

    Gaps hold the last value, since a bridge would rise before the input that it answers.
    """
    channels = data.inputs + data.outputs
    lags = max(min(_LAGS[1], data.samples // len(data.spans) // (2 * _SAMPLES_PER_REGRESSOR * channels)), 1)
    gram = _window_gram([np.hstack([u, _held(y)]) for u, y in data.records()], lags + 1)
    y = np.arange(len(gram) - data.outputs, len(gram))
    left = [
        (gram[y, y] - np.sum(_regression(gram, y, known) * gram[np.ix_(y, known)], axis=1)).clip(1e-12 * gram[y, y])
        for known in (np.arange(lags * channels), np.arange(lags * channels + data.inputs))
    ]
    return bool((left[0] > left[1] * data.samples ** (data.inputs / data.samples)).any())


def _pasts(gram: Array, lags: int, data: TrainingSet) -> list[Array]:
    """The covariance of the past and, if that differs, the same given the inputs that follow (Verhaegen, 1994).

    A smooth input never stops, so the records do not show what the part of the past that foretells it would then bring
    about. Resonances ring on whatever the input does, and show better in the whole.
    """
    places = np.arange(len(gram)).reshape(-1, data.inputs + data.outputs)
    past, coming = places[:lags].ravel(), places[lags:, : data.inputs].ravel()
    whole, foreseen = gram[np.ix_(past, past)], _regression(gram, past, coming) @ gram[np.ix_(coming, past)]
    return [whole, whole - foreseen] if (foreseen.diagonal() > _FORESEEN * whole.diagonal()).any() else [whole]


def _principal(free_response: Array, past: Array) -> tuple[Array, Array]:
    """The singular values and left vectors of the responses that pasts of this covariance bring about."""
    values, vectors = np.linalg.eigh(past)
    columns, sizes, _ = np.linalg.svd(free_response @ (vectors * np.sqrt(values.clip(0))), full_matrices=False)
    return sizes, columns


def _stride(data: TrainingSet) -> int:
    y = [_filled(y) for _, y in data.records()]
    stride = 1
    while 2 * stride * _SAMPLES_PER_SWING < max(map(len, y)) // _LEAST_SWINGS:
        lag = 2 * stride * _SAMPLES_PER_SWING
        if np.mean(np.concatenate([one[lag:] - one[:-lag] for one in y]) ** 2) > 1:
            break
        stride *= 2
    return stride


def _filled(y: Array) -> Array:
    """The gaps bridged by straight lines, which is good enough for a start."""
    return np.column_stack([*map(bridged, y.T)])


def _held(y: Array) -> Array:
    return np.column_stack([*map(held_across, np.nan_to_num(y.T), np.isnan(y.T))])


def _averaged(signals: Array, stride: int) -> Array:
    return np.asarray(signals[: len(signals) // stride * stride].reshape(-1, stride, signals.shape[1]).mean(axis=1))


def _window_gram(records: list[Array], length: int) -> Array:
    """Σ v·vᵀ about the mean, where v holds `length` successive samples of [u, y], the oldest first."""
    size = length * records[0].shape[1]
    sums = NormalEquations(size)
    for record in records:
        if len(record) >= length:
            windows = sliding_window_view(record.ravel(), size)[:: record.shape[1]]
            for first in range(0, len(windows), _CHUNK):
                rows = windows[first : first + _CHUNK].copy()
                sums.add(rows.T, np.ones(len(rows)), gaps=False)
    return np.asarray(sums.gram - np.outer(sums.moment, sums.moment) / max(sums.samples, 1))


def _regression(gram: Array, targets: Array, regressors: Array) -> Array:
    inverse, _ = pseudo_inverse(gram[np.ix_(regressors, regressors)])
    return np.asarray(gram[np.ix_(targets, regressors)] @ inverse)


def _subspace(gram: Array, lags: int, future: int, data: TrainingSet) -> Array:
    """Regress the future outputs on the past and on the future inputs (N4SID; Van Overschee and De Moor, 1994)."""
    places = np.arange(len(gram)).reshape(lags + future, -1)
    regressors = np.r_[places[:lags].ravel(), places[lags:, : data.inputs].ravel()]
    return _regression(gram, places[lags:, data.inputs :].ravel(), regressors)[:, : places[:lags].size]


def _autoregressive(gram: Array, lags: int, data: TrainingSet) -> Array:
    """Run an ARX model on from the past. Unlike the subspace method, it is not misled by feedback."""
    channels = data.inputs + data.outputs
    size = lags * channels
    weights = _regression(gram, np.arange(size + data.inputs, size + channels), np.arange(size + data.inputs))
    window, responses = np.eye(size), []
    with np.errstate(all="ignore"):
        for _ in range(2 * lags + 1):
            responses.append(weights[:, :size] @ window)
            window = np.vstack([window[channels:], np.zeros((data.inputs, size)), responses[-1]])
    return np.vstack(responses)
