"""A state-space block with a bank of curves in feedback."""

from functools import cache

import numpy as np

from .arrays import Array, Sample
from .block import Equations, SharedWork
from .compiling import Function, port
from .linear.arithmetic import MAX_PORTS
from .linear.state_space import InStateSpace, StateSpace
from .settings import constants, whole


class Network(InStateSpace):
    """The nonlinear linear-fractional model, which can describe hysteresis, friction and coupled nonlinearities:

        s[k+1] = A·s + B·x + E·w + a
        y[k]   = C·s + D·x + H·w + c
        z      = F·s + G·x + b              w = z/√(1 + z²), one curve to each row

    The curves are bounded, so if A is stable, a bounded input gives a bounded output. `offsets` is a, c and b, end
    to end. Zeros in D, G and H are structure: an output that no input reaches through them may be fed back. The
    state array is s followed by as many numbers of working space.
    """

    E: Array
    F: Array
    G: Array
    H: Array
    offsets: Array
    real_only = True

    def __post_init__(self) -> None:
        for name, value in self.fields().items():
            self._set(**{name: constants(value, f"Network's {name}", 1 if name == "offsets" else 2, real_only=True)})
        n, (p, m), h = len(self.A), self.D.shape, len(self.F)
        wanted = [(n, n), (n, m), (p, n), (p, m), (n, h), (h, n), (h, m), (p, h), (n + p + h,)]
        for (name, value), shape in zip(self.fields().items(), wanted, strict=True):
            if value.shape != shape:
                raise ValueError(
                    f"with {n} states, {m} inputs, {p} outputs and {h} curves, Network's {name} must have the shape "
                    f"{shape}, but has {value.shape}"
                )
        whole(max(m, p), "the number of Network's ports", 1, MAX_PORTS)

    @property
    def curves(self) -> int:
        """The number of curves in the bank."""
        return len(self.F)

    @property
    def feedthrough(self) -> Array:
        return np.asarray((self.D != 0) | (self.H != 0) @ (self.G != 0))

    @property
    def linear(self) -> StateSpace:
        """The linear part, from [x, w] to [y, z], without the offsets."""
        D = np.block([[self.D, self.H], [self.G, np.zeros((self.curves, self.curves))]])
        return StateSpace(self.A, np.hstack([self.B, self.E]), np.vstack([self.C, self.F]), D)

    def layout(self) -> dict[str, Array]:
        places = super().layout()
        return places | {name: np.where(getattr(self, name) != 0, places[name], -1) for name in "DGH"}

    def equations(self) -> Equations:
        return Equations(*_equations(self.inputs, self.outputs)[:4])

    def shared_work(self) -> SharedWork:
        return SharedWork(self.curves, *_equations(self.inputs, self.outputs)[4:])


_Row = tuple[int, int, int, int]
"""Where a signal's coefficients start in p: those of s, of x and of w, and its offset."""


