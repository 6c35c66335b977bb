"""Linear systems as matrices, in forms that keep slow poles. Nothing here multiplies out a polynomial."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..settings import whole

MAX_STATES = 2000
"""Dense matrices for more states than this take minutes to analyse."""

_ROUNDING = 1e-13
"""The relative error that a given matrix is taken to have gathered, as from a change of coordinates."""


class Matrices(NamedTuple):
    """s′ = A·s + B·x and y = C·s + D·x, where s′ is the next state or the state's derivative."""

    A: Array
    B: Array
    C: Array
    D: Array

    def shifted(self, by: float) -> "Matrices":
        """The system whose poles and zeros are all greater by `by`."""
        return self._replace(A=self.A + by * np.eye(len(self.A)))

    def rescaled(self, units: Array) -> "Matrices":
        """The same system, with its states measured in these units."""
        column = units[:, np.newaxis]
        return Matrices(self.A / column * units, self.B / column, self.C * units, self.D)

    def padded(self) -> "Matrices":
        """The system with one idle state if it has none, as a `StateSpace` needs."""
        outputs, inputs = self.D.shape
        idle = Matrices(np.zeros((1, 1)), np.zeros((1, inputs)), np.zeros((outputs, 1)), self.D)
        return self if len(self.A) else idle

    def then(self, second: "Matrices") -> "Matrices":
        """This system and then `second`, whose states come first so that A stays upper triangular by blocks."""
        A = np.block([[second.A, second.B @ self.C], [np.zeros((len(self.A), len(second.A))), self.A]])
        B, C = np.vstack([second.B @ self.D, self.B]), np.hstack([second.C, second.D @ self.C])
        return Matrices(A, B, C, second.D @ self.D)


def static(gains: Array | complex) -> Matrices:
    """A system with no state."""
    D = np.atleast_2d(gains)
    return Matrices(np.zeros((0, 0)), np.zeros((0, D.shape[1])), np.zeros((len(D), 0)), D)


def relative_degree(numerator: Array, denominator: Array) -> int:
    """The excess of poles over zeros, from both as roots or both as polynomials."""
    if len(numerator) > len(denominator):
        raise ValueError("the system has more zeros than poles, so it is not causal; add poles or a delay")
    return len(denominator) - len(numerator)


def companion(b: Array, a: Array) -> Matrices:
    """The controller form of b/a, in descending powers. `scipy.signal.tf2ss` would drop small coefficients."""
    b = np.trim_zeros(b, "f")
    b, a = np.pad(b, (relative_degree(b, a), 0)) / a[0], a / a[0]
    order = whole(len(a) - 1, "the number of states", 0, MAX_STATES)
    B = np.eye(order, 1)
    return Matrices(np.eye(order, k=-1) - B * a[1:], B, (b - b[0] * a)[np.newaxis, 1:], b[np.newaxis, :1])


def delayed(system: Matrices, samples: int) -> Matrices:
    """A discrete system with one input, behind a delay."""
    return companion(np.ones(1), np.eye(1, samples + 1)[0]).then(system)


def cascade(zeros: Array, poles: Array, gain: complex) -> Matrices:
    """gain·Π(s − zeros)/Π(s − poles), as sections in series, each of a gain near 1. It keeps roots near 0."""
    from scipy.signal import zpk2sos

    relative_degree(zeros, poles)
    try:
        rows = zpk2sos(zeros, poles, 1.0, analog=True) if len(poles) else np.empty((0, 6))
        pairs = [(np.trim_zeros(row[:3], "f"), np.trim_zeros(row[3:], "f")) for row in rows]
    except ValueError:  # roots without their conjugates: complex sections of first order
        pairs = [(np.atleast_1d(np.poly(zeros[i : i + 1])), np.array([1, -pole])) for i, pole in enumerate(poles)]
    sections = []
    for b, a in pairs:
        corner = np.abs(a[-1]) ** (1 / (len(a) - 1)) or np.abs(a[1]) or 1.0
        powers = corner ** np.arange(len(a))
        b, a = b / powers[len(a) - len(b) :], a / powers
        A, B, C, D = companion(b / np.abs(b).max(), a)
        sections.append(Matrices(corner * A, corner * B, C, D))
        gain *= np.abs(b).max()
    return reduce(Matrices.then, [*sections, static(gain)])


