"""Read signals as users hold them: lists, integers, column vectors, masked arrays, pandas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .compiling import summing_kernel

Array = NDArray[Any]
"""An array of float64 or complex128."""

Sample = Any
"""One real or complex sample, or a tuple of them for a block with several ports."""

LARGEST = 1e50
"""Estimates square and multiply signals, so those larger than this, or smaller than its inverse, are refused."""


@summing_kernel
def first_nonfinite(signal: Array) -> int:
    """The index of the first NaN or infinity, or −1."""
    total = 0.0
    for k in range(len(signal)):
        total += signal[k].real * 0.0 + signal[k].imag * 0.0
    if total != 0.0:
        for k in range(len(signal)):
            if not np.isfinite(signal[k]):
                return k
    return -1


@summing_kernel
def _first_above(signal: Array, limit: float) -> int:
    """The index of the first sample whose real or imaginary part is larger than `limit`, or −1."""
    for start in range(0, len(signal), 1024):
        tile, count = signal[start : start + 1024], 0
        for k in range(len(tile)):
            count += (abs(tile[k].real) > limit) | (abs(tile[k].imag) > limit)
        for k in range(len(tile) if count else 0):
            if abs(tile[k].real) > limit or abs(tile[k].imag) > limit:
                return start + k
    return -1


def refuse_huge(signal: Array, name: str) -> None:
    """Refuse a checked signal that is too large to estimate from."""
    if (sample := _first_above(signal, LARGEST)) >= 0:
        raise ValueError(
            f"{name} is {signal[sample]:.3g} at sample {sample}, and the limit is {LARGEST:g}: if that stands for a "
            "bad reading, remove it; if not, use larger units"
        )


def refuse_tiny(pieces: Sequence[Array], name: str) -> None:
    """Refuse a checked signal that is too small throughout to estimate from, unless it is 0."""
    if all(_first_above(piece, 1 / LARGEST) < 0 for piece in pieces) and (size := max(map(rms, pieces), default=0)):
        raise ValueError(f"{name} is of size {size:.3g}, and the limit is {1 / LARGEST:g}: use smaller units")


def is_complex(array: Array) -> bool:
    """`np.iscomplexobj` for an array, without its overhead."""
    return array.dtype.kind == "c"


def in_one_piece(array: Array) -> Array:
    """`array`, or a copy, that is contiguous, aligned and writable: one array type, so that a kernel compiles once."""
    return array if array.flags.carray else array.copy(order="C")


def as_numbers(values: Any, name: str) -> Array:
    """`values` in double precision, real or complex. Masked and missing entries become NaN."""
    if values is None:
        raise ValueError(f"{name} must hold numbers, but got None")
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            entries = values.to_numpy(na_value=np.nan) if hasattr(values, "to_numpy") else array
            array = np.array([np.nan if entry is None else entry for entry in entries.flat]).reshape(array.shape)
    except ValueError:
        raise ValueError(f"{name} has rows of unequal length; give one number per sample and channel") from None
    if array.dtype.kind not in "biufc":
        arrived = {"U": "text", "S": "text", "O": f"a {type(values).__name__}"}.get(array.dtype.kind, array.dtype)
        raise ValueError(f"{name} must hold numbers, but got {arrived}")
    array = array.astype(complex if is_complex(array) else float, copy=False)
    return np.where(np.ma.getmaskarray(values), np.nan, array) if isinstance(values, np.ma.MaskedArray) else array


def as_channels(values: Any, name: str, *, channels: int | None = None, gaps: bool = False, scan: bool = True) -> Array:
    """Samples by channels, checked and turned into contiguous rows: one row for each channel.

    With `gaps`, NaN is let through. Without `scan`, the caller looks for NaN and infinity as it reads the samples.
    The result may share memory with `values`, so it is not written to.
    """
    array = as_numbers(values, name)
    if array.ndim not in (1, 2):
        arrived = "a single number" if array.ndim == 0 else f"shape {array.shape}"
        raise ValueError(f"{name} must be a sequence of samples, or samples by channels, but got {arrived}")
    rows = array[np.newaxis] if array.ndim == 1 else array.T
    if len(rows) != (channels or len(rows)) or (channels is None and not 0 < len(rows) <= max(len(array), 1)):
        swapped = array.ndim == 2 and (len(array) == channels or len(array) < len(rows))
        raise ValueError(
            f"{name} has shape {array.shape}, which is {len(array)} samples of {len(rows)} channels"
            + (f", but {channels} expected" if channels else "")
            + (". Time runs along the first axis: rows and columns look swapped, so transpose it" if swapped else "")
        )
    rows = in_one_piece(rows)
    for channel in range(len(rows) if scan else 0):
        sample = first_nonfinite(row := rows[channel])
        if sample >= 0 and gaps:
            sample = int(np.argmax(np.isinf(row))) if np.isinf(row).any() else -1
        if sample >= 0:
            place = f"sample {sample}" + (f" of channel {channel}" if len(rows) > 1 else "")
            found = "NaN or masked" if np.isnan(row[sample]) else f"{row[sample]}"
            remedy = "mark a missing output as NaN" if gaps else "every sample must be finite; fill or cut it"
            raise ValueError(f"{name} is {found} at {place}: {remedy}")
    return rows


def as_signal(values: Any, name: str, *, gaps: bool = False, scan: bool = True) -> Array:
    """One channel, checked as by `as_channels`."""
    signal: Array = as_channels(values, name, channels=1, gaps=gaps, scan=scan)[0]
    return signal


def rms(signal: Array) -> float:
    """The root mean square over the samples that are not NaN, free of overflow; 0 if there are none."""
    size = np.abs(signal[~np.isnan(signal)])
    peak = size.max(initial=0.0)
    return float(peak * np.sqrt(np.mean((size / peak) ** 2))) if 0 < peak < np.inf else float(peak)
