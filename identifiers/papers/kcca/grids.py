"""A long record meets the kernel only at the nodes of a fine grid, so that a sample costs no exponentials."""

import numpy as np

from ....blocks import Curve, Envelope, PiecewiseLinear
from ....blocks.arrays import Array, is_complex

LONG = 2**16

_NODES_PER_WIDTH = 128
_MOST_NODES = 2**20
_TABULATED = 2**14


class Grid:
    """The `nodes` to which samples of a signal round, 1/128 of `width` apart."""

    def __init__(self, z: Array, width: float) -> None:
        self._low, self._density = z.min(), _NODES_PER_WIDTH / width
        is_occupied = np.bincount(self._rounded(z)) > 0
        self.nodes, self._numbers = self._low + np.flatnonzero(is_occupied) / self._density, np.cumsum(is_occupied) - 1

    @staticmethod
    def suits(z: Array, width: float) -> bool:
        """Whether the samples are many, and the nodes would not be."""
        return bool(len(z) > LONG and not is_complex(z) and np.ptp(z) * _NODES_PER_WIDTH < _MOST_NODES * width)

    def _rounded(self, z: Array) -> Array:
        return np.asarray(z * self._density + (0.5 - self._low * self._density)).astype(int)

    def nearest(self, z: Array) -> Array:
        """The number of each sample's node."""
        return np.asarray(self._numbers[self._rounded(z)])


def evaluated(curve: Curve | Envelope, x: Array) -> Array:
    """curve(x), for x without gaps. Very many samples are interpolated in a table."""
    if (
        len(x) > LONG
        and not is_complex(x)
        and (np.diff(knots := np.linspace(x.min(), x.max(), _TABULATED + 1)) > 0).all()
    ):
        curve = PiecewiseLinear(knots, curve(knots))
    return np.asarray(curve(x))