def balancing(square: Array) -> Array:
    """Units for the states, all powers of 2, in which the matrix has rows and columns of like size."""
    from scipy.linalg import get_lapack_funcs

    balance: Any = get_lapack_funcs("gebal", (square,))
    return np.asarray(balance(square, scale=1)[3])


def eigenvalues(A: Array) -> Array:
    """The poles of a discrete system, accurate in their distance from 1.

    Each group of states that feed one another is solved apart, so that like sections in series do not scatter.
    Taking 1 away lets LAPACK balance what is left, which for slow poles is all that matters.
    """
    from scipy.sparse.csgraph import connected_components

    count, group = connected_components(A != 0, connection="strong")
    blocks = [A[np.ix_(group == number, group == number)] for number in range(count)]
    roots = [block[0] if len(block) == 1 else 1 + np.linalg.eigvals(block - np.eye(len(block))) for block in blocks]
    return np.concatenate([np.empty(0), *roots])


def transmission_zeros(system: Matrices) -> Array:
    """The z at which [[A − zI, B], [C, D]] loses rank, for a discrete system with as many outputs as inputs.

    While an output that is held at 0 does not depend on the input at once, it fixes one state, and its next value
    takes its place (Silverman's structure algorithm). That removes the zeros at infinity, which rounding would make
    finite. What is left has an invertible D, and its zeros are the eigenvalues of A − B·D⁻¹·C. An entry counts as 0
    if it is smaller than the change in it when the given matrices are jittered by `_ROUNDING`.
    """
    ports, states = len(system.D), len(system.A)
    given = np.block([[system.A, system.B], [system.C, system.D]])
    jitter = _ROUNDING * np.random.default_rng(0).standard_normal((3, *given.shape))
    jitter[0] = 0
    copies = given * (1 + jitter) - np.diag(np.arange(len(given)) < states)  # in z − 1, which keeps slow zeros
    pivots: list[int] = []
    while (done := len(pivots)) < ports:
        output = copies[:, states + done]
        for row, column in enumerate(pivots, states):
            output -= (output[:, states + column] / copies[:, row, states + column])[:, np.newaxis] * copies[:, row]
            output[:, states + column] = 0
        output[:, np.abs(output[0]) <= np.abs(output - output[0]).max(axis=0)] = 0
        if _leads(copies[0], states, done):
            pivots.append(int(np.argmax(np.abs(output[0, states:]))))
        elif output[0, :states].any():
            copies, states = _deflated(copies, states, done), states - 1
        else:
            raise ValueError("the system passes nothing in some direction, at any frequency, so every z is a zero")
    (A, B), (C, D) = (np.hsplit(rows, [states]) for rows in np.vsplit(copies[0], [states]))
    return np.asarray(1 + np.linalg.eigvals(A - B @ np.linalg.solve(D, C)))


def _leads(system: Array, states: int, output: int) -> bool:
    """Whether an output's row of D is not 0, nor the start of a stretch of mere rounding before its response."""
    row = system[states + output]
    largest = np.abs(row[states:]).max()
    with np.errstate(all="ignore"):
        for _ in range(states if largest else 0):
            row = row[:states] @ system[:states]
            if _ROUNDING * (size := np.abs(row[states:]).max()) > largest:
                return False
            largest = max(largest, size)
    return bool(largest)


def _deflated(copies: Array, states: int, output: int) -> Array:
    """The systems with one state fewer, which the output fixes, and with that output's change in its place."""
    c = copies[:, states + output, :states]
    fixed = int(np.argmax(np.abs(c[0]) * balancing(copies[0])[:states]))
    ratios = (c / c[:, [fixed]])[:, np.newaxis]
    copies[:, [states + output]] = c[:, np.newaxis] @ copies[:, :states]
    copies[:, :, :states] -= copies[:, :, [fixed]] * ratios
    return np.delete(np.delete(copies, fixed, axis=1), fixed, axis=2)


def inverted(system: Matrices, delay: int) -> Matrices:
    """The discrete system that gives back the input, late by `delay`, which is the relative degree.

    y[k + delay] = C·A^delay·s[k] + C·A^(delay − 1)·B·x[k] is solved for x[k].
    """
    A, B, C, D = system
    for _ in range(delay):
        C, D = C @ A, C @ B
    return Matrices(A - B @ C / D, B / D, -C / D, 1 / D)
