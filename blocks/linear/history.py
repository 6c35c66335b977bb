"""Linear blocks whose state is the recent past of one signal: delays, FIR filters and all-pole filters."""

from functools import cache, cached_property
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import Array, Sample, is_complex
from ..block import Block
from ..compiling import Function, Program, generated, kernel, summing_kernel
from ..primitives import registers, times
from ..settings import constants, whole
from .response import Rational

MAX_DELAY = 10**7
REGISTER_STATES = 16
"""The longest state that is worth unrolling into registers."""

_COMPILED_ORDERS = (1, 2, 4, 6, 10, REGISTER_STATES)
"""A recursion is padded with zeros to one of these, so that a search over orders compiles few."""

_COPIED = 8192
"""A longer chunk serves as its own past, and is not copied."""

_FFT_PRODUCTS, _FFT_WORK = 160, 2_000_000
"""The real multiplications, for a sample and for a chunk, from which the FFT is faster."""


def remember(s: Array, newest: Sample) -> None:
    """Shift a history by one sample."""
    for i in range(len(s)):
        s[i], newest = newest, s[i]


class History(Block, Rational):
    """A linear block whose state is s[i] = v[k−1−i], with v its input or, if `recursive`, its output.

    The scheduler moves such a state without copying it, and passes sensitivities through the block as it
    does signals.
    """

    recursive: ClassVar[bool] = False

    @staticmethod
    def advance(p: Array, s: Array, x: Sample, y: Sample) -> None:
        remember(s, x)

    def run(self, p: Array, s: Array, x: Array, y: Array) -> bool:
        """Filter each row of `x` into `y`, which may be `x`, and advance that row of `s`.

        The result says whether the same pass found both finite.
        """
        raise NotImplementedError

    def run_partials(self, s: Array, x: Array, y: Array) -> Array:
        """`dp` for a chunk that started in state `s`, with a column for each sample."""
        raise NotImplementedError


def _after_history(s: Array, x: Array) -> Array:
    """Each row of `x` with its past in front. Advances `s`."""
    line = np.concatenate((s[:, ::-1], x), axis=1)
    s[:] = line[:, : -s.shape[1] - 1 : -1]
    return line


def _stretches(s: Array, x: Array, y: Array) -> list[tuple[Array, Array]]:
    """Stretches of `y`, each after its stretch of `x` with the past in front. Advances `s`."""
    head = s.shape[1]
    if x is y or len(x) > 1 or x.shape[1] < max(2 * head, _COPIED):
        return [(_after_history(s, x), y)]
    first = _after_history(s, x[:, :head])
    s[:] = x[:, : -head - 1 : -1]
    return [(first, y[:, :head]), (x, y[:, head:])]


def _lagged(s: Array, signal: Array, first: int, count: int) -> Array:
    """Rows of signal[k − first], signal[k − first − 1], …"""
    line = np.concatenate((s[::-1], signal))
    step = line.itemsize
    return np.ndarray((count, len(signal)), line.dtype, line, (len(s) - first) * step, (-step, step))


class Delay(History):
    """y[k] = x[k − samples]."""

    samples: int = 1
    parameters = ()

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
        verdicts = [_copied_finite(line, stretch) for line, stretch in _stretches(s, x, y)]
        return all(verdicts)

    def run_partials(self, s: Array, x: Array, y: Array) -> Array:
        return np.empty((0, len(x)))

    def factors(self) -> list[tuple[Array, Array]]:
        return [(np.eye(1, self.samples + 1, self.samples)[0], np.ones(1))]


@summing_kernel
def _copied_finite(line: Array, y: Array) -> bool:
    """Copy the start of each row of `line` to `y`, and say whether the whole of `line` is finite."""
    zero = 0.0
    for row in range(len(y)):
        for k in range(y.shape[1]):
            y[row, k] = x = line[row, k]
            zero += x.real * 0.0 + x.imag * 0.0
        for x in line[row, y.shape[1] :]:
            zero += x.real * 0.0 + x.imag * 0.0
    return zero == 0.0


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
        products = len(p) * (4 if is_complex(y) else 1)
        if products >= _FFT_PRODUCTS and products * x.size >= _FFT_WORK:
            _overlap_save(p, _after_history(s, x), y)
        else:
            for line, stretch in _stretches(s, x, y):
                _convolve(p, line, stretch)
        return False

    def run_partials(self, s: Array, x: Array, y: Array) -> Array:
        return _lagged(s, x, self.delay, self.length - self.delay)

    def factors(self) -> list[tuple[Array, Array]]:
        return [(self.coefficients, np.ones(1))]


