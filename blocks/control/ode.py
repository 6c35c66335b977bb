"""A user's differential equations as a block."""

import dis
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from .. import differences
from ..arrays import Array, Sample
from ..block import Block, Equations
from ..compiling import Function, called_back_whole, generated, registers, taking_nan
from ..linear.arithmetic import MAX_PORTS
from ..settings import constants, real, whole
from .solver import MAX_STEPS, across_sample

MAX_STATES = 100


class ODE(Block):
    """dx/dt = function(p, x, u), with time in seconds, and the input held between samples.

        def pendulum(p, x, u):
            return x[1], u - p[0] * np.sin(x[0]) - p[1] * x[1]

        ODE(pendulum, states=2, coefficients=[9.0, 0.4])

    Sample k of the output is taken at the time k·T, before u[k] has moved the state. Within a sample, steps adapt to
    the `tolerance`. They are Dormand and Prince's, or Rosenbrock's where the equations are stiff. Where the state
    slides along a jump of the function, as under dry friction, it chatters by up to T/256 times that jump. A solution
    that cannot be found becomes NaN, which stops the run.

    Args:
        function: It gives one derivative for each state. `u` is a number, or an array for several inputs.
        states: The length of x.
        coefficients: `p`, which a fit can change.
        output: The index of a state, a function of (p, x, u) that gives one output or several, or a list of such.
            A function that mentions its `u` has feedthrough.
        inputs: The number of inputs.
        initial: x at the start of a run. The default is 0.
        tolerance: The error of one step, as a share of each state's size.
    """

    function: Function
    states: int = 1
    coefficients: Array | None = None
    output: Any = 0
    inputs: int = 1
    initial: Array | None = None
    tolerance: float = 1e-8
    real_only = True
    needs_double = True  # its tolerance and its differences are finer than a float
    fault_causes = (
        f"equations that blow up, leave their domain, or are too fast or stiff for {MAX_STEPS:,} steps a sample"
    )

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError(f"ODE's function must be a function of (p, x, u), but got {self.function!r}")
        self._set(
            states=whole(self.states, "ODE's states", 1, MAX_STATES),
            inputs=whole(self.inputs, "ODE's inputs", 0, MAX_PORTS),
            tolerance=real(self.tolerance, "ODE's tolerance", at_least=1e-13, at_most=1e-2),
        )
        for name in ("coefficients", "initial"):
            if getattr(self, name) is not None:
                self._set(**{name: constants(getattr(self, name), f"ODE's {name}", 1, real_only=True)})
        if len(self.rest()) != self.states:
            raise ValueError(f"ODE's initial needs a number for each of {self.states} states, but got {self.initial}")
        several = isinstance(self.output, list | tuple | range | np.ndarray)
        readings = tuple(self._checked(reading) for reading in (self.output if several else [self.output]))
        self._set(output=readings if several else readings[0])
        whole(self.outputs, "the number of ODE's outputs", 1, MAX_PORTS)
        if (count := len(self._entries(self.function))) != self.states:
            raise ValueError(f"ODE's function gives {count} derivatives, but states is {self.states}")

    def _checked(self, reading: Any) -> Any:
        if not (callable(reading) or isinstance(reading, Integral)):
            raise ValueError(f"ODE's output must be a state's index, a function or a list of them, but got {reading!r}")
        return reading if callable(reading) else whole(reading, "ODE's output", -self.states, self.states - 1)

    def _entries(self, function: Function) -> list[str]:
        """The subscripts that take the function's result apart. They are found by calling it."""
        for shift in (0.0, 1.0):  # at rest, a function may be outside its domain
            u = np.float64(shift) if self.inputs < 2 else np.full(self.inputs, shift)
            try:
                with np.errstate(all="ignore"):
                    result = np.asarray(function(self.parameter_values(), self.rest() + shift, u))
            except (ArithmeticError, IndexError, TypeError, ValueError) as error:
                problem = f"raises {error!r}"
                continue
            if result.dtype.kind in "biuf" and result.ndim < 2:
                return [f"[{i}]" for i in range(len(result))] if result.ndim else [""]
            problem = f"gives {result!r}, and not real numbers"
        raise ValueError(
            f"ODE's function {getattr(function, '__name__', function)} is called as (p, x, u), with "
            f"{len(self.parameter_values())} coefficients, {self.states} states and {self.inputs} inputs, and {problem}"
        )

    @cached_property
    def _readings(self) -> list[tuple[Any, str]]:
        """For each output, a state's index, or a function and the subscript of its result."""
        given = self.output if isinstance(self.output, tuple) else (self.output,)
        return [(it, entry) for it in given for entry in (self._entries(it) if callable(it) else [""])]

    @property
    def outputs(self) -> int:
        return len(self._readings)

    @property
    def feedthrough(self) -> Array:
        return np.array([[bool(self.inputs) and callable(it) and _mentions_input(it)] for it, _ in self._readings])

    @property
    def parameters(self) -> tuple[str, ...]:
        return () if self.coefficients is None else ("coefficients",)

    @property
    def operations_per_sample(self) -> int:
        return 200 * self.states

    def constants(self) -> Array:
        return np.array([self.seconds_per_sample, self.tolerance])

    def rest(self) -> Array:
        return np.zeros(self.states) if self.initial is None else self.initial.copy()

    def _around_user(self, arguments: str, lines: list[str], **functions: Any) -> Function:
        """A function of these lines, in which several inputs are an array, so that `B @ u` and `2 * u` hold."""
        if self.inputs > 1:
            entries = (f"u[{i}] = ports[{i}]" for i in range(self.inputs))
            arguments = arguments.replace("u", "ports", 1)
            lines = [f"u = registers(x, {self.inputs})", *entries, *lines]
        source = "\n    ".join([f"def run({arguments}):", *lines])
        return called_back_whole(taking_nan(generated(source, registers=registers, **functions)))

    @cached_property
    def _rates(self) -> Function:
        stores = "; ".join(f"out[{i}] = rates{entry}" for i, entry in enumerate(self._entries(self.function)))
        return self._around_user("p, x, u, out", [f"rates = f(p[:len(p) - 2], x, u); {stores}"], f=self.function)

    @cached_property
    def _equations(self) -> Equations:
        lines, functions = [], {}
        for index, (reading, entry) in enumerate(self._readings):
            value = f"f{index}(p[:len(p) - 2], x, u){entry}" if callable(reading) else f"x[{reading % self.states}]"
            lines.append(f"if index == {index}: " * (index < self.outputs - 1) + f"return {value}")
            functions[f"f{index}"] = reading
        output = self._around_user("p, x, u" + ", index" * (self.outputs > 1), lines, **functions)
        return self._complete(output, across_sample(self._rates, self.states))

    def equations(self) -> Equations:
        return self._equations

    def discretised_at(self, x: Array, u: Sample) -> Array:
        """[A, B] of the equations, linearised at x and u and then sampled exactly.

        Differences of `advance` would not do at a steady state, where a step can be too long for a small change.
        """
        from scipy.linalg import expm

        def to_rates(p: Array, x: Array, u: Sample, y: Sample) -> None:
            self._rates(p, x.copy(), u, x)

        n, inputs = self.states, max(self.inputs, 1)
        slopes = np.zeros((n + inputs, n + inputs))
        differentiate = differences.of_advance(lambda p, x, u: 0.0, to_rates, inputs, 1)
        differentiate(self.packed, x, u, 0.0, slopes[:0], slopes[:n, :n], slopes[n:, :n])
        return np.asarray(expm(slopes.T * self.seconds_per_sample)[:n])


def _mentions_input(function: Function) -> bool:
    """Whether a function of (p, x, u) may read u. One whose code cannot be seen is taken to."""
    code = getattr(getattr(function, "py_func", function), "__code__", None)
    if code is None or code.co_argcount < 3 or hasattr(function, "__self__"):
        return True
    name = code.co_varnames[2]
    arguments = (step.argval for step in dis.get_instructions(code))
    return any(name in (argument if isinstance(argument, tuple) else (argument,)) for argument in arguments)
