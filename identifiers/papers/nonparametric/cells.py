"""Points (x, y) summarised in cells along x, so that smoothing costs as much as there are cells.

An array of cells has a row for each, in order of x. Its columns are the number of points, their means, and
their sums of products about those means. A point is a cell of its own, and tied points lose nothing in one.
"""

import numpy as np

from ....blocks import PiecewiseLinear
from ....blocks.arrays import Array
from ....blocks.compiling import Program

COUNT, X, Y, XX, XY, YY = range(6)


def absorb(cell: Array, count: float, x: float, y: float) -> None:
    """Add `count` points at (x, y) to a cell (Welford, 1962)."""
    dx, dy, share = x - cell[X], y - cell[Y], count / (cell[COUNT] + count)
    weight = cell[COUNT] * share
    cell[COUNT] += count
    cell[X] += share * dx
    cell[Y] += share * dy
    cell[XX] += weight * dx * dx
    cell[XY] += weight * dx * dy
    cell[YY] += weight * dy * dy


def _merge(cells: Array, origin: float, width: float, into: Array) -> int:
    last, present = -1, np.nan
    for k in range(len(cells)):
        place = np.floor((cells[k, X] - origin) / width)
        if place != present:
            last, present = last + 1, place
            for column in range(6):
                into[last, column] = cells[k, column]
        else:
            absorb(into[last], cells[k, COUNT], cells[k, X], cells[k, Y])
            for column in range(XX, 6):
                into[last, column] += cells[k, column]
    return last + 1


_compiled_merge = Program(_merge).compiled


def points(x: Array, y: Array) -> Array:
    """A cell for each point."""
    cells, order = np.zeros((len(x), 6)), np.argsort(x)
    cells[:, COUNT], cells[:, X], cells[:, Y] = 1.0, x[order], y[order]
    return cells


def merged(cells: Array, width: float, origin: float = 0.0) -> Array:
    """The cells, joined wherever they share an interval of this width. Empty intervals take no room."""
    into = np.empty_like(cells)
    return into[: _compiled_merge(cells, origin, width, into)].copy()


def ranks(cells: Array, shares: Array | list[float]) -> Array:
    """The indices of the cells that hold these quantiles of x."""
    counts = np.cumsum(cells[:, COUNT])
    return np.asarray(np.searchsorted(counts, np.multiply(shares, counts[-1])))


def central(cells: Array) -> slice:
    """The cells that hold the central 95 % of the points, on which cross-validation is scored."""
    first, last = ranks(cells, [0.025, 0.975])
    return slice(first, last + 1) if cells[first, X] < cells[last, X] else slice(0, len(cells))


def moments(cells: Array, mean: int, squares: int) -> tuple[float, float]:
    """The mean and the variance over all the points, of x or of y."""
    centre = np.average(cells[:, mean], weights=cells[:, COUNT])
    total = cells[:, squares].sum() + cells[:, COUNT] @ (cells[:, mean] - centre) ** 2
    return float(centre), float(total / cells[:, COUNT].sum())


def left_out_error(cells: Array, value: Array, leverage: Array, slope: Array | float = 0.0) -> Array:
    """The mean of ((y − fit)/(1 − leverage))², which is the error of predicting each point without it.

    The fits, one in each row, have this value and slope at each cell. A point that its neighbours cannot
    predict costs about twice what the overall mean would, so that one stray point does not decide.
    """
    (count, _, y, xx, xy, yy), (centre, variance) = cells.T, moments(cells, Y, YY)
    squares = np.maximum(count * (y - value) ** 2 + yy - slope * (2 * xy - slope * xx), 0)
    most, freedom = count * ((y - centre) ** 2 + variance) + yy, 1 - leverage
    errors = np.where(freedom > 1e-6, np.minimum(squares / np.maximum(freedom, 1e-6) ** 2, most), most)
    return np.asarray(errors.sum(axis=-1) / count.sum())


def joined_up(x: Array, y: Array) -> PiecewiseLinear:
    """Straight lines through points in order of x, continued flat at both ends."""
    x, first = np.unique(x, return_index=True)
    span = np.ptp(x) or abs(x[0]) or 1.0
    return PiecewiseLinear(np.r_[x[0] - span, x, x[-1] + span], np.pad(y[first], 1, mode="edge"))
