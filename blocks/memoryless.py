"""Blocks without state, which can be called on arrays."""

import warnings
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from .arrays import Array, as_numbers, first_nonfinite, is_complex
from .block import Block
from .compiling import Function, Program, generated
from .primitives import BecameComplex, as_sample, borrowed

_OUTPUTS = """
def run(p, s, inputs, y):
    {names}, = inputs
    p, s, zero = borrowed(p), borrowed(s), y.dtype.type(0)
    for k in range(len(y)):
        y[k] = as_sample(output(p, s, ({samples})), zero)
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
        return self._reported(self.run(self.packed, inputs), inputs).reshape(shape)[()]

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
            arrays = np.broadcast_arrays(*given)
        except ValueError:
            raise ValueError(f"the inputs of {name} differ in shape: {[x.shape for x in given]}") from None
        dtype = np.result_type(self.packed, *arrays)
        if self.real_only and dtype.kind == "c":
            raise ValueError(f"{name} is for real signals, but its input is complex; wrap it in Envelope")
        return tuple(np.array(array, dtype).ravel() for array in arrays), arrays[0].shape

    def run(self, p: Array, inputs: tuple[Array, ...]) -> Array:
        """The outputs for a chunk. The inputs are all real or all complex."""
        y = np.empty(len(inputs[0]), complex if is_complex(p) else inputs[0].dtype)
        try:
            self._program(_OUTPUTS)(p, y[:0], inputs, y)
        except BecameComplex:
            y = y.astype(complex)
            self._program(_OUTPUTS)(p, y[:0], inputs, y)
        return y

    def run_partials(self, p: Array, inputs: tuple[Array, ...], count: int) -> tuple[Array, Array]:
        """`dp`, of `count` rows, and `dx` for a chunk, with a column for each sample."""
        x = inputs[0]
        dp = np.zeros((count, len(x)), x.dtype)
        dx = np.zeros((len(inputs) * (1 + is_complex(x)), len(x)), x.dtype)
        self._fill_partials(p, inputs, dp, dx)
        return dp, dx

    def _fill_partials(self, p: Array, inputs: tuple[Array, ...], dp: Array, dx: Array) -> None:
        self._program(_PARTIALS)(p, inputs[0][:0], inputs, dp, dx)

    def _program(self, template: str) -> Function:
        if template not in self._programs:
            equations = self.equations()
            step = equations.output if template is _OUTPUTS else equations.partials
            self._programs[template] = _chunk_program(template, step, max(self.inputs, 1))
        self._programs[template] = program = self._programs[template].current()
        return program.compiled

    @cached_property
    def _programs(self) -> dict[str, Program]:
        return {}


@lru_cache(maxsize=256)
def _chunk_program(template: str, step: Function, inputs: int) -> Program:
    names = [f"x{i}" for i in range(inputs)]
    source = template.format(names=", ".join(names), samples=", ".join(f"{name}[k]" for name in names))
    return Program(generated(source, as_sample=as_sample, borrowed=borrowed, output=step, partials=step))
