"""Standardised records, laid end to end for the fit of a `Realisation`, and the stretches that it holds out."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from ....blocks.arrays import Array
from ...core.whitening import Whitener
from . import recursion
from .model import Realisation

FOLDS = 4
_STRETCHES = 2
"""Each fold is this many stretches. They are long, so that a slow error on one side says little about the other."""

_MOST_RECORDS = 32
"""Each record adds its starting state to the unknowns."""

_PIECES = 2
"""An excerpt is taken from at least this many places."""

NOISE_ORDER = 8
"""The most poles of an output's noise model."""

_NOISE_FLOOR = 0.03
"""A noise model takes this share of the error's deviation to be white. Without such a floor, it would put all the
weight on the bands that a filter has emptied, where nothing of the free run's error lies."""

LEAST_VARIANCE = 1e-18
"""Of an output's error, below which a fit is exact."""


class TrainingSet:
    """Records of u and y, as samples by channels, with NaN for a gap in y."""

    def __init__(self, u: Sequence[Array], y: Sequence[Array]) -> None:
        self.u, self.y = (np.ascontiguousarray(np.concatenate(side), float) for side in (u, y))
        self.edges = np.cumsum([0, *map(len, u)])
        self.spans = [slice(a, b) for a, b in pairwise(self.edges.tolist())]
        self.measured: Array = ~np.isnan(self.y)
        self.count = int(self.measured.sum())
        self.samples, self.inputs, self.outputs = len(self.u), self.u.shape[1], self.y.shape[1]

    def records(self) -> list[tuple[Array, Array]]:
        """Each record's u and y."""
        return [(self.u[span], self.y[span]) for span in self.spans]

    def excerpt(self, samples: int) -> "TrainingSet":
        """About this many samples, in stretches that are spread over the records, the liveliest of each part."""
        if self.samples <= samples and len(self.spans) <= _MOST_RECORDS:
            return self
        length = samples // min(max(len(self.spans), _PIECES), 4 * _PIECES)
        pieces = [
            slice(a, b)
            for span in self.spans
            for a, b in pairwise(
                np.linspace(span.start, span.stop, -(-(span.stop - span.start) // length) + 1, dtype=int)
            )
        ]
        count = min(max(round(samples * len(pieces) / self.samples), 1), _MOST_RECORDS, len(pieces))
        power = np.array([np.nansum(self.y[piece] ** 2) + np.sum(self.u[piece] ** 2) for piece in pieces])
        chosen = [pieces[part[power[part].argmax()]] for part in np.array_split(np.arange(len(pieces)), count)]
        joined = chosen[:1]
        for piece in chosen[1:]:
            if piece.start == joined[-1].stop and all(piece.start != span.start for span in self.spans):
                joined[-1] = slice(joined[-1].start, piece.stop)
            else:
                joined.append(piece)
        return self._of(joined)

    def held_out(self, fold: int) -> Array:
        """Which measured samples a fold holds out. A record's first few never are, since they set its state."""
        inside = np.arange(self.samples) * (FOLDS * _STRETCHES) // self.samples % FOLDS == fold % FOLDS
        for span in self.spans:
            inside[span][: min((span.stop - span.start) // 20, 50)] = False
        return np.asarray(self.measured & inside[:, np.newaxis])

    def errors(self, model: Realisation) -> Array:
        """y − ŷ at every sample, and 0 in the gaps."""
        return recursion.errors(model.matrix, model.curves, model.starts, self.u, self.y, self.edges)

    def states(self, model: Realisation) -> Array:
        """The state at every sample."""
        runs = (model.run(self.u[span], start) for span, start in zip(self.spans, model.starts, strict=True))
        return np.concatenate([signals[:, model.x] for signals, _ in runs])

    def with_outputs(self, y: Array) -> "TrainingSet":
        """The same inputs and gaps, with these outputs."""
        y = np.where(self.measured, y, np.nan)
        return TrainingSet([self.u[span] for span in self.spans], [y[span] for span in self.spans])

    def whiteners(self, errors: Array, most_order: int = 0) -> Array:
        """For each output, the table of a `Whitener` of its errors. All are continued to the same order."""
        if not most_order:
            return np.asarray(1 / np.sqrt(self.variances(errors))[:, np.newaxis, np.newaxis])
        rows = np.where(self.measured, self._dithered(errors), np.nan).T
        found = [Whitener.estimated([row[span] for span in self.spans], most_order) for row in rows]
        size = max(it.order for it in found) + 1
        tables = np.zeros((self.outputs, size, size))
        for table, it in zip(tables, found, strict=True):
            table[:, : it.order + 1] = it.table[np.minimum(np.arange(size), it.order)]
        return tables

    def _dithered(self, errors: Array) -> Array:
        return np.asarray(errors + self._dither * np.sqrt(self.variances(errors)))

    @cached_property
    def _dither(self) -> Array:
        return np.asarray(_NOISE_FLOOR * np.random.default_rng(0).standard_normal(self.y.shape) * self.measured)

    @np.errstate(all="ignore")
    def variances(self, errors: Array, where: Array | None = None) -> Array:
        """Each output's mean square error, over all its measured samples or those given. NaN counts as infinite."""
        where = self.measured if where is None else where
        variances = np.square(np.where(where, errors, 0.0)).sum(axis=0) / np.maximum(where.sum(axis=0), 1)
        return np.asarray(np.where(np.isnan(variances), np.inf, variances + LEAST_VARIANCE))

    def loss(self, errors: Array, where: Array | None = None) -> float:
        """The mean logarithm of those variances, which weighs each output by its own noise."""
        return float(np.log(self.variances(errors, where)).mean())

    def innovations(self, errors: Array) -> Array:
        """What is left of the errors once their own past has been used to predict them."""
        if not self.loss(errors) < np.inf:
            return np.full(errors.shape, np.inf)
        whiteners = self.whiteners(errors, NOISE_ORDER)
        white = recursion.whitened(whiteners, np.ascontiguousarray(self._dithered(errors)), self.y, self.edges)
        return np.asarray(white / whiteners[:, -1, 0])

    def prediction_loss(self, errors: Array) -> float:
        """The loss of those."""
        return self.loss(self.innovations(errors))

    def _of(self, spans: Sequence[slice]) -> "TrainingSet":
        return TrainingSet([self.u[span] for span in spans], [self.y[span] for span in spans])

    def heads(self, samples: int) -> "TrainingSet":
        """The first samples of each record."""
        return self._of([slice(span.start, min(span.start + samples, span.stop)) for span in self.spans])

    def halves(self) -> tuple["TrainingSet", "TrainingSet"]:
        """The first half of each record, and the second."""
        cuts = [(span.start, (span.start + span.stop) // 2, span.stop) for span in self.spans]
        return self._of([slice(a, b) for a, b, _ in cuts]), self._of([slice(b, c) for _, b, c in cuts])


def correlation_time(errors: Array) -> float:
    """How many samples of these errors say as much as one independent sample: Σρ², over all lags (Bartlett)."""
    power = np.abs(np.fft.rfft(errors, 2 * len(errors), axis=0)) ** 2
    covariance = np.fft.irfft(power, axis=0)[: max(len(errors) // 8, 1)]
    correlation = covariance / np.maximum(covariance[0], LEAST_VARIANCE)
    return max(float(np.mean(2 * np.sum(correlation**2, axis=0) - 1)), 1.0)
