"""Delays and FIR filters over a chunk. The arguments and the result are those of `History.run`."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import Array, first_nonfinite, is_complex
from ..compiling import Program
from .arithmetic import copied

_COPIED = 8192
"""A longer chunk serves as its own past, and is not copied."""

FFT_PRODUCTS, _FFT_WORK = 112, 2_000_000
"""The real multiplications, for a sample and for a chunk, from which the FFT is faster."""


def delay(s: Array, x: Array, y: Array) -> bool:
    """y[k] = x[k − len(s)]."""
    return _by_stretches(_copy, s, x, y)


def convolve(p: Array, s: Array, x: Array, y: Array) -> bool:
    """y[k] = Σ p[i]·x[k − d − i], where the delay d is what `s` holds beyond the needs of `p`."""
    products = len(p) * (4 if is_complex(y) else 1)
    if products >= FFT_PRODUCTS and products * x.size >= _FFT_WORK:
        _overlap_save(p, _after_history(s, x), y)
        return False
    return _by_stretches(partial(_CONVOLVE, p), s, x, y)


def _after_history(s: Array, x: Array) -> Array:
    """Each row of `x` with its past in front. Advances `s`."""
    line = np.concatenate((s[:, ::-1], x), axis=1)
    s[:] = line[:, : -s.shape[1] - 1 : -1]
    return line


def _by_stretches(run: Callable[[Array, Array], bool], s: Array, x: Array, y: Array) -> bool:
    """run(line, y) on stretches of `y`, whose line is that stretch of `x` with its past in front. Advances `s`."""
    head = s.shape[1]
    if x.shape[1] < _COPIED + 2 * head or x is y or len(x) > 1:
        return run(_after_history(s, x), y)
    first = _after_history(s, x[:, :head])
    s[:] = x[:, : -head - 1 : -1]
    return run(first, y[:, :head]) & run(x, y[:, head:])


def _copy(line: Array, y: Array) -> bool:
    """Copy the start of each row of `line` to `y`, and say whether a lone row is finite."""
    start = line[:, : y.shape[1]]
    if len(y) > 1:
        y[:] = start
        return False
    return copied(start[0], lambda _: y[0])[1] and first_nonfinite(line[0, y.shape[1] :]) < 0


def _convolve(p: Array, line: Array, y: Array) -> bool:
    """y[k] = Σ p[−1−j]·line[k+j], a cached tile at a time. It sums in `FIR.output`'s order, to the same bits.

    It returns whether a lone row is finite. A NaN in `line` shows in `y`, unless it is among the newest samples.
    """
    last, odd = len(p) - 1, 1 + (len(p) - 1) % 4
    is_finite = len(y) == 1 and first_nonfinite(line[0, y.shape[1] :]) < 0
    for row in range(len(y)):
        for start in range(0, y.shape[1], 1024):
            tile = y[row, start : start + 1024]
            a, b, x = p[last], p[last - 1], line[row, start:]
            for k in range(len(tile)):
                tile[k] = a * x[k] if odd == 1 else a * x[k] + b * x[k + 1]
            for j in range(2, odd):
                a, x = p[last - j], line[row, start + j :]
                for k in range(len(tile)):
                    tile[k] += a * x[k]
            for j in range(odd, len(p), 4):
                a, b, c, d = p[last - j], p[last - j - 1], p[last - j - 2], p[last - j - 3]
                x = line[row, start + j :]
                for k in range(len(tile)):
                    tile[k] = tile[k] + a * x[k] + b * x[k + 1] + c * x[k + 2] + d * x[k + 3]
            is_finite = is_finite and first_nonfinite(tile) < 0
    return is_finite


_CONVOLVE = Program(_convolve).compiled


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
