"""The forms in which data reaches an entry point, each as a change to an array that works."""

import numpy as np
import pandas as pd


def with_entry(array, value):
    """A copy with `value` in the middle."""
    array = array.copy()
    array.flat[array.size // 2] = value
    return array


def _frozen(array):
    array = array.astype(">f4")
    array.flags.writeable = False
    return array


def _labelled(array, dtype):
    held = pd.Series if array.ndim == 1 else pd.DataFrame
    return held(array, index=np.arange(len(array), 0, -1) + 5).astype(dtype)


# The same numbers, held in another way.
EQUIVALENT = {
    "list": np.ndarray.tolist,
    "integer": lambda array: array.astype(np.int16),
    "read-only, single precision, big-endian": _frozen,
    "strided backwards": lambda array: np.repeat(array[::-1], 2, axis=0)[::-2],
    "masked nowhere": np.ma.array,
    "pandas": lambda array: _labelled(array, "Int64"),
}

# These go to all of a call's arrays at once.
SHORT = {f"{count} samples": lambda array, count=count: array[:count] for count in (0, 1, 2, 7, 30)}

# A refusal of these gives the place.
FLAWED = {
    "NaN": lambda array: with_entry(array, np.nan),
    "infinite": lambda array: with_entry(array, -np.inf),
    "masked": lambda array: np.ma.array(array, mask=with_entry(0 * array, 1)),
    "pandas.NA": lambda array: _labelled(with_entry(array, np.nan), "Float64"),
}

EXTREME = {
    "constant": lambda array: 0 * array + 3,
    "zero": lambda array: 0 * array,
    "one pulse": lambda array: with_entry(0 * array, 1),
    "all NaN": lambda array: array * np.nan,
    "huge": lambda array: array * 1e300,
    "tiny": lambda array: array * 1e-300,
    "subnormal": lambda array: array * 1e-320,
    "one overload": lambda array: with_entry(array, 9.9e37),
    "one huge": lambda array: with_entry(array, 1e300),
}

MISSHAPEN = {
    "row": lambda array: array[np.newaxis],
    "three axes": lambda array: array[:, np.newaxis, np.newaxis],
    "doubled": lambda array: np.stack([array, array], axis=-1),
    "one number": lambda array: 2.0,
    "ragged": lambda array: [[1, 2], [3]],
    "text": lambda array: array.astype(str),
    "dates": lambda array: pd.date_range("2020", periods=len(array)),
    "None": lambda array: None,
}

# For the arguments that are not arrays.
SETTINGS = [np.nan, np.inf, -1, 0, 2.5, 1e300, 1e-300, 10**13, 10**400, 1j, "abc", None, [], np.array([1.0, 2.0])]