@kernel
def _convolve(p: Array, line: Array, y: Array) -> None:
    """y[k] = Σ p[−1−j]·line[k+j], a cached tile at a time. It sums in `FIR.output`'s order, to the same bits."""
    last, odd = len(p) - 1, len(p) % 4
    for row in range(len(y)):
        for start in range(0, y.shape[1], 1024):
            tile = y[row, start : start + 1024]
            for k in range(len(tile)):
                tile[k] = 0.0
            for j in range(odd):
                a, x = p[last - j], line[row, start + j :]
                for k in range(len(tile)):
                    tile[k] += a * x[k]
            for j in range(odd, len(p), 4):
                a, b, c, d = p[last - j], p[last - j - 1], p[last - j - 2], p[last - j - 3]
                x = line[row, start + j :]
                for k in range(len(tile)):
                    tile[k] = tile[k] + a * x[k] + b * x[k + 1] + c * x[k + 2] + d * x[k + 3]


def _overlap_save(p: Array, line: Array, y: Array) -> None:
    """The same as `_convolve`, by the FFTs of overlapping windows. SciPy's `oaconvolve` takes twice as long."""
    count, overlap = y.shape[1], len(p) - 1
    size = 2 ** (overlap + min(count, 2 * overlap)).bit_length()
    step = size - overlap
    forward, backward = (np.fft.fft, np.fft.ifft) if is_complex(y) else (np.fft.rfft, np.fft.irfft)
    padded = np.concatenate((line[:, : overlap + count], np.zeros((len(y), -count % step))), axis=1)
    with np.errstate(all="ignore"):  # the scheduler reports an overflow
        spectra = forward(sliding_window_view(padded, size, axis=1)[:, ::step])
        spectra *= forward(p, size)
        y[:] = backward(spectra, size)[:, :, overlap:].reshape(len(y), -1)[:, :count]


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
    def partials(p: Array, s: Array, x: Sample, dp: Array, ds: Array, dx: Array) -> None:
        dx[0] = 1.0
        for i in range(len(s)):
            dp[i], ds[i] = -s[i], -p[i]

    def admits(self, p: Array) -> bool:
        return is_stable(p)

    def run(self, p: Array, s: Array, x: Array, y: Array) -> bool:
        order = next((order for order in _COMPILED_ORDERS if order >= len(p)), None)
        _recursion(order, 1 if len(x) == 1 else 2 if order and order > 6 else 4)(p, s, x, y)
        return False

    def run_partials(self, s: Array, x: Array, y: Array) -> Array:
        return _lagged(-s, -y, 1, len(s))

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
        scale = 1 / (1 - abs(reflection) ** 2)
        for i in range(order // 2):
            low, high = a[i], a[order - 2 - i]
            a[i] = (low - reflection * np.conj(high)) * scale
            a[order - 2 - i] = (high - reflection * np.conj(low)) * scale
    return True


@cache
def _recursion(order: int | None, lanes: int) -> Function:
    """`AllPole.run` up to one order (None: any), on several rows at once, which hides each row's latency."""

    def each(*lines: str) -> str:
        return "; ".join(line.replace("#", str(lane)) for line in lines for lane in range(lanes))

    def local(like: str) -> str:
        return f"np.empty(len(P), {like}.dtype)" if order is None else f"registers({like}, {order})"

    source = f"""
def run(P, S, X, Y):
    p = {local("P")}; {each("s# = " + local("S"))}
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
    function = generated(source, np=np, registers=registers, output=AllPole.output, remember=remember)
    return Program(function, inline=order is not None).compiled
