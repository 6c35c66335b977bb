"""Gains, offsets, constants, sums and products."""

from functools import cache

import numpy as np

from ..arrays import Array, Sample, in_one_piece, is_complex
from ..block import Equations
from ..compiling import Function, port, times
from ..memoryless import Memoryless, Room
from ..settings import constants, whole
from .response import Rational

MAX_PORTS = 256


class _Scalar(Memoryless):
    """A block whose parameters are single numbers."""

    def __post_init__(self) -> None:
        for name, value in self.fields().items():
            self._set(**{name: constants(value, f"{type(self).__name__}'s {name}", 0).item()})


class _Linear(Memoryless):
    """With real parameters it treats real and imaginary parts alike, so a complex chunk runs as a real one."""

    is_affine = True

    def run_into(self, room: Room, p: Array, inputs: tuple[Array, ...], tuned: bool = False) -> tuple[Array, bool]:
        if is_complex(p) or not is_complex(inputs[0]):
            return super().run_into(room, p, inputs, tuned)
        y, halves = room(complex), tuple([x.view(float) for x in inputs])
        return y, super().run_into(lambda _: y.view(float), p, halves, tuned)[1]


class Gain(_Scalar, _Linear, Rational):
    """y = gain·x."""

    gain: complex = 1.0

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        return times(p[0], x)

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        dp[0], dx[0] = x, p[0]

    def factors(self) -> list[tuple[Array, Array]]:
        return [(np.array([self.gain]), np.ones(1))]


class Offset(_Scalar):
    """y = x + offset."""

    offset: complex
    is_affine = True

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        return x + p[0]

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        dp[0] = dx[0] = 1.0


class Constant(_Scalar):
    """A source: y = value."""

    value: complex
    inputs = 0
    is_affine = True

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        return p[0]

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        dp[0] = 1.0


class Wire(Gain):
    """y = x, which no fit changes. It stands where `without_noise` has muted a noise block."""

    held = ("gain",)


_WIRE = Wire()


def copied(signal: Array, room: Room) -> tuple[Array, bool]:
    """A copy of the signal, and whether the same pass found it finite."""
    return _WIRE.run_into(room, _WIRE.packed, (in_one_piece(signal),))


class Ground(Constant):
    """y = 0, which no fit changes. It stands where `without_noise` has muted a noise source."""

    value: complex = 0.0
    held = ("value",)


class Sum(_Linear):
    """y = ±x₀ ± x₁ ± …, with one sign for each input: `Sum("+-")` is a difference."""

    signs: str = "++"
    parameters = ()

    def __post_init__(self) -> None:
        if not isinstance(self.signs, str) or not self.signs or set(self.signs) - {"+", "-"}:
            raise ValueError(f"Sum takes one '+' or '-' for each input, such as '+-', but got {self.signs!r}")
        whole(len(self.signs), "the number of Sum's inputs", 1, MAX_PORTS)

    @property
    def inputs(self) -> int:
        return len(self.signs)

    def equations(self) -> Equations:
        output, partials = _signed_sum(tuple(1.0 if sign == "+" else -1.0 for sign in self.signs))
        return self._complete(output, partials=partials)


@cache
def _signed_sum(signs: tuple[float, ...]) -> tuple[Function, Function]:
    """The signs are compiled in, so that a loop waits for no multiplication."""

    def output(p: Array, s: Array, x: Sample) -> Sample:
        y = signs[0] * port(x, 0)
        for i in range(1, len(signs)):
            y += signs[i] * port(x, i)
        return y

    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        for i in range(len(signs)):
            dx[i] = signs[i]

    return output, partials


class Product(Memoryless):
    """y = x₀·x₁·…, over `factors` inputs."""

    factors: int = 2
    parameters = ()

    def __post_init__(self) -> None:
        self._set(factors=whole(self.factors, "Product's factors", 2, MAX_PORTS))

    @property
    def inputs(self) -> int:
        return self.factors

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        y = x[0]
        for i in range(1, len(x)):
            y *= x[i]
        return y

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        for i in range(len(x)):
            dx[i] = 1.0
            for j in range(len(x)):
                if j != i:
                    dx[i] *= x[j]
