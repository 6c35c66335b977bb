"""Linear blocks whose state is the recent past of one signal: delays, FIR filters and all-pole filters."""

from functools import cache, cached_property
from typing import ClassVar

import numpy as np

from ..arrays import Array, Sample
from ..block import Block
from ..compiling import Function, Program, generated, kernel, registers, times
from ..settings import constants, whole
from . import convolution
from .response import Rational

MAX_DELAY = 10**7
REGISTER_STATES = 16
"""The longest state that is worth unrolling into registers."""

_COMPILED_ORDERS = (1, 2, 4, 6, 10, REGISTER_STATES)
"""A recursion is padded with zeros to one of these, so that a search over orders compiles few."""


def remember(s: Array, newest: Sample) -> None:
    """Shift a history by one sample."""
    for i in range(len(s)):
        s[i], newest = newest, s[i]


def stretched(past: Array, length: int) -> Array:
    """A history cut to this length, or padded with its oldest value."""
    return np.pad(past[:length], (0, max(length - len(past), 0)), "edge" if len(past) else "constant")


class History(Block, Rational):
    """A linear block whose state is s[i] = v[k−1−i], with v its input or, if `recursive`, its output.

    The scheduler moves such a state without copying it, and passes sensitivities through the block as it
    does signals.
    """

    recursive: ClassVar[bool] = False

    @property
    def single_pass(self) -> bool:
        """Whether `run` always checks what it reads and writes, and needs no memory in proportion to the chunk."""
        return False

    @staticmethod
    def advance(p: Array, s: Array, x: Sample, y: Sample) -> None:
        remember(s, x)

    @staticmethod
    def advance_partials(p: Array, s: Array, x: Sample, y: Sample, dp: Array, ds: Array, dx: Array) -> None:
        for i in range(1, len(s)):
            ds[i - 1, i] = 1.0
        if len(s):
            dx[0, 0] = 1.0

    def inherited_state(self, previous: Block, state: Array) -> Array:
        return stretched(state, self.states)

    def run(self, p: Array, s: Array, x: Array, y: Array) -> bool:
        """Filter each row of `x` into `y`, which may be `x`, and advance that row of `s`.

        The result says whether the same pass found both finite.
        """
        raise NotImplementedError

    def run_partials(self, p: Array, s: Array, x: Array, y: Array) -> Array:
        """`dp` for a chunk that started in state `s`, with a column for each sample."""
        raise NotImplementedError


def lagged(s: Array, signal: Array, first: int, count: int) -> Array:
    """Rows of signal[k − first], signal[k − first − 1], …"""
    line = np.concatenate((s[::-1], signal))
    step = line.itemsize
    return np.ndarray((count, len(signal)), line.dtype, line, (len(s) - first) * step, (-step, step))


class Delay(History):
    """y[k] = x[k − samples]."""

    samples: int = 1
    parameters = ()
    single_pass = True

    def __post_init__(self) -> None:
        self._set(samples=whole(self.samples, "Delay's samples", 0, MAX_DELAY))

    @property
    def states(self) -> int:
        return self.samples

    @property
    def feedthrough(self) -> bool:
        return self.samples == 0

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        return s[len(s) - 1] if len(s) else x

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        if len(s):
            ds[len(s) - 1] = 1.0
        else:
            dx[0] = 1.0

    def run(self, p: Array, s: Array, x: Array, y: Array) -> bool:
        return convolution.delay(s, x, y)

    def run_partials(self, p: Array, s: Array, x: Array, y: Array) -> Array:
        return np.empty((0, len(x)))

    def factors(self) -> list[tuple[Array, Array]]:
        return [(np.eye(1, self.samples + 1, self.samples)[0], np.ones(1))]


class FIR(History):
    """y[k] = Σ coefficients[i]·x[k−i], as `scipy.signal.lfilter(coefficients, 1, x)`.

    Leading zeros are a delay: they cost nothing to run, and no fit changes them.
    """

    coefficients: Array

    def __post_init__(self) -> None:
        self._set(coefficients=constants(self.coefficients, "FIR's coefficients", 1))

    @property
    def length(self) -> int:
        """The number of coefficients."""
        return len(self.coefficients)

    @cached_property
    def delay(self) -> int:
        """The number of leading zeros."""
        return int(np.argmax(self.coefficients != 0))

    @property
    def states(self) -> int:
        return self.length - 1

    @property
    def feedthrough(self) -> bool:
        return self.delay == 0

    @property
    def single_pass(self) -> bool:
        return 4 * len(self.packed) < convolution.FFT_PRODUCTS

    def parameter_values(self) -> Array:
        return self.coefficients[self.delay :]

    def layout(self) -> dict[str, Array]:
        return {"coefficients": np.maximum(np.arange(self.length) - self.delay, -1)}

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        delay = len(s) + 1 - len(p)
        newest = times(p[0], s[delay - 1] if delay else x)
        if len(p) == 1:
            return newest
        y = times(p[len(p) - 1], s[len(s) - 1])
        for i in range(len(p) - 2, 0, -1):
            y += times(p[i], s[delay + i - 1])
        return y + newest

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        delay = len(s) + 1 - len(p)
        for i in range(len(p)):
            if delay + i:
                dp[i], ds[delay + i - 1] = s[delay + i - 1], p[i]
            else:
                dp[i], dx[0] = x, p[i]

    def run(self, p: Array, s: Array, x: Array, y: Array) -> bool:
        return convolution.convolve(p, s, x, y)

    def run_partials(self, p: Array, s: Array, x: Array, y: Array) -> Array:
        return lagged(s, x, self.delay, self.length - self.delay)

    def factors(self) -> list[tuple[Array, Array]]:
        return [(self.coefficients, np.ones(1))]


