"""A state-space model with a bank of curves in feedback, as one matrix."""

from dataclasses import dataclass, replace

import numpy as np

from ....blocks.arrays import Array
from . import recursion

LARGEST_RADIUS = 1 - 1e-7
"""No pole lies farther out. An integrator so placed loses a tenth of its content in a million samples."""


@dataclass(frozen=True)
class Realisation:
    """The equations of the block `Network`, which are those of a linear model if there are no curves:

        ⎡x[k+1]⎤   ⎡A  B  a  E⎤
        ⎢ y[k] ⎥ = ⎢C  D  c  H⎥ · [x; u; 1; w]        w = z/√(1 + z²)
        ⎣ z[k] ⎦   ⎣F  G  b  0⎦

    The properties named after the signals are their rows or columns of the matrix. `starts` has a row for each
    record: the state in which it begins. Unless the model `is_direct`, u does not reach y at the same sample.
    """

    matrix: Array
    starts: Array
    inputs: int
    outputs: int
    is_direct: bool

    @classmethod
    def linear(cls, A: Array, C: Array, inputs: int, records: int, is_direct: bool) -> "Realisation":
        """The model with these dynamics, which no input reaches yet."""
        matrix = np.pad(np.vstack([A, C]), [(0, 0), (0, inputs + 1)])
        return cls(matrix, np.zeros((records, len(A))), inputs, len(C), is_direct)

    @property
    def states(self) -> int:
        return int(self.starts.shape[1])

    @property
    def curves(self) -> int:
        return len(self.matrix) - self.states - self.outputs

    @property
    def x(self) -> slice:
        return slice(0, self.states)

    @property
    def y(self) -> slice:
        return slice(self.states, self.states + self.outputs)

    @property
    def z(self) -> slice:
        return slice(self.states + self.outputs, None)

    @property
    def u(self) -> slice:
        return slice(self.states, self.one)

    @property
    def one(self) -> int:
        return self.states + self.inputs

    @property
    def w(self) -> slice:
        return slice(self.one + 1, self.one + 1 + self.curves)

    @property
    def A(self) -> Array:
        return self.matrix[self.x, self.x]

    @property
    def C(self) -> Array:
        return self.matrix[self.y, self.x]

    @property
    def pole_sizes(self) -> Array:
        """Straight from LAPACK, since a fit asks at every step, and NumPy's checks take twice as long as that."""
        from scipy.linalg.lapack import dgeev

        return np.asarray(np.hypot(*dgeev(self.A, compute_vl=False, compute_vr=False)[:2]))

    @property
    def radius(self) -> float:
        """The size of the largest pole."""
        return float(self.pole_sizes.max())

    def run(self, u: Array, state: Array) -> tuple[Array, Array]:
        """[x, u, 1, w] and y, with a row for each sample."""
        signals, predicted = np.empty((len(u), self.matrix.shape[1])), np.empty((len(u), self.outputs))
        recursion.run(self.matrix, self.curves, state.copy(), u, signals, predicted)
        return signals, predicted

    def with_part(self, rows: slice, columns: slice | int, values: Array | float) -> "Realisation":
        """A copy with other values in part of the matrix."""
        matrix = self.matrix.copy()
        matrix[rows, columns] = values
        return replace(self, matrix=matrix)

    def in_coordinates(self, basis: Array, origin: Array | None = None) -> "Realisation":
        """The same model in the states ξ, where x = origin + basis·ξ."""
        matrix, origin = self.matrix.copy(), np.zeros(self.states) if origin is None else origin
        matrix[:, self.one] += matrix[:, self.x] @ origin
        matrix[self.x, self.one] -= origin
        matrix[:, self.x] = matrix[:, self.x] @ basis
        matrix[self.x] = np.linalg.solve(basis, matrix[self.x])
        return replace(self, matrix=matrix, starts=np.linalg.solve(basis, (self.starts - origin).T).T)

    def stabilised(self) -> "Realisation":
        """The model with any pole beyond the largest radius drawn in to it; itself if there is none."""
        return (
            self if self.radius <= LARGEST_RADIUS else self.with_part(self.x, self.x, _within(self.A, LARGEST_RADIUS))
        )

    def enlarged(self, states: int = 0, curves: int = 0) -> "Realisation":
        """The same model with more states and curves, which nothing connects yet."""
        matrix = np.insert(self.matrix, [self.states] * states + [len(self.matrix)] * curves, 0.0, axis=0)
        matrix = np.insert(matrix, [self.states] * states + [self.w.stop] * curves, 0.0, axis=1)
        return replace(self, matrix=matrix, starts=np.pad(self.starts, [(0, 0), (0, states)]))


def _within(A: Array, radius: float) -> Array:
    """A with any eigenvalue beyond this radius drawn in to it. Schur's form keeps that exact for repeated ones."""
    from scipy.linalg import schur

    triangle, basis = schur(A)
    first = 0
    while first < len(A):
        block = slice(first, first + (2 if first + 1 < len(A) and triangle[first + 1, first] else 1))
        size = abs(np.linalg.det(triangle[block, block])) ** (1 / (block.stop - first))
        triangle[block, block] *= radius / max(size, radius)
        first = block.stop
    return np.asarray(basis @ triangle @ basis.T)
