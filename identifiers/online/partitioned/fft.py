"""The real FFT for per-sample equations, from which NumPy's cannot be called.

2N real samples are transformed as N complex ones, by Pease's radix-2 algorithm. Each of its stages is the same one
loop, which vectorises, and the signal is put in bit-reversed order as it is loaded. N is a power of two.
"""

import numpy as np

from ....blocks.arrays import Array
from ....blocks.compiling import summing_kernel


def fft_tables(n: int) -> tuple[Array, Array]:
    """The bit-reversed order, and a table for 2n real samples, with real and imaginary parts in separate rows.

    The table holds two working signals, the twiddle factors that part the even samples from the odd, and each stage's.
    """
    stages, j = n.bit_length() - 1, np.arange(n)
    order = np.sum([((j >> bit) & 1) << (stages - 1 - bit) for bit in range(stages)], axis=0)
    angles = [0 * j, 0 * j, j / 2, *(j >> bits << bits for bits in reversed(range(stages)))]
    twiddles = np.exp(-2j * np.pi / n * np.array(angles))
    return order.astype(np.uint32), np.stack([twiddles.real, twiddles.imag], axis=1)


@summing_kernel
def _transform(table: Array) -> Array:
    """The DFT of table[0], which is in bit-reversed order."""
    half = table.shape[2] // 2
    for stage in range(len(table) - 3):
        x, y, w = table[stage % 2], table[1 - stage % 2], table[3 + stage]
        x_re, x_im, sum_re, sum_im, difference_re, difference_im = x[0], x[1], y[0], y[1], y[0, half:], y[1, half:]
        for j in range(half):
            a_re, a_im, b_re, b_im = x_re[2 * j], x_im[2 * j], x_re[2 * j + 1], x_im[2 * j + 1]
            b_re, b_im = b_re * w[0, j] - b_im * w[1, j], b_re * w[1, j] + b_im * w[0, j]
            sum_re[j], sum_im[j], difference_re[j], difference_im[j] = (
                a_re + b_re,
                a_im + b_im,
                a_re - b_re,
                a_im - b_im,
            )
    result: Array = table[(len(table) - 3) % 2]
    return result


@summing_kernel
def rfft(order: Array, table: Array, signal: Array, spectrum: Array) -> None:
    """spectrum = np.fft.rfft(signal), as a row of real parts and a row of imaginary ones."""
    n = len(order)
    for i in range(n):
        table[0, 0, order[i]], table[0, 1, order[i]] = signal[2 * i], signal[2 * i + 1]
    z = _transform(table)
    spectrum[0, 0], spectrum[0, n], spectrum[1, 0], spectrum[1, n] = z[0, 0] + z[1, 0], z[0, 0] - z[1, 0], 0.0, 0.0
    for k in range(1, n // 2 + 1):
        j, mirror = np.uint64(k), np.uint64(n - k)
        a, b = complex(z[0, j], z[1, j]), complex(z[0, mirror], -z[1, mirror])
        even, odd = a + b, (a - b) * complex(table[2, 1, j], -table[2, 0, j])
        spectrum[0, j], spectrum[1, j] = 0.5 * (even + odd).real, 0.5 * (even + odd).imag
        spectrum[0, mirror], spectrum[1, mirror] = 0.5 * (even - odd).real, 0.5 * (odd - even).imag


@summing_kernel
def irfft(order: Array, table: Array, spectrum: Array, signal: Array) -> None:
    """signal = np.fft.irfft(spectrum)."""
    n = len(order)
    for k in range(n):
        mirror = np.uint64(n - k)
        a, b = complex(spectrum[0, k], spectrum[1, k]), complex(spectrum[0, mirror], -spectrum[1, mirror])
        z = a + b + (a - b) * complex(table[2, 1, k], table[2, 0, k])
        table[0, 0, order[k]], table[0, 1, order[k]] = z.imag, z.real  # to swap the parts twice inverts a DFT
    result = _transform(table)
    for j in range(n):
        signal[2 * j], signal[2 * j + 1] = result[1, j] * (0.5 / n), result[0, j] * (0.5 / n)