class AllPole(History):
    """y[k] = x[k] − Σ a[i]·y[k−1−i]: the recursive part of an `IIR`, whose a₀ is left out."""

    a: Array
    recursive = True

    def __post_init__(self) -> None:
        self._set(a=np.array(self.a))
        self.a.flags.writeable = False

    @property
    def states(self) -> int:
        return len(self.a)

    @staticmethod
    def output(p: Array, s: Array, x: Sample) -> Sample:
        if len(s) == 0:
            return x
        past = times(p[len(s) - 1], s[len(s) - 1])
        for i in range(len(s) - 2, -1, -1):  # what arrives last is added last, so that the next sample waits least
            past += times(p[i], s[i])
        return x - past

    @staticmethod
    def advance(p: Array, s: Array, x: Sample, y: Sample) -> None:
        remember(s, y)

    @staticmethod
    def advance_partials(p: Array, s: Array, x: Sample, y: Sample, dp: Array, ds: Array, dx: Array) -> None:
        for i in range(len(s)):
            dp[i, 0], ds[i, 0], dx[0, 0] = -s[i], -p[i], 1.0
        for i in range(1, len(s)):
            ds[i - 1, i] = 1.0

    @staticmethod
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        dx[0] = 1.0
        for i in range(len(s)):
            dp[i], ds[i] = -s[i], -p[i]

    def admits(self, p: Array) -> bool:
        return is_stable(p)

    def run(self, p: Array, s: Array, x: Array, y: Array) -> bool:
        if len(p) > REGISTER_STATES:
            _LONG_RECURSION(p, s, x, y, np.empty(x.shape[1] + len(p), y.dtype))
        else:
            order = next(order for order in _COMPILED_ORDERS if order >= len(p))
            _recursion(order, 1 if len(x) == 1 else 2 if order > 6 else 4)(p, s, x, y)
        return False

    def run_partials(self, p: Array, s: Array, x: Array, y: Array) -> Array:
        return lagged(-s, -y, 1, len(s))

    def factors(self) -> list[tuple[Array, Array]]:
        return [(np.ones(1), np.concatenate(([1.0], self.a)))]


def poles_within(a: Array, radius: float) -> bool:
    """Whether the roots of 1 + Σ a[i]·z^−(i+1) are all smaller than `radius`."""
    return is_stable(a / radius ** np.arange(1, len(a) + 1))


@kernel
def is_stable(a: Array) -> bool:
    """The Schur-Cohn test: every reflection coefficient lies inside the unit circle."""
    a = a.copy()
    for order in range(len(a), 0, -1):
        reflection = a[order - 1]
        if not abs(reflection) < 1:
            return False
        if reflection == 0:
            continue
        size = abs(reflection)
        turn = reflection / size
        for i in range(order // 2):  # (low − reflection·conj(high))/(1 − size²), in halves that do not cancel
            low, high = a[i], turn * np.conj(a[order - 2 - i])
            even, odd = (low + high) / (2 + 2 * size), (low - high) / (2 - 2 * size)
            a[i], a[order - 2 - i] = even + odd, turn * np.conj(even - odd)
    return True


@cache
def _recursion(order: int, lanes: int) -> Function:
    """`AllPole.run` up to one order, on several rows at once, which hides each row's latency."""

    def each(*lines: str) -> str:
        return "; ".join(line.replace("#", str(lane)) for line in lines for lane in range(lanes))

    source = f"""
def run(P, S, X, Y):
    p = registers(P, {order}); {each(f"s# = registers(S, {order})")}
    for first in range(0, len(X), {lanes}):
        {each("row# = min(first + #, len(X) - 1)")}
        for i in range(len(p)):
            p[i] = P[i] if i < len(P) else 0; {each("s#[i] = S[row#, i] if i < len(P) else 0")}
        for k in range(X.shape[1]):
            {each("y# = output(p, s#, X[row#, k])", "Y[row#, k] = y#", "remember(s#, y#)")}
        for i in range(len(p)):
            if i < len(P):
                {each("S[row#, i] = s#[i]")}
"""
    function = generated(source, registers=registers, output=AllPole.output, remember=remember)
    return Program(function, inline=order > 10).compiled  # slow to compile, and only then needed


def _long_recursion(p: Array, s: Array, x: Array, y: Array, past: Array) -> None:
    """`AllPole.run` for any order. Each output is added to the sums of those to come, which vectorises.

    The oldest arrives first, as in `AllPole.output`, so the bits are the same.
    """
    order, count = len(p), x.shape[1]
    for row in range(len(x)):
        past[:] = 0
        for i in range(order - 1, -1, -1):
            for k in range(min(order - i, count)):
                past[k] += times(p[i + k], s[row, i])
        for k in range(count):
            y[row, k] = newest = x[row, k] - past[k]
            ahead = past[k + 1 :]
            for i in range(order):
                ahead[i] += times(p[i], newest)
        for i in range(order - 1, -1, -1):
            s[row, i] = y[row, count - 1 - i] if i < count else s[row, i - count]


_LONG_RECURSION = Program(_long_recursion).compiled
