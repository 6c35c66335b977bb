"""What all static curves share."""

from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from ..arrays import Array, Sample, in_one_piece
from ..block import Equations
from ..memoryless import Memoryless, Room
from ..settings import constants


class Affine(NamedTuple):
    """The map x ↦ gain·x + shift."""

    gain: Any = 1.0
    shift: Any = 0.0

    def __call__(self, x: Any) -> Any:
        return self.gain * x + self.shift

    def inverse(self) -> "Affine":
        """The map that undoes this one."""
        return Affine(1 / self.gain, -self.shift / self.gain)


IDENTITY = Affine()


class Curve(Memoryless):
    """A static function of one signal."""

    def slope(self, x: Any) -> Any:
        """df/dx, for a number or an array."""
        inputs, shape = self._flattened((x,))
        slopes = self.run_partials(self.packed, inputs, len(self.parameter_values()))[1][0]
        return self._reported(slopes, inputs).reshape(shape)[()]

    def on_scratch(self, p: Array, inputs: tuple[Array, ...]) -> Array | None:
        """What a user's function returns for chunks that it may overwrite, or None if it takes no arrays."""
        return None

    def transformed(self, inner: Affine = IDENTITY, outer: Affine = IDENTITY) -> "Curve":
        """The curve x ↦ outer(f(inner(x))), in the same family where that is closed under such maps."""
        return Rescaled(self, np.array([*inner, *outer]))


class CurveWrapper(Memoryless):
    """A block around a curve, whose parameters are the curve's."""

    curve: Curve

    @property
    def held(self) -> tuple[str, ...]:
        return self.curve.held

    @property
    def takes_chunks(self) -> bool:
        return self.curve.takes_chunks

    @property
    def unrolls(self) -> bool:
        return self.curve.unrolls

    def named_parameters(self) -> dict[str, Array]:
        return self.curve.named_parameters()

    def with_parameters(self, values: dict[str, Array]) -> Self:
        return self.replace(curve=self.curve.with_parameters(values))

    def constants(self) -> Array:
        return self.curve.constants()

    def admits(self, p: Array) -> bool:
        return self.curve.admits(p[: len(self.curve.packed)])


class _Line(Memoryless):
    """y = p[0]·x + p[1]."""

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        return p[0] * x + p[1]


_LINE = _Line()


class Rescaled(CurveWrapper, Curve):
    """y = maps[2]·curve(maps[0]·x + maps[1]) + maps[3]: any curve in other units."""

    maps: Array

    def __post_init__(self) -> None:
        self._set(maps=constants(self.maps, "Rescaled's maps", 1, real_only=self.real_only))
        if not isinstance(self.curve, Curve) or len(self.maps) != 4:
            raise ValueError(f"Rescaled takes a curve and maps of four numbers, but got {self.curve!r} and {self.maps}")

    @property
    def real_only(self) -> bool:
        return getattr(self.curve, "real_only", False)

    def constants(self) -> Array:
        return np.concatenate([self.curve.constants(), self.maps])

    def transformed(self, inner: Affine = IDENTITY, outer: Affine = IDENTITY) -> Curve:
        before, after = Affine(*self.maps[:2]), Affine(*self.maps[2:])
        maps = [before.gain * inner.gain, before(inner.shift), outer.gain * after.gain, outer(after.shift)]
        return Rescaled(self.curve, np.array(maps))

    def run_into(self, room: Room, p: Array, inputs: tuple[Array, ...], tuned: bool = False) -> tuple[Array, bool]:
        if self.takes_chunks:
            x, is_finite = _LINE.run_into(partial(np.empty, len(inputs[0])), p[-4:-2], inputs)
            if (inner := self.curve.on_scratch(p[:-4], (x,))) is not None:
                y, stays_finite = _LINE.run_into(room, p[-2:], (in_one_piece(inner),))
                return y, is_finite and stays_finite
        return super().run_into(room, p, inputs, tuned)

    def equations(self) -> Equations:
        curve, _, curve_partials, _ = self.curve.equations()

        def output(p: Array, s: Array, x: Sample) -> Sample:
            return p[-2] * curve(p[:-4], s, p[-4] * x + p[-3]) + p[-1]

        def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
            curve_partials(p[:-4], s, p[-4] * x + p[-3], dp, ds, dx)
            for i in range(len(dp)):
                dp[i] *= p[-2]
            for i in range(len(dx)):
                dx[i] *= p[-2] * (np.conj(p[-4]) if i else p[-4])

        return self._complete(output, partials=partials)
