"""The arrays that a run returns, which stages write straight into."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ...blocks.arrays import Array, is_complex


class Recording:
    """Some wires over a run of `samples`, of which `done` are complete."""

    def __init__(self, wires: Collection[int] = (), samples: int = 0) -> None:
        self.wires, self.done = wires, 0
        self._samples = samples
        self._arrays: dict[int, Array] = {}

    def room(self, wire: int, count: int, dtype: Any) -> Array:
        """An array for the wire's next chunk: its place in the record, if it has one of this type."""
        if wire not in self.wires:
            return np.empty(count, dtype)
        array = self._arrays.get(wire)
        if array is None or (not is_complex(array) and np.dtype(dtype).kind == "c"):
            self._arrays[wire] = np.empty(self._samples, dtype)
            if array is not None:
                self._arrays[wire][: self.done] = array[: self.done]
        elif array.dtype != dtype:
            return np.empty(count, dtype)
        return self._arrays[wire][self.done : self.done + count]

    def keep(self, chunks: list[Array]) -> None:
        """Complete a chunk, copying the wires that were not written in place."""
        count = len(chunks[0])
        for wire in self.wires:
            chunk = chunks[wire]
            if chunk.base is None or chunk.base is not self._arrays.get(wire):
                self.room(wire, count, chunk.dtype)
                self._arrays[wire][self.done : self.done + count] = chunk
        self.done += count

    def signals(self, taps: Mapping[str, int]) -> dict[str, Array]:
        """An array of its own for each tap."""
        arrays = self._arrays.copy()
        return {
            tap: arrays.pop(wire) if wire in arrays else np.array(self._arrays.get(wire, ()))
            for tap, wire in taps.items()
        }
