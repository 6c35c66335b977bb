"""What a simulation takes and returns."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ..blocks.arrays import Array, as_channels, as_signal
from ..blocks.settings import UnknownName, sample_count

V = TypeVar("V")


class ByName(dict[str, V]):
    """A dictionary, as pandas and others take one, which answers an unknown name with the nearest one."""

    _missing: str

    def __missing__(self, name: str) -> V:
        raise UnknownName(self._missing, name, self)


class State(ByName[Array]):
    """Each stateful block's state by path, and the index of the `sample` that comes next."""

    _missing = "there is no stateful block"

    def __init__(self, memory: dict[str, Array], sample: int = 0) -> None:
        super().__init__(memory)
        self.sample = sample

    def __repr__(self) -> str:
        return f"State({dict(self)}, sample={self.sample})"


class Run(ByName[Array]):
    """The recorded signals, by tap. `start` is the index of the first sample, and `seed` repeats the noise."""

    _missing = "a run holds the outputs and the taps asked for with taps=, and not"

    def __init__(
        self,
        signals: dict[str, Array],
        start: int,
        seed: int,
        sample_rate: float | None,
        state: Callable[[], State],
    ) -> None:
        super().__init__(signals)
        self.start, self.seed, self.sample_rate, self._state = start, seed, sample_rate, state

    @cached_property
    def state(self) -> State:
        """The state after the last sample, from which `simulate(state=)` goes on."""
        return self._state()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"state": self.state, "_state": None}

    def __repr__(self) -> str:
        return f"Run({', '.join(f'{tap!r}: {len(signal)} samples' for tap, signal in self.items())})"


def tap_name(label: Any) -> str:
    """The tap that stands for a column. A '/' separates nested taps, so it becomes '_'."""
    return str(label).replace("/", "_")


def _labels(table: Any) -> list[Any]:
    """The labels of the columns of a pandas or polars frame, an Arrow table or a structured array."""
    fields = getattr(getattr(table, "dtype", None), "names", None)
    return list(fields or getattr(table, "column_names", None) or getattr(table, "columns", ()))


def named_columns(signals: Any, names: Sequence[str], role: str = "input") -> Mapping[str, Any] | None:
    """`signals` as a mapping, if it is one or has labelled columns. Those are never paired by position."""
    if type(signals) is np.ndarray and not signals.dtype.names:
        return None
    if isinstance(signals, Mapping):
        return signals
    labels = _labels(signals)
    columns = {tap_name(label): label for label in labels}
    if columns and columns.keys() >= set(names):
        if twice := [name for name in names if list(map(tap_name, labels)).count(name) > 1]:
            raise ValueError(f"several columns have the name of the {role} {twice[0]!r}")
        return {name: signals[columns[name]] for name in names}
    if len(labels) == len(names) == 1:
        return {names[0]: signals[labels[0]]}
    if len(names) > 1 and labels not in (list(range(len(labels))), [f"column_{i}" for i in range(len(labels))]):
        raise ValueError(
            f"the {role}s are {list(names)}, but the columns are {labels}; rename them, or give an array to pair "
            "them by position"
        )
    return None


def read_signals(signals: Any, names: Sequence[str], role: str, gaps: bool = False, scan: bool = True) -> list[Array]:
    """One checked signal for each name, from a mapping, a table or an array of samples by channels."""
    by_name = named_columns(signals, names, role)
    if by_name is None:
        name = f"{role} {names[0]!r}" if len(names) == 1 else f"the array for the {role}s {list(names)}"
        rows = as_channels(signals, name, channels=len(names), gaps=gaps, scan=scan)
        return [rows[i] for i in range(len(rows))]  # iterating over an array takes a microsecond to end
    for name in by_name:
        if name not in names:
            raise UnknownName(f"there is no {role}", name, names)
    if missing := [name for name in names if name not in by_name]:
        raise ValueError(f"no signal is given for the {role} {missing[0]!r}")
    arrays = [as_signal(by_name[name], f"{role} {name!r}", gaps=gaps, scan=scan) for name in names]
    if len({len(array) for array in arrays}) > 1:
        lengths = ", ".join(f"{name!r} has {len(array)}" for name, array in zip(names, arrays, strict=True))
        raise ValueError(f"the {role}s must have equally many samples, but {lengths}")
    indexed = [name for name in names if hasattr(getattr(by_name[name], "index", None), "is_monotonic_increasing")]
    for name in indexed[1:]:
        first, other = by_name[indexed[0]].index, by_name[name].index
        if not first.equals(other) and first.isin(other).any():
            raise ValueError(f"the {role}s {indexed[0]!r} and {name!r} have unlike indexes; align them")
    return arrays


def read_inputs(signals: Any, names: Sequence[str], samples: int | None, scan: bool = True) -> tuple[list[Array], int]:
    """A graph's checked inputs, and the number of samples to run."""
    if not names:
        if samples is None or (signals is not None and not (isinstance(signals, Mapping) and not signals)):
            raise ValueError("the graph has no inputs: give samples=N, and no signal")
        return [], sample_count(samples)
    if signals is None:
        raise ValueError(f"no signal is given for the graph's inputs {list(names)}")
    inputs = read_signals(signals, names, "input", scan=scan)
    if samples is not None and sample_count(samples) != len(inputs[0]):
        raise ValueError(f"samples is {samples}, but the input has {len(inputs[0])}; leave samples out")
    return inputs, len(inputs[0])
