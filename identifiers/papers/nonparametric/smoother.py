"""What kernel and series regression share."""

import numpy as np

from ....blocks import GaussianNoise, PiecewiseLinear
from ....blocks.arrays import Array
from ....graphs import series
from ...core.identifier import Identifier
from ...core.outliers import outliers, screened, some_of, spikes, split_indices
from ...core.records import Records
from .cells import X, Y, points

_COUNTS = 32
"""An output with no more values than this is taken to count events, the rarest of which are no outliers."""


class Smoother(Identifier):
    """An estimate of E[y | x] that assumes no formula. A subclass gives `_smooth`."""

    outliers: bool

    def _fit(self, records: Records) -> None:
        records.require_samples(2, type(self).__name__)
        x, y, known = records.points()
        order = np.argsort(x)
        left_out = self.fit_cells(points(x, y), order)
        self.outliers_ = split_indices(known[order[left_out]], [record.samples for record in records])

    def fit_cells(self, cells: Array, times: Array | None = None) -> Array:
        """Learn from `cells`, and return which were left out as outliers. If they are points, these are their `times`.

        The two outermost stay, since nothing beyond them could contradict them. Among counts and the means of cells
        there is no usual error, so only `spikes` can go.
        """
        x, y = cells[:, X].copy(), cells[:, Y].copy()
        is_inner = (x > x[0]) & (x < x[-1]) & self.outliers
        spiky, by_time = is_inner & spikes(y), np.arange(len(x))
        if times is not None:
            by_time[times] = by_time.copy()
        suspects = is_inner if times is not None and len(np.unique(some_of(y))) > _COUNTS else spiky

        def fit(left_out: Array) -> PiecewiseLinear:
            self.curve_, error = self._smooth(cells[~left_out] if left_out.any() else cells, times is not None)
            self.model_, self.noise_ = series(static=self.curve_), GaussianNoise(np.sqrt(error))
            return self.curve_

        def judge(curve: PiecewiseLinear) -> Array:
            wild = suspects.copy()
            wild[by_time] &= wild.any() and outliers((y - curve(x))[by_time], y[by_time], x[np.newaxis, by_time])
            return np.asarray(wild)

        return screened(fit(spiky), fit, judge, y, spiky)[1]

    def _smooth(self, cells: Array, may_jump: bool) -> tuple[PiecewiseLinear, float]:
        """The curve, and its mean squared leave-one-out error. It `may_jump` only if each cell is one point."""
        raise NotImplementedError
