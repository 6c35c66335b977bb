"""Linear blocks in state-space form, with any number of ports."""

from functools import cache
from typing import Any

import numpy as np

from ..arrays import Array, Sample
from ..block import Block, Equations
from ..compiling import Function, port
from ..settings import constants, whole
from .arithmetic import MAX_PORTS
from .model import LinearModel
from .realisation import Matrices, balancing, eigenvalues, transmission_zeros
from .response import MAX_RESPONSE, finite_response, unit_circle

_ENTRIES_AT_ONCE = 2**20
"""A frequency response solves for so many entries of matrices at a time, which bounds its memory."""


class InStateSpace(Block):
    """A block whose next state is A·s + B·x + …, and whose outputs are C·s + D·x + …

    The state array is s followed by as many numbers of working space.
    """

    A: Array
    B: Array
    C: Array
    D: Array

    @property
    def inputs(self) -> int:
        return int(self.D.shape[1])

    @property
    def outputs(self) -> int:
        return len(self.D)

    @property
    def states(self) -> int:
        return 2 * len(self.A)

    @property
    def dynamic_states(self) -> int:
        return len(self.A)

    def admits(self, p: Array) -> bool:
        return bool(np.abs(eigenvalues(p[: self.A.size].reshape(self.A.shape))).max() < 1)

    def inherited_state(self, previous: Block, state: Array) -> Array:
        return super().inherited_state(previous, state[: len(state) // 2])


class StateSpace(InStateSpace, LinearModel):
    """s[k+1] = A·s[k] + B·x[k] and y[k] = C·s[k] + D·x[k].

    A zero in D is structure: that output does not wait for that input, so it may be fed back to it. The
    state array is s followed by as many numbers of working space.
    """

    D: Array = np.float64(0.0)  # type: ignore[assignment]

    def __post_init__(self) -> None:
        A, B, C, D = (constants(value, f"StateSpace's {name}", 0, 1, 2) for name, value in self.fields().items())
        A, B, C = np.atleast_2d(A), B.reshape(-1, 1) if B.ndim < 2 else B, np.atleast_2d(C)
        shape = (len(C), B.shape[1])
        if D.ndim < 2 and (D.size == np.prod(shape) or not D.any()):
            D = np.resize(D, shape)
        if A.shape != (len(B), C.shape[1]) or len(A) != A.shape[1] or D.shape != shape:
            raise ValueError(
                "StateSpace needs A of n×n, B of n×inputs, C of outputs×n and D of outputs×inputs, but got "
                f"the shapes {A.shape}, {B.shape}, {C.shape} and {D.shape}"
            )
        whole(max(shape), "the number of StateSpace's ports", 1, MAX_PORTS)
        self._set(**{name: constants(value, name) for name, value in zip("ABCD", (A, B, C, D), strict=True)})

    @property
    def feedthrough(self) -> Array:
        return np.not_equal(self.D, 0)

    def layout(self) -> dict[str, Array]:
        places = super().layout()
        return places | {"D": np.where(self.feedthrough, places["D"], -1)}

    def equations(self) -> Equations:
        return Equations(*_equations(self.inputs, self.outputs))

    def frequency_response(self, frequencies: Any, sample_rate: float = 1.0) -> Array:
        """C(zI − A)⁻¹B + D at z = e^{2πjf/sample_rate}; frequencies by outputs by inputs if there are several."""
        z = unit_circle(frequencies, sample_rate)
        less_one, identity = self._matrices().shifted(-1), np.eye(len(self.A))
        A, B, C, D = less_one.rescaled(balancing(less_one.A))

        def at(z: Array) -> Array:
            resolved = (z - 1) * identity - A
            at_pole = (np.linalg.slogdet(resolved).sign == 0)[..., np.newaxis, np.newaxis]
            return np.where(at_pole, np.inf, C @ np.linalg.solve(np.where(at_pole, identity, resolved), B) + D)

        batches = np.array_split(z.reshape(-1, 1, 1), 1 + z.size * A.size // _ENTRIES_AT_ONCE)
        return self._squeezed(np.concatenate([*map(at, batches)]).reshape(*z.shape, *D.shape))

    def impulse_response(self, samples: int = 100) -> Array:
        """D, CB, CAB, …; samples by outputs by inputs if there are several."""
        response, reached = [self.D], self.B
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(whole(samples, "samples", 1, MAX_RESPONSE) - 1):
                response.append(self.C @ reached)
                reached = self.A @ reached
        return self._squeezed(finite_response(np.array(response), self))

    def _squeezed(self, response: Array) -> Array:
        return response[..., 0, 0] if self.D.size == 1 else response

    def poles(self) -> Array:
        """The eigenvalues of A."""
        return eigenvalues(self.A)

    def zeros(self) -> Array:
        """The transmission zeros, for a block with as many outputs as inputs."""
        if self.inputs != self.outputs:
            raise ValueError(f"zeros need as many outputs as inputs, but there are {self.outputs} and {self.inputs}")
        return transmission_zeros(self._matrices())

    def _matrices(self) -> Matrices:
        return Matrices(self.A, self.B, self.C, self.D)

    def factored(self) -> tuple[Array, Array, complex, int]:
        if self.D.size > 1:
            raise ValueError(f"one list of zeros and poles describes one input and one output, but got {self!r}")
        zeros = self.zeros()
        delay = len(self.A) - len(zeros)
        return zeros, self.poles(), self.impulse_response(delay + 1)[-1], delay

    def _without_dead_time(self, held: bool) -> tuple[Matrices, int]:
        has_dead_time = self.D.size == 1 and not self.poles().all()
        return super()._without_dead_time(held) if has_dead_time else (self._matrices(), 0)


@cache
def _equations(inputs: int, outputs: int) -> tuple[Function, ...]:
    def rows(n: int, state: int, index: int) -> tuple[int, int, int, int]:
        """Where a state's rows of A and B, and an output's rows of C and D, start in p."""
        c = n * (n + inputs)
        return state * n, n * n + state * inputs, c + index * n, c + outputs * n + index * inputs

    def combine(p: Array, s: Array, x: Sample, of_state: int, of_input: int) -> Sample:
        total = p[of_input] * port(x, 0)
        for j in range(1, inputs):
            total += p[of_input + j] * port(x, j)
        for j in range(len(s) // 2):
            total += p[of_state + j] * s[j]
        return total

    def differentiate(p: Array, s: Array, x: Sample, at: tuple[int, int], dp: Array, ds: Array, dx: Array) -> None:
        for j in range(len(s) // 2):
            dp[at[0] + j], ds[j] = s[j], p[at[0] + j]
        for j in range(inputs):
            dp[at[1] + j], dx[j] = port(x, j), p[at[1] + j]

    def output(p: Array, s: Array, x: Sample, index: int = 0) -> Sample:
        _, _, c, d = rows(len(s) // 2, 0, index)
        return combine(p, s, x, c, d)

    def advance(p: Array, s: Array, x: Sample, y: Sample) -> None:
        n = len(s) // 2
        for i in range(n):
            a, b, _, _ = rows(n, i, 0)
            s[n + i] = combine(p, s, x, a, b)
        for i in range(n):
            s[i], s[n + i] = s[n + i], 0.0

    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array, index: int = 0) -> None:
        differentiate(p, s, x, rows(len(s) // 2, 0, index)[2:], dp, ds, dx)

    def advance_partials(p: Array, s: Array, x: Sample, y: Sample, dp: Array, ds: Array, dx: Array) -> None:
        for i in range(len(s) // 2):
            differentiate(p, s, x, rows(len(s) // 2, i, 0)[:2], dp[:, i], ds[:, i], dx[:, i])

    return output, advance, partials, advance_partials
