"""A user's function as a block."""

from functools import cached_property

import numpy as np

from ..arrays import Array, as_numbers
from ..block import Equations
from ..compiling import Function, generated
from ..linear.arithmetic import MAX_PORTS, copied
from ..memoryless import Room
from ..settings import constants, whole
from .curve import Curve

_GIVEN_SLOPE = """
def run(p, s, x, dp, ds, dx):
    if len(dp):
        differences(p, s, x, dp, ds, dx)
    dx[0] = derivative({arguments})
"""


class Static(Curve):
    """y = function(x), for any function of a number or of an array.

    With `coefficients`, which a fit can change, it is called as function(x, coefficients). With several
    `ports` it takes one argument for each. `derivative` takes the same arguments and gives dy/dx; without
    it, a fit uses finite differences.

    Outside feedback the function gets whole chunks, if it accepts arrays. Inside feedback it gets one sample
    at a time, and is compiled if it is plain enough to mean the same in machine code.
    """

    function: Function
    coefficients: Array | None = None
    derivative: Function | None = None
    ports: int = 1
    takes_chunks = True

    def __post_init__(self) -> None:
        if not callable(self.function) or not (self.derivative is None or callable(self.derivative)):
            raise ValueError(f"Static takes functions, but got {self.function!r} and {self.derivative!r}")
        self._set(ports=whole(self.ports, "Static's ports", 1, MAX_PORTS))
        if self.derivative is not None and self.ports > 1:
            raise ValueError("Static takes a derivative only for one port; subclass Block to give more")
        if self.coefficients is not None:
            self._set(coefficients=constants(self.coefficients, "Static's coefficients", 1))

    @property
    def inputs(self) -> int:
        return self.ports

    @property
    def parameters(self) -> tuple[str, ...]:
        return () if self.coefficients is None else ("coefficients",)

    def equations(self) -> Equations:
        signals = ["x"] if self.ports == 1 else [f"x[{i}]" for i in range(self.ports)]
        arguments = ", ".join(signals + ["p"] * len(self.parameters))
        equations = self._complete(generated(f"def run(p, s, x): return f({arguments})", f=self.function))
        if self.derivative is None:
            return equations
        source = _GIVEN_SLOPE.format(arguments=arguments)
        return equations._replace(
            partials=generated(source, differences=equations.partials, derivative=self.derivative)
        )

    def run_into(self, room: Room, p: Array, inputs: tuple[Array, ...], tuned: bool = False) -> tuple[Array, bool]:
        result = self.on_scratch(p, tuple([x.copy() for x in inputs]))
        if result is None:
            return super().run_into(room, p, inputs)
        return copied(result, room)

    def on_scratch(self, p: Array, inputs: tuple[Array, ...]) -> Array | None:
        try:
            with np.errstate(all="ignore"):  # the scheduler reports a NaN, with its sample
                result = self.function(*inputs, *[p] * len(self.parameters))
        except (TypeError, ValueError):  # a function of numbers only, such as math.tanh
            return None
        if result is None or np.size(result) not in (1, len(inputs[0])):
            arrived = "None" if result is None else f"shape {np.shape(result)}"
            raise ValueError(f"{self!r} returned {arrived} for {len(inputs[0])} samples; return one number each")
        if np.size(result) != len(inputs[0]):
            return None
        return as_numbers(result, self._result).reshape(-1)

    @cached_property
    def _result(self) -> str:
        return f"the result of {self!r}"

    def _fill_partials(self, p: Array, inputs: tuple[Array, ...], dp: Array, dx: Array) -> None:
        copies = tuple(x.copy() for x in inputs)
        try:
            with np.errstate(all="ignore"):
                self.equations().partials(p, p[:0], copies if self.ports > 1 else copies[0], dp, p[:0], dx)
        except (TypeError, ValueError):
            super()._fill_partials(p, inputs, dp, dx)
