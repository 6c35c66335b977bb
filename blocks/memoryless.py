"""Blocks without state, which can be called on arrays."""

import warnings
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from .arrays import Array, as_numbers, first_nonfinite, in_one_piece, is_complex
from .block import Block
from .compiling import BecameComplex, Function, Program, as_sample, borrowed, fault_bits, generated, in_registers

Room = Callable[[Any], Array]
"""Gives the array that a chunk's outputs are written to, from their dtype."""

LONG_RUN = 32_768
"""From this many samples on, a run is tuned: its code is compiled for its own sizes."""

_MOST_UNROLLED = 48
"""The longest `p` for which a block that `unrolls` is compiled anew."""

_OUTPUTS = """
def run(P, s, inputs, y):
    {names}, = inputs
    p, s, zero, faults = {parameters}, borrowed(s), y.dtype.type(0), 0
    for k in range(len(y)):
        {values} = {samples}
        y[k] = value = as_sample(output(p, s, ({values})), zero)
        faults |= fault_bits({total})
    return not faults
"""

_PARTIALS = """
def run(p, s, inputs, dp, dx):
    {names}, = inputs
    p, s, dp, dx = borrowed(p), borrowed(s), borrowed(dp), borrowed(dx)
    for k in range(dx.shape[1]):
        partials(p, s, ({samples}), dp[:, k], s, dx[:, k])
"""


class Memoryless(Block):
    """A block with one output and no state: y = f(x). It runs a chunk at a time, and is callable."""

    def __call__(self, *signals: Any) -> Any:
        """f(x), for numbers or arrays of any shape.

        As with NumPy's functions, a gap (NaN or masked) stays NaN, and any other result that is not finite comes
        with a `RuntimeWarning`, unless `numpy.errstate` says to ignore it.
        """
        inputs, shape = self._flattened(signals)
        y, is_finite = self.run_into(partial(np.empty, len(inputs[0])), self.packed, inputs, len(inputs[0]) >= LONG_RUN)
        is_sound = is_finite and self.inputs  # a source's pass does not read the signal that gives it its shape
        return (y if is_sound else self._reported(y, inputs)).reshape(shape)[()]

    @property
    def takes_chunks(self) -> bool:
        """Whether the block hands whole chunks to a user's function."""
        return False

    @property
    def single_pass(self) -> bool:
        """Whether `run_into` checks what it reads and writes, and so may be given a NaN. A user's code is not."""
        return not (self.takes_chunks or self._program(_OUTPUTS).foreign)

    @property
    def is_pure(self) -> bool:
        """Whether a run is known to do nothing but compute."""
        return self._program(_OUTPUTS).is_pure

    @property
    def is_affine(self) -> bool:
        """Whether the block is linear but for a constant. Its derivatives then only fill rows, as NumPy can."""
        return False

    @property
    def unrolls(self) -> bool:
        """Whether the equations vectorise only when they are compiled for the length of `p`."""
        return False

    def _reported(self, y: Array, inputs: tuple[Array, ...]) -> Array:
        """`y` with the inputs' gaps, after a warning of any other entry that is not finite."""
        if all(first_nonfinite(signal) < 0 for signal in (y, *inputs)):
            return y
        gaps = np.isnan(inputs).any(axis=0)
        faults = np.flatnonzero(~np.isfinite(y) & ~gaps)
        if len(faults) and "ignore" not in (np.geterr()["over"], np.geterr()["invalid"]):
            given = ", ".join(f"{x[faults[0]]:g}" for x in inputs)
            message = f"{self!r} is {y[faults[0]]} at entry {faults[0]} of its input, which is {given}"
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return np.where(gaps, np.nan, y)

    def _flattened(self, signals: tuple[Any, ...]) -> tuple[tuple[Array, ...], tuple[int, ...]]:
        name = type(self).__name__
        if len(signals) != max(self.inputs, 1):
            raise ValueError(f"{name} takes {self.inputs} inputs, but got {len(signals)}")
        given = [as_numbers(signal, f"the input of {name}") for signal in signals]
        try:
            arrays = [np.broadcast_to(x, np.broadcast(*given).shape) for x in given] if len(given) > 1 else given
        except ValueError:
            raise ValueError(f"the inputs of {name} differ in shape: {[x.shape for x in given]}") from None
        dtype = np.result_type(self.packed, *arrays)
        if self.real_only and dtype.kind == "c":
            raise ValueError(f"{name} is for real signals, but its input is complex; wrap it in Envelope")
        return tuple([in_one_piece(array.astype(dtype, copy=False)).ravel() for array in arrays]), arrays[0].shape

    def run(self, p: Array, inputs: tuple[Array, ...]) -> Array:
        """The outputs for a chunk. The inputs are all real or all complex."""
        return self.run_into(partial(np.empty, len(inputs[0])), p, inputs)[0]

    def run_into(self, room: Room, p: Array, inputs: tuple[Array, ...], tuned: bool = False) -> tuple[Array, bool]:
        """The outputs, and whether the same pass found them and the inputs finite. `tuned` is for long runs."""
        program = self._program(_OUTPUTS, tuned).compiled
        y = room(complex if is_complex(p) else inputs[0].dtype)
        try:
            return y, program(p, y[:0], inputs, y)
        except BecameComplex:
            y = room(complex)
            return y, program(p, y[:0], inputs, y)

    def run_partials(self, p: Array, inputs: tuple[Array, ...], count: int) -> tuple[Array, Array]:
        """`dp`, of `count` rows, and `dx` for a chunk, with a column for each sample."""
        x = inputs[0]
        dp = np.zeros((count, len(x)), x.dtype)
        dx = np.zeros((len(inputs) * (1 + is_complex(x)), len(x)), x.dtype)
        self._fill_partials(p, inputs, dp, dx)
        return dp, dx

    def _fill_partials(self, p: Array, inputs: tuple[Array, ...], dp: Array, dx: Array) -> None:
        program, s = self._program(_PARTIALS), inputs[0][:0]
        if self.is_affine and not program.foreign:
            self.equations().partials(p, s, inputs[0], dp, s, dx)
        else:
            program.compiled(p, s, inputs, dp, dx)

    def _program(self, template: str, tuned: bool = False) -> Program:
        if (key := (template, tuned)) not in self._programs:
            equations, length = self.equations(), len(self.packed)
            step = equations.output if template is _OUTPUTS else equations.partials
            unrolls = tuned and self.unrolls and length <= _MOST_UNROLLED
            self._programs[key] = _chunk_program(template, step, self.inputs, length * unrolls)
        return self._programs[key]

    @cached_property
    def _programs(self) -> dict[tuple[str, bool], Program]:
        return {}


@lru_cache(maxsize=256)
def _chunk_program(template: str, step: Function, inputs: int, unrolled: int) -> Program:
    names, values = ([f"{letter}{i}" for i in range(max(inputs, 1))] for letter in "xv")
    source = template.format(
        names=", ".join(names),
        samples=", ".join(f"{name}[k]" for name in names),
        values=", ".join(values),
        total=" + ".join([*values[:inputs], "value"]),
        parameters=f"in_registers(P, {unrolled})" if unrolled else "borrowed(P)",
    )
    helpers = {"as_sample": as_sample, "borrowed": borrowed, "fault_bits": fault_bits, "in_registers": in_registers}
    function = generated(source, output=step, partials=step, **helpers)
    # A callee that is compiled apart keeps its loop over `p`, and then the loop over samples does not vectorise.
    return Program(function, inline=bool(unrolled), updates=(), calls_back=False)
