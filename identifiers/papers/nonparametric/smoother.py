"""What kernel and series regression share."""

import numpy as np

from ....blocks import GaussianNoise, PiecewiseLinear
from ....blocks.arrays import Array
from ....graphs import series
from ...core.identifier import Identifier
from ...core.outliers import split_indices
from ...core.records import Records
from .cells import COUNT, YY, Y, points

_NEIGHBOURS = 11


class Smoother(Identifier):
    """An estimate of E[y | x] that assumes no formula. A subclass gives `_smooth`."""

    outliers: bool

    def _fit(self, records: Records) -> None:
        records.require_samples(2, type(self).__name__)
        x, y, known = records.points()
        stray = self._fit_points(points(x, y))
        indices = known[np.argsort(x)[stray]] if stray.any() else known[:0]
        self.outliers_ = split_indices(indices, [record.samples for record in records])

    def _fit_points(self, cells: Array) -> Array:
        """`fit_cells`, where each cell is one point."""
        return self.fit_cells(cells)

    def fit_cells(self, cells: Array) -> Array:
        """Learn from points that are summarised as `cells`, and return which cells were left out as stray."""
        stray = _is_stray(cells) if self.outliers else np.zeros(len(cells), bool)
        self._keep(*self._smooth(cells[~stray] if stray.any() else cells))
        return stray

    def _keep(self, curve: PiecewiseLinear, error: float) -> None:
        self.curve_, self.model_, self.noise_ = curve, series(static=curve), GaussianNoise(np.sqrt(error))

    def _smooth(self, cells: Array) -> tuple[PiecewiseLinear, float]:
        """The curve, and its mean squared leave-one-out error."""
        raise NotImplementedError


def _is_stray(cells: Array) -> Array:
    """Which cells leave their neighbours by over twice the span of the central 95 % of all the outputs.

    None is stray where the neighbours scatter widely themselves, or where several points in the cell agree.
    """
    count, y = cells[:, COUNT], cells[:, Y]
    far = 2 * np.ptp(np.quantile(y, [0.025, 0.975]))
    if not 0 < far < np.ptp(y):
        return np.zeros(len(y), bool)
    from scipy.ndimage import median_filter

    miss = np.abs(y - median_filter(y, _NEIGHBOURS, mode="nearest"))
    is_lone = cells[:, YY] >= 0.1 * count * (count - 1) * miss**2
    return np.asarray(is_lone & (miss > np.maximum(far, 15 * median_filter(miss, _NEIGHBOURS, mode="mirror"))))
