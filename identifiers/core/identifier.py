"""What every identifier does."""

import inspect
import warnings
from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from ...blocks.arrays import Array
from ...graphs import Graph
from .records import Records, is_several, narrowed, read_records
from .starting_state import estimated_state


class NotFitted(ValueError, AttributeError):
    """An identifier was asked for a result before it had learned one."""


class IdentificationWarning(UserWarning):
    """A result was returned, but there is reason to doubt it."""


def doubt(message: str) -> None:
    """Issue an `IdentificationWarning`, located at the user's call."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(("blocktap.", "contextlib")):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, IdentificationWarning, stacklevel=level)


class Identifier:
    """The base of all identifiers.

    A subclass checks its settings in its constructor and stores each under its argument's name. Its
    `_fit(records)` sets `model_` and whatever else it learns, under names that end in an underscore.
    """

    accepts_complex: ClassVar[bool] = False

    if TYPE_CHECKING:
        model_: Graph
        """The estimate, as a noise-free graph."""

    def fit(self, u: Any, y: Any) -> Self:
        """Forget, then learn from one record or a list of them. NaN in `y` is a gap."""
        records = self._read(u, y)
        records.require_substance(type(self).__name__)
        with self._all_or_nothing():
            self.reset()
            self._fit(records)
        return self

    def _fit(self, records: Records) -> None:
        raise NotImplementedError

    def _channels(self) -> tuple[Sequence[str] | None, Sequence[str] | None]:
        """The names of the inputs and outputs that the identifier takes; None for whatever the data has."""
        return ("u",), ("y",)

    def _read(self, u: Any, y: Any) -> Records:
        return read_records(u, y, type(self).__name__, *self._channels(), self.accepts_complex)

    def predict(self, u: Any, initial: Any = None) -> Any:
        """The free-running output of `model_`: samples by outputs if there are several, a list for a list of records.

        It starts at rest, or in the state that best explains `initial`, the first few measured outputs.
        """
        model = self.model_
        if not is_several(u):
            return simulate(model, u, initial)
        return [simulate(model, *record) for record in zip(u, starts_of(u, initial), strict=True)]

    def reset(self) -> None:
        """Forget all that has been learned."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            del vars(self)[name]

    def snapshot(self) -> Any:
        """What has been learned so far, for `restore`."""
        return dict(vars(self))

    def restore(self, snapshot: Any) -> None:
        """Return to a `snapshot`."""
        vars(self).clear()
        vars(self).update(snapshot)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        snapshot = self.snapshot()
        try:
            yield
        except BaseException:
            self.restore(snapshot)
            raise

    def _not_fitted(self, name: str) -> NotFitted:
        return NotFitted(f"{type(self).__name__} has no {name} yet: call fit, or attach it to a graph and simulate")

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name.endswith("_") and not name.startswith("_") and not self._is_fitted():
                raise self._not_fitted(name)
            return object.__getattribute__(self, name)

    def _is_fitted(self) -> bool:
        return any(name.endswith("_") for name in vars(self))

    def __repr__(self) -> str:
        arguments = inspect.signature(type(self)).parameters.items()
        settings = ((name, vars(self).get(name, it.default), it.default) for name, it in arguments)
        changed = [f"{name}={value!r}" for name, value, default in settings if repr(value) != repr(default)]
        return f"{type(self).__name__}({', '.join(changed)})"


def starts_of(records: Sized, initial: Any) -> list[Any]:
    """The argument `initial`, record by record."""
    if initial is None:
        return [None] * len(records)
    starts = list(initial) if is_several(initial) else [initial]
    if len(starts) != len(records):
        raise ValueError(f"u holds {len(records)} records, so initial must be a list of as many arrays")
    return starts


def simulate(model: Graph, u: Any, initial: Any = None) -> Array:
    """A model's output for one record, as `Identifier.predict` gives it."""
    u = narrowed(u)
    run = model.simulate(u, state=None if initial is None else estimated_state(model, u, initial))
    return run[model.outputs[0]] if len(run) == 1 else np.column_stack(list(run.values()))
