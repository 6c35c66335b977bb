"""Elementary functions of a real number, in arithmetic that vectorises as the C library's does not."""

import numpy as np

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
"""ln 2 in two parts, the first so short that its whole multiples are exact."""

_ROUNDER = 1.5 * 2.0**52
"""Adding it rounds to a whole number, which then stands in the last bits."""

_EXP_SERIES = tuple(1 / np.cumprod(np.arange(1.0, 13.0)))
_ATANH_SERIES = tuple(2 / np.arange(3.0, 26.0, 2.0))
_ROOT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))


def tanh(x: float) -> float:
    """tanh to within four units in the last place.

    Lambert's continued fraction gives tanh(x/8) as n/d, and tanh 2z = 2nd/(d² + n²) is applied three times.
    """
    z = min(max(x, -20.0), 20.0) * 0.125
    w = z * z
    n = z * (135135.0 + w * (17325.0 + w * (378.0 + w)))
    d = 135135.0 + w * (62370.0 + w * (3150.0 + w * 28.0))
    n, d = 2.0 * n * d, d * d + n * n
    n, d = 2.0 * n * d, d * d + n * n
    return min(max(2.0 * n * d / (d * d + n * n), -1.0), 1.0)


def _series(c: tuple[float, ...], x: float) -> float:
    """Σ c[i]·xⁱ⁺¹ for twelve terms, by Estrin's scheme, whose products need not wait for each other."""
    square = x * x
    low = c[0] + c[1] * x + (c[2] + c[3] * x) * square
    middle = c[4] + c[5] * x + (c[6] + c[7] * x) * square
    high = c[8] + c[9] * x + (c[10] + c[11] * x) * square
    return x * (low + (middle + high * (square * square)) * (square * square))


def decay(x: float) -> float:
    """exp(−x) for x ≥ 0, to within two units in the last place, and 0 from x = 708 on.

    With −x = n·ln 2 + r, it is 2ⁿ times Taylor's series in r.
    """
    rounded = _ROUNDER - x * (1 / _LN2_HIGH)
    n = rounded - _ROUNDER
    series = _series(_EXP_SERIES, -x - n * _LN2_HIGH - n * _LN2_LOW)
    power = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    return 0.0 if x >= 708.0 else (1.0 + series) * power


def exp(x: float) -> float:
    """The same for exp(x) and any x. It is infinite from x = 709 on."""
    return np.inf if x >= 709.0 else decay(-x)


def log(x: float) -> float:
    """ln x for a finite x ≥ 2⁻¹⁰²², to within two units in the last place; about −709 below that.

    With x = 2ⁿ·m and m within √2 of 1, ln m = 2·atanh((m − 1)/(m + 1)), by its series.
    """
    bits = np.float64(x).view(np.int64)
    n = (bits - _ROOT_HALF_BITS) >> 52
    m = np.int64(bits - (n << 52)).view(np.float64)
    z = (m - 1.0) / (m + 1.0)
    return float(np.int32(n)) * (_LN2_HIGH + _LN2_LOW) + (2.0 * z + z * _series(_ATANH_SERIES, z * z))