@cache
def _equations(inputs: int, outputs: int) -> tuple[Function, ...]:
    def curves(p: Array, n: int) -> int:
        return (len(p) - (n + outputs) * (n + inputs + 1)) // (2 * n + inputs + outputs + 1)

    def state_row(n: int, h: int, i: int) -> _Row:
        E = (n + outputs) * (n + inputs)
        return i * n, n * n + i * inputs, E + i * h, E + h * (2 * n + inputs + outputs) + i

    def output_row(n: int, h: int, i: int) -> _Row:
        C = n * (n + inputs)
        H = (n + outputs) * (n + inputs) + h * (2 * n + inputs)
        return C + i * n, C + outputs * n + i * inputs, H + i * h, H + outputs * h + n + i

    def curve_row(n: int, h: int, i: int) -> _Row:
        F = (n + outputs) * (n + inputs) + n * h
        return F + i * n, F + h * n + i * inputs, 0, F + h * (n + inputs + outputs) + n + outputs + i

    def affine(p: Array, s: Array, x: Sample, row: _Row) -> Sample:
        total = p[row[3]]
        for j in range(inputs):
            total += p[row[1] + j] * port(x, j)
        for j in range(len(s) // 2):
            total += p[row[0] + j] * s[j]
        return total

    def differentiate_affine(
        p: Array, s: Array, x: Sample, row: _Row, gain: float, dp: Array, ds: Array, dx: Array
    ) -> None:
        dp[row[3]] = gain
        for j in range(inputs):
            dp[row[1] + j] = gain * port(x, j)
            dx[j] += gain * p[row[1] + j]
        for j in range(len(s) // 2):
            dp[row[0] + j] = gain * s[j]
            ds[j] += gain * p[row[0] + j]

    def differentiate(p: Array, s: Array, x: Sample, row: _Row, dp: Array, ds: Array, dx: Array) -> None:
        n = len(s) // 2
        h = curves(p, n)
        differentiate_affine(p, s, x, row, 1.0, dp, ds, dx)
        for i in range(h):
            z = affine(p, s, x, curve_row(n, h, i))
            dp[row[2] + i] = _curve(z)
            slope = 1.0 / ((1.0 + z * z) * np.sqrt(1.0 + z * z))
            differentiate_affine(p, s, x, curve_row(n, h, i), p[row[2] + i] * slope, dp, ds, dx)

    def computed(p: Array, s: Array, x: Sample, i: int, w: Array) -> Sample:
        n = len(s) // 2
        return _curve(affine(p, s, x, curve_row(n, curves(p, n), i)))

    def bank(p: Array, s: Array, x: Sample, w: Array) -> None:
        for i in range(len(w)):
            w[i] = computed(p, s, x, i, w)

    def around(curve: Function) -> tuple[Function, Function]:
        """The equations, where curve(p, s, x, i, w) gives the output of curve i."""

        def output(p: Array, s: Array, x: Sample, w: Array, index: int = 0) -> Sample:
            n = len(s) // 2
            h = curves(p, n)
            row = output_row(n, h, index)
            y = affine(p, s, x, row)
            for i in range(h):
                y += p[row[2] + i] * curve(p, s, x, i, w)
            return y

        def advance(p: Array, s: Array, x: Sample, w: Array, y: Sample) -> None:
            n = len(s) // 2
            h = curves(p, n)
            for j in range(n):
                s[n + j] = affine(p, s, x, state_row(n, h, j))
            first = state_row(n, h, 0)[2]
            for i in range(h):
                value = curve(p, s, x, i, w)
                for j in range(n):
                    s[n + j] += p[first + j * h + i] * value
            for j in range(n):
                s[j], s[n + j] = s[n + j], 0.0

        return output, advance

    read, move = around(computed)

    def output(p: Array, s: Array, x: Sample, index: int = 0) -> Sample:
        return read(p, s, x, s, index)

    def advance(p: Array, s: Array, x: Sample, y: Sample) -> None:
        move(p, s, x, s, y)

    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array, index: int = 0) -> None:
        n = len(s) // 2
        differentiate(p, s, x, output_row(n, curves(p, n), index), dp, ds, dx)

    def advance_partials(p: Array, s: Array, x: Sample, y: Sample, dp: Array, ds: Array, dx: Array) -> None:
        n = len(s) // 2
        for j in range(n):
            differentiate(p, s, x, state_row(n, curves(p, n), j), dp[:, j], ds[:, j], dx[:, j])

    return output, advance, partials, advance_partials, bank, *around(_stored)


def _stored(p: Array, s: Array, x: Sample, i: int, w: Array) -> Sample:
    return w[i]


def _curve(z: Sample) -> Sample:
    """z/√(1 + z²). It is ±1 to the last digit long before the square could overflow."""
    z = min(max(z, -1e10), 1e10)
    return z / np.sqrt(1.0 + z * z)
