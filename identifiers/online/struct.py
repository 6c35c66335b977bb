"""Named numbers that compiled equations read and write in place, as they would a C struct."""

import inspect
from typing import Any, ClassVar

import numpy as np

from ...blocks.arrays import Array


class Struct:
    """A subclass only annotates its fields, each as float, int, bool or another struct.

    `new` gives a NumPy structured array, whose elements have the fields as attributes, in Python and in Numba alike.
    """

    layout: ClassVar[np.dtype[Any]] = np.dtype([])

    def __init_subclass__(cls) -> None:
        inherited = [(name, cls.layout[name]) for name in cls.layout.names or ()]
        own = [(name, getattr(kind, "layout", kind)) for name, kind in inspect.get_annotations(cls).items()]
        if hidden := [name for name, _ in own if hasattr(np.record, name)]:
            raise TypeError(f"NumPy's own attributes would hide the fields {hidden} of {cls.__name__}")
        cls.layout = np.dtype((np.record, np.dtype(inherited + own, align=True)))

    @classmethod
    def new(cls, count: int = 1, /, **values: Any) -> Array:
        """An array of `count` structs, with these values, or one for each struct, and 0 in the other fields."""
        structs = np.zeros(count, cls.layout)
        for name, value in values.items():
            structs[name] = value
        return structs
